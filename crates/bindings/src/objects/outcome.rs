//! What a complete operation tells the program.

use std::ffi::c_int;

use candor_engine::{ANY, Key, NOBODY, Outcome, Reaped};

use crate::abi::{Abi, Status};
use crate::runtime::{Mpi, State};
use crate::{Class, Error, Result};

/// Fills in a status, unless it is ignored. `MPI_ERROR` is left alone.
#[inline(always)]
pub(crate) fn fill_status<A: Abi>(out: Option<&mut A::Status>, status: candor_engine::Status) {
    let Some(out) = out else { return };
    out.set_source(match status.source {
        ANY => A::ANY_SOURCE,
        NOBODY => A::PROC_NULL,
        rank => rank as c_int,
    });
    out.set_tag(if status.tag == ANY { A::ANY_TAG } else { status.tag as c_int });
    out.set_outcome(status.len, status.outcome == Outcome::Cancelled);
}

impl State {
    /// Reports a complete operation: its status, and its error if it failed.
    #[inline(always)]
    pub(crate) fn report<A: Abi>(
        &self,
        Reaped { status, comm, .. }: Reaped,
        out: Option<&mut A::Status>,
    ) -> Result<()> {
        fill_status::<A>(out, status);
        match status.outcome {
            Outcome::Done | Outcome::Cancelled => Ok(()),
            Outcome::WrongLength(sent) => {
                Err(self.wrong_length(comm, status.source, status.tag, sent, status.len))
            }
        }
    }

    #[cold]
    fn wrong_length(&self, comm: Key, source: u32, tag: u32, sent: usize, room: usize) -> Error {
        let tag = if tag == ANY { String::new() } else { format!(" with tag {tag}") };
        let error = match sent > room {
            true => Error::new(
                Class::Truncate,
                format_args!(
                    "rank {source} sent {sent} bytes{tag}, but the receive's count has room for only {room}"
                ),
            ),
            false => Error::new(
                Class::Count,
                format_args!("rank {source} reduces {sent} bytes, but this rank's count makes {room}"),
            ),
        };
        self.blame(comm, error)
    }

    /// Sends `error` to the handler of the communicator that a request or a message belongs to.
    #[cold]
    pub(crate) fn blame(&self, comm: Key, error: Error) -> Error {
        let (comm, handler) = self.handler_of(comm);
        error.on(comm, handler)
    }
}

impl Mpi {
    /// Waits for a request that the program never sees, and reports it.
    #[inline(always)]
    pub(crate) fn finish<A: Abi>(self, request: Key, status: Option<&mut A::Status>) -> Result<Self> {
        let (mut mpi, ()) = self.wait(
            #[inline(always)]
            |state| state.engine.is_settled(request).then_some(()),
        )?;
        let reaped = mpi.engine.reap(request);
        mpi.report::<A>(reaped, status).map(|()| mpi)
    }
}
