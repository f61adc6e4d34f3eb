//! What the adapter is doing for this process, in other processes' memory.

use candor_datatype::Buffer;
use candor_transport::remote::{Operation, RemoteAddress, Reuse, Ticket};
use candor_transport::{Peer, Transport};

use crate::Engine;
use crate::engine::Core;
use crate::p2p::Pull;
use crate::window::Offloaded;

/// The reason for an operation that is under way.
pub(crate) enum Errand {
    Message(Peer, Pull),
    Access(Peer, Offloaded),
}

impl<T: Transport> Engine<T> {
    /// Hands an operation to the adapter, unless it refuses.
    pub(crate) fn start_errand(
        &mut self,
        errand: Errand,
        operation: Operation,
        local: &Buffer,
        remote: RemoteAddress,
    ) -> Option<Reuse> {
        let (Errand::Message(peer, _) | Errand::Access(peer, _)) = errand;
        let entry = self.core.errands.vacant_entry();
        let reuse = self.transport.remote_memory(peer)?.start(peer, operation, local, remote, entry.key())?;
        entry.insert(errand);
        Some(reuse)
    }
}

impl Core {
    pub(crate) fn finish_errand(&mut self, ticket: Ticket) {
        match self.errands.remove(ticket) {
            Errand::Message(peer, pull) => self.finish_pull(peer, pull),
            Errand::Access(peer, access) => self.finish_offloaded(peer, access),
        }
    }
}
