//! A buffer for each rank.

use std::ops::Range;

use candor_datatype::{Buffer, Stores};

use crate::Rank;

/// One block of data for each rank of a communicator.
#[derive(Clone)]
pub enum Blocks {
    /// Blocks of one length, end to end.
    Even {
        /// All of them.
        buffer: Buffer,
        /// The length of each.
        len: usize,
    },
    /// Blocks anywhere.
    Uneven(Vec<Buffer>),
}

impl Blocks {
    /// Cuts `buffer` into `size` blocks of whole units, as evenly as it can.
    pub(super) fn share_out(buffer: &Buffer, size: u32, unit: usize) -> Self {
        let (units, size) = (buffer.len() / unit, size as usize);
        if units % size == 0 {
            return Self::Even { buffer: buffer.clone(), len: buffer.len() / size };
        }
        let start = |block: usize| (units / size * block + block.min(units % size)) * unit;
        Self::Uneven(
            (0..size).map(|block| buffer.slice(start(block), start(block + 1) - start(block))).collect(),
        )
    }

    /// Cuts `buffer` into blocks of these `lengths`, end to end.
    #[inline]
    pub fn consecutive(buffer: &Buffer, lengths: impl Iterator<Item = usize>) -> Self {
        let blocks = lengths.scan(0, |end, len| Some(buffer.slice(std::mem::replace(end, *end + len), len)));
        Self::Uneven(blocks.collect())
    }

    /// Scratch memory for the first `count` blocks, end to end, and its blocks.
    pub(super) fn packed_like(&self, count: u32) -> (Buffer, Self) {
        let lengths = (0..count).map(|rank| self.locate(rank).2);
        let whole = Buffer::scratch(lengths.clone().sum());
        let blocks = Self::consecutive(&whole, lengths);
        (whole, blocks)
    }

    /// The buffer that holds a rank's block, where the block starts in it, and its length.
    #[inline(always)]
    pub(super) fn locate(&self, rank: Rank) -> (&Buffer, usize, usize) {
        match self {
            Self::Even { buffer, len } => (buffer, rank as usize * len, *len),
            Self::Uneven(blocks) => (&blocks[rank as usize], 0, blocks[rank as usize].len()),
        }
    }

    /// Copies these bytes of each rank's block side by side into `chunk`, but for those of the rank to `skip`.
    #[inline(always)]
    pub(super) fn deal(&self, bytes: Range<usize>, skip: Option<Rank>, stores: Stores, chunk: &mut [u8]) {
        for (rank, room) in
            (0..).zip(chunk.chunks_mut(bytes.len().max(1))).filter(|&(rank, _)| Some(rank) != skip)
        {
            let (buffer, start, len) = self.locate(rank);
            let (from, to) = (bytes.start.min(len), bytes.end.min(len));
            buffer.read_with(stores, start + from, &mut room[..to - from]);
        }
    }

    /// A rank's block.
    #[inline]
    pub fn block(&self, rank: Rank) -> Buffer {
        let (buffer, start, len) = self.locate(rank);
        buffer.slice(start, len)
    }

    #[inline(always)]
    pub(super) fn is_even(&self) -> bool {
        matches!(self, Self::Even { .. })
    }

    #[inline(always)]
    pub(super) fn longest(&self) -> usize {
        match self {
            Self::Even { len, .. } => *len,
            Self::Uneven(blocks) => blocks.iter().map(Buffer::len).max().unwrap_or(0),
        }
    }
}
