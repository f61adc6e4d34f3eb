//! A node's part in diagnosis: it carries what the hubs say, and lets the judge look before a signal ends the ranks.

use std::time::Instant;

use candor_diagnose::{self as diagnose, Testimony};
use candor_watch::Event;

use super::{Action, Node};
use crate::message::{Order, Report};
use crate::signals;

/// Something for an agent's hub to do.
#[derive(Debug)]
pub enum Duty {
    Hear(u32, Testimony),
    Obey(diagnose::Order),
    /// Report where the ranks are, since this is ending the job.
    Interrupt(String),
    /// The job is ending for a cause that the launcher reports.
    Adjourn,
}

/// How far the root has come with the picture of a job that is told to end.
#[derive(Default)]
pub enum LastLook {
    /// The ranks are not past `MPI_Init`, so there is nothing to see.
    #[default]
    Early,
    Possible,
    /// This order waits for it, and so do all later ones.
    Awaited(Order),
    Over,
}

impl Node {
    /// Takes what this agent's hub says.
    pub fn handle_hub(&mut self, event: Event, now: Instant) {
        match event {
            Event::Up(rank, testimony) => self.report(Report::Watch(rank, testimony), now),
            Event::Say(report) => self.actions.push_back(Action::Say(report)),
            Event::Down(order) => {
                self.obey(&Order::Watch(order), now);
                if let (diagnose::Order::Heard, LastLook::Awaited(signal)) = (order, &self.last_look) {
                    let signal = signal.clone();
                    self.last_look = LastLook::Over;
                    self.obey(&signal, now);
                }
            }
        }
    }

    /// Carries out the supervisor's next order, and says whether there was one that need not wait.
    pub(super) fn take_order(&mut self, now: Instant) -> Option<()> {
        let supervisor =
            self.supervisor.as_mut().filter(|_| !matches!(self.last_look, LastLook::Awaited(_)))?;
        let order = supervisor.poll()?;
        match (&order, &self.last_look) {
            (Order::Release(_), LastLook::Early) => self.last_look = LastLook::Possible,
            (Order::Signal { spare_finalized: true, .. }, _) => {
                self.actions.push_back(Action::Watch(Duty::Adjourn))
            }
            (&Order::Signal { signal, .. }, LastLook::Possible) if supervisor.was_told_to_end() => {
                let cause = match supervisor.is_out_of_time() {
                    true => "the job's time is up".into(),
                    false => format!("the job received {}", signals::describe(signal)),
                };
                self.actions.push_back(Action::Watch(Duty::Interrupt(cause)));
                self.last_look = LastLook::Awaited(order);
                return Some(());
            }
            _ => {}
        }
        self.obey(&order, now);
        Some(())
    }
}
