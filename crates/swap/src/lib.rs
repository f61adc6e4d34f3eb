//! Puts a program that was built for MPICH, MVAPICH or Intel MPI on Candor.
//!
//! Named in `LD_AUDIT`, this library hears of every library that the dynamic loader looks for, before any
//! RPATH applies. For those MPIs it answers with the `libmpi.so.12` that lies beside it. The loader knows a
//! file by its inode, so any number of names lead to one copy.
//!
//! An audit library gets its own copy of everything that it needs, in every rank. So this one needs nothing:
//! it calls no C function, not even through `strlen`, `memcmp` or `memcpy`, which is why
//! strings are walked a byte at a time. A test holds it to that, as built in the `swap` profile; the other
//! profiles unwind, and so must link std.
#![cfg_attr(panic = "abort", no_std)]
#![allow(unsafe_code, reason = "the loader calls in with C strings")]

use core::ffi::{CStr, c_char, c_int, c_uint};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

const THIS_LIBRARY: &[u8] = b"libcandor_swap.so";
const CANDOR: &[u8] = b"libmpi.so.12";

/// Candor's path, as a C string. It is a copy, since a program may write over its environment.
static CANDOR_PATH: [AtomicU8; 1024] = [const { AtomicU8::new(0) }; _];

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}

// In case a compiler does emit a call of `memcpy`. The linker drops libc as long as nothing uses it.
#[link(name = "c")]
unsafe extern "C" {}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = find_candor;

/// Finds this library's folder in `LD_AUDIT`.
///
/// # Safety
/// `environment` is a null-terminated list of C strings, as glibc passes to every constructor.
unsafe extern "C" fn find_candor(_: c_int, _: *const *const c_char, environment: *const *const c_char) {
    // SAFETY: the walk stops at the list's terminator.
    let variables = (0..).map(|index| unsafe { *environment.add(index) }).take_while(|text| !text.is_null());
    // SAFETY: each entry is a C string.
    let mut variables = variables.map(|text| unsafe { bytes(text) });
    let Some(list) = variables.find_map(|variable| after(variable, b"LD_AUDIT=")) else { return };
    let mut entries = list.split(|&byte| byte == b':');
    let Some(this) = entries.find(|entry| is(file_name(entry), THIS_LIBRARY)) else { return };
    let path = this.iter().take(this.len() - THIS_LIBRARY.len()).chain(CANDOR);
    for (slot, &byte) in CANDOR_PATH.iter().take(CANDOR_PATH.len() - 1).zip(path) {
        slot.store(byte, Relaxed);
    }
}

/// Accepts the loader's version of the audit interface: `la_objsearch` is the same in all of them.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(version: c_uint) -> c_uint {
    version
}

/// Gives the name that the loader should look for in place of `name`.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    _cookie: *mut usize,
    _step: c_uint,
) -> *const c_char {
    // SAFETY: the caller's promise.
    let path = unsafe { bytes(name) };
    let mut target = [MaybeUninit::uninit(); 512];
    // Open MPI has a `libmpi.so` too, so that name is judged by the file that it links to.
    let path = if is(file_name(path), b"libmpi.so") {
        // SAFETY: `path` is followed by its terminator, and holds no other.
        let link = unsafe {
            CStr::from_bytes_with_nul_unchecked(core::slice::from_raw_parts(name.cast(), path.len() + 1))
        };
        rustix::fs::readlinkat_raw(rustix::fs::CWD, link, &mut target).map_or(path, |(target, _)| target)
    } else {
        path
    };
    let replace = has_mpich_abi(file_name(path)) && CANDOR_PATH[0].load(Relaxed) != 0;
    if replace { CANDOR_PATH.as_ptr().cast() } else { name }
}

/// Whether `file` is one of the sonames, perhaps with minor versions after it.
fn has_mpich_abi(file: &[u8]) -> bool {
    let named = |soname| matches!(after(file, soname), Some([] | [b'.', ..]));
    named(CANDOR) || named(b"libmpich.so.12") || named(b"libmpi.so.0")
}

/// # Safety
/// `text` is a C string that outlives `'a`.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the walk stops at the terminator. Volatile reads keep it from becoming a call of `strlen`.
    unsafe {
        let length = (0..).take_while(|&index| text.add(index).read_volatile() != 0).count();
        core::slice::from_raw_parts(text.cast(), length)
    }
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

fn after<'a>(text: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.iter().zip(prefix).all(|(a, b)| a == b).then_some(rest)
}

fn is(text: &[u8], other: &[u8]) -> bool {
    matches!(after(text, other), Some([]))
}
