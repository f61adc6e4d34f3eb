//! Point-to-point messages.
//!
//! A short message is one packet. A longer one is announced, and its fragments follow at once (eager) or
//! when a receive has accepted it (rendezvous), unless the receiver can read it instead.
//! A receiver that holds too much unexpected payload pauses its senders,
//! who then announce everything and keep the data.

mod buffered;
mod fetch;
mod inbox;
mod outbox;
mod outgoing;
mod packet;
mod partitioned;
mod persistent;
mod pull;
mod receive;
mod send;

pub use buffered::Account;
pub(crate) use inbox::{Inbox, MessageId};
pub(crate) use outbox::Outbox;
pub use outbox::SHORT_PAYLOAD;
pub(crate) use outgoing::{SendId, fragment_len};
pub(crate) use packet::garbled;
#[cfg(test)]
pub(crate) use packet::tests::mutant_packets;
pub use partitioned::Partitioning;
pub(crate) use partitioned::{PartitionedId, Partitions};
pub use persistent::Persistent;
pub(crate) use pull::Pull;
pub use receive::Claimed;
pub(crate) use send::Address;
pub use send::Mode;

use candor_transport::Peer;
use rustc_hash::FxHashMap;

/// Takes one from a peer's count, and forgets the peer at zero.
fn count_down(counts: &mut FxHashMap<Peer, usize>, peer: Peer) {
    let count = counts.get_mut(&peer).expect("the peer was counted");
    *count -= 1;
    if *count == 0 {
        counts.remove(&peer);
    }
}
