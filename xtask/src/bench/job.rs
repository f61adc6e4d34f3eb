//! Runs one job under a time limit, and reads its samples.

use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::mpis::{Built, Mpi};
use super::rows::{Medium, Table, Timing};

const TIME_LIMIT: Duration = Duration::from_secs(40);
/// How long a launcher has to end its ranks.
const GRACE: Duration = Duration::from_secs(5);

/// One timing of one row.
#[derive(Debug, PartialEq)]
pub struct Sample {
    pub row: String,
    pub microseconds: f64,
    /// A cache line's hop between two ranks, before and after.
    pub hops: Option<[f64; 2]>,
}

impl Sample {
    fn parse(line: &str) -> Option<Self> {
        let (row, time, hops) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [row, time, "us"] => (row, time, None),
            [row, time, "us", "hop", before, after] => {
                (row, time, Some([before.parse().ok()?, after.parse().ok()?]))
            }
            _ => return None,
        };
        Some(Self { row: row.into(), microseconds: time.parse().ok()?, hops })
    }
}

/// Times `rows` in one job. One that fails part of the way still adds the samples that it took.
pub fn run(
    built: &Built,
    table: &Table,
    rows: &[&str],
    cpus: [usize; 2],
    samples: &mut Vec<Sample>,
) -> Result<()> {
    let mut command = built.launch(table)?;
    if let Timing::Rows { samples, length } = table.timing {
        command.args(["-s", &samples.to_string(), "-t", &length.as_millis().to_string()]);
        command.args(["-c", &format!("{},{}", cpus[0], cpus[1])]).args(rows);
    }
    let (output, elapsed) = finish_within(TIME_LIMIT, &mut command)?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let library = check_library(built.mpi, &stdout);
    if library.is_ok() {
        samples.extend(stdout.lines().filter_map(Sample::parse));
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(elapsed < TIME_LIMIT, "it did not finish in {TIME_LIMIT:?}\n{stderr}");
    ensure!(output.status.success(), "it ended with {}\n{stderr}", output.status);
    library?;
    // A job in a bed has printed its own time.
    if let (Timing::WholeJob, Medium::Memory | Medium::Tcp) = (table.timing, table.medium) {
        samples.push(Sample { row: rows[0].into(), microseconds: elapsed.as_secs_f64() * 1e6, hops: None });
    }
    Ok(())
}

fn check_library(mpi: &Mpi, stdout: &str) -> Result<()> {
    let library =
        stdout.lines().find_map(|line| line.strip_prefix("library ")).context("it named no library")?;
    ensure!(library.starts_with(mpi.banner), "it ran on another library: {library}");
    Ok(())
}

/// Blocks instead of polling, since the whole of a job may take only milliseconds.
fn finish_within(limit: Duration, command: &mut Command) -> Result<(Output, Duration)> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let start = Instant::now();
    let child =
        command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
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
        let sample = |hops| Some(Sample { row: "ring:8".into(), microseconds: 1.5, hops });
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
