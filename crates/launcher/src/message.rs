//! What agents say to each other.
//!
//! An [`Order`] goes from the root to every agent, and a [`Report`] from any agent to the root. Agents pass on
//! both without looking, so a new one needs only its variant, a sender and a receiver.

use std::sync::Arc;

use candor_pmi::Stage;
use serde::{Deserialize, Serialize};

use crate::cause::{Cause, Exit};
use crate::plan::{HostId, Plan};

/// Keys and values that ranks have put through PMI.
pub type Puts = Vec<(String, String)>;

/// All that crosses the link between an agent and its parent.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// The first message down: run the ranks of `host`, and start the agents of the hosts `below`.
    Start {
        plan: Arc<Plan>,
        host: HostId,
        below: Vec<HostId>,
    },
    Order(Order),
    Report(Report),
    Flow(Stream, Flow),
    /// The sender is still there.
    Beat,
    /// The last message up: no process of the job is left below, and all output has been sent.
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Tell how far the ranks have come.
    Census,
    /// Every rank is in the barrier, and may leave it.
    Release(Arc<Puts>),
    /// From the judge to the ranks.
    Watch(candor_diagnose::Order),
    /// This rank was the first to exit, so no barrier can fill any more.
    Departed {
        rank: u32,
    },
    Signal {
        signal: i32,
        spare_finalized: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The first rank of a host has spoken PMI, so the job's ranks depend on each other.
    Spoke,
    /// The first rank of a host has entered the job's first barrier.
    Waiting,
    /// How far each rank of `host` has come.
    Census { host: HostId, steps: Vec<Step> },
    /// Every rank below is in the barrier. Each agent gathers these into one.
    Arrived(Puts),
    Exited {
        rank: u32,
        exit: Exit,
        #[serde(with = "StageForm")]
        stage: Stage,
    },
    /// The job must end. No more will be heard of `lost_ranks` of its ranks.
    Failed { cause: Cause, lost_ranks: u32 },
    /// An agent was asked to end, as a batch system does at the time limit.
    Signalled { host: HostId, signal: i32 },
    /// From this rank to the judge.
    Watch(u32, candor_diagnose::Testimony),
    /// Something to tell the user at once.
    Note(String),
    /// The same, for the trace of the launch.
    Trace(String),
}

/// How far a rank has come in the job's start-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
    Unheard,
    Running,
    Joined,
    Waiting,
}

/// A standard stream, as it crosses a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stream {
    Input,
    Output,
    Error,
}

/// The first two go with a stream, and the others against it.
#[derive(Debug, Serialize, Deserialize)]
pub enum Flow {
    Data(#[serde(with = "serde_bytes")] Vec<u8>),
    End,
    /// So many bytes have been passed on, and as many more may come.
    Credit(usize),
    /// The reader has left.
    Refused,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stage")]
pub enum StageForm {
    Absent,
    Joined,
    Waiting,
    Finalized,
}
