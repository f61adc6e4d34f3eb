//! The one-sided traffic between this process and one peer, for all their windows.
//!
//! Accesses go one after another and are served in that order, so both ends can number them by counting. A target
//! sends a receipt after each batch without being asked, so a flush only waits. An access whose receipt nobody would
//! wait for gets none, and no number.

use std::collections::VecDeque;
use std::sync::Weak;

use candor_datatype::{Buffer, Datatype, Placement};
use candor_transport::{Blocked, Header, Peer, Transport};
use rustc_hash::FxHashMap;

use super::WindowId;
use super::offload::Offloads;
use super::packet::{Notice, Packet, Receipt};
use super::target::Arrival;
use crate::p2p::fragment_len;
use crate::{Engine, Key, SHORT_PAYLOAD, Status};

/// For how many polls after a lone access or its answer the next is expected.
const CONVERSATION: u8 = 200;

/// A packet, and those that follow it if its data does not fit.
pub(super) struct Transfer {
    next: Header,
    rest: Packet,
    data: Buffer,
    sent: usize,
    /// Every piece is a multiple of this.
    unit: usize,
    /// Completed once all of it has gone.
    request: Option<Key>,
}

impl Transfer {
    #[inline]
    pub fn new(first: Packet, rest: Packet, data: Buffer, unit: usize) -> Self {
        Self { next: first.header(), rest, data, sent: 0, unit, request: None }
    }

    /// Data that any number of packets of one kind carry.
    #[inline]
    pub fn of(packet: Packet, data: Buffer) -> Self {
        Self::new(packet, packet, data, 1)
    }

    /// Sends packets until it is done or the transport is blocked, and sets `moved` if any went.
    #[inline(never)]
    fn push(&mut self, transport: &mut impl Transport, peer: Peer, moved: &mut bool) -> Result<(), Blocked> {
        let len = self.data.len();
        if len <= SHORT_PAYLOAD.min(transport.max_payload(peer)) {
            transport.send(peer, self.next, len, |payload| self.data.read(0, payload))?;
            *moved = true;
            return Ok(());
        }
        let fragment = fragment_len(len, transport.shortest_piece(peer), transport.max_payload(peer));
        while self.sent < len {
            let piece = (fragment - fragment % self.unit).min(len - self.sent);
            transport.send_from(peer, self.next, &self.data, self.sent, piece)?;
            (self.next, self.sent, *moved) = (self.rest.header(), self.sent + piece, true);
        }
        Ok(())
    }
}

/// An access whose data has yet to come back.
pub(super) struct Fetch {
    pub number: u64,
    pub result: Buffer,
    pub received: usize,
    pub request: Option<Key>,
}

/// How far a link has got, or must get.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    /// How many transfers, notices among them.
    pub transfers: u64,
    /// How many accesses in packets.
    pub accesses: u64,
    /// How many accesses by the adapter.
    pub offloads: u64,
}

#[derive(Default)]
pub(super) struct Link {
    peer: Peer,
    /// What this end has begun as an origin, and how much of that has left and is complete.
    pub begun: Mark,
    pub finished: Mark,
    queue: VecDeque<Transfer>,
    pub fetches: VecDeque<Fetch>,
    pub offloads: Offloads,
    /// The placement that the peer keeps, since it was the last to be described.
    pub described: Weak<Datatype>,

    /// How many accesses this end has served as a target, and whether the origin has yet to be told.
    served: u64,
    owes_receipt: bool,
    answers: VecDeque<Transfer>,
    /// The newest answer, if it is one word.
    word: Option<u64>,
    pub description: Vec<u8>,
    pub scattered: Option<Placement>,
    pub arrival: Option<Arrival>,

    /// Whether it is in the list of links with something to send.
    is_listed: bool,
}

impl Link {
    #[inline]
    pub fn has_reached(&self, mark: Mark) -> bool {
        let Mark { transfers, accesses, offloads } = self.finished;
        transfers >= mark.transfers && accesses >= mark.accesses && offloads >= mark.offloads
    }

    #[inline(always)]
    pub fn accesses_under_way(&self) -> u64 {
        self.begun.accesses - self.finished.accesses
    }

    /// Whether a packet may go now, since none is queued and no atomic of the adapter's is under way.
    #[inline(always)]
    pub fn is_clear(&self) -> bool {
        self.queue.is_empty() && self.offloads.atomics == 0
    }

    /// Counts an access as served. What it has fetched says so, and stands for any earlier receipt too.
    #[inline(always)]
    pub fn count_served(&mut self, has_fetched: bool, receipt: Receipt) {
        if receipt != Receipt::None {
            (self.served, self.owes_receipt) = (self.served + 1, !has_fetched);
        }
    }

    /// Queues what an access has fetched, or another answer.
    pub fn answer(&mut self, packet: Packet, data: Buffer) {
        let word = self.word.take().map(|word| Transfer::of(Packet::FetchedWord(word), Buffer::EMPTY));
        self.answers.extend(word);
        self.answers.push_back(Transfer::of(packet, data));
    }

    #[inline(always)]
    pub fn answer_word(&mut self, word: u64) {
        if let Some(earlier) = self.word.take() {
            self.answer(Packet::FetchedWord(earlier), Buffer::EMPTY);
        }
        self.word = Some(word);
    }

    /// Counts a transfer that went without being queued.
    #[inline(always)]
    pub fn count_sent(&mut self) {
        self.begun.transfers += 1;
        self.finished.transfers += 1;
    }

    #[inline]
    pub fn enqueue(&mut self, transfer: Transfer, request: Option<Key>) {
        self.begun.transfers += 1;
        self.queue.push_back(Transfer { request, ..transfer });
    }

    /// Sends `transfer` now if nothing stands in its way, and otherwise gives it back.
    #[inline]
    pub fn try_send(&mut self, mut transfer: Transfer, transport: &mut impl Transport) -> Option<Transfer> {
        if !self.is_clear() || transfer.push(transport, self.peer, &mut false).is_err() {
            return Some(transfer);
        }
        self.count_sent();
        None
    }

    /// Answers go first, since the peer may be waiting for them.
    #[inline(always)]
    fn push(
        &mut self,
        transport: &mut impl Transport,
        moved: &mut bool,
        departed: &mut Vec<Key>,
    ) -> Result<(), Blocked> {
        let peer = self.peer;
        while let Some(answer) = self.answers.front_mut() {
            answer.push(transport, peer, moved)?;
            self.answers.pop_front();
        }
        if let Some(word) = self.word {
            transport.send(peer, Packet::FetchedWord(word).header(), 0, |_| {})?;
            (self.word, *moved) = (None, true);
        }
        if self.owes_receipt {
            transport.send(peer, Packet::Receipt(self.served).header(), 0, |_| {})?;
            (self.owes_receipt, *moved) = (false, true);
        }
        while let Some(transfer) = self.queue.front_mut() {
            if self.offloads.atomics != 0 {
                return Err(Blocked::Full);
            }
            transfer.push(transport, peer, moved)?;
            departed.extend(transfer.request);
            self.queue.pop_front();
            self.finished.transfers += 1;
        }
        Ok(())
    }
}

/// The links to the peers that this process has had one-sided traffic with.
#[derive(Default)]
pub(super) struct Links {
    all: Vec<Link>,
    indices: FxHashMap<Peer, usize>,
    /// The one that was last used, which is likely to be the next.
    recent: usize,
    /// Those that may have something to send.
    listed: Vec<usize>,
    /// The peer that is taking turns with this process, and for how many more polls that is assumed.
    partner: Peer,
    polls_left: u8,
}

impl Links {
    #[inline(always)]
    pub fn have_work(&self) -> bool {
        !self.listed.is_empty()
    }

    /// Notes that the next packet is likely to come from `peer`, and to be followed by one to it.
    #[inline(always)]
    pub fn converse(&mut self, peer: Peer) {
        (self.partner, self.polls_left) = (peer, CONVERSATION);
    }

    /// That peer, for one poll.
    #[inline(always)]
    pub fn partner(&mut self) -> Option<Peer> {
        self.polls_left = self.polls_left.checked_sub(1)?;
        Some(self.partner)
    }

    #[inline(always)]
    pub fn get(&self, peer: Peer) -> Option<&Link> {
        let recent = self.all.get(self.recent).filter(|link| link.peer == peer);
        recent.or_else(|| self.all.get(*self.indices.get(&peer)?))
    }

    #[inline(always)]
    pub fn to(&mut self, peer: Peer) -> &mut Link {
        if self.all.get(self.recent).is_none_or(|link| link.peer != peer) {
            self.turn_to(peer);
        }
        &mut self.all[self.recent]
    }

    #[inline(never)]
    fn turn_to(&mut self, peer: Peer) {
        self.recent = *self.indices.entry(peer).or_insert_with(|| {
            self.all.push(Link { peer, ..Link::default() });
            self.all.len() - 1
        });
    }

    /// [`Links::to`], for a caller that will leave it something to send.
    #[inline(always)]
    pub fn listed(&mut self, peer: Peer) -> &mut Link {
        if !std::mem::replace(&mut self.to(peer).is_listed, true) {
            self.listed.push(self.recent);
        }
        &mut self.all[self.recent]
    }

    /// Queues a notice, and returns what the link must reach for it to have left or, if it is counted, arrived.
    pub fn notify(&mut self, peer: Peer, window: WindowId, notice: Notice) -> Mark {
        let link = self.listed(peer);
        link.enqueue(Transfer::of(Packet::Notice(window, notice), Buffer::EMPTY), None);
        if notice != (Notice::Nudge { counted: true }) {
            return Mark { transfers: link.begun.transfers, ..Mark::default() };
        }
        link.begun.accesses += 1;
        link.begun
    }

    /// [`Links::notify`], which sends the notice now if nothing stands in its way.
    #[inline(never)]
    pub fn tell(
        &mut self,
        transport: &mut impl Transport,
        peer: Peer,
        window: WindowId,
        notice: Notice,
    ) -> Mark {
        let header = Packet::Notice(window, notice).header();
        if self.to(peer).is_clear() && transport.send(peer, header, 0, |_| {}).is_ok() {
            return Mark::default();
        }
        self.notify(peer, window, notice)
    }

    pub fn awaited(&self) -> impl Iterator<Item = Peer> {
        let is_busy = |link: &Link| link.is_listed || link.arrival.is_some() || !link.has_reached(link.begun);
        self.all.iter().filter(move |link| is_busy(link)).map(|link| link.peer)
    }
}

impl<T: Transport> Engine<T> {
    /// Comes before a poll. It lets the transport prepare the answer to a lone access as soon as that is seen.
    #[inline(always)]
    pub(crate) fn expect_one_sided(&mut self) {
        #[inline(never)]
        fn expect(transport: &impl Transport, peer: Peer) {
            if transport.shares_memory(peer) {
                transport.has_arrivals(Some(peer));
            }
        }
        if let Some(peer) = self.core.windows.links.partner() {
            expect(&self.transport, peer);
        }
    }

    /// Sends what the links have waiting, and says whether anything went.
    #[inline(never)]
    pub(crate) fn push_links(&mut self) -> bool {
        if !self.core.windows.pass_requests.is_empty() {
            self.issue_passes();
        }
        let (mut moved, mut departed, mut transfers) = (false, Vec::new(), 0);
        let Links { all, listed, .. } = &mut self.core.windows.links;
        let mut blocked = 0;
        for at in 0..listed.len() {
            let link = &mut all[listed[at]];
            let before = link.finished.transfers;
            link.is_listed = link.push(&mut self.transport, &mut moved, &mut departed).is_err();
            transfers += link.finished.transfers - before;
            listed[blocked] = listed[at];
            blocked += usize::from(link.is_listed);
        }
        listed.truncate(blocked);
        self.core.events += transfers;
        for request in departed {
            self.core.complete_with(request, Status::EMPTY);
        }
        if !self.core.windows.have_work() && !self.core.outbox.has_backlog() {
            self.transport.caught_up();
        }
        moved
    }
}
