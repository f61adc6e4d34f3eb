//! A program that tests in a loop, and so waits without saying so.

use std::time::{Duration, Instant};

use candor_engine::Focus;

use super::{KNOCK_AFTER, LONGEST_NAP, Reason, SUSPECT_AFTER, Waiting};
use crate::Result;
use crate::runtime::vigil::{RECORD_AFTER, Vigil};
use crate::runtime::{Mpi, STATE, State};

/// How many tests in vain make a program that polls yield.
const TESTS_TO_YIELD: u32 = 256;
/// At most how many of them pass between looks at the clock.
const LONGEST_STRIDE: u32 = 64;
/// A program that polls is idle after so many tests in vain, or so long, with nothing happening.
const TESTS_TO_IDLE: u32 = 4096;
const TIME_TO_IDLE: Duration = Duration::from_secs(1);

/// What is known of a program that waits by testing.
pub(super) struct Polling {
    /// How many tests in vain pass between looks: a power of two, and 1 if the program pauses between tests.
    stride: u32,
    last_look: Instant,
    last_knock: Instant,
    /// The engine's count of events, and since when it has stood there.
    events: u64,
    quiet_since: Instant,
    vigil: Option<Box<Vigil>>,
}

impl Polling {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { stride: 1, last_look: now, last_knock: now, events: 0, quiet_since: now, vigil: None }
    }
}

impl Waiting {
    /// That of a program that has been testing in vain for a while, and still is.
    pub fn polling_vigil(&self) -> Option<&Vigil> {
        self.polling.vigil.as_deref().filter(|vigil| vigil.is_current())
    }
}

impl Mpi {
    /// Makes what progress can be made now, for a call that must not wait. Follow a miss with [`Mpi::missed`].
    #[inline(always)]
    pub fn poll(mut self) -> Result<Self> {
        if self.progress_burst() {
            self.waiting.tests_in_vain = 0;
            self.waiting.moves += 1;
        }
        if self.has_chores() { self.run_callbacks() } else { Ok(self) }
    }

    /// Notes that a test found nothing. A program that tests in a loop is waiting, as far as others can tell.
    #[inline(always)]
    pub fn missed(mut self, focus: impl Fn(&State) -> Focus) {
        let tests = self.waiting.tests_in_vain.wrapping_add(1);
        self.waiting.tests_in_vain = tests;
        if tests & (self.waiting.polling.stride - 1) == 0 {
            self.tend_polling_program(&focus);
        }
        if tests.is_multiple_of(TESTS_TO_YIELD) || self.is_crowded() || STATE.is_wanted() {
            drop(self);
            std::thread::yield_now();
        }
    }
}

impl State {
    /// Goes on while there is work, so that one test can finish a transfer; but a flood cannot hold it.
    #[inline(never)]
    fn progress_burst(&mut self) -> bool {
        let events = self.engine.events();
        (0..16).take_while(|_| self.engine.events() == events && self.engine.progress()).count() > 0
    }

    #[cold]
    fn tend_polling_program(&mut self, reason: Reason) {
        let interval = if self.is_crowded() { 32 * KNOCK_AFTER } else { 4 * KNOCK_AFTER };
        let (now, events, shortest_lull) = (Instant::now(), self.engine.events(), self.shortest_lull());
        let Waiting { polling, tests_in_vain, .. } = &mut self.waiting;
        let pause = now - std::mem::replace(&mut polling.last_look, now);
        polling.stride = if pause < interval { LONGEST_STRIDE.min(2 * polling.stride) } else { 1 };
        if polling.events != events {
            (polling.events, polling.quiet_since, *tests_in_vain) = (events, now, 0);
            polling.vigil = None;
        }
        if now - polling.last_knock < interval.max(shortest_lull) {
            return;
        }
        polling.last_knock = now;
        let is_idle = *tests_in_vain >= TESTS_TO_IDLE || now - polling.quiet_since >= TIME_TO_IDLE;
        if now - polling.quiet_since >= RECORD_AFTER {
            self.keep_polling_vigil(reason);
        }
        self.knock();
        if now - self.waiting.polling.quiet_since >= SUSPECT_AFTER {
            self.engine.question_peers();
        }
        if is_idle {
            self.stand_still(pause.min(LONGEST_NAP));
        }
    }

    fn keep_polling_vigil(&mut self, reason: Reason) {
        let (moves, tests) = (self.waiting.moves, self.waiting.tests_in_vain);
        let vigil = self.waiting.polling.vigil.take().filter(|vigil| vigil.is_current());
        let mut vigil = vigil.unwrap_or_else(|| Vigil::begin(reason(self), moves, tests));
        // The program may have gone on to test something else, somewhere else.
        if vigil.look(moves, tests) {
            (vigil.trace, vigil.focus) = (candor_os::stack::Trace::capture(), reason(self));
        }
        self.waiting.polling.vigil = Some(vigil);
    }
}
