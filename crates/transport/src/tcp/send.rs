//! Decides when packets are written.
//!
//! A system call costs as much as a hundred short packets. So the first packet after a pause goes at once, and
//! those that follow it wait for each other, until the program waits or tests, or the service thread's alarm rings.
//! The first waits with them if the link's [rhythm](super::rhythm) says that they will come.
#![allow(unsafe_code, reason = "lets the kernel read from a buffer that an operation has lent")]

use candor_datatype::Buffer;

use super::Tcp;
use super::frame::{self, Note};
use super::link::{Link, Wire};
use super::writer::Writer;
use crate::{Blocked, Header, Peer};

/// How much a link that cannot write takes before it blocks.
const QUEUE: usize = 64 << 10;

/// From this length on, a payload is worth a system call of its own if that saves copying it.
const LONG_PAYLOAD: usize = 16 << 10;

const NO_TAIL: [&[u8]; 2] = [&[], &[]];

impl Tcp {
    /// Queues a packet and gives the room for its payload. [`Tcp::commit`] must follow.
    pub(crate) fn reserve(&mut self, peer: Peer, header: Header, len: usize) -> Result<&mut [u8], Blocked> {
        if !self.links.contains_key(&peer) {
            self.connect(peer);
        }
        let link = self.links.get_mut(&peer).ok_or(Blocked::Lost)?;
        match link.wire {
            Wire::Lost(_) => Err(Blocked::Lost),
            Wire::Connecting if link.writer.unsent() >= QUEUE => Err(Blocked::Connecting),
            Wire::Open(_) if !link.is_flowing() && link.writer.unsent() >= QUEUE => Err(Blocked::Full),
            _ => Ok(link.writer.push(header, len, &mut self.spare)),
        }
    }

    pub(crate) fn commit(&mut self, peer: Peer) {
        let link = self.links.get_mut(&peer).expect("a packet was reserved");
        link.packets_sent += 1;
        if !link.is_flowing() {
            if let Wire::Left = link.wire {
                link.writer = Writer::default();
            }
        } else if link.note_packet(self.turn) || link.writer.unsent() >= self.batch_size {
            self.write(peer);
        } else if !std::mem::replace(&mut link.is_listed, true) {
            self.batches.push(peer);
            self.signals.note_batch();
        }
    }

    /// Sends `len` bytes of `data` from `offset` on. A long run of bytes goes to the kernel from where it lies.
    pub(crate) fn send_from(
        &mut self,
        peer: Peer,
        header: Header,
        data: &Buffer,
        offset: usize,
        len: usize,
    ) -> Result<(), Blocked> {
        if len >= LONG_PAYLOAD
            && let Some(link) = self.links.get_mut(&peer).filter(|link| link.is_flowing())
            && let Some(start) = data.address().and_then(|_| data.slice(offset, len).address())
        {
            // SAFETY: the bytes are inside the buffer, which is left to the operation that is sending them.
            let payload = unsafe { std::slice::from_raw_parts(start, len) };
            link.packets_sent += 1;
            self.write_with(peer, [frame::encode_padded(header, len).as_flattened(), payload]);
        } else {
            data.read(offset, self.reserve(peer, header, len)?);
            self.commit(peer);
        }
        Ok(())
    }

    /// Has the next packet start a batch.
    pub(crate) fn expect_more(&mut self, peer: Peer) {
        self.links.entry(peer).and_modify(|link| link.rouse(self.turn));
    }

    /// Writes every batch.
    pub(crate) fn flush(&mut self) {
        while let Some(peer) = self.batches.pop() {
            self.links.entry(peer).and_modify(|link| link.is_listed = false);
            self.write(peer);
        }
        self.signals.note_flush();
        self.turn += 1;
    }

    /// Notes are few, so they are never blocked.
    pub(super) fn send_note(&mut self, peer: Peer, note: Note) {
        if let Some(Link { wire: Wire::Connecting | Wire::Open(_), writer, .. }) = self.links.get_mut(&peer) {
            writer.push(note.header(), 0, &mut self.spare);
            self.write(peer);
        }
    }

    /// Writes what is queued for `peer`, and says whether any of it went.
    pub(super) fn write(&mut self, peer: Peer) -> bool {
        let unsent = |tcp: &Self| tcp.links.get(&peer).map_or(0, |link| link.writer.unsent());
        let before = unsent(self);
        if before > 0 {
            self.write_with(peer, NO_TAIL);
        }
        unsent(self) < before
    }

    fn write_with(&mut self, peer: Peer, tail: [&[u8]; 2]) {
        let link = self.links.get_mut(&peer).expect("the peer has a link");
        link.write(tail, self.turn, &self.signals.poller, &mut self.spare);
        if self.next_check.is_none() {
            self.check_later();
        }
    }

    #[cold]
    pub(super) fn connect(&mut self, peer: Peer) {
        let link = self.links.entry(peer).or_insert(Link::new(peer, "its host".to_owned()));
        if self.dismissed.contains(&peer) {
            link.wire = Wire::Left;
            return;
        }
        match self.setup.dial(peer) {
            Ok(host) => {
                link.host = host;
                self.advance_setup();
            }
            Err(cause) => self.lose(peer, &cause),
        }
    }
}
