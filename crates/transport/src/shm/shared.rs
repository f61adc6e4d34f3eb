//! Pointers into memory that other processes also use.

use std::ops::Deref;
use std::ptr::NonNull;

/// A reference whose lifetime its holder vouches for, by also holding the segment.
pub(super) struct Shared<T: ?Sized>(NonNull<T>);

// SAFETY: it is a shared reference to a type that is built of atomics and of cells that they guard.
unsafe impl<T: ?Sized> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized> Sync for Shared<T> {}

impl<T: ?Sized> Shared<T> {
    /// # Safety
    /// `target` must be a valid `T` for as long as this or a copy of it is used.
    pub(super) unsafe fn new(target: NonNull<T>) -> Self {
        Self(target)
    }

    #[cfg(all(test, loom))]
    pub(super) fn leak(value: Box<T>) -> Self {
        Self(Box::leak(value).into())
    }
}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Shared<T> {}

impl<T: ?Sized> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: promised to `new`.
        unsafe { self.0.as_ref() }
    }
}

/// Payload space, whose parts change hands by a protocol that its user keeps.
pub(super) type Bulk = Shared<[std::cell::UnsafeCell<u8>]>;

impl Bulk {
    /// Asks for the lines of `len` bytes that will be written from `start` on, which wraps.
    #[inline(always)]
    pub(super) fn prepare(&self, start: usize, len: usize) {
        for offset in (start..start + len).step_by(LINE) {
            prefetch_for_write(&self[offset & (self.len() - 1)]);
        }
    }

    /// Follows a payload of `len` bytes that ends at `end`. The next is likely to be as long, and if that is short,
    /// its lines can come while this one travels. More would hold up the reader.
    #[inline(always)]
    pub(super) fn expect_another(&self, end: usize, len: usize) {
        if len <= 16 * LINE {
            self.prepare(end, len);
        }
    }

    /// # Safety
    /// Nobody may write to these bytes while the slice lives.
    #[inline(always)]
    pub(super) unsafe fn read(&self, start: usize, len: usize) -> &[u8] {
        // SAFETY: the range is checked here, and the caller excludes writers.
        unsafe { std::slice::from_raw_parts(self[start..][..len].as_ptr().cast(), len) }
    }

    /// # Safety
    /// Nobody else may use these bytes, and the segment must stay, while the slice lives.
    #[inline(always)]
    pub(super) unsafe fn write<'a>(&self, start: usize, len: usize) -> &'a mut [u8] {
        let first = std::cell::UnsafeCell::raw_get(self[start..][..len].as_ptr());
        // SAFETY: the range is checked here, and the caller excludes everyone else.
        unsafe { std::slice::from_raw_parts_mut(first, len) }
    }
}

/// Keeps a value off its neighbours' cache lines, which are fetched in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub(super) struct Apart<T>(pub T);

pub(super) const LINE: usize = 64;

/// Starts taking a line from the core that polls it. A store would ask only once everything before it had retired.
#[inline(always)]
pub(super) fn prefetch_for_write<T>(line: *const T) {
    // SAFETY: a prefetch changes nothing that a program can see, at any address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) line, options(readonly, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) line, options(readonly, nostack, preserves_flags));
    }
}

#[inline(always)]
pub(super) fn prefetch_for_read<T>(line: *const T) {
    // SAFETY: a prefetch changes nothing that a program can see, at any address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) line, options(readonly, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(readonly, nostack, preserves_flags));
    }
}
