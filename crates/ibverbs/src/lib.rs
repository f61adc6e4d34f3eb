//! Safe wrappers of `libibverbs` and `librdmacm`. Each library is opened when it is first needed.
//!
//! An object keeps alive those that it was made from, so they may be dropped in any order. What stays unsafe is
//! lending memory to the adapter, since no lifetime can say when the adapter is done with it.
#![allow(unsafe_code, reason = "calls C libraries")]

pub mod cm;
mod completion;
mod device;
mod memory;
mod pair;
mod port;
mod sys;
mod work;

pub use completion::{Completion, CompletionQueue, Fault};
pub use device::{Atomics, Device, Event, Limits, Listing, Paging, is_present, list};
pub use memory::{Access, Local, Pinned, Region, Remote, fork_copies_pinned_pages};
pub use pair::{Connection, Depths, QueuePair, SharedQueue};
pub use port::{Gid, GidKind, Port, PortState};
pub use work::{Action, Destination, Manner, Route, Work};
