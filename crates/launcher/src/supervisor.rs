//! Decides a job's fate. Exits, PMI bytes, signals and the time go in; [`Action`]s come out.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use candor_pmi::{Event, Server, Stage};
use rustix::process::Signal;

use crate::cause::{Cause, Exit};
use crate::signals::ENDING;

/// From a failure to `SIGTERM`. Ranks often fail together, and only one of them prints why.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// The same, from a clean exit without `MPI_Finalize`. Some programs never call it, and all their ranks leave.
const FOLLOW: Duration = Duration::from_secs(1);
/// The same, once the job has been asked to end: the other ranks may be writing a checkpoint.
const CHECKPOINT: Duration = Duration::from_secs(10);
/// From `SIGTERM` to `SIGKILL`.
const CLEAN_UP: Duration = Duration::from_secs(2);
/// Interrupts closer than this are one: `timeout` signals its child and then the child's group.
const SAME_INTERRUPT: Duration = Duration::from_millis(100);

/// Something to do to a running rank.
#[derive(Debug, PartialEq)]
pub enum Action {
    Send { rank: usize, line: String },
    Signal { rank: usize, signal: Signal },
}

pub struct Supervisor {
    server: Server,
    running: Vec<bool>,
    remaining: usize,
    first_to_exit: Option<usize>,
    cause: Option<Cause>,
    /// The warning that stands if nothing worse happens.
    unfinalized: Option<Cause>,
    /// The next signal on the way to ending the ranks, and when it is due.
    escalation: Option<(Instant, Signal)>,
    passed_on: Vec<Signal>,
    interrupted_at: Option<Instant>,
    actions: VecDeque<Action>,
}

impl Supervisor {
    /// Supervises programs that have `counts` ranks each, all running.
    pub fn new(job_name: String, counts: &[usize]) -> Self {
        let size = counts.iter().sum();
        Self {
            server: Server::new(job_name, counts.iter().copied()),
            running: vec![true; size],
            remaining: size,
            first_to_exit: None,
            cause: None,
            unfinalized: None,
            escalation: None,
            passed_on: Vec::new(),
            interrupted_at: None,
            actions: VecDeque::new(),
        }
    }

    /// Takes bytes from the PMI socket of `rank`.
    pub fn handle_pmi(&mut self, rank: usize, bytes: &[u8], now: Instant) {
        self.server.receive(rank, bytes);
        while let Some(event) = self.server.poll() {
            match event {
                Event::Send { rank, line } => self.actions.push_back(Action::Send { rank, line }),
                Event::BarrierFull => self.server.release_barrier(),
                Event::Abort { code, .. } => self.end(Cause::Aborted { code }, now),
                Event::Violation { rank, error } => self.end(Cause::Violation { rank, error }, now),
            }
        }
        self.check_barrier(now);
    }

    /// Takes the end of `rank`, after all that it sent.
    pub fn handle_exit(&mut self, rank: usize, exit: Exit, now: Instant) {
        self.running[rank] = false;
        self.remaining -= 1;
        self.first_to_exit.get_or_insert(rank);
        let stage = self.server.stage(rank);
        let cause = match exit {
            Exit::Signal(signal) if self.passed_on.iter().any(|passed| passed.as_raw() == signal) => {
                Cause::Signalled { rank, signal }
            }
            _ => Cause::Exited { rank, exit, stage },
        };
        match (stage, exit) {
            (Stage::Absent | Stage::Finalized, Exit::Status(0)) => {}
            (Stage::Joined, Exit::Status(0)) => {
                self.unfinalized.get_or_insert(Cause::Unfinalized { rank });
                self.end_after(FOLLOW, now);
            }
            // Nobody depends on this rank any more, so the others may finish their work.
            (Stage::Finalized, _) => _ = self.cause.get_or_insert(cause),
            _ => self.end(cause, now),
        }
        self.check_barrier(now);
    }

    /// Takes a signal that the launcher received.
    pub fn handle_signal(&mut self, mut signal: Signal, now: Instant) {
        if signal == Signal::INT && now > *self.interrupted_at.get_or_insert(now) + SAME_INTERRUPT {
            self.cause.get_or_insert(Cause::Interrupted);
            signal = Signal::KILL;
        } else if !self.passed_on.contains(&signal) {
            self.passed_on.push(signal);
        }
        self.signal_ranks(signal, |_| true);
    }

    /// Acts on [`Self::deadline`], if it has passed.
    pub fn handle_time(&mut self, now: Instant) {
        if let Some((_, signal)) = self.escalation.take_if(|(due, _)| *due <= now) {
            if let Some(Cause::Unfinalized { rank }) = self.unfinalized.take_if(|_| self.remaining > 0) {
                self.cause.get_or_insert(Cause::Exited { rank, exit: Exit::Status(0), stage: Stage::Joined });
            }
            self.signal_ranks(signal, |stage| stage != Stage::Finalized);
            self.escalation = (signal == Signal::TERM).then_some((now + CLEAN_UP, Signal::KILL));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.escalation.map(|(due, _)| due)
    }

    pub fn poll(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn is_over(&self) -> bool {
        self.remaining == 0
    }

    /// Whether a signal has asked the job to end.
    pub fn was_told_to_end(&self) -> bool {
        self.passed_on.iter().any(|signal| ENDING.contains(signal))
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.cause.as_ref().or(self.unfinalized.as_ref())
    }

    /// A barrier can never fill once a rank has gone.
    fn check_barrier(&mut self, now: Instant) {
        if let Some(rank) = self.first_to_exit.filter(|_| self.server.waiting() > 0) {
            self.end(Cause::Missing { rank }, now);
        }
    }

    fn end(&mut self, cause: Cause, now: Instant) {
        self.cause.get_or_insert(cause);
        self.end_after(LAST_WORDS, now);
    }

    fn end_after(&mut self, grace: Duration, now: Instant) {
        let grace = if self.was_told_to_end() { CHECKPOINT } else { grace };
        self.escalation.get_or_insert((now + grace, Signal::TERM));
    }

    fn signal_ranks(&mut self, signal: Signal, chosen: impl Fn(Stage) -> bool) {
        let ranks =
            (0..self.running.len()).filter(|&rank| self.running[rank] && chosen(self.server.stage(rank)));
        self.actions.extend(ranks.map(|rank| Action::Signal { rank, signal }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INIT: &[u8] = b"cmd=init pmi_version=1 pmi_subversion=1\n";

    /// Lets time run out, and gives the signals that go out, each with its rank and delay.
    fn signals(supervisor: &mut Supervisor, start: Instant) -> Vec<(usize, Signal, Duration)> {
        let (mut sent, mut now) = (Vec::new(), start);
        loop {
            while let Some(action) = supervisor.poll() {
                if let Action::Signal { rank, signal } = action {
                    sent.push((rank, signal, now - start));
                }
            }
            let Some(deadline) = supervisor.deadline() else { return sent };
            now = deadline;
            supervisor.handle_time(now);
        }
    }

    #[test]
    fn a_failure_ends_all_but_the_finalized() {
        let (mut supervisor, now) = (Supervisor::new("job".into(), &[3]), Instant::now());
        supervisor.handle_pmi(0, &[INIT, b"cmd=finalize\n"].concat(), now);
        supervisor.handle_exit(1, Exit::Status(3), now);
        let expected = [(2, Signal::TERM, LAST_WORDS), (2, Signal::KILL, LAST_WORDS + CLEAN_UP)];
        assert_eq!(signals(&mut supervisor, now), expected);
        supervisor.handle_exit(2, Exit::Signal(9), now);
        assert_eq!(supervisor.cause().unwrap().status(), 3);
    }

    #[test]
    fn ranks_get_time_for_a_checkpoint() {
        let (mut supervisor, now) = (Supervisor::new("job".into(), &[2]), Instant::now());
        supervisor.handle_signal(Signal::TERM, now);
        assert_eq!(signals(&mut supervisor, now).len(), 2);
        supervisor.handle_exit(0, Exit::Signal(15), now);
        assert_eq!(signals(&mut supervisor, now)[0], (1, Signal::TERM, CHECKPOINT));
    }

    #[test]
    fn only_a_later_interrupt_kills() {
        let (mut supervisor, now) = (Supervisor::new("job".into(), &[1]), Instant::now());
        for delay in [0, 1, 1000] {
            supervisor.handle_signal(Signal::INT, now + Duration::from_millis(delay));
        }
        let sent: Vec<_> = signals(&mut supervisor, now).into_iter().map(|(_, signal, _)| signal).collect();
        assert_eq!(sent, [Signal::INT, Signal::INT, Signal::KILL]);
    }

    #[test]
    fn one_missing_rank_in_a_huge_job_is_named() {
        let (mut supervisor, now) = (Supervisor::new("job".into(), &[100_000]), Instant::now());
        for rank in (0..100_000).filter(|&rank| rank != 77) {
            supervisor.handle_pmi(rank, &[INIT, b"cmd=barrier_in\n"].concat(), now);
        }
        assert!(supervisor.cause().is_none());
        supervisor.handle_exit(77, Exit::Status(0), now);
        assert!(matches!(supervisor.cause(), Some(Cause::Missing { rank: 77 })));
    }
}
