//! The calls that open and close epochs, and the rules for which may follow which.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use candor_transport::Transport;

use super::link::{Links, Mark};
use super::memory::{Part, Standing};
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

#[cold]
fn wrong_rank(rank: Rank, why: &str) -> WindowError {
    misuse(format_args!("rank is {rank}, which this process {why}"))
}

impl Window {
    /// Whether an access to `rank` may start, which it then is taken to do.
    #[inline]
    pub(super) fn admits(&mut self, rank: Rank) -> bool {
        self.epoch.admits_all()
            || match self.memory.find(rank) {
                Some(index) => self.memory.parts[index].standing == Standing::Admitted,
                None => self.targets.contains_key(&rank),
            }
    }

    /// Fails unless it [admits](Self::admits) `rank`.
    #[inline]
    pub fn admit(&mut self, rank: Rank) -> Result<(), WindowError> {
        if self.admits(rank) {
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

    /// Whether the access epoch has locked or started `rank`, or waits to.
    #[inline(always)]
    fn includes(&self, rank: Rank) -> bool {
        match self.memory.find(rank) {
            Some(index) => self.memory.parts[index].standing != Standing::Outside,
            None => self.targets.contains_key(&rank),
        }
    }

    /// What the epoch knows of a rank that it admits, and whose memory is not mapped.
    #[inline]
    pub(super) fn target(&mut self, rank: Rank, links: &mut Links) -> &mut Target {
        if let Epoch::LockedAll(lock @ Some(_)) = self.epoch
            && self.memory.find(rank).is_none()
            && !self.targets.contains_key(&rank)
        {
            self.request_lock(rank, lock, links);
        }
        self.targets.entry(rank).or_default()
    }

    #[inline(always)]
    pub(super) fn is_passive(&self) -> bool {
        matches!(self.epoch, Epoch::Locked | Epoch::LockedAll(_))
    }

    /// Flushes `rank`, or all ranks, if that takes only a fence, and says whether it did.
    #[inline(always)]
    pub fn flush_at_once(&self, rank: Option<Rank>) -> bool {
        let is_mapped = match rank {
            Some(rank) => self.memory.find_mapped(rank).is_some(),
            None => self.memory.mapped() == self.group.size() as usize,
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

    /// Takes `rank` out of the access epoch, which ends with its last target, once its accesses are
    /// [ordered](Completion::Ordered). Returns what the link to it must reach before the call is over.
    pub(super) fn close_target(&mut self, rank: Rank, links: &mut Links) -> Mark {
        let (peer, target) = (self.group.peer(rank), self.targets.remove(&rank));
        let last = target.as_ref().filter(|_| self.wants_receipts(rank)).map_or(0, |target| target.last);
        let mark = match (self.memory.find(rank), target) {
            (Some(index), _) if self.epoch != Epoch::Started => self.unlock_neighbour(index, links),
            (index, _) if self.epoch == Epoch::Started => {
                index.map(|index| self.memory.exclude(index));
                links.notify(peer, self.id, Notice::Complete)
            }
            (_, Some(Target { lock: Some(lock), .. })) => links.notify(peer, self.id, Notice::Unlock(lock)),
            _ => Mark::default(),
        };
        self.end_if_unlocked();
        Mark { accesses: mark.accesses.max(last), ..mark }
    }

    #[inline(always)]
    fn unlock_neighbour(&mut self, index: usize, links: &mut Links) -> Mark {
        match self.memory.exclude(index) {
            Some(lock) => self.leave(index, lock, links),
            None => Mark::default(),
        }
    }

    #[inline(always)]
    fn end_if_unlocked(&mut self) {
        if self.targets.is_empty() && self.memory.in_epoch == 0 && self.epoch == Epoch::Locked {
            self.epoch = Epoch::None;
        }
    }

    /// The target's `MPI_Win_wait` completes a started epoch, so there a receipt matters only if it may be a refusal.
    #[inline(always)]
    pub(super) fn wants_receipts(&self, rank: Rank) -> bool {
        self.epoch != Epoch::Started || self.memory.shape(rank).is_none()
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
        if window.includes(rank) {
            return Err(wrong_rank(rank, "has locked already"));
        }
        window.epoch = Epoch::Locked;
        if window.request_lock(rank, lock, links) {
            return Ok(None);
        }
        if window.memory.find(rank).is_some() {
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
        let is_held = window.includes(rank) && !window.awaits_lock(rank);
        if !is_held && (window.epoch.is_closed() || window.epoch == Epoch::Locked) {
            return Err(wrong_rank(rank, "has not locked"));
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
