//! Vector instructions: the set is chosen at run time.
#![allow(unsafe_code, reason = "calls code that needs a processor feature, and stores through raw pointers")]

/// Runs `work`, which must be `#[inline(always)]`, compiled for the widest vectors at hand.
#[inline(never)]
pub(crate) fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work();
}

/// Stores `value` as whole vectors, where the compiler would store it a word at a time.
///
/// # Safety
/// `to` must be writable, though it need not be aligned, and `T` must have no padding.
#[inline(always)]
pub(crate) unsafe fn store_wide<T>(to: *mut T, value: T) {
    #[cfg(target_arch = "x86_64")]
    for index in 0..size_of::<T>() / 16 {
        use std::arch::{asm, x86_64::__m128d};
        const { assert!(size_of::<T>().is_multiple_of(16)) };
        // SAFETY: the vector lies within `T` on both sides, and the assembly is empty.
        unsafe {
            let mut vector = (&raw const value).cast::<__m128d>().add(index).read_unaligned();
            // Hides where the vector came from, so that it is not taken apart again.
            asm!("/* {} */", inout(xmm_reg) vector, options(pure, nomem, nostack, preserves_flags));
            to.cast::<__m128d>().add(index).write_unaligned(vector);
        }
    }
    // Elsewhere the compiler pairs stores by itself.
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller's promise.
    unsafe {
        to.write_unaligned(value);
    }
}

/// Asks for the cache line of `address`, which need not be valid.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "Rust has no prefetch there"))]
pub(crate) fn prefetch(address: *const u8) {
    // SAFETY: it is only a hint, and part of every x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}
