//! Reductions in which each rank gets every operand of one share: reduce-scatter, and what is built on it.

use std::ops::Range;

use candor_datatype::{Buffer, Kernel, Op, Predefined};

use super::Schedule;
use super::partial::part;
use crate::Counter;
use crate::collective::{Blocks, Place, Reduction};

impl Schedule<'_> {
    /// A program's own operation may be cut only between elements, so the ranks first compare the sizes of theirs.
    pub(super) fn shared_user_allreduce(&mut self, send: Buffer, receive: Buffer, reduction: Reduction) {
        let unit = reduction.element_size();
        let own = [unit as u64, !(unit as u64)].map(u64::to_le_bytes);
        let all = Buffer::holding(own.as_flattened());
        let any_bit = Kernel::find(Op::Bor, Predefined::Byte).expect("bytes have bits");
        self.allreduce_among_players(all.clone(), all.clone(), false, &Reduction::BuiltIn(any_bit));
        self.decide(move |this| {
            let Place { rank, size } = this.place;
            if all.to_vec() != own.as_flattened() || send.len() / unit < size as usize {
                return this.allreduce_among_players(send, receive, false, &reduction);
            }
            this.counters.count(Counter::SharedUserReduction);
            // A result and the next operand travel together, and should fit a ring.
            let segment = (this.settings.segment_size / 2).next_multiple_of(unit) * size as usize;
            this.in_segments(send.len(), (segment, 1), Some(unit), |this, bytes| {
                let [send, receive] =
                    [&send, &receive].map(|whole| Blocks::share_out(&part(whole, &bytes), size, unit));
                let share = receive.block(rank);
                this.pairwise_reduce_scatter(&send, share.clone(), &reduction);
                this.pairwise(1..size, &Blocks::Uneven(vec![share; size as usize]), &receive, true);
            });
        });
    }

    pub(super) fn reduce_scatter(&mut self, send: &Blocks, receive: Buffer, reduction: &Reduction) {
        let Place { rank, size } = self.place;
        if self.relays(send.longest()) {
            let (whole, blocks) = send.packed_like(size);
            (0..size).for_each(|block| self.copy(send.block(block), blocks.block(block)));
            self.allreduce(whole.clone(), whole, reduction);
            self.wait();
            return self.copy(blocks.block(rank), receive);
        }
        let segment = self.settings.segment_size;
        let width = (receive.len().min(segment) * size as usize).div_ceil(segment);
        self.in_segments(send.longest(), (segment, width), reduction.common_unit(), |this, bytes| {
            if bytes.len() == send.longest() {
                return this.pairwise_reduce_scatter(send, receive.clone(), reduction);
            }
            let within = |block: &Buffer| {
                let Range { start, end } = bytes;
                part(block, &(start.min(block.len())..end.min(block.len())))
            };
            let blocks = Blocks::Uneven((0..size).map(|block| within(&send.block(block))).collect());
            this.pairwise_reduce_scatter(&blocks, within(&receive), reduction);
        });
    }

    pub(super) fn pairwise_reduce_scatter(&mut self, send: &Blocks, receive: Buffer, reduction: &Reduction) {
        self.counters.count(Counter::PairwiseReduceScatter);
        let Place { rank, size } = self.place;
        let (own, last) = (send.block(rank), size - 1);
        let parts = Blocks::Even { len: own.len(), buffer: self.scratch(own.len() * size as usize) };
        // In place, the result may overlap blocks that have yet to be sent or reduced.
        let is_apart =
            receive.len() == own.len() && (0..size).all(|of| receive.is_apart_from(&send.block(of)));
        let home = if is_apart { receive.clone() } else { parts.block(last) };
        // A program's own operation overwrites the last operand, and only reads the others.
        let stays = own.address().is_some() && (reduction.is_built_in() || rank != last);
        let operand = |of| match of {
            _ if of == rank && stays => own.clone(),
            _ if of == last => home.clone(),
            _ => parts.block(of),
        };
        self.pairwise(1..size, send, &Blocks::Uneven((0..size).map(operand).collect()), true);
        self.copy(own.clone(), operand(rank));
        self.wait();
        if own.is_empty() {
            return;
        }
        let ends_in_place = reduction.works_in(&receive) && receive.is_alias_of(&own);
        let mut sum = operand(last);
        for lower in (0..last).rev() {
            let into = if lower == 0 && ends_in_place { &receive } else { &home };
            self.combine([&operand(lower), &sum, into], reduction);
            sum = into.clone();
        }
        self.copy(sum, receive);
    }
}
