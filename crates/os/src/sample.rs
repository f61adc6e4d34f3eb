//! Finds out where the main thread is, without disturbing it.
//!
//! An ordinary signal would cut a system call short. One from a timer on the thread's own CPU time comes only
//! while it runs; of a thread that is blocked, the kernel tells the instruction. To walk a stack from any
//! instruction can fault, in hand-written assembly, so that is left to a copy of the process.
#![allow(unsafe_code, reason = "sets a timer, handles its signal and forks")]

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};
use std::time::Duration;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use crate::fatal::handle_if_default;
use crate::stack::Trace;

/// The signal and the copy are each awaited in so many steps of so long, since they may have to wait for a CPU.
const WAIT: (u32, Duration) = (200, Duration::from_millis(2));

static SAMPLER: Mutex<()> = Mutex::new(());
/// Where the signal found the thread, once it has.
static ADDRESS: AtomicUsize = AtomicUsize::new(0);
/// The shared memory that a copy is to walk the stack into, if one is wanted; and that copy.
static SHARED: AtomicPtr<Trace> = AtomicPtr::new(std::ptr::null_mut());
static COPY: AtomicI32 = AtomicI32::new(0);

/// The innermost frame of the main thread and, if it is running, `with_callers` the others.
pub fn main_thread(with_callers: bool) -> Option<Trace> {
    let _alone = SAMPLER.lock().ok()?;
    let thread = std::process::id() as c_int;
    let blocked = || blocked_at(thread).map(Trace::at);
    let running = || if with_callers { walk(thread) } else { interrupt(thread).map(Trace::at) };
    blocked().or_else(running).or_else(blocked)
}

/// See proc(5): the file says "running", or ends with the program counter.
fn blocked_at(thread: c_int) -> Option<usize> {
    let line = std::fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()?;
    usize::from_str_radix(line.trim_end().rsplit_once(" 0x")?.1, 16).ok()
}

fn wait_for(mut is_done: impl FnMut() -> bool) -> bool {
    (0..WAIT.0).any(|_| {
        std::thread::sleep(WAIT.1);
        is_done()
    })
}

/// The instruction that a running thread is at.
fn interrupt(thread: c_int) -> Option<usize> {
    let signal = libc::SIGRTMAX() - 3;
    // The kernel's number for the clock of a thread's CPU time, as pthread_getcpuclockid(3) makes it.
    let clock = !thread << 3 | 6;
    ADDRESS.store(0, Relaxed);
    // SAFETY: zeroed, each structure is a valid one, and the timer is deleted once.
    unsafe {
        let (mut event, mut soon, mut timer): (libc::sigevent, libc::itimerspec, _) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo, event.sigev_notify_thread_id) =
            (libc::SIGEV_THREAD_ID, signal, thread);
        // A time that has passed already would fire at once, wherever the thread is.
        soon.it_value.tv_nsec = 1_000_000;
        if handle_if_default(signal, take, libc::SA_RESTART)
            && libc::timer_create(clock, &mut event, &mut timer) == 0
        {
            libc::timer_settime(timer, 0, &soon, std::ptr::null_mut());
            wait_for(|| ADDRESS.load(Relaxed) != 0);
            libc::timer_delete(timer);
        }
    }
    Some(ADDRESS.load(Acquire)).filter(|&address| address != 0)
}

fn walk(thread: c_int) -> Option<Trace> {
    let (len, access) = (size_of::<Trace>(), ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: the kernel chooses the place, and zeros are an empty trace.
    let shared = unsafe { mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::SHARED) }.ok()?;
    SHARED.store(shared.cast(), Release);
    let address = interrupt(thread);
    // A handler that has taken the mapping is copying the process, which takes long for a large one.
    if SHARED.swap(std::ptr::null_mut(), Acquire).is_null() {
        while !wait_for(|| ADDRESS.load(Acquire) != 0) {}
    }
    // SAFETY: the copy is this process's child until it is reaped here, and then nothing writes the mapping.
    let trace = unsafe {
        let copy = COPY.swap(0, Relaxed);
        if copy > 0 && !wait_for(|| libc::waitpid(copy, &mut 0, libc::__WCLONE | libc::WNOHANG) != 0) {
            libc::kill(copy, libc::SIGKILL);
            libc::waitpid(copy, &mut 0, libc::__WCLONE);
        }
        let trace = shared.cast::<Trace>().read();
        _ = munmap(shared, len);
        trace
    };
    if trace.frames().is_empty() { address.map(Trace::at) } else { Some(trace) }
}

extern "C" fn take(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    extern "C" fn give_up(_: c_int) {
        // SAFETY: it takes no pointer.
        unsafe { libc::_exit(0) }
    }

    // SAFETY: the kernel passes the context. The copy has only this thread, and does nothing but walk and leave.
    // It is made with no handlers of pthread_atfork(3), and its end sends no signal, so the program never sees it.
    unsafe {
        let (registers, errno) =
            (&(*context.cast::<libc::ucontext_t>()).uc_mcontext, *libc::__errno_location());
        if let Some(trace) = SHARED.swap(std::ptr::null_mut(), Acquire).as_mut() {
            let copy = libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize);
            if copy == 0 {
                crate::fatal::FAULTS
                    .into_iter()
                    .for_each(|fault| _ = libc::signal(fault, give_up as *const () as usize));
                trace.walk(true);
                give_up(0);
            }
            COPY.store(copy as i32, Relaxed);
        }
        #[cfg(target_arch = "x86_64")]
        ADDRESS.store(registers.gregs[libc::REG_RIP as usize] as usize, Release);
        #[cfg(target_arch = "aarch64")]
        ADDRESS.store(registers.pc as usize, Release);
        *libc::__errno_location() = errno;
    }
}
