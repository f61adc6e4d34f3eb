//! The transport of a real job: shared memory within a host, and a network for every other peer.
//!
//! A job that needs no network has none, and then pays one predictable branch for each call here.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use candor_datatype::{Buffer, Stores};
use candor_os::Doorbell;

use crate::remote::{RemoteAddress, RemoteMemory};
use crate::shm::{SharedMemory, Slots};
use crate::tcp::{Card, Lookout, Secret, Signals};
use crate::{Appetite, Blocked, Failure, Header, Neighbours, Network, Peer, Receiver, Transport};

/// How many polls in a row may leave the network out, because shared memory had packets.
const MOST_SKIPPED: u8 = 8;

/// Shared memory and the network together.
///
/// Shared memory counts in places, which number the ranks of the host. All else counts in peers.
pub struct Fabric {
    memory: SharedMemory,
    neighbours: Neighbours,
    network: Option<Box<Network>>,
    skipped: u8,
    doorbell: Arc<Doorbell>,
    signals: Arc<OnceLock<Arc<Signals>>>,
}

impl Fabric {
    /// A fabric with no network yet. `doorbell` is the one that `memory` was given.
    pub fn new(memory: SharedMemory, neighbours: Neighbours, doorbell: Arc<Doorbell>) -> Self {
        Self { memory, neighbours, network: None, skipped: 0, doorbell, signals: Arc::default() }
    }

    /// Adds the network. From now on it too ends a sleep on the doorbell, and calls the service thread.
    pub fn attach(&mut self, network: Network) -> io::Result<()> {
        self.doorbell.ring_for(network.tcp().as_fd().try_clone_to_owned()?);
        assert!(self.signals.set(network.tcp().signals()).is_ok(), "a fabric has one network");
        self.network = Some(Box::new(network));
        // Threads that are asleep do not watch it yet.
        self.doorbell.ring(self.doorbell.address());
        self.memory.knock(self.neighbours.own_place());
        Ok(())
    }

    /// The network, if there is one.
    #[inline(always)]
    pub fn network(&self) -> Option<&Network> {
        self.network.as_deref()
    }

    /// The network, if there is one.
    #[inline(always)]
    pub fn network_mut(&mut self) -> Option<&mut Network> {
        self.network.as_deref_mut()
    }

    /// As [`crate::tcp::Tcp::add_peer`], for a fabric that has a network.
    pub fn add_peer(&mut self, peer: Peer, card: Card, secret: Secret) {
        self.neighbours.add_guest(peer, card.name.job, card.host.clone());
        self.network.as_mut().expect("the network has started").tcp_mut().add_peer(peer, card, secret);
    }

    /// The host's shared memory. Its ranks show their state there even if it carries none of their packets.
    #[inline(always)]
    pub fn memory(&self) -> &SharedMemory {
        &self.memory
    }

    /// Which peers are on this host.
    pub fn neighbours(&self) -> &Neighbours {
        &self.neighbours
    }

    /// What the service thread sleeps on.
    pub fn lookout(&self) -> Lookout {
        Lookout::new(self.signals.clone())
    }

    /// Sends the packets that wait for company. Every wait and test does so, even one that need not poll.
    #[inline(always)]
    pub fn flush(&mut self) {
        if let Some(network) = &mut self.network {
            network.flush();
        }
    }

    /// Whether the host's ranks outnumber the CPUs that they may use.
    #[inline(always)]
    pub fn is_crowded(&self) -> bool {
        self.memory.is_crowded()
    }

    /// As [`SharedMemory::announce_sleep`]. The next poll makes the network ready to wake a sleeper.
    pub fn announce_sleep(&self, watched: impl IntoIterator<Item = Peer>) {
        self.network.iter().for_each(|network| network.tcp().announce_rest());
        self.memory.announce_sleep(watched.into_iter().filter_map(|peer| self.neighbours.near(peer)));
    }

    /// As [`SharedMemory::knock`]. A service thread notices packets from the network by itself.
    pub fn knock(&self, peer: Peer) {
        self.neighbours.near(peer).into_iter().for_each(|place| self.memory.knock(place));
    }

    /// As [`SharedMemory::blocked_senders`].
    pub fn blocked_senders(&self) -> impl Iterator<Item = Peer> {
        self.memory.blocked_senders().map(|place| self.neighbours.peer(place))
    }

    /// As [`SharedMemory::declare_idle`].
    pub fn declare_idle(&mut self, period: Duration) {
        self.memory.declare_idle(period);
        if let Some(network) = self.network.as_mut().filter(|_| self.memory.all_idle()) {
            network.tcp_mut().declare_idle();
        }
    }

    /// Whether every rank is idle, on this host and on those of `peers`. The answer of another host takes time.
    pub fn all_idle(&mut self, peers: &[Peer]) -> bool {
        self.memory.all_idle()
            && self.network.as_mut().is_none_or(|network| network.tcp_mut().are_idle(peers))
    }

    fn far(&mut self) -> Result<&mut Network, Blocked> {
        self.network.as_deref_mut().ok_or(Blocked::Lost)
    }

    #[inline(never)]
    fn max_payload_far(&self, peer: Peer) -> usize {
        self.network().map_or(crate::tcp::MAX_PAYLOAD, |network| network.max_payload(peer))
    }

    /// The header comes in parts, since passing it whole would keep it in memory on the way to a ring too.
    #[inline(never)]
    fn reserve_far(
        &mut self,
        peer: Peer,
        kind: u8,
        (a, b): (u64, u64),
        c: u64,
        len: usize,
    ) -> Result<&mut [u8], Blocked> {
        self.far()?.reserve(peer, Header { kind, words: [a, b, c] }, len)
    }

    #[inline(never)]
    fn commit_far(&mut self, peer: Peer) -> Result<(), Blocked> {
        self.far().map(|network| network.commit(peer))
    }

    /// A system call takes as long as several packets through memory, so those are not held up by one each.
    #[inline(never)]
    fn poll_network(&mut self, memory_had_packets: bool, receiver: &mut dyn Receiver) -> bool {
        let Some(network) = &mut self.network else { return memory_had_packets };
        if memory_had_packets && self.skipped < MOST_SKIPPED && !network.is_pressing() {
            self.skipped += 1;
            return true;
        }
        self.skipped = 0;
        network.poll(receiver) || memory_had_packets
    }
}

/// A receiver that has no room to offer.
struct Borrower<F>(F);

impl<F: FnMut(Peer, Header, &[u8]) -> Appetite> Receiver for Borrower<F> {
    #[inline(always)]
    fn receive(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Appetite {
        self.0(peer, header, payload)
    }

    fn room_for(&mut self, _: Header, _: usize) -> Option<Buffer> {
        None
    }
}

impl Transport for Fabric {
    #[inline(always)]
    fn max_payload(&self, peer: Peer) -> usize {
        self.neighbours
            .near(peer)
            .map_or_else(|| self.max_payload_far(peer), |place| self.memory.max_payload(place))
    }

    #[inline]
    fn shortest_piece(&self, peer: Peer) -> usize {
        self.neighbours
            .near(peer)
            .map_or_else(|| self.max_payload_far(peer), |place| self.memory.shortest_piece(place))
    }

    #[inline]
    fn outruns(&self, peer: Peer) -> bool {
        self.neighbours.near(peer).is_some_and(|place| self.memory.outruns(place))
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), Blocked> {
        if let Some(place) = self.neighbours.near(peer) {
            return self.memory.send(place, header, len, fill);
        }
        let Header { kind, words: [a, b, c] } = header;
        fill(self.reserve_far(peer, kind, (a, b), c, len)?);
        self.commit_far(peer)
    }

    #[inline(always)]
    fn send_bulk(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(Stores, &mut [u8]),
    ) -> Result<(), Blocked> {
        if let Some(place) = self.neighbours.near(peer) {
            return self.memory.send_bulk(place, header, len, fill);
        }
        fill(Stores::Cached, self.far()?.reserve(peer, header, len)?);
        self.commit_far(peer)
    }

    #[inline(always)]
    fn send_from(
        &mut self,
        peer: Peer,
        header: Header,
        data: &Buffer,
        offset: usize,
        len: usize,
    ) -> Result<(), Blocked> {
        match self.neighbours.near(peer) {
            Some(place) => self.memory.send_from(place, header, data, offset, len),
            None => self.far()?.send_from(peer, header, data, offset, len),
        }
    }

    fn expect_more(&mut self, peer: Peer) {
        self.network.iter_mut().for_each(|network| network.tcp_mut().expect_more(peer));
    }

    fn caught_up(&mut self) {
        self.memory.caught_up();
    }

    #[inline(always)]
    fn poll(&mut self, receive: impl FnMut(Peer, Header, &[u8]) -> Appetite) -> bool {
        self.poll_into(&mut Borrower(receive))
    }

    #[inline(always)]
    fn poll_into(&mut self, receiver: &mut impl Receiver) -> bool {
        let neighbours = &self.neighbours;
        let any = self.memory.poll(
            #[inline(always)]
            |place, header, payload| receiver.receive(neighbours.peer(place), header, payload),
        );
        if self.network.is_none() { any } else { self.poll_network(any, receiver) }
    }

    #[inline(always)]
    fn has_arrivals(&self, expected: Option<Peer>) -> bool {
        let place = expected.map(|peer| self.neighbours.near(peer));
        self.memory.has_arrivals(place.flatten())
            || self.network.as_ref().is_some_and(|network| match place {
                Some(Some(_)) => network.is_pressing(),
                Some(None) => true,
                None => network.is_pressing() || network.is_ready(),
            })
    }

    #[inline(always)]
    fn take_lone<R>(&mut self, take: impl FnOnce(Header, &[u8]) -> Option<R>) -> Option<R> {
        if self.network.as_ref().is_some_and(|network| network.is_pressing()) {
            return None;
        }
        self.memory.take_lone(take)
    }

    #[inline]
    fn remote_memory(&mut self, peer: Peer) -> Option<&mut dyn RemoteMemory> {
        self.network.as_mut()?.verbs_mut()?.remote_memory(peer)
    }

    fn lend(&mut self, peer: Peer, data: &Buffer) -> Option<RemoteAddress> {
        self.memory.lend(self.neighbours.near(peer)?, data)
    }

    fn fetch(&mut self, peer: Peer, source: RemoteAddress, room: &Buffer) -> bool {
        self.neighbours.near(peer).is_some_and(|place| self.memory.fetch(place, source, room))
    }

    fn take_failure(&mut self) -> Option<Failure> {
        self.network.as_mut()?.take_failure()
    }

    fn traffic(&self) -> (u64, u64) {
        self.network().map_or((0, 0), Network::traffic)
    }

    fn host(&self, peer: Peer) -> u32 {
        self.neighbours.host(peer)
    }

    #[inline]
    fn shares_memory(&self, peer: Peer) -> bool {
        self.neighbours.near(peer).is_some()
    }

    fn slots(&mut self, mut members: impl Iterator<Item = Peer>) -> Option<&mut Slots> {
        let are_near = self.network.is_none() || members.all(|peer| self.shares_memory(peer));
        self.memory.slots(members).filter(|_| are_near)
    }
}
