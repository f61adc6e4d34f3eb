//! Starts receives, and probes.

use std::ops::RangeInclusive;

use candor_datatype::Buffer;
use candor_transport::Transport;

use super::MessageId;
use super::packet::Packet;
use crate::comm::Channel;
use crate::engine::Core;
use crate::request::{Owner, Phase, Request};
use crate::{ANY, Engine, Error, Key, NOBODY, Outcome, Pattern, Status};

/// A message that a matched probe has taken out of matching.
#[derive(Debug)]
pub struct Claimed {
    id: MessageId,
    comm: Key,
}

impl Claimed {
    /// The communicator that it came on.
    pub fn comm(&self) -> Key {
        self.comm
    }
}

/// A posted receive's status holds its pattern.
#[inline(always)]
pub(super) fn awaiting(Pattern { source, tag }: Pattern) -> Status {
    Status { source, tag, ..Status::EMPTY }
}

impl<T: Transport> Engine<T> {
    /// Starts a receive. The pattern's source may be [`NOBODY`].
    #[inline(always)]
    pub fn receive(&mut self, comm: Key, pattern: Pattern, room: Buffer) -> Result<Key, Error> {
        self.receive_for(Owner::Program, comm, Channel::Program, pattern, room)
    }

    /// Polls for a short message for as long as `linger` says so, and receives it with no request.
    ///
    /// It gives up at the first other packet, or if the engine has other work or the communicator other
    /// receives or messages. Then nothing is received, and the caller starts an ordinary receive.
    #[inline(always)]
    pub fn receive_at_once(
        &mut self,
        comm: Key,
        pattern: Pattern,
        room: &Buffer,
        linger: impl FnMut() -> bool,
    ) -> Option<Status> {
        self.receive_lone((comm, Channel::Program), pattern, room, 0..=room.len(), linger)
    }

    /// [`Engine::receive_at_once`] on any channel, for a message of one of these `lengths`.
    #[inline(always)]
    pub(crate) fn receive_lone(
        &mut self,
        (comm, channel): (Key, Channel),
        pattern: Pattern,
        room: &Buffer,
        lengths: RangeInclusive<usize>,
        mut linger: impl FnMut() -> bool,
    ) -> Option<Status> {
        let core = &self.core;
        let comm = &core.comms.all[comm];
        let (context, queues) = (comm.context, &comm.channels[channel as usize]);
        if pattern.source == NOBODY
            || !queues.posted.is_empty()
            || !queues.unexpected.is_empty()
            || core.has_work()
        {
            return None;
        }
        let expected = (pattern.source != ANY).then(|| comm.remote().peer(pattern.source));
        while !self.transport.has_arrivals(expected) {
            if !linger() {
                return None;
            }
        }
        self.transport.take_lone(
            #[inline(always)]
            |header, payload| {
                let envelope = Packet::whole(header)?;
                let matches = (envelope.context, envelope.channel) == (context, channel)
                    && pattern.accepts(envelope.pattern);
                if !matches || !lengths.contains(&payload.len()) {
                    return None;
                }
                room.write(0, payload);
                Some(Status { len: payload.len(), ..awaiting(envelope.pattern) })
            },
        )
    }

    /// An owner other than the program may be told of completion before this returns.
    #[inline(always)]
    pub(crate) fn receive_for(
        &mut self,
        owner: Owner,
        comm: Key,
        channel: Channel,
        pattern: Pattern,
        room: Buffer,
    ) -> Result<Key, Error> {
        let request = Request::new(comm, owner, Phase::Posted, awaiting(pattern), room);
        let receive = self.core.requests.insert(request).ok_or(Error::TooMany("requests"))?;
        let queues = &mut self.core.comms.retain(comm).channels[channel as usize];
        if queues.unexpected.is_empty() && pattern.source != NOBODY {
            queues.posted.push(pattern, receive);
        } else {
            self.post(receive, comm, channel, pattern);
        }
        Ok(receive)
    }

    #[inline(never)]
    pub(super) fn post(&mut self, receive: Key, comm: Key, channel: Channel, pattern: Pattern) {
        if pattern.source == NOBODY {
            return self.core.complete_with(receive, Status::FROM_NOBODY);
        }
        let queues = &mut self.core.comms.all[comm].channels[channel as usize];
        match queues.unexpected.take(pattern) {
            None => queues.posted.push(pattern, receive),
            Some(message) => self.deliver(message, receive),
        }
    }

    fn deliver(&mut self, message: MessageId, receive: Key) {
        self.core.deliver(message, receive);
        if self.core.outbox.has_backlog() {
            self.flush();
        }
    }

    /// The status of the message that a receive would match now.
    pub fn probe(&mut self, comm: Key, pattern: Pattern) -> Option<Status> {
        let id = self.core.comms.all[comm].channels[Channel::Program as usize].unexpected.peek(pattern)?;
        Some(self.core.status_of(id))
    }

    /// Like [`Engine::probe`], but sets the message aside for [`Engine::receive_claimed`].
    pub fn claim(&mut self, comm: Key, pattern: Pattern) -> Option<(Claimed, Status)> {
        let id = self.core.comms.all[comm].channels[Channel::Program as usize].unexpected.take(pattern)?;
        self.core.comms.retain(comm);
        Some((Claimed { id, comm }, self.core.status_of(id)))
    }

    /// Starts the receive of a claimed message.
    pub fn receive_claimed(&mut self, Claimed { id, comm }: Claimed, room: Buffer) -> Result<Key, Error> {
        let receive = self.core.new_request(comm, Owner::Program, Phase::Receiving, Status::EMPTY, room)?;
        self.core.release_comm(comm);
        self.deliver(id, receive);
        Ok(receive)
    }

    /// How much payload is kept for messages that no receive has matched.
    pub fn unexpected_bytes(&self) -> usize {
        self.core.inbox.kept
    }
}

impl Core {
    pub(crate) fn status_of(&self, id: MessageId) -> Status {
        let message = &self.inbox.messages[id];
        Status { len: message.len, ..awaiting(message.pattern) }
    }

    pub(crate) fn cancel_receive(&mut self, receive: Key) {
        let request = &self.requests[receive];
        let pattern = Pattern { source: request.status.source, tag: request.status.tag };
        self.comms.all[request.comm].channels[Channel::Program as usize].posted.remove(pattern, receive);
        self.complete_with(receive, Status { outcome: Outcome::Cancelled, ..Status::EMPTY });
    }
}
