//! The table of commands. A new one is a module and a row.

use std::ffi::OsString;

use anyhow::Result;

use crate::{compiler, doctor, exec, info, manual, mpiexec, mpirun_rsh, status, version};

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
        names: &["doctor"],
        summary: "check that the hosts can run a job, and say how to mend them",
        help: || doctor::OPTIONS.help(),
        run: doctor::main,
    },
    Command {
        names: &["exec"],
        summary: "run a program that was built for another MPI on Candor",
        help: || exec::HELP.into(),
        run: exec::main,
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
    Command {
        names: &["mpifort", "mpif90"],
        summary: "compile and link an MPI program in Fortran",
        help: || compiler::FORTRAN.help(),
        run: |words| compiler::FORTRAN.main(words),
    },
    Command {
        names: &["mpif77"],
        summary: "mpifort, with a variable of its own for the compiler",
        help: || compiler::FORTRAN_77.help(),
        run: |words| compiler::FORTRAN_77.main(words),
    },
    Command {
        names: &["mpicc_abi"],
        summary: "mpicc, for the standard ABI",
        help: || compiler::C_ABI.help(),
        run: |words| compiler::C_ABI.main(words),
    },
    Command {
        names: &["mpicxx_abi"],
        summary: "mpicxx, for the standard ABI",
        help: || compiler::CXX_ABI.help(),
        run: |words| compiler::CXX_ABI.main(words),
    },
    Command {
        names: &["mpichversion"],
        summary: "print the version, in MPICH's form",
        help: || version::MPICHVERSION_HELP.into(),
        run: version::mpichversion,
    },
    Command {
        names: &["mpiname"],
        summary: "print the name and version, in MVAPICH2's form",
        help: || version::MPINAME_HELP.into(),
        run: version::mpiname,
    },
    Command {
        names: &["manual"],
        summary: "print the source of a manual page",
        help: || manual::HELP.into(),
        run: manual::main,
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
