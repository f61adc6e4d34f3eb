//! `libmpi.so.12`: Candor's entry points with the MPICH ABI, and that ABI's data symbols.

#![allow(unsafe_code, reason = "this crate is the C interface")]
#![allow(non_upper_case_globals, reason = "the ABI fixes the names")]

#[rustfmt::skip]
mod generated;
mod internals;

use std::ptr;

use candor_bindings::abi::mpich::{self, Mpich};

candor_bindings::export_types!(Mpich);

/// The copy callback that keeps an attribute's value.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _object: c_int,
    _keyval: c_int,
    _extra_state: *mut c_void,
    value: *mut c_void,
    copy: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: a copy callback is given two valid places for its results.
    unsafe { (*copy, *flag) = (value, 1) };
    0
}

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: &c_int = &mpich::UNWEIGHTED;
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: &c_int = &mpich::WEIGHTS_EMPTY;
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: &c_int = &mpich::ALL_HANDLES;

// A Fortran binding library sets or uses these.
#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: *mut c_int = ptr::null_mut();
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: *mut c_int = ptr::null_mut();
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: *mut Status = &raw mut MPIR_F08_MPI_STATUS_IGNORE_OBJ;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: *mut Status = &raw mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUS_IGNORE_OBJ: Status = Status::ZERO;
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ: Status = Status::ZERO;
#[unsafe(no_mangle)]
static mut MPIR_fortran_false: c_int = 0;
#[unsafe(no_mangle)]
static mut MPIR_fortran_true: c_int = 1;
