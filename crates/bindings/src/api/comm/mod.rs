//! Communicators.

pub mod attributes;
pub mod create;
pub mod properties;

use candor_engine::Key;

use super::group::{likeness, write_group};
use super::prelude::*;

/// Takes the engine, and finds the communicator that the argument `name` is a handle of.
#[inline(always)]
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

/// `MPI_Comm_group`.
pub unsafe fn comm_group<A: Abi>(comm: A::Comm, group: *mut A::Group) -> Result<()> {
    write_group::<A>("group", group, |state| Ok(state.comm::<A>("comm", comm)?.1.local().clone()))
}

/// `MPI_Comm_compare`.
pub unsafe fn comm_compare<A: Abi>(comm1: A::Comm, comm2: A::Comm, result: *mut c_int) -> Result<()> {
    let mpi = runtime::enter()?;
    let ((_, first), (_, second)) = (mpi.comm::<A>("comm1", comm1)?, mpi.comm::<A>("comm2", comm2)?);
    let same = if comm1 == comm2 { A::IDENT } else { A::CONGRUENT };
    arg::write("result", result, likeness::<A>(first.local(), second.local(), same))
}

/// `MPI_Comm_test_inter`. No call makes an intercommunicator.
pub unsafe fn comm_test_inter<A: Abi>(comm: A::Comm, flag: *mut c_int) -> Result<()> {
    enter::<A>("comm", comm)?;
    arg::write("flag", flag, false.into())
}

fn refuse_intracommunicator<A: Abi>(comm: A::Comm) -> Result<()> {
    enter::<A>("comm", comm)?;
    bail!(Comm, "comm is {:#x}, an intracommunicator, which has no remote group", comm.to_int())
}

/// `MPI_Comm_remote_size`.
pub fn comm_remote_size<A: Abi>(comm: A::Comm, _size: *mut c_int) -> Result<()> {
    refuse_intracommunicator::<A>(comm)
}

/// `MPI_Comm_remote_group`.
pub fn comm_remote_group<A: Abi>(comm: A::Comm, _group: *mut A::Group) -> Result<()> {
    refuse_intracommunicator::<A>(comm)
}

/// `MPI_Comm_get_parent`. No call spawns a job, so none has a parent.
pub unsafe fn comm_get_parent<A: Abi>(parent: *mut A::Comm) -> Result<()> {
    runtime::enter()?;
    arg::write("parent", parent, Handle::NULL)
}
