//! Memory for data on its way, of which the longer pieces are used again.
//!
//! The allocator would give such a piece back to the kernel, and the next operation would fault it in again.
#![allow(unsafe_code, reason = "copies into memory that is not initialised")]

use std::collections::VecDeque;
use std::ops::{Deref, RangeInclusive};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::copy::copy;

const KEPT_LENGTHS: RangeInclusive<usize> = 8 << 10..=2 << 20;
const MOST_PIECES: usize = 32;
const MOST_BYTES: usize = 4 << 20;

static SPARES: Mutex<Spares> = Mutex::new(Spares::NONE);

/// Memory that is filled from its start. As a slice it is the bytes so far.
#[derive(Default)]
pub struct Room(Vec<u8>);

impl Room {
    /// Takes no more than twice `len` bytes.
    #[inline]
    pub fn new(len: usize) -> Self {
        let spare = KEPT_LENGTHS.contains(&len).then(|| spares().take(len));
        Self(spare.flatten().unwrap_or_else(|| Vec::with_capacity(len)))
    }

    /// Room that is just filled by `bytes`.
    #[inline]
    pub fn holding(bytes: &[u8]) -> Self {
        let mut room = Self::new(bytes.len());
        room.append(bytes);
        room
    }

    /// Adds `bytes`, which must fit.
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) {
        let free = &mut self.0.spare_capacity_mut()[..bytes.len()];
        // SAFETY: both ranges are slices of that length, and the copy initialises the bytes that are added.
        unsafe {
            copy(bytes.as_ptr(), free.as_mut_ptr().cast(), bytes.len());
            self.0.set_len(self.0.len() + bytes.len());
        }
    }

    /// It stays valid when the room is moved.
    pub(crate) fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    /// Frees what is kept for later.
    pub fn free_spares() {
        *spares() = Spares::NONE;
    }
}

impl Deref for Room {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Room {
    #[inline]
    fn drop(&mut self) {
        if KEPT_LENGTHS.contains(&self.0.capacity()) {
            spares().keep(std::mem::take(&mut self.0));
        }
    }
}

fn spares() -> MutexGuard<'static, Spares> {
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The oldest come first.
struct Spares {
    pieces: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    const NONE: Self = Self { pieces: VecDeque::new(), bytes: 0 };

    /// The newest that fits is the likeliest to be in a cache.
    fn take(&mut self, len: usize) -> Option<Vec<u8>> {
        let newest = self.pieces.iter().rposition(|piece| (len..=2 * len).contains(&piece.capacity()))?;
        self.remove(newest)
    }

    fn keep(&mut self, mut piece: Vec<u8>) {
        piece.clear();
        self.bytes += piece.capacity();
        self.pieces.push_back(piece);
        while self.pieces.len() > MOST_PIECES || self.bytes > MOST_BYTES {
            self.remove(0);
        }
    }

    fn remove(&mut self, index: usize) -> Option<Vec<u8>> {
        self.pieces.remove(index).inspect(|piece| self.bytes -= piece.capacity())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_comes_back_empty_for_a_length_that_fits() {
        let (mut spares, piece) = (Spares::NONE, vec![7; 20_000]);
        let address = piece.as_ptr();
        spares.keep(piece);
        assert!(spares.take(20_001).is_none() && spares.take(9_999).is_none());
        assert_eq!(spares.take(10_000).map(|piece| (piece.as_ptr(), piece.len())), Some((address, 0)));
        assert!(spares.take(10_000).is_none());
    }

    #[test]
    fn what_is_kept_stays_bounded() {
        let mut spares = Spares::NONE;
        for (len, kept) in [(8 << 10, MOST_PIECES), (1 << 20, MOST_BYTES >> 20)] {
            (0..100).for_each(|_| spares.keep(Vec::with_capacity(len)));
            assert_eq!((spares.pieces.len(), spares.bytes), (kept, kept * len));
        }
    }
}
