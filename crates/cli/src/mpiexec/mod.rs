//! `mpiexec` and `mpirun`.

mod options;
mod parser;

use std::ffi::OsString;

use anyhow::Result;
use parser::Request;

use crate::{prefix, print, print_version};

pub fn main(words: Vec<OsString>) -> Result<()> {
    match parser::parse(words, prefix()?.join("lib"))? {
        Request::Run(job) => candor_launcher::launch(&job),
        Request::Help => print(options::help()),
        Request::Version => print_version(),
    }
}
