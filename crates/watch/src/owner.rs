//! How a user finds their running jobs, and asks where the ranks are.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use candor_diagnose::wire::{Decoder, encode};
use candor_diagnose::{Depth, HUB_PREFIX, Hello, Picture};
use candor_os::handover::is_own_user;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};

/// How long a hub may take to say what job it has, and to collect a picture.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(30));

/// A running job.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    /// Tells it from all others.
    pub identity: u64,
    /// What it runs.
    pub command: String,
    /// How many ranks it has.
    pub size: u32,
    /// How many hosts.
    pub hosts: u32,
    /// How long it has run.
    pub age: Duration,
}

/// Where a job's judge can be asked.
pub struct Address(String);

/// This user's jobs that have their judge on this host, oldest first.
pub fn jobs() -> io::Result<Vec<(Job, Address)>> {
    let sockets = std::fs::read("/proc/net/unix")?;
    let sockets = String::from_utf8_lossy(&sockets);
    let names = sockets.lines().filter_map(|line| Some(line.split_once(" @")?.1));
    let hubs: BTreeSet<&str> = names.filter(|name| name.starts_with(HUB_PREFIX)).collect();
    // A hub that has no judge, or is another user's, hangs up.
    let mut jobs: Vec<_> =
        hubs.into_iter().filter_map(|name| Some((ask(name, None).ok()?.0, Address(name.into())))).collect();
    jobs.sort_by_key(|(job, _)| std::cmp::Reverse(job.age));
    Ok(jobs)
}

impl Address {
    /// Asks every rank of the job where it is.
    pub fn picture(&self, depth: Depth) -> io::Result<Picture> {
        let (_, mut decoder, stream) = ask(&self.0, Some(depth))?;
        stream.set_read_timeout(Some(PATIENCE.1))?;
        decoder.read(&stream)?.ok_or_else(has_ended)
    }
}

fn ask(name: &str, depth: Option<Depth>) -> io::Result<(Job, Decoder, UnixStream)> {
    let socket =
        rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let mut stream = UnixStream::from(socket);
    // The first also bounds the wait to connect.
    stream.set_write_timeout(Some(PATIENCE.0))?;
    stream.set_read_timeout(Some(PATIENCE.0))?;
    rustix::net::connect(&stream, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    if !is_own_user(&stream)? {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.write_all(&encode(&Hello::Owner(depth)))?;
    let mut decoder = Decoder::default();
    Ok((decoder.read(&stream)?.ok_or_else(has_ended)?, decoder, stream))
}

fn has_ended() -> io::Error {
    io::Error::other("the job has ended")
}
