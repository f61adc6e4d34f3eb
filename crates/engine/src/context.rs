//! Contexts, which keep the messages of communicators apart.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::Process;

/// Names a communicator everywhere: who made the name, and a number that they never use again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context {
    pub(crate) creator: u64,
    pub(crate) number: u64,
}

/// A hidden communicator that belongs to another, whose context tells its own.
#[derive(Clone, Copy)]
pub(crate) enum Companion {
    /// The two groups of an intercommunicator.
    Both = 1,
    /// Where the two ends of partitioned transfers find each other.
    Desk = 2,
}

/// The low bits of a number are left to companions.
const COMPANION_BITS: u32 = 2;
/// Marks the number of a context that comes from a name. Packets have no room for the bit above it.
const NAMED: u64 = 1 << 62;

impl Context {
    /// The length of an encoded context.
    pub const BYTES: usize = 16;
    /// Held by a communicator whose members have not yet agreed on one.
    pub(crate) const PENDING: Self = Self { creator: u64::MAX, number: 0 };

    pub(crate) fn new(creator: Process, count: u64) -> Self {
        Self {
            creator: u64::from(creator.job) << 32 | u64::from(creator.rank),
            number: count << COMPANION_BITS,
        }
    }

    /// The context that every process finds for `name`, with no word to the others.
    pub(crate) fn named(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let creator = hasher.finish();
        creator.hash(&mut hasher);
        Self { creator, number: NAMED | (hasher.finish() % NAMED) }
    }

    /// Whether a later communicator may have it again.
    pub(crate) fn is_named(self) -> bool {
        self.number & NAMED != 0
    }

    pub(crate) fn of(self, companion: Companion) -> Self {
        Self { number: self.number | companion as u64, ..self }
    }

    /// The form in which it travels.
    pub fn encode(self) -> [u8; Self::BYTES] {
        (u128::from(self.creator) << 64 | u128::from(self.number)).to_le_bytes()
    }

    /// The inverse of [`Context::encode`].
    pub fn decode(bytes: [u8; Self::BYTES]) -> Self {
        let bits = u128::from_le_bytes(bytes);
        Self { creator: (bits >> 64) as u64, number: bits as u64 }
    }
}
