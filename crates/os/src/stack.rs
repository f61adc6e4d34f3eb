//! Walks a thread's stack, and finds the files that addresses belong to.
#![allow(unsafe_code, reason = "calls the unwinder and the dynamic loader")]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

const DEPTH: usize = 64;
/// What tells the unwinder to go on, and to stop.
const NO_REASON: c_int = 0;
const END_OF_STACK: c_int = 5;

unsafe extern "C" {
    fn _Unwind_Backtrace(step: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, was_interrupted: *mut c_int) -> usize;
    fn _Unwind_GetRegionStart(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// One call that has not returned.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// An address within the instruction that it is at.
    pub address: usize,
    /// Where its function starts.
    pub function: usize,
    /// Its stack pointer.
    pub stack: usize,
}

/// The innermost frames of a thread. Taking one allocates nothing, so a signal handler may.
#[derive(Clone)]
pub struct Trace {
    frames: [Frame; DEPTH],
    len: usize,
    /// Whether the frames so far are a signal handler's own.
    is_in_handler: bool,
}

impl Trace {
    pub(crate) const EMPTY: Self =
        Self { frames: [Frame { address: 0, function: 0, stack: 0 }; DEPTH], len: 0, is_in_handler: false };

    /// Of this thread.
    pub fn capture() -> Self {
        let mut trace = Self::EMPTY;
        trace.walk(false);
        trace
    }

    /// Of a thread that is known only to be at `address`.
    pub(crate) fn at(address: usize) -> Self {
        let mut trace = Self { len: 1, ..Self::EMPTY };
        trace.frames[0].address = address;
        trace
    }

    /// Innermost first.
    pub fn frames(&self) -> &[Frame] {
        &self.frames[..self.len]
    }

    /// Fills it frame by frame, so that a fault in a ruined stack leaves the frames before.
    pub(crate) fn walk(&mut self, is_in_handler: bool) {
        (self.len, self.is_in_handler) = (0, is_in_handler);
        // SAFETY: `step` gets this trace back, during the call.
        unsafe { _Unwind_Backtrace(step, std::ptr::from_mut(self).cast()) };
    }
}

extern "C" fn step(context: *mut c_void, trace: *mut c_void) -> c_int {
    let mut was_interrupted = 0;
    // SAFETY: the unwinder passes its context, and the trace that `walk` gave it.
    let (trace, next, function, stack) = unsafe {
        let next = _Unwind_GetIPInfo(context, &mut was_interrupted);
        (&mut *trace.cast::<Trace>(), next, _Unwind_GetRegionStart(context), _Unwind_GetCFA(context))
    };
    trace.is_in_handler &= was_interrupted == 0;
    if !trace.is_in_handler && next != 0 {
        // A return address may already belong to the next line.
        trace.frames[trace.len] =
            Frame { address: next - usize::from(was_interrupted == 0), function, stack };
        trace.len += 1;
    }
    if trace.len < DEPTH { NO_REASON } else { END_OF_STACK }
}

/// The program or library that has `address`, and the address that its debug information knows that by.
pub fn locate(address: usize) -> Option<(PathBuf, usize)> {
    struct Search(usize, Option<(PathBuf, usize)>);

    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that stays loaded during the call, and passes the search on.
        let (Search(address, found), bias, name, segments) = unsafe {
            let object = &*object;
            let segments = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (&mut *search.cast(), object.dlpi_addr as usize, CStr::from_ptr(object.dlpi_name), segments)
        };
        let within = address.wrapping_sub(bias);
        let has_it = |segment: &libc::Elf64_Phdr| {
            segment.p_type == libc::PT_LOAD && (within as u64).wrapping_sub(segment.p_vaddr) < segment.p_memsz
        };
        if segments.iter().any(has_it) {
            *found = Some((OsStr::from_bytes(name.to_bytes()).into(), within));
        }
        found.is_some().into()
    }

    let mut search = Search(address, None);
    // SAFETY: `visit` gets this search back, during the call. Unlike `dladdr`, this waits for no `dlopen`.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    let (path, within) = search.1?;
    // The loader has no name for the program.
    let path = if path.as_os_str().is_empty() { std::env::current_exe() } else { std::path::absolute(path) };
    Some((path.ok()?, within))
}

/// The command of this name that was installed with the library that this code is in.
pub fn installed_command(name: &str) -> Option<PathBuf> {
    Some(own_file()?.canonicalize().ok()?.with_file_name("../bin").join(name))
}

/// The file that this code was loaded from.
pub fn own_file() -> Option<PathBuf> {
    Some(locate(own_file as *const () as usize)?.0)
}
