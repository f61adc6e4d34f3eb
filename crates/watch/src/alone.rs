//! A hub as a process of its own, for a job that no launcher of Candor's runs.
//!
//! It outlives the rank that starts it, and so can tell of that rank's crash, and see that it has stopped.
#![allow(unsafe_code, reason = "detaches the process")]

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use candor_diagnose::Commission;
use candor_diagnose::wire::Decoder;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{Event, Hub};

/// How long a hub whose ranks have all gone at once stays, to reach its parent and say so.
const LONGEST_CALL: Duration = Duration::from_secs(2);

/// Serves as the [`Commission`] on standard input says, until that has closed and no rank is left.
pub fn serve_alone() -> io::Result<()> {
    detach()?;
    candor_os::limits::allow_most_files()?;
    let input = io::stdin();
    let Some(Commission { charter, key, parent }) = Decoder::default().read(&input)? else { return Ok(()) };
    let mut hub = if parent.is_some() { Hub::branch(charter) } else { Hub::root(charter, false) }?;
    if let Some(key) = key {
        hub.open_gate(io::stdout().as_fd().try_clone_to_owned()?, key)?;
    }
    parent.inspect(|parent| hub.call(parent));
    let mut is_commissioned = true;
    let call_ends = Instant::now() + LONGEST_CALL;
    while is_commissioned || hub.is_needed() || hub.is_calling() && Instant::now() < call_ends {
        let deadline = hub.deadline().or(Some(call_ends).filter(|&end| Instant::now() < end));
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut sources = [PollFd::new(&hub, PollFlags::IN), PollFd::new(&input, PollFlags::IN)];
        let watched = &mut sources[..1 + usize::from(is_commissioned)];
        rustix::io::retry_on_intr(|| {
            poll(watched, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
        })?;
        is_commissioned &= sources[1].revents().is_empty();
        hub.serve()?;
        while let Some(event) = hub.poll() {
            if let Event::Say(report) = event {
                io::stderr().write_all(format!("candor: {report}\n").as_bytes())?;
            }
        }
    }
    Ok(())
}

/// Leaves the rank's children and descriptors, and outlasts the signals that are meant for the job.
fn detach() -> io::Result<()> {
    // SAFETY: the process has one thread, and nothing in it owns a descriptor past the standard three.
    let status = unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, std::ptr::null_mut());
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::daemon(1, 1)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
