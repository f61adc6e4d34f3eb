//! Decides a job's fate. Reports, signals and the time go in; [`Order`]s come out.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use candor_pmi::Stage;
use rustix::process::Signal;

use crate::cause::{Cause, Exit};
use crate::message::{Order, Report};
use crate::plan::HostId;
use crate::signals::ENDING;
use crate::{Job, text};

/// From a failure to `SIGTERM`. Ranks often fail together, and only one of them prints why.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// The same, from a clean exit without `MPI_Finalize`. Some programs never call it, and all their ranks leave:
/// those of OSU's `osu_latency_mt` a second apart.
const FOLLOW: Duration = Duration::from_secs(3);
/// The same, once the job has been asked to end: the other ranks may be writing a checkpoint.
const CHECKPOINT: Duration = Duration::from_secs(10);
/// From `SIGTERM` to `SIGKILL`.
const CLEAN_UP: Duration = Duration::from_secs(2);
/// Interrupts closer than this are one: `timeout` signals its child and then the child's group.
const SAME_INTERRUPT: Duration = Duration::from_millis(100);

pub struct Supervisor {
    remaining: usize,
    has_departures: bool,
    keep_going: bool,
    /// Until a rank speaks PMI, the ranks may be independent tasks.
    uses_mpi: bool,
    /// Whether a rank failed before that.
    has_failed_task: bool,
    cause: Option<Cause>,
    /// The warning that stands if nothing worse happens.
    unfinalized: Option<Cause>,
    /// The next signal on the way to ending the ranks, and when it is due.
    escalation: Option<(Instant, Signal)>,
    /// The time that the job has, and when that is over.
    time_limit: Option<(Duration, Instant)>,
    is_out_of_time: bool,
    /// Each signal that has been passed on, and the host that received it, unless `mpiexec` did.
    passed_on: Vec<(Signal, Option<HostId>)>,
    interrupted_at: Option<Instant>,
    /// The ranks that ended in each way, if they are to be listed.
    exits: Option<BTreeMap<Exit, Vec<u32>>>,
    orders: VecDeque<Order>,
}

impl Supervisor {
    pub fn new(job: &Job, now: Instant) -> Self {
        Self {
            remaining: job.programs.iter().map(|program| program.ranks).sum(),
            has_departures: false,
            keep_going: job.keep_going,
            uses_mpi: false,
            has_failed_task: false,
            cause: None,
            unfinalized: None,
            escalation: None,
            time_limit: job.timeout.and_then(|limit| Some((limit, now.checked_add(limit)?))),
            is_out_of_time: false,
            passed_on: Vec::new(),
            interrupted_at: None,
            exits: job.list_exits.then(BTreeMap::new),
            orders: VecDeque::new(),
        }
    }

    pub fn handle_report(&mut self, report: Report, now: Instant) {
        match report {
            Report::Spoke => {
                self.uses_mpi = true;
                if self.has_failed_task {
                    self.end_after(LAST_WORDS, now);
                }
            }
            Report::Arrived(puts) => self.orders.push_back(Order::Release(puts.into())),
            Report::Exited { rank, exit, stage } => self.handle_exit(rank, exit, stage, now),
            Report::Failed { cause, lost_ranks } => {
                self.remaining -= lost_ranks as usize;
                self.end(cause, now);
            }
            // A batch system signals every host, and the ranks need to hear it only once.
            Report::Signalled { host, signal } => {
                if let Some(signal) =
                    Signal::from_named_raw(signal).filter(|_| self.receiver(signal).is_none())
                {
                    self.passed_on.push((signal, Some(host)));
                    self.signal_ranks(signal, false);
                }
            }
            Report::Waiting
            | Report::Watch(..)
            | Report::Census { .. }
            | Report::Note(_)
            | Report::Trace(_) => {}
        }
    }

    fn handle_exit(&mut self, rank: u32, exit: Exit, stage: Stage, now: Instant) {
        self.remaining -= 1;
        self.exits.iter_mut().for_each(|exits| exits.entry(exit).or_default().push(rank));
        if !std::mem::replace(&mut self.has_departures, true) {
            self.orders.push_back(Order::Departed { rank });
        }
        let cause = match exit {
            Exit::Signal(signal) if let Some(receiver) = self.receiver(signal) => {
                Cause::Signalled { rank, signal, receiver }
            }
            _ => Cause::Exited { rank, exit, stage },
        };
        match (stage, exit) {
            (Stage::Absent | Stage::Finalized, Exit::Status(0)) => {}
            (Stage::Joined, Exit::Status(0)) => {
                self.unfinalized.get_or_insert(Cause::Unfinalized { rank });
                if !self.keep_going {
                    self.end_after(FOLLOW, now);
                }
            }
            // Nobody depends on a finalized rank any more, so the others may finish their work.
            _ if stage == Stage::Finalized || self.keep_going => _ = self.cause.get_or_insert(cause),
            (Stage::Absent, Exit::Status(_)) if !self.uses_mpi && !self.was_told_to_end() => {
                self.has_failed_task = true;
                self.cause.get_or_insert(cause);
            }
            _ => self.end(cause, now),
        }
    }

    /// Takes a signal that the launcher received.
    pub fn handle_signal(&mut self, mut signal: Signal, now: Instant) {
        if signal == Signal::INT && now > *self.interrupted_at.get_or_insert(now) + SAME_INTERRUPT {
            self.cause.get_or_insert(Cause::Interrupted);
            signal = Signal::KILL;
        } else if self.receiver(signal.as_raw()).is_none() {
            self.passed_on.push((signal, None));
        }
        self.signal_ranks(signal, false);
    }

    /// Acts on [`Self::deadline`], if it has passed.
    pub fn handle_time(&mut self, now: Instant) {
        if let Some((limit, _)) =
            self.time_limit.take_if(|(_, due)| *due <= now).filter(|_| self.remaining > 0)
        {
            self.cause.get_or_insert(Cause::TimedOut { limit });
            (self.is_out_of_time, self.escalation) = (true, Some((now, Signal::TERM)));
        }
        if let Some((_, signal)) = self.escalation.take_if(|(due, _)| *due <= now) {
            if let Some(Cause::Unfinalized { rank }) = self.unfinalized.take_if(|_| self.remaining > 0) {
                self.cause.get_or_insert(Cause::Exited { rank, exit: Exit::Status(0), stage: Stage::Joined });
            }
            self.signal_ranks(signal, !self.is_out_of_time);
            self.escalation = (signal == Signal::TERM).then_some((now + CLEAN_UP, Signal::KILL));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.escalation.map(|(due, _)| due).into_iter().chain(self.time_limit.map(|(_, due)| due)).min()
    }

    pub fn poll(&mut self) -> Option<Order> {
        self.orders.pop_front()
    }

    /// Whether every rank has ended or is lost.
    pub fn is_over(&self) -> bool {
        self.remaining == 0
    }

    /// Whether a signal or the time limit has asked the job to end.
    pub fn was_told_to_end(&self) -> bool {
        self.is_out_of_time || self.passed_on.iter().any(|(signal, _)| ENDING.contains(signal))
    }

    pub fn is_out_of_time(&self) -> bool {
        self.is_out_of_time
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.cause.as_ref().or(self.unfinalized.as_ref())
    }

    /// A line for each way in which ranks ended, if the job asks for that.
    pub fn exits(&self) -> impl Iterator<Item = String> {
        self.exits.iter().flatten().map(|(exit, ranks)| {
            let mut ranks = ranks.clone();
            ranks.sort_unstable();
            format!("{}: {exit}", text::ranks(&ranks))
        })
    }

    /// Who received `signal`, if it has been passed on.
    fn receiver(&self, signal: i32) -> Option<Option<HostId>> {
        self.passed_on.iter().find(|(passed, _)| passed.as_raw() == signal).map(|&(_, host)| host)
    }

    fn end(&mut self, cause: Cause, now: Instant) {
        self.cause.get_or_insert(cause);
        self.end_after(LAST_WORDS, now);
    }

    fn end_after(&mut self, grace: Duration, now: Instant) {
        let grace = if self.was_told_to_end() { CHECKPOINT } else { grace };
        self.escalation.get_or_insert((now + grace, Signal::TERM));
    }

    fn signal_ranks(&mut self, signal: Signal, spare_finalized: bool) {
        self.orders.push_back(Order::Signal { signal: signal.as_raw(), spare_finalized });
    }
}
