//! What a thread records once it has waited for a while, so that the witness can tell of it.

use std::time::{Duration, Instant};

use candor_engine::Focus;
use candor_os::stack::Trace;
use rustix::time::{ClockId, clock_gettime};

use super::witness;

/// How long nothing happens before a thread records where it is.
pub(super) const RECORD_AFTER: Duration = Duration::from_millis(50);
/// How long before it counts as at rest. By then, ranks that disagree on a collective have found that out.
const REST_AFTER: Duration = Duration::from_millis(500);
/// A longer gap between two looks is a suspension, or a program that has stopped polling.
const LONGEST_GAP: Duration = Duration::from_millis(1500);
/// Over how long the process's use of CPU is judged.
const WINDOW: Duration = Duration::from_millis(400);
/// A process computes if it is on a CPU for more than one part in this many of the time, and for longer than the
/// second for each test that it makes.
const IDLE_SHARE: u32 = 50;
const COST_OF_A_TEST: Duration = Duration::from_micros(10);

/// One thread's long wait.
pub(super) struct Vigil {
    pub trace: Trace,
    pub focus: Focus,
    /// How often the thread has itself found that it must go on waiting.
    pub looks: u64,
    /// For how long nothing has happened.
    pub quiet: Duration,
    /// Whether some thread of the process is doing more than wait.
    pub is_busy: bool,
    /// Whether no other thread had called MPI, at the last look.
    pub is_alone: bool,
    last_look: Instant,
    moves: u64,
    /// When the window began, and the CPU time and the count of tests then.
    window: (Instant, Duration, u32),
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("CPU time is not negative")
}

impl Vigil {
    /// Begins on the waiting thread, when its engine has made `moves` and the program `tests` in vain.
    pub fn begin(focus: Focus, moves: u64, tests: u32) -> Box<Self> {
        let now = Instant::now();
        Box::new(Self {
            trace: Trace::capture(),
            focus,
            looks: 0,
            quiet: RECORD_AFTER,
            is_busy: false,
            is_alone: false,
            last_look: now,
            moves,
            window: (now, cpu_time(), tests),
        })
    }

    /// Notes that the thread has looked in vain once more, and says whether a new window has begun.
    pub fn look(&mut self, moves: u64, tests: u32) -> bool {
        let now = Instant::now();
        let gap = now - std::mem::replace(&mut self.last_look, now);
        let has_moved = std::mem::replace(&mut self.moves, moves) != moves;
        self.quiet = if has_moved { Duration::ZERO } else { self.quiet + gap.min(LONGEST_GAP) };
        self.looks += 1;
        let is_new_window = now - self.window.0 >= WINDOW;
        if is_new_window {
            let (start, cpu, earlier_tests) = std::mem::replace(&mut self.window, (now, cpu_time(), tests));
            let used = self.window.1 - cpu;
            self.is_busy = used > (now - start) / IDLE_SHARE
                && used > COST_OF_A_TEST * tests.wrapping_sub(earlier_tests);
        }
        if self.is_at_rest() && (self.is_alone || !self.is_busy) {
            witness::note_rest();
        }
        is_new_window
    }

    pub fn is_at_rest(&self) -> bool {
        self.quiet >= REST_AFTER
    }

    /// Whether a program that polls still does.
    pub fn is_current(&self) -> bool {
        self.last_look.elapsed() < LONGEST_GAP
    }
}
