//! Epochs: which may follow which, and the ranks that one admits.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use candor_transport::Transport;

use super::link::{Links, Mark};
use super::memory::Standing;
use super::origin::Target;
use super::packet::Notice;
use super::{LockType, Window, WindowError};
use crate::Rank;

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
    /// With the lock that the owner of memory that is not mapped is asked for, when that is first accessed.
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
    pub(super) fn is_closed(self) -> bool {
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
    pub(super) fn require(self, is_allowed: impl FnOnce(Self) -> bool) -> Result<(), WindowError> {
        if is_allowed(self) { Ok(()) } else { Err(self.objection()) }
    }
}

#[cold]
pub(super) fn misuse(problem: impl ToString) -> WindowError {
    WindowError::Sync(problem.to_string())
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

    /// Whether the access epoch has locked or started `rank`, or waits to. A neighbour has an `index`.
    #[inline(always)]
    pub(super) fn includes(&self, rank: Rank, index: Option<usize>) -> bool {
        match index {
            Some(index) => self.memory.parts[index].standing != Standing::Outside,
            None => self.targets.contains_key(&rank),
        }
    }

    /// What the epoch knows of a rank that it admits, and whose memory is not mapped.
    #[inline]
    pub(super) fn target(&mut self, rank: Rank, links: &mut Links) -> &mut Target {
        if let Epoch::LockedAll(lock @ Some(_)) = self.epoch
            && !self.targets.contains_key(&rank)
        {
            self.ask_owner(rank, lock, links);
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

    pub(super) fn require_unexposed(&self) -> Result<(), WindowError> {
        if self.is_exposed {
            Err(misuse("the window is between MPI_Win_post and MPI_Win_wait"))
        } else {
            Ok(())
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
    #[inline]
    pub(super) fn close_target(
        &mut self,
        rank: Rank,
        links: &mut Links,
        transport: &mut impl Transport,
    ) -> Mark {
        let (peer, target) =
            (self.group.peer(rank), if self.targets.is_empty() { None } else { self.targets.remove(&rank) });
        let last = target.as_ref().filter(|_| self.wants_receipts(rank)).map_or(0, |target| target.last);
        let mark = match (self.memory.find_admitted(rank), target) {
            (index, _) if self.epoch == Epoch::Started => {
                index.map(|index| self.memory.exclude(index));
                links.tell(transport, peer, self.id, Notice::Complete)
            }
            (Some(index), _) => self.unlock_neighbour(index, links),
            (_, Some(Target { lock: Some(lock), .. })) => {
                let told = links.tell(transport, peer, self.id, Notice::Unlock(lock));
                // The owner may be computing, and waiting for a receipt wakes its service thread.
                match self
                    .memory
                    .find(rank)
                    .is_some_and(|index| self.memory.controls.lock(index).is_awaited())
                {
                    true => links.notify(peer, self.id, Notice::Nudge { counted: true }),
                    false => told,
                }
            }
            _ => Mark::default(),
        };
        self.end_if_unlocked();
        Mark { accesses: mark.accesses.max(last), ..mark }
    }

    #[inline(always)]
    pub(super) fn unlock_neighbour(&mut self, index: usize, links: &mut Links) -> Mark {
        match self.memory.exclude(index) {
            Some(lock) => self.leave(index, lock, links),
            None => Mark::default(),
        }
    }

    #[inline(always)]
    pub(super) fn end_if_unlocked(&mut self) {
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
