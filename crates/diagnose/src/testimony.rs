//! What ranks and the judge say to each other.

use serde::{Deserialize, Serialize};

use crate::{Limits, Rumour, Snapshot, Stack, Summary};

/// From a rank, or about one, to the judge. A healthy job sends only [`Testimony::Finished`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Testimony {
    /// It has waited for a while. It says so again only after an answer in which it was not at rest.
    Waiting(Limits),
    /// The answer to the survey of this number.
    Answer(u32, Snapshot),
    /// Its account, just before it finishes, if the job asks for one.
    Summary(Box<Summary>),
    /// Something that many ranks may find. Only the job's first on each topic is printed.
    #[expect(missing_docs)]
    Warning { topic: u8, text: String },
    /// It will never call MPI again, and nothing that it sent is still on its way.
    Finished,
    /// Another program has started in its place, as a wrapper script may run one after another.
    Rejoined,
    /// It is about to die of a fault, once it is [heard](Order::Heard).
    Crashed(Box<Crash>),
    /// It is about to die of the signal of this name from outside, once it is heard.
    Interrupted(String),
    /// Its link has closed. This is its host.
    Vanished(String),
}

/// From the judge to every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// Send a snapshot.
    Survey(Survey),
    /// Tell this to the jobs that are connected to this one.
    Spread(Rumour),
    /// The report is out, and a rank that is dying may go on with that.
    Heard,
    /// The job cannot go on, and the report says why.
    End {
        /// The rank that tells the launcher.
        by: u32,
    },
}

/// A request for snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    /// Tells its answers from late ones.
    pub number: u32,
    /// How much to say.
    pub depth: Depth,
}

/// How much a snapshot says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Depth {
    /// No detail. A rank counts as blocked only if it has itself looked again since it was asked.
    Brief,
    /// The same with detail. No rank is working, so each first buffers the sends that programs rely on.
    Proof,
    /// Detail, at once.
    Detail,
    /// That, and the instruction that a rank which computes is at.
    Places,
    /// That, and its callers.
    Stacks,
}

/// A fatal signal that a rank brought on itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crash {
    /// The name of its host.
    pub host: String,
    /// The signal's name, and what it means.
    pub signal: String,
    /// The address that could not be reached.
    pub address: Option<u64>,
    /// Whether that address is in the thread's stack.
    pub has_overflowed: bool,
    /// The buffer of the MPI call that has that address.
    pub buffer: Option<Lent>,
    /// Of the thread that crashed.
    pub stack: Stack,
}

/// Memory that the program has given to a call.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lent {
    /// Its first address.
    pub start: u64,
    /// How many bytes its count and datatype span.
    pub len: u64,
}
