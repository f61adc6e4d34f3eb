//! The table of commands. A new one is a module and a row.

use std::ffi::OsString;

use anyhow::Result;

use crate::{compiler, info, mpiexec, mpirun_rsh, status};

/// A command: `candor NAME`, or a link to `candor` that has one of these names.
pub struct Command {
    pub names: &'static [&'static str],
    pub summary: &'static str,
    /// What `--help` prints when it is the first argument.
    pub help: fn() -> String,
    /// Gets the arguments after the name.
    pub run: fn(Vec<OsString>) -> Result<()>,
}

pub const COMMANDS: &[Command] = &[
    Command {
        names: &["info"],
        summary: "print the version, the transports and the settings in effect",
        help: || info::HELP.into(),
        run: info::main,
    },
    Command {
        names: &["status"],
        summary: "show where the ranks of your running jobs are",
        help: || status::OPTIONS.help(),
        run: status::main,
    },
    Command {
        names: &["mpiexec", "mpirun", "mpiexec.hydra"],
        summary: "run an MPI job",
        help: || mpiexec::OPTIONS.help(),
        run: mpiexec::main,
    },
    Command {
        names: &["mpirun_rsh"],
        summary: "run an MPI job, with MVAPICH2's command line",
        help: || mpirun_rsh::OPTIONS.help(),
        run: mpirun_rsh::main,
    },
    Command {
        names: &["mpicc"],
        summary: "compile and link an MPI program in C",
        help: || compiler::C.help(),
        run: |words| compiler::C.main(words),
    },
    Command {
        names: &["mpicxx", "mpic++"],
        summary: "compile and link an MPI program in C++",
        help: || compiler::CXX.help(),
        run: |words| compiler::CXX.main(words),
    },
];

pub fn find(name: &std::ffi::OsStr) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.names.iter().any(|known| *known == name))
}

/// The help of `candor` itself.
pub fn help() -> String {
    let rows = COMMANDS.iter().map(|command| format!("\n  {:14}{}", command.names[0], command.summary));
    format!(
        "usage: candor COMMAND [ARGUMENTS]\n\nCommands, each of which takes --help:{}",
        String::from_iter(rows)
    )
}
