//! What a library of Fortran or C++ bindings needs beyond the C interface.
//!
//! # Safety
//! As for the calls of [`api`](crate::api).

#![allow(unsafe_code, unsafe_op_in_unsafe_fn, clippy::missing_safety_doc, reason = "as in `api`")]

use std::ffi::{c_int, c_void};

use crate::abi::*;
pub use crate::attributes::{Proxies, set_proxies};
use crate::{Attributed, Attributes, Result, arg, runtime};

/// The C calls that set and get an attribute of an object whose handle is an `H`.
pub type SetAttribute<H> = unsafe fn(H, c_int, *mut c_void) -> Result<()>;
/// See [`SetAttribute`].
pub type GetAttribute<H> = unsafe fn(H, c_int, *mut c_void, *mut c_int) -> Result<()>;

/// Sets an attribute as Fortran does: to an integer, whose address C gets.
pub unsafe fn set_integer<A: Abi, H: Handle<Predefined: Attributed>>(
    set: SetAttribute<H>,
    object: H,
    keyval: c_int,
    value: *mut c_void,
) -> Result<()> {
    set(object, keyval, value)?;
    Attributes::<A, H>::of(object).make_integer(keyval)
}

/// Gets an attribute as Fortran does: the integer itself, where C gets its address.
pub unsafe fn get_integer<A: Abi, H: Handle<Predefined: Attributed>>(
    get: GetAttribute<H>,
    object: H,
    keyval: c_int,
    value: *mut Aint,
    flag: *mut c_int,
) -> Result<()> {
    let (value, mut found) = (arg::out("attribute_val", value)?, std::ptr::null_mut::<c_void>());
    get(object, keyval, (&raw mut found).cast(), flag)?;
    if *flag != 0 {
        value.set(match Attributes::<A, H>::of(object).is_integer(keyval) {
            Ok(true) => *found.cast(),
            Ok(false) => found.expose_provenance() as Aint,
            // The key is predefined.
            Err(_) if keyval == A::WIN_BASE => found.expose_provenance() as Aint,
            Err(_) if keyval == A::WIN_SIZE => *found.cast(),
            Err(_) => *found.cast::<c_int>() as Aint,
        });
    }
    Ok(())
}

/// Says that a generalized request's callbacks are Fortran subroutines.
pub fn call_back_in_fortran<A: Abi>(request: A::Request) -> Result<()> {
    let mut mpi = runtime::enter()?;
    match request.decode() {
        Decoded::Object(key) if let Some(found) = mpi.generalized.get_mut(&key) => found.is_fortran = true,
        _ => return Err(request.invalid("request")),
    }
    Ok(())
}
