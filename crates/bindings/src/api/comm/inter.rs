//! Intercommunicators.

use std::marker::PhantomData;

use candor_datatype::Buffer;
use candor_engine::{Group, Key, Rank};

use super::create::{adopt, complete};
use super::link::{Bridge, Side, length};
use super::{enter, enter_intra};
use crate::api::group::write_group;
use crate::api::p2p;
use crate::api::prelude::*;

/// A bridge to a leader with whom this one shares a communicator.
pub(super) struct Messages<A> {
    comm: Key,
    other: Rank,
    tag: u32,
    abi: PhantomData<A>,
}

impl<A: Abi> Messages<A> {
    pub fn new(comm: Key, other: Rank, tag: u32) -> Self {
        Self { comm, other, tag, abi: PhantomData }
    }

    fn swap_exactly(&self, own: &[u8], len: usize) -> Result<Vec<u8>> {
        let (mut mpi, room) = (runtime::enter()?, Buffer::scratch(len));
        let request =
            mpi.engine.swap_aside(self.comm, self.other, self.tag, Buffer::holding(own), room.clone())?;
        mpi.finish::<A>(request, None).map(|_| room.to_vec())
    }
}

impl<A: Abi> Bridge for Messages<A> {
    fn swap(&mut self, own: &[u8]) -> Result<Vec<u8>> {
        let len = length(&self.swap_exactly(&own.len().to_le_bytes(), size_of::<usize>())?);
        self.swap_exactly(own, len)
    }
}

/// `MPI_Intercomm_create`.
pub unsafe fn intercomm_create<A: Abi>(
    local_comm: A::Comm,
    local_leader: c_int,
    peer_comm: A::Comm,
    remote_leader: c_int,
    tag: c_int,
    newintercomm: *mut A::Comm,
) -> Result<()> {
    let (mpi, parent) = enter_intra::<A>("local_comm", local_comm)?;
    let newintercomm = arg::new_handle("newintercomm", newintercomm)?;
    let side = Side::new(&mpi, parent, ("local_leader", Class::Rank), local_leader)?;
    let bridge = side.is_leader.then(|| {
        let (key, peers) = mpi.comm::<A>("peer_comm", peer_comm)?;
        let size = peers.remote().size();
        if remote_leader.cast_unsigned() >= size {
            return Err(p2p::no_such_rank(Class::Rank, "remote_leader", remote_leader, size));
        }
        let other = remote_leader as Rank;
        let is_apart =
            !mpi.comm::<A>("local_comm", local_comm)?.1.local().contains(peers.remote().peer(other));
        ensure!(is_apart, Rank, "remote_leader is {remote_leader}, which is in local_comm");
        Ok(Messages::<A>::new(key, other, p2p::tag("tag", tag)?))
    });
    drop(mpi);
    let key = side.link::<A>(bridge)?;
    adopt(&mut *runtime::enter()?, parent, key);
    newintercomm.set(Handle::object(key));
    Ok(())
}

/// The intercommunicator that the argument `name` is a handle of, and its remote group.
fn remote<'a, A: Abi>(state: &'a State, name: &str, comm: A::Comm) -> Result<(Key, &'a Group)> {
    let (key, found) = state.comm::<A>(name, comm)?;
    let is_inter = found.inter().is_some();
    ensure!(
        is_inter,
        Comm,
        "{name} is {:#x}, an intracommunicator, which has no remote group",
        comm.to_int()
    );
    Ok((key, found.remote()))
}

/// `MPI_Intercomm_merge`.
pub unsafe fn intercomm_merge<A: Abi>(
    intercomm: A::Comm,
    high: c_int,
    newintracomm: *mut A::Comm,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let (parent, _) = remote::<A>(&mpi, "intercomm", intercomm)?;
    let newintracomm = arg::new_handle("newintracomm", newintracomm)?;
    let creation = mpi.engine.merge(parent, high != 0)?;
    newintracomm.set(complete::<A>(mpi, parent, creation, None)?);
    Ok(())
}

/// `MPI_Comm_test_inter`.
pub unsafe fn comm_test_inter<A: Abi>(comm: A::Comm, flag: *mut c_int) -> Result<()> {
    let (mpi, key) = enter::<A>("comm", comm)?;
    arg::write("flag", flag, mpi.engine.both_groups(key).is_some().into())
}

/// `MPI_Comm_remote_size`.
pub unsafe fn comm_remote_size<A: Abi>(comm: A::Comm, size: *mut c_int) -> Result<()> {
    arg::write("size", size, remote::<A>(&*runtime::enter()?, "comm", comm)?.1.size() as c_int)
}

/// `MPI_Comm_remote_group`.
pub unsafe fn comm_remote_group<A: Abi>(comm: A::Comm, group: *mut A::Group) -> Result<()> {
    write_group::<A>("group", group, |state| {
        let (key, group) = remote::<A>(state, "comm", comm)?;
        Ok((group.clone(), state.comms[key].session))
    })
}
