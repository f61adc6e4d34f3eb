//! A queue of packets with one reader, and either one writer or many.
//!
//! Each packet takes one cell: a cache line that holds its ready flag, its header and a short payload.
//! Longer payloads lie in the same order in a ring of bytes beside the cells. So a cell only ever holds a
//! stamp of this lap or the last, and nobody needs to clear it.
//!
//! A rank with many rings would touch megabytes if each went through all its bytes. So past a ring's warm part,
//! a writer that finds every payload read starts again at the front.

mod reader;
mod writer;

use candor_os::sync::{AtomicU64, UnsafeCell};
pub(super) use reader::Reader;
pub(super) use writer::Writer;

use super::shared::{Apart, Bulk, LINE, Shared};
use crate::INLINE_BYTES;

/// The reader gives space back when it has consumed this fraction of it, and no payload is longer.
pub(super) const BATCHES: usize = 4;

/// How many cells ahead a writer asks for lines, so that a stream of packets does not wait for each in turn.
const AHEAD: u32 = 6;

/// Says that the payload lies at the front.
const REWOUND: u64 = 1 << 39;

#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Cell {
    /// From the low end: the lap's stamp (8 bits), the kind (8), the payload's length (23), [`REWOUND`], the sender (24).
    flag: AtomicU64,
    body: UnsafeCell<Body>,
}

#[derive(Default)]
#[repr(C)]
struct Body {
    words: [u64; 3],
    inline: [u8; INLINE_BYTES],
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<Cell>() == LINE);

#[derive(Default)]
pub(super) struct Ends {
    /// How far the reader has given space back.
    released: Apart<AtomicU64>,
    /// How far writers have reserved, when there are many.
    reserved: Apart<AtomicU64>,
}

/// How many cells and bytes have passed a point, both wrapping.
#[derive(Clone, Copy, Default)]
struct Position {
    cells: u32,
    bytes: u32,
}

impl Position {
    #[inline(always)]
    fn from_bits(bits: u64) -> Self {
        Self { cells: bits as u32, bytes: (bits >> 32) as u32 }
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        u64::from(self.bytes) << 32 | u64::from(self.cells)
    }

    #[inline(always)]
    fn since(self, earlier: Self) -> (usize, usize) {
        (self.cells.wrapping_sub(earlier.cells) as usize, self.bytes.wrapping_sub(earlier.bytes) as usize)
    }
}

/// Where a ring lies. Both slices have a power of two as their length.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    pub ends: Shared<Ends>,
    pub cells: Shared<[Cell]>,
    pub bulk: Bulk,
    /// How much of the bulk is used before writers try to rewind. With all of it, they never do.
    pub warm: usize,
}

impl Ring {
    #[inline(always)]
    fn cell(&self, at: Position) -> &Cell {
        // SAFETY: the length is a power of two, so the mask keeps the index below it.
        unsafe { self.cells.get_unchecked(at.cells as usize & (self.cells.len() - 1)) }
    }

    /// Differs between consecutive laps, and in the first lap from zeroed memory.
    #[inline(always)]
    fn stamp(&self, at: Position) -> u8 {
        u8::from(at.cells as usize & self.cells.len() == 0)
    }

    /// Where the payload of a packet at `at` starts, and where the packet ends. A payload never wraps.
    #[inline(always)]
    fn place(&self, at: Position, len: usize) -> (usize, Position) {
        let cells = at.cells.wrapping_add(1);
        if len <= INLINE_BYTES {
            return (0, Position { cells, ..at });
        }
        let offset = at.bytes as usize & (self.bulk.len() - 1);
        let room = self.bulk.len() - offset;
        let (start, skipped) = if len <= room { (offset, 0) } else { (0, room) };
        (
            start,
            Position { cells, bytes: at.bytes.wrapping_add((skipped + len.next_multiple_of(LINE)) as u32) },
        )
    }

    /// The same cell, with the bytes at the start of their next lap.
    #[inline(always)]
    fn front(&self, at: Position) -> Position {
        Position { bytes: (at.bytes | (self.bulk.len() as u32 - 1)).wrapping_add(1), ..at }
    }

    #[inline(always)]
    fn is_cold(&self, at: Position, len: usize) -> bool {
        len > INLINE_BYTES && at.bytes as usize & (self.bulk.len() - 1) >= self.warm
    }

    #[inline(always)]
    fn holds(&self, from: Position, to: Position) -> bool {
        let (cells, bytes) = to.since(from);
        cells <= self.cells.len() && bytes <= self.bulk.len()
    }
}
