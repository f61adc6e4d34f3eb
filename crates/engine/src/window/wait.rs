//! What a call on a window waits for, in a form that can say so.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use candor_transport::Transport;
use smallvec::{SmallVec, smallvec};

use super::epoch::Epoch;
use super::link::{Links, Mark};
use super::memory::Standing;
use super::origin::Target;
use super::{LockType, Window, Windows};
use crate::{Engine, Key, Rank};

/// How far accesses must get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// Their buffers can be used again.
    Local,
    /// That, and no packet that follows can overtake them.
    Ordered,
    /// They have been done at their targets.
    Remote,
}

/// What a wait needs of each of its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// That others give up its lock.
    Lock,
    /// That its engine takes and answers accesses, which it does even while its program computes.
    Completion,
    /// That it calls `MPI_Win_post`.
    Post,
    /// That it calls `MPI_Win_complete`.
    Complete,
}

/// What follows once no rank is needed.
#[derive(Clone, Copy)]
pub(super) enum Sequel {
    None,
    /// The locks of mapped memory are taken one at a time and in order, so that no two callers wait for each other.
    LockNeighbour(usize),
    /// Lets go of this target, or of all.
    Close(Option<Rank>),
    EndExposure,
}

/// A completion has its mark once the accesses have their lock. Later accesses then cannot prolong it.
type Pending = SmallVec<[(Rank, Option<Mark>); 1]>;

/// The rest of a call on a window.
#[must_use]
pub struct WindowWait {
    window: Key,
    need: Need,
    completion: Completion,
    pending: Pending,
    sequel: Sequel,
}

impl Window {
    /// What is still needed of `rank`.
    #[inline(never)]
    fn lacks(
        &self,
        (need, completion): (Need, Completion),
        rank: Rank,
        mark: &mut Option<Mark>,
        links: &Links,
    ) -> Option<Need> {
        let peer = self.group.peer(rank);
        let is_needed = match need {
            Need::Lock => self.awaits_lock(rank),
            Need::Post => !self.posted.contains(&peer),
            Need::Complete => self.exposed_to.contains(&peer),
            Need::Completion => {
                if mark.is_none() {
                    *mark = self.mark(rank, self.targets.get(&rank)?, completion);
                }
                let Some(mark) = *mark else { return Some(Need::Lock) };
                !links.get(peer)?.has_reached(mark)
            }
        };
        is_needed.then_some(need)
    }

    #[inline]
    pub(super) fn mark(&self, rank: Rank, target: &Target, completion: Completion) -> Option<Mark> {
        let ordered = Mark { offloads: target.last_offload, ..target.local };
        // A neighbour's lock is left with no packet, so nothing keeps that behind the accesses.
        let is_locked_here = || self.epoch == Epoch::Locked && self.memory.find(rank).is_some();
        target.deferred.is_empty().then(|| match completion {
            Completion::Local => target.local,
            Completion::Ordered if !is_locked_here() => ordered,
            _ => Mark { accesses: target.last, ..ordered },
        })
    }
}

impl WindowWait {
    #[inline]
    fn new(window: Key, need: Need, pending: Pending) -> Self {
        Self { window, need, completion: Completion::Remote, pending, sequel: Sequel::None }
    }

    pub(super) fn on(window: Key, need: Need, rank: Rank, mark: Option<Mark>) -> Self {
        Self::new(window, need, smallvec![(rank, mark)])
    }

    #[inline(always)]
    pub(super) fn for_ranks(window: Key, need: Need, ranks: impl IntoIterator<Item = Rank>) -> Self {
        let mut wait = Self::new(window, need, Pending::new());
        ranks.into_iter().for_each(|rank| wait.pending.push((rank, None)));
        wait
    }

    /// For the accesses that have started to `rank`, or to all. Those to mapped memory need only the fence.
    #[inline]
    pub(super) fn for_accesses(
        key: Key,
        window: &Window,
        rank: Option<Rank>,
        completion: Completion,
    ) -> Self {
        fence(SeqCst);
        let mut pending = Pending::new();
        let mut add = |(&rank, target): (&Rank, &Target)| {
            if target.local.transfers != 0 || target.last_offload != 0 || !target.deferred.is_empty() {
                pending.push((rank, window.mark(rank, target, completion)));
            }
        };
        match rank {
            Some(rank) => window.targets.get_key_value(&rank).into_iter().for_each(&mut add),
            None => window.targets.iter().for_each(add),
        }
        Self { completion, ..Self::new(key, Need::Completion, pending) }
    }

    pub(super) fn then(self, sequel: Sequel) -> Self {
        Self { sequel, ..self }
    }

    /// Whether it needs no [`Engine::advance_wait`].
    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.pending.is_empty() && matches!(self.sequel, Sequel::None)
    }

    /// The window.
    pub fn window(&self) -> Key {
        self.window
    }

    /// Drops ranks from the end while they have done their part, so that looking again costs little.
    #[inline]
    fn settle(&mut self, window: &mut Window, links: &Links) -> bool {
        while let Some((rank, mark)) = self.pending.last_mut() {
            if window.lacks((self.need, self.completion), *rank, mark, links).is_some() {
                return false;
            }
            if self.need == Need::Post {
                window.posted.remove(&window.group.peer(*rank));
            }
            self.pending.pop();
        }
        true
    }

    /// Lets go of a target whose accesses have left, and notes what remains to wait for.
    fn close(&mut self, rank: Rank, window: &mut Window, links: &mut Links, transport: &mut impl Transport) {
        let mark = window.close_target(rank, links, transport);
        if mark.transfers != 0 || mark.accesses != 0 {
            self.pending.push((rank, Some(mark)));
        }
    }

    /// Takes the next step, and says whether there was one.
    #[inline(never)]
    fn go_on(&mut self, window: &mut Window, links: &mut Links, transport: &mut impl Transport) -> bool {
        match std::mem::replace(&mut self.sequel, Sequel::None) {
            Sequel::None => return false,
            Sequel::LockNeighbour(index) => {
                let mut rest = index..window.memory.parts.len();
                let Some(index) = rest.find(|&index| window.memory.is_mapped(index)) else { return false };
                window.lock_neighbour(index, Some(LockType::Shared));
                self.pending.push((window.memory.parts[index].neighbour.rank, None));
                self.sequel = Sequel::LockNeighbour(index + 1);
            }
            Sequel::Close(Some(rank)) => self.close(rank, window, links, transport),
            Sequel::Close(None) => {
                let near = window.memory.parts.iter().filter(|part| part.standing == Standing::Admitted);
                let far = window
                    .targets
                    .keys()
                    .copied()
                    .filter(|&rank| window.memory.find_admitted(rank).is_none());
                for rank in SmallVec::<[_; 8]>::from_iter(near.map(|part| part.neighbour.rank).chain(far)) {
                    self.close(rank, window, links, transport);
                }
                window.targets.clear();
                window.epoch = Epoch::None;
            }
            Sequel::EndExposure => window.is_exposed = false,
        }
        true
    }
}

impl<T: Transport> Engine<T> {
    /// Flushes a rank that has been sent accesses, for as long as `linger` allows. Says whether they all succeeded.
    #[inline(always)]
    pub fn flush_briefly(
        &mut self,
        key: Key,
        rank: Rank,
        completion: Completion,
        mut linger: impl FnMut() -> bool,
    ) -> bool {
        let Some(window) = self.core.windows.all.get(key).filter(|window| window.is_passive()) else {
            return false;
        };
        let Some(mark) = window.targets.get(&rank).and_then(|target| window.mark(rank, target, completion))
        else {
            return false;
        };
        let peer = window.group.peer(rank);
        let is_reached =
            |engine: &Self| engine.core.windows.links.get(peer).is_none_or(|link| link.has_reached(mark));
        let mut is_over = is_reached(self);
        while !is_over {
            is_over = self.progress() && is_reached(self);
            if !is_over && !linger() {
                return false;
            }
        }
        self.core.windows.all[key].refused.is_none()
    }

    /// Takes a call on a window as far as it goes now, and says whether it is over.
    #[inline(never)]
    pub fn advance_wait(&mut self, wait: &mut WindowWait) -> bool {
        loop {
            if self.core.windows.have_work() {
                self.push_links();
            }
            let Windows { all, links, .. } = &mut self.core.windows;
            let Some(window) = all.get_mut(wait.window) else { return true };
            if !wait.settle(window, links) {
                return false;
            }
            if wait.is_over() || !wait.go_on(window, links, &mut self.transport) {
                return true;
            }
            // Leaving a lock may have granted it to another thread of this process.
            self.core.events += 1;
        }
    }

    /// The ranks of its window that a call still waits for, in order, and what it needs of each.
    pub fn describe_wait(&self, wait: &WindowWait) -> Vec<(Rank, Need)> {
        let Windows { all, links, .. } = &self.core.windows;
        let Some(window) = all.get(wait.window) else { return Vec::new() };
        let needs = |&(rank, mut mark): &(Rank, Option<Mark>)| {
            Some((rank, window.lacks((wait.need, wait.completion), rank, &mut mark, links)?))
        };
        let mut needs: Vec<_> = wait.pending.iter().filter_map(needs).collect();
        needs.sort_unstable_by_key(|&(rank, _)| rank);
        needs
    }
}
