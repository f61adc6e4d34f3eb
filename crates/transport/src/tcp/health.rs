//! How links end: by a goodbye, a break or a long silence.
//!
//! Silence is judged by what the kernels tell each other. So a peer that is stopped, or slow to read, is never
//! taken for a lost host, and the time that this process is suspended does no harm.

use std::time::{Duration, Instant};

use rustix::io::Errno;

use super::Tcp;
use super::frame::Note;
use super::link::{Link, LinkState, Phase, Wire};
use super::socket::{self, in_words};
use super::writer::Writer;
use crate::{Failure, Peer};

/// How long a failure is held back. If the peer has died, the launcher knows why, and should speak first.
pub(crate) const GRACE: Duration = Duration::from_secs(2);

/// How often a process that is leaving looks whether its last bytes are acknowledged, which raises no event.
const LEAVING_STEP: Duration = Duration::from_millis(5);

impl Tcp {
    /// How things stand with `peer`, if anything was ever sent either way.
    pub fn link_state(&self, peer: Peer) -> Option<LinkState> {
        let link = self.links.get(&peer)?;
        let phase = match &link.wire {
            Wire::Connecting => {
                self.setup.attempts(peer).map(|(time, tried)| Phase::Connecting(time, tried))?
            }
            Wire::Open(_) => Phase::Open,
            Wire::Left => Phase::Left,
            Wire::Lost(cause) => Phase::Lost(cause.clone()),
        };
        let candor_os::net::Delivery { unacknowledged, silence } = link.delivery();
        Some(LinkState {
            peer,
            host: link.host.clone(),
            phase,
            unsent: link.writer.unsent(),
            unacknowledged,
            silence,
        })
    }

    /// The state of every link, in no order.
    pub fn link_states(&self) -> impl Iterator<Item = LinkState> {
        self.links.keys().filter_map(|&peer| self.link_state(peer))
    }

    pub(crate) fn traffic(&self) -> (u64, u64) {
        let counts = |link: &&Link| {
            link.peer < self.setup.me.size && !matches!(link.wire, Wire::Left) && !self.is_leaving
        };
        let links = self.links.values().filter(counts);
        links
            .fold((0, 0), |(sent, received), link| (sent + link.packets_sent, received + link.reader.packets))
    }

    /// Whether the kernel has all that was sent. A link that was lost with bytes unsent never drains.
    pub fn is_drained(&self) -> bool {
        self.links.values().all(|link| link.writer.unsent() == 0)
    }

    /// Tells every peer that this process is done. Poll until [`Tcp::has_left`].
    pub fn leave(&mut self) {
        self.is_leaving = true;
        for peer in self.peers(|link| matches!(link.wire, Wire::Open(_))) {
            self.send_note(peer, Note::Goodbye);
        }
        self.check_later();
    }

    /// Whether all that was sent has reached its host.
    ///
    /// Closing sooner could lose it: a socket that is closed while packets still arrive drops what it has queued.
    pub fn has_left(&self) -> bool {
        self.links.values().all(|link| link.writer.unsent() == 0 && !link.is_watched)
    }

    pub(crate) fn take_failure(&mut self) -> Option<Failure> {
        self.failures.pop_front_if(|(due, _)| *due <= Instant::now()).map(|(_, failure)| failure)
    }

    pub(super) fn accept(&mut self, listener: usize) {
        if let Err(errno) = self.setup.accept(listener)
            && self.failures.is_empty()
        {
            let cause =
                format!("on {} it cannot accept a connection: {}", self.setup.me.host, in_words(errno));
            self.failures.push_back((Instant::now(), Failure { peer: self.setup.me.name.rank, cause }));
        }
    }

    /// Sets the time of the next check of the links.
    pub(super) fn check_later(&mut self) {
        let time = Instant::now() + if self.is_leaving { LEAVING_STEP } else { self.timeout.step() };
        self.next_check = Some(time);
        self.wake_at(time);
    }

    /// Does what is due, and says whether that may end a wait.
    pub(super) fn tick(&mut self) -> bool {
        let now = Instant::now();
        self.timer.silence();
        self.timer_due = None;
        self.setup.tick(now);
        if self.next_check.take_if(|due| *due <= now).is_some() && self.check_links() {
            self.check_later();
        }
        self.next_check.into_iter().for_each(|due| self.wake_at(due));
        self.is_leaving && self.has_left()
    }

    /// Ends the links whose hosts are lost, and says whether any other still has bytes on their way.
    fn check_links(&mut self) -> bool {
        let mut any = false;
        for peer in self.peers(|link| link.is_watched && matches!(link.wire, Wire::Open(_))) {
            let link = self.links.get_mut(&peer).expect("it was listed");
            let delivery = link.delivery();
            link.is_watched = delivery.unacknowledged > 0;
            any |= link.is_watched;
            if delivery.silence.is_some_and(|silence| silence >= self.timeout.0) {
                self.note_end(peer, Err(Errno::TIMEDOUT));
            }
        }
        any
    }

    pub(super) fn peers(&self, filter: impl Fn(&Link) -> bool) -> Vec<Peer> {
        self.links.values().filter(|link| filter(link)).map(|link| link.peer).collect()
    }

    /// Judges a connection that ended with no goodbye.
    pub(super) fn note_end(&mut self, peer: Peer, end: Result<(), Errno>) {
        let link = &self.links[&peer];
        let Wire::Open(socket) = &link.wire else { return };
        let cause = match link.write_error.or(end.err()) {
            None | Some(Errno::PIPE | Errno::CONNRESET) if self.is_leaving => {
                return self.end_link(peer, Wire::Left);
            }
            None | Some(Errno::PIPE) => "the process there ended without finalizing MPI".to_owned(),
            Some(Errno::CONNRESET) => "the connection was reset; the process there may have ended".to_owned(),
            Some(errno @ (Errno::TIMEDOUT | Errno::HOSTUNREACH | Errno::NETUNREACH)) => {
                let (address, seconds) = (socket::other_end(socket), self.timeout.0.as_secs());
                let host = address.map_or(link.host.clone(), |address| address.ip().to_string());
                format!(
                    "{host} has not answered for {seconds} s, which is CANDOR_TCP_TIMEOUT ({})",
                    in_words(errno)
                )
            }
            Some(errno) => in_words(errno),
        };
        self.lose(peer, &cause);
    }

    pub(super) fn lose(&mut self, peer: Peer, cause: &str) {
        let link = &self.links[&peer];
        let cause = format!("from {} to {}, {cause}", self.setup.me.host, link.host);
        if !link.is_forgotten {
            self.failures.push_back((Instant::now() + GRACE, Failure { peer, cause: cause.clone() }));
        }
        self.end_link(peer, Wire::Lost(cause));
    }

    pub(super) fn end_link(&mut self, peer: Peer, end: Wire) {
        let link = self.links.get_mut(&peer).expect("the peer has a link");
        match end {
            Wire::Left => (link.writer, link.is_watched) = (Writer::default(), false),
            // A process that is leaving must stay to report what may not have arrived.
            _ => link.is_watched &= self.is_leaving,
        }
        if let Wire::Open(socket) = std::mem::replace(&mut link.wire, end) {
            self.signals.poller.close(socket);
        }
        if link.is_forgotten {
            self.dismiss(peer);
        }
        self.note_ended(peer);
    }
}
