//! Why a job failed: the line that says so, and the exit status.

use std::fmt;

use candor_pmi::Stage;
use rustix::process::WaitStatus;

use crate::signals;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Status(u8),
    Signal(i32),
}

impl Exit {
    /// The status that a shell would give.
    pub fn status(self) -> u8 {
        match self {
            Self::Status(status) => status,
            Self::Signal(signal) => 128 + signal as u8,
        }
    }
}

impl From<WaitStatus> for Exit {
    fn from(status: WaitStatus) -> Self {
        match status.terminating_signal() {
            Some(signal) => Self::Signal(signal),
            None => Self::Status(status.exit_status().unwrap_or_default() as u8),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "exited with status {status}"),
            Self::Signal(signal) => write!(f, "was killed by {}", signals::describe(*signal)),
        }
    }
}

/// The first thing that went wrong in a job.
#[derive(Debug)]
pub enum Cause {
    /// A rank failed, or left between `MPI_Init` and `MPI_Finalize`.
    Exited {
        rank: usize,
        exit: Exit,
        stage: Stage,
    },
    /// A rank exited with status 0 and without `MPI_Finalize`, and so far that has harmed no other.
    Unfinalized {
        rank: usize,
    },
    /// A rank died of a signal that the launcher passed on.
    Signalled {
        rank: usize,
        signal: i32,
    },
    /// A rank exited with status 0, and others wait for it in `MPI_Init`.
    Missing {
        rank: usize,
    },
    Aborted {
        code: i32,
    },
    Violation {
        rank: usize,
        error: candor_pmi::Error,
    },
    /// The user pressed Ctrl-C again.
    Interrupted,
}

impl Cause {
    pub fn status(&self) -> u8 {
        match *self {
            Self::Exited { exit, .. } => exit.status().max(1),
            Self::Unfinalized { .. } => 0,
            Self::Signalled { signal, .. } => Exit::Signal(signal).status(),
            Self::Missing { .. } | Self::Violation { .. } => 1,
            // A code such as 256 must not read as success.
            Self::Aborted { code } => (code as u8).max((code != 0).into()),
            Self::Interrupted => Exit::Signal(libc::SIGINT).status(),
        }
    }

    /// What to tell the user. A rank that aborts has said why itself.
    pub fn message(&self) -> Option<String> {
        Some(match self {
            Self::Exited { rank, exit: exit @ Exit::Status(_), stage: Stage::Joined | Stage::Waiting } => {
                format!("rank {rank} {exit} without calling MPI_Finalize")
            }
            Self::Exited { rank, exit, stage: Stage::Finalized } => {
                format!("rank {rank} {exit} after MPI_Finalize")
            }
            Self::Exited { rank, exit, .. } => format!("rank {rank} {exit}"),
            Self::Unfinalized { rank } => format!("warning: rank {rank} exited without calling MPI_Finalize"),
            Self::Signalled { rank, signal } => {
                format!("rank {rank} {}, which mpiexec received and passed on", Exit::Signal(*signal))
            }
            Self::Missing { rank } => {
                format!("rank {rank} exited without calling MPI_Init, where other ranks wait for it")
            }
            Self::Aborted { .. } => return None,
            Self::Violation { rank, error } => format!("rank {rank} sent an {error}"),
            Self::Interrupted => "interrupted again: every rank was killed".into(),
        })
    }
}
