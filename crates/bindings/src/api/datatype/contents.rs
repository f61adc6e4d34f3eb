//! Decoding a datatype into the call that made it.

use std::ptr::null_mut;
use std::sync::Arc;

use crate::api::prelude::*;
use crate::objects::{DerivedType, Recipe};

/// How `datatype` was made, if the form of the call whose counts are `C` can tell it.
fn recipe<A: Abi, C: Count>(state: &State, datatype: A::Datatype) -> Result<Arc<Recipe>> {
    state.datatype::<A>("datatype", datatype)?;
    let Some(DerivedType { recipe, .. }) = state.datatypes.derived(datatype.decode()) else {
        return Ok(Arc::new(Recipe::new(A::COMBINER_NAMED)));
    };
    ensure!(
        C::LARGE || recipe.large_counts.is_empty(),
        Type,
        "datatype is {:#x}, which was made with large counts: use the _c form of this call",
        datatype.to_int()
    );
    Ok(recipe.clone())
}

/// `MPI_Type_get_envelope`.
pub unsafe fn type_get_envelope<A: Abi>(
    datatype: A::Datatype,
    num_integers: *mut c_int,
    num_addresses: *mut c_int,
    num_datatypes: *mut c_int,
    combiner: *mut c_int,
) -> Result<()> {
    type_get_envelope_c::<A, _>(datatype, num_integers, num_addresses, &mut 0, num_datatypes, combiner)
}

/// `MPI_Type_get_envelope_c`.
pub unsafe fn type_get_envelope_c<A: Abi, C: Count>(
    datatype: A::Datatype,
    num_integers: *mut C,
    num_addresses: *mut C,
    num_large_counts: *mut C,
    num_datatypes: *mut C,
    combiner: *mut c_int,
) -> Result<()> {
    let recipe = recipe::<A, C>(&*runtime::enter()?, datatype)?;
    for (name, out, length) in [
        ("num_integers", num_integers, recipe.integers.len()),
        ("num_addresses", num_addresses, recipe.addresses.len()),
        ("num_large_counts", num_large_counts, recipe.large_counts.len()),
        ("num_datatypes", num_datatypes, recipe.components.len()),
    ] {
        arg::write(name, out, C::narrow(name, length)?)?;
    }
    arg::write("combiner", combiner, recipe.combiner)
}

/// The first `length` items of `array_of_NOUN`, which has room for `max_NOUN`.
unsafe fn room<'a, T>(noun: &str, max: impl Count, array: *mut T, length: usize) -> Result<&'a mut [T]> {
    ensure!(max.wide() >= length as isize, Arg, "max_{noun} is {max}, but the datatype has {length}");
    arg::slice_mut(&format!("array_of_{noun}"), array, length)
}

/// `MPI_Type_get_contents`.
pub unsafe fn type_get_contents<A: Abi>(
    datatype: A::Datatype,
    max_integers: c_int,
    max_addresses: c_int,
    max_datatypes: c_int,
    array_of_integers: *mut c_int,
    array_of_addresses: *mut Aint,
    array_of_datatypes: *mut A::Datatype,
) -> Result<()> {
    type_get_contents_c::<A, _>(
        datatype,
        max_integers,
        max_addresses,
        0,
        max_datatypes,
        array_of_integers,
        array_of_addresses,
        null_mut(),
        array_of_datatypes,
    )
}

/// `MPI_Type_get_contents_c`.
pub unsafe fn type_get_contents_c<A: Abi, C: Count>(
    datatype: A::Datatype,
    max_integers: C,
    max_addresses: C,
    max_large_counts: C,
    max_datatypes: C,
    array_of_integers: *mut c_int,
    array_of_addresses: *mut Aint,
    array_of_large_counts: *mut i64,
    array_of_datatypes: *mut A::Datatype,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let Recipe { combiner, integers, addresses, large_counts, components } =
        &*recipe::<A, C>(&mpi, datatype)?;
    if *combiner == A::COMBINER_NAMED {
        return Err(datatype.invalid("datatype"));
    }
    room("integers", max_integers, array_of_integers, integers.len())?.copy_from_slice(integers);
    room("addresses", max_addresses, array_of_addresses, addresses.len())?.copy_from_slice(addresses);
    room("large_counts", max_large_counts, array_of_large_counts, large_counts.len())?
        .copy_from_slice(large_counts);
    let handles = room("datatypes", max_datatypes, array_of_datatypes, components.len())?;
    for (handle, component) in handles.iter_mut().zip(components) {
        *handle = Handle::encode(mpi.datatypes.new_handle(component)?);
    }
    Ok(())
}
