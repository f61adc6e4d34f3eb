//! Which host each rank of a job is on.

mod text;

use std::collections::HashMap;
use std::ops::Range;

/// The key under which a launcher gives the layout.
pub(crate) const KEY: &str = "PMI_process_mapping";

/// The hosts of a job's ranks, in constant memory for any regular placement.
///
/// Hosts are numbered from 0 in the order of their lowest ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    size: u32,
    hosts: u32,
    /// They place the first `period` ranks, and repeat for the rest.
    blocks: Vec<Block>,
    period: u32,
}

/// Consecutive ranks on consecutive hosts, equally many on each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Block {
    first_rank: u32,
    first_host: u32,
    hosts: u32,
    ranks_per_host: u32,
}

impl Block {
    fn ranks_on(&self, host: u32) -> Option<Range<u32>> {
        let index = host.checked_sub(self.first_host).filter(|&index| index < self.hosts)?;
        let first = self.first_rank + index * self.ranks_per_host;
        Some(first..first + self.ranks_per_host)
    }
}

impl Layout {
    /// A job of `size` ranks that share a host.
    pub fn one_host(size: u32) -> Self {
        let block = Block { first_rank: 0, first_host: 0, hosts: 1, ranks_per_host: size };
        Self { size, hosts: 1, blocks: vec![block], period: size }
    }

    /// The layout in which each rank, in order, is on the host that `hosts` names. There is at least one.
    pub fn from_hosts<H: Eq + std::hash::Hash>(hosts: impl IntoIterator<Item = H>) -> Self {
        let mut numbers = HashMap::new();
        let number = |host| {
            let next = numbers.len() as u32;
            *numbers.entry(host).or_insert(next)
        };
        let hosts: Vec<u32> = hosts.into_iter().map(number).collect();
        if numbers.len() == 1 {
            return Self::one_host(hosts.len() as u32);
        }
        let mut blocks: Vec<Block> = Vec::new();
        let mut period = 0;
        for run in hosts[..shortest_period(&hosts)].chunk_by(|a, b| a == b) {
            let (host, ranks) = (run[0], run.len() as u32);
            match blocks.last_mut() {
                Some(last) if (last.first_host + last.hosts, last.ranks_per_host) == (host, ranks) => {
                    last.hosts += 1;
                }
                _ => blocks.push(Block {
                    first_rank: period,
                    first_host: host,
                    hosts: 1,
                    ranks_per_host: ranks,
                }),
            }
            period += ranks;
        }
        Self { size: hosts.len() as u32, hosts: numbers.len() as u32, blocks, period }
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The number of hosts.
    pub fn hosts(&self) -> u32 {
        self.hosts
    }

    /// The host of `rank`.
    pub fn host_of(&self, rank: u32) -> u32 {
        let rank = rank % self.period;
        let block = &self.blocks[self.blocks.partition_point(|block| block.first_rank <= rank) - 1];
        block.first_host + (rank - block.first_rank) / block.ranks_per_host
    }

    /// How many lower ranks share the host of `rank`.
    pub fn local_rank(&self, rank: u32) -> u32 {
        self.count_below(rank, self.host_of(rank))
    }

    /// How many ranks `host` has.
    pub fn count_on(&self, host: u32) -> u32 {
        self.count_below(self.size, host)
    }

    /// The ranks of `host`, in ascending order.
    pub fn ranks_on(&self, host: u32) -> impl Iterator<Item = u32> + Clone {
        let (period, first): (_, Vec<_>) = (self.period, self.runs_on(host).flatten().collect());
        let each = first.len() as u32;
        (0..self.count_on(host)).map(move |place| place / each * period + first[(place % each) as usize])
    }

    /// The ranks of `host` in the first period.
    fn runs_on(&self, host: u32) -> impl Iterator<Item = Range<u32>> + Clone {
        self.blocks.iter().filter_map(move |block| block.ranks_on(host))
    }

    fn count_below(&self, end: u32, host: u32) -> u32 {
        let (periods, rest) = (end / self.period, end % self.period);
        let count =
            |run: Range<u32>| periods * (run.end - run.start) + rest.clamp(run.start, run.end) - run.start;
        self.runs_on(host).map(count).sum()
    }
}

/// The length of the shortest start of `items` that gives them all when repeated, by Knuth, Morris and Pratt.
fn shortest_period(items: &[u32]) -> usize {
    let mut borders = vec![0; items.len()];
    let mut border = 0;
    for (index, item) in items.iter().enumerate().skip(1) {
        while border > 0 && *item != items[border] {
            border = borders[border - 1];
        }
        border += usize::from(*item == items[border]);
        borders[index] = border;
    }
    items.len() - border
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_placement_is_kept() {
        for size in 1..=7 {
            for digits in 0..3u32.pow(size) {
                let names: Vec<u32> = (0..size).map(|rank| digits / 3u32.pow(rank) % 3).collect();
                let layout = Layout::from_hosts(&names);
                assert_eq!(Layout::parse(&layout.to_string(), size).as_ref(), Some(&layout));
                assert_eq!((0..layout.hosts()).map(|host| layout.count_on(host)).sum::<u32>(), size);
                for rank in 0..size {
                    let neighbours = (0..size).filter(|&other| names[other as usize] == names[rank as usize]);
                    assert!(layout.ranks_on(layout.host_of(rank)).eq(neighbours.clone()), "{names:?}");
                    assert_eq!(neighbours.clone().nth(layout.local_rank(rank) as usize), Some(rank));
                }
            }
        }
    }

    #[test]
    fn a_huge_regular_job_takes_one_block() {
        let layout = Layout::from_hosts((0..100_001).map(|rank| rank / 4 % 1000));
        assert_eq!(layout.to_string(), "(vector,(0,1000,4))");
        assert_eq!((layout.host_of(100_000), layout.count_on(0), layout.count_on(1)), (0, 101, 100));
    }
}
