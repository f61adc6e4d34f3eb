//! The locks of passive targets.
//!
//! A process queues for a neighbour's lock itself. Any other member asks the lock's owner, whose engine queues in
//! its stead; so does `MPI_Win_lock_all` for memory that is not mapped, when that is first accessed. Whoever leaves a
//! lock sends a packet to those who wait, so a wait for one is like any other.

use candor_transport::Peer;

use super::Window;
use super::link::{Links, Mark};
use super::memory::Standing;
use super::origin::Target;
use super::packet::Notice;
use crate::Rank;

/// How a lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockType {
    /// With any others that are not exclusive.
    Shared,
    /// Alone.
    Exclusive,
    /// Shared, and ahead of exclusive ones that only wait. `MPI_Win_lock_all` takes some locks only when
    /// it first needs them, in any order, and could otherwise close a cycle through their queues.
    Overtaking,
}

impl LockType {
    pub(super) const ALL: [Self; 3] = [Self::Shared, Self::Exclusive, Self::Overtaking];
}

/// A place in the queue for a neighbour's lock.
pub(super) struct Claim {
    index: usize,
    lock: LockType,
    ticket: u64,
    /// For whom, unless it is this process.
    origin: Option<Peer>,
}

impl Window {
    /// Adds `rank` to the access epoch and asks for its lock, if one is needed. Says whether it is admitted at once.
    pub(super) fn request_lock(&mut self, rank: Rank, lock: Option<LockType>, links: &mut Links) -> bool {
        match self.memory.find(rank) {
            Some(index) => self.lock_neighbour(index, lock),
            None => self.ask_owner(rank, lock, links),
        }
    }

    /// The same for a neighbour.
    #[inline(always)]
    pub(super) fn lock_neighbour(&mut self, index: usize, lock: Option<LockType>) -> bool {
        let is_admitted = match lock {
            Some(lock) => self.claim(index, lock, None),
            None => true,
        };
        self.memory.include(index, if is_admitted { Standing::Admitted } else { Standing::Queued }, lock);
        is_admitted
    }

    #[inline(never)]
    pub(super) fn ask_owner(&mut self, rank: Rank, lock: Option<LockType>, links: &mut Links) -> bool {
        self.targets.insert(rank, Target { lock, awaits_lock: lock.is_some(), ..Target::default() });
        lock.map(|lock| links.notify(self.group.peer(rank), self.id, Notice::Lock(lock))).is_none()
    }

    /// Whether the access epoch has asked for the lock of `rank`, and has yet to get it.
    pub(super) fn awaits_lock(&self, rank: Rank) -> bool {
        self.memory.find(rank).is_some_and(|index| self.memory.parts[index].standing == Standing::Queued)
            || self.targets.get(&rank).is_some_and(|target| target.awaits_lock)
    }

    /// Queues for a neighbour's lock, and says whether it has entered at once.
    #[inline(always)]
    pub(super) fn claim(&mut self, index: usize, lock: LockType, origin: Option<Peer>) -> bool {
        let words = self.memory.controls.lock(index);
        let ticket = words.arrive(lock);
        let has_entered = words.enter(lock, ticket);
        if !has_entered {
            self.claims.push(Claim { index, lock, ticket, origin });
        }
        has_entered
    }

    /// Grants the claims whose turn has come.
    pub(super) fn review_claims(&mut self, links: &mut Links) {
        self.claims.retain(|&Claim { index, lock, ticket, origin }| {
            let has_entered = self.memory.controls.lock(index).enter(lock, ticket);
            match origin {
                _ if !has_entered => {}
                Some(origin) => drop(links.notify(origin, self.id, Notice::Granted)),
                None => self.memory.parts[index].standing = Standing::Admitted,
            }
            !has_entered
        });
    }

    /// Takes the lock that its `owner` has queued for.
    pub(super) fn take_grant(&mut self, owner: Peer, links: &mut Links) {
        let target = self.targets.get_mut(&self.rank_of(owner)).expect("the lock was asked for");
        target.awaits_lock = false;
        if !target.deferred.is_empty() {
            target.resume(links.listed(owner), self.id);
        }
    }

    /// Leaves a neighbour's lock, and returns what the link to that neighbour must reach.
    ///
    /// An owner that queues for others may be computing. Its nudge is counted, so that the caller waits for
    /// a receipt, and thereby wakes its service thread.
    #[inline(always)]
    pub(super) fn leave(&mut self, index: usize, lock: LockType, links: &mut Links) -> Mark {
        let listeners = self.memory.controls.lock(index).leave(lock);
        if listeners == 0 && self.claims.is_empty() {
            Mark::default()
        } else {
            self.pass_on(index, listeners, links)
        }
    }

    #[inline(never)]
    fn pass_on(&mut self, index: usize, listeners: u64, links: &mut Links) -> Mark {
        let (memory, mut mark) = (&self.memory, Mark::default());
        for listener in memory.controls.among(listeners).filter(|&listener| listener != memory.controls.own) {
            let counted = listener == index && memory.controls.owners_queue;
            let peer = self.group.peer(memory.parts[listener].neighbour.rank);
            let nudged = links.notify(peer, self.id, Notice::Nudge { counted });
            if counted {
                mark = nudged;
            }
        }
        self.review_claims(links);
        mark
    }
}
