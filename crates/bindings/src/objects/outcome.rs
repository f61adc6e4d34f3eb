//! What a complete operation tells the program.

use std::ffi::c_int;

use candor_engine::{ANY, Focus, Key, NOBODY, Outcome, Reaped};

use crate::abi::{Abi, Status};
use crate::runtime::{self, Mpi, State};
use crate::{Class, Error, Result, Subject};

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
    #[cold]
    fn wrong_length(&self, comm: Key, source: u32, tag: u32, sent: usize, room: usize) -> Error {
        let error = Error::new(
            Class::Truncate,
            format_args!(
                "rank {source} sent {sent} bytes with tag {tag}, but the receive's count has room for only {room}"
            ),
        );
        self.blame(comm, error)
    }

    /// Sends `error` to the handler of the communicator that a request or a message belongs to.
    #[cold]
    pub(crate) fn blame(&self, comm: Key, error: Error) -> Error {
        let (comm, handler) = self.handler_of(comm);
        error.on(Subject::Comm(comm), handler)
    }
}

impl Mpi {
    /// Waits for a request that the program never sees, and reports it.
    #[inline(always)]
    pub(crate) fn finish<A: Abi>(self, request: Key, status: Option<&mut A::Status>) -> Result<Self> {
        let (mpi, ()) = self.wait_for(
            |_| Focus::Request(request),
            #[inline(always)]
            |state| state.engine.is_settled(request).then_some(()),
        )?;
        let (mpi, result) = mpi.conclude::<A>(request, false, status)?;
        result.map(|()| mpi)
    }

    /// Reports a complete request, and reaps it unless it is to be kept.
    ///
    /// The inner result is the request's. The outer one fails only if MPI ends while a callback runs.
    #[inline(always)]
    pub(crate) fn conclude<A: Abi>(
        mut self,
        request: Key,
        keep: bool,
        out: Option<&mut A::Status>,
    ) -> Result<(Self, Result<()>)> {
        let Reaped { status, comm, .. } =
            if keep { self.engine.inspect(request) } else { self.engine.reap(request) };
        let result = match status.outcome {
            Outcome::Done | Outcome::Cancelled => Ok(()),
            Outcome::WrongLength(sent) => {
                Err(self.wrong_length(comm, status.source, status.tag, sent, status.len))
            }
            Outcome::Disputed(index) => self.settle_dispute(comm, &self.engine.dispute(index)),
            Outcome::Referred => return self.conclude_referred::<A>(request, comm, keep, out),
        };
        fill_status::<A>(out, status);
        Ok((self, result))
    }

    /// Reports a generalized request, or one that failed outside the engine.
    #[cold]
    fn conclude_referred<A: Abi>(
        mut self,
        request: Key,
        comm: Key,
        keep: bool,
        out: Option<&mut A::Status>,
    ) -> Result<(Self, Result<()>)> {
        let (failure, generalized) = match keep {
            true => (self.failures.get(&request).cloned(), self.generalized.get(&request).copied()),
            false => (self.failures.remove(&request), self.generalized.remove(&request)),
        };
        if let Some(error) = failure {
            fill_status::<A>(out, candor_engine::Status::EMPTY);
            let error = self.blame(comm, error);
            return Ok((self, Err(error)));
        }
        let generalized = generalized.expect("a referred request failed or is generalized");
        drop(self);
        let queried = generalized.query::<A>(out);
        let freed = if keep { Ok(()) } else { generalized.free() };
        Ok((runtime::enter()?, freed.and(queried)))
    }
}
