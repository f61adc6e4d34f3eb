//! The loop that applies an operation to arrays, in the best instruction set at hand.

use std::mem::MaybeUninit;
use std::ptr;

use super::arithmetic::Combine;

/// The bytes of each input that are read before any result is written.
const BATCH: usize = 128;

/// A [`super::Function`] for operation `O` on elements of type `T`, for which any bits must be valid.
pub(super) unsafe fn apply<O: Combine<T>, T: Copy>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    // SAFETY: the caller vouches for `bytes` on all three sides.
    unsafe {
        if bytes == size_of::<T>() {
            out.write_unaligned(O::combine(left.read_unaligned(), right.read_unaligned()));
        } else {
            dispatch::<O, T>(left, right, out, bytes / size_of::<T>());
        }
    }
}

/// Kept out of line, so that the one-element case sets up no stack frame.
#[inline(never)]
unsafe fn dispatch<O: Combine<T>, T: Copy>(left: *const T, right: *const T, out: *mut T, count: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        unsafe fn avx2<O: Combine<T>, T: Copy>(left: *const T, right: *const T, out: *mut T, count: usize) {
            // SAFETY: the caller's promise.
            unsafe { batches::<O, T>(left, right, out, count) }
        }
        // SAFETY: the caller's promise, and the processor has AVX2.
        return unsafe { avx2::<O, T>(left, right, out, count) };
    }
    // SAFETY: the caller's promise.
    unsafe { batches::<O, T>(left, right, out, count) }
}

/// A plain loop would fall back to scalar code when `out` is one of the inputs. Results staged a
/// batch at a time stay in vector registers, whatever the overlap.
#[inline(always)]
unsafe fn batches<O: Combine<T>, T: Copy>(left: *const T, right: *const T, out: *mut T, count: usize) {
    let lanes = BATCH / size_of::<T>();
    let mut done = 0;
    // SAFETY: every index is below `count`, and `lanes` elements fit the stage.
    unsafe {
        while count - done >= lanes {
            let mut stage = MaybeUninit::<[u8; BATCH]>::uninit();
            let stage = stage.as_mut_ptr().cast::<T>();
            singly::<O, T>(left.add(done), right.add(done), stage, lanes);
            ptr::copy_nonoverlapping(stage.cast::<u8>(), out.add(done).cast(), lanes * size_of::<T>());
            done += lanes;
        }
        singly::<O, T>(left.add(done), right.add(done), out.add(done), count - done);
    }
}

#[inline(always)]
unsafe fn singly<O: Combine<T>, T: Copy>(left: *const T, right: *const T, out: *mut T, count: usize) {
    for index in 0..count {
        // SAFETY: the caller vouches for `count` elements.
        unsafe {
            let result = O::combine(left.add(index).read_unaligned(), right.add(index).read_unaligned());
            out.add(index).write_unaligned(result);
        }
    }
}

/// A [`super::Function`] whose result is one of its inputs.
pub(super) unsafe fn keep<const LEFT: bool>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let kept = if LEFT { left } else { right };
    if kept != out {
        // SAFETY: the caller vouches for `bytes`, and buffers that differ do not overlap.
        unsafe { ptr::copy_nonoverlapping(kept, out, bytes) }
    }
}
