//! What the program is told when ranks disagree on a collective.

use std::sync::OnceLock;

use candor_engine::{Dispute, Key, Topic, WORLD};

use crate::error::report;
use crate::runtime::State;
use crate::{Class, Error, Result};

/// This process's first harmless dispute. Many ranks often have the same, so `MPI_Finalize` picks one to tell.
static WARNING: OnceLock<String> = OnceLock::new();

/// Prints the warning, if there is one.
pub(crate) fn give_warning() {
    if let Some(story) = WARNING.get() {
        report(format_args!("warning: {story}; the standard forbids that, but the result was as intended"));
    }
}

impl State {
    /// The result of a collective on `comm` that ended in `dispute`. A harmless one is only a warning.
    #[cold]
    pub(crate) fn settle_dispute(&self, comm: Key, dispute: &Dispute) -> Result<()> {
        let name = self.comms.name(comm);
        let unnamed = if comm == WORLD { "MPI_COMM_WORLD" } else { "the communicator" };
        let story = dispute.describe(&name.map_or(unnamed.into(), String::from_utf8_lossy));
        let class = match dispute.topic {
            Topic::Call => Class::NotSame,
            Topic::Root => Class::Root,
            Topic::Operation => Class::Op,
            Topic::Length => Class::Count,
            Topic::Truncation => Class::Truncate,
            Topic::Harmless => {
                WARNING.get_or_init(|| story);
                if !crate::api::init::has_world() {
                    give_warning();
                }
                return Ok(());
            }
        };
        Err(self.blame(comm, Error::new(class, story)))
    }
}
