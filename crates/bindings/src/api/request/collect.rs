//! What every wait and test does: look for complete requests, and report them.

use std::cell::Cell;

use candor_engine::{Focus, RequestState};

use crate::api::prelude::*;
use crate::objects::fill_status;

/// What a call does about requests that are not complete, and with those that are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Wait,
    Test,
    /// Tests, and leaves the requests as they are.
    Inspect,
}

/// Where a request stands. A null one is inactive, and a bad one has no state.
#[inline(always)]
pub(super) fn state_of<A: Abi>(state: &State, request: A::Request) -> Option<RequestState> {
    match request.decode() {
        Decoded::Object(key) => state.engine.request_state(key),
        Decoded::Predefined(PredefinedRequest::Completed) => Some(RequestState::Complete),
        Decoded::Null => Some(RequestState::Inactive),
        Decoded::Invalid => None,
    }
}

/// What a wait for `request` alone is a wait for.
pub(super) fn focus_on<A: Abi>(request: A::Request) -> Focus {
    if let Decoded::Object(key) = request.decode() { Focus::Request(key) } else { Focus::Anything }
}

/// Looks until `found` has a result, or only twice if the call must not wait.
#[inline(always)]
pub(super) fn look<R>(
    mut mpi: Mpi,
    style: Style,
    focus: impl Fn(&State) -> Focus,
    mut found: impl FnMut(&mut State) -> Option<R>,
) -> Result<Option<(Mpi, R)>> {
    if style == Style::Wait {
        return mpi.wait_for(focus, found).map(Some);
    }
    mpi.engine.transport_mut().flush();
    let mut result = found(&mut mpi);
    if result.is_none() {
        mpi = mpi.poll()?;
        result = found(&mut mpi);
    }
    let Some(result) = result else {
        mpi.missed(focus);
        return Ok(None);
    };
    Ok(Some((mpi, result)))
}

/// Reports a request that is not pending and, unless only inspecting, is done with it.
///
/// The inner result is the request's. The outer one fails only if MPI ends while a callback runs.
#[inline(always)]
pub(super) fn collect<A: Abi>(
    mpi: Mpi,
    style: Style,
    name: &str,
    request: &Cell<A::Request>,
    status: Option<&mut A::Status>,
) -> Result<(Mpi, Result<()>)> {
    let (handle, keep) = (request.get(), style == Style::Inspect);
    match (state_of::<A>(&mpi, handle), handle.decode()) {
        (None, _) => Ok((mpi, Err(handle.invalid(name)))),
        (Some(RequestState::Complete), Decoded::Object(key)) => {
            if !keep && !mpi.engine.inspect(key).persistent {
                request.set(Handle::NULL);
            }
            mpi.conclude::<A>(key, keep, status)
        }
        (Some(found), _) => {
            if !keep && found == RequestState::Complete {
                request.set(Handle::NULL);
            }
            fill_empty::<A>(status);
            Ok((mpi, Ok(())))
        }
    }
}

#[inline(always)]
pub(super) fn fill_empty<A: Abi>(status: Option<&mut A::Status>) {
    if let Some(status) = status {
        status.set_error(A::SUCCESS);
        fill_status::<A>(Some(status), candor_engine::Status::EMPTY);
    }
}

/// Sets `flag` if there is one.
pub(super) fn answer(flag: Option<&Cell<c_int>>, value: bool) {
    flag.inspect(|flag| flag.set(value.into()));
}
