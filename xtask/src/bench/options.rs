//! The command line of `cargo xtask bench`.

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};

use super::mpis::{self, Mpi};
use super::rows::{self, Table};

const USAGE: &str = "usage: cargo xtask bench [--tables LIST] [--rows LIST] [--mpis LIST] [--rounds N]
  --tables  parts of names: two, windows, tcp, diagnosis, crowded-8, crowded-32, job-2, job-64, hosts-32
  --rows    parts of names, such as pingpong,allreduce:8
  --mpis    out of candor, mvapich, mpich, openmpi, impi
  --rounds  3 by default";

/// What to run.
pub struct Options {
    pub tables: Vec<Table>,
    pub mpis: Vec<&'static Mpi>,
    pub rounds: usize,
}

impl Options {
    pub fn parse(words: &[OsString]) -> Result<Self> {
        let mut options = Self { tables: rows::tables(), mpis: mpis::ALL.iter().collect(), rounds: 3 };
        let mut words = words.iter().map(|word| word.to_string_lossy());
        while let Some(option) = words.next() {
            let mut value = || words.next().with_context(|| format!("{option} needs a value\n{USAGE}"));
            match &*option {
                "--tables" => {
                    let list = value()?;
                    options.tables.retain(|table| mentions(&list, table.name));
                }
                "--rows" => {
                    let list = value()?;
                    options
                        .tables
                        .iter_mut()
                        .for_each(|table| table.rows.retain(|row| mentions(&list, row.name)));
                }
                "--mpis" => {
                    let find = |name| {
                        mpis::ALL
                            .iter()
                            .find(|mpi| mpi.name == name)
                            .with_context(|| format!("unknown MPI {name:?}\n{USAGE}"))
                    };
                    let list = value()?;
                    options.mpis = list.split(',').map(find).collect::<Result<_>>()?;
                }
                "--rounds" => {
                    let rounds = value()?.parse().ok().filter(|&rounds| rounds > 0);
                    options.rounds = rounds.context("--rounds needs a positive number")?;
                }
                _ => bail!("unknown option {option:?}\n{USAGE}"),
            }
        }
        options.tables.retain(|table| !table.rows.is_empty());
        ensure!(!options.tables.is_empty(), "no row matches\n{USAGE}");
        Ok(options)
    }
}

fn mentions(list: &str, name: &str) -> bool {
    list.split(',').any(|part| name.contains(part))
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
        assert_eq!((options.mpis.len(), options.mpis[0].name, options.rounds), (1, "mpich", 1));
    }

    #[test]
    fn mistakes_are_refused() {
        for line in ["--rows nothing", "--mpis lam", "--rounds 0", "--tables", "--fast"] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
