//! This process's place in its job, and the small values that its ranks trade. It is alike under any launcher.

#![allow(unsafe_code, reason = "uses C's stdout, and exits")]

use std::ffi::c_int;
use std::fmt::Display;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Mutex, OnceLock};

use candor_pmi::{Client, Credentials, Layout};

use super::reminder::Reminder;
use crate::{Class, Error, Result, lock};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
}

/// There is none for a program that was started by itself, or once the process has left its job.
static LAUNCHER: Mutex<Option<Client>> = Mutex::new(None);
static JOB: OnceLock<Job> = OnceLock::new();

pub(super) struct Job {
    /// The same on every rank. It is random, so it is unlike that of other jobs and cannot be foreseen.
    pub identity: u64,
    /// What other jobs know it by. Unlike the identity, it differs for each program that a wrapper runs.
    pub name: u64,
    pub rank: u32,
    pub size: u32,
    pub layout: Layout,
    /// Whether the launcher is Candor's.
    pub is_under_candor: bool,
}

impl Job {
    /// This process's host in the layout.
    pub fn host(&self) -> u32 {
        self.layout.host_of(self.rank)
    }

    /// What it is called on the network. Any caller learns that, so it must not tell the names of the job's sockets.
    pub fn public_name(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.name)
    }

    /// The name at which the ranks of this host find each other. Several hosts may be one machine.
    pub fn meeting_place(&self) -> String {
        candor_diagnose::socket_name("candor-", self.name, self.host())
    }
}

fn failed(error: impl Display) -> Error {
    Error::new(Class::Other, error)
}

/// Joins the job, the first time that it is called. Under Candor's launcher that waits for no other rank.
pub(super) fn join() -> Result<&'static Job> {
    let mut launcher = lock(&LAUNCHER);
    if let Some(job) = JOB.get() {
        return Ok(job);
    }
    *launcher = Client::from_env().map_err(failed)?;
    let job = match &mut *launcher {
        Some(client) => {
            // The launcher's pipe would make C hold back whole pages of output, which a crash would lose.
            // SAFETY: it is C's own stream, and keeps its buffer.
            unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
            let _reminder = Reminder::set(client);
            let identity = client.agree_on_identity().map_err(failed)?;
            let layout = client.layout().map_err(failed)?;
            Job {
                identity,
                name: identity.wrapping_add(client.earlier_programs()),
                rank: client.rank(),
                size: client.size(),
                layout,
                is_under_candor: client.is_under_candor(),
            }
        }
        None => {
            let identity = Credentials::random().map_err(failed)?.identity();
            Job {
                identity,
                name: identity,
                rank: 0,
                size: 1,
                layout: Layout::one_host(1),
                is_under_candor: false,
            }
        }
    };
    Ok(JOB.get_or_init(|| job))
}

/// Asks the launcher something, if there is one.
pub(super) fn ask<T>(
    question: impl FnOnce(&mut Client) -> std::result::Result<T, candor_pmi::Error>,
) -> Result<Option<T>> {
    lock(&LAUNCHER).as_mut().map(question).transpose().map_err(failed)
}

/// What only the job's processes know. It needs no fence.
pub(super) fn secret() -> Result<[u8; 32]> {
    static ALONE: OnceLock<Credentials> = OnceLock::new();
    let fresh = Credentials::random().map_err(failed)?;
    Ok(ask(Client::credentials)?.unwrap_or_else(|| *ALONE.get_or_init(|| fresh)).secret())
}

/// Publishes a value, which all ranks can [`get`] after the next [`fence`]. A rank uses a key once.
pub(super) fn put(key: &str, value: &[u8]) -> Result<()> {
    ask(|client| client.put(key, value)).map(drop)
}

/// Waits until every rank has called this.
pub(super) fn fence() -> Result<()> {
    ask(Client::fence).map(drop)
}

/// The value that `rank` put before the last fence.
pub(super) fn get(rank: u32, key: &str) -> Result<Vec<u8>> {
    ask(|client| client.get(rank, key))?.ok_or_else(|| failed(format_args!("no launcher holds {key}")))
}

/// Waits until every rank has joined the job.
pub(super) fn meet() -> Result<()> {
    ask(Client::meet).map(drop)
}

/// Tells the launcher that this process may now exit.
pub(super) fn leave() -> Result<()> {
    lock(&LAUNCHER).take().map_or(Ok(()), |mut client| client.finalize()).map_err(failed)
}

/// Whether a launcher started this process, which has not left its job.
pub(crate) fn has_launcher() -> bool {
    lock(&LAUNCHER).is_some()
}

/// What tells this job from others.
pub(crate) fn job_identity() -> Result<u64> {
    Ok(join()?.identity)
}

/// This process's rank in `MPI_COMM_WORLD`, once it has one.
pub(crate) fn world_rank() -> Option<u32> {
    JOB.get().map(|job| job.rank)
}

/// Whether all ranks of the job are on one host.
pub(crate) fn is_on_one_host() -> Result<bool> {
    Ok(join()?.layout.hosts() == 1)
}

/// Which of the launcher's programs this is, if it says.
pub(crate) fn appnum() -> Result<Option<usize>> {
    Ok(ask(Client::appnum)?.flatten())
}

/// How many processes could usefully run, if the launcher says.
pub(crate) fn universe_size() -> Result<Option<usize>> {
    Ok(ask(Client::universe_size)?.flatten())
}

/// Sends on a last line that has no end.
pub(super) fn flush_output() {
    // SAFETY: it is C's own stream. Flushing every stream could wait for a thread that is reading one.
    unsafe { libc::fflush(stdout) };
}

/// Ends the job with `code`. It waits for no lock, since a signal handler may call `MPI_Abort`.
pub(crate) fn abort(code: c_int) -> ! {
    flush_output();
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
