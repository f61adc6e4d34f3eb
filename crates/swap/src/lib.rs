//! Puts a program that was built for MPICH, MVAPICH or Intel MPI on Candor.
//!
//! Named in `LD_AUDIT`, this library hears of every library that the dynamic loader looks for, before any
//! RPATH applies. For those MPIs it answers, if `judge` allows, with the library of Candor's that lies beside it.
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
mod library;
mod needs;
mod process;
mod text;

use core::ffi::{c_char, c_int, c_long, c_uint};
use core::mem::MaybeUninit;

use elf::LinkMap;
use library::Library;
use text::{Name, file_name, is};

const THIS_LIBRARY: &[u8] = b"libcandor_swap.so";
/// `LA_SER_LIBPATH`: the loader is about to try a folder of `LD_LIBRARY_PATH`.
const IN_LIBRARY_PATH: c_uint = 0x02;
/// `LA_SER_DEFAULT`: the loader has tried every folder that the program names, and its cache.
const IN_DEFAULT_FOLDER: c_uint = 0x40;
/// `LA_ACT_CONSISTENT`: the loader has mapped all that it was going to.
const CONSISTENT: c_uint = 0;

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
    library::locate(this.split_at_checked(this.len() - THIS_LIBRARY.len()).unwrap_or_default().0);
    judge::begin();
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
    let Some(library) = Library::replacing(path).filter(|library| !library.path().bytes().is_empty()) else {
        return name;
    };
    let is_last_chance = step == IN_DEFAULT_FOLDER;
    let is_replaced = match library {
        Library::Mpi => judge::allows(requester, is_last_chance),
        Library::Fortran | Library::Cxx => {
            library.tables().is_some() && judge::allows_binding(library, requester, is_last_chance)
        }
        Library::StandardAbi => !judge::has_refused(),
    };
    let hides_own = || {
        step == IN_LIBRARY_PATH
            && library.is_at(wanted.c_str())
            && judge::passes_over(library, requester, file_name(path))
    };
    match is_replaced {
        true => library.path().c_str().as_ptr(),
        false if hides_own() => c"".as_ptr(),
        false => name,
    }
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
        library::release_pages();
    }
}
