//! The calls, by subject. The crate's documentation has the conventions.
//!
//! # Safety
//! Every pointer is null, or valid for what the standard says that the call does with it.

#![allow(
    unsafe_code,
    unsafe_op_in_unsafe_fn,
    clippy::missing_safety_doc,
    reason = "every call has the contract above, and passes it on to `arg`"
)]
#![allow(clippy::too_many_arguments, reason = "the standard fixes the signatures")]

pub mod binary_interface;
pub mod closures;
pub mod collective;
pub mod comm;
pub mod conversion;
pub mod datatype;
pub mod dynamic;
pub mod environment;
pub mod errors;
pub mod file;
pub mod group;
pub mod info;
pub mod init;
pub mod keyval;
pub mod memory;
pub mod op;
pub mod p2p;
pub mod request;
pub mod session;
pub mod status;
pub mod tool;
pub mod topology;
pub mod window;

/// What nearly every module of calls needs.
mod prelude {
    pub(crate) use std::ffi::{c_char, c_int, c_void};

    pub(crate) use crate::abi::*;
    pub(crate) use crate::objects::{BufferNames, plain};
    pub(crate) use crate::runtime::{self, Mpi, State};
    pub(crate) use crate::{Class, Count, Error, Form, Result, arg, bail, ensure};
}
