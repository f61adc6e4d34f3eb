//! Moves packets between processes. Matching, protocols and flow control are the engine's, above this.

mod counters;
mod fabric;
mod neighbours;
mod network;
pub mod remote;
pub mod shm;
pub mod sim;
pub mod tcp;
pub mod verbs;

use std::fmt;

use candor_datatype::{Buffer, Stores};
pub use fabric::Fabric;
pub use neighbours::Neighbours;
pub use network::Network;
use remote::{RemoteAddress, RemoteMemory, Ticket};
use shm::Slots;

/// A process's place in the table of peers.
pub type Peer = u32;

/// Payload of up to this many bytes travels in the same cache line as its header.
pub const INLINE_BYTES: usize = 32;

/// The fixed part of a packet. A transport carries it and never reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What the words mean. The value 255 is kept for transports' own packets.
    pub kind: u8,
    /// The fields.
    pub words: [u64; 3],
}

/// Why a packet cannot go now. The caller keeps it and tries again after polling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocked {
    /// The receiver has not made room.
    Full,
    /// The path to the peer is being set up.
    Connecting,
    /// The path is gone; [`Transport::take_failure`] says why.
    Lost,
}

/// What the receiver of a packet wants next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appetite {
    /// More from this sender, if there is more.
    More,
    /// Nothing until the next poll: a later packet may find its receive posted by then.
    Enough,
}

/// Takes the packets that a transport has for it.
pub trait Receiver {
    /// Borrows a packet.
    fn receive(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Appetite;

    /// Where the `len` bytes of a packet that has begun to arrive belong, if that is known.
    ///
    /// The transport may put them there itself. It then lends that very memory as the payload.
    fn room_for(&mut self, header: Header, len: usize) -> Option<Buffer>;

    /// Learns that an operation on a peer's memory has finished. Only one that starts them is told.
    fn finished(&mut self, _ticket: Ticket) {}
}

/// A peer that can no longer be reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Who.
    pub peer: Peer,
    /// Why, in words.
    pub cause: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rank {} cannot be reached: {}", self.peer, self.cause)
    }
}

/// Reliable packets, in order between each pair of processes. No method blocks.
pub trait Transport {
    /// The longest payload that a packet to `peer` may have: at least [`INLINE_BYTES`].
    fn max_payload(&self, peer: Peer) -> usize;

    /// Below what length cutting data for `peer` costs more than the receiver gains by starting sooner.
    fn shortest_piece(&self, peer: Peer) -> usize {
        self.max_payload(peer)
    }

    /// Whether `peer` takes much longer to read a piece than it takes to write, so that pieces may double.
    fn outruns(&self, _peer: Peer) -> bool {
        false
    }

    /// Reserves a packet of `len` bytes, lets `fill` write them in place, and commits it.
    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), Blocked>;

    /// [`Transport::send`] for a long payload, where `fill` is told which stores suit the way to `peer`.
    fn send_bulk(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(Stores, &mut [u8]),
    ) -> Result<(), Blocked> {
        self.send(peer, header, len, |payload| fill(Stores::Cached, payload))
    }

    /// Sends `len` bytes of `data`, from `offset` on. They are not needed once this returns.
    #[inline(always)]
    fn send_from(
        &mut self,
        peer: Peer,
        header: Header,
        data: &Buffer,
        offset: usize,
        len: usize,
    ) -> Result<(), Blocked> {
        self.send_bulk(peer, header, len, |stores, payload| data.read_with(stores, offset, payload))
    }

    /// Says that nobody waits for the next packet to `peer` before another follows it.
    fn expect_more(&mut self, _peer: Peer) {}

    /// Notes that no blocked packet is waiting to be tried again.
    fn caught_up(&mut self) {}

    /// Lends a bounded number of arrived packets to `receive`, and says whether there was any.
    fn poll(&mut self, receive: impl FnMut(Peer, Header, &[u8]) -> Appetite) -> bool;

    /// [`Transport::poll`] for a receiver that can save a network the copying of long payloads.
    #[inline(always)]
    fn poll_into(&mut self, receiver: &mut impl Receiver) -> bool {
        self.poll(
            #[inline(always)]
            |peer, header, payload| receiver.receive(peer, header, payload),
        )
    }

    /// Whether a packet has arrived, for a transport that can tell more cheaply than by polling.
    ///
    /// If so, the caller may soon answer the peer that it `expected`.
    fn has_arrivals(&self, _expected: Option<Peer>) -> bool {
        true
    }

    /// Offers the next packet to `take` if only one sender has any, and consumes it if that gives a result.
    ///
    /// This is a short cut that a transport need not have.
    fn take_lone<R>(&mut self, _take: impl FnOnce(Header, &[u8]) -> Option<R>) -> Option<R> {
        None
    }

    /// The way into the memory of `peer`, if there is one now. [`Transport::poll_into`] tells what has finished.
    #[inline(always)]
    fn remote_memory(&mut self, _peer: Peer) -> Option<&mut dyn RemoteMemory> {
        None
    }

    /// Tells a `peer` that shares memory where it may [fetch](Transport::fetch) `data`, if it can.
    fn lend(&mut self, _peer: Peer, _data: &Buffer) -> Option<RemoteAddress> {
        None
    }

    /// Fills `room` from what `peer` has lent, unless that has polled since, and says whether it did.
    fn fetch(&mut self, _peer: Peer, _source: RemoteAddress, _room: &Buffer) -> bool {
        false
    }

    /// A failure that has not been reported yet.
    fn take_failure(&mut self) -> Option<Failure>;

    /// How many packets this process has sent to, and received from, the ranks of its job that have not left.
    ///
    /// Paths on which nothing is ever in flight are left out. So none is in flight if the job's sums are equal.
    fn traffic(&self) -> (u64, u64) {
        (0, 0)
    }

    /// A number that the peers of this job have in common if, and only if, they are on one host.
    fn host(&self, _peer: Peer) -> u32 {
        0
    }

    /// Whether packets to `peer` go through shared memory. Peers for which this holds share it with each other.
    fn shares_memory(&self, _peer: Peer) -> bool {
        false
    }

    /// The pool of slots for collectives, if `members` all share memory with this process.
    fn slots(&mut self, members: impl Iterator<Item = Peer>) -> Option<&mut Slots>;
}
