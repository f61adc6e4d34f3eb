//! Sends that are under way, and packets that wait for the transport.

use std::collections::VecDeque;
use std::ops::Range;

use candor_diagnose::{Kind, Stage};
use candor_settings::Settings;
use candor_transport::{Blocked, Peer, Transport};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Pull;
use super::buffered::Accounts;
use super::fetch::Fetch;
use super::outgoing::{Link, Outgoing, Payer, RELIED_ON, SendId, Step};
use super::packet::Packet;
use crate::engine::Core;
use crate::{Counter, Engine, Key, Outcome, Status};

/// Longer payloads are worth the transport's choosing how to store them.
pub const SHORT_PAYLOAD: usize = 2 << 10;

/// What waits for one peer. Replies go first, and no message waits behind another's bulk data.
#[derive(Default)]
struct Backlog {
    /// These wait only for the transport to be free to call, which it is not while it lends a packet.
    pulls: Vec<Pull>,
    /// These hold nothing up, and each flush takes the first a piece further.
    fetches: VecDeque<Fetch>,
    control: VecDeque<Packet>,
    /// In the order of sending, which is the order of matching.
    messages: VecDeque<SendId>,
    accepted: VecDeque<SendId>,
}

impl Backlog {
    /// With no more memory than a few replies take.
    fn trimmed(mut self) -> Self {
        self.control.shrink_to(8);
        Self { control: self.control, ..Self::default() }
    }

    fn has_packets(&self) -> bool {
        !(self.control.is_empty() && self.messages.is_empty() && self.accepted.is_empty())
    }
}

pub(crate) struct Outbox {
    pub(super) sends: slab::Slab<Outgoing>,
    /// Only peers that something waits for.
    backlogs: FxHashMap<Peer, Backlog>,
    /// An emptied one, whose memory the next takes.
    spare: Backlog,
    /// Spare room for the list of those peers.
    flushing: Vec<Peer>,
    /// How many sends wait for each peer to accept them.
    unaccepted: FxHashMap<Peer, usize>,
    paused_by: FxHashSet<Peer>,
    whole_limit: usize,
    /// How much more may be sent before listening for a pause.
    unheard: usize,
    pub(super) accounts: Accounts,
    held: usize,
    /// How much may be held past the bound, because the job stood still without it.
    relief: usize,
}

impl Outbox {
    pub fn new(settings: &Settings, max_payload: usize) -> Self {
        Self {
            sends: slab::Slab::new(),
            backlogs: FxHashMap::default(),
            spare: Backlog::default(),
            flushing: Vec::new(),
            unaccepted: FxHashMap::default(),
            paused_by: FxHashSet::default(),
            whole_limit: SHORT_PAYLOAD.min(max_payload).min(settings.eager_limit),
            unheard: listening_interval(settings),
            accounts: Accounts::default(),
            held: 0,
            relief: 0,
        }
    }

    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !self.backlogs.is_empty()
    }

    pub fn destination(&self, send: SendId) -> Peer {
        self.sends[send].peer
    }

    pub fn has_unaccepted(&self) -> bool {
        !self.unaccepted.is_empty()
    }

    pub fn awaited(&self) -> impl Iterator<Item = Peer> {
        self.backlogs.keys().chain(self.unaccepted.keys()).copied()
    }

    /// A send's kind, peer, tag, length and stage.
    pub fn describe(&self, id: SendId) -> (Kind, Peer, u32, usize, Stage) {
        let send = &self.sends[id];
        let stage = match send.step {
            Step::Announce | Step::Eager => Stage::Unstarted,
            Step::AwaitAccept => Stage::Announced,
            Step::Data { .. } | Step::Done => Stage::Moving,
        };
        let kind = if send.synchronous { Kind::SynchronousSend } else { Kind::Send };
        (kind, send.peer, send.envelope.pattern.tag, send.data.len(), stage)
    }

    /// Whether a message of `len` bytes may go whole to any peer, with no look at that peer's state.
    #[inline(always)]
    pub(super) fn admits_whole(&mut self, len: usize) -> bool {
        let admitted = len <= self.whole_limit
            && len <= self.unheard
            && self.backlogs.is_empty()
            && self.paused_by.is_empty();
        if admitted {
            self.unheard -= len;
        }
        admitted
    }

    pub(super) fn is_due_to_listen(&mut self, len: usize, settings: &Settings) -> bool {
        let left = self.unheard.checked_sub(if len <= settings.eager_limit { len } else { 0 });
        self.unheard = left.unwrap_or(listening_interval(settings));
        left.is_none()
    }

    fn backlog(&mut self, peer: Peer) -> &mut Backlog {
        self.backlogs.entry(peer).or_insert_with(|| std::mem::take(&mut self.spare))
    }

    pub(super) fn push_control(&mut self, peer: Peer, packet: Packet) {
        self.backlog(peer).control.push_back(packet);
    }

    pub(super) fn push_pull(&mut self, peer: Peer, pull: Pull) {
        self.backlog(peer).pulls.push(pull);
    }

    pub(super) fn set_paused(&mut self, peer: Peer, paused: bool) {
        if paused {
            self.paused_by.insert(peer)
        } else {
            self.paused_by.remove(&peer)
        };
    }

    pub(super) fn buffer(&mut self, id: SendId) {
        let send = &mut self.sends[id];
        (send.data, send.payer) = (send.data.snapshot(), Payer::Buffered);
        self.accounts.charge(id, send.data.len());
    }
}

/// How much a rank sends between looks for a pause, and so how far it can overshoot a receiver's bound.
fn listening_interval(settings: &Settings) -> usize {
    settings.unexpected_limit / 16
}

impl Core {
    /// Files a send that has pushed all that it can without its receiver.
    fn settle(&mut self, id: SendId) {
        let send = &self.outbox.sends[id];
        if send.step == Step::Done {
            return self.finish_send(id, Outcome::Done);
        }
        *self.outbox.unaccepted.entry(send.peer).or_default() += 1;
        if send.cancelled {
            self.outbox.push_control(send.peer, Packet::Revoke(send.envelope, id));
        } else if matches!(send.payer, Payer::Request(_)) {
            self.hold_if_allowed(id);
        }
    }

    fn finish_send(&mut self, id: SendId, outcome: Outcome) {
        let Outgoing { payer, data, .. } = self.outbox.sends.remove(id);
        match payer {
            Payer::Caller => {}
            Payer::Request(request) => self.complete_with(request, Status { outcome, ..Status::EMPTY }),
            Payer::Buffered => self.refund(id, data.len()),
            Payer::Held => {
                self.outbox.held -= data.len();
                if self.outbox.held == 0 {
                    self.outbox.relief = 0;
                }
            }
        }
    }

    /// Completes a short standard send that waits for its receive, by keeping a copy, within the bound.
    pub(super) fn hold_if_allowed(&mut self, id: SendId) -> bool {
        let outbox = &mut self.outbox;
        let send = &mut outbox.sends[id];
        if !send.may_be_held() {
            return false;
        }
        let bound = if outbox.paused_by.contains(&send.peer) { 0 } else { self.settings.unexpected_limit };
        if outbox.held + send.data.len() > bound + outbox.relief {
            return false;
        }
        outbox.held += send.data.len();
        send.data = send.data.snapshot();
        self.counters.count(Counter::HeldSend);
        if let Payer::Request(request) = std::mem::replace(&mut send.payer, Payer::Held) {
            self.complete_with(request, Status::EMPTY);
        }
        true
    }

    pub(super) fn send_accepted(&mut self, id: SendId, receive: Key, wanted: Range<usize>) {
        let send = &mut self.outbox.sends[id];
        if send.step == Step::Eager {
            // The receive matched before the last fragment left, so there is nothing more to wait for.
            send.synchronous = false;
            return;
        }
        (send.step, send.sent, send.exposure) =
            (Step::Data { receive, wanted: wanted.end }, wanted.start, None);
        let peer = send.peer;
        super::count_down(&mut self.outbox.unaccepted, peer);
        match wanted.len() {
            0 => self.finish_send(id, Outcome::Done),
            _ => self.outbox.backlog(peer).accepted.push_back(id),
        }
    }

    pub(super) fn send_revoked(&mut self, id: SendId) {
        super::count_down(&mut self.outbox.unaccepted, self.outbox.sends[id].peer);
        self.counters.count(Counter::RevokedSend);
        self.finish_send(id, Outcome::Cancelled);
    }

    pub(crate) fn cancel_send(&mut self, id: SendId) {
        let send = &mut self.outbox.sends[id];
        let (peer, envelope) = (send.peer, send.envelope);
        match (send.step, std::mem::replace(&mut send.cancelled, true)) {
            (Step::Announce, _) => {
                let queued = &mut self.outbox.backlogs.get_mut(&peer).expect("the send is queued").messages;
                // Programs cancel in order or in reverse.
                if queued.pop_front_if(|first| *first == id).is_none() {
                    queued.remove(queued.iter().rposition(|&other| other == id).expect("the send is queued"));
                }
                self.finish_send(id, Outcome::Cancelled);
            }
            (Step::AwaitAccept, false) => self.outbox.push_control(peer, Packet::Revoke(envelope, id)),
            _ => {}
        }
    }
}

impl<T: Transport> Engine<T> {
    /// Pushes a send, and sets `moved` if any packet went.
    fn push_send(&mut self, id: SendId, moved: &mut bool) -> Result<(), Blocked> {
        let Core { outbox, counters, settings, .. } = &mut self.core;
        let (transport, paused_by) = (&mut self.transport, &outbox.paused_by);
        let mut link =
            Link { transport, paused_by, counters, eager_limit: settings.eager_limit, moved: false };
        let pushed = outbox.sends[id].push(id, &mut link);
        *moved |= link.moved;
        pushed
    }

    /// Starts a send, and returns it unless it is already done.
    pub(super) fn start_outgoing(&mut self, send: Outgoing) -> Option<SendId> {
        let peer = send.peer;
        let id = self.core.outbox.sends.insert(send);
        let is_behind = self.core.outbox.backlogs.get(&peer).is_some_and(Backlog::has_packets);
        if is_behind || self.push_send(id, &mut false).is_err() {
            self.core.counters.count(Counter::QueuedSend);
            self.core.outbox.backlog(peer).messages.push_back(id);
            return Some(id);
        }
        self.core.settle(id);
        self.core.outbox.sends.contains(id).then_some(id)
    }

    /// Sends what has been waiting for the transport, and says whether anything went.
    #[inline(never)]
    pub(crate) fn flush(&mut self) -> bool {
        let mut moved = false;
        let mut peers = std::mem::take(&mut self.core.outbox.flushing);
        peers.extend(self.core.outbox.backlogs.keys());
        for peer in peers.drain(..) {
            moved |= self.start_reads(peer);
            let (is_flushed, outbox) = (self.flush_to(peer, &mut moved).is_ok(), &mut self.core.outbox);
            if is_flushed && outbox.backlogs[&peer].fetches.is_empty() {
                outbox.spare = outbox.backlogs.remove(&peer).expect("the peer has a backlog").trimmed();
            }
        }
        self.core.outbox.flushing = peers;
        if !self.core.outbox.has_backlog() && !self.core.windows.have_work() {
            self.transport.caught_up();
        }
        moved
    }

    /// Does what is due for the messages that `peer` has left to be read, and says whether anything was.
    fn start_reads(&mut self, peer: Peer) -> bool {
        let backlog = self.core.outbox.backlog(peer);
        let pulls = std::mem::take(&mut backlog.pulls);
        if pulls.is_empty() && backlog.fetches.is_empty() {
            return false;
        } else if !self.transport.shares_memory(peer) {
            pulls.into_iter().for_each(|pull| self.start_pull(peer, pull));
            return true;
        }
        backlog.fetches.extend(pulls.into_iter().map(Fetch::new));
        while let Some(fetch) = self.core.outbox.backlog(peer).fetches.pop_front() {
            if let Some(rest) = self.fetch_piece(peer, fetch) {
                self.core.outbox.backlog(peer).fetches.push_front(rest);
                break;
            }
        }
        true
    }

    fn flush_to(&mut self, peer: Peer, moved: &mut bool) -> Result<(), Blocked> {
        loop {
            let backlog = self.core.outbox.backlogs.get_mut(&peer).expect("the peer has a backlog");
            while let Some(packet) = backlog.control.front() {
                packet.send(&mut self.transport, peer)?;
                backlog.control.pop_front();
                *moved = true;
            }
            let is_message = !backlog.messages.is_empty();
            let Some(&id) = backlog.messages.front().or(backlog.accepted.front()) else { return Ok(()) };
            self.push_send(id, moved)?;
            let backlog = self.core.outbox.backlogs.get_mut(&peer).expect("the peer has a backlog");
            if is_message { &mut backlog.messages } else { &mut backlog.accepted }.pop_front();
            self.core.settle(id);
        }
    }

    /// Whether a standard send waits for its receive only because the bound was reached.
    pub fn has_sends_past_the_bound(&self) -> bool {
        self.core.outbox.sends.iter().any(|(_, send)| send.may_be_held())
    }

    /// Completes standard sends that wait for their receive only because the bound was reached.
    ///
    /// This is for when the whole job stands still. Each call doubles what may be held, and says whether it helped.
    pub fn hold_past_the_bound(&mut self) -> bool {
        let outbox = &mut self.core.outbox;
        let waiting: Vec<_> =
            outbox.sends.iter().filter(|(_, send)| send.may_be_held()).map(|(id, _)| id).collect();
        if !waiting.is_empty() {
            outbox.relief = 2 * outbox.held + 16 * RELIED_ON;
        }
        waiting.into_iter().filter(|&id| self.core.hold_if_allowed(id)).count() > 0
    }
}
