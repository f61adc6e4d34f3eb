//! Messages that the receiver's adapter reads straight out of the sender's buffer.

use candor_transport::remote::{Operation, RemoteAddress};
use candor_transport::{Peer, Transport};

use super::SendId;
use super::packet::Packet;
use crate::engine::Core;
use crate::errand::Errand;
use crate::{Counter, Engine, Key};

/// A receive that has matched a message whose sender has exposed its data.
#[derive(Clone, Copy)]
pub(crate) struct Pull {
    pub(super) send: SendId,
    pub(super) receive: Key,
    pub(super) source: RemoteAddress,
}

impl<T: Transport> Engine<T> {
    /// Starts to read the message, or else asks for it in packets.
    pub(super) fn start_pull(&mut self, peer: Peer, pull @ Pull { send, receive, source }: Pull) {
        let request = &self.core.requests[receive];
        let wanted = request.status.len;
        let room = request.data.slice(0, wanted);
        match self.start_errand(Errand::Message(peer, pull), Operation::Read, &room, source) {
            Some(_) => self.core.counters.count(Counter::ZeroCopyReceive),
            None => {
                self.core.counters.count(Counter::ZeroCopyDeclined);
                self.core.outbox.push_control(peer, Packet::Accept { send, receive, start: 0, wanted });
            }
        }
    }
}

impl Core {
    pub(crate) fn finish_pull(&mut self, peer: Peer, Pull { send, receive, .. }: Pull) {
        self.outbox.push_control(peer, Packet::Accept { send, receive, start: 0, wanted: 0 });
        self.finish_accepted(peer, receive);
    }
}
