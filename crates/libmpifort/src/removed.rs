//! The calls that MPI 3 removed. Their addresses and extents are default integers.

use crate::prelude::*;

unsafe fn widened(displacements: Argument, count: Argument) -> Vec<Aint> {
    array(displacements.cast::<c_int>(), read(count)).iter().map(|&bytes| bytes as Aint).collect()
}

routine!(
    mpi_address as MPI_ADDRESS(location, address) =
        c::MPI_Address::<P>(c_buffer(location), Narrow::new(address).pass())
);
routine!(
    mpi_type_extent as MPI_TYPE_EXTENT(datatype, extent) =
        c::MPI_Type_extent::<P>(read(datatype), Narrow::new(extent).pass())
);
routine!(
    mpi_type_lb as MPI_TYPE_LB(datatype, bound) =
        c::MPI_Type_lb::<P>(read(datatype), Narrow::new(bound).pass())
);
routine!(
    mpi_type_ub as MPI_TYPE_UB(datatype, bound) =
        c::MPI_Type_ub::<P>(read(datatype), Narrow::new(bound).pass())
);

routine!(
    mpi_type_hvector as MPI_TYPE_HVECTOR(count, length, stride, old, new) = c::MPI_Type_hvector::<P>(
        read(count),
        read(length),
        read::<c_int>(stride) as Aint,
        read(old),
        new.cast()
    )
);
routine!(
    mpi_type_hindexed as MPI_TYPE_HINDEXED(count, lengths, places, old, new) = c::MPI_Type_hindexed::<P>(
        read(count),
        lengths.cast(),
        widened(places, count).as_mut_ptr(),
        read(old),
        new.cast()
    )
);
routine!(
    mpi_type_struct as MPI_TYPE_STRUCT(count, lengths, places, types, new) = c::MPI_Type_struct::<P>(
        read(count),
        lengths.cast(),
        widened(places, count).as_mut_ptr(),
        types.cast(),
        new.cast()
    )
);

routine!(
    mpi_errhandler_create as MPI_ERRHANDLER_CREATE(function, errhandler) =
        c::MPI_Errhandler_create::<P>(function, errhandler.cast())
);
routine!(
    mpi_errhandler_get as MPI_ERRHANDLER_GET(comm, errhandler) =
        c::MPI_Errhandler_get::<P>(read(comm), errhandler.cast())
);
routine!(
    mpi_errhandler_set as MPI_ERRHANDLER_SET(comm, errhandler) =
        c::MPI_Errhandler_set::<P>(read(comm), read(errhandler))
);
