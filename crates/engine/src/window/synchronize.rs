//! The calls that open and close epochs.

use candor_transport::Transport;

use super::epoch::{Epoch, misuse};
use super::memory::{Part, Standing};
use super::packet::Notice;
use super::wait::Sequel;
use super::{Completion, LockType, Need, WindowError, WindowWait, Windows};
use crate::{Counter, Engine, Group, Key, Rank};

#[cold]
fn wrong_rank(rank: Rank, why: &str) -> WindowError {
    misuse(format_args!("rank is {rank}, which this process {why}"))
}

/// Each call that returns a [`WindowWait`] is over when [`Engine::advance_wait`] says so.
impl<T: Transport> Engine<T> {
    /// Completes the accesses since the last fence. A barrier on the window's communicator must follow.
    pub fn fence(&mut self, key: Key, opens_epoch: bool) -> Result<WindowWait, WindowError> {
        let window = &mut self.core.windows.all[key];
        window.epoch.require(|epoch| matches!(epoch, Epoch::None | Epoch::Fence { .. }))?;
        window.require_unexposed()?;
        let wait = WindowWait::for_accesses(key, window, None, Completion::Remote);
        window.targets.clear();
        window.epoch = if opens_epoch { Epoch::Fence { used: false } } else { Epoch::None };
        Ok(wait)
    }

    /// Opens an exposure epoch for `group`, which lies within the window's. With `checked`, they wait to be told.
    pub fn post_window(&mut self, key: Key, group: &Group, checked: bool) -> Result<(), WindowError> {
        let Windows { all, links, .. } = &mut self.core.windows;
        let window = &mut all[key];
        window.require_unexposed()?;
        window.is_exposed = true;
        for peer in group.peers() {
            if checked {
                links.tell(&mut self.transport, peer, window.id, Notice::Post);
            }
            window.exposed_to.insert(peer);
        }
        if links.have_work() {
            self.push_links();
        }
        Ok(())
    }

    /// Closes the exposure epoch. A wait that is dropped before its end leaves the epoch open.
    pub fn wait_window(&mut self, key: Key) -> Result<WindowWait, WindowError> {
        let window = &self.core.windows.all[key];
        if !window.is_exposed {
            return Err(misuse("MPI_Win_post has not been called"));
        }
        let ranks = window.exposed_to.iter().map(|&peer| window.rank_of(peer));
        Ok(WindowWait::for_ranks(key, Need::Complete, ranks).then(Sequel::EndExposure))
    }

    /// Opens an access epoch to `group`, which lies within the window's. With `checked`, it waits for their posts.
    pub fn start_window(
        &mut self,
        key: Key,
        group: &Group,
        checked: bool,
    ) -> Result<WindowWait, WindowError> {
        let Windows { all, links, .. } = &mut self.core.windows;
        let window = &mut all[key];
        window.epoch.require(Epoch::is_closed)?;
        window.epoch = Epoch::Started;
        let start = |peer| {
            let rank = window.rank_of(peer);
            window.request_lock(rank, None, links);
            checked.then_some(rank)
        };
        Ok(WindowWait::for_ranks(key, Need::Post, group.peers().filter_map(start)))
    }

    /// Closes the epoch that [`Engine::start_window`] opened.
    pub fn complete_window(&mut self, key: Key) -> Result<WindowWait, WindowError> {
        self.close(key, None, |epoch| epoch == Epoch::Started)
    }

    /// Locks `rank`, or with no `lock` just opens an epoch to it. Most often there is then nothing to wait for.
    #[inline(always)]
    pub fn lock(
        &mut self,
        key: Key,
        rank: Rank,
        lock: Option<LockType>,
    ) -> Result<Option<WindowWait>, WindowError> {
        let Windows { all, links, .. } = &mut self.core.windows;
        let window = &mut all[key];
        window.epoch.require(|epoch| epoch.is_closed() || epoch == Epoch::Locked)?;
        let index = window.memory.find(rank);
        if window.includes(rank, index) {
            return Err(wrong_rank(rank, "has locked already"));
        }
        window.epoch = Epoch::Locked;
        let is_admitted = match index {
            Some(index) => window.lock_neighbour(index, lock),
            None => window.ask_owner(rank, lock, links),
        };
        if is_admitted {
            return Ok(None);
        } else if index.is_some() {
            self.core.counters.count(Counter::ContendedLock);
        }
        Ok(Some(WindowWait::on(key, Need::Lock, rank, None)))
    }

    /// Completes the accesses to `rank`, and unlocks it.
    #[inline(always)]
    pub fn unlock(&mut self, key: Key, rank: Rank) -> Result<Option<WindowWait>, WindowError> {
        let Windows { all, links, .. } = &mut self.core.windows;
        let window = &mut all[key];
        // Leaving a lock is a fence, which is all that loads and stores need.
        let is_held = |&index: &usize| {
            matches!(window.memory.parts[index], Part { standing: Standing::Admitted, lock: Some(_), .. })
        };
        let Some(index) =
            window.memory.find_mapped(rank).filter(is_held).filter(|_| window.epoch == Epoch::Locked)
        else {
            return self.unlock_after_accesses(key, rank).map(Some);
        };
        let mark = window.unlock_neighbour(index, links);
        window.end_if_unlocked();
        if !links.have_work() {
            return Ok(None);
        }
        self.push_links();
        Ok(Some(WindowWait::on(key, Need::Completion, rank, Some(mark))))
    }

    #[inline(never)]
    fn unlock_after_accesses(&mut self, key: Key, rank: Rank) -> Result<WindowWait, WindowError> {
        let window = &self.core.windows.all[key];
        let is_held = window.includes(rank, window.memory.find(rank)) && !window.awaits_lock(rank);
        if !is_held && (window.epoch.is_closed() || window.epoch == Epoch::Locked) {
            return Err(wrong_rank(rank, "has not locked"));
        }
        self.close(key, Some(rank), |epoch| epoch == Epoch::Locked)
    }

    /// Opens an epoch to every rank. With `checked`, it locks mapped memory now and the rest when needed.
    pub fn lock_all(&mut self, key: Key, checked: bool) -> Result<WindowWait, WindowError> {
        let window = &mut self.core.windows.all[key];
        window.epoch.require(Epoch::is_closed)?;
        window.epoch = Epoch::LockedAll(checked.then_some(LockType::Overtaking));
        let wait = WindowWait::for_ranks(key, Need::Lock, None);
        Ok(if checked { wait.then(Sequel::LockNeighbour(0)) } else { wait })
    }

    /// Completes all accesses, and closes the epoch that [`Engine::lock_all`] opened.
    pub fn unlock_all(&mut self, key: Key) -> Result<WindowWait, WindowError> {
        self.close(key, None, |epoch| matches!(epoch, Epoch::LockedAll(_)))
    }

    /// Completes the accesses that have started to `rank`, or to all.
    #[inline]
    pub fn flush_window(
        &mut self,
        key: Key,
        rank: Option<Rank>,
        to: Completion,
    ) -> Result<WindowWait, WindowError> {
        let window = &self.core.windows.all[key];
        window.epoch.require(|_| window.is_passive())?;
        Ok(WindowWait::for_accesses(key, window, rank, to))
    }

    /// A target reads what it is asked for as the link has room, so it is let go only once that has arrived.
    fn close(
        &mut self,
        key: Key,
        rank: Option<Rank>,
        is_open: impl FnOnce(Epoch) -> bool,
    ) -> Result<WindowWait, WindowError> {
        let window = &self.core.windows.all[key];
        window.epoch.require(is_open)?;
        let mut wait =
            WindowWait::for_accesses(key, window, rank, Completion::Ordered).then(Sequel::Close(rank));
        self.advance_wait(&mut wait);
        Ok(wait)
    }
}
