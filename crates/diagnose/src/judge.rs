//! Decides when to look at a job, and what to say. Testimony and the time go in; [`Ruling`]s come out.
//!
//! Silence is never evidence. A job is deadlocked only if, in two surveys of which the second begins after the
//! first has ended, every rank has looked again and is still blocked after the same moves, and nothing is in flight.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ties::Ties;
use crate::{Crash, Depth, Finding, Order, Picture, Rumour, Standing, Summary, Survey, Testimony};

/// How long a survey stays open after its last answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// The same, when a signal waits for the picture.
const HASTE: Duration = Duration::from_millis(400);
/// The time between surveys while every rank is at rest starts at the first, and doubles up to the second.
const GAPS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(2));
/// The longest while connected to other jobs, whose rumours only a survey collects.
const TIED_GAP: Duration = Duration::from_millis(500);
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

#[derive(Clone, Copy, PartialEq)]
enum Claim {
    Working,
    AtRest,
    Finished,
    Vanished,
}

struct Open {
    number: u32,
    picture: Picture,
    missing: usize,
    closes: Duration,
    purpose: Purpose,
}

enum Purpose {
    Screening,
    /// To see whether this, which the picture showed, holds.
    Confirming(Finding, Picture),
    /// For those who asked, and for a signal.
    Showing {
        depth: Depth,
        is_asked: bool,
        signal: Option<String>,
    },
}

/// The one judge of a job. Its times count from any fixed moment, and leave out suspensions.
pub struct Judge {
    limits: Limits,
    is_supervised: bool,
    claims: Vec<Claim>,
    working: usize,
    surveys: u32,
    open: Option<Open>,
    /// When to survey if some ranks are at rest, and the earliest time for it if all are.
    due: Option<Duration>,
    earliest: Duration,
    gap: Duration,
    /// The last survey, if only other jobs could then wake this one.
    standstill: Option<Picture>,
    /// Sums of moves that have been reported, so that one standstill gets one report.
    reported: Option<u64>,
    /// Whether the job is ending, so that what follows is no cause.
    is_doomed: bool,
    is_interrupted: bool,
    has_warned: bool,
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
            claims: vec![Claim::Working; size as usize],
            working: size as usize,
            surveys: 0,
            open: None,
            due: None,
            earliest: Duration::ZERO,
            gap: GAPS.0,
            standstill: None,
            reported: None,
            is_doomed: false,
            is_interrupted: false,
            has_warned: false,
            mourning: None,
            summary: Summary::default(),
            rulings: VecDeque::new(),
        }
    }

    /// Takes what `rank` says.
    pub fn hear(&mut self, rank: u32, testimony: Testimony, now: Duration) {
        let Some(claim) = self.claims.get(rank as usize) else { return };
        match testimony {
            Testimony::Rejoined => {
                self.set_claim(rank, Claim::Working);
                // No survey that counted it as finished may prove anything.
                self.open.take_if(|open| !matches!(open.purpose, Purpose::Showing { .. }));
            }
            _ if !claim.is_alive() => {}
            Testimony::Waiting(limits) => {
                self.limits = limits;
                self.set_claim(rank, Claim::AtRest);
                let due = now + limits.stall.min(limits.long_wait);
                self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
                self.gap = GAPS.0;
            }
            Testimony::Answer(number, snapshot) => {
                self.set_claim(
                    rank,
                    if snapshot.activity.is_at_rest() { Claim::AtRest } else { Claim::Working },
                );
                if self.open.as_ref().is_some_and(|open| open.number == number) {
                    self.record(rank, Standing::Answered(snapshot), now);
                }
            }
            Testimony::Summary(summary) => {
                self.summary.add(*summary);
                if self.summary.ranks as usize == self.claims.len() {
                    self.rulings.push_back(Ruling::Summary(std::mem::take(&mut self.summary)));
                }
            }
            Testimony::Warning(text) => {
                let is_first = !std::mem::replace(&mut self.has_warned, true);
                self.rulings.extend(is_first.then_some(Ruling::Warning(text)));
            }
            Testimony::Finished => {
                self.set_claim(rank, Claim::Finished);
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
                self.set_claim(rank, Claim::Vanished);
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
        if let Some(open) = self.open.take_if(|open| open.missing == 0 || open.closes <= now) {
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
        self.due.filter(|_| !self.is_doomed).map(|due| if self.working == 0 { self.earliest } else { due })
    }

    /// If a picture is being taken for a signal, its end will.
    fn release_the_dying(&mut self) {
        if !matches!(self.open, Some(Open { purpose: Purpose::Showing { signal: Some(_), .. }, .. })) {
            self.rulings.push_back(Ruling::Order(Order::Heard));
        }
    }

    fn end_job(&mut self) {
        let by = self.claims.iter().position(Claim::is_alive);
        self.rulings.extend(by.map(|by| Ruling::Order(Order::End { by: by as u32 })));
    }

    fn set_claim(&mut self, rank: u32, claim: Claim) {
        let old = std::mem::replace(&mut self.claims[rank as usize], claim);
        self.working =
            self.working + usize::from(claim == Claim::Working) - usize::from(old == Claim::Working);
    }

    fn record(&mut self, rank: u32, standing: Standing, now: Duration) {
        let Some(open) = &mut self.open else { return };
        let old = std::mem::replace(&mut open.picture.0[rank as usize], standing);
        open.missing = open.missing.saturating_sub(matches!(old, Standing::Silent).into());
        open.closes = now + open.purpose.patience();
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
        let standing = |claim: &Claim| match *claim {
            Claim::Finished => Standing::Finished,
            Claim::Working | Claim::AtRest | Claim::Vanished => Standing::Silent,
        };
        let picture = Picture(self.claims.iter().map(standing).collect());
        let missing = self.claims.iter().filter(|claim| claim.is_alive()).count();
        let closes = if missing == 0 { now } else { now + purpose.patience() };
        self.open = Some(Open { number: self.surveys, picture, missing, closes, purpose });
        self.rulings.push_back(Ruling::Order(Order::Survey(Survey { number: self.surveys, depth })));
    }

    fn conclude(&mut self, Open { picture, purpose, .. }: Open, now: Duration) {
        self.plan_next_survey(&picture, now);
        let finding = picture.finding(self.limits.stall, self.limits.long_wait).filter(|_| !self.is_doomed);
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
            (Purpose::Screening, _) => self.tell_other_jobs(picture, now),
            (Purpose::Confirming(Finding::Deadlock, earlier), Some(Finding::Deadlock))
                if picture.is_unchanged_since(&earlier) =>
            {
                self.rule_deadlock(picture, now)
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

    /// Tells connected jobs how this one stands. It is still once two surveys in turn have found it so.
    fn tell_other_jobs(&mut self, picture: Picture, now: Duration) {
        let (earlier, ties) = (self.standstill.take(), Ties::of(&picture));
        if ties.count() == 0 {
            return;
        }
        let rumour =
            if picture.is_still() && earlier.is_some_and(|earlier| picture.is_unchanged_since(&earlier)) {
                Rumour::Still(ties.balance().0)
            } else if picture.snapshots().all(|(_, snapshot)| snapshot.activity.is_waiting()) {
                Rumour::Idle(ties.balance().0)
            } else {
                Rumour::Working
            };
        self.rulings.push_back(Ruling::Order(Order::Spread(rumour)));
        if picture.is_still() {
            self.standstill = Some(picture);
            self.earliest = self.earliest.min(now + TIED_GAP);
        }
    }

    fn rule_deadlock(&mut self, picture: Picture, now: Duration) {
        let is_tied = Ties::of(&picture).count() > 0;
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

    fn plan_next_survey(&mut self, picture: &Picture, now: Duration) {
        self.earliest = now + self.gap;
        self.gap = GAPS.1.min(2 * self.gap);
        let quiet = picture.longest_wait().map_or(Duration::ZERO, |(_, quiet)| quiet);
        let limits = [self.limits.stall, self.limits.long_wait].into_iter();
        let next = limits.map(|limit| limit.checked_sub(quiet).unwrap_or(limit)).min().unwrap_or_default();
        self.due = now.checked_add(next.max(GAPS.0)).filter(|_| self.claims.contains(&Claim::AtRest));
    }
}

impl Claim {
    fn is_alive(&self) -> bool {
        matches!(self, Self::Working | Self::AtRest)
    }
}

impl Purpose {
    fn patience(&self) -> Duration {
        if matches!(self, Self::Showing { signal: Some(_), .. }) { HASTE } else { PATIENCE }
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
