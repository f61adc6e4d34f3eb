//! `-bind-to` and `-map-by`.

use crate::Cpus;
use crate::topology::{Group, Level, Topology, union};

/// So many things of a level: `core:2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    level: Level,
    count: usize,
}

impl Span {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, count) = text.split_once(':').unwrap_or((text, "1"));
        let level = match name {
            "hwthread" | "thread" | "pu" => Level::Thread,
            "core" => Level::Core,
            "numa" | "numanode" => Level::Numa,
            "socket" | "package" => Level::Socket,
            "machine" | "board" => Level::Machine,
            _ => match name.strip_suffix("cache").unwrap_or(name).as_bytes() {
                [b'l', depth @ b'1'..=b'5'] | [b'l', depth @ b'1'..=b'5', b'd' | b'i' | b'u'] => {
                    Level::Cache(depth - b'0')
                }
                _ => return None,
            },
        };
        Some(Self { level, count: count.parse::<u16>().ok().filter(|&count| count > 0)?.into() })
    }
}

/// The ranks take the spans of `map` in turn. Each is bound to a span of `bind`: the next one inside its span
/// of `map` if that is larger, and otherwise the one that starts there.
pub fn assign(topology: &Topology, bind: Span, map: Span, ranks: usize) -> Vec<Cpus> {
    let (targets, steps) = (topology.groups(bind.level), topology.groups(map.level));
    // Spans wrap round the machine, and so come back to the first only after this many.
    let turns = (1..=steps.len()).find(|turns| (turns * map.count).is_multiple_of(steps.len())).unwrap_or(1);
    let cpus_of = |rank: usize| {
        let domain = || run(&steps, rank % turns * map.count, map.count);
        let (all, first) = (union(domain()), domain().next().map(|step| step[0]));
        let inside: Vec<Group> =
            targets.iter().filter(|target| target.iter().all(|cpu| all.contains(cpu))).cloned().collect();
        let start =
            |groups: &[Group]| groups.iter().position(|group| first.is_some_and(|cpu| group.contains(&cpu)));
        match start(&inside).filter(|_| inside.len() > bind.count) {
            Some(start) => union(run(&inside, start + rank / turns * bind.count, bind.count)),
            None => union(run(&targets, start(&targets).unwrap_or(0), bind.count)),
        }
    };
    (0..ranks).map(cpus_of).collect()
}

/// `count` groups from `start`, going round at most once.
fn run(groups: &[Group], start: usize, count: usize) -> impl Iterator<Item = &Group> {
    (start..start + count.min(groups.len())).map(|index| &groups[index % groups.len()])
}
