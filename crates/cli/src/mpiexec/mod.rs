//! `mpiexec` and `mpirun`, which take the command lines of MPICH's launcher, Hydra.

mod open_mpi;
mod options;
mod parser;
mod plan;

use std::ffi::OsString;

use anyhow::Result;
pub use options::OPTIONS;
use plan::Answer;

use crate::{launch, print, print_version};

pub fn main(words: Vec<OsString>) -> Result<()> {
    let plan = parser::parse(words)?;
    match plan.answer {
        Some(Answer::Help) => print(OPTIONS.help()),
        Some(Answer::Version) => print_version(),
        None => plan.into_job().and_then(|(job, launcher)| launch::run(job, launcher)),
    }
}
