//! The C interface, under its own names. A test compares every layout and constant with the real headers.
#![allow(non_camel_case_types, reason = "the names are C's")]

mod calls;
#[cfg(test)]
mod layout;
mod types;

use std::ffi::c_int;
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

pub use calls::{Cm, Verbs};
use rustix::fs::{OFlags, fcntl_setfl};
pub use types::*;

/// An object that a library has made.
pub struct Handle<T>(NonNull<T>);

// SAFETY: the libraries' calls may be made from any thread, and the fields that are read never change.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Takes the result of a call that gives null and sets `errno` when it fails.
    pub fn new(call: &str, object: *mut T) -> io::Result<Self> {
        NonNull::new(object).map(Self).ok_or_else(|| failed(call, io::Error::last_os_error()))
    }

    #[inline(always)]
    pub fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

/// Takes the result of a call that fails with an error number, or with -1 and `errno`.
#[inline]
pub fn check(call: &str, result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        -1 => Err(failed(call, io::Error::last_os_error())),
        number => Err(failed(call, io::Error::from_raw_os_error(number.abs()))),
    }
}

#[cold]
fn failed(call: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{call}: {error}"))
}

/// Makes reading an event from `file` return at once if there is none.
pub fn never_block(file: BorrowedFd) -> io::Result<()> {
    Ok(fcntl_setfl(file, OFlags::NONBLOCK)?)
}
