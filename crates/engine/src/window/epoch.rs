//! The calls that open and close epochs, and the rules for which may follow which.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use candor_transport::Transport;

use super::link::Links;
use super::origin::Target;
use super::packet::Notice;
use super::wait::Sequel;
use super::{Completion, LockType, Need, Window, WindowError, WindowWait, Windows};
use crate::{Counter, Engine, Group, Key, Rank};

/// A window's access epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Epoch {
    None,
    /// A fence was the last call. That opens an epoch only if an access follows.
    Fence {
        used: bool,
    },
    Started,
    Locked,
    /// With the lock that ranks of other hosts are asked for when they are first accessed.
    LockedAll(Option<LockType>),
}

impl Epoch {
    /// Whether an access to any rank may start, which it then is taken to do.
    #[inline(always)]
    pub fn admits_all(&mut self) -> bool {
        if let Self::Fence { used } = self {
            *used = true;
            return true;
        }
        matches!(self, Self::LockedAll(_))
    }

    #[inline(always)]
    fn is_closed(self) -> bool {
        matches!(self, Self::None | Self::Fence { used: false })
    }

    /// The error for a call that wanted another epoch.
    #[cold]
    fn objection(self) -> WindowError {
        misuse(match self {
            Self::None | Self::Fence { used: false } => "no epoch is open on the window",
            Self::Fence { used: true } => "the window has accesses that MPI_Win_fence has not completed",
            Self::Started => "the window is between MPI_Win_start and MPI_Win_complete",
            Self::Locked => "the window is between MPI_Win_lock and MPI_Win_unlock",
            Self::LockedAll(_) => "the window is between MPI_Win_lock_all and MPI_Win_unlock_all",
        })
    }

    #[inline]
    fn require(self, is_allowed: impl FnOnce(Self) -> bool) -> Result<(), WindowError> {
        if is_allowed(self) { Ok(()) } else { Err(self.objection()) }
    }
}

#[cold]
fn misuse(problem: impl ToString) -> WindowError {
    WindowError::Sync(problem.to_string())
}

impl Window {
    /// Fails unless an access to `rank` may start, which it then is taken to do.
    #[inline]
    pub fn admit(&mut self, rank: Rank) -> Result<(), WindowError> {
        if self.epoch.admits_all() || self.lone_lock_of(rank).is_some() || self.targets.contains_key(&rank) {
            return Ok(());
        }
        Err(match self.epoch {
            Epoch::Started => {
                misuse(format_args!("target_rank is {rank}, which MPI_Win_start's group lacks"))
            }
            Epoch::Locked => misuse(format_args!("target_rank is {rank}, which this process has not locked")),
            _ => misuse("no epoch is open on the window: fence, start or lock it first"),
        })
    }

    #[inline(always)]
    fn lone_lock_of(&self, rank: Rank) -> Option<(usize, LockType)> {
        self.lone_lock.filter(|&(index, _)| self.memory.parts[index].neighbour.rank == rank)
    }

    /// What the epoch knows of a rank that it admits, and that is no neighbour.
    #[inline]
    pub(super) fn target(&mut self, rank: Rank, links: &mut Links) -> &mut Target {
        if let Epoch::LockedAll(lock @ Some(_)) = self.epoch
            && !self.targets.contains_key(&rank)
        {
            self.request_lock(rank, lock, links);
        }
        self.targets.entry(rank).or_default()
    }

    #[inline(always)]
    fn is_passive(&self) -> bool {
        matches!(self.epoch, Epoch::Locked | Epoch::LockedAll(_))
    }

    /// Flushes `rank`, or all ranks, if that takes only a fence, and says whether it did.
    #[inline(always)]
    pub fn flush_at_once(&self, rank: Option<Rank>) -> bool {
        let is_mapped = match rank {
            Some(rank) => self.memory.find(rank).is_some(),
            None => self.memory.parts.len() == self.group.size() as usize,
        };
        let is_enough = is_mapped && self.is_passive();
        if is_enough {
            fence(SeqCst);
        }
        is_enough
    }

    fn require_unexposed(&self) -> Result<(), WindowError> {
        match self.exposed_to {
            None => Ok(()),
            Some(_) => Err(misuse("the window is between MPI_Win_post and MPI_Win_wait")),
        }
    }

    /// Fails unless every epoch is closed, as it must be for the window to be freed.
    pub fn require_idle(&self) -> Result<(), WindowError> {
        self.epoch.require(Epoch::is_closed).and(self.require_unexposed())
    }

    /// The first access that a target has refused since this was last asked.
    #[inline]
    pub fn take_refusal(&mut self) -> Result<(), WindowError> {
        self.refused.take().map_or(Ok(()), |outside| Err(WindowError::Refused(outside)))
    }

    fn ranks_of(&self, group: &Group) -> Vec<Rank> {
        group.peers().map(|peer| self.rank_of(peer)).collect()
    }

    /// Takes `rank` out of the access epoch, which ends with its last target.
    pub(super) fn close_target(&mut self, rank: Rank) -> Option<Target> {
        self.memory.set_open(rank, false);
        let target = self.targets.remove(&rank);
        if self.targets.is_empty() && self.epoch == Epoch::Locked {
            self.epoch = Epoch::None;
        }
        target
    }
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
        window.exposed_to = Some(group.peers().collect());
        for peer in group.peers().filter(|_| checked) {
            links.notify(peer, window.id, Notice::Post);
        }
        self.push_links();
        Ok(())
    }

    /// Closes the exposure epoch. A wait that is dropped before its end leaves the epoch open.
    pub fn wait_window(&mut self, key: Key) -> Result<WindowWait, WindowError> {
        let window = &self.core.windows.all[key];
        let origins = window.exposed_to.as_ref().ok_or_else(|| misuse("MPI_Win_post has not been called"))?;
        let ranks = origins.iter().map(|&peer| window.rank_of(peer));
        Ok(WindowWait::for_ranks(key, Need::Complete, ranks).then(Sequel::EndExposure))
    }

    /// Opens an access epoch to `group`, which lies within the window's. With `checked`, it waits for their posts.
    pub fn start_window(
        &mut self,
        key: Key,
        group: &Group,
        checked: bool,
    ) -> Result<WindowWait, WindowError> {
        let window = &mut self.core.windows.all[key];
        window.epoch.require(Epoch::is_closed)?;
        window.epoch = Epoch::Started;
        let ranks = window.ranks_of(group);
        for &rank in &ranks {
            window.targets.insert(rank, Target::default());
            window.memory.set_open(rank, true);
        }
        Ok(WindowWait::for_ranks(key, Need::Post, ranks.into_iter().filter(|_| checked)))
    }

    /// Closes the epoch that [`Engine::start_window`] opened.
    pub fn complete_window(&mut self, key: Key) -> Result<WindowWait, WindowError> {
        self.close(key, None, |epoch| epoch == Epoch::Started)
    }

    /// Locks `rank`, or with no `lock` just opens an epoch to it.
    #[inline(always)]
    pub fn lock(&mut self, key: Key, rank: Rank, lock: Option<LockType>) -> Result<WindowWait, WindowError> {
        let window = &mut self.core.windows.all[key];
        let Some((index, lock)) = window.memory.find(rank).filter(|_| window.epoch.is_closed()).zip(lock)
        else {
            return self.add_lock(key, rank, lock);
        };
        window.epoch = Epoch::Locked;
        let ticket = window.memory.controls.arrive(index, lock);
        if window.memory.controls.enter(index, lock, ticket) {
            (window.lone_lock, window.memory.parts[index].is_open) = (Some((index, lock)), true);
            return Ok(WindowWait::over(key));
        }
        window.queue_for(index, lock, ticket);
        self.core.counters.count(Counter::ContendedLock);
        Ok(WindowWait::on(key, Need::Lock, rank, None))
    }

    #[inline(never)]
    fn add_lock(&mut self, key: Key, rank: Rank, lock: Option<LockType>) -> Result<WindowWait, WindowError> {
        let Windows { all, links, .. } = &mut self.core.windows;
        let window = &mut all[key];
        window.epoch.require(|epoch| epoch.is_closed() || epoch == Epoch::Locked)?;
        if let Some((index, lock)) = window.lone_lock.take() {
            let target = Target { lock: Some(lock), ..Target::default() };
            window.targets.insert(window.memory.parts[index].neighbour.rank, target);
        }
        if window.targets.contains_key(&rank) {
            return Err(misuse(format_args!("rank is {rank}, which this process has locked already")));
        }
        window.epoch = Epoch::Locked;
        if window.request_lock(rank, lock, links) {
            self.core.counters.count(Counter::ContendedLock);
        }
        let is_held = !window.targets[&rank].awaits_lock;
        Ok(WindowWait::for_ranks(key, Need::Lock, Some(rank).filter(|_| !is_held)))
    }

    /// Completes the accesses to `rank`, and unlocks it.
    #[inline(always)]
    pub fn unlock(&mut self, key: Key, rank: Rank) -> Result<WindowWait, WindowError> {
        let Windows { all, links, .. } = &mut self.core.windows;
        let window = &mut all[key];
        let Some((index, lock)) = window.lone_lock_of(rank) else { return self.unlock_target(key, rank) };
        (window.epoch, window.lone_lock, window.memory.parts[index].is_open) = (Epoch::None, None, false);
        let mark = window.leave(index, lock, links);
        if !links.have_work() {
            return Ok(WindowWait::over(key));
        }
        self.push_links();
        Ok(WindowWait::on(key, Need::Completion, rank, Some(mark)))
    }

    #[inline(never)]
    fn unlock_target(&mut self, key: Key, rank: Rank) -> Result<WindowWait, WindowError> {
        let window = &self.core.windows.all[key];
        let is_held = window.targets.get(&rank).is_some_and(|target| !target.awaits_lock);
        if !is_held && (window.epoch.is_closed() || window.epoch == Epoch::Locked) {
            return Err(misuse(format_args!("rank is {rank}, which this process has not locked")));
        }
        self.close(key, Some(rank), |epoch| epoch == Epoch::Locked)
    }

    /// Opens an epoch to every rank. With `checked`, it takes the neighbours' locks now and others' when needed.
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
        Ok(WindowWait::for_accesses(key, window, rank, Completion::Ordered).then(Sequel::Close(rank)))
    }
}
