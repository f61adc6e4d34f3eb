//! Strings without libc. They are walked a byte at a time, and volatile accesses keep the compiler from turning
//! a walk into a call of `strlen` or `memcpy`.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;

/// A C string.
#[derive(Clone, Copy)]
pub struct Name(&'static CStr);

impl Name {
    /// # Safety
    /// `text` is a C string that outlives every use of the result.
    pub unsafe fn new(text: *const c_char) -> Self {
        // SAFETY: the walk stops at the first terminator, which the slice ends with.
        unsafe {
            let length = (0..).take_while(|&index| text.add(index).read_volatile() != 0).count();
            Self(CStr::from_bytes_with_nul_unchecked(core::slice::from_raw_parts(text.cast(), length + 1)))
        }
    }

    pub fn bytes(self) -> &'static [u8] {
        self.0.to_bytes()
    }

    pub fn c_str(self) -> &'static CStr {
        self.0
    }
}

/// Room for a path or a line.
pub type Buffer = [MaybeUninit<u8>; 4096];

/// Joins `parts`, which hold no NUL, and cuts off what does not fit.
pub fn join<'a>(buffer: &'a mut Buffer, parts: &[&[u8]]) -> &'a CStr {
    let bytes = parts.iter().copied().flatten().take(buffer.len() - 1).chain(&[0]);
    // SAFETY: each slot is valid for a write.
    let written =
        buffer.iter_mut().zip(bytes).map(|(slot, &byte)| unsafe { slot.as_mut_ptr().write_volatile(byte) });
    let length = written.fold(0, |length, ()| length + 1);
    // SAFETY: that many bytes were written, and only the last is a NUL.
    unsafe {
        CStr::from_bytes_with_nul_unchecked(core::slice::from_raw_parts(buffer.as_ptr().cast(), length))
    }
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

pub fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.iter().zip(prefix).all(|(a, b)| a == b).then_some(rest)
}

pub fn is(text: &[u8], other: &[u8]) -> bool {
    matches!(after(text, other), Some([]))
}
