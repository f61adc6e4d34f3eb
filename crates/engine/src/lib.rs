//! Communicators, matching, protocols and collectives.

mod slab;

pub use slab::{Key, Slab};
