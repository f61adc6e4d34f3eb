//! Runs one job under a time limit, and reads its samples.

use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::applications::Application;
use super::installed::Installed;
use super::mpis::Mpi;
use super::stats::Placement;
use super::tables::{Interface, Medium, Row, Sampling, Table};

const TIME_LIMIT: Duration = Duration::from_secs(40);
/// How long a launcher has to end its ranks.
const GRACE: Duration = Duration::from_secs(5);

/// One measurement of one row.
#[derive(Debug, PartialEq)]
pub struct Sample {
    pub row: String,
    /// Microseconds, or KiB of memory.
    pub value: f64,
    /// A cache line's hop between two ranks, before and after.
    pub hops: Option<[f64; 2]>,
}

impl Sample {
    /// Whether it was taken in `placement`. Any sample is in `None`.
    pub fn is_in(&self, placement: Option<Placement>) -> bool {
        placement.is_none_or(|placement| self.hops.is_some_and(|hops| placement.holds(hops)))
    }

    pub fn parse(line: &str) -> Option<Self> {
        let (row, time, hops) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [row, time, "us" | "KiB"] => (row, time, None),
            [row, time, "us", "hop", before, after] => {
                (row, time, Some([before.parse().ok()?, after.parse().ok()?]))
            }
            _ => return None,
        };
        Some(Self { row: row.into(), value: time.parse().ok()?, hops })
    }
}

/// Gives `row` a job of its own.
pub fn run(installed: &Installed, table: &Table, row: &Row) -> Result<Vec<Sample>> {
    let mut command = installed.launcher(table)?;
    let folder = tempfile::tempdir()?;
    let application =
        (table.interface == Interface::Prebuilt).then(|| Application::named(&row.name)).transpose()?;
    match &application {
        Some(application) => application.add_to(&mut command, installed, folder.path())?,
        None if table.sampling == Sampling::WholeJob => _ = command.arg(installed.program("job")),
        None => _ = command.args(installed.rows(table.interface)?).arg(&row.name),
    }
    let (output, elapsed) = finish_within(TIME_LIMIT, &mut command)?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(elapsed < TIME_LIMIT, "it did not finish in {TIME_LIMIT:?}\n{stderr}");
    ensure!(output.status.success(), "it ended with {}\n{stderr}", output.status);
    match application {
        Some(application) => application.check(&stdout)?,
        None => check_library(installed.mpi, &stdout)?,
    }
    // A job in a bed prints its own time.
    if table.sampling == Sampling::Memory || table.medium == Medium::Hosts {
        return Ok(stdout.lines().filter_map(Sample::parse).collect());
    }
    Ok(vec![Sample { row: row.name.clone(), value: elapsed.as_secs_f64() * 1e6, hops: None }])
}

pub fn check_library(mpi: &Mpi, stdout: &str) -> Result<()> {
    let library =
        stdout.lines().find_map(|line| line.strip_prefix("library ")).context("it named no library")?;
    ensure!(library.starts_with(mpi.banner), "it ran on another library: {library}");
    Ok(())
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    let child = command.stdin(Stdio::null()).spawn();
    child.with_context(|| format!("cannot start {}", command.get_program().display()))
}

fn finish_within(limit: Duration, command: &mut Command) -> Result<(Output, Duration)> {
    let start = Instant::now();
    await_end(spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?, start, limit)
}

/// Ends the job if it lasts for `limit` more. Blocks instead of polling, since it may take only milliseconds.
pub fn await_end(child: Child, start: Instant, limit: Duration) -> Result<(Output, Duration)> {
    let launcher = Pid::from_child(&child);
    let (sender, finished) = mpsc::channel();
    thread::spawn(move || sender.send((child.wait_with_output(), start.elapsed())).is_ok());
    for (signal, patience) in [(None, limit), (Some(Signal::TERM), GRACE), (Some(Signal::KILL), GRACE)] {
        if let Some(signal) = signal {
            kill_process(launcher, signal)?;
        }
        if let Ok((output, elapsed)) = finished.recv_timeout(patience) {
            return Ok((output?, elapsed));
        }
    }
    bail!("it did not finish in {limit:?}, and its ranks outlived their launcher")
}

#[cfg(test)]
mod tests {
    use super::super::mpis::ALL;
    use super::*;

    #[test]
    fn samples_are_told_from_other_output() {
        let sample = |hops| Some(Sample { row: "ring:8".into(), value: 1.5, hops });
        assert_eq!(Sample::parse("ring:8    1.5000 us   hop 0.0550 0.2300"), sample(Some([0.055, 0.23])));
        assert_eq!(Sample::parse("ring:8    1.5000 us"), sample(None));
        assert_eq!(Sample::parse("library Candor 1.0"), None);
    }

    #[test]
    fn a_job_on_another_library_is_refused() {
        let accepts = |stdout| {
            ALL.iter()
                .filter(|mpi| check_library(mpi, stdout).is_ok())
                .map(|mpi| mpi.name)
                .collect::<Vec<_>>()
        };
        assert_eq!(accepts("a warning\nlibrary Candor 0.1.0\n"), ["candor"]);
        assert_eq!(accepts("library MPICH Version:      5.0.2\n"), ["mpich"]);
        assert!(accepts("").is_empty());
    }

    #[test]
    fn a_job_is_ended_at_its_time_limit() {
        let limit = Duration::from_millis(20);
        let (output, elapsed) = finish_within(limit, Command::new("sleep").arg("60")).unwrap();
        assert!(!output.status.success() && (limit..Duration::from_secs(60)).contains(&elapsed));
    }
}
