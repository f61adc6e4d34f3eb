//! Copies of runs of bytes, for memory that another core has just used or is about to.
#![allow(unsafe_code, reason = "copies between raw addresses")]

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// From this length on, the C library copies with `rep movsb`. Between cores that share no cache, that runs
/// at half speed unless both addresses are aligned alike, and `malloc`'s seldom are.
const LONG: usize = 2048;

/// From this length on, a copy has no ring on either side, and the C library's is the quicker.
const LOCAL: usize = 256 << 10;

static UNCACHED_FROM: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Tells copies how large the last cache is, which a destination shares with its source.
pub fn set_cache_size(bytes: usize) {
    UNCACHED_FROM.store(bytes / 2, Relaxed);
}

/// How a copy writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// Into this core's cache, which suits a reader that shares one with it.
    Cached,
    /// Past the caches, which suits a reader that does not.
    Streaming,
}

/// # Safety
/// As for [`ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: promised by the caller.
    unsafe { copy_part(from, to, len, 0) }
}

/// [`copy`] into a buffer of `whole` bytes. One that could not stay in the caches is written past them, which
/// saves reading it first.
///
/// # Safety
/// As for [`copy`].
#[inline(always)]
pub(crate) unsafe fn copy_part(from: *const u8, to: *mut u8, len: usize, whole: usize) {
    // SAFETY: promised by the caller.
    unsafe {
        match len {
            8..=16 => ends::<u64>(from, to, len),
            4..=7 => ends::<u32>(from, to, len),
            17..=32 => ends::<u128>(from, to, len),
            2..=3 => ends::<u16>(from, to, len),
            1 => ends::<u8>(from, to, len),
            0 => {}
            LONG.. if whole >= UNCACHED_FROM.load(Relaxed) => {
                copy_long(from, to, len, Stores::Streaming);
                finish_streaming();
            }
            _ => copy_run(from, to, len),
        }
    }
}

/// Copies the first and the last `T` of a range that has at least one.
#[inline(always)]
unsafe fn ends<T>(from: *const u8, to: *mut u8, len: usize) {
    let last = len - size_of::<T>();
    // SAFETY: both lie inside the range.
    unsafe {
        let head = from.cast::<MaybeUninit<T>>().read_unaligned();
        let tail = from.add(last).cast::<MaybeUninit<T>>().read_unaligned();
        to.cast::<MaybeUninit<T>>().write_unaligned(head);
        to.add(last).cast::<MaybeUninit<T>>().write_unaligned(tail);
    }
}

/// [`copy`], for lengths at which a call does not matter.
///
/// # Safety
/// As for [`copy`].
#[inline]
pub(crate) unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: promised by the caller.
    unsafe {
        if (LONG..LOCAL).contains(&len) {
            copy_long(from, to, len, Stores::Cached)
        } else {
            ptr::copy(from, to, len)
        }
    }
}

/// Orders streaming stores before whatever is stored next.
#[inline]
pub(crate) fn finish_streaming() {
    // SAFETY: it is a fence, and part of every x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// # Safety
/// As for [`copy`]. Streaming stores must be followed by [`finish_streaming`].
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables, reason = "the C library's copy suits"))]
pub(crate) unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize, stores: Stores) {
    #[cfg(target_arch = "x86_64")]
    if len >= 2 * x86::LINE && is_x86_feature_detected!("avx") {
        // SAFETY: promised by the caller, and the CPU has the instructions.
        return unsafe {
            match stores {
                Stores::Cached => x86::copy_lines::<false>(from, to, len),
                Stores::Streaming => x86::copy_lines::<true>(from, to, len),
            }
        };
    }
    // SAFETY: promised by the caller.
    unsafe { ptr::copy(from, to, len) }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;

    pub const LINE: usize = 64;

    /// Writes whole lines of the destination, and then its ragged ends.
    ///
    /// The loop is assembly, since the compiler would turn it back into `memcpy`, and since the bytes may be
    /// uninitialised.
    #[target_feature(enable = "avx")]
    pub unsafe fn copy_lines<const STREAMING: bool>(from: *const u8, to: *mut u8, len: usize) {
        let head = to.addr().wrapping_neg() % LINE;
        let end = len - (len - head) % LINE;
        macro_rules! lines {
            ($store:literal) => {
                asm!(
                    ".p2align 5",
                    "2:",
                    "vmovdqu ymm0, [rsi + rax]",
                    "vmovdqu ymm1, [rsi + rax + 32]",
                    concat!($store, " [rdi + rax], ymm0"),
                    concat!($store, " [rdi + rax + 32], ymm1"),
                    "add rax, 64",
                    "jnz 2b",
                    "vzeroupper",
                    in("rsi") from.add(end),
                    in("rdi") to.add(end),
                    inout("rax") head.wrapping_sub(end) => _,
                    clobber_abi("C"),
                    options(nostack),
                )
            };
        }
        // SAFETY: the caller vouches for the range, in which `head..end` is at least one aligned line.
        unsafe {
            if STREAMING {
                lines!("vmovntdq")
            } else {
                lines!("vmovdqa")
            }
            if head != 0 {
                std::ptr::copy(from, to, head);
            }
            if end != len {
                std::ptr::copy(from.add(end), to.add(end), len - end);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_copies_exactly_its_range() {
        let source: Vec<u8> = (0..5000).map(|at| (at % 251 + 1) as u8).collect();
        for len in (0..200).chain([LONG - 1, LONG, 4096, 4133]) {
            for (shift, stores) in
                (0..64).flat_map(|shift| [None, Some(Stores::Streaming)].map(|stores| (shift, stores)))
            {
                let mut target = vec![0; len + 128];
                let (from, to) = (source[3..].as_ptr(), target[shift..].as_mut_ptr());
                // SAFETY: both vectors hold the range.
                unsafe {
                    stores.map_or_else(|| copy(from, to, len), |stores| copy_long(from, to, len, stores))
                };
                finish_streaming();
                assert_eq!(target[shift..][..len], source[3..][..len]);
                assert_eq!(target.iter().filter(|&&byte| byte != 0).count(), len);
            }
        }
    }
}
