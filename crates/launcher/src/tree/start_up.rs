//! Tells the user, once, what holds up a start-up that takes long.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::message::{Report, Step};
use crate::plan::{HostId, Plan};
use crate::text;

/// How long the agents have to answer a census.
const ANSWER: Duration = Duration::from_secs(1);
/// How many runs of ranks, and how many hosts, a line names.
const MOST_NAMED: usize = 4;

pub enum Outcome {
    TakeCensus,
    Report(String),
}

pub struct StartUp {
    /// `None` once there is nothing more to watch for.
    patience: Option<Duration>,
    /// When the census is due, or else the report.
    due: Option<Instant>,
    /// The step of each rank, during a census.
    census: Option<Vec<Step>>,
}

impl StartUp {
    /// With no `patience`, it does nothing.
    pub fn new(plan: &Plan, patience: Option<Duration>, now: Instant) -> Self {
        Self {
            patience,
            due: patience.filter(|_| plan.is_spread()).map(|patience| now + patience),
            census: None,
        }
    }

    pub fn handle_report(&mut self, report: &Report, plan: &Plan, now: Instant) {
        match (report, &mut self.census) {
            // Until a rank waits for the others, the job may not use MPI at all.
            (Report::Waiting, _) => self.due = self.due.or(self.patience.map(|patience| now + patience)),
            (Report::Census { host, steps }, Some(census)) => {
                plan.layout.ranks_on(*host).zip(steps).for_each(|(rank, step)| census[rank as usize] = *step);
            }
            (Report::Arrived(_) | Report::Exited { .. } | Report::Failed { .. }, _) => {
                *self = Self::new(plan, None, now)
            }
            _ => {}
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    pub fn handle_time(&mut self, plan: &Plan, now: Instant) -> Option<Outcome> {
        self.due.take_if(|due| *due <= now)?;
        let Some(census) = self.census.take() else {
            self.census = Some(vec![Step::Unheard; plan.layout.size() as usize]);
            self.due = Some(now + ANSWER);
            return Some(Outcome::TakeCensus);
        };
        let mut ranks_at = BTreeMap::<Step, Vec<u32>>::new();
        (0..).zip(census).for_each(|(rank, step)| ranks_at.entry(step).or_default().push(rank));
        if !ranks_at.contains_key(&Step::Unheard) && !ranks_at.contains_key(&Step::Waiting) {
            return None;
        }
        let patience = self.patience.take()?;
        let mut report = format!("start-up is not over after {} s; still waiting", patience.as_secs_f64());
        report.extend(
            ranks_at.iter().map(|(&step, ranks)| format!("\n  {:40} {}", describe(step), who(plan, ranks))),
        );
        Some(Outcome::Report(report))
    }
}

fn who(plan: &Plan, ranks: &[u32]) -> String {
    let hosts: BTreeSet<HostId> = ranks.iter().map(|&rank| plan.layout.host_of(rank)).collect();
    let names: Vec<&str> = hosts.iter().take(MOST_NAMED).map(|&host| &*plan.host(host).name).collect();
    let runs = ranks.chunk_by(|rank, next| rank + 1 == *next);
    let named = runs.take(MOST_NAMED).map(<[u32]>::len).sum();
    let more = |rest: usize| if rest == 0 { String::new() } else { format!(" and {rest} more") };
    let (more_ranks, more_hosts) = (more(ranks.len() - named), more(hosts.len() - names.len()));
    format!("{}{more_ranks} ({}{more_hosts})", text::ranks(&ranks[..named]), names.join(", "))
}

fn describe(step: Step) -> &'static str {
    match step {
        Step::Unheard => "no answer from the host:",
        Step::Running => "running, but not yet in MPI_Init:",
        Step::Joined => "in MPI_Init, but not yet at its barrier:",
        Step::Waiting => "waiting for the others in MPI_Init:",
    }
}
