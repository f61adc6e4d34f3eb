//! Graph topologies that every rank holds whole.

use candor_engine::topology::{Graph, Topology};

use super::{Place, create, inspect, write_array};
use crate::api::prelude::*;

/// The graph that the arguments describe.
unsafe fn graph(
    Place { size, .. }: Place,
    nnodes: c_int,
    index: *const c_int,
    edges: *const c_int,
) -> Result<Graph> {
    ensure!(
        (nnodes as u32) <= size,
        Arg,
        "nnodes is {nnodes}, but must be 0 to the communicator's size, {size}"
    );
    let index = arg::slice("index", index, nnodes as usize)?;
    let mut total = 0;
    for (node, &end) in index.iter().enumerate() {
        ensure!(end >= total, Arg, "index[{node}] is {end}, but must be at least {total}");
        total = end;
    }
    let edges = arg::slice("edges", edges, total as usize)?;
    if let Some(edge) = edges.iter().position(|node| !(0..nnodes).contains(node)) {
        bail!(Arg, "edges[{edge}] is {}, but the graph has {nnodes} nodes", edges[edge]);
    }
    let unsigned = |numbers: &[c_int]| numbers.iter().map(|&number| number as u32).collect();
    Ok(Graph { ends: unsigned(index), edges: unsigned(edges) })
}

/// `MPI_Graph_create`.
pub unsafe fn graph_create<A: Abi>(
    comm_old: A::Comm,
    nnodes: c_int,
    index: *const c_int,
    edges: *const c_int,
    _reorder: c_int,
    comm_graph: *mut A::Comm,
) -> Result<()> {
    let place = Place::within::<A>("comm_old", comm_old)?;
    let comm_graph = arg::new_handle("comm_graph", comm_graph)?;
    let graph = graph(place, nnodes, index, edges)?;
    comm_graph.set(create::<A>(comm_old, nnodes as u32, Topology::Graph(graph))?);
    Ok(())
}

/// `MPI_Graph_map`.
pub unsafe fn graph_map<A: Abi>(
    comm: A::Comm,
    nnodes: c_int,
    index: *const c_int,
    edges: *const c_int,
    newrank: *mut c_int,
) -> Result<()> {
    let place = Place::within::<A>("comm", comm)?;
    graph(place, nnodes, index, edges)?;
    arg::write("newrank", newrank, place.mapped::<A>(nnodes as u32))
}

fn with_graph<A: Abi>(comm: A::Comm, query: impl FnOnce(&Graph, Place) -> Result<()>) -> Result<()> {
    inspect::<A, _, _>(
        comm,
        "graph",
        |topology| if let Topology::Graph(graph) = topology { Some(graph) } else { None },
        query,
    )
}

/// Fills the output array `name` with as many of `values` as the argument `room_name` allows.
unsafe fn write_some(
    name: &str,
    pointer: *mut c_int,
    (room_name, room): (&str, c_int),
    values: &[u32],
) -> Result<()> {
    let length = room.non_negative(room_name, Class::Arg)?.min(values.len());
    write_array(name, pointer, length, values.iter().map(|&value| value as c_int))
}

/// `MPI_Graphdims_get`.
pub unsafe fn graphdims_get<A: Abi>(comm: A::Comm, nnodes: *mut c_int, nedges: *mut c_int) -> Result<()> {
    with_graph::<A>(comm, |graph, _| {
        arg::write("nnodes", nnodes, graph.ends.len() as c_int)?;
        arg::write("nedges", nedges, graph.edges.len() as c_int)
    })
}

/// `MPI_Graph_get`.
pub unsafe fn graph_get<A: Abi>(
    comm: A::Comm,
    maxindex: c_int,
    maxedges: c_int,
    index: *mut c_int,
    edges: *mut c_int,
) -> Result<()> {
    with_graph::<A>(comm, |graph, _| {
        write_some("index", index, ("maxindex", maxindex), &graph.ends)?;
        write_some("edges", edges, ("maxedges", maxedges), &graph.edges)
    })
}

/// `MPI_Graph_neighbors_count`.
pub unsafe fn graph_neighbors_count<A: Abi>(
    comm: A::Comm,
    rank: c_int,
    nneighbors: *mut c_int,
) -> Result<()> {
    with_graph::<A>(comm, |graph, place| {
        arg::write("nneighbors", nneighbors, graph.neighbors(place.other("rank", rank)?).len() as c_int)
    })
}

/// `MPI_Graph_neighbors`.
pub unsafe fn graph_neighbors<A: Abi>(
    comm: A::Comm,
    rank: c_int,
    maxneighbors: c_int,
    neighbors: *mut c_int,
) -> Result<()> {
    with_graph::<A>(comm, |graph, place| {
        write_some(
            "neighbors",
            neighbors,
            ("maxneighbors", maxneighbors),
            graph.neighbors(place.other("rank", rank)?),
        )
    })
}
