//! Packets as they arrive, and the messages that no receive has taken yet.

use candor_datatype::{Buffer, Room};
use candor_transport::remote::{RemoteAddress, Ticket};
use candor_transport::{Appetite, Header, INLINE_BYTES, Peer, Receiver};
use rustc_hash::{FxHashMap, FxHashSet};

use super::packet::{Announcement, Envelope, Packet, REPLY_BYTES};
use super::{Pull, SendId};
use crate::comm::Channel;
use crate::engine::Core;
use crate::matching::Unexpected;
use crate::request::Phase;
use crate::{ANY, Counter, Happening, Key, Pattern, Status};

pub(crate) type MessageId = usize;

pub(super) struct Message {
    pub pattern: Pattern,
    pub len: usize,
    peer: Peer,
    reply_to: Option<SendId>,
    body: Body,
}

enum Body {
    Inline([u8; INLINE_BYTES]),
    /// As much as has arrived.
    Kept(Room),
    /// With where it can be read, if it can.
    WithSender(Option<RemoteAddress>),
}

/// Where a peer's eager fragments go.
#[derive(Clone, Copy)]
enum Destination {
    Receive {
        receive: Key,
        len: usize,
    },
    Message(MessageId),
    /// The message, of this length, was abandoned.
    Nowhere(usize),
}

#[derive(Default)]
pub(crate) struct Inbox {
    pub(super) messages: slab::Slab<Message>,
    eager: FxHashMap<Peer, Destination>,
    /// How many accepted messages each peer has yet to finish.
    accepted: FxHashMap<Peer, usize>,
    /// The payload of the unexpected messages.
    pub(super) kept: usize,
    paused: FxHashSet<Peer>,
}

impl Inbox {
    /// How many messages are kept, and how much payload.
    pub fn backlog(&self) -> (usize, usize) {
        (self.messages.len(), self.kept)
    }

    pub fn awaited(&self) -> impl Iterator<Item = Peer> {
        self.eager.keys().chain(self.accepted.keys()).copied()
    }
}

impl Receiver for Core {
    #[inline(always)]
    fn receive(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Appetite {
        self.receive_packet(peer, header, payload)
    }

    fn room_for(&mut self, header: Header, len: usize) -> Option<Buffer> {
        let (receive, offset) = Packet::data(header)?;
        let data = &self.requests[receive].data;
        data.address().map(|_| data.slice(offset, len))
    }

    fn finished(&mut self, ticket: Ticket) {
        self.finish_errand(ticket);
    }
}

impl Core {
    #[inline(always)]
    pub(crate) fn receive_packet(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Appetite {
        if let Some(envelope) = Packet::whole(header)
            && let Some(posted) = self.comms.recent_posted(envelope.context, envelope.channel)
            && let Some(receive) = posted.take_oldest(envelope.pattern)
        {
            let appetite = if posted.is_empty() { Appetite::Enough } else { Appetite::More };
            self.fill(receive, envelope.pattern, payload);
            return appetite;
        }
        // Passing the header as a whole would keep it in memory on the way above too.
        let Header { kind, words: [a, b, c] } = header;
        self.receive_any_packet(peer, kind, (a, b), c, payload)
    }

    /// Completes a receive with a whole message.
    #[inline(always)]
    fn fill(&mut self, receive: Key, Pattern { source, tag }: Pattern, payload: &[u8]) {
        let request = &mut self.requests[receive];
        request.status = Status::of_message(source, tag, payload.len(), request.data.len());
        let owner = request.end();
        request.data.write(0, &payload[..request.status.len]);
        self.announce_end(receive, owner);
    }

    #[inline(never)]
    fn receive_any_packet(
        &mut self,
        peer: Peer,
        kind: u8,
        (a, b): (u64, u64),
        c: u64,
        payload: &[u8],
    ) -> Appetite {
        if crate::window::KINDS.contains(&kind) {
            return self.receive_one_sided(peer, kind, (a, b), c, payload);
        }
        let events = self.events;
        match Packet::decode(Header { kind, words: [a, b, c] }, payload)
            .unwrap_or_else(|| super::garbled(kind))
        {
            Packet::Whole(envelope) => {
                let posted = &mut self.comms.queues(envelope.context, envelope.channel).0.posted;
                let (receive, is_last) = (posted.take(envelope.pattern), posted.is_empty());
                let receive = receive.or_else(|| self.receive_partitions(envelope, payload.len()));
                match receive {
                    Some(receive) => self.fill(receive, envelope.pattern, payload),
                    None => self.keep_whole(peer, envelope, None, payload),
                }
                return if receive.is_some() && is_last { Appetite::Enough } else { Appetite::More };
            }
            Packet::Synchronous(envelope, send) => {
                let (posted, data) = (
                    &mut self.comms.queues(envelope.context, envelope.channel).0.posted,
                    &payload[REPLY_BYTES..],
                );
                let Some(receive) = posted.take(envelope.pattern) else {
                    self.keep_whole(peer, envelope, Some(send), data);
                    return Appetite::More;
                };
                self.outbox.push_control(peer, Packet::Accept { send, receive, start: 0, wanted: 0 });
                self.fill(receive, envelope.pattern, data);
            }
            Packet::Announce(envelope, announcement) => {
                self.receive_announcement(peer, envelope, announcement);
                return Appetite::More;
            }
            Packet::Eager { offset } => self.receive_eager(peer, offset, payload),
            Packet::Data { receive, offset } => self.receive_data(peer, receive, offset, payload),
            Packet::Accept { send, receive, start, wanted } => {
                self.send_accepted(send, receive, start..wanted)
            }
            Packet::Revoke(envelope, send) => self.revoke(peer, envelope, send),
            Packet::Revoked(send) => self.send_revoked(send),
            Packet::Inquiry(letter) => self.receive_letter(peer, letter),
            Packet::Pause => self.outbox.set_paused(peer, true),
            Packet::Resume => self.outbox.set_paused(peer, false),
        }
        // A program whose request is complete may post the next receive, and this rank's own data must not starve.
        if self.events != events || self.outbox.has_backlog() { Appetite::Enough } else { Appetite::More }
    }

    fn keep_whole(&mut self, peer: Peer, envelope: Envelope, reply_to: Option<SendId>, payload: &[u8]) {
        let mut inline = [0; INLINE_BYTES];
        let body = match inline.get_mut(..payload.len()) {
            Some(room) => {
                room.copy_from_slice(payload);
                Body::Inline(inline)
            }
            None => Body::Kept(Room::holding(payload)),
        };
        self.keep(envelope, Message { pattern: envelope.pattern, len: payload.len(), peer, reply_to, body });
    }

    /// Keeps a message for a later receive, unless there can be none and its sender cannot cancel it.
    fn keep(&mut self, envelope: Envelope, message: Message) -> Option<MessageId> {
        if message.reply_to.is_none() && self.comms.is_gone(envelope.context) {
            return None;
        }
        if let Body::Kept(_) = message.body {
            self.inbox.kept += message.len;
            if self.inbox.kept > self.settings.unexpected_limit && self.inbox.paused.insert(message.peer) {
                self.counters.count(Counter::SenderPaused);
                self.tell_observer(Happening::SenderPaused { kept: self.inbox.kept });
                self.outbox.push_control(message.peer, Packet::Pause);
            }
        }
        if envelope.channel == Channel::Program {
            self.tell_observer(Happening::UnexpectedMessage { pattern: message.pattern, len: message.len });
        }
        let id = self.inbox.messages.insert(message);
        let (queues, comm_exists) = self.comms.queues(envelope.context, envelope.channel);
        queues.unexpected.push(envelope.pattern, id);
        self.counters.count(if comm_exists { Counter::UnexpectedMessage } else { Counter::EarlyMessage });
        self.events += 1;
        Some(id)
    }

    /// Drops the messages of a communicator that is gone, but for those whose senders can still cancel them.
    pub(crate) fn abandon_all(&mut self, unexpected: &mut Unexpected) {
        let mut all = std::mem::take(unexpected);
        while let Some(id) = all.take(Pattern { source: ANY, tag: ANY }) {
            let Message { pattern, len, peer, reply_to, .. } = self.inbox.messages[id];
            if reply_to.is_some() {
                unexpected.push(pattern, id);
            } else if matches!(self.discard(id).body, Body::Kept(arrived) if arrived.len() < len) {
                self.inbox.eager.insert(peer, Destination::Nowhere(len));
            }
        }
    }

    fn discard(&mut self, id: MessageId) -> Message {
        let message = self.inbox.messages.remove(id);
        if let Body::Kept(_) = message.body {
            self.inbox.kept -= message.len;
            if !self.inbox.paused.is_empty() && self.inbox.kept <= self.settings.unexpected_limit / 2 {
                self.inbox.paused.drain().for_each(|peer| self.outbox.push_control(peer, Packet::Resume));
            }
        }
        message
    }

    fn receive_announcement(
        &mut self,
        peer: Peer,
        envelope: Envelope,
        Announcement { len, eager, reply_to, source }: Announcement,
    ) {
        let receive = self.comms.queues(envelope.context, envelope.channel).0.posted.take(envelope.pattern);
        let receive = receive.or_else(|| self.receive_partitions(envelope, len));
        let body = if eager {
            Body::Kept(if receive.is_some() { Room::default() } else { Room::new(len) })
        } else {
            Body::WithSender(source)
        };
        let message = Message { pattern: envelope.pattern, len, peer, reply_to, body };
        match receive {
            Some(receive) => self.pair(message, receive),
            None => {
                let id = self.keep(envelope, message);
                if eager && len != 0 {
                    self.inbox.eager.insert(peer, id.map_or(Destination::Nowhere(len), Destination::Message));
                }
            }
        }
    }

    /// Gives an unexpected message to a receive.
    #[inline(never)]
    pub(super) fn deliver(&mut self, id: MessageId, receive: Key) {
        let message = self.discard(id);
        self.pair(message, receive);
    }

    /// Copies what has arrived of `message` to the receive that matched it, and arranges for the rest.
    fn pair(&mut self, Message { pattern, len, peer, reply_to, body }: Message, receive: Key) {
        let request = &mut self.requests[receive];
        request.status = Status::of_message(pattern.source, pattern.tag, len, request.data.len());
        request.phase = Phase::Receiving;
        let room = request.status.len;
        if let (Body::WithSender(_), Some(send)) = (&body, reply_to)
            && peer == self.process.rank
        {
            request.data.copy_range(0, &self.outbox.sends[send].data, 0, room);
            self.counters.count(Counter::SelfCopy);
            self.send_accepted(send, receive, 0..0);
            return self.complete(receive);
        }
        let (arrived, wanted) = match &body {
            Body::Inline(bytes) => (&bytes[..len], 0),
            Body::Kept(bytes) => (&bytes[..], 0),
            Body::WithSender(_) => (&[][..], room),
        };
        request.data.write(0, &arrived[..room.min(arrived.len())]);
        match (reply_to, &body) {
            (Some(send), &Body::WithSender(Some(source))) if wanted != 0 => {
                self.outbox.push_pull(peer, Pull { send, receive, source });
            }
            (Some(send), _) => {
                self.outbox.push_control(peer, Packet::Accept { send, receive, start: 0, wanted })
            }
            (None, _) => {}
        }
        match &body {
            Body::Kept(_) if arrived.len() < len => {
                self.inbox.eager.insert(peer, Destination::Receive { receive, len });
            }
            Body::WithSender(_) if wanted != 0 => *self.inbox.accepted.entry(peer).or_default() += 1,
            _ => self.complete(receive),
        }
    }

    fn receive_eager(&mut self, peer: Peer, offset: usize, payload: &[u8]) {
        let end = offset + payload.len();
        match self.inbox.eager[&peer] {
            Destination::Receive { receive, len } => {
                let data = &self.requests[receive].data;
                if offset < data.len() {
                    data.write(offset, &payload[..end.min(data.len()) - offset]);
                }
                if end < len {
                    return;
                }
                self.complete(receive);
            }
            Destination::Nowhere(len) if end < len => return,
            Destination::Nowhere(_) => {}
            Destination::Message(id) => {
                let Message { len, body: Body::Kept(bytes), .. } = &mut self.inbox.messages[id] else {
                    unreachable!("an eager message is kept")
                };
                bytes.append(payload);
                if end < *len {
                    return;
                }
            }
        }
        self.inbox.eager.remove(&peer);
    }

    fn receive_data(&mut self, peer: Peer, receive: Key, offset: usize, payload: &[u8]) {
        let request = &self.requests[receive];
        let is_in_place = request
            .data
            .address()
            .is_some_and(|start| std::ptr::eq(start.wrapping_add(offset), payload.as_ptr()));
        if !is_in_place {
            request.data.write(offset, payload);
        }
        if offset + payload.len() == request.status.len {
            self.finish_accepted(peer, receive);
        }
    }

    pub(super) fn finish_accepted(&mut self, peer: Peer, receive: Key) {
        super::count_down(&mut self.inbox.accepted, peer);
        self.complete(receive);
    }

    /// If the message is matched, its sender has an acceptance coming and needs no answer.
    fn revoke(&mut self, peer: Peer, envelope: Envelope, send: SendId) {
        let (queues, _) = self.comms.queues(envelope.context, envelope.channel);
        let send_of = |id: MessageId| self.inbox.messages[id].reply_to;
        if let Some(id) = queues.unexpected.remove(envelope.pattern, send, send_of) {
            self.discard(id);
            self.outbox.push_control(peer, Packet::Revoked(send));
        }
    }
}
