//! Keeps `fork` out of the moments at which a child would lack some of its memory.
#![allow(unsafe_code, reason = "only the C library can run code around a fork")]

use std::sync::Once;

/// Recursive, so that a signal handler that forks does not wait for its own thread.
const OPEN: libc::pthread_mutex_t = libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static mut GATE: libc::pthread_mutex_t = OPEN;

extern "C" fn close() {
    // SAFETY: the mutex is initialised, and never moves.
    unsafe { libc::pthread_mutex_lock(&raw mut GATE) };
}

extern "C" fn open() {
    // SAFETY: as above. A recursive mutex refuses a thread that does not hold it.
    unsafe { libc::pthread_mutex_unlock(&raw mut GATE) };
}

/// The child's thread has a new id, under which it cannot unlock.
unsafe extern "C" fn renew() {
    // SAFETY: this runs only in a new child, which has no other thread.
    unsafe { GATE = OPEN };
}

/// Runs `work`, and makes any other thread that forks meanwhile wait for its end.
pub fn postponed<T>(work: impl FnOnce() -> T) -> T {
    static HANDLERS: Once = Once::new();
    // SAFETY: the handlers touch only the mutex, and the C library forgets them if this one is unloaded.
    HANDLERS
        .call_once(|| assert_eq!(unsafe { libc::pthread_atfork(Some(close), Some(open), Some(renew)) }, 0));
    close();
    let result = work();
    open();
    result
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    use std::thread;
    use std::time::Duration;

    use super::postponed;

    /// Whether `check` holds in a child within five seconds.
    fn holds_in_child(check: impl FnOnce() -> bool) -> bool {
        let mut status = -1;
        // SAFETY: the child takes no lock but the gate, and ends without returning.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(5);
                libc::_exit((!check()).into());
            }
            libc::waitpid(child, &raw mut status, 0);
        }
        status == 0
    }

    #[test]
    fn a_child_sees_the_work_finished_and_can_fork_in_turn() {
        let (has_begun, has_ended) = (AtomicBool::new(false), AtomicBool::new(false));
        let work = || {
            has_begun.store(true, SeqCst);
            thread::sleep(Duration::from_millis(100));
            has_ended.store(true, SeqCst);
        };
        thread::scope(|scope| {
            scope.spawn(|| postponed(work));
            while !has_begun.load(SeqCst) {
                thread::yield_now();
            }
            assert!(holds_in_child(|| holds_in_child(|| has_ended.load(SeqCst))));
        });
    }

    #[test]
    fn the_working_thread_itself_may_fork() {
        assert!(postponed(|| holds_in_child(|| true)));
    }
}
