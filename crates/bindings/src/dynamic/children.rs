//! The jobs that this process has spawned. Each is run by an `mpiexec` that is a child of this process.

#![allow(unsafe_code, reason = "prepares a child between fork and exec")]

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Condvar, Mutex};

use candor_engine::Group;
use rustix::process::{Signal, getppid, set_parent_process_death_signal};
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use crate::error::report;
use crate::{lock, runtime};

static CHILDREN: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// One spawned job.
#[derive(Clone, Default)]
pub(crate) struct Child(Arc<(Mutex<Fate>, Condvar)>);

#[derive(Default)]
struct Fate {
    /// Its processes, while this one is connected to them and so must end if they fail.
    connected: Option<Group>,
    /// The launcher's exit status, or why it did not start.
    end: Option<Result<i32, String>>,
}

impl Child {
    /// Runs `launcher`, which is killed if this process dies.
    pub fn start(mut launcher: Command) -> io::Result<Self> {
        // A rank may be bound to one core, and its launcher is not.
        let cpus = sched_getaffinity(getppid().filter(|_| runtime::has_launcher()))?;
        let prepare = move || {
            sched_setaffinity(None, &cpus).ok();
            candor_os::thread::unblock_signals();
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        // SAFETY: it makes system calls only.
        unsafe { launcher.pre_exec(prepare) };
        let child = Self::default();
        let watched = child.clone();
        // The kernel takes the thread that forks for the parent, so that must live as long as the launcher.
        candor_os::thread::spawn_without_signals("candor-spawn", move || {
            let started =
                launcher.spawn().map_err(|error| format!("cannot run {:?}: {error}", launcher.get_program()));
            // A program that waits for any child of its own may take the status away.
            watched.note_end(started.map(|mut process| process.wait().map_or(0, status_of)));
        })?;
        let mut children = lock(&CHILDREN);
        children.retain(|child| child.fate().end != Some(Ok(0)));
        children.push(child.clone());
        Ok(child)
    }

    fn fate(&self) -> std::sync::MutexGuard<'_, Fate> {
        lock(&self.0.0)
    }

    fn note_end(&self, end: Result<i32, String>) {
        let mut fate = self.fate();
        fate.end = Some(end);
        fate.end_if_failed();
        self.0.1.notify_all();
    }

    /// Fails if the job is over, for a process that is waiting for it to connect.
    pub fn check_alive(&self) -> io::Result<()> {
        let cause = match &self.fate().end {
            None => return Ok(()),
            Some(Ok(0)) => "they ended without calling MPI_Init".into(),
            Some(Ok(status)) => format!("their mpiexec ended with status {status}, and said why"),
            Some(Err(cause)) => cause.clone(),
        };
        // The program hears of this failure, so its exit status need not.
        lock(&CHILDREN).retain(|other| !Arc::ptr_eq(&self.0, &other.0));
        Err(io::Error::other(cause))
    }

    /// Ties this process's fate to that of the job, whose processes are `members`.
    pub fn connect(&self, members: Group) {
        let mut fate = self.fate();
        fate.connected = Some(members);
        fate.end_if_failed();
    }
}

impl Fate {
    fn end_if_failed(&self) {
        if let (Some(_), Some(Ok(status @ 1..))) = (&self.connected, &self.end) {
            report(format_args!(
                "a job that it spawned, and is connected to, has failed with status {status}"
            ));
            runtime::abort(*status);
        }
    }
}

/// The status as a shell gives it.
fn status_of(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// Lets this process outlive the failure of each job that `is_apart` picks.
pub(crate) fn release(is_apart: impl Fn(&Group) -> bool) {
    lock(&CHILDREN)
        .iter()
        .for_each(|child| drop(child.fate().connected.take_if(|members| is_apart(members))));
}

/// Waits for every job to end, and gives the status of the first that failed.
pub(crate) fn outlive() -> Option<i32> {
    let children = std::mem::take(&mut *lock(&CHILDREN));
    let ends = children.iter().map(|child| {
        let fate = child.0.1.wait_while(child.fate(), |fate| fate.end.is_none());
        fate.expect("a panic ends the process").end.clone()?.ok().filter(|&status| status != 0)
    });
    ends.fold(None, Option::or)
}
