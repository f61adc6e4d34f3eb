//! Process topologies. Ranks are never reordered.

pub mod cartesian;
pub mod distributed;
pub mod graph;

use candor_engine::topology::Topology;
use candor_engine::{NOBODY, Rank};

use super::comm::create::complete;
use super::comm::{enter, enter_intra};
use super::p2p::no_such_rank;
use super::prelude::*;

/// `MPI_Topo_test`.
pub unsafe fn topo_test<A: Abi>(comm: A::Comm, status: *mut c_int) -> Result<()> {
    let (mpi, key) = enter::<A>("comm", comm)?;
    let kind = match mpi.comms[key].topology.as_deref() {
        Some(Topology::Grid(_)) => A::CART,
        Some(Topology::Graph(_)) => A::GRAPH,
        Some(Topology::Distributed(_)) => A::DIST_GRAPH,
        None => A::UNDEFINED,
    };
    arg::write("status", status, kind)
}

/// This process's rank in a communicator, and the size of that.
#[derive(Clone, Copy)]
struct Place {
    rank: Rank,
    size: u32,
}

impl Place {
    fn within<A: Abi>(name: &str, comm: A::Comm) -> Result<Self> {
        let (mpi, _) = enter_intra::<A>(name, comm)?;
        let (_, comm) = mpi.comm::<A>(name, comm)?;
        Ok(Self { rank: comm.rank(), size: comm.size() })
    }

    /// The argument `name` as a rank in the same communicator.
    fn other(self, name: impl ToString, rank: c_int) -> Result<Rank> {
        let error = || no_such_rank(Class::Rank, &name.to_string(), rank, self.size);
        Rank::try_from(rank).ok().filter(|&rank| rank < self.size).ok_or_else(error)
    }

    /// The rank that this process would have in a topology of `nodes` ranks.
    fn mapped<A: Abi>(self, nodes: u32) -> c_int {
        if self.rank < nodes { self.rank as c_int } else { A::UNDEFINED }
    }
}

/// Makes a communicator with `topology` of the first `nodes` ranks of `comm_old`.
unsafe fn create<A: Abi>(comm_old: A::Comm, nodes: u32, topology: Topology) -> Result<A::Comm> {
    let mut mpi = runtime::enter()?;
    let (parent, comm) = mpi.comm::<A>("comm_old", comm_old)?;
    let creation = if nodes == comm.size() {
        mpi.engine.duplicate(parent, false)?
    } else {
        let group = comm.local().select(0..nodes);
        mpi.engine.create(parent, group, None)?
    };
    complete::<A>(mpi, parent, creation, Some(topology))
}

/// Runs `query` on the topology of `comm`, if `pick` finds it to be of the `kind` that the call needs.
fn inspect<A: Abi, T, R>(
    comm: A::Comm,
    kind: &str,
    pick: fn(&Topology) -> Option<&T>,
    query: impl FnOnce(&T, Place) -> Result<R>,
) -> Result<R> {
    let mpi = runtime::enter()?;
    let (key, comm) = mpi.comm::<A>("comm", comm)?;
    let Some(topology) = mpi.comms[key].topology.as_deref().and_then(pick) else {
        bail!(Topology, "comm has no {kind} topology");
    };
    query(topology, Place { rank: comm.rank(), size: comm.size() })
}

fn rank_or_null<A: Abi>(rank: Rank) -> c_int {
    if rank == NOBODY { A::PROC_NULL } else { rank as c_int }
}

/// Fills the output array `name` with the first `length` of `values`.
unsafe fn write_array(
    name: &str,
    pointer: *mut c_int,
    length: usize,
    values: impl IntoIterator<Item = c_int>,
) -> Result<()> {
    arg::slice_mut(name, pointer, length)?.iter_mut().zip(values).for_each(|(out, value)| *out = value);
    Ok(())
}
