//! Checked views of the pointers that a program passes.
//!
//! # Safety
//! Each pointer is null, or valid for what the standard says that the call does with it.

#![allow(unsafe_code, clippy::missing_safety_doc, reason = "the module's one contract is stated above")]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::ptr::NonNull;

use crate::abi::{Abi, Handle};
use crate::{Class, Count, Error, Result};

#[cold]
#[inline(never)]
fn null(name: &str) -> Error {
    Error::new(Class::Arg, format_args!("{name} is a null pointer"))
}

/// An output, or an argument that is read and then written. It is a [`Cell`] since programs pass one variable twice.
#[inline(always)]
pub unsafe fn out<'a, T>(name: &str, pointer: *mut T) -> Result<&'a Cell<T>> {
    // SAFETY: the module's contract, and a `Cell` has the layout of its content.
    unsafe { pointer.cast::<Cell<T>>().as_ref() }.ok_or_else(|| null(name))
}

/// The output for a new object's handle, which is null from now on, so that it is null if the call fails.
pub unsafe fn new_handle<'a, H: Handle>(name: &str, pointer: *mut H) -> Result<&'a Cell<H>> {
    // SAFETY: the module's contract.
    unsafe { out(name, pointer) }.inspect(|place| place.set(H::NULL))
}

/// Stores an output. If `value` is a new object, check with [`out`] before making it.
#[inline(always)]
pub unsafe fn write<T: Copy>(name: &str, pointer: *mut T, value: T) -> Result<()> {
    // SAFETY: the module's contract.
    unsafe { out(name, pointer) }.map(|place| place.set(value))
}

/// An input that is passed by pointer.
#[inline(always)]
pub unsafe fn read<T: Copy>(name: &str, pointer: *const T) -> Result<T> {
    // SAFETY: the module's contract.
    unsafe { out(name, pointer.cast_mut()) }.map(Cell::get)
}

#[inline(always)]
fn array<T>(name: &str, pointer: *mut T, length: usize) -> Result<NonNull<[T]>> {
    let start = if length == 0 { Some(NonNull::dangling()) } else { NonNull::new(pointer) };
    Ok(NonNull::slice_from_raw_parts(start.ok_or_else(|| null(name))?, length))
}

/// An input array, which may be null if it is empty.
#[inline(always)]
pub unsafe fn slice<'a, T>(name: &str, pointer: *const T, length: usize) -> Result<&'a [T]> {
    // SAFETY: the module's contract.
    Ok(unsafe { array(name, pointer.cast_mut(), length)?.as_ref() })
}

/// An output array, which may be null if it is empty.
#[inline(always)]
pub unsafe fn slice_mut<'a, T>(name: &str, pointer: *mut T, length: usize) -> Result<&'a mut [T]> {
    // SAFETY: the module's contract.
    Ok(unsafe { array(name, pointer, length)?.as_mut() })
}

/// An input array of counts, none of them negative.
pub unsafe fn counts<'a, C: Count>(name: &str, pointer: *const C, length: usize) -> Result<&'a [C]> {
    // SAFETY: the module's contract.
    let counts = unsafe { slice(name, pointer, length) }?;
    if let Some(index) = counts.iter().position(|count| count.wide() < 0) {
        counts[index].count(&format!("{name}[{index}]"))?;
    }
    Ok(counts)
}

/// An output status, unless it is `MPI_STATUS_IGNORE`.
#[inline(always)]
pub unsafe fn status<'a, A: Abi>(pointer: *mut A::Status) -> Result<Option<&'a mut A::Status>> {
    if pointer == A::STATUS_IGNORE {
        return Ok(None);
    }
    // SAFETY: the module's contract.
    unsafe { pointer.as_mut() }.ok_or_else(|| null("status")).map(Some)
}

/// A status that the call cannot do without. Write to it only if the standard passes it as not `const`.
#[inline]
pub unsafe fn real_status<'a, A: Abi>(pointer: *const A::Status) -> Result<&'a Cell<A::Status>> {
    crate::ensure!(pointer != A::STATUS_IGNORE, Arg, "status is MPI_STATUS_IGNORE, but this call needs one");
    // SAFETY: the module's contract.
    unsafe { out("status", pointer.cast_mut()) }
}

/// An output array of statuses, unless it is `MPI_STATUSES_IGNORE`.
#[inline(always)]
pub unsafe fn statuses<'a, A: Abi>(
    pointer: *mut A::Status,
    length: usize,
) -> Result<Option<&'a mut [A::Status]>> {
    if pointer == A::STATUSES_IGNORE {
        return Ok(None);
    }
    // SAFETY: the module's contract.
    unsafe { slice_mut("array_of_statuses", pointer, length) }.map(Some)
}

/// An input string, without its terminator. It need not be UTF-8.
pub unsafe fn string<'a>(name: &str, pointer: *const c_char) -> Result<&'a [u8]> {
    if pointer.is_null() {
        return Err(null(name));
    }
    // SAFETY: the module's contract.
    Ok(unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// Copies as much of `text` as fits, with a terminator, into `capacity` bytes. Returns its length there.
pub unsafe fn write_string(name: &str, pointer: *mut c_char, capacity: usize, text: &[u8]) -> Result<c_int> {
    let Some(room) = capacity.checked_sub(1) else { return Ok(0) };
    let length = text.len().min(room);
    // SAFETY: the module's contract.
    let buffer = unsafe { slice_mut(name, pointer.cast::<u8>(), length + 1) }?;
    buffer[..length].copy_from_slice(&text[..length]);
    buffer[length] = 0;
    Ok(length as c_int)
}
