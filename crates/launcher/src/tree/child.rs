//! The life of a child agent as its parent sees it, and the words for each way in which it can be lost.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::pulse::Silence;
use crate::cause::Exit;
use crate::message::Report;
use crate::plan::{HostId, Plan};
use crate::{Method, signals, text};

/// From the end of a link to the end of the command that carried it, whose status and words explain it.
const LAST_WORDS: Duration = Duration::from_millis(500);
/// How much of what the command printed is quoted.
const MOST_QUOTED: usize = 2 << 10;
/// A shell's status for a command that it cannot find.
const NOT_FOUND: Exit = Exit::Status(127);

#[derive(Clone, Debug)]
pub enum ChildEvent {
    /// The agent has started, and is of this version of Candor.
    Greeted,
    Spoke,
    Done,
    /// The command that starts the agent printed this, which is no message.
    Printed(Vec<u8>),
    /// That command ended.
    Exited(Exit),
    /// The link ended.
    Closed,
    /// The link cannot be used, for this reason.
    Broken(String),
    /// The parent's pulse beat, after this period.
    Beat(Duration),
    /// [`Child::deadline`] has passed.
    Overdue,
    /// The ranks are being sent this signal, to end them.
    Ending(Signal),
}

impl ChildEvent {
    /// The lines for the trace.
    pub fn describe(&self, host: &str) -> Vec<String> {
        match self {
            Self::Greeted => vec![format!("the agent on {host} has answered")],
            Self::Done => vec![format!("the agent on {host} is done")],
            Self::Printed(bytes) => {
                text::lines(bytes).iter().map(|line| format!("from {host}: {line}")).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// What an event means to the job.
pub enum Verdict {
    Note(String),
    Done,
    Lost { text: String, status: u8, lost_ranks: u32 },
}

#[derive(Clone, Copy)]
enum State {
    Starting { deadline: Instant },
    Up(Silence),
    Closing { deadline: Instant },
    Gone,
}

pub struct Child {
    pub host: HostId,
    state: State,
    has_started: bool,
    /// The ranks on its host and below whose end has not been reported.
    running: u32,
    printed: Vec<u8>,
    exit: Option<Exit>,
}

impl Child {
    /// The child that runs on the first of `hosts`, and answers for them all.
    pub fn new(plan: &Plan, hosts: &[HostId], now: Instant) -> Self {
        Self {
            host: hosts[0],
            state: State::Starting { deadline: now + plan.job.remote.start_timeout },
            has_started: false,
            running: hosts.iter().map(|&host| plan.layout.count_on(host)).sum(),
            printed: Vec::new(),
            exit: None,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, State::Up(_))
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.state, State::Gone)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Starting { deadline } | State::Closing { deadline } => Some(deadline),
            State::Up(_) | State::Gone => None,
        }
    }

    /// Keeps count of the ranks by a report that passes through.
    pub fn count(&mut self, report: &Report) {
        match report {
            Report::Exited { .. } => self.running -= 1,
            Report::Failed { lost_ranks, .. } => self.running -= lost_ranks,
            _ => {}
        }
    }

    pub fn handle(&mut self, event: ChildEvent, plan: &Plan, now: Instant) -> Option<Verdict> {
        let (name, remote) = (&plan.host(self.host).name, &plan.job.remote);
        match (event, self.state) {
            (_, State::Gone) => {}
            (ChildEvent::Greeted, _) => {
                // What a login prints explains nothing that happens later.
                self.printed.clear();
                (self.state, self.has_started) = (State::Up(Silence::default()), true);
            }
            (ChildEvent::Spoke, State::Up(silence)) => {
                self.state = State::Up(Silence::default());
                return silence.is_notable().then(|| Verdict::Note(format!("{name} answers again")));
            }
            (ChildEvent::Beat(period), State::Up(before)) => {
                let mut silence = before;
                silence.grow(period);
                self.state = State::Up(silence);
                let fact = || format!("has not answered for {:.0} s", silence.length.as_secs_f64());
                if silence.is_fatal() {
                    return Some(self.lose(plan, &format!("it {}", fact()), 1));
                } else if silence.is_notable() && !before.is_notable() {
                    return Some(Verdict::Note(format!("{name} {}; still waiting for it", fact())));
                }
            }
            (ChildEvent::Done, _) => {
                self.state = State::Gone;
                return Some(Verdict::Done);
            }
            (ChildEvent::Printed(bytes), _) => {
                self.printed.extend(bytes);
                self.printed.drain(..self.printed.len().saturating_sub(MOST_QUOTED));
            }
            (ChildEvent::Exited(exit), _) => self.exit = Some(exit),
            // `srun` ends only after it has killed the other hosts' ranks, which would be taken for the cause.
            (ChildEvent::Closed, State::Up(_)) if remote.method == Method::Srun => {
                return Some(self.lose(plan, "its agent has gone", 1));
            }
            (ChildEvent::Closed, State::Starting { .. } | State::Up(_)) => {
                self.state = State::Closing { deadline: now + LAST_WORDS };
            }
            (ChildEvent::Broken(reason), _) => return Some(self.lose(plan, &reason, 1)),
            (ChildEvent::Overdue, State::Closing { .. }) => {
                return Some(self.lose(plan, "the connection closed", 1));
            }
            (ChildEvent::Overdue, _) => {
                let (command, limit) = (remote.command().display(), remote.start_timeout.as_secs_f64());
                let reason = format!("{command} brought no answer in {limit} s (CANDOR_START_TIMEOUT)");
                return Some(self.lose(plan, &reason, 1));
            }
            (ChildEvent::Ending(signal), State::Starting { .. }) => {
                let (command, signal) = (remote.command().display(), signal.as_raw());
                let reason =
                    format!("{command} had brought no answer when {} came", signals::describe(signal));
                return Some(self.lose(plan, &reason, Exit::Signal(signal).status()));
            }
            (ChildEvent::Spoke | ChildEvent::Beat(_) | ChildEvent::Closed | ChildEvent::Ending(_), _) => {}
        }
        let exit = self.exit.filter(|_| matches!(self.state, State::Closing { .. }))?;
        Some(self.lose(plan, &format!("{} {exit}", remote.command().display()), 1))
    }

    fn lose(&mut self, plan: &Plan, reason: &str, status: u8) -> Verdict {
        self.state = State::Gone;
        let what = if self.has_started { "lost" } else { "cannot start on" };
        let mut lines = vec![format!("{what} {}: {reason}", plan.host(self.host).name)];
        lines.extend(text::lines(&self.printed).iter().map(|line| format!("> {line}")));
        if self.exit == Some(NOT_FOUND) && !self.has_started {
            lines.push("Candor must be installed at the same path on every host".into());
        }
        Verdict::Lost { text: lines.join("\n  "), status, lost_ranks: self.running }
    }
}
