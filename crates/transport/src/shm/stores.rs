//! Chooses, by timing them, between cached and streaming stores into shared memory.
//!
//! Streaming stores take twice as long as cached ones when the reader shares a cache with the writer, and
//! half as long when it does not. The topology cannot tell which holds: ranks may be unbound, and a
//! hypervisor moves virtual CPUs unseen. So now and then a writer times a copy, and more rarely tries the
//! other kind.

use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use candor_datatype::Stores;
use candor_settings::StorePolicy;

/// Shorter copies are always cached.
const SHORTEST: usize = 2048;
/// Lengths are judged apart, by powers of two from the shortest.
const CLASSES: usize = 5;
/// One copy in this many is timed, by class: the longer a copy, the less timing adds to it.
const TIMED_EVERY: [u32; CLASSES] = [32, 32, 32, 16, 8];
/// One copy in this many tries the other kind. What streaming costs hardly changes, so it is seldom tried.
const TRY_CACHED_EVERY: u32 = 128;
const TRY_STREAMING_EVERY: u32 = 1024;

pub(super) struct StoreChooser {
    policy: StorePolicy,
    classes: [Class; CLASSES],
    /// The latest choice, whatever the length.
    streams: bool,
    /// The class of the latest copy.
    latest: usize,
}

#[derive(Default)]
struct Class {
    copies: u32,
    /// Nanoseconds for 64 KiB, once known.
    cached: Option<u32>,
    streaming: Option<u32>,
    streams: bool,
}

impl StoreChooser {
    pub(super) fn new(policy: StorePolicy) -> Self {
        Self { policy, classes: Default::default(), streams: policy == StorePolicy::Streaming, latest: 0 }
    }

    /// Whether the latest choice was to stream.
    pub(super) fn streams(&self) -> bool {
        self.streams
    }

    /// Whether to take the lines for the next `len` bytes early. That would spoil a streamed copy, or a timed one.
    pub(super) fn gains_by_owning(&self, len: usize) -> bool {
        let (copies, every) = (len.div_ceil(SHORTEST << self.latest) as u32, TIMED_EVERY[self.latest]);
        len < SHORTEST || !self.streams && self.classes[self.latest].copies % every + copies < every
    }

    /// Runs `copy`, which writes `len` bytes, with the stores that have been quicker.
    #[inline(always)]
    pub(super) fn run(&mut self, len: usize, copy: impl FnOnce(Stores)) {
        let Some(doublings) = (len / SHORTEST).checked_ilog2() else { return copy(Stores::Cached) };
        self.latest = (doublings as usize).min(CLASSES - 1);
        let class = &mut self.classes[self.latest];
        let (stores, is_timed) = match self.policy {
            StorePolicy::Auto => class.next(TIMED_EVERY[self.latest]),
            StorePolicy::Cached => (Stores::Cached, false),
            StorePolicy::Streaming => (Stores::Streaming, false),
        };
        let start = is_timed.then(settled_now);
        copy(stores);
        if let Some(start) = start {
            class.record(stores, ((settled_now() - start).as_nanos() << 16) / len as u128);
            self.streams = class.streams;
        }
    }
}

/// The time once every store so far has left this core.
fn settled_now() -> Instant {
    fence(Ordering::SeqCst);
    Instant::now()
}

impl Class {
    /// The kind for the next copy, and whether to time it.
    fn next(&mut self, timed_every: u32) -> (Stores, bool) {
        self.copies = self.copies.wrapping_add(1);
        let is_timed = self.copies.is_multiple_of(timed_every);
        let period = if self.streams { TRY_CACHED_EVERY } else { TRY_STREAMING_EVERY };
        // The first timings include page faults, so early trials come sooner.
        let is_early = self.copies > timed_every && self.copies.is_power_of_two();
        let tries_other = is_early || self.copies.is_multiple_of(period);
        (if self.streams != tries_other { Stores::Streaming } else { Stores::Cached }, is_timed)
    }

    /// An interruption can only make a copy slower, so a cost falls at once and rises by steps.
    fn record(&mut self, stores: Stores, sample: u128) {
        let cost = if stores == Stores::Cached { &mut self.cached } else { &mut self.streaming };
        let sample = u32::try_from(sample).unwrap_or(u32::MAX);
        *cost = Some(cost.map_or(sample, |old| sample.min(old.saturating_add(old / 4 + 1))));
        // A reader of streamed data waits for memory, so the writer must gain clearly.
        self.streams = self
            .cached
            .zip(self.streaming)
            .is_some_and(|(cached, streaming)| streaming < cached - cached / 5);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Makes `copies` copies at these costs, and says how many were streamed.
    fn streamed(class: &mut Class, copies: usize, cached: u128, streaming: u128) -> usize {
        let copy = |_: &usize| {
            let (stores, is_timed) = class.next(32);
            if is_timed {
                class.record(stores, if stores == Stores::Cached { cached } else { streaming });
            }
            stores == Stores::Streaming
        };
        (0..copies).filter(copy).count()
    }

    #[test]
    fn the_choice_follows_a_reader_that_moves() {
        let mut class = Class::default();
        assert!(streamed(&mut class, 10_000, 2000, 6000) < 20);
        assert!(streamed(&mut class, 10_000, 13_000, 6000) > 9500);
        assert!(streamed(&mut class, 10_000, 2000, 6000) < 200);
    }

    #[test]
    fn one_interruption_changes_nothing() {
        let mut class = Class::default();
        streamed(&mut class, 10_000, 2000, 6000);
        class.record(Stores::Cached, 5_000_000);
        assert!(!class.streams);
    }
}
