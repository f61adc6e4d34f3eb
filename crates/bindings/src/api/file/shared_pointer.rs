//! The shared file pointer: a word on the file's rank 0, which the others reach one-sidedly.
//!
//! So it needs no file of its own and no locks, and works in a directory that the program cannot write.

use std::sync::atomic::AtomicUsize;

use candor_datatype::{Op, Predefined};

use super::ranks::Members;
use crate::api::prelude::*;
use crate::api::window::atomic::fetch_and_op;
use crate::api::window::create::{win_create, win_free};
use crate::api::window::synchronize::{win_flush, win_lock_all, win_unlock_all};

/// A position, in bytes of the view.
pub(super) struct SharedPointer {
    window: c_int,
    _word: Box<AtomicUsize>,
}

impl SharedPointer {
    /// Makes one, together with the other members.
    pub fn new<A: Abi>(members: &Members, position: usize) -> Result<Self> {
        let (word, mut window) = (Box::new(AtomicUsize::new(position)), A::Win::NULL);
        let size = if members.rank == 0 { size_of::<usize>() as Aint } else { 0 };
        // SAFETY: the word lives as long as the window.
        unsafe {
            win_create::<A, _>(
                word.as_ptr().cast(),
                size,
                1,
                Handle::NULL,
                Handle::object(members.comm),
                &mut window,
            )
        }?;
        win_lock_all::<A>(A::MODE_NOCHECK, window)?;
        Ok(Self { window: window.to_int(), _word: word })
    }

    /// Frees it, together with the other members.
    pub fn free<A: Abi>(&self) -> Result<()> {
        let mut window = A::Win::from_int(self.window);
        win_unlock_all::<A>(window)?;
        // SAFETY: the pointer is to a local.
        unsafe { win_free::<A>(&mut window) }
    }

    /// Applies `op` with `operand`, and gives the position from before.
    pub fn update<A: Abi>(&self, op: Op, operand: usize) -> Result<usize> {
        let (window, mut before) = (A::Win::from_int(self.window), 0usize);
        let (from, to) = ((&raw const operand).cast(), (&raw mut before).cast());
        // SAFETY: both words outlive the flush.
        unsafe {
            fetch_and_op::<A>(
                from,
                to,
                Handle::predefined(Predefined::Uint64),
                0,
                0,
                Handle::predefined(op),
                window,
            )
        }?;
        win_flush::<A>(0, window)?;
        Ok(before)
    }
}
