//! This process's place in its job, as the launcher tells it.

#![allow(unsafe_code, reason = "uses C's stdout, and exits")]

use std::ffi::c_int;
use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, OnceLock};

use candor_pmi::Client;

use crate::{Class, Error, Result, bail, lock};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// There is none for a program that was started by itself, or once the process has left its job.
static LAUNCHER: Mutex<Option<Client>> = Mutex::new(None);
static JOB: OnceLock<Job> = OnceLock::new();

#[derive(Clone, Copy)]
pub(super) struct Job {
    /// The same on every rank, and unlike that of other jobs.
    pub identity: u64,
    pub rank: u32,
    pub size: u32,
}

fn failed(error: impl Display) -> Error {
    Error::new(Class::Other, error)
}

/// Joins the job, the first time that it is called.
pub(super) fn join() -> Result<Job> {
    let mut launcher = lock(&LAUNCHER);
    if let Some(job) = JOB.get() {
        return Ok(*job);
    }
    *launcher = Client::from_env().map_err(failed)?;
    let mut hasher = DefaultHasher::new();
    let (rank, size) = match &mut *launcher {
        Some(client) => {
            if !client.all_on_one_host().map_err(failed)? {
                bail!(
                    Other,
                    "the job's {} ranks are on several hosts, but Candor runs on one",
                    client.size()
                );
            }
            // The launcher's pipe would make C hold back whole pages of output, which a crash would lose.
            // SAFETY: it is C's own stream, and keeps its buffer.
            unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
            client.job_name().hash(&mut hasher);
            (client.rank() as u32, client.size() as u32)
        }
        None => {
            (std::process::id(), std::time::SystemTime::now()).hash(&mut hasher);
            (0, 1)
        }
    };
    Ok(*JOB.get_or_init(|| Job { identity: hasher.finish(), rank, size }))
}

/// Asks the launcher something, if there is one.
pub(super) fn ask<T>(
    question: fn(&mut Client) -> std::result::Result<T, candor_pmi::Error>,
) -> Result<Option<T>> {
    lock(&LAUNCHER).as_mut().map(question).transpose().map_err(failed)
}

/// Tells the launcher that this process may now exit.
pub(super) fn leave() -> Result<()> {
    lock(&LAUNCHER).take().map_or(Ok(()), |mut client| client.finalize()).map_err(failed)
}

/// This process's rank in `MPI_COMM_WORLD`, once it has one.
pub(crate) fn world_rank() -> Option<u32> {
    JOB.get().map(|job| job.rank)
}

/// Which of the launcher's programs this is, if it says.
pub(crate) fn appnum() -> Result<Option<usize>> {
    Ok(ask(Client::appnum)?.flatten())
}

/// How many processes could usefully run, if the launcher says.
pub(crate) fn universe_size() -> Result<Option<usize>> {
    Ok(ask(Client::universe_size)?.flatten())
}

/// Ends the job with `code`. It waits for no lock, since a signal handler may call `MPI_Abort`.
pub(crate) fn abort(code: c_int) -> ! {
    // SAFETY: it is C's own stream. Flushing every stream could wait for a thread that is reading one.
    unsafe { libc::fflush(stdout) };
    if let Ok(launcher) = LAUNCHER.try_lock()
        && let Some(client) = &*launcher
    {
        client.abort(code);
    }
    // An exit status has eight bits, and only a code of 0 may read as success.
    let status = if code != 0 && code & 0xff == 0 { 1 } else { code };
    // SAFETY: it takes no pointer. Exit handlers are skipped, since they may call MPI.
    unsafe { libc::_exit(status) }
}
