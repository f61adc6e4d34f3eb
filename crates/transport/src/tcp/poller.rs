//! One descriptor that is readable whenever the transport has something to do.
#![allow(unsafe_code, reason = "asks the C library for events")]

use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::setup::Line;
use crate::Peer;

/// What a descriptor in the poller is.
#[derive(Clone, Copy)]
pub enum Source {
    Link(Peer),
    Line(Line),
    Listener(usize),
    Timer,
    Tenant(u8),
}

impl Source {
    fn encode(self) -> EventData {
        EventData::new_u64(match self {
            Self::Link(peer) => u64::from(peer) << 2,
            Self::Line(line) => line << 2 | 1,
            Self::Listener(number) => (number as u64) << 2 | 2,
            Self::Timer => 3,
            Self::Tenant(number) => (u64::from(number) + 1) << 2 | 3,
        })
    }

    fn decode(data: u64) -> Self {
        let number = data >> 2;
        match data & 3 {
            0 => Self::Link(number as Peer),
            1 => Self::Line(number),
            2 => Self::Listener(number as usize),
            _ => number.checked_sub(1).map_or(Self::Timer, |number| Self::Tenant(number as u8)),
        }
    }
}

/// A source that needs attention.
pub struct Ready {
    pub source: Source,
    /// Whether reading it would give data, the end, or an error.
    pub can_read: bool,
    pub can_write: bool,
}

/// Room for the answer to one look.
pub type Events = [MaybeUninit<libc::epoll_event>; 32];

pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, file: impl AsFd, source: Source) -> Result<(), Errno> {
        epoll::add(&self.0, file, source.encode(), EventFlags::IN)
    }

    /// Says whose link a socket in the poller is, and whether it waits for room to write.
    pub fn watch_link(&self, socket: &OwnedFd, peer: Peer, wants_room: bool) {
        let flags = if wants_room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
        epoll::modify(&self.0, socket, Source::Link(peer).encode(), flags).expect("the socket was added");
    }

    /// Closes a socket at once, though a forked child may hold a copy of it.
    pub fn close(&self, socket: OwnedFd) {
        // Either fails only if there is nothing left to undo.
        let _ = epoll::delete(&self.0, &socket);
        let _ = rustix::net::shutdown(&socket, rustix::net::Shutdown::Both);
    }

    /// What needs attention now. A source stays ready until it has had it.
    pub fn look<'a>(&self, events: &'a mut Events) -> impl Iterator<Item = Ready> + use<'a> {
        let (start, room) = (events.as_mut_ptr().cast(), events.len() as c_int);
        // SAFETY: the kernel fills in as many events as it reports, and no more than there is room for.
        // Valgrind would complain of rustix's call, which leaves an unused argument undefined.
        let found = unsafe {
            let count = libc::epoll_wait(self.0.as_raw_fd(), start, room, 0);
            events[..count.max(0) as usize].assume_init_ref()
        };
        found.iter().map(|&libc::epoll_event { events, u64: data }| Ready {
            source: Source::decode(data),
            can_read: events != libc::EPOLLOUT as u32,
            can_write: events & libc::EPOLLOUT as u32 != 0,
        })
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A descriptor that becomes readable at a set time.
pub struct Timer(OwnedFd);

impl Timer {
    pub fn new() -> io::Result<Self> {
        Ok(Self(time::timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC,
        )?))
    }

    pub fn set(&self, delay: Duration) {
        // A delay of zero would stop it.
        let it_value = delay.max(Duration::from_nanos(1)).try_into().expect("the delay is short");
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once).expect("the time is valid");
    }

    pub fn silence(&self) {
        // It fails if the timer is silent already.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
