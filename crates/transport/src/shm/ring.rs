//! A queue of packets with one reader, and either one writer or many.
//!
//! Each packet takes one cell: a cache line that holds its ready flag, its header and a short payload.
//! Longer payloads lie in the same order in a ring of bytes beside the cells. So a cell only ever holds a
//! stamp of this lap or the last, and nobody needs to clear it.
//!
//! A rank with many rings would touch megabytes if each went through all its bytes. So past a ring's warm part,
//! a writer that finds every payload read starts again at the front.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use candor_os::sync::{AtomicU64, UnsafeCell};

use super::shared::{Apart, Bulk, LINE, Shared, prefetch_for_read, prefetch_for_write};
use crate::{Header, INLINE_BYTES, Peer};

/// The reader gives space back when it has consumed this fraction of it, and no payload is longer.
pub(super) const BATCHES: usize = 4;

/// How many cells ahead a writer asks for lines, so that a stream of packets does not wait for each in turn.
const AHEAD: u32 = 6;

/// How many lines of a payload its reader asks for at once, so that they come while it finds the receive.
const FIRST_LINES: usize = 16;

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

/// A writing end.
pub(super) struct Writer {
    ring: Ring,
    /// Whether other writers reserve too. If not, `next` is the only record of it.
    contested: bool,
    /// Whether the next packet answers one, and so is not part of a stream.
    replying: bool,
    next: Position,
    /// A copy of the reader's position, fetched again only when the ring seems full, or to rewind.
    released: Position,
    /// Where it last tried to rewind, and how many bytes that has skipped in all. Both wrap.
    last_try: u32,
    skipped: u32,
}

impl Writer {
    /// # Safety
    /// The ring is unused, and gets no other writer.
    pub(super) unsafe fn only(ring: Ring) -> Self {
        Self {
            ring,
            contested: false,
            replying: false,
            next: Position::default(),
            released: Position::default(),
            last_try: 0,
            skipped: 0,
        }
    }

    /// # Safety
    /// Every writer of the ring is made by this function.
    pub(super) unsafe fn one_of_many(ring: Ring) -> Self {
        // SAFETY: a contested writer reserves through the ring's own counter, as the others do.
        Self { contested: true, ..unsafe { Self::only(ring) } }
    }

    #[inline(always)]
    pub(super) fn is_contested(&self) -> bool {
        self.contested
    }

    /// Asks for the line that the next packet will take.
    #[inline(always)]
    pub(super) fn prepare_reply(&mut self) {
        self.replying = true;
        prefetch_for_write(self.ring.cell(self.next));
    }

    /// Asks for that line if `wanted`, with no branch: one that the CPU guesses wrong would delay the request.
    #[inline(always)]
    pub(super) fn prepare_if(&self, wanted: bool) {
        let own_line = std::ptr::from_ref(self).cast::<Cell>();
        prefetch_for_write(std::hint::select_unpredictable(
            wanted,
            std::ptr::from_ref(self.ring.cell(self.next)),
            own_line,
        ));
    }

    /// How much payload has been written, wrapping. It stays 0 on a contested ring.
    #[inline(always)]
    pub(super) fn written(&self) -> u32 {
        self.next.bytes.wrapping_sub(self.skipped)
    }

    /// Asks for the lines of this part of the payloads to come.
    pub(super) fn prepare_payload(&self, bytes: Range<usize>) {
        self.ring.bulk.prepare(self.next.bytes as usize + bytes.start, bytes.len());
    }

    /// Writes one packet, unless the ring is full.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        sender: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let at = if self.contested { self.reserve_among_many(len) } else { self.reserve_alone(len) };
        let Some((at, rewound)) = at else { return false };
        let cell = self.ring.cell(at);
        if len <= INLINE_BYTES {
            prefetch_for_write(cell);
            if !std::mem::take(&mut self.replying) {
                prefetch_for_write(self.ring.cell(Position { cells: at.cells.wrapping_add(AHEAD), ..at }));
            }
        }
        // SAFETY: the reader has released the cell, and only this writer has reserved it.
        let body = cell.body.with_mut(|body| unsafe { &mut *body });
        if len <= INLINE_BYTES {
            fill(&mut body.inline[..len]);
        } else {
            // SAFETY: likewise for the bytes.
            fill(unsafe { self.ring.bulk.write(self.ring.place(at, len).0, len) });
        }
        // The reader polls the cell, so it is not touched while a long payload is copied.
        body.words = header.words;
        let stamp = u64::from(self.ring.stamp(at));
        cell.flag.store(
            stamp | u64::from(header.kind) << 8 | (len as u64) << 16 | rewound | u64::from(sender) << 40,
            Release,
        );
        if len > INLINE_BYTES && !self.contested {
            self.ring.bulk.expect_another(self.next.bytes as usize, len);
        }
        true
    }

    /// Gives the packet's place, and [`REWOUND`] or 0.
    #[inline(always)]
    fn reserve_alone(&mut self, len: usize) -> Option<(Position, u64)> {
        if self.ring.is_cold(self.next, len)
            && let Some(front) = self.rewind_alone(len)
        {
            return Some((front, REWOUND));
        }
        let (_, end) = self.ring.place(self.next, len);
        if !self.ring.holds(self.released, end) {
            self.look_at_reader();
            if !self.ring.holds(self.released, end) {
                return None;
            }
        }
        Some((std::mem::replace(&mut self.next, end), 0))
    }

    #[inline(always)]
    fn look_at_reader(&mut self) {
        let seen = Position::from_bits(self.ring.ends.released.0.load(Acquire));
        // A reader that has yet to follow a rewind seems further behind than it is.
        let is_before_rewind = (seen.since(self.released).1 as i32) < 0;
        self.released = if is_before_rewind { Position { cells: seen.cells, ..self.released } } else { seen };
    }

    /// Looking at the reader's position costs a cache miss, so a stream does that once for each warm part.
    #[inline(never)]
    fn rewind_alone(&mut self, len: usize) -> Option<Position> {
        if (self.next.bytes.wrapping_sub(self.last_try) as usize) < self.ring.warm {
            return None;
        }
        self.last_try = self.next.bytes;
        self.look_at_reader();
        let (cells, bytes) = self.next.since(self.released);
        if bytes != 0 || cells == self.ring.cells.len() {
            return None;
        }
        let front = self.ring.front(self.next);
        self.skipped = self.skipped.wrapping_add(front.since(self.next).1 as u32);
        (self.released.bytes, self.next) = (front.bytes, self.ring.place(front, len).1);
        Some(front)
    }

    /// Keeps no copy of the reader's position: others could move the counters a whole turn past it.
    #[inline(never)]
    fn reserve_among_many(&mut self, len: usize) -> Option<(Position, u64)> {
        let Ends { released, reserved } = &*self.ring.ends;
        loop {
            let seen = Position::from_bits(released.0.load(Acquire));
            let next = Position::from_bits(reserved.0.load(Relaxed));
            let rewinds = self.ring.is_cold(next, len) && seen.bytes == next.bytes;
            let (from, at) =
                if rewinds { (self.ring.front(seen), self.ring.front(next)) } else { (seen, next) };
            let (_, end) = self.ring.place(at, len);
            if !self.ring.holds(from, end) {
                if released.0.load(Relaxed) == seen.bits() {
                    return None;
                }
            } else if reserved.0.compare_exchange(next.bits(), end.bits(), Relaxed, Relaxed).is_ok() {
                if rewinds {
                    // The skipped bytes are free now. Should the reader have moved, they are once it has this packet.
                    let _ = released.0.compare_exchange(seen.bits(), from.bits(), Release, Relaxed);
                }
                return Some((at, if rewinds { REWOUND } else { 0 }));
            }
        }
    }
}

/// The reading end.
pub(super) struct Reader {
    ring: Ring,
    next: Position,
    released: Position,
    /// How many bytes it gives back at once. Writers can rewind only if it holds none back.
    batch: usize,
}

impl Reader {
    /// # Safety
    /// The ring gets no other reader.
    pub(super) unsafe fn new(ring: Ring) -> Self {
        let batch = if ring.warm < ring.bulk.len() { 1 } else { ring.bulk.len() / BATCHES };
        Self { ring, next: Position::default(), released: Position::default(), batch }
    }

    #[inline(always)]
    pub(super) fn is_ready(&self) -> bool {
        self.ring.cell(self.next).flag.load(Relaxed) as u8 == self.ring.stamp(self.next)
    }

    /// Lends the next packet to `receive`, if it has been committed, and consumes it if that gives a result.
    #[inline(always)]
    pub(super) fn pop<R>(&mut self, receive: impl FnOnce(Peer, Header, &[u8]) -> Option<R>) -> Option<R> {
        let cell = self.ring.cell(self.next);
        let flag = cell.flag.load(Acquire);
        if flag as u8 != self.ring.stamp(self.next) {
            return None;
        }
        let len = (flag >> 16) as usize & 0x7f_ffff;
        let rewinds = len > INLINE_BYTES && flag & REWOUND != 0;
        let (start, end) = self.ring.place(if rewinds { self.ring.front(self.next) } else { self.next }, len);
        // SAFETY: the writer has committed the cell and its payload, and they are not released yet.
        let body = cell.body.with(|body| unsafe { &*body });
        let payload = if len <= INLINE_BYTES {
            &body.inline[..len]
        } else {
            // SAFETY: as above.
            let payload = unsafe { self.ring.bulk.read(start, len) };
            payload.chunks(LINE).take(FIRST_LINES).for_each(|line| prefetch_for_read(line.as_ptr()));
            payload
        };
        let result =
            receive((flag >> 40) as Peer, Header { kind: (flag >> 8) as u8, words: body.words }, payload)?;
        self.next = end;
        Some(result)
    }

    /// Asks for a line that a stream of packets will soon reach.
    #[inline(always)]
    pub(super) fn look_ahead(&self) {
        prefetch_for_read(
            self.ring.cell(Position { cells: self.next.cells.wrapping_add(AHEAD), ..self.next }),
        );
    }

    /// Asks for the start of the next payload, so that it comes along with its cell and not after it.
    #[inline(always)]
    pub(super) fn look_at_payload(&self) {
        for offset in [0, LINE] {
            prefetch_for_read(
                &self.ring.bulk[(self.next.bytes as usize + offset) & (self.ring.bulk.len() - 1)],
            );
        }
    }

    /// Gives consumed space back if there is a batch of it, and says whether it did.
    ///
    /// What it holds back leaves room for any one packet, with the bytes that it may skip.
    #[inline(always)]
    pub(super) fn release(&mut self) -> bool {
        let (cells, bytes) = self.next.since(self.released);
        let due = cells * BATCHES >= self.ring.cells.len() || bytes >= self.batch;
        if due {
            self.released = self.next;
            self.ring.ends.released.0.store(self.next.bits(), Release);
        }
        due
    }
}
