//! Decides whether a waiting rank yields its CPU before it sleeps.
//!
//! A yield costs microseconds, and a sleep tens. But a process that only computes keeps a yielded CPU for its whole
//! time slice, while a sleeper that is woken gets it back at once. So after a slow yield a rank sleeps in its next
//! waits: in more of them each time, unless yields have been quick in between.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::thread::sched_yield;

const SLOW: Duration = Duration::from_millis(1);
/// How many waits sleep after a slow yield, at least and at most.
const SLEEPS: (u32, u32) = (4, 4096);
/// After so many quick yields a slow one is forgotten, and only one in so many is timed.
const TRUSTED_AFTER: u32 = 64;

/// What the process has learnt. Threads may lose each other's counts, which does no harm.
struct Turns {
    sleeps_left: AtomicU32,
    /// How many the last slow yield caused.
    sleeps: AtomicU32,
    /// Since that one.
    yields: AtomicU32,
}

/// A process begins by sleeping, since its first waits are for late starters and for connections.
static TURNS: Turns =
    Turns { sleeps_left: AtomicU32::new(32), sleeps: AtomicU32::new(0), yields: AtomicU32::new(0) };

/// Whether a wait should go from polling to sleep, with no yield.
#[inline(always)]
pub fn prefers_sleep() -> bool {
    TURNS.sleeps_left.load(Relaxed) > 0
}

/// Notes the end of a wait that outlasted its spin.
pub fn note_wait() {
    TURNS.sleeps_left.store(TURNS.sleeps_left.load(Relaxed).saturating_sub(1), Relaxed);
}

/// Yields the CPU.
#[inline(always)]
pub fn give() {
    let yields = TURNS.yields.load(Relaxed).wrapping_add(1);
    TURNS.yields.store(yields, Relaxed);
    if yields < TRUSTED_AFTER || yields.is_multiple_of(TRUSTED_AFTER) {
        give_timed(yields)
    } else {
        sched_yield()
    }
}

#[cold]
fn give_timed(yields: u32) {
    let start = Instant::now();
    sched_yield();
    if start.elapsed() >= SLOW {
        let repeated = if yields < TRUSTED_AFTER { 4 * TURNS.sleeps.load(Relaxed) } else { 0 };
        let sleeps = repeated.clamp(SLEEPS.0, SLEEPS.1);
        TURNS.sleeps_left.store(sleeps, Relaxed);
        TURNS.sleeps.store(sleeps, Relaxed);
        TURNS.yields.store(0, Relaxed);
    }
}
