//! Completing one request of an array.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use candor_engine::RequestState;

use super::array::Requests;
use super::collect::{Style, answer, collect};
use crate::api::prelude::*;

/// Up to this length an array is searched from its start, as in MPICH.
const SHORT: usize = 1024;

/// Searches a long array from where the last search ended, so that taking its requests one by one is not quadratic.
#[cold]
fn look_on<A: Abi>(requests: &Requests<A>, mpi: Mpi) -> Result<Option<(Mpi, Option<usize>)>> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let is_complete = |&index: &usize| requests.state(&mpi, index) == Some(RequestState::Complete);
    let found = match (NEXT.load(Relaxed)..requests.handles.len()).find(is_complete) {
        None => requests.look_for_any(mpi)?,
        index => Some((mpi, index)),
    };
    if let Some((_, Some(index))) = found {
        NEXT.store(index + 1, Relaxed);
    }
    Ok(found)
}

unsafe fn any<A: Abi>(
    call: &'static str,
    style: Style,
    count: c_int,
    array: *const A::Request,
    index: *mut c_int,
    flag: Option<&Cell<c_int>>,
    status: *mut A::Status,
) -> Result<()> {
    let (mpi, requests) = (runtime::enter()?, Requests::<A>::new(call, style, count.count("count")?, array)?);
    let (index, status) = (arg::out("index", index)?, arg::status::<A>(status)?);
    let found =
        if requests.handles.len() > SHORT { look_on(&requests, mpi) } else { requests.look_for_any(mpi) }?;
    answer(flag, found.is_some());
    index.set(c_int::or_undefined::<A>(found.as_ref().and_then(|(_, complete)| *complete)));
    let Some((mpi, complete)) = found else { return Ok(()) };
    let null = Cell::new(Handle::NULL);
    collect::<A>(
        mpi,
        style,
        "one of array_of_requests",
        complete.map_or(&null, |index| &requests.handles[index]),
        status,
    )?
    .1
}

/// `MPI_Waitany`.
pub unsafe fn waitany<A: Abi>(
    count: c_int,
    array_of_requests: *mut A::Request,
    index: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    any::<A>("MPI_Waitany", Style::Wait, count, array_of_requests, index, None, status)
}

/// `MPI_Testany`.
pub unsafe fn testany<A: Abi>(
    count: c_int,
    array_of_requests: *mut A::Request,
    index: *mut c_int,
    flag: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    any::<A>(
        "MPI_Testany",
        Style::Test,
        count,
        array_of_requests,
        index,
        Some(arg::out("flag", flag)?),
        status,
    )
}

/// `MPI_Request_get_status_any`.
pub unsafe fn request_get_status_any<A: Abi>(
    count: c_int,
    array_of_requests: *const A::Request,
    index: *mut c_int,
    flag: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    any::<A>(
        "MPI_Request_get_status_any",
        Style::Inspect,
        count,
        array_of_requests,
        index,
        Some(arg::out("flag", flag)?),
        status,
    )
}
