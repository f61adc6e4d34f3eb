//! The collectives that reduce.
//!
//! They work on packed copies in scratch memory, and always put the lower ranks' data on the left. So they
//! suit operations that do not commute, and ranks that compute the same result get the same bits.

use std::mem::swap;

use candor_datatype::Buffer;

use super::{Schedule, long_from};
use crate::collective::operation::Step;
use crate::collective::{Blocks, Place, Reduction};
use crate::{Counter, Rank};

/// A partial result, and room for the next one to arrive.
struct Partial {
    sum: Buffer,
    spare: Buffer,
}

impl Schedule<'_> {
    fn partial(&mut self, send: Buffer) -> Partial {
        Partial { spare: Buffer::scratch(send.len()), sum: self.copy_of(send) }
    }

    fn combine(&mut self, left: &Buffer, into: &Buffer, reduction: &Reduction) {
        self.steps.push_back(Step::Combine {
            left: left.clone(),
            into: into.clone(),
            reduction: reduction.clone(),
        });
    }

    /// Adds what has arrived, which comes from lower ranks or from higher ones.
    fn absorb(&mut self, partial: &mut Partial, from_lower: bool, reduction: &Reduction) {
        if !from_lower {
            swap(&mut partial.sum, &mut partial.spare);
        }
        self.combine(&partial.spare, &partial.sum, reduction);
    }

    fn receive_and_absorb(&mut self, source: Rank, partial: &mut Partial, reduction: &Reduction) {
        self.receive(source, partial.spare.clone());
        self.wait();
        self.absorb(partial, false, reduction);
    }

    pub(super) fn reduce(
        &mut self,
        send: Buffer,
        receive: Option<Buffer>,
        root: Rank,
        reduction: &Reduction,
    ) {
        if reduction.is_built_in() && self.is_long(send.len(), long_from::REDUCTION) {
            let share = self.reduce_share(&self.share_out(&send, reduction), reduction);
            let blocks = receive.map(|receive| self.share_out(&receive, reduction));
            return self.gather(share, blocks.as_ref(), root);
        }
        self.counters.count(Counter::TreeReduce);
        let top = if reduction.is_built_in() { root } else { 0 };
        let (place, actual) = self.place.rooted_at(top);
        let mut sum = send;
        if place.children().next().is_some() {
            let mut partial = self.partial(sum);
            place
                .children()
                .for_each(|child| self.receive_and_absorb(actual(child), &mut partial, reduction));
            sum = partial.sum;
        }
        match (place.parent(), receive) {
            (None, Some(receive)) => self.copy(sum, receive),
            (None, None) => self.send(root, sum),
            (Some(parent), receive) => {
                self.send(actual(parent), sum);
                if let Some(receive) = receive {
                    self.wait();
                    self.receive(top, receive);
                }
            }
        }
    }

    pub(super) fn allreduce(&mut self, send: Buffer, receive: Buffer, reduction: &Reduction) {
        if reduction.is_built_in() && self.is_long(send.len(), long_from::REDUCTION) {
            let share = self.reduce_share(&self.share_out(&send, reduction), reduction);
            return self.allgather(share, &self.share_out(&receive, reduction));
        }
        self.counters.count(Counter::DoublingAllreduce);
        // The lowest ranks pair up, until those that take part in the doubling are a power of two.
        let Place { rank, size } = self.place;
        let players = 1 << size.ilog2();
        let pairs = size - players;
        let is_paired = rank < 2 * pairs;
        if is_paired && rank % 2 == 1 {
            self.send(rank - 1, send);
            self.wait();
            return self.receive(rank - 1, receive);
        }
        let mut partial = self.partial(send);
        if is_paired {
            self.receive_and_absorb(rank + 1, &mut partial, reduction);
        }
        let player = if is_paired { rank / 2 } else { rank - pairs };
        for distance in (Place { rank: player, size: players }).doublings() {
            let other = player ^ distance;
            let partner = if other < pairs { 2 * other } else { other + pairs };
            self.swap(partner, partial.sum.clone(), partner, partial.spare.clone());
            self.absorb(&mut partial, partner < rank, reduction);
        }
        if is_paired {
            self.send(rank + 1, partial.sum.clone());
        }
        self.copy(partial.sum, receive);
    }

    pub(super) fn reduce_scatter(&mut self, send: &Blocks, receive: Buffer, reduction: &Reduction) {
        let share = self.reduce_share(send, reduction);
        self.copy(share, receive);
    }

    fn share_out(&self, buffer: &Buffer, reduction: &Reduction) -> Blocks {
        Blocks::share_out(buffer, self.place.size, reduction.element_size())
    }

    /// Collects this rank's block from every rank, and returns scratch memory that will hold their reduction.
    fn reduce_share(&mut self, send: &Blocks, reduction: &Reduction) -> Buffer {
        self.counters.count(Counter::PairwiseReduceScatter);
        let Place { rank, size } = self.place;
        let own = send.block(rank);
        let parts = Blocks::Even { len: own.len(), buffer: Buffer::scratch(own.len() * size as usize) };
        self.pairwise(1..size, send, &parts, true);
        self.copy(own, parts.block(rank));
        self.wait();
        let share = parts.block(size - 1);
        if !share.is_empty() {
            (0..size - 1).rev().for_each(|lower| self.combine(&parts.block(lower), &share, reduction));
        }
        share
    }

    pub(super) fn scan(&mut self, send: Buffer, receive: Buffer, inclusive: bool, reduction: &Reduction) {
        self.counters.count(Counter::DoublingScan);
        let Place { rank, size } = self.place;
        // The partial result covers a run of ranks that ends with this one, and doubles each round.
        let mut partial = self.partial(send);
        let mut exclusive = None;
        for distance in self.place.doublings() {
            if rank >= distance {
                self.receive(rank - distance, partial.spare.clone());
            }
            if distance < size - rank {
                self.send(rank + distance, partial.sum.clone());
            }
            self.wait();
            if rank < distance {
                continue;
            }
            match &exclusive {
                Some(exclusive) => self.combine(&partial.spare, exclusive, reduction),
                None if !inclusive => exclusive = Some(self.copy_of(partial.spare.clone())),
                None => {}
            }
            self.absorb(&mut partial, true, reduction);
        }
        if let Some(result) = if inclusive { Some(partial.sum) } else { exclusive } {
            self.copy(result, receive);
        }
    }
}
