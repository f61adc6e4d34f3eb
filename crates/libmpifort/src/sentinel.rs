//! The arguments that are known by their addresses, such as `MPI_IN_PLACE`.
//!
//! A program usually has its own copy of each, which the loader puts in place of the one here.

#![allow(non_upper_case_globals, reason = "the ABI fixes the names")]

use std::ptr::without_provenance_mut;

use crate::import::Status;
use crate::prelude::*;

const C_BOTTOM: Argument = null_mut();
const C_IN_PLACE: Argument = without_provenance_mut(-1_isize as usize);
const C_BUFFER_AUTOMATIC: Argument = without_provenance_mut(-2_isize as usize);
pub const C_STATUS_IGNORE: *mut Status = without_provenance_mut(1);

unsafe extern "C" {
    static MPI_UNWEIGHTED: *mut c_int;
    static MPI_WEIGHTS_EMPTY: *mut c_int;
    static mut MPI_F_STATUS_IGNORE: Argument;
    static mut MPI_F_STATUSES_IGNORE: Argument;
}

/// Defines variables of the sizes that MPICH gives them: the loader warns if a program's copy has another.
macro_rules! variables {
    ($($bytes:literal: $($name:ident)+;)*) => {$($(
        #[unsafe(no_mangle)]
        static mut $name: [u8; $bytes] = [0; _];
    )+)*};
}

variables! {
    // The common blocks, as compilers spell them.
    28: mpipriv1_ mpipriv1 MPIPRIV1;
    24: mpipriv2_ mpipriv2 MPIPRIV2;
    2: mpiprivc_ mpiprivc MPIPRIVC;
    4: mpifcmb5_ mpifcmb5 MPIFCMB5 mpifcmb9_ mpifcmb9 MPIFCMB9 mpifcmba_ mpifcmba MPIFCMBA;
    // Those of `mpi_f08`.
    20: MPIR_F08_MPI_STATUS_IGNORE_OBJ MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    4: MPIR_F08_MPI_BOTTOM MPIR_F08_MPI_IN_PLACE __mpi_f08_link_constants_MOD_mpi_buffer_automatic
        __mpi_f08_link_constants_MOD_mpi_errcodes_ignore __mpi_f08_link_constants_MOD_mpi_unweighted
        __mpi_f08_link_constants_MOD_mpi_weights_empty;
    1: __mpi_f08_link_constants_MOD_mpi_argv_null __mpi_f08_link_constants_MOD_mpi_argvs_null;
}

macro_rules! address {
    ($variable:ident, $offset:literal) => {
        (&raw mut $variable).wrapping_byte_add($offset).cast::<c_void>()
    };
}

/// Defines a test for each sentinel, and the variable in which MPICH keeps its address for tools.
macro_rules! sentinels {
    ($($test:ident $(, $pointer:ident)?: [$usual:ident $($other:ident)*] + $offset:literal, $f08:ident;)*) => {$(
        $(
            #[unsafe(no_mangle)]
            static mut $pointer: Argument = address!($usual, $offset);
        )?

        #[inline(always)]
        pub fn $test(argument: Argument) -> bool {
            argument == address!($usual, $offset) || argument == address!($f08, 0) $(|| argument == address!($other, $offset))*
        }
    )*};
}

sentinels! {
    is_bottom, MPIR_F_MPI_BOTTOM: [mpipriv1_ mpipriv1 MPIPRIV1] + 0, MPIR_F08_MPI_BOTTOM;
    is_in_place, MPIR_F_MPI_IN_PLACE: [mpipriv1_ mpipriv1 MPIPRIV1] + 4, MPIR_F08_MPI_IN_PLACE;
    is_status_ignore: [mpipriv1_ mpipriv1 MPIPRIV1] + 8, MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    is_statuses_ignore: [mpipriv2_ mpipriv2 MPIPRIV2] + 0, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    is_errcodes_ignore, MPI_F_ERRCODES_IGNORE:
        [mpipriv2_ mpipriv2 MPIPRIV2] + 20, __mpi_f08_link_constants_MOD_mpi_errcodes_ignore;
    is_argvs_null, MPI_F_ARGVS_NULL: [mpiprivc_ mpiprivc MPIPRIVC] + 0, __mpi_f08_link_constants_MOD_mpi_argvs_null;
    is_argv_null, MPI_F_ARGV_NULL: [mpiprivc_ mpiprivc MPIPRIVC] + 1, __mpi_f08_link_constants_MOD_mpi_argv_null;
    is_unweighted, MPIR_F_MPI_UNWEIGHTED:
        [mpifcmb5_ mpifcmb5 MPIFCMB5] + 0, __mpi_f08_link_constants_MOD_mpi_unweighted;
    is_weights_empty, MPIR_F_MPI_WEIGHTS_EMPTY:
        [mpifcmb9_ mpifcmb9 MPIFCMB9] + 0, __mpi_f08_link_constants_MOD_mpi_weights_empty;
    is_buffer_automatic, MPIR_F_MPI_BUFFER_AUTOMATIC:
        [mpifcmba_ mpifcmba MPIFCMBA] + 0, __mpi_f08_link_constants_MOD_mpi_buffer_automatic;
}

#[inline(always)]
pub fn c_buffer(buffer: Argument) -> Argument {
    match buffer {
        _ if is_in_place(buffer) => C_IN_PLACE,
        _ if is_bottom(buffer) => C_BOTTOM,
        _ => buffer,
    }
}

/// A buffer for buffered sends.
pub fn c_attached(buffer: Argument) -> Argument {
    if is_buffer_automatic(buffer) { C_BUFFER_AUTOMATIC } else { buffer }
}

/// The inverse of [`c_attached`].
pub fn f08_attached(buffer: Argument) -> Argument {
    let automatic = address!(__mpi_f08_link_constants_MOD_mpi_buffer_automatic, 0);
    if buffer == C_BUFFER_AUTOMATIC { automatic } else { buffer }
}

/// One status or many. Programs mix up the two ways to ignore them, and C takes either.
#[inline(always)]
pub fn c_status(status: Argument) -> *mut Status {
    if is_status_ignore(status) || is_statuses_ignore(status) { C_STATUS_IGNORE } else { status.cast() }
}

pub unsafe fn c_weights(weights: Argument) -> *mut c_int {
    match weights {
        _ if is_unweighted(weights) => MPI_UNWEIGHTED,
        _ if is_weights_empty(weights) => MPI_WEIGHTS_EMPTY,
        _ => weights.cast(),
    }
}

/// Tells C how Fortran ignores statuses. Tools written for MPICH call it, if `MPIR_F_NeedInit` says so.
#[unsafe(no_mangle)]
unsafe extern "C" fn mpirinitf_() {
    (MPI_F_STATUS_IGNORE, MPI_F_STATUSES_IGNORE) = (address!(mpipriv1_, 8), address!(mpipriv2_, 0));
}

#[unsafe(no_mangle)]
static mut MPIR_F_NeedInit: c_int = 0;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn() = mpirinitf_;
