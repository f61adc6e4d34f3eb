//! The sockets around [`candor_diagnose`].
//!
//! Each host of a job has a [`Hub`] that its ranks link to. The hubs form a tree, whose root has the judge. Under
//! Candor's launcher each agent holds one, and carries what they say. Under any other, the first rank of each host
//! starts a process that [serves](serve_alone) as one, and they link up over TCP.

mod alone;
mod court;
mod hub;
mod link;
pub mod owner;
mod site;
mod symbols;

pub use alone::serve_alone;
pub use hub::{Event, Hub};
pub use site::print_site;
pub use symbols::DebugInfo;
