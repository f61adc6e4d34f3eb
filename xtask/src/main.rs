//! Builds, installs, packages, generates, tests and benchmarks Candor.

mod bench;
mod generate;
mod install;
mod package;
mod run;
mod test;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, bail};

type Task = fn(&[OsString]) -> Result<()>;

#[rustfmt::skip]
const TASKS: &[(&str, Task)] = &[
    ("bench", bench::main),
    ("generate", generate::run),
    ("install", install::main),
    ("package", package::main),
    ("run", run::main),
    ("test", test::main),
];

/// The top of the checkout.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn main() -> ExitCode {
    match dispatch() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("candor: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch() -> Result<()> {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    if let Some((word, arguments)) = words.split_first()
        && let Some((_, task)) = TASKS.iter().find(|(name, _)| name == word)
    {
        return task(arguments);
    }
    let names: Vec<&str> = TASKS.iter().map(|(name, _)| *name).collect();
    bail!("usage: cargo xtask {} [ARGUMENTS]", names.join("|"))
}
