//! Making and freeing communicators.

use candor_engine::{Creation, Key, Started};

use super::enter;
use crate::Attributes;
use crate::api::prelude::*;
use crate::objects::CommData;

/// Waits for a communicator to be made. It is null for a process that is left out.
fn complete<A: Abi>(mut mpi: Mpi, parent: Key, creation: Creation) -> Result<A::Comm> {
    if let Some(key) = creation.comm {
        let data = CommData { error_handler: mpi.comms[parent].error_handler.clone(), has_attributes: false };
        mpi.comms.insert(key, data);
    }
    if let Started::Request(request) = creation.started {
        mpi.finish::<A>(request, None)?;
    }
    Ok(creation.comm.map_or(Handle::NULL, Handle::object))
}

/// `MPI_Comm_dup`.
pub unsafe fn comm_dup<A: Abi>(comm: A::Comm, newcomm: *mut A::Comm) -> Result<()> {
    let (mut mpi, parent) = enter::<A>("comm", comm)?;
    let newcomm = arg::out("newcomm", newcomm)?;
    let creation = mpi.engine.duplicate(parent, false)?;
    newcomm.set(complete::<A>(mpi, parent, creation)?);
    Ok(())
}

/// `MPI_Comm_split`.
pub unsafe fn comm_split<A: Abi>(
    comm: A::Comm,
    color: c_int,
    key: c_int,
    newcomm: *mut A::Comm,
) -> Result<()> {
    let (mut mpi, parent) = enter::<A>("comm", comm)?;
    let newcomm = arg::out("newcomm", newcomm)?;
    ensure!(
        color >= 0 || color == A::UNDEFINED,
        Arg,
        "color is {color}, but must be MPI_UNDEFINED or not negative"
    );
    let creation = mpi.engine.split(parent, color.try_into().ok(), key)?;
    newcomm.set(complete::<A>(mpi, parent, creation)?);
    Ok(())
}

/// `MPI_Comm_free`.
pub unsafe fn comm_free<A: Abi>(comm: *mut A::Comm) -> Result<()> {
    let handle = arg::read("comm", comm)?;
    let (mut mpi, key) = enter::<A>("comm", handle)?;
    if let Decoded::Predefined(_) = handle.decode() {
        return Err(handle.invalid("comm"));
    }
    if mpi.comms[key].has_attributes {
        drop(mpi);
        Attributes::<A, _>::of(handle).clear()?;
        (mpi, _) = enter::<A>("comm", handle)?;
    }
    mpi.engine.free_comm(key);
    arg::write("comm", comm, Handle::NULL)
}
