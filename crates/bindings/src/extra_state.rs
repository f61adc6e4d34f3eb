//! The state that MPICH's `_x` extensions pass to a callback, and destroy after its last use.

#![allow(unsafe_code, reason = "the destructor is a function of the program's")]

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::{Arc, Mutex};

use crate::abi::Destructor;
use crate::lock;

/// The last use may end with the engine locked, so destructors wait here.
static UNUSED: Mutex<Vec<(Destructor, usize)>> = Mutex::new(Vec::new());

pub(crate) struct ExtraState {
    destructor: Destructor,
    address: usize,
}

impl ExtraState {
    /// # Safety
    /// `destructor` can be called with `pointer`, once.
    pub unsafe fn new(destructor: Destructor, pointer: *mut c_void) -> Arc<Self> {
        Arc::new(Self { destructor, address: pointer.expose_provenance() })
    }

    pub fn pointer(&self) -> *mut c_void {
        with_exposed_provenance_mut(self.address)
    }

    /// Destroys those that nothing uses any more. No lock may be held.
    pub fn destroy_unused() {
        let unused = std::mem::take(&mut *lock(&UNUSED));
        for (destructor, address) in unused {
            // SAFETY: the contract of `new`.
            destructor.inspect(|destroy| unsafe { destroy(with_exposed_provenance_mut(address)) });
        }
    }
}

impl Drop for ExtraState {
    fn drop(&mut self) {
        lock(&UNUSED).push((self.destructor, self.address));
    }
}
