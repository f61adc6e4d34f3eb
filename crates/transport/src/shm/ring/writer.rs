//! Reserves and commits a ring's packets.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{AHEAD, Cell, Ends, Position, REWOUND, Ring};
use crate::shm::shared::prefetch_for_write;
use crate::{Header, INLINE_BYTES, Peer};

/// A writing end.
pub struct Writer {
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
    pub(in crate::shm) unsafe fn only(ring: Ring) -> Self {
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
    pub(in crate::shm) unsafe fn one_of_many(ring: Ring) -> Self {
        // SAFETY: a contested writer reserves through the ring's own counter, as the others do.
        Self { contested: true, ..unsafe { Self::only(ring) } }
    }

    #[inline(always)]
    pub(in crate::shm) fn is_contested(&self) -> bool {
        self.contested
    }

    /// Asks for the line that the next packet will take.
    #[inline(always)]
    pub(in crate::shm) fn prepare_reply(&mut self) {
        self.replying = true;
        prefetch_for_write(self.ring.cell(self.next));
    }

    /// Asks for that line if `wanted`, with no branch: one that the CPU guesses wrong would delay the request.
    #[inline(always)]
    pub(in crate::shm) fn prepare_if(&self, wanted: bool) {
        let own_line = std::ptr::from_ref(self).cast::<Cell>();
        prefetch_for_write(std::hint::select_unpredictable(
            wanted,
            std::ptr::from_ref(self.ring.cell(self.next)),
            own_line,
        ));
    }

    /// How much payload has been written, wrapping. It stays 0 on a contested ring.
    #[inline(always)]
    pub(in crate::shm) fn written(&self) -> u32 {
        self.next.bytes.wrapping_sub(self.skipped)
    }

    /// Asks for the lines of this part of the payloads to come.
    pub(in crate::shm) fn prepare_payload(&self, bytes: Range<usize>) {
        self.ring.bulk.prepare(self.next.bytes as usize + bytes.start, bytes.len());
    }

    /// Writes one packet, unless the ring is full.
    #[inline(always)]
    pub(in crate::shm) fn push(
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
