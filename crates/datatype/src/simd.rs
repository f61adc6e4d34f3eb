//! Vector instructions: the set is chosen at run time.
#![allow(unsafe_code, reason = "calls code that needs a processor feature, and stores through raw pointers")]

#[cfg(target_arch = "aarch64")]
type Vector = std::arch::aarch64::uint64x2_t;
#[cfg(target_arch = "x86_64")]
type Vector = std::arch::x86_64::__m256i;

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
    const { assert!(size_of::<T>().is_multiple_of(size_of::<Vector>())) };
    let from = (&raw const value).cast::<Vector>();
    for index in 0..size_of::<T>() / size_of::<Vector>() {
        // SAFETY: the vector lies within `T` on both sides.
        unsafe { to.cast::<Vector>().add(index).write_unaligned(from.add(index).read_unaligned()) };
    }
}
