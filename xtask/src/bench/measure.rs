//! Goes through a table's rows in rounds, and keeps every sample.

use super::field::Field;
use super::job::Sample;
use super::mpis::Mpi;
use super::stats::Placement;
use super::tables::{Row, Table};
use super::verdict::Times;

/// One MPI's part in a table.
pub struct Column {
    pub mpi: &'static Mpi,
    /// The samples of each round.
    pub rounds: Vec<Vec<Sample>>,
}

impl Column {
    /// The samples of `row`: those in `placement`, or all.
    pub fn times(&self, row: &str, placement: Option<Placement>) -> Times {
        let of_round = |(round, samples): (usize, &Vec<Sample>)| -> Vec<_> {
            let wanted = samples.iter().filter(|sample| sample.row == row && sample.is_in(placement));
            wanted.map(|sample| (round, sample.value)).collect()
        };
        Times(self.rounds.iter().enumerate().flat_map(of_round).collect())
    }
}

/// The placements of the cores that the samples were taken in, nearest first.
pub fn placements(columns: &[Column]) -> Vec<Placement> {
    let samples = columns.iter().flat_map(|column| column.rounds.iter().flatten());
    Placement::find(&samples.filter_map(|sample| sample.hops).flatten().collect::<Vec<_>>())
}

pub fn measure(table: &Table, field: &mut Field, rounds: usize) -> Vec<Column> {
    let column = |mpi| Column { mpi, rounds: (0..rounds).map(|_| Vec::new()).collect() };
    let mut columns: Vec<Column> = field.mpis().into_iter().map(column).collect();
    for round in 0..rounds {
        eprintln!("{}: round {} of {rounds}", table.name, round + 1);
        for pass in 0..table.passes {
            for row in &table.rows {
                // The order rotates, so that no MPI always has the same place.
                for (column, samples) in
                    columns.iter_mut().zip(field.time_on_all(row, round * table.passes + pass))
                {
                    column.rounds[round].extend(samples);
                }
                // Floors use no MPI, so any job can time them.
                for floor in &row.floors {
                    columns[0].rounds[round].extend(field.time_on(0, &Row::new(floor)));
                }
            }
        }
        field.end_jobs();
    }
    columns
}
