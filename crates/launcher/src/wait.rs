//! The ways in which the launcher sleeps.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use mio::{Events, Poll};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::retry_on_intr;

/// Sleeps until one of `sources` can be read, and gives its index; `None` if `deadline` comes first.
pub fn for_input<const N: usize>(
    sources: [BorrowedFd; N],
    deadline: Option<Instant>,
) -> io::Result<Option<usize>> {
    let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
    retry_on_intr(|| rustix::event::poll(&mut sources, timeout(deadline).as_ref()))?;
    Ok(sources.iter().position(|source| !source.revents().is_empty()))
}

/// Sleeps until `sink` takes a write.
pub fn for_room(sink: BorrowedFd) -> io::Result<()> {
    retry_on_intr(|| rustix::event::poll(&mut [PollFd::from_borrowed_fd(sink, PollFlags::OUT)], None))?;
    Ok(())
}

/// Sleeps until `poll` has events or `deadline` comes. Being stopped and continued also ends the sleep.
pub fn for_events(poll: &mut Poll, events: &mut Events, deadline: Option<Instant>) -> io::Result<()> {
    match poll.poll(events, time_left(deadline)) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
        result => result,
    }
}

/// The time until `deadline`, as system calls take it.
pub fn timeout(deadline: Option<Instant>) -> Option<Timespec> {
    time_left(deadline)?.try_into().ok()
}

fn time_left(deadline: Option<Instant>) -> Option<Duration> {
    deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
}
