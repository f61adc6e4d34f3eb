//! Who is using the engine, and what is left to do when the last of them stops or the process exits.

#![allow(unsafe_code, reason = "asks the C library for calls at exit")]

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, OnceLock};

use crate::dynamic::{children, names};
use crate::error::report;
use crate::{Result, lock, runtime};

static USERS: Mutex<Users> = Mutex::new(Users { count: 0, has_left: false, is_exiting: false });
/// The process that started the engine.
static STARTER: OnceLock<u32> = OnceLock::new();

struct Users {
    /// The open sessions, and `MPI_Init`.
    count: usize,
    /// Whether the launcher has been told that this process may exit.
    has_left: bool,
    /// The program's own exit handlers may still end a session.
    is_exiting: bool,
}

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// The program's exit handlers and destructors, which may yet start a session, run before a library's.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = at_unload;

/// Starts the engine for one more user.
pub(crate) fn begin() -> Result<()> {
    let mut users = lock(&USERS);
    runtime::acquire()?;
    users.count += 1;
    if STARTER.set(std::process::id()).is_ok() {
        // SAFETY: the function takes no pointer, and the library is never unloaded.
        unsafe { on_exit(at_exit, std::ptr::null_mut()) };
    }
    Ok(())
}

/// Ends a session. Another may follow, so the process stays in its job until it exits.
pub(crate) fn end_session() -> Result<()> {
    // A stopped engine sends nothing. Another user may start during the wait, and then there is no need.
    let is_last = || USERS.try_lock().is_ok_and(|users| users.count == 1);
    if lock(&USERS).count == 1 {
        runtime::enter()?.wait(|state| {
            let is_drained = !state.has_tasks() && !state.engine.has_unsent() && state.is_network_drained();
            (is_drained || !is_last()).then_some(())
        })?;
    }
    let mut users = lock(&USERS);
    users.release();
    if users.is_exiting { users.leave_if_unused() } else { Ok(()) }
}

/// Whether this is a forked child of the process that started the engine. It has that one's exit handlers and
/// destructors, which may finalize, but no share in its job.
pub(crate) fn is_forked() -> bool {
    STARTER.get().is_some_and(|&starter| starter != std::process::id())
}

/// Whether anything but the caller keeps the engine running.
pub(crate) fn has_several_users() -> bool {
    lock(&USERS).count > 1
}

/// Ends what `MPI_Init` began, once every rank has got here.
pub(crate) fn end_world() -> Result<()> {
    runtime::begin_leaving();
    let mut users = lock(&USERS);
    users.release();
    users.leave_if_unused()
}

impl Users {
    fn release(&mut self) {
        self.count -= 1;
        runtime::release();
    }

    fn leave_if_unused(&mut self) -> Result<()> {
        if self.count > 0 || std::mem::replace(&mut self.has_left, true) {
            return Ok(());
        }
        children::release(|_| true);
        // A rank that starts later needs this one for the host's memory, and for what it sent.
        runtime::meet_job()?;
        runtime::leave_job()
    }
}

extern "C" fn at_unload() {
    if USERS.try_lock().is_ok_and(|users| users.has_left) && !is_forked() {
        runtime::discard();
    }
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    let Ok(mut users) = USERS.try_lock() else { return };
    users.is_exiting = true;
    if is_forked() {
        return;
    }
    names::withdraw_all();
    if status != 0 {
        return;
    }
    if users.count > 0 {
        return runtime::drain_before_exit();
    }
    if let Err(error) = users.leave_if_unused() {
        report(format_args!("cannot leave the job: {error:?}"));
    }
    drop(users);
    // Spawned jobs would die with this process, and their failure is its own.
    if let Some(status) = children::outlive() {
        // SAFETY: glibc goes on with the remaining exit handlers, and takes the new status.
        unsafe { libc::exit(status) }
    }
}
