//! The loop that applies an operation to arrays, in the best instruction set at hand.

use std::mem::MaybeUninit;
use std::{array, ptr};

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::arithmetic::Combine;
use crate::simd::vectorised;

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
            vectorised(
                #[inline(always)]
                move || batches::<O, T>(left, right, out, bytes / size_of::<T>()),
            );
        }
    }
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

/// A [`super::Function`] for half precision, computed in single precision: processors convert halves
/// a vector at a time, but seldom have arithmetic for them.
pub(super) unsafe fn widened<O: Combine<f16> + Combine<f32>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    type Halves = [f16; BATCH];
    let tail = bytes - bytes % size_of::<Halves>();
    // SAFETY: the caller vouches for `bytes` on all three sides.
    unsafe {
        for start in (0..tail).step_by(size_of::<Halves>()) {
            let mut singles = [[0f32; BATCH]; 2];
            for (input, singles) in [left, right].into_iter().zip(&mut singles) {
                input.add(start).cast::<Halves>().read_unaligned().convert_to_f32_slice(singles);
            }
            let results: [f32; BATCH] =
                array::from_fn(|index| O::combine(singles[0][index], singles[1][index]));
            let mut halves = [f16::ZERO; BATCH];
            halves.convert_from_f32_slice(&results);
            out.add(start).cast::<Halves>().write_unaligned(halves);
        }
        apply::<O, f16>(left.add(tail), right.add(tail), out.add(tail), bytes - tail);
    }
}
