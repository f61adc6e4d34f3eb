//! Completing those requests of an array that are ready.

use candor_engine::RequestState;

use super::array::Requests;
use super::collect::Style;
use crate::api::prelude::*;

unsafe fn some<A: Abi>(
    call: &'static str,
    style: Style,
    incount: c_int,
    array: *const A::Request,
    outcount: *mut c_int,
    indices: *mut c_int,
    statuses: *mut A::Status,
) -> Result<()> {
    let count = incount.count("incount")?;
    let (mpi, requests) = (runtime::enter()?, Requests::<A>::new(call, style, count, array)?);
    let (outcount, indices) =
        (arg::out("outcount", outcount)?, arg::slice_mut("array_of_indices", indices, count)?);
    let statuses = arg::statuses::<A>(statuses, count)?;
    // Polling first keeps a request that is always complete from starving the others.
    let (mpi, first) = match requests.look_for_any(mpi.poll()?)? {
        Some((mpi, Some(first))) => (mpi, first),
        found => {
            outcount.set(if found.is_some() { A::UNDEFINED } else { 0 });
            return Ok(());
        }
    };
    let complete = (first..count)
        .filter(|&index| matches!(requests.state(&mpi, index), Some(RequestState::Complete) | None));
    let found = complete.zip(indices.iter_mut()).map(|(index, out)| *out = index as c_int).count();
    outcount.set(found as c_int);
    requests.collect_each(mpi, indices[..found].iter().map(|&index| index as usize).enumerate(), statuses)
}

/// `MPI_Waitsome`.
pub unsafe fn waitsome<A: Abi>(
    incount: c_int,
    array_of_requests: *mut A::Request,
    outcount: *mut c_int,
    array_of_indices: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    some::<A>(
        "MPI_Waitsome",
        Style::Wait,
        incount,
        array_of_requests,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

/// `MPI_Testsome`.
pub unsafe fn testsome<A: Abi>(
    incount: c_int,
    array_of_requests: *mut A::Request,
    outcount: *mut c_int,
    array_of_indices: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    some::<A>(
        "MPI_Testsome",
        Style::Test,
        incount,
        array_of_requests,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

/// `MPI_Request_get_status_some`.
pub unsafe fn request_get_status_some<A: Abi>(
    incount: c_int,
    array_of_requests: *const A::Request,
    outcount: *mut c_int,
    array_of_indices: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    some::<A>(
        "MPI_Request_get_status_some",
        Style::Inspect,
        incount,
        array_of_requests,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}
