//! Explains hangs and crashes, with no sockets or clock.
//!
//! Ranks give [`Testimony`] to one [`Judge`], which asks for a [`Snapshot`] of each when some have waited for a
//! while. A [`Picture`] holds one from every rank, and [`report`] puts it into words.

mod graph;
mod hello;
mod judge;
mod picture;
pub mod report;
mod snapshot;
mod summary;
mod testimony;
pub mod text;
mod ties;
pub mod wire;

pub use hello::{Charter, Commission, Gate, HUB_PREFIX, Hello, hub_name, socket_name};
pub use judge::{Judge, Limits, Ruling};
pub use picture::{Finding, Picture, Standing};
pub use snapshot::{
    Activity, Adapters, Comm, Detail, Frame, Kind, Message, Operation, Party, Snapshot, Stack, Stage, Traffic,
};
pub use summary::{Summary, Usage};
pub use testimony::{Crash, Depth, Lent, Order, Survey, Testimony};
pub use ties::{Rumour, Tie};
