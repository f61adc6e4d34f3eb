//! Messages that the receiver reads out of a process of its host, for as long as that stays outside MPI.
//!
//! Two cores that copy through a ring are quicker than the kernel on one. So once the sender has polled, or if the
//! kernel refuses, the receiver asks for the rest in packets. Either way the sender hears once, when no read is left.

use candor_transport::{Peer, Transport};

use super::Pull;
use super::packet::Packet;
use crate::{Counter, Engine};

/// Pieces start short, since the sender may be just about to wait, and double.
const SHORTEST_PIECE: usize = 32 << 10;
const LONGEST_PIECE: usize = 512 << 10;

pub(super) struct Fetch {
    pull: Pull,
    done: usize,
}

impl Fetch {
    pub fn new(pull: Pull) -> Self {
        Self { pull, done: 0 }
    }
}

impl<T: Transport> Engine<T> {
    /// Reads one more piece, and returns what is left to read.
    pub(super) fn fetch_piece(&mut self, peer: Peer, Fetch { pull, done }: Fetch) -> Option<Fetch> {
        let Pull { send, receive, source } = pull;
        let request = &self.core.requests[receive];
        let wanted = request.status.len;
        let room = request.data.slice(done, (done + SHORTEST_PIECE).min(LONGEST_PIECE).min(wanted - done));
        if !self.transport.fetch(peer, source.plus(done), &room) {
            self.core.outbox.push_control(peer, Packet::Accept { send, receive, start: done, wanted });
            return None;
        }
        self.core.counters.count(Counter::FetchedPiece);
        let done = done + room.len();
        if done == wanted {
            self.core.finish_pull(peer, pull);
        }
        (done < wanted).then_some(Fetch { pull, done })
    }
}
