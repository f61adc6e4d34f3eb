//! The ranks of one host: which of them run, and their PMI server.

use std::collections::VecDeque;

use candor_pmi::{Event, Server, Stage};
use rustix::process::Signal;

use super::Action;
use crate::cause::{Cause, Exit};
use crate::message::{Puts, Report, Step};
use crate::plan::{HostId, Plan};

pub enum RankEvent {
    Act(Action),
    Report(Report),
    /// What a rank did, for the trace.
    Trace(u32, String),
}

pub struct Ranks {
    host: HostId,
    server: Server,
    /// The rank in each place, and whether it runs.
    places: Vec<(u32, bool)>,
    running: u32,
    /// The job's first rank to exit, until a rank here is found waiting for it.
    departed: Option<u32>,
    has_spoken: bool,
    has_waited: bool,
    is_traced: bool,
    events: VecDeque<RankEvent>,
}

impl Ranks {
    pub fn new(plan: &Plan, host: HostId) -> Self {
        Self {
            host,
            server: Server::for_host(&plan.world(), host),
            places: plan.layout.ranks_on(host).map(|rank| (rank, true)).collect(),
            running: plan.layout.count_on(host),
            departed: None,
            has_spoken: false,
            has_waited: false,
            is_traced: plan.job.trace,
            events: VecDeque::new(),
        }
    }

    pub fn running(&self) -> u32 {
        self.running
    }

    pub fn stage(&self, place: usize) -> Stage {
        self.server.stage(place)
    }

    pub fn receive(&mut self, place: usize, bytes: &[u8]) {
        if !bytes.is_empty() && !std::mem::replace(&mut self.has_spoken, true) {
            self.events.push_back(RankEvent::Report(Report::Spoke));
        }
        let before = self.server.stage(place);
        self.server.receive(place, bytes);
        match self.server.stage(place) {
            stage if stage == before => {}
            Stage::Absent | Stage::Joined => self.trace(place, "has joined"),
            Stage::Waiting => self.trace(place, "is in the barrier"),
            Stage::Finalized => self.trace(place, "has finalized"),
        }
        if self.server.waiting() > 0 && !std::mem::replace(&mut self.has_waited, true) {
            self.events.push_back(RankEvent::Report(Report::Waiting));
        }
    }

    pub fn take_census(&mut self) {
        let steps = (0..self.places.len()).map(|place| match self.server.stage(place) {
            Stage::Absent | Stage::Finalized => Step::Running,
            Stage::Joined => Step::Joined,
            Stage::Waiting => Step::Waiting,
        });
        self.events.push_back(RankEvent::Report(Report::Census { host: self.host, steps: steps.collect() }));
    }

    pub fn exited(&mut self, place: usize, exit: Exit) {
        self.places[place].1 = false;
        self.running -= 1;
        self.trace(place, exit);
        let report = Report::Exited { rank: self.places[place].0, exit, stage: self.server.stage(place) };
        self.events.push_back(RankEvent::Report(report));
    }

    pub fn release(&mut self, puts: &Puts) {
        self.server.store(puts.iter().cloned());
        self.server.release_barrier();
    }

    pub fn departed(&mut self, rank: u32) {
        self.departed = Some(rank);
    }

    pub fn signal(&mut self, signal: Signal, spare_finalized: bool) {
        for (place, &(_, is_running)) in self.places.iter().enumerate() {
            if is_running && !(spare_finalized && self.server.stage(place) == Stage::Finalized) {
                self.events.push_back(RankEvent::Act(Action::Signal { place, signal }));
            }
        }
    }

    pub fn poll(&mut self) -> Option<RankEvent> {
        if let Some(event) = self.events.pop_front() {
            return Some(event);
        }
        let cause = match self.server.poll() {
            Some(Event::Send { rank, line }) => {
                return Some(RankEvent::Act(Action::Answer { place: rank, line }));
            }
            Some(Event::BarrierFull) => {
                return Some(RankEvent::Report(Report::Arrived(self.server.take_puts())));
            }
            Some(Event::Abort { code, .. }) => Cause::Aborted { code },
            Some(Event::Violation { rank, error }) => {
                Cause::Violation { rank: self.places[rank].0, error: error.to_string() }
            }
            None => Cause::Missing { rank: self.departed.take_if(|_| self.server.waiting() > 0)? },
        };
        Some(RankEvent::Report(Report::Failed { cause, lost_ranks: 0 }))
    }

    fn trace(&mut self, place: usize, step: impl ToString) {
        if self.is_traced {
            self.events.push_back(RankEvent::Trace(self.places[place].0, step.to_string()));
        }
    }
}
