//! Requests: starting, cancelling and freeing them.

pub mod all;
pub mod any;
mod array;
mod collect;
pub mod generalized;
pub mod one;
pub mod some;

use std::fmt::Display;

use candor_engine::{Key, Mode, NOBODY, Persistent, RequestState};

use super::p2p::buffer::make_room;
use super::prelude::*;

/// The engine's request that the argument `name` is a handle of, unless that was complete from the start.
pub(super) fn live<A: Abi>(
    state: &State,
    name: impl Display,
    request: A::Request,
) -> Result<Option<(Key, RequestState)>> {
    match request.decode() {
        Decoded::Predefined(PredefinedRequest::Completed) => Ok(None),
        Decoded::Object(key) if let Some(found) = state.engine.request_state(key) => Ok(Some((key, found))),
        _ => Err(request.invalid(name)),
    }
}

#[cold]
pub(super) fn refuse<A: Abi>(
    state: &State,
    key: Option<Key>,
    name: impl Display,
    request: A::Request,
    why: &str,
) -> Error {
    let error = Error::new(Class::Request, format_args!("{name} is {:#x}, {why}", request.to_int()));
    match key {
        Some(key) => state.blame(state.engine.inspect(key).comm, error),
        None => error,
    }
}

fn start_one<A: Abi>(state: &mut State, name: impl Display + Copy, request: A::Request) -> Result<()> {
    let found = live::<A>(state, name, request)?;
    let key = found.map(|(key, _)| key);
    let Some(((key, found), (action, len))) =
        found.zip(key.and_then(|key| state.engine.persistent_action(key)))
    else {
        return Err(refuse::<A>(state, key, name, request, "which is not a persistent request"));
    };
    if found != RequestState::Inactive {
        return Err(refuse::<A>(state, Some(key), name, request, "which is already active"));
    }
    if matches!(action, Persistent::Send { mode: Mode::Buffered, dest, .. } if dest != NOBODY) {
        let comm = state.engine.inspect(key).comm;
        make_room(state, comm, len).map_err(|error| state.blame(comm, error))?;
    }
    state.engine.start(key);
    Ok(())
}

/// `MPI_Start`.
pub unsafe fn start<A: Abi>(request: *mut A::Request) -> Result<()> {
    start_one::<A>(&mut *runtime::enter()?, "request", arg::read("request", request)?)
}

/// `MPI_Startall`.
pub unsafe fn startall<A: Abi>(count: c_int, array_of_requests: *mut A::Request) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let requests = arg::slice("array_of_requests", array_of_requests, count.count("count")?)?;
    for (index, &request) in requests.iter().enumerate() {
        start_one::<A>(&mut mpi, format_args!("array_of_requests[{index}]"), request)?;
    }
    Ok(())
}

/// Applies `action` to a request that is not a collective under way.
fn unless_collective<A: Abi>(request: A::Request, action: impl FnOnce(Mpi, Key) -> Result<()>) -> Result<()> {
    let mpi = runtime::enter()?;
    let Some((key, _)) = live::<A>(&mpi, "request", request)? else { return Ok(()) };
    if mpi.engine.is_collective(key) {
        return Err(refuse::<A>(
            &mpi,
            Some(key),
            "request",
            request,
            "a collective, which must run to its end",
        ));
    }
    action(mpi, key)
}

/// `MPI_Cancel`.
pub unsafe fn cancel<A: Abi>(request: *mut A::Request) -> Result<()> {
    unless_collective::<A>(arg::read("request", request)?, Mpi::cancel_request)
}

/// `MPI_Request_free`.
pub unsafe fn request_free<A: Abi>(request: *mut A::Request) -> Result<()> {
    let request = arg::out("request", request)?;
    unless_collective::<A>(request.get(), |mpi, key| {
        // The request is gone even if its `free_fn` fails.
        request.set(Handle::NULL);
        mpi.free_request(key)
    })?;
    request.set(Handle::NULL);
    Ok(())
}
