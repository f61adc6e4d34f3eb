//! Cartesian topologies.

use candor_engine::Rank;
use candor_engine::topology::{Dimension, Grid, Topology, balanced_factors};

use super::{Place, create, inspect, rank_or_null, write_array};
use crate::api::comm::create::complete;
use crate::api::comm::enter;
use crate::api::prelude::*;

/// The argument `dims`, none of which is negative.
unsafe fn sizes<'a>(ndims: c_int, dims: *const c_int) -> Result<&'a [c_int]> {
    let dims = arg::slice("dims", dims, ndims.non_negative("ndims", Class::Dims)?)?;
    if let Some(index) = dims.iter().position(|&size| size < 0) {
        bail!(Dims, "dims[{index}] is {}, but must not be negative", dims[index]);
    }
    Ok(dims)
}

/// `MPI_Dims_create`.
pub unsafe fn dims_create(nnodes: c_int, ndims: c_int, dims: *mut c_int) -> Result<()> {
    ensure!(nnodes > 0, Arg, "nnodes is {nnodes}, but must be positive");
    let given = sizes(ndims, dims)?;
    let free = given.iter().filter(|&&size| size == 0).count();
    let divide = |rest: c_int, &size: &c_int| (rest % size == 0).then(|| rest / size);
    let rest = given.iter().filter(|&&size| size != 0).try_fold(nnodes, divide);
    let Some(rest) = rest.filter(|&rest| free > 0 || rest == 1) else {
        bail!(Dims, "dims is {given:?}, which cannot be completed to a grid of {nnodes} nodes");
    };
    let unset = arg::slice_mut("dims", dims, given.len())?.iter_mut().filter(|size| **size == 0);
    unset.zip(balanced_factors(rest as u32, free)).for_each(|(size, factor)| *size = factor as c_int);
    Ok(())
}

/// The grid that the arguments describe. As in MPICH, the `class` for one that is too large depends on the call.
unsafe fn grid(
    place: Place,
    ndims: c_int,
    dims: *const c_int,
    periods: *const c_int,
    class: Class,
) -> Result<Grid> {
    let dims = sizes(ndims, dims)?;
    let dimension =
        |(&size, &period): (&c_int, &c_int)| Dimension { size: size as u32, is_periodic: period != 0 };
    let grid = Grid {
        dimensions: dims.iter().zip(arg::slice("periods", periods, dims.len())?).map(dimension).collect(),
    };
    if grid.size() > place.size.into() {
        let problem = format_args!("which needs more than the communicator's {} ranks", place.size);
        return Err(Error::new(class, format_args!("dims is {dims:?}, {problem}")));
    }
    Ok(grid)
}

/// `MPI_Cart_create`.
pub unsafe fn cart_create<A: Abi>(
    comm_old: A::Comm,
    ndims: c_int,
    dims: *const c_int,
    periods: *const c_int,
    _reorder: c_int,
    comm_cart: *mut A::Comm,
) -> Result<()> {
    let place = Place::within::<A>("comm_old", comm_old)?;
    let comm_cart = arg::new_handle("comm_cart", comm_cart)?;
    let grid = grid(place, ndims, dims, periods, Class::Arg)?;
    comm_cart.set(create::<A>(comm_old, grid.size() as u32, Topology::Grid(grid))?);
    Ok(())
}

/// `MPI_Cart_map`.
pub unsafe fn cart_map<A: Abi>(
    comm: A::Comm,
    ndims: c_int,
    dims: *const c_int,
    periods: *const c_int,
    newrank: *mut c_int,
) -> Result<()> {
    let place = Place::within::<A>("comm", comm)?;
    let nodes = grid(place, ndims, dims, periods, Class::Dims)?.size();
    arg::write("newrank", newrank, place.mapped::<A>(nodes as u32))
}

fn with_grid<A: Abi, R>(comm: A::Comm, query: impl FnOnce(&Grid, Place) -> Result<R>) -> Result<R> {
    inspect::<A, _, _>(
        comm,
        "Cartesian",
        |topology| if let Topology::Grid(grid) = topology { Some(grid) } else { None },
        query,
    )
}

/// `MPI_Cartdim_get`.
pub unsafe fn cartdim_get<A: Abi>(comm: A::Comm, ndims: *mut c_int) -> Result<()> {
    with_grid::<A, _>(comm, |grid, _| arg::write("ndims", ndims, grid.dimensions.len() as c_int))
}

unsafe fn write_coordinates(grid: &Grid, rank: Rank, maxdims: c_int, coords: *mut c_int) -> Result<()> {
    let ndims = grid.dimensions.len();
    ensure!(maxdims >= ndims as c_int, Arg, "maxdims is {maxdims}, but comm has {ndims} dimensions");
    write_array("coords", coords, ndims, grid.coordinates(rank).map(u32::cast_signed))
}

/// `MPI_Cart_get`.
pub unsafe fn cart_get<A: Abi>(
    comm: A::Comm,
    maxdims: c_int,
    dims: *mut c_int,
    periods: *mut c_int,
    coords: *mut c_int,
) -> Result<()> {
    with_grid::<A, _>(comm, |grid, place| {
        write_coordinates(grid, place.rank, maxdims, coords)?;
        let all = &grid.dimensions;
        write_array("dims", dims, all.len(), all.iter().map(|dimension| dimension.size as c_int))?;
        write_array("periods", periods, all.len(), all.iter().map(|dimension| dimension.is_periodic.into()))
    })
}

/// `MPI_Cart_coords`.
pub unsafe fn cart_coords<A: Abi>(
    comm: A::Comm,
    rank: c_int,
    maxdims: c_int,
    coords: *mut c_int,
) -> Result<()> {
    with_grid::<A, _>(comm, |grid, place| {
        write_coordinates(grid, place.other("rank", rank)?, maxdims, coords)
    })
}

/// `MPI_Cart_rank`.
pub unsafe fn cart_rank<A: Abi>(comm: A::Comm, coords: *const c_int, rank: *mut c_int) -> Result<()> {
    with_grid::<A, _>(comm, |grid, _| {
        let coords = arg::slice("coords", coords, grid.dimensions.len())?;
        match grid.rank_at(coords) {
            Ok(found) => arg::write("rank", rank, found as c_int),
            Err(index) => {
                let (at, size) = (coords[index], grid.dimensions[index].size);
                bail!(Arg, "coords[{index}] is {at}, but that dimension has size {size} and is not periodic")
            }
        }
    })
}

/// `MPI_Cart_shift`.
pub unsafe fn cart_shift<A: Abi>(
    comm: A::Comm,
    direction: c_int,
    disp: c_int,
    rank_source: *mut c_int,
    rank_dest: *mut c_int,
) -> Result<()> {
    with_grid::<A, _>(comm, |grid, place| {
        let Some([source, dest]) =
            grid.shift(place.rank, direction.non_negative("direction", Class::Arg)?, disp)
        else {
            bail!(Arg, "direction is {direction}, but comm has {} dimensions", grid.dimensions.len());
        };
        arg::write("rank_source", rank_source, rank_or_null::<A>(source))?;
        arg::write("rank_dest", rank_dest, rank_or_null::<A>(dest))
    })
}

/// `MPI_Cart_sub`. If no dimension remains, only rank 0 gets a grid, as in MPICH.
pub unsafe fn cart_sub<A: Abi>(
    comm: A::Comm,
    remain_dims: *const c_int,
    newcomm: *mut A::Comm,
) -> Result<()> {
    let (slice, lowest_rank) = with_grid::<A, _>(comm, |grid, place| {
        let kept = arg::slice("remain_dims", remain_dims, grid.dimensions.len())?;
        Ok(grid.slice(place.rank, kept.iter().map(|&is_kept| is_kept != 0)))
    })?;
    let newcomm = arg::new_handle("newcomm", newcomm)?;
    let color = (!slice.dimensions.is_empty() || lowest_rank == 0).then_some(lowest_rank);
    let (mut mpi, parent) = enter::<A>("comm", comm)?;
    let creation = mpi.engine.split(parent, color, 0)?;
    newcomm.set(complete::<A>(mpi, parent, creation, Some(Topology::Grid(slice)))?);
    Ok(())
}
