//! One send, as a state machine that turns its data into packets.

use candor_datatype::Buffer;
use candor_transport::remote::{Exposure, RemoteAddress, Rights};
use candor_transport::{Blocked, INLINE_BYTES, Peer, Transport};
use rustc_hash::FxHashSet;

use super::SHORT_PAYLOAD;
use super::packet::{Announcement, Envelope, Packet, REPLY_BYTES};
use crate::comm::Channel;
use crate::{Counter, Counters, Key, Mode};

/// Programs count on standard sends of up to this length completing without their receive.
pub(super) const RELIED_ON: usize = 64 << 10;

/// How much of a transfer of `len` bytes goes at once, so that the receiver copies while the sender does.
#[inline(always)]
pub(crate) fn fragment_len(len: usize, shortest: usize, longest: usize) -> usize {
    (len / 16).next_power_of_two().max(shortest).min(longest)
}

pub(crate) type SendId = usize;

/// Who answers for a send's data until it has left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Payer {
    /// The call that is starting it.
    Caller,
    Request(Key),
    /// A copy, counted against the program's attached buffer.
    Buffered,
    /// A copy that lets a standard send complete.
    Held,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Announce,
    Eager,
    AwaitAccept,
    Data { receive: Key, wanted: usize },
    Done,
}

pub(super) struct Outgoing {
    pub payer: Payer,
    pub peer: Peer,
    pub envelope: Envelope,
    pub data: Buffer,
    pub sent: usize,
    pub step: Step,
    pub synchronous: bool,
    pub cancelled: bool,
    /// Whether it could be eager, but is to this process, whose receive can then copy it only once.
    pub is_offered_first: bool,
    /// Whether the receiver may be offered the data where it lies, which a copy will then never replace.
    may_expose: bool,
    pub exposure: Option<Box<Exposure>>,
}

impl Outgoing {
    pub fn new(peer: Peer, envelope: Envelope, data: Buffer, mode: Mode) -> Self {
        let may_expose = match mode {
            Mode::Standard => data.len() > RELIED_ON || envelope.channel != Channel::Program,
            Mode::Synchronous => true,
            Mode::Buffered => false,
        };
        Self {
            payer: Payer::Caller,
            peer,
            envelope,
            data,
            sent: 0,
            step: Step::Announce,
            synchronous: mode == Mode::Synchronous,
            cancelled: false,
            is_offered_first: false,
            may_expose,
            exposure: None,
        }
    }

    /// Sends packets until the transport is blocked, the send is done or it is the receiver's turn.
    pub fn push(&mut self, id: SendId, link: &mut Link<impl Transport>) -> Result<(), Blocked> {
        let len = self.data.len();
        if self.step == Step::Announce {
            // An envelope is as large as the shortest payloads, so keeping those back would save nothing.
            let eager = len <= link.eager_limit
                && !self.is_offered_first
                && (len <= INLINE_BYTES || !link.paused_by.contains(&self.peer));
            if eager && !self.synchronous && len == link.next_fragment(self.peer, 0, len) {
                self.send_data(link, len, |_| Packet::Whole(self.envelope))?;
                link.counters.count(Counter::WholeSend);
                self.step = Step::Done;
                return Ok(());
            }
            let with_reply = REPLY_BYTES + len;
            if eager
                && self.synchronous
                && with_reply <= SHORT_PAYLOAD.min(link.transport.max_payload(self.peer))
            {
                let header = Packet::Synchronous(self.envelope, id).header();
                link.transport.send(self.peer, header, with_reply, |payload| {
                    let (reply, data) = payload.split_at_mut(REPLY_BYTES);
                    reply.copy_from_slice(&(id as u64).to_le_bytes());
                    self.data.read(0, data);
                })?;
                link.moved = true;
                link.counters.count(Counter::WholeSend);
                self.step = Step::AwaitAccept;
                return Ok(());
            }
            let reply_to = (self.synchronous || !eager).then_some(id);
            let source = if eager { None } else { self.expose(link.transport) };
            Packet::Announce(self.envelope, Announcement { len, eager, reply_to, source })
                .send(link.transport, self.peer)?;
            link.moved = true;
            link.counters.count(if eager { Counter::EagerSend } else { Counter::RendezvousSend });
            self.step = if eager { Step::Eager } else { Step::AwaitAccept };
        }
        match self.step {
            Step::Eager => {
                self.stream(link, len, |offset| Packet::Eager { offset })?;
                self.step = if self.synchronous { Step::AwaitAccept } else { Step::Done };
            }
            Step::Data { receive, wanted } => {
                self.stream(link, wanted, |offset| Packet::Data { receive, offset })?;
                self.step = Step::Done;
            }
            Step::Announce | Step::AwaitAccept | Step::Done => {}
        }
        Ok(())
    }

    /// Asks the adapter only once, however often the announcement is blocked.
    fn expose(&mut self, transport: &mut impl Transport) -> Option<RemoteAddress> {
        if self.may_expose && transport.shares_memory(self.peer) {
            return transport.lend(self.peer, &self.data);
        }
        if self.may_expose
            && let Some(adapter) = transport.remote_memory(self.peer)
        {
            (self.may_expose, self.exposure) =
                (false, adapter.expose(&self.data, Rights::Read).map(Box::new));
        }
        self.exposure.as_ref().map(|exposure| exposure.start_for(self.peer))
    }

    fn stream(
        &mut self,
        link: &mut Link<impl Transport>,
        end: usize,
        packet: impl Fn(usize) -> Packet,
    ) -> Result<(), Blocked> {
        while self.sent < end {
            let len = link.next_fragment(self.peer, self.sent, end);
            self.send_data(link, len, &packet)?;
            self.sent += len;
        }
        Ok(())
    }

    fn send_data(
        &self,
        link: &mut Link<impl Transport>,
        len: usize,
        packet: impl Fn(usize) -> Packet,
    ) -> Result<(), Blocked> {
        link.transport.send_from(self.peer, packet(self.sent).header(), &self.data, self.sent, len)?;
        link.moved = true;
        Ok(())
    }

    pub fn may_be_held(&self) -> bool {
        let standard = !self.synchronous && !self.cancelled && self.envelope.channel == Channel::Program;
        standard
            && self.step == Step::AwaitAccept
            && (self.data.len() <= RELIED_ON || self.is_offered_first)
            && matches!(self.payer, Payer::Caller | Payer::Request(_))
    }
}

/// What a send needs in order to push packets.
pub(super) struct Link<'a, T> {
    pub transport: &'a mut T,
    pub paused_by: &'a FxHashSet<Peer>,
    pub counters: &'a mut Counters,
    pub eager_limit: usize,
    pub moved: bool,
}

impl<T: Transport> Link<'_, T> {
    /// How much of `end` bytes goes next, when so many are `sent`.
    fn next_fragment(&self, peer: Peer, sent: usize, end: usize) -> usize {
        let (left, longest) = (end - sent, self.transport.max_payload(peer));
        let first = fragment_len(end, self.transport.shortest_piece(peer), longest);
        // A slower reader is still busy with those before, and a short rest is not worth a fragment of its own.
        let next = if self.transport.outruns(peer) { sent + first } else { first };
        longest.min(if left <= next + next / 2 { left } else { next })
    }
}
