//! What TCP does for a transport that stands on it: it carries its notes, watches its descriptors, and tells it
//! which peers have gone.

use std::io;
use std::os::fd::BorrowedFd;

use super::Tcp;
use super::link::Wire;
use super::poller::Source;
use crate::{Header, Peer};

/// The header of a tenant's packet, which arrives among the engine's.
pub(crate) const FOR_TENANT: Header = Header { kind: u8::MAX, words: [u64::MAX; 3] };

impl Tcp {
    /// A poll that finds `file` readable sets the bit of this number.
    pub(crate) fn watch_for_tenant(&self, file: BorrowedFd, number: u8) -> io::Result<()> {
        Ok(self.signals.poller.add(file, Source::Tenant(number))?)
    }

    pub(crate) fn take_ready_tenants(&mut self) -> u64 {
        std::mem::take(&mut self.ready_tenants)
    }

    /// Notes that the last packets were a tenant's, which are too rare to be worth a read on the off chance.
    pub(crate) fn expect_nobody(&mut self) {
        self.likely = None;
    }

    /// Has the service thread poll soon, unless there is a flush first.
    pub(crate) fn note_tenant_batch(&self) {
        self.signals.note_batch();
    }

    /// Notes that the next poll may be the last for a long time.
    pub(crate) fn announce_rest(&self) {
        self.signals.announce_rest();
    }

    #[inline(always)]
    pub(crate) fn take_rest(&self) -> bool {
        self.signals.take_rest()
    }

    /// A tenant bounds what it sends, so it is never blocked.
    pub(crate) fn send_for_tenant(&mut self, peer: Peer, bytes: &[u8]) {
        if !self.links.contains_key(&peer) {
            self.connect(peer);
        }
        match self.links.get_mut(&peer).filter(|link| matches!(link.wire, Wire::Connecting | Wire::Open(_))) {
            Some(link) => {
                link.writer.push(FOR_TENANT, bytes.len(), &mut self.spare).copy_from_slice(bytes);
                link.packets_sent += 1;
                self.write(peer);
            }
            None => self.note_ended(peer),
        }
    }

    pub(super) fn note_ended(&mut self, peer: Peer) {
        if peer < self.setup.me.size {
            self.ended.push(peer);
        }
    }

    /// A rank of the job whose link has ended, with the cause unless it has finalized.
    pub(crate) fn take_ended(&mut self) -> Option<(Peer, Option<String>)> {
        let peer = self.ended.pop()?;
        match self.links.get(&peer).map(|link| &link.wire) {
            Some(Wire::Lost(cause)) => Some((peer, Some(cause.clone()))),
            _ => Some((peer, None)),
        }
    }
}
