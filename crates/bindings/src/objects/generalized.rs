//! Generalized requests, whose callbacks say how they ended.

#![allow(unsafe_code, reason = "the callbacks are functions of the program's")]

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::ptr::with_exposed_provenance_mut;

use candor_engine::Key;

use super::fill_status;
use crate::abi::{Abi, CancelFunction, FreeFunction, OpaqueFunction, QueryFunction, Status};
use crate::runtime::Mpi;
use crate::{Error, Result};

/// What `MPI_Grequest_start` was given. A null callback does nothing, as in MPICH.
#[derive(Clone, Copy)]
pub(crate) struct Generalized {
    query: OpaqueFunction,
    free: FreeFunction,
    cancel: CancelFunction,
    extra_state: usize,
    pub is_complete: bool,
    /// Whether the callbacks take every argument by address, and one more for their error code.
    pub is_fortran: bool,
}

impl Generalized {
    /// # Safety
    /// The callbacks can be called with `extra_state` until `free` has been.
    pub unsafe fn new<A: Abi>(
        query: QueryFunction<A::Status>,
        free: FreeFunction,
        cancel: CancelFunction,
        extra_state: *mut c_void,
    ) -> Self {
        // SAFETY: both are function pointers, and `query` restores the type.
        let query = unsafe { transmute::<QueryFunction<A::Status>, OpaqueFunction>(query) };
        Self {
            query,
            free,
            cancel,
            extra_state: extra_state.expose_provenance(),
            is_complete: false,
            is_fortran: false,
        }
    }

    fn extra_state(self) -> *mut c_void {
        with_exposed_provenance_mut(self.extra_state)
    }

    /// Calls a Fortran callback, with `argument` unless that is `free_fn`.
    ///
    /// # Safety
    /// `function` is one of this request's, and `argument` is what it takes.
    unsafe fn call_fortran(self, function: *const (), argument: Option<*mut c_void>) -> c_int {
        type Short = unsafe extern "C-unwind" fn(*mut c_void, *mut c_int);
        type Long = unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut c_int);
        let mut code = 0;
        // SAFETY: the caller's promise, and the contract of `new`.
        unsafe {
            match argument {
                None => transmute::<*const (), Short>(function)(self.extra_state(), &mut code),
                Some(argument) => {
                    transmute::<*const (), Long>(function)(self.extra_state(), argument, &mut code)
                }
            }
        }
        code
    }

    /// The callback gets a status even if the program ignores it, and cannot change `MPI_ERROR`.
    pub(super) fn query<A: Abi>(self, out: Option<&mut A::Status>) -> Result<()> {
        // SAFETY: a status is made of integers.
        let mut status: A::Status = unsafe { std::mem::zeroed() };
        fill_status::<A>(Some(&mut status), candor_engine::Status::EMPTY);
        // SAFETY: the contract of `new`. A library serves one ABI, so the status has the callback's type.
        let code = unsafe {
            transmute::<OpaqueFunction, QueryFunction<A::Status>>(self.query).map_or(0, |query| {
                match self.is_fortran {
                    true => self.call_fortran(query as _, Some((&raw mut status).cast())),
                    false => query(self.extra_state(), &mut status),
                }
            })
        };
        if let Some(out) = out {
            status.set_error(out.error());
            *out = status;
        }
        Error::check_callback("the generalized request's query_fn", code)
    }

    pub(super) fn free(self) -> Result<()> {
        // SAFETY: the contract of `new`.
        let code = self.free.map_or(0, |free| unsafe {
            if self.is_fortran { self.call_fortran(free as _, None) } else { free(self.extra_state()) }
        });
        Error::check_callback("the generalized request's free_fn", code)
    }

    fn cancel(self) -> Result<()> {
        let mut complete = c_int::from(self.is_complete);
        // SAFETY: the contract of `new`.
        let code = self.cancel.map_or(0, |cancel| unsafe {
            match self.is_fortran {
                true => self.call_fortran(cancel as _, Some((&raw mut complete).cast())),
                false => cancel(self.extra_state(), complete),
            }
        });
        Error::check_callback("the generalized request's cancel_fn", code)
    }
}

impl Mpi {
    /// Ends a generalized request that is pending.
    pub(crate) fn complete_generalized(mut self, key: Key) -> Result<()> {
        self.generalized.get_mut(&key).expect("it is generalized").is_complete = true;
        self.engine.complete_request(key, candor_engine::Status::REFERRED);
        self.forget_if_gone(key)
    }

    /// Cancels a request of any kind.
    pub(crate) fn cancel_request(mut self, key: Key) -> Result<()> {
        self.engine.cancel(key);
        let generalized = self.generalized.get(&key).copied();
        drop(self);
        generalized.map_or(Ok(()), Generalized::cancel)
    }

    /// Gives up a request of any kind. Its operation goes on.
    pub(crate) fn free_request(mut self, key: Key) -> Result<()> {
        self.engine.free_request(key);
        self.failures.remove(&key);
        self.forget_if_gone(key)
    }

    /// Runs a generalized request's `free_fn` if it is both complete and freed.
    fn forget_if_gone(mut self, key: Key) -> Result<()> {
        let is_gone = self.engine.request_state(key).is_none()
            && self.generalized.get(&key).is_some_and(|found| found.is_complete);
        let gone = is_gone.then(|| self.generalized.remove(&key)).flatten();
        drop(self);
        gone.map_or(Ok(()), Generalized::free)
    }
}
