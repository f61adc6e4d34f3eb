//! Datatypes: their life, measures, names and attributes.

pub mod construct;
pub mod contents;
pub mod elements;
pub mod pack;
pub mod select;

use std::sync::Arc;

use candor_datatype::{Datatype, Predefined};
use candor_engine::Key;

use super::prelude::*;
use crate::Attributes;

/// Asks something of the argument `datatype`, which need not be committed.
fn inspect<A: Abi, R>(datatype: A::Datatype, question: impl FnOnce(&Arc<Datatype>) -> R) -> Result<R> {
    Ok(question(runtime::enter()?.datatype::<A>("datatype", datatype)?))
}

#[inline]
fn size_of_type<A: Abi>(datatype: A::Datatype) -> Result<usize> {
    match datatype.decode() {
        Decoded::Predefined(predefined) => Ok(predefined.size()),
        _ => inspect::<A, _>(datatype, |datatype| datatype.size()),
    }
}

/// The attributes of a valid datatype. The lock is released, as their callbacks need.
fn attributes<A: Abi>(datatype: A::Datatype) -> Result<Attributes<A, A::Datatype>> {
    inspect::<A, _>(datatype, |_| Attributes::of(datatype))
}

/// Deletes the attributes of the predefined datatypes, which the program cannot free.
pub(crate) fn clear_predefined<A: Abi>() -> Result<()> {
    let unnamed: Vec<_> =
        runtime::enter()?.datatypes.parameterized.values().copied().map(Handle::object).collect();
    let named = Predefined::ALL.into_iter().map(A::Datatype::predefined);
    for datatype in named.chain(unnamed) {
        // The standard does not ask for these callbacks, so as in MPICH their failure is not the program's.
        let _ = Attributes::<A, _>::of(datatype).clear();
    }
    Ok(())
}

/// `MPI_Type_commit`.
pub unsafe fn type_commit<A: Abi>(datatype: *mut A::Datatype) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let datatype = arg::read("datatype", datatype)?;
    mpi.datatype::<A>("datatype", datatype)?;
    mpi.datatypes.commit(datatype.decode());
    Ok(())
}

fn freeable(state: &State, datatype: impl Handle<Predefined = Predefined>) -> Result<Key> {
    match datatype.decode() {
        Decoded::Object(key) if state.datatypes.is_parameterized(key) => bail!(
            Type,
            "datatype is {:#x}, which is predefined, as are all from MPI_Type_create_f90_*",
            datatype.to_int()
        ),
        Decoded::Object(key) if state.datatypes.is_held(key) => Ok(key),
        _ => Err(datatype.invalid("datatype")),
    }
}

/// `MPI_Type_free`.
pub unsafe fn type_free<A: Abi>(datatype: *mut A::Datatype) -> Result<()> {
    let handle = arg::read("datatype", datatype)?;
    let key = freeable(&*runtime::enter()?, handle)?;
    Attributes::<A, _>::of(handle).clear()?;
    let mut mpi = runtime::enter()?;
    mpi.datatypes.names.remove(&handle.to_int());
    mpi.datatypes.free(key);
    arg::write("datatype", datatype, Handle::NULL)
}

/// `MPI_Type_size`.
pub unsafe fn type_size<A: Abi, C: Count>(datatype: A::Datatype, size: *mut C) -> Result<()> {
    arg::write("size", size, C::or_undefined::<A>(Some(size_of_type::<A>(datatype)?)))
}

unsafe fn write_measure<A: Abi, C: Count>(
    datatype: A::Datatype,
    name: &str,
    out: *mut C,
    measure: fn(&Datatype) -> isize,
) -> Result<()> {
    arg::write(
        name,
        out,
        C::or_undefined::<A>(Some(inspect::<A, _>(datatype, |datatype| measure(datatype))?)),
    )
}

/// `MPI_Type_get_extent`.
pub unsafe fn type_get_extent<A: Abi, C: Count>(
    datatype: A::Datatype,
    lb: *mut C,
    extent: *mut C,
) -> Result<()> {
    write_measure::<A, C>(datatype, "lb", lb, Datatype::lb)?;
    write_measure::<A, C>(datatype, "extent", extent, Datatype::extent)
}

/// `MPI_Type_get_true_extent`.
pub unsafe fn type_get_true_extent<A: Abi, C: Count>(
    datatype: A::Datatype,
    true_lb: *mut C,
    true_extent: *mut C,
) -> Result<()> {
    write_measure::<A, C>(datatype, "true_lb", true_lb, Datatype::true_lb)?;
    write_measure::<A, C>(datatype, "true_extent", true_extent, Datatype::true_extent)
}

/// `MPI_Type_extent`.
pub unsafe fn type_extent<A: Abi>(datatype: A::Datatype, extent: *mut Aint) -> Result<()> {
    write_measure::<A, _>(datatype, "extent", extent, Datatype::extent)
}

/// `MPI_Type_lb`.
pub unsafe fn type_lb<A: Abi>(datatype: A::Datatype, displacement: *mut Aint) -> Result<()> {
    write_measure::<A, _>(datatype, "displacement", displacement, Datatype::lb)
}

/// `MPI_Type_ub`.
pub unsafe fn type_ub<A: Abi>(datatype: A::Datatype, displacement: *mut Aint) -> Result<()> {
    write_measure::<A, _>(datatype, "displacement", displacement, |datatype| {
        datatype.lb() + datatype.extent()
    })
}

/// `MPI_Type_set_name`.
pub unsafe fn type_set_name<A: Abi>(datatype: A::Datatype, type_name: *const c_char) -> Result<()> {
    let mut mpi = runtime::enter()?;
    mpi.datatype::<A>("datatype", datatype)?;
    mpi.datatypes.names.insert(datatype.to_int(), arg::string("type_name", type_name)?.into());
    Ok(())
}

/// `MPI_Type_get_name`.
pub unsafe fn type_get_name<A: Abi>(
    datatype: A::Datatype,
    type_name: *mut c_char,
    resultlen: *mut c_int,
) -> Result<()> {
    let mpi = runtime::enter()?;
    let default = match datatype.decode() {
        Decoded::Null => Predefined::NULL_NAME,
        // The standard makes the longer name a synonym of this one.
        Decoded::Predefined(Predefined::CFloatComplex) => "MPI_C_COMPLEX",
        Decoded::Predefined(predefined) => predefined.name(),
        _ => mpi.datatype::<A>("datatype", datatype).map(|_| "")?,
    };
    let name = mpi.datatypes.names.get(&datatype.to_int()).map_or(default.as_bytes(), |name| name);
    let length = arg::write_string("type_name", type_name, A::MAX_OBJECT_NAME as usize, name)?;
    arg::write("resultlen", resultlen, length)
}

/// `MPI_Type_set_attr`.
pub fn type_set_attr<A: Abi>(
    datatype: A::Datatype,
    type_keyval: c_int,
    attribute_val: *mut c_void,
) -> Result<()> {
    attributes::<A>(datatype)?.set(type_keyval, attribute_val)
}

/// `MPI_Type_get_attr`.
pub unsafe fn type_get_attr<A: Abi>(
    datatype: A::Datatype,
    type_keyval: c_int,
    attribute_val: *mut c_void,
    flag: *mut c_int,
) -> Result<()> {
    let value = attributes::<A>(datatype)?.get(type_keyval)?;
    arg::write("flag", flag, value.is_some().into())?;
    value.map_or(Ok(()), |value| arg::write("attribute_val", attribute_val.cast(), value))
}

/// `MPI_Type_delete_attr`.
pub fn type_delete_attr<A: Abi>(datatype: A::Datatype, type_keyval: c_int) -> Result<()> {
    attributes::<A>(datatype)?.delete(type_keyval)
}
