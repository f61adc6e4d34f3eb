//! The process's arguments and environment, and the way to start it again.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use rustix::mm::{self, MapFlags, ProtFlags};

use crate::text::{Buffer, Name, after, is, join};

/// Holds a verdict on the program whose path follows it, from before that program was started again.
const VERDICT: &[u8] = b"CANDOR_JOB_SWAP=";

type List = *const *const c_char;

static ARGUMENTS: AtomicPtr<*const c_char> = AtomicPtr::new(null_mut());
static ENVIRONMENT: AtomicPtr<*const c_char> = AtomicPtr::new(null_mut());

/// # Safety
/// Both are null-terminated lists of C strings. The rest of this module may be used only after this, and only
/// until the program's own code runs, since that may write over them.
pub unsafe fn remember(arguments: List, environment: List) {
    ARGUMENTS.store(arguments.cast_mut(), Relaxed);
    ENVIRONMENT.store(environment.cast_mut(), Relaxed);
}

fn entries() -> impl Iterator<Item = *const c_char> {
    // SAFETY: the walk stops at the list's terminator.
    (0..).map(|index| unsafe { *ENVIRONMENT.load(Relaxed).add(index) }).take_while(|text| !text.is_null())
}

/// The value after `start`, which ends with `=`.
pub fn variable(start: &[u8]) -> Option<&'static [u8]> {
    let starts = |entry: &*const c_char| {
        // SAFETY: the walk stops at the first difference, and `start` has no NUL.
        (0..).zip(start).all(|(index, &byte)| unsafe { *entry.add(index).cast::<u8>() } == byte)
    };
    // SAFETY: each entry is a C string.
    entries().find(starts).and_then(|entry| after(unsafe { Name::new(entry) }.bytes(), start))
}

/// The path of the running program. It may be asked for at any time.
pub fn program(buffer: &mut Buffer) -> &[u8] {
    rustix::fs::readlinkat_raw(rustix::fs::CWD, c"/proc/self/exe", buffer).map_or(&[], |(path, _)| path)
}

/// The verdict that [`restart`] left for this program.
pub fn verdict() -> Option<u8> {
    let (verdict, path) = variable(VERDICT)?.split_first()?;
    is(path, program(&mut [MaybeUninit::uninit(); _])).then_some(*verdict)
}

/// Starts the program again, which nothing can notice before its code has run. Returns only if that fails.
pub fn restart(verdict: u8) {
    let mut buffers: [Buffer; 3] = [[MaybeUninit::uninit(); _]; _];
    let [found, path, note] = &mut buffers;
    let program = program(found);
    // The arguments are no longer those of a loader that was run by name.
    if after(crate::text::file_name(program), b"ld-").is_some() {
        return;
    }
    let (path, note) = (join(path, &[program]), join(note, &[VERDICT, &[verdict], program]));
    let size = (entries().count() + 2) * size_of::<usize>();
    // SAFETY: the new list has room for the note, the old entries and a terminator.
    unsafe {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let Ok(list) = mm::mmap_anonymous(null_mut(), size, access, MapFlags::PRIVATE) else { return };
        for (index, entry) in [note.as_ptr()].into_iter().chain(entries()).chain([null()]).enumerate() {
            list.cast::<*const c_char>().add(index).write_volatile(entry);
        }
        execve(path, ARGUMENTS.load(Relaxed), list.cast());
    }
}

/// # Safety
/// Both lists are null-terminated and hold C strings.
unsafe fn execve(path: &CStr, arguments: List, environment: List) {
    // SAFETY: the system call only reads its arguments, and changes only the registers that are named.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("syscall", inout("rax") 59 => _, in("rdi") path.as_ptr(), in("rsi") arguments,
            in("rdx") environment, out("rcx") _, out("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("svc 0", in("x8") 221, inout("x0") path.as_ptr() => _, in("x1") arguments,
            in("x2") environment, options(nostack));
    }
}
