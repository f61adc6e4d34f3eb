//! `libmpi_abi.so.1`: Candor's entry points with the standard ABI.

#![allow(unsafe_code, reason = "this crate is the C interface")]

#[rustfmt::skip]
mod generated;

candor_bindings::export_types!(Standard);
