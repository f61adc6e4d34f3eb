//! Uses a wait for a peer to take, from that peer's cache, the lines that the next payloads to it will fill.
//!
//! A program that exchanges messages tends to send next as much as it sent last, and a copy into lines that
//! the writer already owns waits for nobody.

use std::cell::Cell;

use super::ring::Writer;
use super::shared::LINE;
use super::stores::StoreChooser;

/// In an exchange the peer's message is about to arrive, and reading it comes first.
const IDLE_POLLS: usize = 3;
/// The lines are taken over at least this many polls. A burst would hold up the peer, which is reading from this core.
const POLLS: usize = 16;
const LONGEST_STEP: usize = 8 * LINE;

#[derive(Default)]
pub(super) struct Runway {
    longest: usize,
    /// How much the writer had written when it began to wait.
    start: Cell<u32>,
    cleared: Cell<usize>,
    len: Cell<usize>,
    polls: Cell<usize>,
}

impl Runway {
    /// More lines than the first cache holds would not stay there.
    pub(super) fn new(first_cache: usize) -> Self {
        Self { longest: first_cache, ..Self::default() }
    }

    /// Takes a few more lines, between two polls.
    #[inline(always)]
    pub(super) fn clear(&self, writer: &Writer, stores: &StoreChooser) {
        if self.start.get() != writer.written() || self.cleared.get() < self.len.get() {
            self.step(writer, stores);
        }
    }

    #[inline(never)]
    fn step(&self, writer: &Writer, stores: &StoreChooser) {
        let sent = writer.written().wrapping_sub(self.start.replace(writer.written())) as usize;
        if sent != 0 {
            let len = sent.min(self.longest);
            self.len.set(if stores.gains_by_owning(len) { len } else { 0 });
            self.cleared.set(0);
            self.polls.set(0);
        }
        if self.polls.replace(self.polls.get() + 1) < IDLE_POLLS {
            return;
        }
        let (from, len) = (self.cleared.get(), self.len.get());
        let to = len.min(from + (len / POLLS).next_multiple_of(4 * LINE).min(LONGEST_STEP));
        writer.prepare_payload(from..to);
        self.cleared.set(to);
    }
}
