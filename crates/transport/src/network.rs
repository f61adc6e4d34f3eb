//! The way to other hosts: adapters where both ends have them, and TCP for every other peer.

use std::io;

use candor_datatype::Buffer;

use crate::tcp::{self, Tcp};
use crate::verbs::{Verbs, Way};
use crate::{Appetite, Blocked, Failure, Header, Peer, Receiver};

/// While TCP has nothing under way, it is asked in one poll of so many. A poll of an adapter is no system call.
const TCP_STRIDE: u32 = 256;

/// How far a process is with leaving.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Staying,
    /// A goodbye over TCP says that all has arrived, so it waits for the adapters.
    Draining,
    Parted,
}

/// TCP, and verbs on top of it.
pub struct Network {
    verbs: Option<Box<Verbs>>,
    tcp: Tcp,
    /// That of the packet which is reserved.
    way: Way,
    /// Whether any of the engine's packets have gone over TCP, either way.
    is_tcp_busy: bool,
    polls: u32,
    stage: Stage,
}

impl Network {
    /// Adds the adapters' descriptors to those of `tcp`, which then stands for all.
    pub fn new(tcp: Tcp, verbs: Option<Verbs>) -> io::Result<Self> {
        verbs
            .iter()
            .try_for_each(|verbs| verbs.sources(|file, number| tcp.watch_for_tenant(file, number)))?;
        Ok(Self {
            verbs: verbs.map(Box::new),
            tcp,
            way: Way::Tcp,
            is_tcp_busy: false,
            polls: 0,
            stage: Stage::Staying,
        })
    }

    /// The part that reaches every process.
    pub fn tcp(&self) -> &Tcp {
        &self.tcp
    }

    /// The part that reaches every process.
    pub fn tcp_mut(&mut self) -> &mut Tcp {
        &mut self.tcp
    }

    /// The adapters, if this process uses any.
    pub fn verbs(&self) -> Option<&Verbs> {
        self.verbs.as_deref()
    }

    /// The adapters, if this process uses any.
    pub fn verbs_mut(&mut self) -> Option<&mut Verbs> {
        self.verbs.as_deref_mut()
    }

    #[inline]
    pub(crate) fn max_payload(&self, peer: Peer) -> usize {
        self.verbs().and_then(|verbs| verbs.max_payload(peer)).unwrap_or(tcp::MAX_PAYLOAD)
    }

    #[inline]
    fn admit(&mut self, peer: Peer, len: usize) -> Result<(), Blocked> {
        let Some(verbs) = &mut self.verbs else { return Ok(()) };
        let admitted = verbs.admit(peer, len);
        relay(verbs, &mut self.tcp);
        self.way = admitted?;
        self.is_tcp_busy |= matches!(self.way, Way::Tcp);
        Ok(())
    }

    /// Gives the room for a packet's payload. [`Network::commit`] must follow.
    #[inline]
    pub(crate) fn reserve(&mut self, peer: Peer, header: Header, len: usize) -> Result<&mut [u8], Blocked> {
        self.admit(peer, len)?;
        match (self.way, &mut self.verbs) {
            (Way::Tcp, _) | (_, None) => self.tcp.reserve(peer, header, len),
            (way, Some(verbs)) => Ok(verbs.reserve(way, header, len)),
        }
    }

    #[inline]
    pub(crate) fn commit(&mut self, peer: Peer) {
        match (self.way, &mut self.verbs) {
            (Way::Tcp, _) | (_, None) => self.tcp.commit(peer),
            (way, Some(verbs)) => {
                if verbs.commit(way) {
                    self.tcp.note_tenant_batch();
                }
                relay(verbs, &mut self.tcp);
            }
        }
    }

    pub(crate) fn send_from(
        &mut self,
        peer: Peer,
        header: Header,
        data: &Buffer,
        offset: usize,
        len: usize,
    ) -> Result<(), Blocked> {
        self.admit(peer, len)?;
        match (self.way, &mut self.verbs) {
            (Way::Tcp, _) | (_, None) => return self.tcp.send_from(peer, header, data, offset, len),
            (way, Some(verbs)) => data.read(offset, verbs.reserve(way, header, len)),
        }
        self.commit(peer);
        Ok(())
    }

    /// Sends every batch.
    pub(crate) fn flush(&mut self) {
        self.verbs.iter_mut().for_each(|verbs| verbs.flush());
        self.tcp.flush();
    }

    /// Whether a poll is due, as far as is known without one.
    #[inline(always)]
    pub(crate) fn is_pressing(&self) -> bool {
        self.tcp.is_pressing() || self.verbs().is_some_and(Verbs::has_batches)
    }

    /// Whether a poll is worth its cost.
    pub(crate) fn is_ready(&self) -> bool {
        self.verbs.is_some() || self.tcp.is_ready()
    }

    /// Sends the batches, does what can be done, and says whether anything moved.
    pub(crate) fn poll(&mut self, receiver: &mut dyn Receiver) -> bool {
        let mut moved = self.stage == Stage::Draining && self.part();
        let (Some(verbs), tcp) = (&mut self.verbs, &mut self.tcp) else { return self.tcp.poll(receiver) };
        if verbs.has_batches() {
            tcp.flush();
        }
        verbs.flush();
        moved |= verbs.poll(receiver);
        self.polls = self.polls.wrapping_add(1);
        let is_resting = tcp.take_rest();
        let is_tcp_due = self.is_tcp_busy || tcp.is_pressing() || self.polls.is_multiple_of(TCP_STRIDE);
        let awaits_notes = verbs.is_connecting() || verbs.has_failures() || self.stage != Stage::Staying;
        if is_resting || is_tcp_due || awaits_notes {
            let mut sorter = Sorter { verbs, receiver, has_packets: false };
            moved |= tcp.poll(&mut sorter);
            self.is_tcp_busy |= sorter.has_packets;
            if !self.is_tcp_busy {
                tcp.expect_nobody();
            }
            moved |= verbs.attend(tcp.take_ready_tenants(), is_resting, receiver);
            while let Some((peer, loss)) = tcp.take_ended() {
                verbs.note_end(peer, loss);
                moved = true;
            }
        }
        verbs.advance_remote(receiver);
        while let Some(peer) = verbs.take_departed() {
            tcp.forget_peer(peer);
            moved = true;
        }
        relay(verbs, tcp);
        // The last goodbye ends a wait, whatever let it go.
        moved || self.has_left()
    }

    pub(crate) fn take_failure(&mut self) -> Option<Failure> {
        self.tcp.take_failure().or_else(|| self.verbs.as_mut()?.take_failure())
    }

    pub(crate) fn traffic(&self) -> (u64, u64) {
        let (tcp, verbs) = (self.tcp.traffic(), self.verbs().map_or((0, 0), Verbs::traffic));
        (tcp.0 + verbs.0, tcp.1 + verbs.1)
    }

    /// How things stand with each peer whose link holds something up, for the report of a hang.
    pub fn hindrances(&self) -> impl Iterator<Item = (Peer, String)> {
        let tcp =
            self.tcp.link_states().filter(|link| !link.is_clear()).map(|link| (link.peer, link.to_string()));
        tcp.chain(self.verbs().into_iter().flat_map(Verbs::hindrances))
    }

    /// Whether all that was sent is with the kernel, or with the peer. If not, poll and ask again.
    pub fn drain(&mut self) -> bool {
        // A poll would send the batches too, but not count that as a reason to ask again.
        self.flush();
        let is_drained = self.verbs.as_mut().is_none_or(|verbs| {
            let is_drained = verbs.drain();
            relay(verbs, &mut self.tcp);
            is_drained
        });
        is_drained && self.tcp.is_drained()
    }

    /// Tells every peer that this process is done. Poll until [`Network::has_left`].
    pub fn leave(&mut self) {
        self.stage = Stage::Draining;
        self.part();
    }

    /// Says goodbye if the adapters have delivered everything, and whether it did.
    fn part(&mut self) -> bool {
        if let Some(verbs) = &mut self.verbs {
            if !verbs.drain() {
                return false;
            }
            verbs.leave();
        }
        self.stage = Stage::Parted;
        self.tcp.leave();
        true
    }

    /// Whether nothing can be lost by exiting.
    pub fn has_left(&self) -> bool {
        self.stage == Stage::Parted && self.tcp.has_left() && self.verbs().is_none_or(Verbs::has_left)
    }
}

#[inline(always)]
fn relay(verbs: &mut Verbs, tcp: &mut Tcp) {
    if verbs.has_letters() {
        verbs.take_letters().for_each(|(peer, letter)| tcp.send_for_tenant(peer, &letter));
    }
}

/// Parts the notes that come over TCP from the engine's packets.
struct Sorter<'a> {
    verbs: &'a mut Verbs,
    receiver: &'a mut dyn Receiver,
    has_packets: bool,
}

impl Receiver for Sorter<'_> {
    fn receive(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Appetite {
        if header == tcp::FOR_TENANT {
            self.verbs.hear(peer, payload, self.receiver);
            return Appetite::More;
        }
        self.has_packets = true;
        self.receiver.receive(peer, header, payload)
    }

    fn room_for(&mut self, header: Header, len: usize) -> Option<Buffer> {
        (header != tcp::FOR_TENANT).then(|| self.receiver.room_for(header, len))?
    }
}
