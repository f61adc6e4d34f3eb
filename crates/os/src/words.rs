//! Atomic words, in this process's memory or in a shared mapping.
#![allow(unsafe_code, reason = "views mapped memory as atomics")]

use std::any::Any;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::Mapping;

/// An array of atomic words, which keeps its memory.
pub struct Words {
    words: NonNull<[AtomicU64]>,
    _owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: it is a shared reference to atomics, with their owner.
unsafe impl Send for Words {}

impl Words {
    /// So many zeros, which no other process sees.
    pub fn private(len: usize) -> Self {
        let owner: Arc<Vec<_>> = Arc::new((0..len).map(|_| AtomicU64::new(0)).collect());
        Self { words: NonNull::from(owner.as_slice()), _owner: owner }
    }

    /// Some of the words of `mapping`.
    pub fn mapped(mapping: Arc<Mapping>, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= mapping.size() / size_of::<AtomicU64>());
        // SAFETY: the range is inside the mapping.
        let start = unsafe { mapping.start().cast().add(range.start) };
        Self { words: NonNull::slice_from_raw_parts(start, range.len()), _owner: mapping }
    }
}

impl Deref for Words {
    type Target = [AtomicU64];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the owner keeps the words, which are aligned and valid whatever they hold.
        unsafe { self.words.as_ref() }
    }
}
