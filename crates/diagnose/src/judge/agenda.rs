//! When the judge next surveys the ranks of its own accord.

use std::time::Duration;

use super::Limits;
use super::roll::Roll;

/// The time between surveys while every rank is at rest starts at the first, and doubles up to the second.
const GAPS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(2));
/// The longest while connected to other jobs, whose rumours only a survey collects.
const TIED_GAP: Duration = Duration::from_millis(500);

pub struct Agenda {
    /// When to survey if some ranks are at rest, and the earliest time for it if all are.
    due: Option<Duration>,
    earliest: Duration,
    gap: Duration,
}

impl Agenda {
    pub fn new() -> Self {
        Self { due: None, earliest: Duration::ZERO, gap: GAPS.0 }
    }

    pub fn next_survey(&self, roll: &Roll) -> Option<Duration> {
        self.due.map(|due| if roll.has_working() { due } else { self.earliest })
    }

    /// Notes that a rank has come to rest.
    pub fn note_rest(&mut self, limits: Limits, now: Duration) {
        let due = now + limits.stall.min(limits.long_wait);
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        self.gap = GAPS.0;
    }

    /// Notes the end of a survey, in which the longest wait had lasted for `quiet`.
    pub fn note_survey(&mut self, quiet: Duration, roll: &Roll, limits: Limits, now: Duration) {
        self.earliest = now + self.gap;
        self.gap = GAPS.1.min(2 * self.gap);
        let left = |limit: Duration| limit.checked_sub(quiet).unwrap_or(limit);
        let next = left(limits.stall).min(left(limits.long_wait));
        self.due = now.checked_add(next.max(GAPS.0)).filter(|_| roll.has_resting());
    }

    /// Notes that only a connected job could wake this one.
    pub fn note_standstill(&mut self, now: Duration) {
        self.earliest = self.earliest.min(now + TIED_GAP);
    }
}
