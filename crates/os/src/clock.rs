//! The time by which a job's limits run. It leaves out the time for which the job was suspended.
//!
//! Nothing tells a process that it was stopped or frozen. But while a timer runs, its owner looks at the clock
//! every second, so a much longer gap was a suspension.

use std::time::{Duration, Instant};

const GLANCE: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_millis(1250);

/// It is given the real time, and so can be simulated.
pub struct JobClock {
    job_time: Instant,
    /// When it was last read.
    real_time: Instant,
    /// Whether the ranks are stopped while this process runs, as after Ctrl-Z.
    is_paused: bool,
}

impl JobClock {
    /// A clock that starts at the real time.
    pub fn new(now: Instant) -> Self {
        Self { job_time: now, real_time: now, is_paused: false }
    }

    /// The job's time.
    pub fn read(&mut self, now: Instant) -> Instant {
        let gap = now - std::mem::replace(&mut self.real_time, now);
        self.job_time += if self.is_paused { Duration::ZERO } else { gap.min(LONGEST_GAP) };
        self.job_time
    }

    /// Stops it, or lets it run again.
    pub fn pause(&mut self, is_paused: bool, now: Instant) {
        self.read(now);
        self.is_paused = is_paused;
    }

    /// When to look again, for something that is `due` by this clock.
    pub fn wake_for(&self, due: Instant) -> Option<Instant> {
        (!self.is_paused).then(|| self.real_time + (due - self.job_time).min(GLANCE))
    }
}
