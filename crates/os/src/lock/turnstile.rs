//! Mutual exclusion that lets a busy thread keep the data in its cache.
//!
//! Passing the data to another core costs as much as dozens of short holds. So a thread that finds the turnstile in
//! use lets the other go on, until that stays away or a slice of time is over. Leaving is a plain store.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use crate::sync::{AtomicBool, AtomicUsize, Mutex, yield_now};

/// How long a thread waits for one that keeps coming back.
const SLICE: Duration = if cfg!(loom) { Duration::ZERO } else { Duration::from_micros(40) };
/// How many pauses pass between a waiting thread's looks, at first and at most. Each look costs the holder a miss.
const PAUSES: (u32, u32) = if cfg!(loom) { (0, 0) } else { (16, 256) };
/// After so long a waiting thread sleeps between looks, since a yield lets no thread of lower priority run.
const NAP_AFTER: Duration = Duration::from_millis(1);
/// A nap is this part of the wait so far, up to the longest. Short naps in many processes would starve the holders.
const NAP: (u32, Duration) = (8, Duration::from_millis(250));

/// What waiting threads write. It has its own cache line, so the holder can read it at no cost.
#[repr(align(128))]
struct Queue {
    waiting: AtomicUsize,
    is_overdue: AtomicBool,
    /// Only its holder looks at the turnstile. The others sleep.
    front: Mutex<()>,
}

pub(super) struct Turnstile {
    /// Counts entries and exits, so it is odd while a thread is inside.
    turns: AtomicUsize,
    queue: Queue,
}

impl Turnstile {
    const_unless_loom! {
        pub fn new() -> Self {
            let queue =
                Queue { waiting: AtomicUsize::new(0), is_overdue: AtomicBool::new(false), front: Mutex::new(()) };
            Self { turns: AtomicUsize::new(0), queue }
        }
    }

    /// Enters if nobody is inside, and nobody has waited for a whole slice.
    #[inline(always)]
    pub fn try_enter(&self) -> bool {
        !self.is_overdue() && self.take()
    }

    #[inline(always)]
    fn take(&self) -> bool {
        let free = self.turns.load(Relaxed) & !1;
        self.turns.compare_exchange(free, free + 1, Acquire, Relaxed).is_ok()
    }

    /// Enters after the thread that is at the front now, if any is.
    #[cold]
    pub fn enter_in_turn(&self) {
        self.queue.waiting.fetch_add(1, Relaxed);
        let _front = self.queue.front.lock().unwrap_or_else(PoisonError::into_inner);
        let (start, mut seen, mut pauses) = (Instant::now(), self.turns.load(Relaxed), PAUSES.0);
        loop {
            (0..pauses).for_each(|_| std::hint::spin_loop());
            let before = std::mem::replace(&mut seen, self.turns.load(Relaxed));
            let is_still = seen == before;
            let waited = start.elapsed();
            if waited >= SLICE {
                self.queue.is_overdue.store(true, Relaxed);
            }
            if (is_still || waited >= SLICE) && seen.is_multiple_of(2) && self.take() {
                break;
            }
            pauses = if is_still || waited >= SLICE { PAUSES.0 } else { PAUSES.1.min(2 * pauses) };
            if is_still && waited >= NAP_AFTER && !cfg!(loom) {
                std::thread::sleep(NAP.1.min(waited / NAP.0));
            } else if is_still {
                // The holder may need this CPU.
                yield_now();
            }
        }
        self.queue.is_overdue.store(false, Relaxed);
        self.queue.waiting.fetch_sub(1, Relaxed);
    }

    /// From inside, waits for a thread that got past the turnstile by other means, and shows as overdue meanwhile.
    pub fn insist(&self, mut is_gone: impl FnMut() -> bool) {
        self.queue.waiting.fetch_add(1, Relaxed);
        self.queue.is_overdue.store(true, Relaxed);
        while !is_gone() {
            yield_now();
        }
        self.queue.is_overdue.store(false, Relaxed);
        self.queue.waiting.fetch_sub(1, Relaxed);
    }

    #[inline(always)]
    pub fn leave(&self) {
        self.turns.store(self.turns.load(Relaxed).wrapping_add(1), Release);
    }

    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.queue.waiting.load(Relaxed) != 0
    }

    #[inline(always)]
    pub fn is_overdue(&self) -> bool {
        self.queue.is_overdue.load(Relaxed)
    }
}
