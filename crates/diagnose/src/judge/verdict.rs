//! What the judge concludes from a survey.
//!
//! Silence is never evidence. A job is deadlocked only if, in two surveys of which the second begins after the
//! first has ended, every rank has looked again and is still blocked after the same moves, and nothing is in flight.

use std::time::Duration;

use super::survey::{Open, Purpose};
use super::{Judge, Limits, MOURNING, Ruling};
use crate::ties::Ties;
use crate::{Activity, Depth, Finding, Order, Picture, Rumour, Snapshot, graph};

impl Judge {
    pub(super) fn conclude(&mut self, Open { picture, purpose, .. }: Open, now: Duration) {
        let quiet = picture.longest_wait().map_or(Duration::ZERO, |(_, quiet)| quiet);
        self.agenda.note_survey(quiet, &self.roll, self.limits, now);
        let (is_still, ties) = (picture.is_still(), Ties::of(&picture));
        let finding = self.finding(&picture, is_still, &ties).filter(|_| !self.is_doomed);
        match (purpose, finding) {
            (Purpose::Showing { is_asked, signal, .. }, _) => {
                self.rulings.extend(is_asked.then(|| Ruling::Picture(picture.clone())));
                if let Some(signal) = signal {
                    // The ranks of a program that runs on another MPI have nothing to say.
                    let is_telling = picture.snapshots().any(|(_, snapshot)| snapshot.detail.is_some());
                    self.rulings.extend(is_telling.then_some(Ruling::Interrupted(signal, picture)));
                    self.rulings.push_back(Ruling::Order(Order::Heard));
                }
            }
            (Purpose::Screening, Some(finding)) if self.is_news(&finding, &picture) => {
                let depth = match finding {
                    Finding::Deadlock | Finding::Stall => Depth::Proof,
                    Finding::Knot(_) => Depth::Detail,
                    Finding::LongWait(_) => Depth::Places,
                };
                self.survey(depth, Purpose::Confirming(finding, picture), now);
            }
            (Purpose::Screening, _) => self.tell_other_jobs(picture, is_still, &ties, now),
            (Purpose::Confirming(Finding::Deadlock, earlier), Some(Finding::Deadlock))
                if picture.is_unchanged_since(&earlier) =>
            {
                self.rule_deadlock(picture, ties.count() > 0, now)
            }
            (Purpose::Confirming(earlier, _), Some(finding))
                if finding != Finding::Deadlock
                    && std::mem::discriminant(&finding) == std::mem::discriminant(&earlier) =>
            {
                self.reported = Some(episode(&finding, &picture));
                self.rulings.push_back(Ruling::Found(finding, picture));
            }
            _ => {}
        }
    }

    /// The gravest thing that `picture` shows.
    fn finding(&self, picture: &Picture, is_still: bool, ties: &Ties) -> Option<Finding> {
        let (Limits { stall, long_wait, .. }, (longest, quiet)) = (self.limits, picture.longest_wait()?);
        let all = |test: &dyn Fn(&Snapshot) -> bool| picture.snapshots().all(|(_, snapshot)| test(snapshot));
        if is_still && ties.are_dead() {
            return Some(Finding::Deadlock);
        }
        if ties.are_idle() && all(&|snapshot| snapshot.activity.is_waiting()) {
            return all(&|snapshot| snapshot.quiet >= stall).then_some(Finding::Stall);
        }
        let is_stuck =
            |snapshot: &Snapshot| snapshot.activity == Activity::Blocked && snapshot.quiet >= stall;
        let knot = graph::knot(picture, is_stuck);
        if knot.is_empty() {
            (quiet >= long_wait).then_some(Finding::LongWait(longest))
        } else {
            Some(Finding::Knot(knot))
        }
    }

    /// Tells connected jobs how this one stands. It is still once two surveys in turn have found it so.
    fn tell_other_jobs(&mut self, picture: Picture, is_still: bool, ties: &Ties, now: Duration) {
        let earlier = self.standstill.take();
        if ties.count() == 0 {
            return;
        }
        let rumour = if is_still && earlier.is_some_and(|earlier| picture.is_unchanged_since(&earlier)) {
            Rumour::Still(ties.balance().0)
        } else if picture.snapshots().all(|(_, snapshot)| snapshot.activity.is_waiting()) {
            Rumour::Idle(ties.balance().0)
        } else {
            Rumour::Working
        };
        self.rulings.push_back(Ruling::Order(Order::Spread(rumour)));
        if is_still {
            self.standstill = Some(picture);
            self.agenda.note_standstill(now);
        }
    }

    fn rule_deadlock(&mut self, picture: Picture, is_tied: bool, now: Duration) {
        self.is_doomed = true;
        self.rulings.push_back(Ruling::Found(Finding::Deadlock, picture));
        self.rulings.extend(is_tied.then_some(Ruling::Order(Order::Spread(Rumour::Deadlocked))));
        match (self.limits.ends_deadlocks, is_tied) {
            (true, true) => self.mourning = Some((now + MOURNING, None)),
            (true, false) => self.end_job(),
            (false, _) => {}
        }
    }

    fn is_news(&self, finding: &Finding, picture: &Picture) -> bool {
        *finding == Finding::Deadlock || self.reported != Some(episode(finding, picture))
    }
}

/// A number that stays the same for as long as the ranks that a finding is about stand still.
fn episode(finding: &Finding, picture: &Picture) -> u64 {
    let is_involved = |rank: u32, quiet: Duration| match finding {
        Finding::Deadlock | Finding::Stall => true,
        Finding::Knot(ranks) => ranks.binary_search(&rank).is_ok(),
        // Of ranks that began to wait together, any may seem the longest.
        Finding::LongWait(longest) => {
            picture.snapshot(*longest).is_some_and(|longest| quiet >= longest.quiet / 2)
        }
    };
    let involved = picture.snapshots().filter(|(rank, snapshot)| is_involved(*rank, snapshot.quiet));
    involved.map(|(_, snapshot)| snapshot.moves).sum()
}
