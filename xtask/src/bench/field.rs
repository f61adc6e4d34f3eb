//! The MPIs that run a table, and which rows each of them sits out.

use std::collections::HashMap;

use anyhow::Result;

use super::installed::Installed;
use super::job::{self, Sample};
use super::mpis::Mpi;
use super::session::Session;
use super::stats::median;
use super::tables::{Row, Sampling, Table};

/// A peer sits out a row, and longer ones of its kind, once it was this many times slower there than another peer...
const HOPELESS_RATIO: f64 = 10.0;
/// ...and took so many microseconds that repeating it would lengthen the run.
const HOPELESS_TIME: f64 = 1000.0;

struct Runner<'a> {
    installed: &'a Installed,
    session: Option<Session>,
    /// From which size on it sits out each kind of row.
    excused: HashMap<String, usize>,
    is_out: bool,
}

pub struct Field<'a> {
    table: &'a Table,
    cpus: [usize; 2],
    runners: Vec<Runner<'a>>,
    /// A sentence on each MPI that was left out of something, and why.
    pub notes: Vec<String>,
    pub candor_failed: bool,
}

impl<'a> Field<'a> {
    pub fn new(table: &'a Table, mpis: &[&'a Installed], cpus: [usize; 2]) -> Self {
        let runner = |&installed| Runner { installed, session: None, excused: HashMap::new(), is_out: false };
        Self {
            table,
            cpus,
            runners: mpis.iter().map(runner).collect(),
            notes: Vec::new(),
            candor_failed: false,
        }
    }

    pub fn mpis(&self) -> Vec<&'static Mpi> {
        self.runners.iter().map(|runner| runner.installed.mpi).collect()
    }

    /// Leaves out the peers that spin though the ranks outnumber the CPUs, and adds them to `spinners`.
    pub fn drop_spinners(&mut self, spinners: &mut Vec<&'static str>) {
        if !self.table.is_crowded() || !matches!(self.table.sampling, Sampling::Steps { .. }) {
            return;
        }
        let probe = Row::new("barrier");
        self.runners.retain(|runner| !spinners.contains(&runner.installed.mpi.name));
        self.time_on_all(&probe, 0);
        for runner in
            self.runners.extract_if(.., |runner| !runner.is_out && runner.excused.contains_key(probe.kind()))
        {
            spinners.push(runner.installed.mpi.name);
            self.notes.push(format!(
                "{} spins when crowded, and is left out wherever it is.",
                runner.installed.mpi.title
            ));
        }
    }

    /// The samples of each MPI. They take turns, starting with the one at `first`.
    pub fn time_on_all(&mut self, row: &Row, first: usize) -> Vec<Vec<Sample>> {
        let count = self.runners.len();
        let mut samples: Vec<_> = (0..count).map(|turn| self.time_on((first + turn) % count, row)).collect();
        samples.rotate_right(first.checked_rem(count).unwrap_or(0));

        let peers =
            self.runners.iter_mut().zip(&samples).filter(|(runner, _)| !runner.installed.mpi.is_candor());
        let times: Vec<_> = peers
            .filter_map(|(runner, samples)| {
                Some((runner, median(samples.iter().map(|sample| sample.value))?))
            })
            .collect();
        let best = times.iter().map(|&(_, time)| time).fold(f64::INFINITY, f64::min);
        for (runner, _) in
            times.into_iter().filter(|&(_, time)| time > HOPELESS_TIME.max(HOPELESS_RATIO * best))
        {
            runner.excused.insert(row.kind().into(), row.size());
        }
        samples
    }

    /// The samples of one MPI: none if it sits out the row, or fails.
    pub fn time_on(&mut self, index: usize, row: &Row) -> Vec<Sample> {
        let runner = &mut self.runners[index];
        if runner.is_out || runner.excused.get(row.kind()).is_some_and(|&from| row.size() >= from) {
            return Vec::new();
        }
        runner.time(self.table, self.cpus, row).unwrap_or_else(|error| {
            let (mpi, cause) = (runner.installed.mpi, format!("{error:#}"));
            eprintln!("{}: {} failed on {}: {}", self.table.name, mpi.title, row.name, cause.trim_end());
            let cause = cause.lines().next().unwrap_or_default();
            self.notes.push(format!("{} failed on `{}`: {cause}.", mpi.title, row.name));
            self.candor_failed |= mpi.is_candor();
            // A failure on nothing at all says little about the other sizes.
            if row.size() > 0 || row.name == row.kind() {
                runner.excused.insert(row.kind().into(), row.size());
            }
            Vec::new()
        })
    }

    /// Later rows get new jobs, whose memory lies elsewhere.
    pub fn end_jobs(&mut self) {
        self.runners.iter_mut().for_each(|runner| runner.session = None);
    }
}

impl Runner<'_> {
    fn time(&mut self, table: &Table, cpus: [usize; 2], row: &Row) -> Result<Vec<Sample>> {
        let Sampling::Steps { samples, length } = table.sampling else {
            return job::run(self.installed, table, row);
        };
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let mut command = self.installed.launcher(table)?;
                command
                    .args(self.installed.rows(table.interface)?)
                    .args(table.thread_multiple.then_some("-m"));
                command.args([format!("-s{samples}"), format!("-t{}", length.as_secs_f64() * 1e3)]);
                command.arg(format!("-c{},{}", cpus[0], cpus[1]));
                Session::start(self.installed.mpi, command, table.ranks as usize)
                    .inspect_err(|_| self.is_out = true)?
            }
        };
        let samples = session.time(&row.name)?;
        self.session = Some(session);
        Ok(samples)
    }
}
