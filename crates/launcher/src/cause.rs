//! Why a job failed: the line that says so, and the exit status.

use std::fmt;
use std::time::Duration;

use candor_pmi::Stage;
use rustix::process::WaitStatus;
use serde::{Deserialize, Serialize};

use crate::message::StageForm;
use crate::plan::{HostId, Plan};
use crate::signals;

/// The status of a job that ran out of time, as under Hydra.
const OUT_OF_TIME: u8 = 255;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Exit {
    Status(u8),
    Signal(i32),
    /// By the kernel's `SIGKILL`, for lack of memory.
    OutOfMemory,
}

impl Exit {
    /// The status that a shell would give.
    pub fn status(self) -> u8 {
        match self {
            Self::Status(status) => status,
            Self::Signal(signal) => 128 + signal as u8,
            Self::OutOfMemory => Self::Signal(libc::SIGKILL).status(),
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
            Self::OutOfMemory => write!(f, "{}: out of memory", Self::Signal(libc::SIGKILL)),
        }
    }
}

/// The first thing that went wrong in a job.
#[derive(Debug, Serialize, Deserialize)]
pub enum Cause {
    /// A rank failed, or left between `MPI_Init` and `MPI_Finalize`.
    Exited {
        rank: u32,
        exit: Exit,
        #[serde(with = "StageForm")]
        stage: Stage,
    },
    /// A rank exited with status 0 and without `MPI_Finalize`, and so far that has harmed no other.
    Unfinalized {
        rank: u32,
    },
    /// A rank died of a signal that the launcher passed on, from `mpiexec` or from the agent of a host.
    Signalled {
        rank: u32,
        signal: i32,
        receiver: Option<HostId>,
    },
    /// A rank exited with status 0, and others wait for it in `MPI_Init`.
    Missing {
        rank: u32,
    },
    Aborted {
        code: i32,
    },
    Violation {
        rank: u32,
        error: String,
    },
    /// The user pressed Ctrl-C again.
    Interrupted,
    TimedOut {
        limit: Duration,
    },
    /// A host could not be reached, could not run its ranks, or was lost.
    Host {
        text: String,
        status: u8,
    },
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
            Self::TimedOut { .. } => OUT_OF_TIME,
            Self::Host { status, .. } => status,
        }
    }

    /// What to tell the user. A rank that aborts has said why itself.
    pub fn message(&self, plan: &Plan) -> Option<String> {
        let name = |rank: &u32| plan.describe(*rank);
        Some(match self {
            Self::Exited { rank, exit: exit @ Exit::Status(_), stage: Stage::Joined | Stage::Waiting } => {
                format!("{} {exit} without calling MPI_Finalize", name(rank))
            }
            Self::Exited { rank, exit, stage: Stage::Finalized } => {
                format!("{} {exit} after MPI_Finalize", name(rank))
            }
            Self::Exited { rank, exit, .. } => format!("{} {exit}", name(rank)),
            Self::Unfinalized { rank } => {
                format!("warning: {} exited without calling MPI_Finalize", name(rank))
            }
            Self::Signalled { rank, signal, receiver } => {
                let receiver = receiver
                    .map_or("mpiexec".into(), |host| format!("the agent on {}", plan.host(host).name));
                format!("{} {}, which {receiver} received and passed on", name(rank), Exit::Signal(*signal))
            }
            Self::Missing { rank } => {
                format!("{} exited without calling MPI_Init, where other ranks wait for it", name(rank))
            }
            Self::Aborted { .. } => return None,
            Self::Violation { rank, error } => format!("{} sent an {error}", name(rank)),
            Self::Interrupted => "interrupted again: every rank was killed".into(),
            Self::TimedOut { limit } => {
                format!("the job timed out after {} s (MPIEXEC_TIMEOUT)", limit.as_secs_f64())
            }
            Self::Host { text, .. } => text.clone(),
        })
    }
}
