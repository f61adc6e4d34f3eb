//! What a rank can say about itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Tie;

/// One rank at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// What it is doing.
    pub activity: Activity,
    /// For how long it has waited with nothing happening.
    pub quiet: Duration,
    /// Grows with each step that its engine takes while it waits, and with each new wait.
    pub moves: u64,
    /// What it has put into the network and taken out.
    pub traffic: Traffic,
    /// The ranks that could end its wait, unless it is any.
    pub awaits: Option<Vec<u32>>,
    /// How it stands with each job that it is connected to.
    pub ties: Vec<Tie>,
    /// What only a report needs.
    pub detail: Option<Box<Detail>>,
}

/// What a rank is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Activity {
    /// It waits, and only another rank can end that.
    Blocked,
    /// It waits, but has idle threads that may call MPI.
    Threaded,
    /// It tests in a loop and does little else.
    Polling,
    /// It waits, perhaps for something outside the job, as the words say.
    Depending(String),
    /// It is in MPI and has not waited for long.
    Communicating,
    /// It is outside MPI, or one of its threads is computing.
    #[default]
    Computing,
}

impl Activity {
    /// Whether it has nothing to do until another rank acts.
    pub fn is_waiting(&self) -> bool {
        matches!(self, Self::Blocked | Self::Threaded | Self::Polling)
    }

    /// Whether it is in a long wait, for a rank or for anything else.
    pub fn is_at_rest(&self) -> bool {
        self.is_waiting() || matches!(self, Self::Depending(_))
    }
}

/// Counts whose sums over a job agree when nothing is in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// Accepted for sending.
    pub sent: u64,
    /// Handed to the engine.
    pub received: u64,
}

/// Where a rank is, and what is under way in it. Each list is cut to a bounded length.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detail {
    /// The name of its host.
    pub host: String,
    /// Its process there.
    pub pid: u32,
    /// Of each waiting thread, or of the main thread if none waits.
    pub stacks: Vec<Stack>,
    /// The operation that it waits for, if it knows of one, comes first.
    pub pending: Vec<Operation>,
    /// Whether it does.
    pub waits_for_first: bool,
    /// How many operations are not listed.
    pub unlisted: usize,
    /// Messages that have arrived and match no receive.
    pub unmatched: Vec<Message>,
    /// The state of each link to another rank that is not idle.
    pub links: Vec<(u32, String)>,
    /// Absent if it uses no RDMA adapter.
    pub adapters: Option<Adapters>,
}

/// How a rank uses its host's RDMA adapters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adapters {
    /// Such as `mlx5_0:1`.
    pub ports: Vec<String>,
    /// To how many peers it has a connection.
    pub connected: usize,
    /// How many others it reaches by datagrams.
    pub on_datagrams: usize,
    /// How many it has left to TCP.
    pub on_tcp: usize,
}

/// The program's frames in one thread, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack {
    /// The MPI call that it is in, and how many of the frames lie inside that call.
    pub call: Option<(String, usize)>,
    /// Without Candor's own.
    pub frames: Vec<Frame>,
}

impl Stack {
    /// The name of the MPI call.
    pub fn call(&self) -> Option<&str> {
        self.call.as_ref().map(|(name, _)| name.as_str())
    }

    /// The frames from the one that made the MPI call outwards, or all if there is no call.
    pub fn callers(&self) -> &[Frame] {
        self.frames.get(self.call.as_ref().map_or(0, |&(_, depth)| depth)..).unwrap_or_default()
    }
}

/// An instruction, in a form that means the same in every process.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The path of a program or a library.
    pub file: String,
    /// The address within it.
    pub address: u64,
}

/// A communicator.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Comm {
    /// The same in all its members.
    pub context: (u64, u64),
    /// What to call it.
    pub name: String,
}

/// The other end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Party {
    /// As the program names it, in the communicator.
    pub rank: u32,
    /// In the job, after whose ranks come those of others.
    pub world: u32,
    /// Whether it is of another job.
    pub is_guest: bool,
}

/// Something that has started and is not complete.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Operation {
    /// What it is.
    pub kind: Kind,
    /// Where.
    pub comm: Comm,
    /// Whom a send or a receive is with, unless it is any.
    pub peer: Option<Party>,
    /// Its tag, unless it is any.
    pub tag: Option<u32>,
    /// How long its message is, once that is known.
    pub len: usize,
    /// How far its message has come.
    pub stage: Stage,
}

/// A kind of operation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// A receive.
    Receive,
    /// A probe.
    Probe,
    /// A send that may complete without its receive.
    Send,
    /// One that may not.
    SynchronousSend,
    /// A collective.
    Collective {
        /// Its call.
        call: String,
        /// Those that all members must agree on, if it is the program's own.
        arguments: String,
        /// How many came before it on the communicator.
        number: u64,
    },
    /// Anything else, in words.
    Other(String),
}

/// Where a message stands in its protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stage {
    /// A receive has matched nothing; a send waits for room in the transport.
    Unstarted,
    /// A send waits for its receiver to accept it.
    Announced,
    /// Its data is moving.
    Moving,
}

/// A message that has arrived.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Message {
    /// Where.
    pub comm: Comm,
    /// From whom.
    pub source: Party,
    /// Its tag.
    pub tag: u32,
    /// Its length.
    pub len: usize,
}
