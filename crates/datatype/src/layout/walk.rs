//! Walks a layout to copy any range of its packed bytes.
//!
//! The walk recurses only into parts of at most half their parent's size, so it is less than 64
//! levels deep however deeply the type nests.
#![allow(unsafe_code, reason = "copies from and into raw user buffers")]

use std::ops::Range;

use super::blocks::{Direction, Pack, Places, Strided, Unpack, copy_blocks, copy_run};
use super::{Layout, Node, Runs};

/// Small items are copied a field at a time, this many together, which stay in the first-level cache.
const TILE: usize = 64;

/// Finding each innermost loop of a deeper nest, or shorter loops, costs more than packing and unpacking.
const MIRRORED_DEPTH: usize = 4;
const FEWEST_MIRRORED: usize = 4;

/// The packed bytes `from..to` of some layout, and where the first of them lies in the packed buffer.
#[derive(Clone, Copy)]
struct Window {
    from: usize,
    to: usize,
    packed: *mut u8,
}

impl Window {
    /// The overlap with a part that holds bytes `start..start + size`, counted from that part's start.
    fn within(self, start: usize, size: usize) -> Self {
        let from = self.from.max(start);
        Self {
            from: from - start,
            to: (self.to - start).min(size),
            packed: self.packed.wrapping_add(from - self.from),
        }
    }
}

impl Layout {
    /// As [`Datatype::pack`](crate::Datatype::pack).
    #[inline]
    pub unsafe fn pack(&self, base: *const u8, from: usize, out: &mut [u8]) {
        // SAFETY: the caller vouches for the user's side; `Pack` only reads it.
        unsafe { self.transfer::<Pack>(base.cast_mut(), from, out.as_mut_ptr(), out.len()) }
    }

    /// As [`Datatype::unpack`](crate::Datatype::unpack).
    #[inline]
    pub unsafe fn unpack(&self, base: *mut u8, from: usize, data: &[u8]) {
        // SAFETY: the caller vouches for the user's side; `Unpack` only reads `data`.
        unsafe { self.transfer::<Unpack>(base, from, data.as_ptr().cast_mut(), data.len()) }
    }

    /// Copies packed bytes `range` from the memory at `from` to the same places at `to`, if they lie evenly there.
    /// Says whether it did.
    ///
    /// # Safety
    /// Both sides must be valid for that, and must not overlap.
    pub unsafe fn mirror(&self, from: *const u8, to: *mut u8, range: Range<usize>) -> bool {
        let mut layout = self;
        for _ in 0..MIRRORED_DEPTH {
            let Some(Node::Strided { item, count, .. }) = layout.node.as_deref() else { return false };
            if item.node.is_none() && *count >= FEWEST_MIRRORED {
                for Runs { offset, len, stride, count } in self.runs(range) {
                    let (from, to) = (from.cast_mut().wrapping_offset(offset), to.wrapping_offset(offset));
                    // SAFETY: the caller vouches for both sides, whose blocks are equally far apart.
                    unsafe { copy_blocks::<Pack>(from, Strided(stride), 0..count, len, to, stride as usize) };
                }
                return true;
            }
            layout = item;
        }
        false
    }

    /// Copies packed bytes `from..from + len` between the user's memory at `base` and `packed`.
    ///
    /// # Safety
    /// Both sides must be valid for the access that `D` makes, and must not overlap.
    #[inline]
    unsafe fn transfer<D: Direction>(&self, base: *mut u8, from: usize, packed: *mut u8, len: usize) {
        assert!(len <= self.size.saturating_sub(from), "the range lies beyond the datatype's data");
        if len > 0 {
            // SAFETY: the window is within the layout, and the caller vouches for the memory.
            unsafe { self.walk::<D>(base, Window { from, to: from + len, packed }) }
        }
    }

    /// # Safety
    /// As for `transfer`, with a window that is within the layout and not empty.
    unsafe fn walk<D: Direction>(&self, base: *mut u8, window: Window) {
        let mut next = Some((self, base, window));
        while let Some((layout, base, window)) = next.take() {
            let origin = base.wrapping_offset(layout.offset);
            // SAFETY: each arm visits just the places that the window maps to.
            unsafe {
                match layout.node.as_deref() {
                    None => copy_run::<D>(
                        origin.wrapping_add(window.from),
                        window.packed,
                        window.to - window.from,
                    ),
                    // Most buffers are one element of a stream of them.
                    Some(Node::Strided { item, .. }) if window.to <= item.size => {
                        next = Some((item, origin, window))
                    }
                    Some(Node::Strided { stride, item, .. }) => {
                        item.walk_loop::<D>(origin, Strided(*stride), window)
                    }
                    Some(Node::Indexed { offsets, item }) => item.walk_loop::<D>(origin, &**offsets, window),
                    Some(Node::Sequence { parts, ends }) => {
                        let first = ends.partition_point(|&end| end <= window.from);
                        let mut start = ends[first] - parts[first].size;
                        for part in &parts[first..] {
                            if part.node.is_none() && start >= window.from && start + part.size <= window.to {
                                let packed = window.packed.add(start - window.from);
                                copy_run::<D>(origin.wrapping_offset(part.offset), packed, part.size);
                            } else if part.size > layout.size / 2 {
                                next = Some((part, origin, window.within(start, part.size)));
                            } else {
                                part.walk::<D>(origin, window.within(start, part.size));
                            }
                            start += part.size;
                            if start >= window.to {
                                break;
                            }
                        }
                    }
                }
            }
        }
    }

    /// Walks a loop that has this item at each of `places`.
    ///
    /// # Safety
    /// As for `walk`, with a window on the loop.
    unsafe fn walk_loop<D: Direction>(&self, origin: *mut u8, places: impl Places, window: Window) {
        let one = |index: usize| {
            let share = window.within(index * self.size, self.size);
            // SAFETY: only items that the window overlaps are passed.
            unsafe { self.walk::<D>(origin.wrapping_offset(places.offset(index)), share) }
        };
        let (first, last) = (window.from.div_ceil(self.size), window.to / self.size);
        if first > last {
            return one(last);
        }
        if window.from < first * self.size {
            one(first - 1);
        }
        let packed = |index: usize| window.packed.wrapping_add(index * self.size - window.from);
        if self.node.is_none() {
            // SAFETY: items `first..last` are wholly within the window.
            unsafe { copy_blocks::<D>(origin, places, first..last, self.size, packed(first), self.size) };
        } else if last - first > 2
            && let Some(runs) = self.few_runs()
        {
            for start in (first..last).step_by(TILE) {
                let (tile, mut field) = (start..last.min(start + TILE), packed(start));
                for (offset, size) in runs.clone() {
                    let origin = origin.wrapping_offset(offset);
                    // SAFETY: this is one run of each of the items in `tile`, which are wholly within the window.
                    unsafe { copy_blocks::<D>(origin, places, tile.clone(), size, field, self.size) };
                    field = field.wrapping_add(size);
                }
            }
        } else {
            (first..last).for_each(one);
        }
        if window.to > last * self.size {
            one(last);
        }
    }
}
