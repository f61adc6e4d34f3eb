//! What the agents decide, with no sockets or clock in it.
//!
//! Every agent is a [`Node`]: events and the time go in, and [`Action`]s come out. A node serves the ranks of its
//! host, watches its children, passes orders down and reports up. The root alone has a [`Supervisor`], which
//! turns reports into orders.

mod child;
mod pulse;
mod ranks;
mod relay;
#[cfg(test)]
mod simulation;
mod start_up;
mod supervisor;
mod watch;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use candor_os::JobClock;
use rustix::process::Signal;

pub use child::ChildEvent;
use child::{Child, Verdict};
use pulse::{Pulse, Silence};
use ranks::Ranks;
use start_up::{Outcome, StartUp};
pub use supervisor::Supervisor;
pub use watch::Duty;
use watch::LastLook;

use crate::cause::{Cause, Exit};
use crate::message::{Message, Order, Puts, Report};
use crate::plan::{HostId, Plan};
use crate::signals::ENDING;
use crate::{Error, Method};

/// The other end of a link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Peer {
    Parent,
    Child(usize),
}

/// Something for the agent to do. A `place` counts the ranks of the host.
#[derive(Debug)]
pub enum Action {
    Send(Peer, Message),
    /// Close the link to a child that is done.
    Dismiss(usize),
    /// Close the link to a child that is lost, and end the command that started it.
    Drop(usize),
    Answer {
        place: usize,
        line: String,
    },
    Signal {
        place: usize,
        signal: Signal,
    },
    /// Tell the user.
    Say(String),
    Watch(Duty),
}

pub struct Node {
    plan: Arc<Plan>,
    /// Only the root may have no host, and so no ranks.
    host: Option<HostId>,
    ranks: Option<Ranks>,
    children: Vec<Child>,
    supervisor: Option<Supervisor>,
    start_up: StartUp,
    last_look: LastLook,
    /// How many of the children and of this host are in the barrier, and what they put.
    arrived: (usize, Puts),
    /// Whether [`Report::Spoke`] and [`Report::Waiting`] have gone up. The root needs to hear each only once.
    has_told: [bool; 2],
    pulse: Pulse,
    parent_silence: Silence,
    clock: JobClock,
    born: Instant,
    actions: VecDeque<Action>,
}

impl Node {
    pub fn root(plan: Arc<Plan>, now: Instant) -> Self {
        let supervisor = Some(Supervisor::new(&plan.job, now));
        Self::new(plan.local, &plan.remote_hosts(), supervisor, plan, now)
    }

    /// The node that a [`Message::Start`] asks for.
    pub fn branch(plan: Arc<Plan>, host: HostId, below: &[HostId], now: Instant) -> Self {
        Self::new(Some(host), below, None, plan, now)
    }

    fn new(
        host: Option<HostId>,
        below: &[HostId],
        supervisor: Option<Supervisor>,
        plan: Arc<Plan>,
        now: Instant,
    ) -> Self {
        let remote = &plan.job.remote;
        // One srun starts every agent.
        let width =
            if remote.method == Method::Srun { below.len() } else { remote.tree_width.min(below.len()) };
        let (mut children, mut actions) = (Vec::new(), VecDeque::new());
        for index in 0..width {
            let hosts = &below[index * below.len() / width..(index + 1) * below.len() / width];
            children.push(Child::new(&plan, hosts, now));
            let start = Message::Start { plan: plan.clone(), host: hosts[0], below: hosts[1..].into() };
            actions.push_back(Action::Send(Peer::Child(index), start));
        }
        Self {
            host,
            ranks: host.map(|host| Ranks::new(&plan, host)),
            children,
            start_up: StartUp::new(&plan, plan.job.start_report.filter(|_| supervisor.is_some()), now),
            supervisor,
            last_look: LastLook::default(),
            arrived: Default::default(),
            has_told: [false; 2],
            pulse: Pulse::new(remote.host_timeout.filter(|_| plan.is_spread()), now),
            parent_silence: Silence::default(),
            clock: JobClock::new(now),
            born: now,
            actions,
            plan,
        }
    }

    pub fn host(&self) -> Option<HostId> {
        self.host
    }

    /// The hosts whose agents this one must start.
    pub fn children(&self) -> Vec<HostId> {
        self.children.iter().map(|child| child.host).collect()
    }

    pub fn supervisor(&self) -> Option<&Supervisor> {
        self.supervisor.as_ref()
    }

    /// Whether this host's ranks have ended, and every child is done or lost.
    pub fn is_over(&self) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.running() == 0)
            && self.children.iter().all(Child::is_gone)
    }

    /// Whether the parent has been silent for so long that it must have given this host up.
    pub fn is_forsaken(&self) -> bool {
        self.parent_silence.is_fatal()
    }

    /// When [`Self::handle_time`] is due.
    pub fn deadline(&self) -> Option<Instant> {
        let own = [self.start_up.deadline(), self.supervisor.as_ref().and_then(Supervisor::deadline)];
        let limit = self.children.iter().map(Child::deadline).chain(own).flatten().min();
        limit.and_then(|due| self.clock.wake_for(due)).into_iter().chain(self.pulse.deadline()).min()
    }

    pub fn poll(&mut self, now: Instant) -> Option<Action> {
        while self.actions.is_empty() {
            self.take_order(now)?;
        }
        self.actions.pop_front()
    }

    pub fn handle_message(&mut self, from: Peer, message: Message, now: Instant) {
        match from {
            Peer::Parent => self.parent_silence = Silence::default(),
            Peer::Child(index) if self.children[index].is_gone() => return,
            Peer::Child(index) => self.handle_child(index, ChildEvent::Spoke, now),
        }
        match (from, message) {
            (Peer::Parent, Message::Order(order)) => self.obey(&order, now),
            (Peer::Child(_), Message::Report(Report::Arrived(puts))) => self.arrive(puts, now),
            (Peer::Child(index), Message::Report(report)) => {
                self.children[index].count(&report);
                self.report(report, now);
            }
            (Peer::Child(index), Message::Done) => self.handle_child(index, ChildEvent::Done, now),
            _ => {}
        }
    }

    pub fn handle_child(&mut self, index: usize, event: ChildEvent, now: Instant) {
        let host = self.children[index].host;
        if self.plan.job.trace && !self.children[index].is_gone() {
            let plan = self.plan.clone();
            event.describe(&plan.host(host).name).into_iter().for_each(|step| self.trace(|| step, now));
        }
        match self.children[index].handle(event, &self.plan, self.clock.read(now)) {
            None => {}
            Some(Verdict::Note(note)) => self.report(Report::Note(note), now),
            Some(Verdict::Done) => self.actions.push_back(Action::Dismiss(index)),
            Some(Verdict::Lost { mut text, status, lost_ranks }) => {
                self.actions.push_back(Action::Drop(index));
                if self.supervisor.is_none() {
                    text += &format!("\n  it is reached from {}, as CANDOR_TREE_WIDTH allows", self.name());
                }
                self.report(Report::Failed { cause: Cause::Host { text, status }, lost_ranks }, now);
            }
        }
    }

    /// Takes bytes from the PMI socket of a rank.
    pub fn handle_pmi(&mut self, place: usize, bytes: &[u8], now: Instant) {
        self.with_ranks(|ranks| ranks.receive(place, bytes), now);
    }

    /// How far the rank in `place` has come with PMI.
    pub fn stage(&self, place: usize) -> Option<candor_pmi::Stage> {
        Some(self.ranks.as_ref()?.stage(place))
    }

    /// Takes the end of a rank, after all that it sent.
    pub fn handle_exit(&mut self, place: usize, exit: Exit, now: Instant) {
        self.with_ranks(|ranks| ranks.exited(place, exit), now);
    }

    /// Takes a failure of this host's agent, which has no rank running after it.
    pub fn handle_failure(&mut self, error: &Error, now: Instant) {
        let text =
            if self.supervisor.is_some() { error.to_string() } else { format!("{}: {error}", self.name()) };
        let lost_ranks = self.ranks.take().map_or(0, |ranks| ranks.running());
        self.report(Report::Failed { cause: Cause::Host { text, status: error.status() }, lost_ranks }, now);
    }

    /// Takes a signal that this agent received.
    pub fn handle_signal(&mut self, signal: Signal, now: Instant) {
        match (&mut self.supervisor, self.host) {
            (Some(supervisor), _) => supervisor.handle_signal(signal, self.clock.read(now)),
            (None, Some(host)) if ENDING.contains(&signal) => {
                self.report(Report::Signalled { host, signal: signal.as_raw() }, now);
            }
            (None, _) => self.with_ranks(|ranks| ranks.signal(signal, false), now),
        }
    }

    pub fn handle_time(&mut self, now: Instant) {
        let job_time = self.clock.read(now);
        self.supervisor.iter_mut().for_each(|supervisor| supervisor.handle_time(job_time));
        match self.start_up.handle_time(&self.plan, job_time) {
            Some(Outcome::TakeCensus) => self.obey(&Order::Census, now),
            Some(Outcome::Report(text)) => self.actions.push_back(Action::Say(text)),
            None => {}
        }
        let beat = self.pulse.beat(now);
        for index in 0..self.children.len() {
            if self.children[index].deadline().is_some_and(|deadline| deadline <= job_time) {
                self.handle_child(index, ChildEvent::Overdue, now);
            } else if let Some(period) = beat.filter(|_| self.children[index].is_up()) {
                self.actions.push_back(Action::Send(Peer::Child(index), Message::Beat));
                self.handle_child(index, ChildEvent::Beat(period), now);
            }
        }
        if let Some(period) = beat.filter(|_| self.supervisor.is_none()) {
            self.parent_silence.grow(period);
            self.actions.push_back(Action::Send(Peer::Parent, Message::Beat));
        }
    }

    /// Adds a step to the trace of the launch, if there is one.
    pub fn trace(&mut self, step: impl FnOnce() -> String, now: Instant) {
        if self.plan.job.trace {
            self.report(Report::Trace(format!("{}: {}", self.name(), step())), now);
        }
    }

    /// Tells the user something.
    pub fn note(&mut self, text: String, now: Instant) {
        self.report(Report::Note(text), now);
    }

    fn name(&self) -> &str {
        self.host.filter(|_| self.supervisor.is_none()).map_or("mpiexec", |host| &self.plan.host(host).name)
    }
}
