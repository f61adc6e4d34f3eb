//! Takes a ring's packets, and gives their space back.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{AHEAD, BATCHES, Position, REWOUND, Ring};
use crate::shm::shared::{LINE, prefetch_for_read};
use crate::{Header, INLINE_BYTES, Peer};

/// How many lines of a payload its reader asks for at once, so that they come while it finds the receive.
const FIRST_LINES: usize = 16;

/// The reading end.
pub struct Reader {
    ring: Ring,
    next: Position,
    released: Position,
    /// How many bytes it gives back at once. Writers can rewind only if it holds none back.
    batch: usize,
}

impl Reader {
    /// # Safety
    /// The ring gets no other reader.
    pub(in crate::shm) unsafe fn new(ring: Ring) -> Self {
        let batch = if ring.warm < ring.bulk.len() { 1 } else { ring.bulk.len() / BATCHES };
        Self { ring, next: Position::default(), released: Position::default(), batch }
    }

    #[inline(always)]
    pub(in crate::shm) fn is_ready(&self) -> bool {
        self.ring.cell(self.next).flag.load(Relaxed) as u8 == self.ring.stamp(self.next)
    }

    /// Lends the next packet to `receive`, if it has been committed, and consumes it if that gives a result.
    #[inline(always)]
    pub(in crate::shm) fn pop<R>(
        &mut self,
        receive: impl FnOnce(Peer, Header, &[u8]) -> Option<R>,
    ) -> Option<R> {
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
    pub(in crate::shm) fn look_ahead(&self) {
        prefetch_for_read(
            self.ring.cell(Position { cells: self.next.cells.wrapping_add(AHEAD), ..self.next }),
        );
    }

    /// Asks for the start of the next payload, so that it comes along with its cell and not after it.
    #[inline(always)]
    pub(in crate::shm) fn look_at_payload(&self) {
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
    pub(in crate::shm) fn release(&mut self) -> bool {
        let (cells, bytes) = self.next.since(self.released);
        let due = cells * BATCHES >= self.ring.cells.len() || bytes >= self.batch;
        if due {
            self.released = self.next;
            self.ring.ends.released.0.store(self.next.bits(), Release);
        }
        due
    }
}
