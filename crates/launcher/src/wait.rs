//! The ways in which the launcher sleeps.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::retry_on_intr;

/// A way to make descriptors wake a [`Poll`] with one token.
#[derive(Clone, Copy)]
pub struct Watch<'a> {
    poll: &'a Poll,
    token: Token,
}

impl<'a> Watch<'a> {
    pub fn new(poll: &'a Poll, token: Token) -> Self {
        Self { poll, token }
    }

    /// Watches `source`, which then no longer blocks.
    pub fn add(self, source: &impl AsFd, interest: Interest) -> io::Result<()> {
        rustix::io::ioctl_fionbio(source, true)?;
        self.poll.registry().register(&mut SourceFd(&source.as_fd().as_raw_fd()), self.token, interest)
    }

    pub fn remove(self, source: &impl AsFd) -> io::Result<()> {
        self.poll.registry().deregister(&mut SourceFd(&source.as_fd().as_raw_fd()))
    }
}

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
