//! Collectives as schedules of messages. These are pure: a rank and a size in, steps out.

mod copying;
mod reducing;

use std::collections::VecDeque;

use candor_datatype::Buffer;
use candor_settings::Algorithms;

pub(super) use copying::tree_steps;

use super::operation::Step;
use super::{Collective, Place};
use crate::{Counters, Rank};

/// From these many bytes for each rank on, moving fewer bytes beats taking fewer rounds.
mod long_from {
    pub const BROADCAST: usize = 64 << 10;
    pub const ALLGATHER: usize = 8 << 10;
    pub const REDUCTION: usize = 8 << 10;
}

/// The steps of one operation, as they are being listed.
pub(super) struct Schedule<'a> {
    pub place: Place,
    pub algorithms: Algorithms,
    pub counters: &'a mut Counters,
    pub steps: &'a mut VecDeque<Step>,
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

    /// The children in that tree, nearest first. Each one's subtree follows the last one's.
    fn children(self) -> impl DoubleEndedIterator<Item = Rank> {
        let is_child = move |distance: &u32| {
            self.rank & (2 * (distance - 1) + 1) == 0 && self.rank + distance < self.size
        };
        self.doublings().filter(is_child).map(move |distance| self.rank + distance)
    }
}

impl Schedule<'_> {
    pub fn add(mut self, collective: Collective) {
        match collective {
            Collective::Barrier => self.barrier(),
            Collective::Broadcast { data, root } => self.broadcast(&data, root),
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
        }
    }

    /// Whether `total` bytes, shared among the ranks, call for the algorithm that moves the fewest.
    fn is_long(&self, total: usize, from: usize) -> bool {
        match self.algorithms {
            Algorithms::Auto => self.place.size > 2 && total / self.place.size as usize >= from,
            forced => forced == Algorithms::Long,
        }
    }

    fn send(&mut self, dest: Rank, data: Buffer) {
        self.steps.push_back(Step::Send(dest, data));
    }

    fn receive(&mut self, source: Rank, room: Buffer) {
        self.steps.push_back(Step::Receive(source, room));
    }

    fn wait(&mut self) {
        self.steps.push_back(Step::Wait);
    }

    /// Sends and receives at the same time, and waits for both.
    fn swap(&mut self, dest: Rank, data: Buffer, source: Rank, room: Buffer) {
        self.receive(source, room);
        self.send(dest, data);
        self.wait();
    }

    fn copy(&mut self, from: Buffer, to: Buffer) {
        self.steps.push_back(Step::Copy { from, to });
    }

    /// Scratch memory that will hold what `data` does at this step.
    fn copy_of(&mut self, data: Buffer) -> Buffer {
        let copy = Buffer::scratch(data.len());
        self.copy(data, copy.clone());
        copy
    }
}
