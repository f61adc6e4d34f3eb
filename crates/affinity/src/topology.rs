//! Which CPUs share a core, a cache, a NUMA node or a socket.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::Cpus;

/// A kind of thing that CPUs share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the usual ones, and a cache has its depth")]
pub enum Level {
    Thread,
    Core,
    Cache(u8),
    Numa,
    Socket,
    Machine,
}

/// The CPUs of one core, cache or the like, with those that share the most next to each other.
pub type Group = Vec<usize>;

/// A host, as far as a job may use it.
pub struct Machine {
    /// Where sysfs is mounted.
    pub sysfs: PathBuf,
    /// The inherited mask. Only a list of CPU numbers leads outside it.
    pub allowed: Cpus,
    /// Finds the CPUs that such a list may name.
    pub permitted: fn() -> Cpus,
}

impl Machine {
    /// This host, within the calling thread's mask.
    pub fn own() -> Self {
        Self { sysfs: "/sys".into(), allowed: Cpus::own(), permitted: Cpus::permitted }
    }

    /// For each allowed CPU, the first allowed CPU that shares `level` with it. Where sysfs does not say,
    /// CPUs share no core, and share everything above one.
    fn leaders(&self, level: Level) -> HashMap<usize, usize> {
        let of_cpu = |cpu| self.sysfs.join(format!("devices/system/cpu/cpu{cpu}"));
        let nodes = if level == Level::Numa { self.numa_nodes() } else { Vec::new() };
        let mut leaders = HashMap::new();
        for &cpu in self.allowed.iter() {
            if leaders.contains_key(&cpu) {
                continue;
            }
            let core =
                || read_list(&of_cpu(cpu).join("topology/thread_siblings_list")).or(Some(Cpus::default()));
            let sharers = match level {
                Level::Thread => Some(Cpus::default()),
                Level::Core => core(),
                Level::Cache(depth @ ..3) => cache(&of_cpu(cpu), depth).or_else(core),
                Level::Cache(depth) => cache(&of_cpu(cpu), depth),
                Level::Numa => nodes.iter().find(|node| node.contains(&cpu)).cloned(),
                Level::Socket => read_list(&of_cpu(cpu).join("topology/core_siblings_list")),
                Level::Machine => None,
            };
            for &sharer in sharers.as_ref().unwrap_or(&self.allowed).iter().chain([&cpu]) {
                leaders.entry(sharer).or_insert(cpu);
            }
        }
        leaders
    }

    /// The first CPU of the one thing of `level` that holds all the allowed CPUs, if one does.
    pub fn enclosing(&self, level: Level) -> Option<usize> {
        let leaders = self.leaders(level);
        (leaders.values().min() == leaders.values().max()).then(|| leaders.into_keys().min())?
    }

    fn numa_nodes(&self) -> Vec<Cpus> {
        let entries = fs::read_dir(self.sysfs.join("devices/system/node")).into_iter().flatten().flatten();
        let nodes = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"node"));
        nodes.filter_map(|node| read_list(&node.path().join("cpulist"))).collect()
    }
}

fn read_list(path: &Path) -> Option<Cpus> {
    // Some kernels put a NUL after the newline.
    Cpus::parse(fs::read_to_string(path).ok()?.lines().next()?, ',')
}

/// The CPUs that share a CPU's cache of the given depth.
fn cache(cpu: &Path, depth: u8) -> Option<Cpus> {
    // The caches are listed outwards, and the first level usually has two.
    let likely_first = [depth, depth - 1].map(|index| cpu.join(format!("cache/index{index}")));
    let is_it = |cache: &PathBuf| {
        fs::read_to_string(cache.join("level")).is_ok_and(|level| level.trim().parse() == Ok(depth))
    };
    read_list(&likely_first.into_iter().find(is_it)?.join("shared_cpu_list"))
}

/// A machine's allowed CPUs, ordered so that what they share is contiguous.
pub struct Topology<'a> {
    machine: &'a Machine,
    order: Vec<usize>,
    leaders: [(Level, HashMap<usize, usize>); 4],
}

impl<'a> Topology<'a> {
    pub fn read(machine: &'a Machine) -> Self {
        let levels = [Level::Socket, Level::Numa, Level::Cache(3), Level::Core];
        let leaders = levels.map(|level| (level, machine.leaders(level)));
        let mut order: Vec<usize> = machine.allowed.iter().copied().collect();
        order.sort_by_cached_key(|cpu| leaders.each_ref().map(|(_, leaders)| leaders[cpu]));
        Self { machine, order, leaders }
    }

    /// The things of one level, in order.
    pub fn groups(&self, level: Level) -> Vec<Group> {
        let known = self.leaders.iter().find(|(known, _)| *known == level);
        let leaders = known.map_or_else(|| self.machine.leaders(level), |(_, leaders)| leaders.clone());
        let (mut groups, mut places) = (Vec::new(), HashMap::new());
        for cpu in &self.order {
            let place = *places.entry(leaders[cpu]).or_insert(groups.len());
            groups.resize(groups.len().max(place + 1), Group::new());
            groups[place].push(*cpu);
        }
        groups
    }
}

/// All CPUs of `groups`.
pub fn union<'a>(groups: impl IntoIterator<Item = &'a Group>) -> Cpus {
    groups.into_iter().flatten().copied().collect()
}
