//! Sessions.

use candor_engine::Key;

use crate::abi::{Abi, Decoded, Handle};
use crate::runtime::{self, Mpi};
use crate::{ErrorHandler, Info, Result, Subject};

/// One user of the engine.
pub(crate) struct Session {
    pub error_handler: ErrorHandler,
    pub hints: Info,
}

impl Session {
    /// Runs a call on the argument `session`, whose handler hears of any error.
    pub fn call<A: Abi, R>(session: A::Session, call: impl FnOnce(Mpi, Key) -> Result<R>) -> Result<R> {
        let (Ok(mpi), Decoded::Object(key)) = (runtime::enter(), session.decode()) else {
            return Err(session.invalid("session"));
        };
        let handler = mpi.sessions.get(key).ok_or_else(|| session.invalid("session"))?.error_handler.clone();
        call(mpi, key).map_err(|error| error.on(Subject::Session(Some(key)), handler))
    }
}
