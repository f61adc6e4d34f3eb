//! All that `mpiexec`'s options say, and how that becomes a job with its ranks placed.

use std::cmp::Reverse;
use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use candor_launcher::{Inherit, Job, Method, Program};

use crate::hosts::batch::{self, System};
use crate::hosts::{self, Entry, Placement};
use crate::launch::Launcher;
use crate::variable;

/// What to print in place of running a job.
#[derive(Clone, Copy)]
pub enum Answer {
    Help,
    Version,
}

#[derive(Clone, Copy)]
pub enum Universe {
    /// The slots of all hosts.
    System,
    Size(usize),
}

#[derive(Clone, Copy)]
pub enum Order {
    Ascending,
    Descending,
}

/// Which batch system is asked for hosts.
#[derive(Clone, Copy, Default)]
pub enum Batch {
    #[default]
    Any,
    Only(System),
    None,
}

#[derive(Default)]
pub struct Plan {
    /// Without its programs and hosts.
    pub job: Job,
    pub groups: Vec<Group>,
    /// The program whose options are being read.
    pub group: Group,
    /// The hosts of the programs that have none of their own.
    pub hosts: Vec<Entry>,
    pub inherit: Inherit,
    pub batch: Batch,
    pub per_host: Option<usize>,
    pub by_host: bool,
    /// Whether `-map-by` had a `PE=`.
    pub has_cores_per_rank: bool,
    pub order: Option<Order>,
    pub skips_own_host: bool,
    pub universe: Option<Universe>,
    pub launcher: Option<Launcher>,
    pub forwards_x: bool,
    pub config_file: Option<OsString>,
    pub answer: Option<Answer>,
}

/// A program and the options before it. A count of 0 stands for one rank on each slot.
#[derive(Default)]
pub struct Group {
    pub program: Program,
    pub inherit: Option<Inherit>,
    pub hosts: Vec<Entry>,
    /// How many words of the command are taken as they are.
    pub literal_words: usize,
}

impl Plan {
    /// Gives every rank a variable.
    pub fn export(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Result<()> {
        self.job.environment.push((name.into(), value.into()));
        Ok(())
    }

    /// The job, and the launcher if one was chosen.
    pub fn into_job(mut self) -> Result<(Job, Option<Launcher>)> {
        let listed = self.listed_hosts()?;
        let is_local = listed.is_none() && self.groups.iter().all(|group| group.hosts.is_empty());
        let listed = listed.unwrap_or_else(|| vec![Entry::new(hosts::own_name(), 1)]);
        let (mut placement, mut common) = (Placement::default(), None);
        for Group { mut program, inherit, hosts, .. } in std::mem::take(&mut self.groups) {
            let mut own = None;
            let (walk, entries) = if hosts.is_empty() { (&mut common, &listed) } else { (&mut own, &hosts) };
            let walk = match walk {
                Some(walk) => walk,
                None => walk.insert(placement.walk(&self.arrange(entries), self.by_host)?),
            };
            if program.ranks == 0 {
                program.ranks = walk.slots;
            }
            placement.place(walk, program.ranks)?;
            program.inherit = inherit.unwrap_or_else(|| self.inherit.clone());
            self.job.programs.push(program);
        }
        if self.forwards_x && matches!(self.launcher, None | Some((Method::Ssh, _))) {
            self.launcher = Some((Method::Ssh, &["ssh", "-X"]));
        }
        let hosts = placement.into_hosts();
        self.job.universe = self.universe.map(|universe| match universe {
            Universe::System => hosts.iter().map(|host| host.slots).sum(),
            Universe::Size(size) => size,
        });
        Ok((Job { hosts: if is_local { Vec::new() } else { hosts }, ..self.job }, self.launcher))
    }

    fn listed_hosts(&mut self) -> Result<Option<Vec<Entry>>> {
        if !self.hosts.is_empty() || self.groups.iter().all(|group| !group.hosts.is_empty()) {
            return Ok(Some(std::mem::take(&mut self.hosts)));
        }
        if let Some(path) = variable("HYDRA_HOST_FILE") {
            return hosts::from_file(path).map(Some).context("HYDRA_HOST_FILE");
        }
        match self.batch {
            Batch::Any => batch::hosts(None),
            Batch::None => Ok(None),
            Batch::Only(system) => {
                let hosts = batch::hosts(Some(system))?;
                ensure!(hosts.is_some(), "-rmk names a batch system that has given this job no hosts");
                Ok(hosts)
            }
        }
    }

    /// As in Hydra, neighbouring entries of one name become one, and then `-ppn` replaces the counts.
    fn arrange(&self, entries: &[Entry]) -> Vec<Entry> {
        let mut entries = entries.to_vec();
        entries.dedup_by(|next, first| {
            let is_same =
                (&next.name, &next.user, &next.binding) == (&first.name, &first.user, &first.binding);
            first.slots += if is_same { next.slots } else { 0 };
            is_same
        });
        if self.skips_own_host {
            let own = hosts::own_name();
            entries.retain(|entry| !candor_launcher::is_own_host(&entry.name, &own));
        }
        if let Some(slots) = self.per_host {
            entries.iter_mut().for_each(|entry| entry.slots = slots);
        }
        match self.order {
            Some(Order::Ascending) => entries.sort_by_key(|entry| entry.slots),
            Some(Order::Descending) => entries.sort_by_key(|entry| Reverse(entry.slots)),
            None => {}
        }
        entries
    }
}
