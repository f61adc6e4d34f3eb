//! Communicators, matching, protocols and collectives.
//!
//! An [`Engine`] is a value that never blocks and never runs user code. Its owner starts operations, calls
//! [`Engine::progress`] until they complete, and runs the [`Callback`]s that it hands out. Arguments are
//! checked before they get here: a stale key or a rank out of range is a bug in the caller.

mod collective;
mod comm;
mod context;
mod counters;
mod engine;
mod errand;
mod group;
mod inspect;
mod matching;
mod observe;
mod p2p;
mod process;
mod request;
mod slab;
pub mod topology;
mod window;

pub use collective::{
    Blocks, Callback, Closing, Collective, Creation, Dispute, Manner, Name, PendingCollective, ROOT,
    Reduction, Routine, Short, Signature, Topic, UserOperation, Waiting,
};
pub use comm::{Comm, Inter, SELF, WORLD};
pub use context::Context;
pub use counters::{Counter, Counters};
pub use engine::{Awaited, Engine, Error};
pub use group::Group;
pub use inspect::Focus;
pub use matching::{ANY, Pattern};
pub use observe::{Happening, Level};
pub use p2p::{Account, Claimed, Mode, Partitioning, Persistent, SHORT_PAYLOAD};
pub use process::{Process, Processes};
pub use request::{Outcome, Reaped, RequestState, Started, Status};
pub use slab::{Key, Slab};
pub use window::{
    Access, Action, Call, Completion, Controls, Issued, LockType, Need, Neighbour, Outside, Reach, Shape,
    Spot, Window, WindowError, WindowWait,
};

/// A process's place in a group.
pub type Rank = u32;

/// The rank that stands for `MPI_PROC_NULL`: messages to and from it are empty, and complete at once.
pub const NOBODY: Rank = u32::MAX - 1;
