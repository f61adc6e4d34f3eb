//! Communicators.

pub mod attributes;
pub mod create;
pub mod from_group;
pub mod hardware;
pub mod inter;
pub(crate) mod link;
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

/// Like [`enter`], for a call that needs no group. As in MPICH, `comm` may be a duplicate that is not yet complete.
fn enter_early<A: Abi>(comm: A::Comm) -> Result<(Mpi, Key)> {
    let mpi = runtime::enter()?;
    let key = match comm.decode() {
        Decoded::Object(key) if mpi.engine.is_being_made(key) => key,
        _ => mpi.comm::<A>("comm", comm)?.0,
    };
    Ok((mpi, key))
}

/// Like [`enter`], for a call that takes no intercommunicator.
pub(crate) fn enter_intra<A: Abi>(name: &str, comm: A::Comm) -> Result<(Mpi, Key)> {
    let (mpi, key) = enter::<A>(name, comm)?;
    let is_intra = mpi.engine.both_groups(key).is_none();
    ensure!(
        is_intra,
        Comm,
        "{name} is {:#x}, an intercommunicator, which this call does not take",
        comm.to_int()
    );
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
    write_group::<A>("group", group, |state| {
        let (key, comm) = state.comm::<A>("comm", comm)?;
        Ok((comm.local().clone(), state.comms[key].session))
    })
}

/// `MPI_Comm_compare`.
pub unsafe fn comm_compare<A: Abi>(comm1: A::Comm, comm2: A::Comm, result: *mut c_int) -> Result<()> {
    let mpi = runtime::enter()?;
    let ((_, first), (_, second)) = (mpi.comm::<A>("comm1", comm1)?, mpi.comm::<A>("comm2", comm2)?);
    let same = if comm1 == comm2 { A::IDENT } else { A::CONGRUENT };
    let local = likeness::<A>(first.local(), second.local(), same);
    let remote = likeness::<A>(first.remote(), second.remote(), same);
    let worse = [A::UNEQUAL, A::SIMILAR].into_iter().find(|likeness| [local, remote].contains(likeness));
    arg::write("result", result, worse.unwrap_or(same))
}
