//! Where a reduction keeps its operands.
//!
//! A built-in operation reads and writes the program's buffers where they lie, if they are runs of bytes. A
//! program's own operation overwrites its right operand, so a partial result starts as a copy.

use std::mem::swap;
use std::ops::Range;

use candor_datatype::Buffer;

use super::Schedule;
use crate::collective::Reduction;
use crate::collective::operation::Step;
use crate::{Counter, Rank};

/// Scratch memory is carved at multiples of this, which suits every element.
const LINE: usize = 64;

/// A result that grows as other ranks' data arrives.
pub(super) struct Partial<'a> {
    pub sum: Buffer,
    /// Where the next sum goes.
    pub home: Buffer,
    spare: Option<Buffer>,
    pub reduction: &'a Reduction,
}

pub(super) fn part(buffer: &Buffer, bytes: &Range<usize>) -> Buffer {
    buffer.slice(bytes.start, bytes.len())
}

impl Partial<'_> {
    /// Goes on with only these bytes.
    pub fn narrow(&mut self, bytes: &Range<usize>) {
        (self.sum, self.home) = (part(&self.sum, bytes), part(&self.home, bytes));
    }
}

impl Reduction {
    pub(super) fn works_in(&self, buffer: &Buffer) -> bool {
        self.is_built_in() && buffer.address().is_some()
    }
}

impl Schedule<'_> {
    /// Lets `add` list the steps for each `segment` bytes of `len` in turn, if there is a `unit` to cut by.
    ///
    /// The segments share their scratch memory, which so stays bounded and in the cache. `width` says for how many
    /// segments' worth each needs room.
    pub(super) fn in_segments(
        &mut self,
        len: usize,
        (segment, width): (usize, usize),
        unit: Option<usize>,
        mut add: impl FnMut(&mut Self, Range<usize>),
    ) {
        let Some(unit) = unit.filter(|_| len > segment) else { return add(self, 0..len) };
        self.counters.count(Counter::SegmentedReduction);
        let segment = segment.next_multiple_of(unit);
        let arena = Buffer::scratch(width * segment.next_multiple_of(LINE));
        for start in (0..len).step_by(segment) {
            self.arena = arena.clone();
            add(self, start..len.min(start + segment));
            self.wait();
        }
        self.arena = Buffer::EMPTY;
    }

    pub(super) fn scratch(&mut self, len: usize) -> Buffer {
        let taken = len.next_multiple_of(LINE);
        let Some(left) = self.arena.len().checked_sub(taken) else { return Buffer::scratch(len) };
        let scratch = self.arena.slice(left, len);
        self.arena = self.arena.slice(0, left);
        scratch
    }

    /// `data`, or a copy that `reduction` can work on.
    pub(super) fn operand(&mut self, data: Buffer, reduction: &Reduction) -> Buffer {
        if reduction.works_in(&data) { data } else { self.copy_of(data) }
    }

    /// Begins with this rank's own data. The sums go straight to `result`, if they can.
    pub(super) fn partial<'r>(
        &mut self,
        send: Buffer,
        result: Option<&Buffer>,
        reduction: &'r Reduction,
    ) -> Partial<'r> {
        let is_original = reduction.works_in(&send);
        let sum = self.operand(send, reduction);
        let home = match result {
            Some(result) if reduction.works_in(result) => result.clone(),
            _ if is_original => self.scratch(sum.len()),
            _ => sum.clone(),
        };
        Partial { sum, home, spare: None, reduction }
    }

    /// Sets `into` to `left op right`. For a program's own operation, `into` is `right`.
    pub(super) fn combine(&mut self, [left, right, into]: [&Buffer; 3], reduction: &Reduction) {
        let (left, into) = (left.clone(), into.clone());
        self.steps.push_back(match reduction {
            &Reduction::BuiltIn(kernel) => Step::Combine { left, right: right.clone(), into, kernel },
            Reduction::User(user) => Step::Apply { left, into, user: user.clone() },
        });
    }

    /// Starts to receive the next operand from `source`, and returns where it will be.
    pub(super) fn receive_operand(&mut self, source: Rank, partial: &mut Partial) -> Buffer {
        let len = partial.sum.len();
        let room = match partial.home.is_apart_from(&partial.sum) {
            true => partial.home.clone(),
            false => partial.spare.get_or_insert_with(|| self.scratch(len)).slice(0, len),
        };
        self.receive(source, room.clone());
        room
    }

    /// Adds an operand that has arrived. The lower ranks' data always goes on the left.
    pub(super) fn absorb(&mut self, partial: &mut Partial, arrived: &Buffer, from_lower: bool) {
        if let Some(spare) =
            partial.spare.as_mut().filter(|_| !from_lower && !partial.reduction.is_built_in())
        {
            swap(spare, &mut partial.home);
        }
        let (left, right) = if from_lower { (arrived, &partial.sum) } else { (&partial.sum, arrived) };
        self.combine([left, right, &partial.home], partial.reduction);
        partial.sum = partial.home.clone();
    }

    pub(super) fn receive_and_absorb(&mut self, higher: Rank, partial: &mut Partial) {
        let arrived = self.receive_operand(higher, partial);
        self.wait();
        self.absorb(partial, &arrived, false);
    }
}
