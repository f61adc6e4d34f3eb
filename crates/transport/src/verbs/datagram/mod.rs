//! Packets in datagrams, for the quiet peers of a large job.
//!
//! Silence proves nothing here, since only the peer's process can answer. So datagrams that get no answer for long
//! go round by TCP, and the link asks for a connection, whose trial the adapters decide.
#![allow(unsafe_code, reason = "lends buffers to the adapter")]

mod stream;

use std::time::Instant;
use std::{fmt, io};

use candor_ibverbs::{Action, Destination, Fault, Manner, Work};

use super::buffers::Purpose;
use super::card::Card;
use super::link::{Course, Link};
use super::rail::{Mailbox, ROUTE_HEADER};
use super::setup::Note;
use super::{Counter, Delivery, Setback, Verbs};
use crate::tcp::{Identity, take};
use crate::{Peer, Receiver};
use stream::{Head, Outgoing, Stream};

/// A datagram starts with its sender's rank and a password, and then has a [`Head`].
const ENVELOPE: usize = 12;

/// What the job's queue pairs for datagrams demand. Only privileged ones may have the highest bit.
pub fn key(me: &Identity) -> u32 {
    Verbs::password(me, b"key", []) as u32 >> 1
}

fn envelope(me: &Identity, from: Peer, to: Peer) -> [u8; ENVELOPE] {
    let password = Verbs::password(me, b"datagram", [from, to]);
    *(password << 32 | u128::from(from)).to_le_bytes().first_chunk().expect("a password is longer")
}

/// The datagrams between this process and one peer. They take the link's first path.
pub struct Correspondence {
    pub stream: Stream,
    /// Whether a connection was asked for in vain.
    pub was_refused: bool,
    /// Made for the first datagram.
    destination: Option<Destination>,
    pair: u32,
    key: u32,
    envelope: [u8; ENVELOPE],
    mtu: u16,
    pieces_sent: usize,
    is_detoured: bool,
    /// Whether the link is on the transport's list of that name.
    is_timed: bool,
}

impl Correspondence {
    /// There is none unless both ends take datagrams.
    pub fn between(link: &Link, own: &Card, me: &Identity) -> Option<Box<Self>> {
        let (own, peer) = link.outlets(own, 0);
        let envelope = envelope(me, me.name.rank, link.peer);
        Some(Box::new(Self {
            pair: own.datagrams.and(peer.datagrams)?,
            stream: Stream::new(envelope[ENVELOPE - 1]),
            was_refused: false,
            destination: None,
            key: key(me),
            envelope,
            mtu: own.mtu.min(peer.mtu),
            pieces_sent: 0,
            is_detoured: false,
            is_timed: false,
        }))
    }

    /// Whether they go over TCP.
    pub fn is_detoured(&self) -> bool {
        self.is_detoured
    }
}

impl fmt::Display for Correspondence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the peer has not confirmed {} datagrams", self.stream.unconfirmed())?;
        if self.is_detoured { write!(f, ", even over TCP") } else { Ok(()) }
    }
}

impl Verbs {
    /// Sends the packet that has been drafted, and asks for a connection if the peer has become busy.
    pub(super) fn mail_draft(&mut self, index: usize) {
        if self.links[index].sent == 0 && self.dead_end(index, 0).is_some() {
            self.detour(index);
        }
        let link = &mut self.links[index];
        let datagrams = link.datagrams.as_mut().expect("the packet was admitted");
        let mtu = self.rails[link.paths[0].own.rail].dead_ends.fit(datagrams.mtu);
        let longest = usize::from(mtu).min(self.settings.verbs_buffer_size) - ENVELOPE - Head::BYTES;
        link.sent += 1;
        datagrams.pieces_sent += datagrams.stream.push(&self.draft, longest);
        if datagrams.pieces_sent >= self.settings.verbs_connect_after && !datagrams.was_refused {
            self.call(index);
        }
        if self.mail(index) {
            self.mark_due(index);
        }
    }

    /// Sends the datagrams that are due on a link, and says whether some found no buffer.
    pub(super) fn mail(&mut self, index: usize) -> bool {
        while self.links[index].has_mail() {
            match self.mail_one(index) {
                Ok(true) => {}
                Ok(false) => break,
                Err(_) => self.detour(index),
            }
        }
        let Some(datagrams) = &mut self.links[index].datagrams else { return false };
        let is_due = datagrams.stream.wants_to_send();
        if let Some(deadline) = datagrams.stream.deadline() {
            self.timed.extend((!std::mem::replace(&mut datagrams.is_timed, true)).then_some(index));
            self.wake_at(deadline);
        }
        is_due
    }

    /// Says whether there was a buffer.
    fn mail_one(&mut self, index: usize) -> io::Result<bool> {
        let link = &mut self.links[index];
        let rail = &mut self.rails[link.paths[0].own.rail];
        let route = rail.route(&link.paths[0], link.outlets(&self.card, 0), &self.settings);
        let datagrams = link.datagrams.as_mut().expect("it wants to send");
        if datagrams.is_detoured {
            let Outgoing { head, piece, .. } = datagrams.stream.transmit(Instant::now());
            self.letters.push((link.peer, Note::Datagram([&head.encode(), piece].concat())));
            return Ok(true);
        }
        let destination = match &mut datagrams.destination {
            Some(destination) => destination,
            none => none.insert(Destination::new(&rail.device, &route)?),
        };
        let stock = rail.stock();
        let Some(buffer) = stock.free.pop() else { return Ok(false) };
        let Outgoing { head, piece, is_repeat } = datagrams.stream.transmit(Instant::now());
        if !piece.is_empty() {
            self.counters.count(if is_repeat { Counter::Retransmission } else { Counter::Datagram });
        }
        let mut len = 0;
        for part in [&datagrams.envelope, &head.encode(), piece] {
            // SAFETY: the buffer was free.
            unsafe { stock.sends.bytes(buffer)[len..][..part.len()].copy_from_slice(part) };
            len += part.len();
        }
        let action = Action::SendTo { destination, pair: datagrams.pair, key: datagrams.key };
        let work = Work { local: stock.sends.local(buffer, len), action };
        let pair = &rail.mailbox.as_ref().expect("the card names it").pair;
        let manner = Manner { is_signalled: true, is_inline: len <= pair.inline_limit() };
        // SAFETY: the buffer is freed by the completion, and the destination lasts as long as the transport.
        let posted = unsafe { pair.post(Purpose::DatagramSend(buffer).encode(), work, manner) };
        posted.map(|()| true).inspect_err(|_| rail.stock().free.push(buffer))
    }

    fn detour(&mut self, index: usize) {
        if let Some(datagrams) = self.links[index].datagrams.as_mut().filter(|own| !own.is_detoured) {
            datagrams.is_detoured = true;
            datagrams.stream.become_lossless();
            self.counters.count(Counter::Detour);
            self.call(index);
        }
    }

    pub(super) fn tick_datagrams(&mut self, now: Instant) {
        for index in std::mem::take(&mut self.timed) {
            let datagrams = self.links[index].datagrams.as_mut().expect("it has a deadline");
            datagrams.is_timed = false;
            datagrams.stream.tick(now);
            if datagrams.stream.silence() >= self.patience() {
                self.detour(index);
            }
            self.mark_due(index);
        }
    }

    /// Takes what has arrived in a buffer of a rail's mailbox, and says whether that may end a wait.
    pub(super) fn take_datagram(
        &mut self,
        rail: usize,
        buffer: u32,
        outcome: Result<usize, Fault>,
        receiver: &mut dyn Receiver,
    ) -> bool {
        if let Err(fault) = outcome
            && fault.is_flush()
        {
            // Posted again, the buffer would come straight back.
            self.mourn_mailbox(rail, fault);
            return false;
        }
        let Mailbox { receives, .. } = self.rails[rail].mailbox.as_mut().expect("it had a receive");
        // SAFETY: the buffer's completion has come, and it is posted again only below.
        let whole: &[u8] = unsafe { &*std::ptr::from_mut(receives.bytes(buffer)) };
        let mut bytes = outcome.ok().and_then(|len| whole.get(ROUTE_HEADER..len)).unwrap_or_default();
        let me = &self.job.me;
        let sender = take::<ENVELOPE>(&mut bytes).and_then(|given| {
            let sender = Peer::from_le_bytes(*given.first_chunk()?);
            (sender < me.size && given == envelope(me, sender, me.name.rank)).then_some(sender)
        });
        let index = sender.map(|sender| self.link_to(sender));
        index.iter().for_each(|_| self.rails[rail].dead_ends.note_success());
        let moved = index.is_some_and(|index| self.read_datagram(index, bytes, receiver));
        let Mailbox { pair, receives } = self.rails[rail].mailbox.as_ref().expect("it had a receive");
        // SAFETY: the buffer is not used again until its completion.
        let posted =
            unsafe { pair.receive(Purpose::DatagramReceive(buffer).encode(), receives.room(buffer)) };
        if let Err(error) = posted {
            self.break_rail(rail, &error.to_string());
        }
        moved
    }

    /// A queue pair for datagrams that has failed is as good as deaf, so its peers will get connections.
    #[cold]
    pub(super) fn mourn_mailbox(&self, rail: usize, fault: Fault) {
        let (host, port) = (&self.card.host, &self.card.outlets[rail]);
        (self.job.warn)(
            Setback::Datagrams,
            format!("on {host}, datagrams through {port} have failed: {fault}{}", self.ports_down()),
        );
    }

    /// Takes a datagram that has come over TCP. The answers go the same way.
    pub(super) fn take_detoured(&mut self, index: usize, bytes: &[u8], receiver: &mut dyn Receiver) {
        self.detour(index);
        self.read_datagram(index, bytes, receiver);
    }

    fn read_datagram(&mut self, index: usize, mut bytes: &[u8], receiver: &mut dyn Receiver) -> bool {
        let link = &mut self.links[index];
        let (Some(datagrams), Some(head)) = (&mut link.datagrams, Head::take(&mut bytes)) else {
            return false;
        };
        let (stream, mut delivery) = (&mut datagrams.stream, Delivery::new(link.peer, receiver));
        let before = stream.unconfirmed();
        stream.receive(head, bytes, Instant::now(), |message| {
            delivery.deliver(message).expect("a message is one whole packet")
        });
        link.received += delivery.packets;
        let moved = delivery.packets > 0 || stream.unconfirmed() != before;
        if stream.has_peer_left() && link.course != Course::Left {
            self.departed.push(link.peer);
            self.end_link(index, Course::Left);
        }
        self.mark_due(index);
        moved
    }

    /// A peer that has said goodbye in a datagram, and so may never answer TCP.
    pub(crate) fn take_departed(&mut self) -> Option<Peer> {
        self.departed.pop()
    }
}
