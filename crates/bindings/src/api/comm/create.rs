//! Making and freeing communicators.

use std::sync::Arc;

use candor_engine::topology::Topology;
use candor_engine::{Creation, Key, Started};

use super::{enter, enter_early, enter_intra};
use crate::api::p2p;
use crate::api::prelude::*;
use crate::form::Blocking;
use crate::objects::{CommData, Holder};
use crate::{Attributes, Info};

/// Gives the new communicator `key` its parent's error handler and session, and nothing else.
pub(crate) fn adopt(state: &mut State, parent: Key, key: Key) -> &mut CommData {
    let CommData { ref error_handler, session, .. } = state.comms[parent];
    state
        .comms
        .insert(key, CommData { error_handler: error_handler.clone(), session, ..CommData::default() });
    if let Some(both) = state.engine.both_groups(key) {
        state.comms.insert(both, CommData { serves: Some(key), ..CommData::default() });
    }
    &mut state.comms[key]
}

/// Waits for a communicator to be made. It is null for a process that is left out.
pub(crate) unsafe fn complete<A: Abi>(
    mut mpi: Mpi,
    parent: Key,
    Creation { comm, started }: Creation,
    topology: Option<Topology>,
) -> Result<A::Comm> {
    if let Some(key) = comm {
        adopt(&mut mpi, parent, key).topology = topology.map(Arc::new);
    }
    if let Started::Request(request) = started {
        mpi = mpi.finish::<A>(request, None)?;
    }
    let Some(key) = comm else { return Ok(Handle::NULL) };
    if mpi.engine.comm(key).is_some() {
        return Ok(Handle::object(key));
    }
    // No rank of the remote group chose it.
    release(&mut mpi, key);
    Ok(Handle::NULL)
}

/// Lets go of a communicator whose attributes are gone. Its error handler stays, for requests that fail late.
fn release(state: &mut State, key: Key) {
    let data = &mut state.comms[key];
    (data.topology, data.neighborhood, data.labels) = Default::default();
    state.buffers.remove(&Holder::Comm(key));
    state.dynamic.parent.take_if(|parent| *parent == key);
    state.engine.free_comm(key);
}

/// Every form of duplication. Attributes are copied before it returns, so later changes to `comm` do not show.
#[inline]
unsafe fn duplicate<A: Abi, F: Form<A>>(
    comm: A::Comm,
    info: A::Info,
    newcomm: *mut A::Comm,
    form: F,
) -> Result<()> {
    let (mpi, parent) = enter::<A>("comm", comm)?;
    let hints = (info != Handle::NULL).then(|| Info::from_handle::<A>(info)).transpose()?;
    let newcomm = arg::new_handle("newcomm", newcomm)?;
    let CommData { has_attributes, ref topology, .. } = mpi.comms[parent];
    let topology = topology.clone();
    let (mut made, mut request) = (None, None);
    form.run(mpi, |mpi| {
        let Creation { comm, started } = mpi.engine.duplicate(parent, !F::BLOCKS)?;
        let data = adopt(mpi, parent, comm.expect("no rank is left out"));
        (data.has_attributes, data.topology) = (has_attributes, topology);
        if let Some(hints) = &hints {
            data.take_hints(hints);
        }
        made = comm;
        if let (Started::Request(key), false) = (&started, F::BLOCKS) {
            request = Some(*key);
        }
        Ok(started)
    })?;
    let key = made.expect("it was started");
    if has_attributes && let Err(error) = Attributes::<A, _>::of(comm).copy_to(Handle::object(key)) {
        let mut mpi = runtime::enter()?;
        if let Some(request) = request {
            mpi.engine.free_request(request);
        }
        release(&mut mpi, key);
        return Err(error);
    }
    newcomm.set(Handle::object(key));
    Ok(())
}

/// `MPI_Comm_dup`.
pub unsafe fn comm_dup<A: Abi>(comm: A::Comm, newcomm: *mut A::Comm) -> Result<()> {
    comm_dup_with_info::<A>(comm, Handle::NULL, newcomm)
}

/// `MPI_Comm_dup_with_info`.
pub unsafe fn comm_dup_with_info<A: Abi>(comm: A::Comm, info: A::Info, newcomm: *mut A::Comm) -> Result<()> {
    duplicate::<A, _>(comm, info, newcomm, Blocking)
}

/// `MPI_Comm_idup`.
pub unsafe fn comm_idup<A: Abi>(
    comm: A::Comm,
    newcomm: *mut A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    comm_idup_with_info::<A>(comm, Handle::NULL, newcomm, request)
}

/// `MPI_Comm_idup_with_info`.
pub unsafe fn comm_idup_with_info<A: Abi>(
    comm: A::Comm,
    info: A::Info,
    newcomm: *mut A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    let out = arg::out("request", request)?;
    duplicate::<A, _>(comm, info, newcomm, request).inspect_err(|_| out.set(Handle::NULL))
}

/// `MPI_Comm_split`.
pub unsafe fn comm_split<A: Abi>(
    comm: A::Comm,
    color: c_int,
    key: c_int,
    newcomm: *mut A::Comm,
) -> Result<()> {
    let (mut mpi, parent) = enter::<A>("comm", comm)?;
    let newcomm = arg::new_handle("newcomm", newcomm)?;
    ensure!(
        color >= 0 || color == A::UNDEFINED,
        Arg,
        "color is {color}, but must be MPI_UNDEFINED or not negative"
    );
    let creation = mpi.engine.split(parent, color.try_into().ok(), key)?;
    newcomm.set(complete::<A>(mpi, parent, creation, None)?);
    Ok(())
}

unsafe fn create<A: Abi>(
    comm: A::Comm,
    group: A::Group,
    tag: Option<u32>,
    newcomm: *mut A::Comm,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let ((parent, within), members) = (mpi.comm::<A>("comm", comm)?, mpi.group::<A>("group", group)?.clone());
    let newcomm = arg::new_handle("newcomm", newcomm)?;
    if let Some(rank) = members.peers().position(|peer| !within.local().contains(peer)) {
        bail!(Group, "group is {:#x}, whose rank {rank} is not in comm", group.to_int());
    }
    let creation = mpi.engine.create(parent, members, tag)?;
    newcomm.set(complete::<A>(mpi, parent, creation, None)?);
    Ok(())
}

/// `MPI_Comm_create`.
pub unsafe fn comm_create<A: Abi>(comm: A::Comm, group: A::Group, newcomm: *mut A::Comm) -> Result<()> {
    create::<A>(comm, group, None, newcomm)
}

/// `MPI_Comm_create_group`.
pub unsafe fn comm_create_group<A: Abi>(
    comm: A::Comm,
    group: A::Group,
    tag: c_int,
    newcomm: *mut A::Comm,
) -> Result<()> {
    enter_intra::<A>("comm", comm)?;
    create::<A>(comm, group, Some(p2p::tag("tag", tag)?), newcomm)
}

/// `MPI_Comm_free`. If a delete callback fails, the communicator stays.
pub unsafe fn comm_free<A: Abi>(comm: *mut A::Comm) -> Result<()> {
    let handle = arg::read("comm", comm)?;
    let (mut mpi, key) = enter_early::<A>(handle)?;
    if let Decoded::Predefined(_) = handle.decode() {
        return Err(handle.invalid("comm"));
    }
    if mpi.comms[key].has_attributes {
        drop(mpi);
        Attributes::<A, _>::of(handle).clear()?;
        (mpi, _) = enter_early::<A>(handle)?;
    }
    release(&mut mpi, key);
    arg::write("comm", comm, Handle::NULL)
}
