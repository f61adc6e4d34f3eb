//! The tables: which rows they hold, how they are sampled, and what Candor must reach.

use std::time::Duration;

/// One thing to time.
#[derive(Clone, Copy)]
pub struct Row {
    /// The name by which `bench/rows` knows it.
    pub name: &'static str,
    /// How many times faster than the best peer Candor must be.
    pub target: f64,
    /// The row that does the same work with no MPI.
    pub floor: Option<&'static str>,
}

const fn row(name: &'static str) -> Row {
    Row { name, target: 1.0, floor: None }
}

impl Row {
    const fn target(self, target: f64) -> Self {
        Self { target, ..self }
    }

    const fn floor(self, floor: &'static str) -> Self {
        Self { floor: Some(floor), ..self }
    }
}

/// How a table's jobs yield samples.
#[derive(Clone, Copy)]
pub enum Timing {
    /// `bench/rows` takes up to `samples` of each row, each about `length` long.
    Rows { samples: u32, length: Duration },
    /// A run of `bench/job.c`, from launch to exit, is one sample.
    WholeJob,
}

/// What carries a table's messages.
#[derive(Clone, Copy)]
pub enum Medium {
    Memory,
    /// TCP on loopback, as if each rank had a host of its own.
    Tcp,
    /// TCP between hosts that are namespaces, with two ranks each, started over ssh.
    Hosts,
}

/// Rows that run in the same jobs.
#[derive(Clone)]
pub struct Table {
    /// What `--tables` matches.
    pub name: &'static str,
    pub title: &'static str,
    pub ranks: u32,
    /// How many jobs each MPI runs in a round.
    pub passes: usize,
    pub timing: Timing,
    pub medium: Medium,
    /// Whether Candor is compared with a build of itself that has no diagnosis, and not with the peers.
    pub weighs_diagnosis: bool,
    pub rows: Vec<Row>,
}

const TWO_RANKS: &[Row] = &[
    row("pingpong:8").target(1.5).floor("floor-pingpong"),
    row("pingpong:1024").floor("floor-copy:1024"),
    row("pingpong:16384").floor("floor-copy:16384"),
    row("pingpong:262144").floor("floor-copy:262144"),
    row("pingpong:4194304").floor("floor-copy:4194304"),
    row("stream:8").target(2.0),
    row("stream:4096"),
    row("stream:131072"),
    row("posted:2048"),
    row("vector:262144"),
    row("face:128"),
    row("barrier").target(1.5).floor("floor-exchange"),
    row("allreduce:8").target(1.5).floor("floor-exchange"),
    row("allreduce:8192"),
    row("allreduce:1048576"),
    row("iallreduce:8").floor("floor-exchange"),
    row("allreduce-init:8").floor("floor-exchange"),
    row("bcast:1048576"),
    row("alltoall:65536"),
    row("dup"),
    row("split"),
    row("write-all:128").target(2.0),
];

const TCP: &[Row] = &[
    row("pingpong:8").floor("floor-tcp:8"),
    row("pingpong:16384").floor("floor-tcp:16384"),
    row("pingpong:1048576").floor("floor-tcp:1048576"),
    row("stream:8").target(10.0),
    row("stream:4096"),
    row("allreduce:8").floor("floor-tcp-exchange:8"),
];

const ONE_SIDED: &[Row] = &[
    row("put-allocated:8").target(2.0),
    row("put-created:8").target(2.0).floor("floor-round-trip"),
    row("fetch-add-allocated").target(2.0),
    row("fetch-add-created").target(2.0).floor("floor-round-trip"),
    row("accumulate-allocated:65536"),
];

/// The slowest row is last, so that a job that runs out of time has done the others.
const CROWDED: &[Row] = &[
    row("ring:1024"),
    row("barrier"),
    row("allreduce:8"),
    row("bcast:65536"),
    row("alltoall:1024"),
    row("allreduce:262144"),
];

/// Every table, in the order of the report.
pub fn tables() -> Vec<Table> {
    let timed = |samples, milliseconds| Timing::Rows { samples, length: Duration::from_millis(milliseconds) };
    let table = |name, title, ranks, passes, timing, rows: &[Row]| Table {
        name,
        title,
        ranks,
        passes,
        timing,
        medium: Medium::Memory,
        weighs_diagnosis: false,
        rows: rows.to_vec(),
    };
    let job = &[row("job").target(10.0)];
    vec![
        // Many short jobs, so that every MPI meets each placement of the cores.
        table("two", "Two ranks", 2, 4, timed(4, 3), TWO_RANKS),
        table("windows", "One-sided, two ranks", 2, 4, timed(4, 3), ONE_SIDED),
        Table { medium: Medium::Tcp, ..table("tcp", "Two ranks over TCP", 2, 3, timed(4, 5), TCP) },
        Table {
            weighs_diagnosis: true,
            ..table(
                "diagnosis",
                "The cost of diagnosis",
                2,
                40,
                timed(4, 3),
                &[row("pingpong:8").target(0.98)],
            )
        },
        table("crowded-8", "8 ranks on two cores", 8, 1, timed(5, 20), CROWDED),
        table("crowded-32", "32 ranks on two cores", 32, 1, timed(5, 20), CROWDED),
        table("job-2", "A whole job of 2 ranks", 2, 2, Timing::WholeJob, job),
        table("job-64", "A whole job of 64 ranks", 64, 1, Timing::WholeJob, job),
        Table {
            medium: Medium::Hosts,
            ..table("hosts-32", "A whole job on 32 hosts", 64, 1, Timing::WholeJob, &[row("job").target(5.0)])
        },
    ]
}
