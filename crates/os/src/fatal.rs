//! Holds a thread that a signal is about to kill, until another thread has told of it.
//!
//! The handler only walks the stack and waits, since the heap may be what broke. Then the signal takes its
//! default action, so the exit status and the core dump are what they would have been.
#![allow(unsafe_code, reason = "installs and is a signal handler")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::time::Duration;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use rustix::process::getpid;
use rustix::thread::gettid;

use crate::Doorbell;
use crate::stack::{Trace, locate};

/// The signals that a program brings on itself.
pub const FAULTS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
/// Those that ask it to end.
pub const REQUESTS: [c_int; 2] = [libc::SIGTERM, libc::SIGINT];

/// A thread waits to be released in so many steps of so long.
const WAIT: (u32, Duration) = (600, Duration::from_millis(5));
/// The handler needs a stack of its own when the thread's has overflowed.
const SPARE_STACK: usize = 64 << 10;
/// How far below the stack pointer a function may write.
const RED_ZONE: usize = 4096;

/// A fault while the stack is walked must come back to the handler.
const FLAGS: c_int = libc::SA_ONSTACK | libc::SA_NODEFER;

/// What is killing the process.
#[derive(Clone)]
pub struct Death {
    /// The signal.
    pub signal: c_int,
    /// The address that could not be reached.
    pub address: Option<usize>,
    /// Of the thread that it came to.
    pub trace: Trace,
}

struct Notice(UnsafeCell<Death>);

// SAFETY: only the thread in `DYING` writes it, and others read it only once `IS_POSTED` says that it is done.
unsafe impl Sync for Notice {}

static NOTICE: Notice = Notice(UnsafeCell::new(Death { signal: 0, address: None, trace: Trace::EMPTY }));
/// The first thread to get a signal.
static DYING: AtomicI32 = AtomicI32::new(0);
static HAS_CRASHED: AtomicBool = AtomicBool::new(false);
static IS_POSTED: AtomicBool = AtomicBool::new(false);
static IS_RELEASED: AtomicBool = AtomicBool::new(false);
/// The handler of gfortran's that was replaced. It serves again once nobody here reports a crash.
static GFORTRANS: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);
/// Whom to tell, and in which process: a forked child has no such thread.
static LISTENER: OnceLock<(&Doorbell, rustix::process::Pid)> = OnceLock::new();

/// Has `bell` rung when a fault is about to kill the process. A signal that is handled or ignored stays so.
pub fn catch_faults(bell: &'static Doorbell) {
    LISTENER.get_or_init(|| (bell, getpid()));
    lend_spare_stack();
    FAULTS.into_iter().for_each(catch);
}

/// Treats `signal` as [`catch_faults`] has treated the faults.
pub fn catch(signal: c_int) {
    handle_if_default(signal, hold, FLAGS);
}

/// The death that a thread is being held in, if one is.
pub fn pending() -> Option<Death> {
    // SAFETY: it is not written after it is posted.
    IS_POSTED.load(Acquire).then(|| unsafe { (*NOTICE.0.get()).clone() })
}

/// Lets a held thread die, and holds no other from now on.
pub fn release() {
    IS_RELEASED.store(true, Release);
}

impl Death {
    /// The name of its signal, with what that means.
    pub fn name(&self) -> &'static str {
        match self.signal {
            libc::SIGSEGV => "SIGSEGV (segmentation fault)",
            libc::SIGBUS => "SIGBUS (bus error)",
            libc::SIGFPE => "SIGFPE (arithmetic error)",
            libc::SIGILL => "SIGILL (illegal instruction)",
            libc::SIGABRT => "SIGABRT (abort)",
            libc::SIGINT => "SIGINT",
            _ => "SIGTERM",
        }
    }

    /// Whether the address that could not be reached lies in the thread's own frames.
    pub fn is_overflow(&self) -> bool {
        let (Some(address), [innermost, .., outermost]) = (self.address, self.trace.frames()) else {
            return false;
        };
        (innermost.stack.saturating_sub(RED_ZONE)..outermost.stack).contains(&address)
    }
}

/// The C library's allocator, until a thread crashes: that may have its lock, or have ruined its heap.
///
/// From then on each block is a new mapping, and none is freed. It serves only Candor's own code.
pub struct Allocator;

// SAFETY: a block is the system's, or a private mapping, which is zeroed and aligned to a page.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if HAS_CRASHED.load(Relaxed) {
            new_block(layout.size(), layout.align())
        } else {
            // SAFETY: promised by the caller.
            unsafe { System.alloc(layout) }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if HAS_CRASHED.load(Relaxed) {
            new_block(layout.size(), layout.align())
        } else {
            // SAFETY: promised by the caller.
            unsafe { System.alloc_zeroed(layout) }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !HAS_CRASHED.load(Relaxed) {
            // SAFETY: until a crash, every block is the system's.
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !HAS_CRASHED.load(Relaxed) {
            // SAFETY: as above.
            return unsafe { System.realloc(block, layout, size) };
        }
        let new = new_block(size, layout.align());
        if !new.is_null() {
            // SAFETY: both blocks have that many bytes.
            unsafe { new.copy_from_nonoverlapping(block, layout.size().min(size)) };
        }
        new
    }
}

/// Null if there is no memory.
#[cold]
fn new_block(len: usize, alignment: usize) -> *mut u8 {
    if alignment <= rustix::param::page_size() { new_pages(len) } else { std::ptr::null_mut() }
}

fn new_pages(len: usize) -> *mut u8 {
    // SAFETY: the kernel chooses the place.
    let pages = unsafe {
        mmap_anonymous(std::ptr::null_mut(), len, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE)
    };
    pages.unwrap_or_default().cast()
}

pub(crate) type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Installs `handler` unless the program has its own use for `signal`, and says whether it is installed.
pub(crate) fn handle_if_default(signal: c_int, handler: Handler, flags: c_int) -> bool {
    let mut action = action_of(signal);
    let mut replaced = action;
    let found = action.sa_sigaction;
    if found == libc::SIG_DFL || is_gfortrans(found) {
        GFORTRANS.fetch_max(found, Relaxed);
        (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO | flags);
        // SAFETY: the handlers of this crate are safe in any thread at any time.
        unsafe { libc::sigaction(signal, &action, &mut replaced) };
        if replaced.sa_sigaction != found {
            // SAFETY: another thread of the program has just installed this action, and gets it back.
            unsafe { libc::sigaction(signal, &replaced, std::ptr::null_mut()) };
            return false;
        }
    }
    action.sa_sigaction == handler as usize && action.sa_flags & libc::SA_SIGINFO != 0
}

/// gfortran's run-time library installs a handler unasked, which only prints a backtrace and dies.
fn is_gfortrans(handler: usize) -> bool {
    let name = locate(handler).and_then(|(file, _)| Some(file.file_name()?.to_owned()));
    name.is_some_and(|name| name.as_encoded_bytes().starts_with(b"libgfortran"))
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: a zeroed action is a valid one.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}

fn lend_spare_stack() {
    // SAFETY: a zeroed description is a valid one, and the new mapping is never unmapped or used for anything else.
    unsafe {
        let mut stack: libc::stack_t = std::mem::zeroed();
        libc::sigaltstack(std::ptr::null(), &mut stack);
        if stack.ss_flags & libc::SS_DISABLE != 0
            && let Some(start) = std::ptr::NonNull::new(new_pages(SPARE_STACK))
        {
            libc::sigaltstack(
                &libc::stack_t { ss_sp: start.as_ptr().cast(), ss_flags: 0, ss_size: SPARE_STACK },
                std::ptr::null_mut(),
            );
        }
    }
}

extern "C" fn hold(signal: c_int, cause: *mut libc::siginfo_t, _: *mut c_void) {
    let is_fault = FAULTS.contains(&signal);
    let next = if is_fault && IS_RELEASED.load(Acquire) { GFORTRANS.load(Relaxed) } else { libc::SIG_DFL };
    // A handler that the program has installed since may call the one that it replaced, and mean to go on.
    let action = action_of(signal);
    let is_installed = action.sa_sigaction == hold as Handler as usize;
    if !is_installed && !is_fault {
        return;
    }
    // One that was put back with signal(2) gets no cause.
    let has_cause = is_installed && action.sa_flags & libc::SA_SIGINFO != 0;
    // SAFETY: it is the kernel that called, and the code of its cause says which of the fields hold.
    let cause = has_cause.then(|| unsafe { ((*cause).si_code > 0, (*cause).si_addr(), (*cause).si_pid()) });
    let (is_from_kernel, address, sender) =
        cause.unwrap_or((false, std::ptr::null_mut(), getpid().as_raw_pid()));
    // A fault that another process sends is a kill, and the stack says nothing about it.
    let is_sent = is_fault && !is_from_kernel && sender != getpid().as_raw_pid();
    if let Some((bell, _)) = LISTENER.get().filter(|&&(_, process)| process == getpid() && !is_sent) {
        let thread = gettid().as_raw_pid();
        let first = DYING.compare_exchange(0, thread, Relaxed, Relaxed);
        if first.is_ok() {
            // SAFETY: this is the first thread, and nothing is posted yet.
            let death = unsafe { &mut *NOTICE.0.get() };
            death.signal = signal;
            death.address = (is_from_kernel && matches!(signal, libc::SIGSEGV | libc::SIGBUS))
                .then_some(address as usize);
            if is_fault {
                HAS_CRASHED.store(true, Relaxed);
                death.trace.walk(true);
            }
        }
        if first.is_ok() || first == Err(thread) {
            IS_POSTED.store(true, Release);
            bell.ring(bell.address());
        }
        (0..WAIT.0).take_while(|_| !IS_RELEASED.load(Acquire)).for_each(|_| std::thread::sleep(WAIT.1));
    }
    // SAFETY: the action is the default, or one that a fault has had before.
    unsafe {
        libc::signal(signal, next);
        // A fault of memory comes again by itself, and the core dump then starts at its instruction.
        if !(is_from_kernel && signal == libc::SIGSEGV) {
            libc::raise(signal);
        }
    }
}
