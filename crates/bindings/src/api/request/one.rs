//! Waiting for one request, and testing it.

use std::cell::Cell;

use candor_engine::RequestState;

use super::collect::{Style, collect, focus_on, look, state_of};
use crate::api::prelude::*;

/// Says whether the request was found complete.
#[inline(always)]
unsafe fn one<A: Abi>(style: Style, request: &Cell<A::Request>, status: *mut A::Status) -> Result<bool> {
    let (status, handle) = (arg::status::<A>(status)?, request.get());
    let settled =
        |state: &mut State| (state_of::<A>(state, handle) != Some(RequestState::Pending)).then_some(());
    let Some((mpi, ())) = look(runtime::enter()?, style, |_| focus_on::<A>(handle), settled)? else {
        return Ok(false);
    };
    collect::<A>(mpi, style, "request", request, status)?.1.map(|()| true)
}

unsafe fn test_one<A: Abi>(
    style: Style,
    request: &Cell<A::Request>,
    flag: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    let flag = arg::out("flag", flag)?;
    let result = one::<A>(style, request, status);
    // A request that failed is complete.
    flag.set((!matches!(result, Ok(false))).into());
    result.map(drop)
}

/// `MPI_Wait`.
#[inline(always)]
pub unsafe fn wait<A: Abi>(request: *mut A::Request, status: *mut A::Status) -> Result<()> {
    one::<A>(Style::Wait, arg::out("request", request)?, status).map(drop)
}

/// `MPI_Test`.
pub unsafe fn test<A: Abi>(request: *mut A::Request, flag: *mut c_int, status: *mut A::Status) -> Result<()> {
    test_one::<A>(Style::Test, arg::out("request", request)?, flag, status)
}

/// `MPI_Request_get_status`.
pub unsafe fn request_get_status<A: Abi>(
    request: A::Request,
    flag: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    test_one::<A>(Style::Inspect, &Cell::new(request), flag, status)
}
