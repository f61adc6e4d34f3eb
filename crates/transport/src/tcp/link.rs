//! All that a process keeps for one peer, from the first packet on.

use std::fmt;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use candor_os::net::{self, Delivery};
use rustix::io::Errno;

use super::poller::Poller;
use super::reader::Reader;
use super::rhythm::Rhythm;
use super::writer::{Spare, Writer};
use crate::Peer;

/// A send that comes this long after the last write is no part of a stream, so it goes at once.
const PAUSE: Duration = Duration::from_micros(20);

pub enum Wire {
    /// Packets queue, and go on whichever connection is made.
    Connecting,
    Open(OwnedFd),
    /// The peer has finalized. Nothing that is sent now could be received, so it is dropped.
    Left,
    Lost(String),
}

/// Where the question stands whether the peer's host is idle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Idleness {
    /// It is not asked again before this time, or two idle hosts would keep each other awake.
    Unknown(Instant),
    Asked,
    Idle,
}

pub struct Link {
    pub peer: Peer,
    pub host: String,
    pub wire: Wire,
    pub reader: Reader,
    pub writer: Writer,
    /// How many the engine has handed over.
    pub packets_sent: u64,
    /// Whether the socket is full, so that the poller watches it for room.
    is_stalled: bool,
    /// Whether the link is on the list of those with a batch.
    pub is_listed: bool,
    /// The transport's turn, and the time, of the last write.
    last_write: (u64, Instant),
    rhythm: Rhythm,
    /// Whether something was written that the other host is not known to have acknowledged.
    pub is_watched: bool,
    /// A socket tells its error only once, and reading decides what becomes of the link.
    pub write_error: Option<Errno>,
    /// Whether the peer belongs to a job that this process has disconnected from.
    pub is_forgotten: bool,
    pub idleness: Idleness,
    pub rumour_told: Option<[u64; 2]>,
    pub rumour_heard: Option<[u64; 2]>,
}

impl Link {
    pub fn new(peer: Peer, host: String) -> Self {
        let now = Instant::now();
        Self {
            peer,
            host,
            wire: Wire::Connecting,
            reader: Reader::default(),
            writer: Writer::default(),
            packets_sent: 0,
            is_stalled: false,
            is_listed: false,
            last_write: (0, now),
            rhythm: Rhythm::default(),
            is_watched: false,
            write_error: None,
            is_forgotten: false,
            idleness: Idleness::Unknown(now),
            rumour_told: None,
            rumour_heard: None,
        }
    }

    /// Whether a write could take anything now.
    #[inline]
    pub fn is_flowing(&self) -> bool {
        matches!(self.wire, Wire::Open(_)) && !self.is_stalled
    }

    /// Notes a packet, and says whether it is likely to be alone: the program has waited, tested or paused since
    /// the last write, and at such a point does not usually send more.
    pub fn note_packet(&mut self, turn: u64) -> bool {
        if !self.is_listed && (self.last_write.0 != turn || self.last_write.1.elapsed() > PAUSE) {
            return !self.rhythm.begin_burst();
        }
        self.rhythm.continue_burst();
        false
    }

    /// Begins a burst, so that the next packet is not [taken to be alone](Self::note_packet).
    pub fn rouse(&mut self, turn: u64) {
        self.rhythm.begin_burst();
        self.last_write = (turn, Instant::now());
    }

    /// Hands the kernel what is unsent, and then `tail`.
    pub fn write(&mut self, tail: [&[u8]; 2], turn: u64, poller: &Poller, spare: &mut Spare) {
        let Wire::Open(socket) = &self.wire else { return };
        if let Err(errno) = self.writer.write(socket, tail, spare) {
            self.write_error.get_or_insert(errno);
        }
        (self.last_write, self.is_watched) = ((turn, Instant::now()), true);
        if self.is_stalled != (self.writer.unsent() > 0) {
            self.is_stalled ^= true;
            poller.watch_link(socket, self.peer, self.is_stalled);
        }
    }

    pub fn delivery(&self) -> Delivery {
        match &self.wire {
            Wire::Open(socket) => net::delivery(socket.as_fd()),
            _ => Delivery::default(),
        }
    }
}

/// How things stand with a peer on the network, for the report of a hang.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkState {
    /// Who.
    pub peer: Peer,
    /// The name of its host.
    pub host: String,
    /// The state of the connection.
    pub phase: Phase,
    /// How many bytes wait in this process.
    pub unsent: usize,
    /// How many bytes the kernel has taken, and the other host has not acknowledged.
    pub unacknowledged: usize,
    /// How long the other host has been silent, if it owes an answer.
    pub silence: Option<Duration>,
}

/// The state of a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It has been tried for so long, with these results.
    Connecting(Duration, String),
    /// It carries packets.
    Open,
    /// The peer has finalized.
    Left,
    /// It is gone, for this cause.
    Lost(String),
}

impl LinkState {
    /// Whether the link holds nothing up.
    pub fn is_clear(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Left)
            && self.unsent + self.unacknowledged == 0
            && self.silence.is_none()
    }
}

impl fmt::Display for LinkState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let host = &self.host;
        match &self.phase {
            Phase::Connecting(time, tried) => {
                write!(f, "connecting to {host} for {} s: {tried}", time.as_secs())?
            }
            Phase::Open => write!(f, "connected to {host}")?,
            Phase::Left => write!(f, "the process on {host} has finalized")?,
            Phase::Lost(cause) => write!(f, "{cause}")?,
        }
        for (bytes, state) in [(self.unsent, "unsent"), (self.unacknowledged, "unacknowledged")] {
            if bytes > 0 {
                write!(f, "; {bytes} bytes {state}")?;
            }
        }
        self.silence.map_or(Ok(()), |time| write!(f, "; {host} has been silent for {} s", time.as_secs()))
    }
}
