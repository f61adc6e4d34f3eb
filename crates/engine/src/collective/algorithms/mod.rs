//! Collectives as lists of steps. These are pure: a rank and a size in, steps out.
//!
//! A round's sends come before its receives, so that they travel while those are posted.

mod across_hosts;
mod between_groups;
mod copying;
#[cfg(test)]
mod growth;
mod partial;
mod reducing;
mod relaying;
mod scanning;
mod sharing;

use std::collections::VecDeque;

use candor_datatype::Buffer;
use candor_settings::{Algorithms, Settings};

use across_hosts::Stages;
use between_groups::Sides;
pub(super) use copying::tree_steps;

use super::hosts::Hosts;
use super::operation::Step;
use super::slot_plan::{FOLD_ALONE, Planner};
use super::slot_tree::Seating;
use super::{Blocks, Collective, Place};
use crate::{Counters, Group, NOBODY, Rank};

/// From these many bytes on, moving fewer bytes beats taking fewer rounds. A share is what falls to one rank.
mod long_from {
    pub const BROADCAST_SHARE: usize = 64 << 10;
    pub const ALLGATHER_SHARE: usize = 8 << 10;
    pub const PAIRWISE_SHARE: usize = 64 << 10;
    pub const CHAIN_SHARE: usize = 8 << 10;
    pub const ALLREDUCE: usize = 32 << 10;
    pub const REDUCE: usize = 512 << 10;
    pub const USER_ALLREDUCE: usize = 64 << 10;
    pub const USER_SHARE: usize = 2 << 10;
}

/// From so many ranks on, an all-to-all or a reduce-scatter passes short blocks on through other ranks.
const RELAY_FROM: u32 = 8;
/// The longest block that is passed on, there or along a tree.
const LONGEST_RELAYED: usize = 1 << 10;

/// Tells whether a length could choose another algorithm than the shortest do, on any route and in any stage.
///
/// Ranks that differ on such a length would not even exchange the same messages.
#[derive(Clone, Copy)]
pub(super) struct Sizing<'a> {
    pub rank: Rank,
    pub size: u32,
    pub settings: &'a Settings,
    pub spans_hosts: bool,
}

// Of three ranks, slots share out a reduction sooner than messages do.
const _: () = assert!(FOLD_ALONE / 3 < long_from::ALLREDUCE && FOLD_ALONE / 3 < 3 * long_from::CHAIN_SHARE);

impl Sizing<'_> {
    #[inline(always)]
    fn may_cut(self, is_long: bool) -> bool {
        match self.settings.algorithms {
            Algorithms::Auto => self.size > 2 && is_long,
            forced => forced == Algorithms::Long,
        }
    }

    #[inline(always)]
    pub fn may_cut_broadcast(self, len: usize) -> bool {
        self.may_cut(len >= 3 * long_from::BROADCAST_SHARE)
    }

    #[inline(always)]
    pub fn may_cut_reduction(self, len: usize) -> bool {
        self.may_cut(len.saturating_mul(self.size as usize) > FOLD_ALONE) || len > self.settings.segment_size
    }

    /// The same for an allreduce with a program's own operation, which two ranks gain by sharing out too.
    #[inline(always)]
    pub fn may_share_user_allreduce(self, len: usize) -> bool {
        len >= long_from::USER_ALLREDUCE || self.may_cut_reduction(len)
    }

    #[inline(always)]
    pub fn may_relay_alltoall(self) -> bool {
        self.spans_hosts || self.size >= RELAY_FROM
    }

    #[inline(always)]
    pub fn may_use_tree(self) -> bool {
        self.size as usize >= self.settings.tree_from
    }
}

/// Whether the ranks of an allreduce with a program's own operation each reduce a share of its `len` bytes.
#[inline(always)]
pub(super) fn shares_user_allreduce(len: usize, size: u32, settings: &Settings) -> bool {
    match settings.algorithms {
        Algorithms::Auto => len >= long_from::USER_ALLREDUCE.max(long_from::USER_SHARE * size as usize),
        forced => forced == Algorithms::Long,
    }
}

/// Lists more steps, once earlier ones have been taken.
pub(super) type Decision = Box<dyn FnOnce(&Settings, &mut Counters, &mut VecDeque<Step>) + Send>;

/// The steps of one operation, as they are being listed for some of a communicator's ranks.
pub(super) struct Schedule<'a> {
    place: Place,
    /// The communicator's rank for each of `place`'s.
    ranks: Group,
    settings: &'a Settings,
    counters: &'a mut Counters,
    steps: &'a mut VecDeque<Step>,
    /// What is left of the scratch memory that the segments of a reduction use in turn.
    arena: Buffer,
}

impl Place {
    /// The rank that is `distance` places on, round the ring.
    fn after(self, distance: u32) -> Rank {
        ((u64::from(self.rank) + u64::from(distance)) % u64::from(self.size)) as Rank
    }

    /// The rank that is `distance` places back, which is at most the size.
    fn before(self, distance: u32) -> Rank {
        self.after(self.size - distance)
    }

    /// Every other rank, from the next one on.
    fn others(self) -> impl Iterator<Item = Rank> {
        (1..self.size).map(move |distance| self.after(distance))
    }

    /// The powers of two below the size.
    fn doublings(self) -> impl DoubleEndedIterator<Item = u32> {
        (0..self.size.next_power_of_two().ilog2()).map(|round| 1 << round)
    }

    /// This place with the ranks turned so that `root` is 0, and the way back.
    fn rooted_at(self, root: Rank) -> (Self, impl Fn(Rank) -> Rank) {
        (Self { rank: self.before(root), ..self }, move |rank| Self { rank, ..self }.after(root))
    }

    /// The parent in the binomial tree whose root is 0.
    fn parent(self) -> Option<Rank> {
        (self.rank != 0).then(|| self.rank & (self.rank - 1))
    }

    /// How many ranks its subtree has there, which are those from it on.
    fn subtree_size(self) -> u32 {
        (self.size - self.rank).min(self.parent().map_or(self.size, |parent| self.rank - parent))
    }

    /// The children in that tree, nearest first. Each one's subtree follows the last one's.
    fn children(self) -> impl DoubleEndedIterator<Item = Rank> {
        let is_child = move |distance: &u32| {
            self.rank & (2 * (distance - 1) + 1) == 0 && self.rank + distance < self.size
        };
        self.doublings().filter(is_child).map(move |distance| self.rank + distance)
    }
}

impl<'a> Schedule<'a> {
    pub fn new(
        place: Place,
        settings: &'a Settings,
        counters: &'a mut Counters,
        steps: &'a mut VecDeque<Step>,
    ) -> Self {
        Self { place, ranks: Group::range(0, place.size), settings, counters, steps, arena: Buffer::EMPTY }
    }

    /// Goes on with only `ranks` of the communicator, among which this one is `rank`.
    pub fn among(&mut self, ranks: Group, rank: Rank) -> Schedule<'_> {
        let place = Place { rank, size: ranks.size() };
        Schedule { ranks, ..Schedule::new(place, self.settings, self.counters, self.steps) }
    }

    /// Lists the steps that suit where the ranks are, and says whether any is on this host's board.
    pub fn add_placed(
        &mut self,
        collective: Collective,
        hosts: Option<&Hosts>,
        board: Option<Seating>,
    ) -> bool {
        match hosts {
            Some(hosts) if hosts.suit(&collective) => {
                let mut stages = Stages { all: self, hosts, board, uses_board: false };
                stages.add(collective);
                stages.uses_board
            }
            _ => self.add_on_host(collective, board.filter(|_| hosts.is_none())),
        }
    }

    /// Lists exchanges if these ranks have a board and that suits, and says whether it did; or else messages.
    fn add_on_host(&mut self, collective: Collective, board: Option<Seating>) -> bool {
        let planner = Planner { place: self.place, settings: self.settings, flow: collective.flow() };
        let board = board.filter(|_| planner.suits(&collective));
        match board {
            Some(seating) => {
                planner.seated(seating).plan(collective, seating).add_to(self.steps, self.counters)
            }
            None => self.add(collective),
        }
        board.is_some()
    }

    /// Lists messages.
    pub fn add(&mut self, collective: Collective) {
        match collective {
            Collective::Barrier => self.barrier(),
            Collective::Broadcast { data, root } => self.broadcast(&data, root),
            Collective::Gather { send, receive, root, even: true } if self.uses_tree(send.len()) => {
                self.tree_gather(send, receive.as_ref(), root)
            }
            Collective::Scatter { send, receive, root, even: true }
                if self.uses_tree(send.as_ref().map_or(receive.len(), Blocks::longest)) =>
            {
                self.tree_scatter(send.as_ref(), receive, root)
            }
            Collective::Gather { send, receive, root, .. } => self.gather(send, receive.as_ref(), root),
            Collective::Scatter { send, receive, root, .. } => self.scatter(send.as_ref(), receive, root),
            Collective::Allgather { send, receive } => self.allgather(send, &receive),
            Collective::Alltoall { send, receive } => self.alltoall(send.as_ref(), &receive),
            Collective::Neighbors { sends, receives } => self.neighbors(sends, receives),
            Collective::Reduce { send, receive, root, reduction } => {
                self.reduce(send, receive, root, &reduction)
            }
            Collective::Allreduce { send, receive, reduction } => self.allreduce(send, receive, &reduction),
            Collective::ReduceScatter { send, receive, reduction } => {
                self.reduce_scatter(&send, receive, &reduction)
            }
            Collective::Scan { send, receive, inclusive, reduction } => {
                self.scan(send, receive, inclusive, &reduction)
            }
            Collective::Between(groups, inner) => Sides::new(self, groups).add(*inner),
        }
    }

    /// Whether `len` bytes call for the algorithm that moves the fewest.
    fn is_long(&self, len: usize, from: usize) -> bool {
        match self.settings.algorithms {
            Algorithms::Auto => self.place.size > 2 && len >= from,
            forced => forced == Algorithms::Long && self.place.size > 1,
        }
    }

    /// Whether blocks of `len` bytes that every rank has for every other go by way of third ranks.
    fn relays(&self, len: usize) -> bool {
        self.place.size >= RELAY_FROM && !self.is_long(len, LONGEST_RELAYED + 1)
    }

    /// The same for blocks to or from a root.
    fn uses_tree(&self, len: usize) -> bool {
        self.place.size as usize >= self.settings.tree_from && !self.is_long(len, LONGEST_RELAYED + 1)
    }

    fn in_comm(&self, rank: Rank) -> Rank {
        if rank == NOBODY { rank } else { self.ranks.peer(rank) }
    }

    fn send(&mut self, dest: Rank, data: Buffer) {
        self.steps.push_back(Step::Send(self.in_comm(dest), data));
    }

    fn receive(&mut self, source: Rank, room: Buffer) {
        self.steps.push_back(Step::Receive(self.in_comm(source), room));
    }

    fn wait(&mut self) {
        if !matches!(self.steps.back(), None | Some(Step::Wait | Step::Exchange(_))) {
            self.steps.push_back(Step::Wait);
        }
    }

    /// Lets `add` list the next steps when those so far have been taken.
    fn decide(&mut self, add: impl FnOnce(&mut Schedule) + Send + 'static) {
        let (ranks, place) = (self.ranks.clone(), self.place);
        self.wait();
        self.steps.push_back(Step::Decide(Box::new(move |settings, counters, steps| {
            add(&mut Schedule { ranks, ..Schedule::new(place, settings, counters, steps) })
        })));
    }

    /// Sends and receives at the same time, and waits for both.
    fn swap(&mut self, dest: Rank, data: Buffer, source: Rank, room: Buffer) {
        self.send(dest, data);
        self.receive(source, room);
        self.wait();
    }

    fn copy(&mut self, from: Buffer, to: Buffer) {
        if from.len() != to.len() || !from.is_alias_of(&to) {
            self.steps.push_back(Step::Copy { from, to });
        }
    }

    /// Scratch memory that will hold what `data` does at this step.
    fn copy_of(&mut self, data: Buffer) -> Buffer {
        let copy = self.scratch(data.len());
        self.copy(data, copy.clone());
        copy
    }
}
