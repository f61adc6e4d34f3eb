//! Memory that an adapter reads and writes for a peer, with no help from its owner.
//!
//! All of it is optional: whatever is refused here, the engine does with packets.

use std::sync::Arc;

use candor_datatype::Buffer;

use crate::Peer;

/// How many adapters of one process can reach the same memory.
pub const MOST_RAILS: usize = 4;

/// A byte of another process's memory, and the right to use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteAddress {
    pub(crate) address: u64,
    /// One for each of its owner's rails.
    pub(crate) keys: [u32; MOST_RAILS],
}

impl RemoteAddress {
    /// The byte that lies `offset` further on.
    #[must_use]
    pub fn plus(self, offset: usize) -> Self {
        Self { address: self.address + offset as u64, ..self }
    }

    /// Whether a `u64` may start here.
    pub fn is_aligned(self) -> bool {
        self.address.is_multiple_of(8)
    }

    /// Its form in a packet.
    pub fn words(self) -> [u64; 3] {
        let [a, b, c, d] = self.keys.map(u64::from);
        [self.address, b << 32 | a, d << 32 | c]
    }

    /// Undoes [`RemoteAddress::words`].
    pub fn from_words([address, low, high]: [u64; 3]) -> Self {
        Self { address, keys: [low, low >> 32, high, high >> 32].map(|key| key as u32) }
    }
}

/// What peers may do with exposed memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rights {
    /// Read it, for the time of one message.
    Read,
    /// Any [`Operation`], for the life of a window.
    All,
}

/// Memory that peers can reach for as long as this lives.
pub struct Exposure {
    pub(crate) start: RemoteAddress,
    /// Whether the adapters do atomic operations on it.
    pub has_atomics: bool,
    pub(crate) loan: Arc<dyn Loan>,
}

impl Exposure {
    /// Its first byte, to be told to `peer` and no other.
    pub fn start_for(&self, peer: Peer) -> RemoteAddress {
        self.loan.note_borrower(peer);
        self.start
    }
}

/// What keeps exposed memory within reach.
pub(crate) trait Loan: Send + Sync {
    fn note_borrower(&self, _peer: Peer) {}
}

/// What an adapter does to a peer's memory.
///
/// An atomic one acts on an aligned `u64`, and gives what that held unless the local buffer is empty. Those of one
/// process take effect in order. They are not atomic with anything that a CPU or another adapter does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Fills the local buffer.
    Read,
    /// Stores the local buffer.
    Write,
    /// Adds this, atomically.
    FetchAdd(u64),
    /// Replaces a value, atomically.
    CompareSwap {
        /// What must be there.
        expected: u64,
        /// What then takes its place.
        new: u64,
    },
}

impl Operation {
    /// Whether it is one of the atomic ones.
    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }
}

/// The caller's name for an operation, which [`Receiver::finished`](crate::Receiver::finished) gives back.
pub type Ticket = usize;

/// When the local buffer of an operation that has started can be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// At once, since what is written has been copied.
    Now,
    /// When the operation has finished.
    Later,
}

/// A transport's access to its peers' memory. Its packets have room for at least 64 bytes.
pub trait RemoteMemory {
    /// Opens `memory` to peers, unless it is scattered, cannot be registered, or is not worth that.
    fn expose(&mut self, memory: &Buffer, rights: Rights) -> Option<Exposure>;

    /// Starts an operation, unless that is refused for like reasons. It has no order with packets.
    ///
    /// Once it has finished, it has taken effect in both memories.
    fn start(
        &mut self,
        peer: Peer,
        operation: Operation,
        local: &Buffer,
        remote: RemoteAddress,
        ticket: Ticket,
    ) -> Option<Reuse>;
}
