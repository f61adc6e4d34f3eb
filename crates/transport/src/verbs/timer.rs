//! What is done when time has passed: datagrams are sent again, trials are given up, and quiet lanes are nudged.
//!
//! An adapter learns at once of a lost packet that others follow, but of a lost last one only from its timeout,
//! which has to be long enough for a congested network. So a process at rest follows its last packets with a read.

use std::io;
use std::time::{Duration, Instant};

use super::{Counter, Verbs};

const NUDGE_STEP: Duration = Duration::from_millis(16);

impl Verbs {
    pub(super) fn wake_at(&mut self, time: Instant) {
        if self.timer_due.is_none_or(|due| time < due) {
            self.timer_due = Some(time);
            self.timer.set(time.saturating_duration_since(Instant::now()));
        }
    }

    /// Does what is due, and says whether that may end a wait.
    pub(super) fn tick(&mut self) -> bool {
        let now = Instant::now();
        self.timer.silence();
        self.timer_due = None;
        self.tick_datagrams(now);
        let has_judged = self.is_connecting() && self.tick_trials(now);
        if self.next_nudge.take_if(|due| *due <= now).is_some() {
            (0..self.links.len()).for_each(|index| self.nudge(index));
        }
        self.next_nudge.into_iter().for_each(|due| self.wake_at(due));
        has_judged
    }

    /// Comes back in a while if some lane's last packets may have been lost.
    pub(super) fn plan_nudges(&mut self) {
        let mut lanes = self.links.iter_mut().filter_map(|link| link.open()).flat_map(|open| &open.lanes);
        if self.next_nudge.is_none() && lanes.any(|lane| lane.is_in_doubt(&self.rails[lane.rail])) {
            let time = *self.next_nudge.insert(Instant::now() + NUDGE_STEP);
            self.wake_at(time);
        }
    }

    fn nudge(&mut self, index: usize) {
        let Some(connection) = self.links[index].open().filter(|open| !open.has_batch()) else { return };
        let nudged: Result<_, (_, io::Error)> =
            connection.lanes.iter_mut().enumerate().try_for_each(|(number, lane)| {
                if lane.nudge(&mut self.rails[lane.rail]).map_err(|error| (number, error))? {
                    self.counters.count(Counter::Nudge);
                }
                Ok(())
            });
        if let Err((lane, error)) = nudged {
            self.break_link(index, lane, &error);
        }
    }
}
