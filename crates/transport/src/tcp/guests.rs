//! What the diagnosis of hangs needs of the links to other jobs.

use super::Tcp;
use super::frame::Note;
use super::link::Wire;
use crate::Peer;

/// What has passed between this process and one of another job.
#[derive(Clone, Copy, Default)]
pub struct Dealings {
    /// How many packets went there.
    pub sent: u64,
    /// How many came.
    pub received: u64,
    /// Whether there is a connection, on which that process has not said goodbye.
    pub is_live: bool,
    /// The last that it has [spread](Tcp::spread).
    pub rumour: Option<[u64; 2]>,
}

impl Tcp {
    /// Those with `peer`.
    pub fn dealings(&self, peer: Peer) -> Dealings {
        self.links.get(&peer).map_or_else(Dealings::default, |link| Dealings {
            sent: link.packets_sent,
            received: link.reader.packets,
            is_live: !matches!(link.wire, Wire::Left),
            rumour: link.rumour_heard,
        })
    }

    /// Tells `rumour` on each connection to another job on which it is news. It is no packet, and ends no wait.
    pub fn spread(&mut self, rumour: [u64; 2]) {
        for peer in self.peers(|link| link.peer >= self.setup.me.size && link.rumour_told != Some(rumour)) {
            self.links.entry(peer).and_modify(|link| link.rumour_told = Some(rumour));
            self.send_note(peer, Note::Rumour(rumour));
        }
    }
}
