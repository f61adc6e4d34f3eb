//! Completing all requests of an array.

use std::cell::Cell;

use candor_engine::RequestState;

use super::array::Requests;
use super::collect::{Style, answer, focus_on, look};
use crate::api::prelude::*;

#[inline(always)]
unsafe fn all<A: Abi>(
    call: &'static str,
    style: Style,
    count: c_int,
    array: *const A::Request,
    flag: Option<&Cell<c_int>>,
    statuses: *mut A::Status,
) -> Result<()> {
    let count = count.count("count")?;
    let (mut mpi, requests) = (runtime::enter()?, Requests::<A>::new(call, style, count, array)?);
    let mut statuses = arg::statuses::<A>(statuses, count)?;
    let collected =
        if style == Style::Wait { requests.collect_successes(&mut mpi, statuses.as_deref_mut()) } else { 0 };
    if style == Style::Wait && collected == count {
        mpi.engine.transport_mut().flush();
        return Ok(());
    }
    requests.check(&mpi, collected)?;
    let mut settled = collected;
    let focus = |state: &State| {
        let pending =
            (collected..count).find(|&index| requests.state(state, index) == Some(RequestState::Pending));
        pending.map(|index| focus_on::<A>(requests.handles[index].get())).unwrap_or_default()
    };
    let found = look(mpi, style, focus, |state| {
        while settled < count && requests.state(state, settled) != Some(RequestState::Pending) {
            settled += 1;
        }
        (settled == count).then_some(())
    })?;
    answer(flag, found.is_some());
    found.map_or(Ok(()), |(mpi, ())| {
        requests.collect_each(mpi, (collected..count).map(|index| (index, index)), statuses)
    })
}

/// `MPI_Waitall`.
pub unsafe fn waitall<A: Abi>(
    count: c_int,
    array_of_requests: *mut A::Request,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    all::<A>("MPI_Waitall", Style::Wait, count, array_of_requests, None, array_of_statuses)
}

/// `MPI_Testall`.
pub unsafe fn testall<A: Abi>(
    count: c_int,
    array_of_requests: *mut A::Request,
    flag: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    all::<A>(
        "MPI_Testall",
        Style::Test,
        count,
        array_of_requests,
        Some(arg::out("flag", flag)?),
        array_of_statuses,
    )
}

/// `MPI_Request_get_status_all`.
pub unsafe fn request_get_status_all<A: Abi>(
    count: c_int,
    array_of_requests: *const A::Request,
    flag: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    all::<A>(
        "MPI_Request_get_status_all",
        Style::Inspect,
        count,
        array_of_requests,
        Some(arg::out("flag", flag)?),
        array_of_statuses,
    )
}
