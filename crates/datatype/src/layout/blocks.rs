//! The innermost copy loops, specialised by block size so that a small block costs a move or two.
#![allow(unsafe_code, reason = "copies from and into raw user buffers")]

use std::ops::Range;
use std::{array, ptr};

use crate::simd::{prefetch, store_wide, vectorised};

/// Words are gathered this many at a time and stored together. A ring's cache lines are in another
/// core, and the fewer stores each takes, the more lines are on their way at once.
const GROUP: usize = 8;

/// Which way bytes move between the user's memory and the packed buffer.
pub(super) trait Direction {
    const PACKS: bool;
}

pub(super) struct Pack;
pub(super) struct Unpack;

impl Direction for Pack {
    const PACKS: bool = true;
}

impl Direction for Unpack {
    const PACKS: bool = false;
}

/// The offsets of a loop's items.
pub(super) trait Places: Copy {
    fn offset(self, index: usize) -> isize;
    fn offsets(self, indices: Range<usize>) -> impl Iterator<Item = isize>;

    /// Whether copying words in groups is faster than copying them singly.
    fn suits_groups(self) -> bool {
        true
    }

    #[inline(always)]
    fn group(self, first: usize) -> [isize; GROUP] {
        array::from_fn(|index| self.offset(first + index))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Strided(pub isize);

impl Places for Strided {
    /// Once each word has its own cache line, the prefetcher needs to see one instruction take every step.
    fn suits_groups(self) -> bool {
        self.0.unsigned_abs() < 64
    }

    fn offset(self, index: usize) -> isize {
        self.0.wrapping_mul(index as isize)
    }

    fn offsets(self, indices: Range<usize>) -> impl Iterator<Item = isize> {
        indices.map(move |index| self.offset(index))
    }
}

impl Places for &[isize] {
    fn offset(self, index: usize) -> isize {
        self[index]
    }

    fn offsets(self, indices: Range<usize>) -> impl Iterator<Item = isize> {
        self[indices].iter().copied()
    }

    #[inline(always)]
    fn group(self, first: usize) -> [isize; GROUP] {
        *self[first..].first_chunk().expect("a whole group")
    }
}

/// Copies `size` bytes.
///
/// # Safety
/// Both sides must be valid for `size` bytes, and must not overlap.
#[inline(always)]
unsafe fn copy<D: Direction>(user: *mut u8, packed: *mut u8, size: usize) {
    let (from, to) = if D::PACKS { (user, packed) } else { (packed, user) };
    // SAFETY: the caller's promise.
    unsafe { ptr::copy_nonoverlapping(from, to, size) }
}

/// Copies a block whose size is not known at compile time.
///
/// # Safety
/// As for `copy`.
#[inline(always)]
unsafe fn copy_block<D: Direction>(user: *mut u8, packed: *mut u8, size: usize) {
    let (from, to) = if D::PACKS { (user, packed) } else { (packed, user) };
    // SAFETY: the caller's promise.
    unsafe { crate::copy::copy_run(from, to, size) }
}

/// Copies `size` bytes, between `N` and `2 * N`, as two moves of `N` that may overlap.
///
/// # Safety
/// As for `copy`.
#[inline(always)]
unsafe fn copy_ends<D: Direction, const N: usize>(user: *mut u8, packed: *mut u8, size: usize) {
    // SAFETY: both moves lie within `size` bytes.
    unsafe {
        copy::<D>(user, packed, N);
        copy::<D>(user.add(size - N), packed.add(size - N), N);
    }
}

/// Copies one run of any size but zero.
///
/// # Safety
/// As for `copy`.
#[inline(always)]
pub(super) unsafe fn copy_run<D: Direction>(user: *mut u8, packed: *mut u8, size: usize) {
    // SAFETY: each arm copies exactly `size` bytes.
    unsafe {
        match size {
            65.. => copy_block::<D>(user, packed, size),
            33.. => copy_ends::<D, 32>(user, packed, size),
            17.. => copy_ends::<D, 16>(user, packed, size),
            8.. => copy_ends::<D, 8>(user, packed, size),
            4.. => copy_ends::<D, 4>(user, packed, size),
            2.. => copy_ends::<D, 2>(user, packed, size),
            _ => copy::<D>(user, packed, 1),
        }
    }
}

/// Copies a block of `size` bytes at each of some places. The blocks are `pitch` apart in `packed`.
///
/// # Safety
/// As for `copy`, for every block.
#[inline]
pub(super) unsafe fn copy_blocks<D: Direction>(
    origin: *mut u8,
    places: impl Places,
    indices: Range<usize>,
    size: usize,
    packed: *mut u8,
    pitch: usize,
) {
    // SAFETY: the caller's promise.
    vectorised(
        #[inline(always)]
        move || unsafe { by_size::<D>(origin, places, indices, size, packed, pitch) },
    );
}

/// Picks the loop for `copy_blocks`, and has its contract.
#[inline(always)]
unsafe fn by_size<D: Direction>(
    origin: *mut u8,
    places: impl Places,
    mut indices: Range<usize>,
    size: usize,
    mut packed: *mut u8,
    pitch: usize,
) {
    macro_rules! each {
        ($copy:expr, $size:expr) => {
            for offset in places.offsets(indices) {
                // SAFETY: each arm below copies exactly `size` bytes of a block that the caller vouches for.
                unsafe { $copy(origin.wrapping_offset(offset), packed, $size) };
                packed = packed.wrapping_add(pitch);
            }
        };
    }
    macro_rules! grouped {
        ($word:ty) => {{
            while pitch == size && places.suits_groups() && indices.len() >= GROUP {
                // SAFETY: these are blocks that the caller vouches for, and they are adjacent in `packed`.
                unsafe { copy_group::<D, $word>(origin, places.group(indices.start), packed) };
                packed = packed.wrapping_add(GROUP * size);
                indices.start += GROUP;
            }
            each!(copy::<D>, size_of::<$word>())
        }};
    }
    match size {
        1 => each!(copy::<D>, 1),
        2 => each!(copy::<D>, 2),
        4 => grouped!(f32),
        8 => grouped!(f64),
        16 => each!(copy::<D>, 16),
        32 => each!(copy::<D>, 32),
        3 => each!(copy_ends::<D, 2>, size),
        5..8 => each!(copy_ends::<D, 4>, size),
        9..16 => each!(copy_ends::<D, 8>, size),
        17..32 => each!(copy_ends::<D, 16>, size),
        33..=64 => each!(copy_ends::<D, 32>, size),
        65..=128 => each!(copy_ends::<D, 64>, size),
        129..=256 => each!(copy_ends::<D, 128>, size),
        _ => {
            let mut offsets = places.offsets(indices).peekable();
            while let Some(offset) = offsets.next() {
                // The CPU's own prefetcher starts anew in each block, and its page may have to be looked up.
                if let Some(&next) = offsets.peek() {
                    (0..4).for_each(|line| prefetch(origin.wrapping_offset(next).wrapping_add(64 * line)));
                }
                // SAFETY: this is a block that the caller vouches for.
                unsafe { copy_block::<D>(origin.wrapping_offset(offset), packed, size) };
                packed = packed.wrapping_add(pitch);
            }
        }
    }
}

/// Copies words that are adjacent in `packed`.
///
/// # Safety
/// As for `copy`, for every word. Any bits must be a valid `Word`.
#[inline(always)]
unsafe fn copy_group<D: Direction, Word: Copy>(origin: *mut u8, offsets: [isize; GROUP], packed: *mut u8) {
    let place = |index: usize| origin.wrapping_offset(offsets[index]).cast::<Word>();
    let packed = packed.cast::<[Word; GROUP]>();
    // SAFETY: the caller's promise.
    unsafe {
        if D::PACKS {
            store_wide(packed, array::from_fn(|index| place(index).read_unaligned()));
        } else {
            (0..GROUP).for_each(|index| {
                place(index).write_unaligned(packed.cast::<Word>().add(index).read_unaligned())
            });
        }
    }
}
