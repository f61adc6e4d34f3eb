//! Threads of this process.
#![allow(unsafe_code, reason = "reads the thread pointer and sets the signal mask")]

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// A non-zero number that no other live thread has.
///
/// It is the thread pointer, since a thread-local costs a shared library a call to `__tls_get_addr`.
#[cfg(not(loom))]
#[inline(always)]
pub(crate) fn identity() -> usize {
    let pointer;
    // SAFETY: each platform's ABI keeps the thread pointer there, and reading it has no effect.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
    }
    pointer
}

#[cfg(loom)]
pub(crate) fn identity() -> usize {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    loom::thread_local!(static IDENTITY: usize = NEXT.fetch_add(1, Relaxed));
    IDENTITY.with(|identity| *identity)
}

/// Lets every signal reach this thread. It may be called between `fork` and `exec`.
pub fn unblock_signals() {
    let mut none = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises `none`.
    unsafe {
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}

/// Starts the name of each thread that is not the program's.
const OWN_PREFIX: &str = "candor-";

/// How many threads the program has, unless that cannot be read.
pub fn program_threads() -> Option<usize> {
    let is_own = |task: &std::fs::DirEntry| {
        std::fs::read(task.path().join("comm")).is_ok_and(|name| name.starts_with(OWN_PREFIX.as_bytes()))
    };
    let tasks = std::fs::read_dir("/proc/self/task").ok()?.flatten();
    // A program may have such a name itself, and its threads inherit that.
    Some(tasks.filter(|task| !is_own(task)).count()).filter(|&threads| threads > 0)
}

/// Starts a thread that none of the program's signals is ever delivered to.
pub fn spawn_without_signals(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    without_signals(|| Builder::new().name(name.to_owned()).spawn(body))
}

/// Keeps signals from this thread while `body` runs.
pub fn without_signals<R>(body: impl FnOnce() -> R) -> R {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` initialises `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = body();
    // SAFETY: `before` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    result
}
