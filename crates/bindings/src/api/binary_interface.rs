//! The sizes and values that the binary interface leaves open. Those of Fortran are gfortran's, and fixed.

use candor_datatype::Predefined;

use super::info::write_info;
use super::prelude::*;
use crate::Info;

/// The Fortran types that a compiler need not have.
const OPTIONAL_TYPES: &str = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 \
    integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";

/// The datatype that keys call `name`.
fn datatype(name: &str) -> Option<Predefined> {
    let name = format!("MPI_{name}");
    Predefined::ALL.into_iter().find(|datatype| datatype.name().eq_ignore_ascii_case(&name))
}

fn sizes(names: &[&str]) -> Info {
    let mut info = Info::default();
    for name in names {
        info.set(format!("mpi_{name}_size"), datatype(name).expect("it is not optional").size().to_string());
    }
    info
}

/// `MPI_Abi_get_info`.
pub unsafe fn abi_get_info<A: Abi>(info: *mut A::Info) -> Result<()> {
    write_info::<A>("info", info, sizes(&["aint", "count", "offset"]))
}

/// `MPI_Abi_get_fortran_info`.
pub unsafe fn abi_get_fortran_info<A: Abi>(info: *mut A::Info) -> Result<()> {
    let mut facts = sizes(&["logical", "integer", "real", "double_precision"]);
    for name in OPTIONAL_TYPES.split(' ') {
        facts.set(format!("mpi_{name}_supported"), datatype(name).is_some().to_string());
    }
    write_info::<A>("info", info, facts)
}

/// `MPI_Abi_set_fortran_info`, which may only fill in what the library does not know.
pub fn abi_set_fortran_info<A: Abi>(_info: A::Info) -> Result<()> {
    bail!(Abi, "Fortran's types are already set: MPI_Abi_get_fortran_info gives them")
}

/// `MPI_Abi_get_fortran_booleans`.
pub unsafe fn abi_get_fortran_booleans(
    logical_size: c_int,
    logical_true: *mut c_void,
    logical_false: *mut c_void,
    is_set: *mut c_int,
) -> Result<()> {
    let Some(logical) = datatype(&format!("logical{logical_size}")) else {
        bail!(Arg, "logical_size is {logical_size}, but a logical has 1, 2, 4, 8 or 16 bytes");
    };
    for (name, pointer, value) in
        [("logical_true", logical_true, 1_u128), ("logical_false", logical_false, 0)]
    {
        arg::slice_mut(name, pointer.cast(), logical.size())?
            .copy_from_slice(&value.to_le_bytes()[..logical.size()]);
    }
    arg::write("is_set", is_set, true.into())
}

/// `MPI_Abi_set_fortran_booleans`, which may only fill in what the library does not know.
pub fn abi_set_fortran_booleans(
    _logical_size: c_int,
    _logical_true: *mut c_void,
    _logical_false: *mut c_void,
) -> Result<()> {
    bail!(Abi, "Fortran's booleans are already set: MPI_Abi_get_fortran_booleans gives them")
}
