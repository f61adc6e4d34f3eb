//! The tables: which rows they hold, how they are sampled, and what Candor must reach.

mod survey;
mod targets;

use std::time::Duration;

/// One thing to measure.
#[derive(Clone)]
pub struct Row {
    /// The word by which the harness knows it: a kind, perhaps a `:SIZE`, perhaps a `+BUFFERS`.
    pub name: String,
    /// How many times better than the best peer Candor must be.
    pub target: f64,
    /// Rows that do the same work with no MPI. The quickest is the floor.
    pub floors: Vec<String>,
}

impl Row {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), target: 1.0, floors: Vec::new() }
    }

    pub fn kind(&self) -> &str {
        self.name.split([':', '+']).next().unwrap_or_default()
    }

    /// Zero if it takes none.
    pub fn size(&self) -> usize {
        self.name.split([':', '+']).nth(1).and_then(|size| size.parse().ok()).unwrap_or(0)
    }
}

/// How a table's jobs yield samples.
#[derive(Clone, Copy, PartialEq)]
pub enum Sampling {
    /// A job stays for all rows, and takes up to `samples` of each, each about `length` long.
    Steps { samples: u32, length: Duration },
    /// Each row has a job of its own, which prints how much memory it has.
    Memory,
    /// Each row is a program, which is timed from launch to exit.
    WholeJob,
}

impl Sampling {
    fn steps(samples: u32, microseconds: u64) -> Self {
        Self::Steps { samples, length: Duration::from_micros(microseconds) }
    }
}

/// What carries a table's messages.
#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Memory,
    /// TCP on loopback, as if each rank had a host of its own.
    Tcp,
    /// TCP between hosts that are namespaces, with two ranks each, started over ssh.
    Hosts,
}

/// How a table's programs reach MPI.
#[derive(Clone, Copy, PartialEq)]
pub enum Interface {
    C,
    StandardAbi,
    UseMpi,
    UseMpiF08,
    Mpi4py,
    /// As others built them for MPICH.
    Prebuilt,
}

/// What a table is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Each row's verdict, and the least geometric mean of their ratios.
    Targets { mean: f64 },
    /// Comparing Candor with a build of itself that has no diagnosis, and not with the peers.
    Diagnosis,
    /// Finding rows that are slower than on a peer.
    Survey,
    /// Drawing.
    Plot,
}

/// Rows that run in the same jobs.
#[derive(Clone)]
pub struct Table {
    /// What `--tables` matches.
    pub name: &'static str,
    pub title: &'static str,
    pub purpose: Purpose,
    pub ranks: u32,
    pub medium: Medium,
    pub interface: Interface,
    pub thread_multiple: bool,
    /// How often a round goes through the rows.
    pub passes: usize,
    pub sampling: Sampling,
    pub rows: Vec<Row>,
}

impl Table {
    fn new(name: &'static str, title: &'static str, ranks: u32, sampling: Sampling, rows: Vec<Row>) -> Self {
        Self {
            name,
            title,
            purpose: Purpose::Targets { mean: 1.0 },
            ranks,
            medium: Medium::Memory,
            interface: Interface::C,
            thread_multiple: false,
            passes: 1,
            sampling,
            rows,
        }
    }

    /// Whether its ranks outnumber the two CPUs.
    pub fn is_crowded(&self) -> bool {
        self.ranks > 2
    }
}

/// Every table, in the order of the report.
pub fn all() -> Vec<Table> {
    [targets::tables(), survey::tables()].concat()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_name_holds_a_kind_and_a_size() {
        let parts = |name| (Row::new(name).kind().to_owned(), Row::new(name).size());
        assert_eq!(parts("ring-replace:33+alloc-mem"), ("ring-replace".into(), 33));
        assert_eq!(parts("barrier"), ("barrier".into(), 0));
    }

    #[test]
    fn no_table_repeats_a_row() {
        for table in all() {
            let mut seen = HashSet::new();
            for row in &table.rows {
                assert!(seen.insert(&row.name), "{} has {} twice", table.name, row.name);
            }
        }
    }
}
