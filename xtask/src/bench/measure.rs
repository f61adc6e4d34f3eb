//! Runs a table's jobs, with the MPIs taking turns, and keeps the samples.

use anyhow::Error;

use super::job::{self, Sample};
use super::mpis::{Built, Mpi};
use super::rows::Table;
use super::stats::Placement;
use super::verdict::Times;

/// A peer sits out later rounds of a row on which it is this many times slower than another peer...
const HOPELESS_RATIO: f64 = 20.0;
/// ...and takes so many microseconds that repeating it would lengthen the run.
const HOPELESS_TIME: f64 = 10_000.0;

/// One MPI's part in a table.
pub struct Column {
    pub mpi: &'static Mpi,
    /// The samples of each round.
    pub rounds: Vec<Vec<Sample>>,
    /// Why it ran no more jobs.
    pub failure: Option<Error>,
}

impl Column {
    /// The samples of `row`: those in `placement`, or all.
    pub fn times(&self, row: &str, placement: Option<Placement>) -> Times {
        let placed = |sample: &Sample| {
            placement.is_none_or(|placement| sample.hops.is_some_and(|hops| placement.holds(hops)))
        };
        let of_round = |(round, samples): (usize, &Vec<Sample>)| -> Vec<_> {
            let wanted = samples.iter().filter(|sample| sample.row == row && placed(sample));
            wanted.map(|sample| (round, sample.microseconds)).collect()
        };
        Times(self.rounds.iter().enumerate().flat_map(of_round).collect())
    }
}

/// Times `table` on every MPI.
pub fn measure(table: &Table, mpis: &[&Built], rounds: usize, cpus: [usize; 2]) -> Vec<Column> {
    let column = |built: &&Built| Column {
        mpi: built.mpi,
        rounds: (0..rounds).map(|_| Vec::new()).collect(),
        failure: None,
    };
    let mut columns: Vec<Column> = mpis.iter().map(column).collect();
    for round in 0..rounds {
        eprintln!("{}: round {} of {rounds}", table.name, round + 1);
        for pass in 0..table.passes {
            let mut floors: Vec<&str> = table.rows.iter().filter_map(|row| row.floor).collect();
            floors.sort_unstable();
            floors.dedup();
            // The order rotates, so that no MPI always has the same place in a pass.
            for turn in 0..mpis.len() {
                let index = (round * table.passes + pass + turn) % mpis.len();
                let mut rows: Vec<&str> = table.rows.iter().map(|row| row.name).collect();
                rows.retain(|row| round == 0 || !is_hopeless(&columns[index], &columns, row));
                let column = &mut columns[index];
                if column.failure.is_some() || rows.is_empty() {
                    continue;
                }
                // Floors use no MPI, so the first job of a pass times them for all.
                rows.append(&mut floors);
                if let Err(error) = job::run(mpis[index], table, &rows, cpus, &mut column.rounds[round]) {
                    eprintln!("{}: {} is left out from here on: {error:#}", table.name, column.mpi.title);
                    column.failure = Some(error);
                }
            }
        }
    }
    columns
}

fn is_hopeless(column: &Column, all: &[Column], row: &str) -> bool {
    let peer_time = |column: &Column| column.times(row, None).median().filter(|_| !column.mpi.is_candor());
    peer_time(column).is_some_and(|time| {
        time > HOPELESS_TIME && all.iter().filter_map(peer_time).any(|other| time > HOPELESS_RATIO * other)
    })
}
