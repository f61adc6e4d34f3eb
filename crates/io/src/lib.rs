//! MPI-IO, free of handles and of waiting.
//!
//! A [`View`] maps a rank's stream of bytes to places in a [`File`], and an [`Access`] moves a [`Region`] of that
//! stream. What takes several ranks is a future over a [`Team`], which starts the engine's collectives. So one text
//! serves blocking and nonblocking calls, and a test polls all the ranks in one thread.
//!
//! No write reads the file first or stores a byte that it was not given, so ranks cannot undo each other's writes.

mod coverage;
mod error;
mod file;
mod hints;
mod independent;
mod mapped;
mod memory;
mod name;
mod plan;
mod storage;
mod team;
mod two_phase;
mod view;

pub use error::{Error, Kind, Result};
pub use file::{Access, Direction, File, Mode};
pub use hints::Hints;
pub use plan::{Aggregators, Claim, Plan};
pub use storage::{Storage, delete};
pub use team::{Team, agree, gather_all};
pub use view::{Region, View};
