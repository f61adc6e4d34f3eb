//! Holds the signals that ask a rank to end, where they come straight to it, so that the job's picture can be taken.
//!
//! A program that finds a handler in place may call it from its own, and what it means by that cannot be told: one
//! expects to die there, and another to go on to a checkpoint. So the signals are left alone while programs set up
//! their handlers, and those that a program has taken by then are never touched.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use candor_os::fatal;
use candor_settings::IN_BATCH_JOB;

use super::super::job::Job;

/// How long after the start of MPI the signals are caught.
const GRACE: Duration = Duration::from_secs(3);

/// The signals that have yet to be caught.
pub(super) struct Requests {
    signals: &'static [c_int],
    due: Instant,
}

impl Requests {
    pub fn new(job: &Job) -> Self {
        let signals: &[c_int] = match job.is_under_candor {
            // A batch system ends a job by signalling every process at once.
            true if std::env::var_os(IN_BATCH_JOB).is_some() => &[libc::SIGTERM],
            false if job.size > 1 => &fatal::REQUESTS,
            // Candor's launcher takes the picture before it passes a signal on, and a lone process has none to take.
            _ => &[],
        };
        Self { signals, due: Instant::now() + GRACE }
    }

    /// Until [`Self::catch_when_due`] has work, if it ever will.
    pub fn time_left(&self) -> Option<Duration> {
        self.signals.first().map(|_| self.due.saturating_duration_since(Instant::now()))
    }

    pub fn catch_when_due(&mut self) {
        if self.time_left() == Some(Duration::ZERO) {
            std::mem::take(&mut self.signals).iter().copied().for_each(fatal::catch);
        }
    }
}
