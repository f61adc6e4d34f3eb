//! The collectives that only move data.

use std::collections::VecDeque;
use std::ops::Range;

use candor_datatype::Buffer;

use super::{Schedule, long_from};
use crate::collective::operation::Step;
use crate::collective::{Blocks, Place};
use crate::{Counter, Rank};

/// How many peers an all-to-all deals with at once, which bounds its requests and unexpected messages.
const WINDOW: u32 = 64;

/// Passes `data` down the binomial tree from rank 0 of `place`, whose ranks `actual` turns into real ones.
pub(in crate::collective) fn tree_steps(
    steps: &mut VecDeque<Step>,
    place: Place,
    actual: impl Fn(Rank) -> Rank,
    data: &Buffer,
) {
    if let Some(parent) = place.parent() {
        steps.extend([Step::Receive(actual(parent), data.clone()), Step::Wait]);
    }
    steps.extend(place.children().rev().map(|child| Step::Send(actual(child), data.clone())));
}

impl Schedule<'_> {
    pub(super) fn barrier(&mut self) {
        self.counters.count(Counter::DisseminationBarrier);
        for distance in self.place.doublings() {
            self.swap(self.place.after(distance), Buffer::EMPTY, self.place.before(distance), Buffer::EMPTY);
        }
    }

    pub(super) fn broadcast(&mut self, data: &Buffer, root: Rank) {
        if self.is_long(data.len(), long_from::BROADCAST_SHARE * self.place.size as usize) {
            self.counters.count(Counter::ScatteredBroadcast);
            let blocks = Blocks::share_out(data, self.place.size, 1);
            let is_root = self.place.rank == root;
            self.scatter(is_root.then_some(&blocks), blocks.block(self.place.rank), root);
            self.wait();
            self.ring(&blocks, Some(root));
        } else {
            self.counters.count(Counter::TreeBroadcast);
            let (place, actual) = self.place.rooted_at(root);
            tree_steps(self.steps, place, |rank| self.ranks.peer(actual(rank)), data);
        }
    }

    pub(super) fn gather(&mut self, send: Buffer, receive: Option<&Blocks>, root: Rank) {
        self.counters.count(Counter::RootedTransfer);
        let Some(blocks) = receive else { return self.send(root, send) };
        for source in self.place.others() {
            self.receive(source, blocks.block(source));
        }
        self.copy(send, blocks.block(root));
    }

    pub(super) fn scatter(&mut self, send: Option<&Blocks>, receive: Buffer, root: Rank) {
        self.counters.count(Counter::RootedTransfer);
        let Some(blocks) = send else { return self.receive(root, receive) };
        for dest in self.place.others() {
            self.send(dest, blocks.block(dest));
        }
        self.copy(blocks.block(root), receive);
    }

    pub(super) fn allgather(&mut self, send: Buffer, blocks: &Blocks) {
        let Place { rank, size } = self.place;
        self.copy(send, blocks.block(rank));
        let total = (0..size).map(|block| blocks.locate(block).2).sum();
        if size <= 2 || self.is_long(total, long_from::ALLGATHER_SHARE * size as usize) {
            self.ring(blocks, None);
        } else {
            self.doubling_allgather(blocks, total);
        }
    }

    /// Passes every rank's block round the ring, except to a `root`, which has them all.
    fn ring(&mut self, blocks: &Blocks, root: Option<Rank>) {
        self.counters.count(Counter::RingAllgather);
        let place = self.place;
        for round in 1..place.size {
            if root != Some(place.after(1)) {
                self.send(place.after(1), blocks.block(place.before(round - 1)));
            }
            if root != Some(place.rank) {
                self.receive(place.before(1), blocks.block(place.before(round)));
            }
            self.wait();
        }
    }

    /// Bruck's algorithm: each rank holds a run of blocks that starts with its own, and doubles it each round.
    fn doubling_allgather(&mut self, blocks: &Blocks, total: usize) {
        self.counters.count(Counter::DoublingAllgather);
        let place = self.place;
        let run_len =
            |count: u32| (0..count).map(|distance| blocks.locate(place.after(distance)).2).sum::<usize>();
        let run = Buffer::scratch(total);
        self.copy(blocks.block(place.rank), run.slice(0, run_len(1)));
        for held in place.doublings() {
            let count = held.min(place.size - held);
            let room = run.slice(run_len(held), run_len(held + count) - run_len(held));
            self.swap(place.before(held), run.slice(0, run_len(count)), place.after(held), room);
        }
        if let Blocks::Even { buffer, .. } = blocks {
            let wrap = run_len(place.size - place.rank);
            self.copy(run.slice(0, wrap), buffer.slice(total - wrap, wrap));
            return self.copy(run.slice(wrap, total - wrap), buffer.slice(0, total - wrap));
        }
        let mut start = run_len(1);
        for block in place.others().map(|other| blocks.block(other)) {
            let len = block.len();
            self.copy(run.slice(start, len), block);
            start += len;
        }
    }

    pub(super) fn alltoall(&mut self, send: Option<&Blocks>, receive: &Blocks) {
        if receive.is_even() && self.relays(send.unwrap_or(receive).longest()) {
            return self.doubling_alltoall(send.unwrap_or(receive), receive);
        }
        self.counters.count(Counter::PairwiseAlltoall);
        let Place { rank, size } = self.place;
        let Some(send) = send else {
            let saved = (0..size)
                .map(|dest| if dest == rank { Buffer::EMPTY } else { self.copy_of(receive.block(dest)) });
            let saved = Blocks::Uneven(saved.collect());
            return self.pairwise(1..size, &saved, receive, !receive.is_even());
        };
        self.pairwise(1..size, send, receive, !receive.is_even());
        self.copy(send.block(rank), receive.block(rank));
    }

    /// Trades blocks with the ranks at `distances`. With `is_sparse`, an empty block is not sent.
    pub(super) fn pairwise(
        &mut self,
        distances: Range<u32>,
        send: &Blocks,
        receive: &Blocks,
        is_sparse: bool,
    ) {
        let (place, partners) = (self.place, self.ranks.size());
        let travels = |blocks: &Blocks, rank| rank < partners && !(is_sparse && blocks.locate(rank).2 == 0);
        for first in distances.clone().step_by(WINDOW as usize) {
            if first != distances.start {
                self.wait();
            }
            let window = first..distances.end.min(first + WINDOW);
            for dest in
                window.clone().map(|distance| place.after(distance)).filter(|&dest| travels(send, dest))
            {
                self.send(dest, send.block(dest));
            }
            for source in
                window.map(|distance| place.before(distance)).filter(|&source| travels(receive, source))
            {
                self.receive(source, receive.block(source));
            }
        }
    }

    pub(super) fn neighbors(&mut self, sends: Vec<(Rank, Buffer)>, receives: Vec<(Rank, Buffer)>) {
        self.counters.count(Counter::NeighborExchange);
        sends.into_iter().for_each(|(dest, data)| self.send(dest, data));
        receives.into_iter().for_each(|(source, room)| self.receive(source, room));
    }
}
