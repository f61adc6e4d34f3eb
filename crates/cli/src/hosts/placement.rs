//! Which host each rank runs on.

use std::collections::HashMap;
use std::iter::repeat_n;

use anyhow::{Result, ensure};
use candor_launcher::Host;

use super::Entry;

/// Keeps a mistyped count from taking all the memory.
const MOST_RANKS: usize = 1 << 24;

/// The hosts of a job, and the ranks that they have been given so far.
#[derive(Default)]
pub struct Placement {
    hosts: Vec<Host>,
    by_name: HashMap<String, usize>,
    ranks: usize,
}

/// An endless round of a host list's slots.
pub struct Walk {
    hosts: Box<dyn Iterator<Item = usize>>,
    /// How many slots one round has.
    pub slots: usize,
}

impl Placement {
    /// Starts a round of `entries` that fills each in turn or, `by_host`, takes one slot from each in turn.
    pub fn walk(&mut self, entries: &[Entry], by_host: bool) -> Result<Walk> {
        let turns: Vec<_> = entries.iter().map(|entry| (self.add(entry), entry.slots)).collect();
        let slots = turns.iter().map(|(_, slots)| slots).sum();
        ensure!(slots > 0, "no host is left to run on");
        if !by_host {
            let round = turns.into_iter().flat_map(|(host, slots)| repeat_n(host, slots));
            return Ok(Walk { hosts: Box::new(round.cycle()), slots });
        }
        let deepest = turns.iter().map(|(_, slots)| *slots).max().unwrap_or_default();
        let round = (0..deepest).flat_map(move |depth| {
            turns.iter().filter(|(_, slots)| *slots > depth).map(|(host, _)| *host).collect::<Vec<_>>()
        });
        Ok(Walk { hosts: Box::new(round.cycle()), slots })
    }

    /// A name that comes again is the same host.
    fn add(&mut self, entry: &Entry) -> usize {
        let index = *self.by_name.entry(entry.name.clone()).or_insert_with(|| {
            self.hosts.push(Host { name: entry.name.clone(), ..Host::default() });
            self.hosts.len() - 1
        });
        let host = &mut self.hosts[index];
        host.slots += entry.slots;
        host.user = host.user.take().or_else(|| entry.user.clone());
        host.environment.extend(entry.binding.iter().map(|what| ("CANDOR_BIND_TO".into(), what.into())));
        index
    }

    /// Gives the next `count` ranks the next slots of `walk`.
    pub fn place(&mut self, walk: &mut Walk, count: usize) -> Result<()> {
        let ranks = self.ranks..self.ranks.saturating_add(count);
        ensure!(ranks.end <= MOST_RANKS, "the job has {} ranks, but the limit is {MOST_RANKS}", ranks.end);
        self.ranks = ranks.end;
        ranks.zip(&mut walk.hosts).for_each(|(rank, host)| self.hosts[host].ranks.push(rank));
        Ok(())
    }

    pub fn into_hosts(self) -> Vec<Host> {
        self.hosts
    }
}
