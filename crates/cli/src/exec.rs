//! `candor exec`: runs one program on Candor, under any launcher or none.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use crate::prefix;

pub const HELP: &str = "usage: candor exec PROGRAM [ARGUMENTS]

Runs a program that was built for MPICH, MVAPICH or Intel MPI on Candor, as mpiexec does.
It is for other launchers: srun --mpi=pmi2 candor exec ./app";

pub fn main(words: Vec<OsString>) -> Result<()> {
    let words = words.strip_prefix(&["--".into()]).unwrap_or(&words);
    let (program, arguments) =
        words.split_first().context("no program to run; candor exec --help shows the usage")?;
    let error = candor_launcher::swapped(program.as_ref(), &prefix()?.join("lib"))?.args(arguments).exec();
    candor_launcher::report(format_args!("cannot run {program:?}: {error}"));
    std::process::exit(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 })
}
