//! The default, and MVAPICH2's policies. `threads` has a count for each rank, and there is a CPU for each thread.

use std::collections::VecDeque;

use crate::Cpus;
use crate::topology::{Group, Level, Topology, union};

/// Shares out the whole machine, in proportion to the ranks' threads.
///
/// A core that a share only touches belongs to it too. Each job thus loads all cores alike, so whenever the ranks
/// of several jobs are no more than the cores, the kernel can give each a core, though no job knows of another.
pub fn spread(topology: &Topology, threads: &[usize]) -> Vec<Cpus> {
    let total = threads.iter().sum();
    let cores = Some(topology.groups(Level::Core)).filter(|cores| cores.len() >= total);
    let units = cores.unwrap_or_else(|| topology.groups(Level::Thread));
    let mut before = 0;
    let share = |count: &usize| {
        let start = before * units.len() / total;
        before += count;
        union(&units[start..(before * units.len()).div_ceil(total)])
    };
    threads.iter().map(share).collect()
}

/// The ranks take the things of level `turns` in turn, and there the next `unit` for each thread.
pub fn deal(topology: &Topology, turns: Level, unit: Level, threads: &[usize]) -> Vec<Cpus> {
    let mut units = topology.groups(unit);
    if units.len() < threads.iter().sum() {
        // Every core gets a thread before any gets two.
        let deepest = units.iter().map(Vec::len).max().unwrap_or_default();
        let nth = |depth| units.iter().filter_map(move |core: &Group| core.get(depth).map(|&cpu| vec![cpu]));
        units = (0..deepest).flat_map(nth).collect();
    }
    let free_in = |domain: &Group| units.iter().filter(|unit| domain.contains(&unit[0])).collect();
    let mut free: Vec<VecDeque<&Group>> = topology.groups(turns).iter().map(free_in).collect();
    let domains = free.len();
    let mut next = |rank: usize| (rank..rank + domains).find_map(|turn| free[turn % domains].pop_front());
    threads.iter().enumerate().map(|(rank, &count)| union((0..count).filter_map(|_| next(rank)))).collect()
}

/// Widens each rank's CPUs to the things of `level` that they are in.
pub fn widen(topology: &Topology, level: Level, ranks: &[Cpus]) -> Vec<Cpus> {
    let groups = topology.groups(level);
    let around =
        |cpus: &Cpus| union(groups.iter().filter(|group| group.iter().any(|cpu| cpus.contains(cpu))));
    ranks.iter().map(around).collect()
}
