//! Distributed graph topologies.

use candor_datatype::Buffer;
use candor_engine::topology::{Adjacency, Edge, Topology};
use candor_engine::{Blocks, Collective, NOBODY, Rank};

use super::{Place, create, inspect, rank_or_null, write_array};
use crate::Info;
use crate::api::prelude::*;
use crate::form::Blocking;

/// The names of the arguments that list neighbours, and their weights.
type Names = [&'static str; 2];

const SOURCES: Names = ["sources", "sourceweights"];
const DESTINATIONS: Names = ["destinations", "destweights"];

/// The argument `name`, which holds `count` weights unless it is `MPI_UNWEIGHTED`.
unsafe fn weights_of<A: Abi>(name: &str, weights: *const c_int, count: usize) -> Result<Vec<u32>> {
    if weights == A::unweighted() {
        return Ok(vec![1; count]);
    }
    ensure!(
        weights != A::weights_empty() || count == 0,
        Arg,
        "{name} is MPI_WEIGHTS_EMPTY, but there are {count} edges"
    );
    let checked = |(index, &weight): (usize, &c_int)| {
        ensure!(weight >= 0, Arg, "{name}[{index}] is {weight}, but must not be negative");
        Ok(weight as u32)
    };
    arg::slice(name, weights, count)?.iter().enumerate().map(checked).collect()
}

/// `MPI_Dist_graph_create_adjacent`. As in MPICH, a neighbour may be `MPI_PROC_NULL`.
pub unsafe fn dist_graph_create_adjacent<A: Abi>(
    comm_old: A::Comm,
    indegree: c_int,
    sources: *const c_int,
    sourceweights: *const c_int,
    outdegree: c_int,
    destinations: *const c_int,
    destweights: *const c_int,
    info: A::Info,
    _reorder: c_int,
    comm_dist_graph: *mut A::Comm,
) -> Result<()> {
    let place @ Place { rank: me, size } = Place::within::<A>("comm_old", comm_old)?;
    Info::from_handle::<A>(info)?;
    let out = arg::new_handle("comm_dist_graph", comm_dist_graph)?;
    let neighbors = |[name, weights_name]: Names, degree, ranks, weights| {
        let checked = |(index, &rank): (usize, &c_int)| match rank == A::PROC_NULL {
            true => Ok(NOBODY),
            false => place.other(format_args!("{name}[{index}]"), rank),
        };
        let ranks: Result<Vec<_>> =
            arg::slice(name, ranks, degree)?.iter().enumerate().map(checked).collect();
        Result::Ok(ranks?.into_iter().zip(weights_of::<A>(weights_name, weights, degree)?))
    };
    let incoming =
        neighbors(SOURCES, indegree.non_negative("indegree", Class::Arg)?, sources, sourceweights)?;
    let outgoing =
        neighbors(DESTINATIONS, outdegree.non_negative("outdegree", Class::Arg)?, destinations, destweights)?;
    let own = Adjacency {
        incoming: incoming.map(|(source, weight)| Edge { source, destination: me, weight }).collect(),
        outgoing: outgoing.map(|(destination, weight)| Edge { source: me, destination, weight }).collect(),
        is_weighted: ![sourceweights, destweights].contains(&A::unweighted()),
    };
    out.set(create::<A>(comm_old, size, Topology::Distributed(own))?);
    Ok(())
}

/// `MPI_Dist_graph_create`.
pub unsafe fn dist_graph_create<A: Abi>(
    comm_old: A::Comm,
    n: c_int,
    sources: *const c_int,
    degrees: *const c_int,
    destinations: *const c_int,
    weights: *const c_int,
    info: A::Info,
    _reorder: c_int,
    comm_dist_graph: *mut A::Comm,
) -> Result<()> {
    let place = Place::within::<A>("comm_old", comm_old)?;
    Info::from_handle::<A>(info)?;
    let out = arg::new_handle("comm_dist_graph", comm_dist_graph)?;
    let sources = arg::slice("sources", sources, n.non_negative("n", Class::Arg)?)?;
    let mut runs = Vec::new();
    for (index, (&source, &degree)) in
        sources.iter().zip(arg::slice("degrees", degrees, sources.len())?).enumerate()
    {
        ensure!(degree >= 0, Arg, "degrees[{index}] is {degree}, but must not be negative");
        runs.push(std::iter::repeat_n(
            place.other(format_args!("sources[{index}]"), source)?,
            degree as usize,
        ));
    }
    let count = runs.iter().map(ExactSizeIterator::len).sum();
    let ends = runs.into_iter().flatten().zip(arg::slice("destinations", destinations, count)?);
    let edges = ends.zip(weights_of::<A>("weights", weights, count)?).enumerate();
    let edges = edges.map(|(index, ((source, &destination), weight))| {
        Ok(Edge {
            source,
            destination: place.other(format_args!("destinations[{index}]"), destination)?,
            weight,
        })
    });
    let heard =
        tell_each_rank::<A>(comm_old, &Edge::announce(&edges.collect::<Result<Vec<_>>>()?, place.size))?;
    let own = Adjacency::from_announcements(&heard, place.rank, weights != A::unweighted());
    out.set(create::<A>(comm_old, place.size, Topology::Distributed(own))?);
    Ok(())
}

/// Sends each rank its message, and returns those that came here, end to end in rank order.
unsafe fn tell_each_rank<A: Abi>(comm: A::Comm, messages: &[Vec<u8>]) -> Result<Vec<u8>> {
    let exchange = |send, receive| {
        let mpi = runtime::enter()?;
        let (key, _) = mpi.comm::<A>("comm_old", comm)?;
        Form::<A>::collective(Blocking, mpi, key, Collective::Alltoall { send: Some(send), receive })
    };
    let words = |buffer| Blocks::Even { buffer, len: size_of::<usize>() };
    let lengths: Vec<_> = messages.iter().flat_map(|message| message.len().to_le_bytes()).collect();
    let coming = Buffer::scratch(lengths.len());
    exchange(words(Buffer::holding(&lengths)), words(coming.clone()))?;
    let room = |&length| Buffer::scratch(usize::from_le_bytes(length));
    let heard: Vec<_> = coming.to_vec().as_chunks().0.iter().map(room).collect();
    let told = messages.iter().map(|message| Buffer::holding(message)).collect();
    exchange(Blocks::Uneven(told), Blocks::Uneven(heard.clone()))?;
    Ok(heard.iter().flat_map(Buffer::to_vec).collect())
}

fn with_adjacency<A: Abi>(comm: A::Comm, query: impl FnOnce(&Adjacency) -> Result<()>) -> Result<()> {
    inspect::<A, _, _>(
        comm,
        "distributed graph",
        |topology| if let Topology::Distributed(own) = topology { Some(own) } else { None },
        |own, _| query(own),
    )
}

/// `MPI_Dist_graph_neighbors_count`.
pub unsafe fn dist_graph_neighbors_count<A: Abi>(
    comm: A::Comm,
    indegree: *mut c_int,
    outdegree: *mut c_int,
    weighted: *mut c_int,
) -> Result<()> {
    with_adjacency::<A>(comm, |own| {
        arg::write("indegree", indegree, own.incoming.len() as c_int)?;
        arg::write("outdegree", outdegree, own.outgoing.len() as c_int)?;
        arg::write("weighted", weighted, own.is_weighted.into())
    })
}

/// `MPI_Dist_graph_neighbors`.
pub unsafe fn dist_graph_neighbors<A: Abi>(
    comm: A::Comm,
    maxindegree: c_int,
    sources: *mut c_int,
    sourceweights: *mut c_int,
    maxoutdegree: c_int,
    destinations: *mut c_int,
    destweights: *mut c_int,
) -> Result<()> {
    with_adjacency::<A>(comm, |own| {
        let list = |[name, weights_name]: Names,
                    edges: &[Edge],
                    far_end: fn(&Edge) -> Rank,
                    room: usize,
                    ranks,
                    weights: *mut c_int| {
            let length = room.min(edges.len());
            write_array(name, ranks, length, edges.iter().map(far_end).map(rank_or_null::<A>))?;
            if own.is_weighted && ![A::unweighted(), A::weights_empty()].contains(&weights.cast_const()) {
                write_array(weights_name, weights, length, edges.iter().map(|edge| edge.weight as c_int))?;
            }
            Ok(())
        };
        let room = maxindegree.non_negative("maxindegree", Class::Arg)?;
        list(SOURCES, &own.incoming, |edge| edge.source, room, sources, sourceweights)?;
        let room = maxoutdegree.non_negative("maxoutdegree", Class::Arg)?;
        list(DESTINATIONS, &own.outgoing, |edge| edge.destination, room, destinations, destweights)
    })
}
