//! The command line of `cargo xtask bench`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::mpis::{self, Mpi};
use super::tables::{self, Purpose, Row, Sampling, Table};

const USAGE: &str = "usage: cargo xtask bench [OPTIONS]
  --tables LIST   names or parts of names; `targets` is all but the survey
  --rows LIST     kinds or parts of them, such as pingpong,reduce; or whole rows of any size, such as bcast:777
  --mpis LIST     out of candor, mvapich, mpich, openmpi, impi
  --rounds N      3 by default, and 1 in the survey
  --sample MS     how long a sample lasts
  --prefix DIR    an installed Candor, in place of a new build
  --plot FILE     where the table `plot` is drawn
  --build-only    compiles the programs, and runs nothing";

/// What to run.
pub struct Options {
    pub tables: Vec<Table>,
    /// Candor is first, if it is there.
    pub mpis: Vec<&'static Mpi>,
    pub rounds: Option<usize>,
    pub prefix: Option<PathBuf>,
    pub plot: Option<PathBuf>,
    pub build_only: bool,
}

impl Options {
    pub fn parse(words: &[OsString]) -> Result<Self> {
        Self::read(words).map_err(|error| {
            let names: Vec<_> = tables::all().iter().map(|table| table.name).collect();
            anyhow::anyhow!("{error}\n{USAGE}\nThe tables are {}.", names.join(", "))
        })
    }

    fn read(words: &[OsString]) -> Result<Self> {
        let (tables, mpis) = (tables::all(), mpis::ALL.iter().collect());
        let mut options = Self { tables, mpis, rounds: None, prefix: None, plot: None, build_only: false };
        let mut words = words.iter();
        while let Some(option) = words.next() {
            let mut value = || words.next().with_context(|| format!("{} needs a value", option.display()));
            match &*option.to_string_lossy() {
                "--tables" => options.choose_tables(&value()?.to_string_lossy()),
                "--rows" => options.choose_rows(&value()?.to_string_lossy()),
                "--mpis" => options.choose_mpis(&value()?.to_string_lossy())?,
                "--rounds" => {
                    let rounds = value()?.to_string_lossy().parse().ok().filter(|&rounds| rounds > 0);
                    options.rounds = Some(rounds.context("--rounds needs a positive number")?);
                }
                "--sample" => {
                    let milliseconds =
                        value()?.to_string_lossy().parse().ok().filter(|time| (0.01..=100.0).contains(time));
                    options.set_sample(milliseconds.context("--sample needs a number from 0.01 to 100")?);
                }
                "--prefix" => options.prefix = Some(std::path::absolute(value()?)?),
                "--plot" => options.plot = Some(value()?.into()),
                "--build-only" => options.build_only = true,
                _ => bail!("unknown option {option:?}"),
            }
        }
        options.tables.retain(|table| !table.rows.is_empty());
        ensure!(!options.tables.is_empty(), "no row matches");
        Ok(options)
    }

    fn choose_tables(&mut self, list: &str) {
        let names: Vec<_> = self.tables.iter().map(|table| table.name).collect();
        self.tables.retain(|table| {
            list.split(',').any(|word| match word {
                "targets" => table.purpose != Purpose::Survey,
                _ => chooses(word, table.name, names.contains(&word)),
            })
        });
    }

    /// A whole row goes into each table that has its kind.
    fn choose_rows(&mut self, list: &str) {
        let kinds: Vec<_> =
            self.tables.iter().flat_map(|table| &table.rows).map(|row| row.kind().to_owned()).collect();
        for table in &mut self.tables {
            let mut chosen = Vec::<Row>::new();
            for word in list.split(',') {
                let (whole, is_kind) = (Row::new(word), kinds.iter().any(|kind| kind == word));
                let listed =
                    table.rows.iter().filter(|row| row.name == word || chooses(word, row.kind(), is_kind));
                let is_new = word.contains(':') && table.rows.iter().any(|row| row.kind() == whole.kind());
                for row in listed.chain(is_new.then_some(&whole)) {
                    if chosen.iter().all(|other| other.name != row.name) {
                        chosen.push(row.clone());
                    }
                }
            }
            table.rows = chosen;
        }
    }

    fn choose_mpis(&mut self, list: &str) -> Result<()> {
        for name in list.split(',') {
            ensure!(mpis::ALL.iter().any(|mpi| mpi.name == name), "unknown MPI {name:?}");
        }
        self.mpis.retain(|mpi| list.split(',').any(|name| name == mpi.name));
        Ok(())
    }

    fn set_sample(&mut self, milliseconds: f64) {
        for table in &mut self.tables {
            if let Sampling::Steps { length, .. } = &mut table.sampling {
                *length = Duration::from_secs_f64(milliseconds / 1e3);
            }
        }
    }
}

/// A word that is a whole name chooses only that one.
fn chooses(word: &str, name: &str, is_whole: bool) -> bool {
    if is_whole { name == word } else { name.contains(word) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options> {
        Options::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn options_narrow_the_run() {
        let options = parse("--tables crowded,job --rows barr,bcast --mpis mpich --rounds 1").unwrap();
        let tables: Vec<_> = options.tables.iter().map(|table| (table.name, table.rows.len())).collect();
        assert_eq!(tables, [("crowded-8", 2), ("crowded-32", 2)]);
        assert_eq!((options.mpis.len(), options.mpis[0].name, options.rounds), (1, "mpich", Some(1)));
    }

    #[test]
    fn a_whole_name_chooses_only_itself_and_a_row_may_have_any_size() {
        let options = parse("--tables tcp --rows pingpong:8,stream:77,bcast:8").unwrap();
        let [table] = &options.tables[..] else { panic!("other tables were chosen too") };
        let rows: Vec<_> = table.rows.iter().map(|row| (&*row.name, row.target)).collect();
        assert_eq!(rows, [("pingpong:8", 2.0), ("stream:77", 1.0)]);
    }

    #[test]
    fn mistakes_are_refused() {
        for line in ["--rows nothing", "--mpis lam", "--rounds 0", "--sample 0", "--tables", "--fast"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
