//! Finds out where the main thread is, without disturbing it.
//!
//! An ordinary signal would cut a system call short. One from a timer on the thread's own CPU time comes only
//! while it runs; of a thread that is blocked, the kernel tells the instruction.
#![allow(unsafe_code, reason = "sets a timer, and handles its signal")]

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::fatal::handle_if_default;
use crate::stack::Trace;

/// The signal is awaited in so many steps of so long, since the thread may have to wait for a CPU.
const WAIT: (u32, Duration) = (200, Duration::from_millis(2));

const IDLE: u8 = 0;
const WANTED: u8 = 1;
const WALKING: u8 = 2;

struct Sample(UnsafeCell<Trace>);

// SAFETY: the handler writes it only in the stage `WALKING`, and the one sampler reads it only after that.
unsafe impl Sync for Sample {}

static SAMPLE: Sample = Sample(UnsafeCell::new(Trace::EMPTY));
static STAGE: AtomicU8 = AtomicU8::new(IDLE);
static SAMPLER: Mutex<()> = Mutex::new(());

/// The stack of the main thread if it is running, and its innermost frame if it is blocked.
pub fn main_thread() -> Option<Trace> {
    let thread = std::process::id() as c_int;
    blocked_at(thread)
        .map(Trace::at)
        .or_else(|| running(thread))
        .or_else(|| blocked_at(thread).map(Trace::at))
}

/// See proc(5): the file says "running", or ends with the program counter.
fn blocked_at(thread: c_int) -> Option<usize> {
    let line = std::fs::read_to_string(format!("/proc/self/task/{thread}/syscall")).ok()?;
    usize::from_str_radix(line.trim_end().rsplit_once(" 0x")?.1, 16).ok()
}

fn running(thread: c_int) -> Option<Trace> {
    let _alone = SAMPLER.lock().ok()?;
    let signal = libc::SIGRTMAX() - 3;
    if !handle_if_default(signal, take, libc::SA_RESTART) {
        return None;
    }
    // The kernel's number for the clock of a thread's CPU time, as pthread_getcpuclockid(3) makes it.
    let clock = !thread << 3 | 6;
    // SAFETY: zeroed, each structure is a valid one, and the timer is deleted once. `SAMPLE` says the rest.
    unsafe {
        let (mut event, mut soon, mut timer): (libc::sigevent, libc::itimerspec, _) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo, event.sigev_notify_thread_id) =
            (libc::SIGEV_THREAD_ID, signal, thread);
        // A time that has passed already would fire at once, wherever the thread is.
        soon.it_value.tv_nsec = 1_000_000;
        if STAGE.compare_exchange(IDLE, WANTED, Acquire, Relaxed).is_err() {
            return None;
        }
        if libc::timer_create(clock, &mut event, &mut timer) == 0 {
            libc::timer_settime(timer, 0, &soon, std::ptr::null_mut());
            (0..WAIT.0).take_while(|_| STAGE.load(Relaxed) != IDLE).for_each(|_| std::thread::sleep(WAIT.1));
            libc::timer_delete(timer);
        }
        (STAGE.compare_exchange(WANTED, IDLE, Acquire, Acquire) == Err(IDLE))
            .then(|| (*SAMPLE.0.get()).clone())
    }
}

extern "C" fn take(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    if STAGE.compare_exchange(WANTED, WALKING, Acquire, Relaxed).is_ok() {
        // SAFETY: the stage is `WALKING`.
        unsafe { &mut *SAMPLE.0.get() }.walk(true);
        STAGE.store(IDLE, Release);
    }
}
