//! Memory into which one peer writes short messages.
//!
//! A message ends where its slot does. So the stamp is always at the same place, and is written last.
#![allow(unsafe_code, reason = "reads memory that the adapter writes")]

use std::io;
use std::sync::atomic::{AtomicU8, Ordering::Acquire};

use candor_ibverbs::{Access, Device, Pinned, Remote};

use super::flow::{Cursor, Trailer};

pub const SLOT: usize = 256;

pub struct Ring(Pinned);

/// Where a message of `len` bytes starts.
#[inline]
pub fn offset(slot: u16, len: usize) -> usize {
    (usize::from(slot) + 1) * SLOT - len
}

impl Ring {
    pub fn new(device: &Device, slots: usize) -> io::Result<Self> {
        Pinned::new(device, slots * SLOT, Access::REMOTE_WRITE).map(Self)
    }

    pub fn start(&self) -> Remote {
        self.0.remote(0)
    }

    /// The message at `cursor`, if it has been written. Give no credit for it while it is borrowed.
    #[inline]
    pub fn peek(&self, cursor: Cursor) -> Option<(&[u8], Trailer)> {
        let slot = self.0.bytes(offset(cursor.slot, SLOT), SLOT);
        // SAFETY: the adapter writes in order, and the peer leaves a written slot alone until it gets credit.
        let slot = unsafe {
            let stamp = AtomicU8::from_ptr(slot.cast::<u8>().add(SLOT - 1));
            (stamp.load(Acquire) == cursor.stamp).then(|| &*slot)?
        };
        let (front, &trailer) = slot.split_last_chunk()?;
        let trailer = Trailer::decode(trailer);
        Some((&front[front.len().saturating_sub(trailer.len.into())..], trailer))
    }
}
