//! What the engine shows a tool, beside its counters.

use candor_transport::Transport;

use crate::engine::Core;
use crate::{Engine, Pattern};

/// An amount that rises and falls.
#[derive(Clone, Copy, Debug)]
pub enum Level {
    /// Receives that wait for a message, those of collectives included.
    PostedReceives,
    /// Messages that no receive has taken.
    UnexpectedMessages,
    /// The payload that is kept for them, beyond what fits an envelope.
    UnexpectedBytes,
    /// Requests that exist.
    Requests,
}

/// Something off the quick path that an observer hears of.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the variants' comments cover their fields")]
pub enum Happening {
    /// A message of the program's, of `len` bytes, came before its receive.
    UnexpectedMessage { pattern: Pattern, len: usize },
    /// A sender was paused, with `kept` bytes of unexpected payload here.
    SenderPaused { kept: usize },
}

impl Core {
    #[inline(always)]
    pub(crate) fn tell_observer(&self, happening: Happening) {
        if let Some(observer) = self.observer {
            observer(happening);
        }
    }
}

impl<T: Transport> Engine<T> {
    /// Has `observer` hear of each [`Happening`], and says whether it is the first. It must not use the engine.
    pub fn observe(&mut self, observer: fn(Happening)) -> bool {
        self.core.observer.replace(observer).is_none()
    }

    /// Where `level` stands now.
    pub fn level(&self, level: Level) -> usize {
        let core = &self.core;
        match level {
            Level::PostedReceives => core
                .comms
                .all
                .iter()
                .flat_map(|(_, comm)| &comm.channels)
                .map(|queues| queues.posted.len())
                .sum(),
            Level::UnexpectedMessages => core.inbox.backlog().0,
            Level::UnexpectedBytes => core.inbox.backlog().1,
            Level::Requests => core.requests.len(),
        }
    }
}
