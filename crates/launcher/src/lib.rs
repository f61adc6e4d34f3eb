//! Runs a [`Job`]: starts its ranks, serves them PMI, carries their output and sees that they all end.
//!
//! ```text
//! front               the process that the user started: owns the terminal, passes on signals
//! └─ agent            the root, in a session of its own: parent of the ranks and heir to their orphans
//!    ├─ rank          each in a process group of its own
//!    └─ ssh ┄ front   the same again on each other host, in a tree
//!             └─ agent
//! ```
//!
//! Whichever of a front and its agent is killed, the other ends their part of the job; an agent that loses its
//! parent does the same. All decisions are made in `tree`, which does no I/O; `agent` carries them out, and
//! `message` is what agents say to each other.

mod agent;
mod binding;
mod cause;
mod environment;
mod front;
mod input;
mod job;
mod link;
mod locate;
mod memory;
mod message;
mod orphans;
mod output;
mod plan;
mod remote;
mod signals;
mod spawn;
mod swap;
mod text;
mod tree;
mod wait;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use candor_os::limits::explain;

pub use front::{launch, serve_if_agent};
pub use job::{Host, Inherit, Job, Method, Output, Program, Remote, Variables};
pub use plan::is_own_host;
pub use swap::swapped;

/// Why a job could not be run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No file has the program's name.
    #[error("cannot run {0:?}: no such program")]
    NoProgram(OsString),
    /// The program's file cannot be run.
    #[error("cannot run {0:?}: {1}")]
    NotExecutable(PathBuf, String),
    /// The working directory cannot be entered.
    #[error("cannot use {0:?} as the working directory: {1}")]
    Directory(PathBuf, io::Error),
    /// The audit library cannot be put in `LD_AUDIT`.
    #[error("cannot load {0:?} into the ranks: {1}; -no-swap runs without it")]
    Swap(PathBuf, &'static str),
    /// The job needs more descriptors than the hard limit allows.
    #[error("{ranks} ranks{} need about {needed} open files, but the hard limit (ulimit -Hn) is {limit}",
        if *children == 0 { String::new() } else { format!(" and the links to {children} hosts") })]
    #[expect(missing_docs, reason = "the message explains the fields")]
    OpenFiles { ranks: usize, children: usize, needed: u64, limit: u64 },
    /// A host or user has a name that no remote shell may be given.
    #[error("{0:?} cannot be the name of a host or a user")]
    Name(String),
    /// A file for the ranks' output cannot be made.
    #[error("cannot create {0:?} for the job's output: {1}")]
    File(PathBuf, io::Error),
    /// A setting has a bad value.
    #[error(transparent)]
    Setting(#[from] candor_settings::Error),
    /// The ranks cannot be bound as asked.
    #[error("cannot bind the ranks: {0}")]
    Binding(#[from] candor_affinity::Error),
    /// The system had no room for another rank.
    #[error("cannot start rank {}: {}", .0, explain(.1))]
    Start(u32, io::Error),
    /// The ranks' output could not be written.
    #[error("cannot write the job's output: {0}")]
    Output(io::Error),
    /// A system call failed.
    #[error("cannot run the job: {}", explain(.0))]
    System(#[from] io::Error),
}

impl Error {
    /// Prints the error and gives its status.
    fn report(&self) -> u8 {
        report(self);
        self.status()
    }

    /// The exit status for the error, which is a shell's where a shell has one.
    fn status(&self) -> u8 {
        match self {
            Self::NoProgram(_) => 127,
            Self::NotExecutable(..) => 126,
            _ => 1,
        }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::System(errno.into())
    }
}

/// Prints a `candor:` line, in one write.
pub fn report(message: impl std::fmt::Display) {
    // If standard error is broken, the exit status is all that is left to speak with.
    let _ = io::stderr().write_all(line(message).as_bytes());
}

fn line(message: impl std::fmt::Display) -> String {
    format!("candor: {message}\n")
}
