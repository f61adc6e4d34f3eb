//! Generalized requests and data representations, whose callbacks differ from C's.
//!
//! Operations and error handlers need nothing: C passes their arguments by address too.

use std::mem::transmute;

use crate::prelude::*;

unsafe extern "C-unwind" {
    fn MPII_Grequest_set_lang_f77(request: c_int);
}

// As in MPICH, the callbacks get the program's own `extra_state`, and may change it.
routine!(
    mpi_grequest_start as MPI_GREQUEST_START,
    grequest_start_f08(query, free, cancel, extra_state, request) = {
        let code = c::MPI_Grequest_start::<P>(query, free, cancel, extra_state, request.cast());
        if code == MPI_SUCCESS {
            MPII_Grequest_set_lang_f77(read(request));
        }
        code
    }
);

type Convert<Count> =
    unsafe extern "C-unwind" fn(Argument, &mut c_int, &mut Count, Argument, &mut i64, &mut Aint, &mut c_int);
type Measure = unsafe extern "C-unwind" fn(&mut c_int, *mut Aint, &mut Aint, &mut c_int);
type Register = unsafe fn(*const c_char, Argument, Argument, Argument, Argument) -> c_int;

/// What C has as the extra state of a representation.
struct Representation {
    /// For reading, and for writing.
    conversions: [Argument; 2],
    extent: Measure,
    extra_state: Aint,
}

unsafe extern "C-unwind" fn call_conversion<Count, const WHICH: usize>(
    userbuf: Argument,
    mut datatype: c_int,
    mut count: Count,
    filebuf: Argument,
    mut position: i64,
    &Representation { conversions, mut extra_state, .. }: &Representation,
) -> c_int {
    let (convert, mut code) = (transmute::<Argument, Convert<Count>>(conversions[WHICH]), MPI_SUCCESS);
    convert(userbuf, &mut datatype, &mut count, filebuf, &mut position, &mut extra_state, &mut code);
    code
}

unsafe extern "C-unwind" fn call_extent(
    mut datatype: c_int,
    file_extent: *mut Aint,
    &Representation { extent, mut extra_state, .. }: &Representation,
) -> c_int {
    let mut code = MPI_SUCCESS;
    extent(&mut datatype, file_extent, &mut extra_state, &mut code);
    code
}

/// Defines `MPI_CONVERSION_FN_NULL`. It is known by its address, of which it has one for each name.
macro_rules! null_conversions {
    ($($name:ident)*) => {
        $(export!(not_a_conversion: stringify!($name));)*

        fn is_null(conversion: Argument) -> bool {
            unsafe extern "C" { $(fn $name();)* }
            [$($name as Argument),*].contains(&conversion)
        }
    };
}

extern "C" fn not_a_conversion() {}

null_conversions! {
    mpi_conversion_fn_null mpi_conversion_fn_null_ mpi_conversion_fn_null__ MPI_CONVERSION_FN_NULL
    pmpi_conversion_fn_null pmpi_conversion_fn_null_ pmpi_conversion_fn_null__ PMPI_CONVERSION_FN_NULL
    mpi_conversion_fn_null_c_
    __mpi_f08_callbacks_MOD_mpi_conversion_fn_null __mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c
}

unsafe fn register<Count>(
    register: Register,
    name: *const c_char,
    [reader, writer, extent, extra_state]: [Argument; 4],
) -> c_int {
    let extent = transmute::<Argument, Measure>(extent);
    let representation =
        Representation { conversions: [reader, writer], extent, extra_state: read(extra_state) };
    let reader = if is_null(reader) { null_mut() } else { call_conversion::<Count, 0> as Argument };
    let writer = if is_null(writer) { null_mut() } else { call_conversion::<Count, 1> as Argument };
    // A representation cannot be removed.
    register(name, reader, writer, call_extent as Argument, Box::into_raw(Box::new(representation)).cast())
}

routine!(mpi_register_datarep as MPI_REGISTER_DATAREP, register_datarep_f08(name, reader, writer, extent, extra; length) =
    register::<c_int>(c::MPI_Register_datarep::<P>, stripped(name, length).as_ptr(), [reader, writer, extent, extra]));
names!(mpi_register_datarep_c: register_datarep_f08_large);
routine!(mpi_register_datarep_c, register_datarep_c_f08(name, reader, writer, extent, extra; length) =
    register::<i64>(c::MPI_Register_datarep_c::<P>, stripped(name, length).as_ptr(), [reader, writer, extent, extra]));
