//! Communicators.

pub mod create;
pub mod properties;

use candor_engine::Key;

use super::prelude::*;

/// Takes the engine, and finds the communicator that the argument `name` is a handle of.
pub(crate) fn enter<A: Abi>(name: &str, comm: A::Comm) -> Result<(Mpi, Key)> {
    let mpi = runtime::enter()?;
    let (key, _) = mpi.comm::<A>(name, comm)?;
    Ok((mpi, key))
}

/// `MPI_Comm_rank`.
#[inline(always)]
pub unsafe fn comm_rank<A: Abi>(comm: A::Comm, rank: *mut c_int) -> Result<()> {
    let value = runtime::enter()?.comm::<A>("comm", comm)?.1.rank();
    arg::write("rank", rank, value as c_int)
}

/// `MPI_Comm_size`.
#[inline(always)]
pub unsafe fn comm_size<A: Abi>(comm: A::Comm, size: *mut c_int) -> Result<()> {
    let value = runtime::enter()?.comm::<A>("comm", comm)?.1.size();
    arg::write("size", size, value as c_int)
}
