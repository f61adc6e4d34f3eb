//! The tool interface, which has no variables. Programs such as the OSU benchmarks start it to look for one.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;

static USERS: AtomicUsize = AtomicUsize::new(0);

fn not_started() -> Error {
    Error::new(Class::ToolNotInitialized, "it was called before MPI_T_init_thread")
}

fn check_started() -> Result<()> {
    if USERS.load(Relaxed) > 0 { Ok(()) } else { Err(not_started()) }
}

/// `MPI_T_init_thread`.
pub unsafe fn t_init_thread(required: c_int, provided: *mut c_int) -> Result<()> {
    arg::write("provided", provided, required)?;
    USERS.fetch_add(1, Relaxed);
    Ok(())
}

/// `MPI_T_finalize`.
pub fn t_finalize() -> Result<()> {
    USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1)).map(drop).map_err(|_| not_started())
}

/// `MPI_T_cvar_get_num`.
pub unsafe fn t_cvar_get_num(num_cvar: *mut c_int) -> Result<()> {
    check_started()?;
    arg::write("num_cvar", num_cvar, 0)
}

/// `MPI_T_cvar_get_index`.
pub fn t_cvar_get_index(_name: *const c_char, _cvar_index: *mut c_int) -> Result<()> {
    check_started()?;
    bail!(ToolInvalidName, "name is that of no control variable")
}
