//! What to do about the errors that limits on resources cause.

use std::io;

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{SecureComputingMode, secure_computing_mode};

/// Lets this process open as many files as its hard limit allows.
pub fn allow_most_files() -> Result<(), Errno> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
}

/// How many connections that have proved nothing a listener may keep: those `wanted`, if they leave enough descriptors.
pub fn room_for_strangers(wanted: usize) -> usize {
    getrlimit(Resource::Nofile).maximum.map_or(wanted, |files| wanted.min(files as usize / 4))
}

/// Whether an unusual system call is safe to try. A seccomp filter may kill for one, and can come at any time.
pub fn is_unfiltered() -> bool {
    secure_computing_mode() == Ok(SecureComputingMode::Disabled)
}

/// The error in words. If it may come from a limit, they name that.
pub fn explain(error: &io::Error) -> String {
    let remedy = match Errno::from_io_error(error) {
        Some(Errno::MFILE) => "; raise ulimit -n",
        Some(Errno::AGAIN) => "; raise ulimit -u, or the cgroup's pids.max",
        Some(Errno::FBIG) => "; raise ulimit -f, which limits shared memory too",
        Some(Errno::NOMEM) if getrlimit(Resource::As).current.is_some() => "; raise ulimit -v",
        _ => "",
    };
    format!("{error}{remedy}")
}
