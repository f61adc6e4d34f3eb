//! Puts a program that was built for MPICH, MVAPICH or Intel MPI on Candor.
//!
//! Named in `LD_AUDIT`, this library hears of every library that the dynamic loader looks for, before any
//! RPATH applies. For those MPIs it answers, if `judge` allows, with the `libmpi.so.12` that lies beside it.
//! A program of the standard ABI, which has no extensions to lack, gets `libmpi_abi.so.1`.
//! The loader knows a file by its inode, so any number of names lead to one copy.
//!
//! An audit library gets its own copy of everything that it needs, in every rank. So this one needs nothing:
//! it calls no C function, not even through `strlen`, `memcmp` or `memcpy`, which is why
//! strings are walked a byte at a time. A test holds it to that, as built in the `swap` profile; the other
//! profiles unwind, and so must link std.
#![cfg_attr(panic = "abort", no_std)]
#![allow(unsafe_code, reason = "the loader calls in with C strings and its own records")]

mod elf;
mod judge;
mod process;
mod text;

use core::ffi::{c_char, c_int, c_long, c_uint};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use elf::LinkMap;
use text::{Name, after, file_name, is};

const THIS_LIBRARY: &[u8] = b"libcandor_swap.so";
const CANDOR: &[u8] = b"libmpi.so.12";
const STANDARD_ABI: &[u8] = b"libmpi_abi.so.1";
/// `LA_SER_DEFAULT`: the loader has tried every folder that the program names, and its cache.
const IN_DEFAULT_FOLDER: c_uint = 0x40;
/// `LA_ACT_CONSISTENT`: the loader has mapped all that it was going to.
const CONSISTENT: c_uint = 0;

/// Candor's path, as a C string. It is a copy, since a program may write over its environment.
static CANDOR_PATH: [AtomicU8; 1024] = [const { AtomicU8::new(0) }; _];
static STANDARD_ABI_PATH: [AtomicU8; 1024] = [const { AtomicU8::new(0) }; _];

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
static AT_LOAD: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = begin;

/// Finds this library's folder in `LD_AUDIT`.
///
/// # Safety
/// Both are null-terminated lists of C strings, as glibc passes to every constructor.
unsafe extern "C" fn begin(_: c_int, arguments: *const *const c_char, environment: *const *const c_char) {
    // SAFETY: the caller's promise.
    unsafe { process::remember(arguments, environment) };
    let mut entries = process::variable(b"LD_AUDIT=").unwrap_or_default().split(|&byte| byte == b':');
    let Some(this) = entries.find(|entry| is(file_name(entry), THIS_LIBRARY)) else { return };
    note_path(&CANDOR_PATH, this, CANDOR);
    note_path(&STANDARD_ABI_PATH, this, STANDARD_ABI);
    judge::begin();
}

/// Keeps the path of the `library` that lies beside `this` one.
fn note_path(copy: &[AtomicU8; 1024], this: &[u8], library: &[u8]) {
    let path = this.iter().take(this.len() - THIS_LIBRARY.len()).chain(library);
    for (slot, &byte) in copy.iter().take(copy.len() - 1).zip(path) {
        slot.store(byte, Relaxed);
    }
}

fn candor_path() -> Name {
    // SAFETY: the last byte stays 0, and none changes after `begin`.
    unsafe { Name::new(CANDOR_PATH.as_ptr().cast()) }
}

/// Accepts the loader's version of the audit interface: the calls below are the same in all of them.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(version: c_uint) -> c_uint {
    version
}

/// Gives the name that the loader should look for in place of `name`.
///
/// # Safety
/// `name` is a C string. The cookie is as the loader made it: the record of the object that asks.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(name: *const c_char, requester: &&LinkMap, step: c_uint) -> *const c_char {
    // SAFETY: the caller's promise.
    let wanted = unsafe { Name::new(name) };
    let (mut path, mut target) = (wanted.bytes(), [MaybeUninit::uninit(); 512]);
    // Open MPI has a `libmpi.so` too, so that name is judged by the file that it links to.
    if is(file_name(path), b"libmpi.so")
        && let Ok((target, _)) = rustix::fs::readlinkat_raw(rustix::fs::CWD, wanted.c_str(), &mut target)
    {
        path = target;
    }
    if has_standard_abi(file_name(path)) && !candor_path().bytes().is_empty() && !judge::has_refused() {
        return STANDARD_ABI_PATH.as_ptr().cast();
    }
    let is_replaced = has_mpich_abi(file_name(path))
        && !candor_path().bytes().is_empty()
        && judge::allows(requester, step == IN_DEFAULT_FOLDER);
    if is_replaced { candor_path().c_str().as_ptr() } else { name }
}

/// Hears of a new object. The answer asks to hear of none of its calls, so they cost nothing more.
#[unsafe(no_mangle)]
extern "C" fn la_objopen(object: &LinkMap, _namespace: c_long, _cookie: *mut usize) -> c_uint {
    judge::admit(object);
    0
}

/// Hears that the loader begins or ends a change to the namespace of `first`.
#[unsafe(no_mangle)]
extern "C" fn la_activity(first: &&LinkMap, activity: c_uint) {
    if activity == CONSISTENT {
        judge::conclude(first);
    }
}

/// Whether `file` is one of the sonames, perhaps with minor versions after it.
fn has_mpich_abi(file: &[u8]) -> bool {
    let named = |soname| matches!(after(file, soname), Some([] | [b'.', ..]));
    named(CANDOR) || named(b"libmpich.so.12") || named(b"libmpi.so.0")
}

fn has_standard_abi(file: &[u8]) -> bool {
    matches!(after(file, STANDARD_ABI), Some([] | [b'.', ..])) || is(file, b"libmpi_abi.so")
}
