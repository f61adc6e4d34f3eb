//! Decides when to look at a job, and what to say. Testimony and the time go in; [`Ruling`]s come out.

mod agenda;
mod roll;
mod survey;
mod verdict;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::agenda::Agenda;
use self::roll::{Claim, Roll};
use self::survey::{Open, Purpose};
use crate::{Crash, Depth, Finding, Order, Picture, Standing, Summary, Survey, Testimony};

/// How long another launcher has to end a job in which a rank has vanished, and to say why. Connected jobs
/// have as long to report their sides of a deadlock.
const MOURNING: Duration = Duration::from_secs(1);

/// When to speak. The ranks have the settings, and so tell the judge.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    /// Of a job in which no rank works and no message moves.
    pub stall: Duration,
    /// Of a rank that waits while others work.
    pub long_wait: Duration,
    /// Whether a deadlocked job is ended. If not, a debugger can be attached to it.
    pub ends_deadlocks: bool,
}

/// Something to do.
#[derive(Debug)]
pub enum Ruling {
    /// Tell every rank.
    Order(Order),
    /// Report this.
    Found(Finding, Picture),
    /// Report the crash of this rank.
    Crashed(u32, Box<Crash>),
    /// Report that this rank, on this host, has gone without a word.
    Vanished(u32, String),
    /// Report where the ranks were when the signal of this name came.
    Interrupted(String, Picture),
    /// Print this warning.
    Warning(String),
    /// Report the sum of every rank's account.
    Summary(Summary),
    /// The picture that [`Judge::inquire`] asked for.
    Picture(Picture),
}

/// The one judge of a job. Its times count from any fixed moment, and leave out suspensions.
pub struct Judge {
    limits: Limits,
    is_supervised: bool,
    roll: Roll,
    surveys: u32,
    open: Option<Open>,
    agenda: Agenda,
    /// The last survey, if only other jobs could then wake this one.
    standstill: Option<Picture>,
    /// Sums of moves that have been reported, so that one standstill gets one report.
    reported: Option<u64>,
    /// Whether the job is ending, so that what follows is no cause.
    is_doomed: bool,
    is_interrupted: bool,
    warned_topics: BTreeSet<u8>,
    /// When to end the job, and which rank to name as vanished if the job had no cause yet.
    mourning: Option<(Duration, Option<(u32, String)>)>,
    summary: Summary,
    rulings: VecDeque<Ruling>,
}

impl Judge {
    /// The judge of `size` ranks. If Candor's launcher supervises them, it explains those that vanish.
    pub fn new(size: u32, is_supervised: bool) -> Self {
        Self {
            limits: Limits { stall: Duration::MAX, long_wait: Duration::MAX, ends_deadlocks: false },
            is_supervised,
            roll: Roll::new(size),
            surveys: 0,
            open: None,
            agenda: Agenda::new(),
            standstill: None,
            reported: None,
            is_doomed: false,
            is_interrupted: false,
            warned_topics: BTreeSet::new(),
            mourning: None,
            summary: Summary::default(),
            rulings: VecDeque::new(),
        }
    }

    /// Takes what `rank` says.
    pub fn hear(&mut self, rank: u32, testimony: Testimony, now: Duration) {
        let Some(claim) = self.roll.get(rank) else { return };
        match testimony {
            Testimony::Rejoined => {
                self.roll.set(rank, Claim::Working);
                // No survey that counted it as finished may prove anything.
                self.open.take_if(|open| !matches!(open.purpose, Purpose::Showing { .. }));
            }
            _ if !claim.is_alive() => {}
            Testimony::Waiting(limits) => {
                self.limits = limits;
                self.roll.set(rank, Claim::AtRest);
                self.agenda.note_rest(limits, now);
            }
            Testimony::Answer(number, snapshot) => {
                self.roll
                    .set(rank, if snapshot.activity.is_at_rest() { Claim::AtRest } else { Claim::Working });
                if self.open.as_ref().is_some_and(|open| open.number == number) {
                    self.record(rank, Standing::Answered(snapshot), now);
                }
            }
            Testimony::Summary(summary) => {
                self.summary.add(*summary);
                if self.summary.ranks == self.roll.size() {
                    self.rulings.push_back(Ruling::Summary(std::mem::take(&mut self.summary)));
                }
            }
            Testimony::Warning { topic, text } => {
                self.rulings.extend(self.warned_topics.insert(topic).then_some(Ruling::Warning(text)));
            }
            Testimony::Finished => {
                self.roll.set(rank, Claim::Finished);
                self.record(rank, Standing::Finished, now);
            }
            Testimony::Crashed(crash) => {
                if !std::mem::replace(&mut self.is_doomed, true) {
                    self.rulings.push_back(Ruling::Crashed(rank, crash));
                }
                self.release_the_dying();
            }
            Testimony::Interrupted(signal) => self.interrupt(format!("rank {rank} received {signal}"), now),
            Testimony::Vanished(host) => {
                let is_cause = !std::mem::replace(&mut self.is_doomed, true) && !self.is_interrupted;
                if !self.is_supervised && !self.is_interrupted {
                    self.mourning.get_or_insert((now + MOURNING, is_cause.then_some((rank, host))));
                }
                self.roll.set(rank, Claim::Vanished);
                self.record(rank, Standing::Silent, now);
            }
        }
        self.handle_time(now);
    }

    /// Asks for a [`Ruling::Picture`].
    pub fn inquire(&mut self, depth: Depth, now: Duration) {
        self.show(depth, true, None, now);
    }

    /// Takes a signal that asks the job to end. [`Order::Heard`] follows, after a picture if it is the first.
    pub fn interrupt(&mut self, signal: String, now: Duration) {
        if !std::mem::replace(&mut self.is_interrupted, true) && !self.is_doomed {
            self.show(Depth::Detail, false, Some(signal), now);
        } else {
            self.release_the_dying();
        }
    }

    /// Notes that the job is ending for a cause that someone else reports.
    pub fn adjourn(&mut self) {
        self.is_doomed = true;
    }

    /// When [`Judge::handle_time`] is due.
    pub fn deadline(&self) -> Option<Duration> {
        let survey = self.open.as_ref().map_or(self.next_survey(), |open| Some(open.closes));
        survey.into_iter().chain(self.mourning.as_ref().map(|&(until, _)| until)).min()
    }

    /// Acts on the deadline, if it has passed.
    pub fn handle_time(&mut self, now: Duration) {
        if let Some((_, cause)) = self.mourning.take_if(|(until, _)| *until <= now) {
            self.rulings.extend(cause.map(|(rank, host)| Ruling::Vanished(rank, host)));
            self.end_job();
        }
        if let Some(open) = self.open.take_if(|open| open.is_over(now)) {
            self.conclude(open, now);
        } else if self.open.is_none() && self.next_survey().is_some_and(|due| due <= now) {
            self.survey(Depth::Brief, Purpose::Screening, now);
        }
    }

    /// The next thing to do.
    pub fn poll(&mut self) -> Option<Ruling> {
        self.rulings.pop_front()
    }

    fn next_survey(&self) -> Option<Duration> {
        self.agenda.next_survey(&self.roll).filter(|_| !self.is_doomed)
    }

    /// If a picture is being taken for a signal, its end will.
    fn release_the_dying(&mut self) {
        if !self.open.as_ref().is_some_and(|open| open.purpose.is_for_signal()) {
            self.rulings.push_back(Ruling::Order(Order::Heard));
        }
    }

    fn end_job(&mut self) {
        self.rulings.extend(self.roll.alive().next().map(|by| Ruling::Order(Order::End { by })));
    }

    fn record(&mut self, rank: u32, standing: Standing, now: Duration) {
        if let Some(open) = &mut self.open {
            open.record(rank, standing, now);
        }
    }

    /// Starts a survey for a picture, in place of any that is open.
    fn show(&mut self, mut depth: Depth, mut is_asked: bool, mut signal: Option<String>, now: Duration) {
        if let Some(Purpose::Showing { depth: earlier, is_asked: was_asked, signal: earlier_signal }) =
            self.open.take().map(|open| open.purpose)
        {
            (depth, is_asked, signal) =
                (depth.max(earlier), is_asked || was_asked, signal.or(earlier_signal));
        }
        self.survey(depth, Purpose::Showing { depth, is_asked, signal }, now);
    }

    fn survey(&mut self, depth: Depth, purpose: Purpose, now: Duration) {
        self.surveys += 1;
        self.open = Some(Open::new(self.surveys, purpose, &self.roll, now));
        self.rulings.push_back(Ruling::Order(Order::Survey(Survey { number: self.surveys, depth })));
    }
}
