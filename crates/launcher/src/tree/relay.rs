//! What a node does with a report on its way up, and with an order on its way down.

use std::mem::replace;
use std::time::Instant;

use rustix::process::Signal;

use super::ranks::{RankEvent, Ranks};
use super::{Action, ChildEvent, Duty, Node, Peer};
use crate::message::{Message, Order, Puts, Report};
use crate::signals::{self, ENDING};
use crate::text;

impl Node {
    pub(super) fn report(&mut self, report: Report, now: Instant) {
        match (&mut self.supervisor, report) {
            (None, Report::Spoke) if replace(&mut self.has_told[0], true) => {}
            (None, Report::Waiting) if replace(&mut self.has_told[1], true) => {}
            (None, report) => self.actions.push_back(Action::Send(Peer::Parent, Message::Report(report))),
            (Some(_), Report::Note(note)) => self.actions.push_back(Action::Say(note)),
            (Some(_), Report::Watch(rank, testimony)) => {
                self.actions.push_back(Action::Watch(Duty::Hear(rank, testimony)))
            }
            (Some(_), Report::Trace(step)) => {
                self.actions
                    .push_back(Action::Say(format!("[{:7.3}] {step}", (now - self.born).as_secs_f64())));
            }
            (Some(supervisor), report) => {
                let job_time = self.clock.read(now);
                self.start_up.handle_report(&report, &self.plan, job_time);
                supervisor.handle_report(report, job_time);
            }
        }
    }

    pub(super) fn obey(&mut self, order: &Order, now: Instant) {
        for (index, _) in self.children.iter().enumerate().filter(|(_, child)| !child.is_gone()) {
            self.actions.push_back(Action::Send(Peer::Child(index), Message::Order(order.clone())));
        }
        let is_root = self.supervisor.is_some();
        match *order {
            // The root's hub gave the order.
            Order::Watch(order) => {
                self.actions.extend((!is_root).then_some(Action::Watch(Duty::Obey(order))))
            }
            Order::Census => self.with_ranks(Ranks::take_census, now),
            Order::Release(ref puts) => {
                if is_root {
                    self.trace(
                        || {
                            format!(
                                "all ranks are in the barrier, and get {}",
                                text::count(puts.len(), "value")
                            )
                        },
                        now,
                    );
                }
                self.with_ranks(|ranks| ranks.release(puts), now);
            }
            Order::Departed { rank } => self.with_ranks(|ranks| ranks.departed(rank), now),
            Order::Signal { signal, spare_finalized } => {
                let Some(signal) = Signal::from_named_raw(signal) else { return };
                if is_root {
                    self.trace(
                        || format!("sending {} to the ranks", signals::describe(signal.as_raw())),
                        now,
                    );
                }
                self.with_ranks(|ranks| ranks.signal(signal, spare_finalized), now);
                self.clock.pause(signal == Signal::TSTP, now);
                if signal == Signal::KILL && self.plan.is_spread() {
                    self.pulse.hurry(now);
                }
                if signal == Signal::KILL || ENDING.contains(&signal) {
                    (0..self.children.len())
                        .for_each(|index| self.handle_child(index, ChildEvent::Ending(signal), now));
                }
            }
        }
    }

    /// Does something to this host's ranks, and then all that follows from it.
    pub(super) fn with_ranks(&mut self, act: impl FnOnce(&mut Ranks), now: Instant) {
        self.ranks.as_mut().map(act);
        while let Some(event) = self.ranks.as_mut().and_then(Ranks::poll) {
            match event {
                RankEvent::Act(action) => self.actions.push_back(action),
                RankEvent::Trace(rank, step) => {
                    self.trace(|| format!("{} {step}", text::ranks(&[rank])), now)
                }
                RankEvent::Report(Report::Arrived(puts)) => self.arrive(puts, now),
                RankEvent::Report(report) => self.report(report, now),
            }
        }
    }

    pub(super) fn arrive(&mut self, mut puts: Puts, now: Instant) {
        self.arrived.0 += 1;
        self.arrived.1.append(&mut puts);
        if self.arrived.0 == self.children.len() + usize::from(self.host.is_some()) {
            let (_, puts) = std::mem::take(&mut self.arrived);
            self.report(Report::Arrived(puts), now);
        }
    }
}
