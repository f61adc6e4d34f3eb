//! `cargo xtask bench`: the same programs on Candor and its peers, in one run. See docs/performance.md.

mod bed;
mod job;
mod measure;
mod mpis;
mod options;
mod report;
mod rows;
mod stats;
mod verdict;

use std::env;
use std::ffi::OsString;

use anyhow::{Result, bail, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use options::Options;

/// Prints each table as it finishes. Fails if a job on Candor does, but not for a missed target.
pub fn main(words: &[OsString]) -> Result<()> {
    let options = Options::parse(words)?;
    let mut mpis = Vec::new();
    for mpi in options.mpis {
        match mpi.build() {
            Ok(built) => mpis.push(built),
            Err(error) if mpi.is_candor() => return Err(error),
            Err(error) => println!("{} is left out: {error:#}.\n", mpi.title),
        }
    }
    ensure!(!mpis.is_empty(), "there is no MPI to run");
    for (name, value) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CANDOR_")) {
        println!("Candor is not on its defaults: {}={}\n", name.display(), value.display());
    }

    let mut own_builds = Vec::new();
    if options.tables.iter().any(|table| table.weighs_diagnosis) {
        own_builds = vec![mpis::CANDOR.build()?, mpis::UNDIAGNOSED.build()?];
    }

    let cpus = keep_two_cpus()?;
    let mut candor_failed = false;
    for table in &options.tables {
        if matches!(table.medium, rows::Medium::Hosts) && !bed::is_available() {
            println!("The table {} is left out: it needs root and sshd.\n", table.name);
            continue;
        }
        let rivals = if table.weighs_diagnosis { &own_builds } else { &mpis };
        let able: Vec<_> = rivals.iter().filter(|built| built.mpi.tuning(table.medium).is_some()).collect();
        let columns = measure::measure(table, &able, options.rounds, cpus);
        print!("{}", report::report(table, &columns));
        candor_failed |= columns.iter().any(|column| column.mpi.is_candor() && column.failure.is_some());
    }
    ensure!(!candor_failed, "a job failed on Candor");
    Ok(())
}

/// Confines this process, and so its jobs, to the first two CPUs that it may use.
fn keep_two_cpus() -> Result<[usize; 2]> {
    let allowed = sched_getaffinity(None)?;
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let (Some(first), Some(second)) = (cpus.next(), cpus.next()) else {
        bail!("the benchmarks need two CPUs")
    };
    let mut kept = CpuSet::new();
    kept.set(first);
    kept.set(second);
    sched_setaffinity(None, &kept)?;
    Ok([first, second])
}
