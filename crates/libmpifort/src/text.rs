//! Fortran's strings, which have a hidden length and are padded with blanks.

use std::ffi::{CStr, CString};
use std::slice;

use crate::prelude::*;

/// Older compilers, and C callers, pass only 32 bits.
pub type Length = u32;

/// `MPI_MAX_LIBRARY_VERSION_STRING`, the longest that C writes.
const LONGEST_ANSWER: usize = 8192;

unsafe fn bytes<'a>(string: Argument, length: Length) -> &'a [u8] {
    if length > 0 { slice::from_raw_parts(string.cast(), length as usize) } else { &[] }
}

/// The string without its trailing blanks. A program may have ended it as C does.
pub unsafe fn words(string: Argument, length: Length) -> CString {
    let text = bytes(string, length).split(|&byte| byte == 0).next().unwrap_or_default();
    let end = text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    CString::from_vec_unchecked(text[..end].into())
}

/// The string without blanks at either end.
pub unsafe fn stripped(string: Argument, length: Length) -> CString {
    let blanks = bytes(string, length).iter().take_while(|&&byte| byte == b' ').count();
    words(string.byte_add(blanks), length - blanks as Length)
}

/// A string that the call may set.
pub struct Answer {
    string: Argument,
    length: Length,
    /// It has no terminator until C writes one.
    for_c: Vec<u8>,
}

impl Answer {
    pub unsafe fn new(string: Argument, length: Length) -> Self {
        Self { string, length, for_c: vec![b' '; LONGEST_ANSWER] }
    }

    pub fn pass(&mut self) -> *mut c_char {
        self.for_c.as_mut_ptr().cast()
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        let Ok(answer) = CStr::from_bytes_until_nul(&self.for_c) else { return };
        // SAFETY: it is an argument of the call that is returning.
        let string = unsafe { slice::from_raw_parts_mut(self.string.cast::<u8>(), self.length as usize) };
        string.fill(b' ');
        string.iter_mut().zip(answer.to_bytes()).for_each(|(to, from)| *to = *from);
    }
}

/// The room for an answer, which becomes the room that it needs. C counts a terminator in both.
pub struct Capacity(*mut c_int, c_int);

impl Capacity {
    pub unsafe fn new(capacity: Argument) -> Self {
        let room: c_int = read(capacity);
        Self(capacity.cast(), room.saturating_add((room > 0).into()))
    }

    pub fn pass(&mut self) -> *mut c_int {
        &mut self.1
    }
}

impl Drop for Capacity {
    fn drop(&mut self) {
        // SAFETY: it is an argument of the call that is returning.
        unsafe { *self.0 = self.1 - c_int::from(self.1 > 0) };
    }
}
