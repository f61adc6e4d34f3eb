//! `libmpifort.so.12`: the routines behind `mpif.h`, `use mpi` and `use mpi_f08`, with MPICH's binary interface.
//!
//! Each converts its arguments and calls the C function of its name: `mpi_send_` calls `MPI_Send`, and
//! `pmpi_send_` calls `PMPI_Send`, so a tool that wraps either language sees each call once.
//!
//! A handle is the same integer in C and in every Fortran, except for a file. A status has one layout, and a
//! logical is an `int`. So most arguments are only dereferenced, and one function serves all three interfaces.
//!
//! # Safety
//! Every function here trusts the program to keep to the standard's contract for the call.

#![allow(unsafe_code, unsafe_op_in_unsafe_fn, reason = "this crate is the Fortran interface")]
#![allow(clippy::too_many_arguments, reason = "the standard fixes the signatures")]

mod argument;
mod attributes;
mod callbacks;
mod export;
mod gfortran;
mod import;
mod local;
mod removed;
mod section;
mod sentinel;
mod spawn;
mod text;

#[rustfmt::skip]
mod generated {
    #[allow(dead_code, non_snake_case, reason = "it has every C call, by its name")]
    pub mod c;
    #[allow(dead_code, reason = "it has every handle")]
    pub mod constants;
    mod routines;
}

/// What the routines are written in.
mod prelude {
    pub use std::ffi::{c_char, c_int, c_void};
    pub use std::ptr::null_mut;

    pub use crate::argument::*;
    pub(crate) use crate::export::{export, names, routine, sectioned};
    pub use crate::generated::c;
    pub use crate::generated::constants::*;
    pub use crate::import::Aint;
    pub use crate::section::*;
    pub use crate::sentinel::*;
    pub use crate::text::*;
}
