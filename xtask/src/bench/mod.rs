//! `cargo xtask bench`: the same programs on Candor and its peers, in one run. See docs/performance.md.

mod applications;
mod bed;
mod field;
mod installed;
mod job;
mod markdown;
mod measure;
mod mpis;
mod options;
mod plot;
mod report;
mod session;
mod stats;
mod survey;
mod tables;
mod verdict;

use std::ffi::OsString;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use applications::HPL_VARIABLE;
use field::Field;
use installed::{Installed, bench_folder};
use options::Options;
use survey::Survey;
use tables::{Medium, Purpose, Table};
use verdict::CONVINCING_ROUNDS;

use crate::install::stage;

/// A survey of up to so many rows prints them all.
const FEW_ROWS: usize = 40;

/// Prints each table as it finishes. Fails if a job on Candor does, but not for a missed target.
pub fn main(words: &[OsString]) -> Result<()> {
    let mut options = Options::parse(words)?;
    leave_out_the_impossible(&mut options.tables);
    let mpis = install(&options)?;
    let entrants: Vec<_> =
        options.tables.iter().map(|table| entrants(table, &mpis)).collect::<Result<_>>()?;
    if options.build_only {
        return Ok(());
    }
    for (name, value) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CANDOR_") && name != HPL_VARIABLE {
            println!("Candor is not on its defaults: {}={}\n", name.display(), value.display());
        }
    }

    let cpus = keep_two_cpus()?;
    let (mut surveys, mut spinners, mut candor_failed) = (Vec::new(), Vec::new(), false);
    for (table, entrants) in options.tables.iter().zip(entrants).filter(|(_, entrants)| !entrants.is_empty())
    {
        let mut field = Field::new(table, &entrants, cpus);
        field.drop_spinners(&mut spinners);
        surveys.extend(run(table, &mut field, &options)?);
        field.notes.iter().for_each(|note| println!("{}: {note}\n", table.name));
        candor_failed |= field.candor_failed;
    }
    if !surveys.is_empty() {
        print!("{}", survey::summary(&surveys));
    }
    ensure!(!candor_failed, "a job failed on Candor");
    Ok(())
}

/// Measures and reports one table. A survey is returned for the summary.
fn run(table: &Table, field: &mut Field, options: &Options) -> Result<Option<Survey>> {
    if table.purpose == Purpose::Survey {
        ensure!(field.mpis().first().is_some_and(|mpi| mpi.is_candor()), "the survey needs Candor");
        let start = Instant::now();
        let survey = Survey::take(table, field, options.rounds.unwrap_or(1));
        if table.rows.len() <= FEW_ROWS && options.tables.len() == 1 {
            println!("{}", survey.full());
        }
        let file = bench_folder()?.join(table.name).with_extension("md");
        fs::write(&file, survey.full())?;
        eprintln!(
            "{}: {} rows in {:.1?}, see {}",
            table.name,
            table.rows.len(),
            start.elapsed(),
            file.display()
        );
        return Ok(Some(survey));
    }
    let columns = measure::measure(table, field, options.rounds.unwrap_or(CONVINCING_ROUNDS));
    if table.purpose == Purpose::Plot {
        let file = options.plot.clone().unwrap_or(bench_folder()?.join("plot.svg"));
        fs::write(&file, plot::plot(table, &columns)?)
            .with_context(|| format!("cannot write {}", file.display()))?;
        println!("{} are drawn in {}.\n", table.title, file.display());
    } else {
        print!("{}", report::report(table, &columns));
    }
    Ok(None)
}

fn leave_out_the_impossible(tables: &mut Vec<Table>) {
    tables.retain_mut(|table| {
        if table.medium == Medium::Hosts && !bed::is_available() {
            println!("The table {} is left out: it needs root and sshd.\n", table.name);
            return false;
        }
        if env::var_os(HPL_VARIABLE).is_none()
            && table.rows.extract_if(.., |row| row.name == "hpl").count() > 0
        {
            println!("HPL is left out: {HPL_VARIABLE} names no xhpl.\n");
        }
        !table.rows.is_empty()
    });
}

/// The chosen MPIs, and Candor without diagnosis if a table needs it.
fn install(options: &Options) -> Result<Vec<Installed>> {
    let mut all = Vec::new();
    for &mpi in &options.mpis {
        if mpi.is_candor() {
            let candor = Installed::new(mpi, options.prefix.clone().map_or_else(stage, Ok)?)?;
            let is_weighed = options.tables.iter().any(|table| table.purpose == Purpose::Diagnosis);
            let undiagnosed = is_weighed.then(|| candor.undiagnosed()).transpose()?;
            all.extend([candor].into_iter().chain(undiagnosed));
        } else {
            match Installed::peer(mpi) {
                Ok(peer) => all.push(peer),
                Err(error) => println!("{} is left out: {error:#}.\n", mpi.title),
            }
        }
    }
    ensure!(!all.is_empty(), "there is no MPI to run");
    Ok(all)
}

/// The MPIs that can run `table`, with its programs compiled.
fn entrants<'a>(table: &Table, all: &'a [Installed]) -> Result<Vec<&'a Installed>> {
    let is_rival =
        |mpi: &mpis::Mpi| (mpi.name == mpis::UNDIAGNOSED.name) == (table.purpose == Purpose::Diagnosis);
    let mut entrants = Vec::new();
    for installed in all {
        let mpi = installed.mpi;
        if mpi.tuning(table).is_none() || !(mpi.is_candor() || is_rival(mpi)) {
            continue;
        }
        match installed.build(table) {
            Ok(()) => entrants.push(installed),
            Err(error) if mpi.is_candor() => return Err(error),
            Err(error) => {
                let error = error.to_string();
                let cause =
                    error.lines().find(|line| line.to_lowercase().contains("error")).unwrap_or(&error);
                println!("{}: {} is left out: {cause}.\n", table.name, mpi.title);
            }
        }
    }
    Ok(entrants)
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
