//! Notices a link that has gone silent, as that of a host does when it loses power.
//!
//! Silence is counted in the listener's own beats and not by the clock, so a job that was suspended as a
//! whole, for however long, has missed one beat.

use std::time::{Duration, Instant};

/// After so many beats, the user hears of a silence.
const NOTABLE: u32 = 4;
/// After so many, the other end is lost.
const FATAL: u32 = 30;
/// Once the ranks have been killed, nothing is gained by waiting long for a host.
const HURRIED_PERIOD: Duration = Duration::from_millis(200);

/// The timer by which an agent speaks and listens.
pub struct Pulse {
    /// The period, and when the next beat is due.
    timer: Option<(Duration, Instant)>,
}

impl Pulse {
    /// A pulse by which a silence of `limit` is fatal.
    pub fn new(limit: Option<Duration>, now: Instant) -> Self {
        Self { timer: limit.map(|limit| (limit / FATAL, now + limit / FATAL)) }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.timer.map(|(_, due)| due)
    }

    /// Gives the period if a beat is due.
    pub fn beat(&mut self, now: Instant) -> Option<Duration> {
        let (period, due) = self.timer.as_mut().filter(|(_, due)| *due <= now)?;
        *due = now + *period;
        Some(*period)
    }

    pub fn hurry(&mut self, now: Instant) {
        if self.timer.is_none_or(|(period, _)| period > HURRIED_PERIOD) {
            self.timer = Some((HURRIED_PERIOD, now + HURRIED_PERIOD));
        }
    }
}

/// The beats since the other end of a link last spoke.
#[derive(Clone, Copy, Default)]
pub struct Silence {
    beats: u32,
    pub length: Duration,
}

impl Silence {
    pub fn grow(&mut self, period: Duration) {
        // The first beat may come right after a message.
        self.length += if self.beats == 0 { Duration::ZERO } else { period };
        self.beats += 1;
    }

    pub fn is_notable(&self) -> bool {
        self.beats >= NOTABLE
    }

    pub fn is_fatal(&self) -> bool {
        self.beats > FATAL
    }
}
