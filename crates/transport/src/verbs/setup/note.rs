//! What the transports of two ranks tell each other.

use candor_ibverbs::Remote;
use serde::{Deserialize, Serialize};

/// A [`Remote`] in a note.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place(u64, u32);

impl From<Remote> for Place {
    fn from(Remote { address, key }: Remote) -> Self {
        Self(address, key)
    }
}

impl From<Place> for Remote {
    fn from(Place(address, key): Place) -> Self {
        Self { address, key }
    }
}

/// One end of a lane that is being made.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Plug {
    /// The number of its queue pair, unless rdma_cm will tell that.
    pub pair: Option<u32>,
    pub pad: Place,
    /// The leader's choice, which the other follows.
    pub mtu: u16,
}

/// For each path, this end or why it has none.
pub type Plugs = Vec<Result<Plug, String>>;

/// What the transports of two ranks tell each other over TCP. What is urgent does not heed the bound on connections.
#[derive(Serialize, Deserialize)]
pub enum Note {
    Invitation {
        is_urgent: bool,
    },
    Offer {
        is_urgent: bool,
        round: u32,
        choice: usize,
        plugs: Plugs,
    },
    Answer(Plugs),
    /// The call on this path has been accepted. Soft-iWARP overlooks what arrives while it is still at that.
    Accepted(usize),
    /// The sender's rail and the receiver's do not reach each other, for this cause.
    DeadEnd((usize, usize), String),
    /// The paths that work.
    Verdict(Vec<usize>),
    Opened,
    /// Why the adapters cannot serve, or nothing if the sender is only at its bound.
    Refusal(Option<String>),
    /// The sender has a ring here for the receiver's messages.
    Ring(Place),
    Datagram(Vec<u8>),
    /// The sender will withdraw keys, once no repetition of a read that has completed can reach it.
    Withdrawal,
    /// None can.
    Clearance,
}
