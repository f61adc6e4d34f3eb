//! Sets of CPUs, in the kernel's notation: `0-3,8`.

use std::collections::BTreeSet;
use std::fmt;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Above any CPU's number. It keeps a mistyped range from taking all the memory.
const LIMIT: usize = 1 << 16;

/// A set of CPUs, by the kernel's numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cpus(BTreeSet<usize>);

impl Cpus {
    /// Reads numbers and ranges with `separator` between them. There must be one at least.
    pub fn parse(list: &str, separator: char) -> Option<Self> {
        let mut cpus = BTreeSet::new();
        for item in list.split(separator) {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            cpus.extend((first <= last && last < LIMIT).then_some(first..=last)?);
        }
        Some(Self(cpus))
    }

    /// The calling thread's mask. It is empty on a host with more CPUs than a mask can name.
    pub fn own() -> Self {
        let mask = sched_getaffinity(None).unwrap_or_default();
        (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect()
    }

    /// The CPUs that the calling thread could move to, which its cgroup decides.
    pub(crate) fn permitted() -> Self {
        let own = Self::own();
        // If the kernel refuses, the mask is the answer.
        let _ = Self::from_iter(0..CpuSet::MAX_CPU).bind();
        let permitted = Self::own();
        let _ = own.bind();
        permitted
    }

    /// Binds the calling thread, and so the threads and programs that it starts.
    pub fn bind(&self) -> std::io::Result<()> {
        Ok(sched_setaffinity(None, &self.mask())?)
    }

    /// These CPUs, as the kernel takes them.
    pub fn mask(&self) -> CpuSet {
        let mut mask = CpuSet::new();
        self.0.range(..CpuSet::MAX_CPU).for_each(|&cpu| mask.set(cpu));
        mask
    }
}

impl std::ops::Deref for Cpus {
    type Target = BTreeSet<usize>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl FromIterator<usize> for Cpus {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cpus: Vec<_> = self.iter().copied().collect();
        let runs = cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        out.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}
