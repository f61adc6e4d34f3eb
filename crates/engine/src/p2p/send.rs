//! Starts sends.

use candor_datatype::{Buffer, Plain};
use candor_transport::{Peer, Transport};

use super::outbox::SHORT_PAYLOAD;
use super::outgoing::{Outgoing, Payer};
use super::packet::{Envelope, Packet};
use crate::comm::Channel;
use crate::request::{Owner, Phase};
use crate::{Counter, Engine, Error, Key, NOBODY, Pattern, Rank, Started};

/// When a send completes. A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// When its buffer can be used again.
    Standard,
    /// When a receive has matched it, too.
    Synchronous,
    /// At once, on a copy that counts towards [`Engine::buffered_bytes`] until it has left.
    Buffered,
}

/// Where a message goes.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub comm: Key,
    pub channel: Channel,
    pub dest: Rank,
    pub tag: u32,
}

impl<T: Transport> Engine<T> {
    /// Starts a send to a rank of `comm`'s remote group, or to [`NOBODY`].
    #[inline(always)]
    pub fn send(
        &mut self,
        comm: Key,
        dest: Rank,
        tag: u32,
        data: Buffer,
        mode: Mode,
    ) -> Result<Started, Error> {
        self.send_for(Owner::Program, Address { comm, channel: Channel::Program, dest, tag }, data, mode)
    }

    /// Completes a standard send in one packet, if it is short and nothing stands in its way.
    #[inline(always)]
    pub fn send_at_once(&mut self, comm: Key, dest: Rank, tag: u32, data: &Plain) -> bool {
        self.send_whole(Address { comm, channel: Channel::Program, dest, tag }, data, Mode::Standard)
    }

    /// Starts a send and a receive as one request, which has the receive's status.
    pub fn send_and_receive(
        &mut self,
        comm: Key,
        (dest, tag, data): (Rank, u32, Buffer),
        pattern: Pattern,
        room: Buffer,
    ) -> Result<Key, Error> {
        self.start_pair(Address { comm, channel: Channel::Program, dest, tag }, data, pattern, room)
    }

    pub(crate) fn start_pair(
        &mut self,
        address: Address,
        data: Buffer,
        pattern: Pattern,
        room: Buffer,
    ) -> Result<Key, Error> {
        let pair = self.core.plain_request(address.comm, Owner::Program, Phase::Pair(2))?;
        self.receive_for(Owner::Pair(pair), address.comm, address.channel, pattern, room)?;
        if self.send_for(Owner::Pair(pair), address, data, Mode::Standard)? == Started::Done {
            self.core.half_done(pair, crate::Status::EMPTY);
        }
        Ok(pair)
    }

    /// A request that this returns is not complete yet.
    #[inline(always)]
    pub(crate) fn send_for(
        &mut self,
        owner: Owner,
        address: Address,
        data: Buffer,
        mode: Mode,
    ) -> Result<Started, Error> {
        if self.send_whole(address, &data, mode) {
            return Ok(Started::Done);
        }
        self.send_in_steps(owner, address, data, mode)
    }

    /// Sends a short message straight into the transport, if nothing stands in its way.
    #[inline(always)]
    pub(crate) fn send_whole(&mut self, address: Address, data: &Buffer, mode: Mode) -> bool {
        if address.dest == NOBODY {
            return true;
        }
        let (peer, envelope) = self.envelope(address);
        if mode == Mode::Synchronous || !self.core.outbox.admits_whole(data.len()) {
            return false;
        }
        let header = Packet::Whole(envelope).header();
        let sent = self
            .transport
            .send(
                peer,
                header,
                data.len(),
                #[inline(always)]
                |payload| data.read(0, payload),
            )
            .is_ok();
        if sent {
            self.core.counters.count(Counter::WholeSend);
        }
        sent
    }

    #[inline(always)]
    fn envelope(&self, Address { comm, channel, dest, tag }: Address) -> (Peer, Envelope) {
        let comm = &self.core.comms.all[comm];
        let pattern = Pattern { source: comm.rank(), tag };
        (comm.remote().peer(dest), Envelope { context: comm.context, channel, pattern })
    }

    #[inline(never)]
    fn send_in_steps(
        &mut self,
        owner: Owner,
        address: Address,
        data: Buffer,
        mode: Mode,
    ) -> Result<Started, Error> {
        if self.core.requests.len() == Key::CAPACITY {
            return Err(Error::TooMany("requests"));
        }
        let Some(send) = self.launch(address, data, mode) else { return Ok(Started::Done) };
        let request = self.core.plain_request(address.comm, owner, Phase::Sending(send))?;
        self.core.outbox.sends[send].payer = Payer::Request(request);
        Ok(Started::Request(request))
    }

    /// Whether a send to this process is likely to find its receive posted, and long enough for that to pay.
    fn is_worth_offering(&self, address: Address, send: &Outgoing, mode: Mode) -> bool {
        let posted = &self.core.comms.all[address.comm].channels[address.channel as usize].posted;
        mode == Mode::Standard
            && (SHORT_PAYLOAD + 1..=self.core.settings.eager_limit).contains(&send.data.len())
            && !posted.is_empty()
    }

    /// Takes a send as far as it goes now. It is returned if its caller must wait, and then needs a payer.
    pub(super) fn launch(&mut self, address: Address, data: Buffer, mode: Mode) -> Option<super::SendId> {
        if self.core.outbox.is_due_to_listen(data.len(), &self.core.settings) {
            // A rank that only sends would otherwise never hear that it is paused.
            self.transport.poll_into(&mut self.core);
        }
        if self.core.outbox.has_backlog() {
            self.flush();
        }
        let (peer, envelope) = self.envelope(address);
        let mut send = Outgoing::new(peer, envelope, data, mode);
        let is_offered_first = peer == self.core.process.rank && self.is_worth_offering(address, &send, mode);
        send.is_offered_first = is_offered_first;
        let send = self.start_outgoing(send)?;
        if is_offered_first {
            self.transport.poll_into(&mut self.core);
            self.core.outbox.sends.get(send)?;
        }
        match mode {
            Mode::Buffered => self.core.outbox.buffer(send),
            _ if self.core.hold_if_allowed(send) => {}
            _ => return Some(send),
        }
        None
    }
}
