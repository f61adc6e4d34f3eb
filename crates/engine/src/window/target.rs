//! One-sided packets as they arrive, and the accesses that they ask this process to do.

use candor_datatype::{Buffer, Placement};
use candor_transport::{Appetite, Header, Peer};

use super::control::Gate;
use super::link::Link;
use super::packet::{LONGEST_KEPT, Notice, Packet, Receipt};
use super::{Action, Call, Outside, Window, WindowId, Windows};
use crate::engine::Core;
use crate::p2p::garbled;
use crate::{Counter, Key};

/// An access whose data is arriving.
pub(super) struct Arrival {
    window: Key,
    action: Action,
    place: Result<Buffer, Outside>,
    len: usize,
    received: usize,
    receipt: Receipt,
}

impl Arrival {
    /// Takes the next data, and gives itself to the link unless that was all.
    fn take(mut self, window: &Window, payload: &[u8], link: &mut Link) {
        let (action, gate, offset) = (self.action, window.memory.own_gate(), self.received);
        self.received += payload.len();
        match &self.place {
            Err(_) => {}
            Ok(place) if payload.len() == action.data_len(self.len) => {
                serve_whole(gate, action, &place.slice(0, self.len), payload, link)
            }
            Ok(place) if action.call.is_atomic() => {
                update(gate, action, &place.slice(offset, payload.len()), payload, link)
            }
            Ok(place) => place.write(offset, payload),
        }
        if self.received < action.data_len(self.len) {
            link.arrival = Some(self);
            return;
        }
        if let Err(Outside { call, span, size, .. }) = self.place {
            let ends = Buffer::holding([span.start, span.end].map(isize::to_le_bytes).as_flattened());
            link.answer(Packet::Refused { window: window.id, call, size }, ends);
        }
        link.count_served(action.call.fetches(), self.receipt);
    }
}

impl Link {
    /// The placement that has just been described, or else the last.
    #[inline(never)]
    fn take_placement(&mut self) -> Placement {
        let description = std::mem::take(&mut self.description);
        if description.is_empty() {
            return self.scattered.clone().expect("a peer describes what is not kept");
        }
        let placement = Placement::described(&description).expect("a peer describes a datatype");
        self.scattered = (description.len() <= LONGEST_KEPT).then(|| placement.clone());
        placement
    }
}

/// Does an access whose data is all in `payload`, and queues what it fetches.
#[inline(always)]
fn serve_whole(gate: Gate, action: Action, place: &Buffer, payload: &[u8], link: &mut Link) {
    match action.call {
        Call::Put | Call::Rput => place.write(0, payload),
        Call::Get | Call::Rget => link.answer(Packet::Fetched, place.clone()),
        call => match gate.update_word(action, place, payload) {
            Some(old) if call.fetches() => link.answer_word(old),
            Some(_) => {}
            None => update(gate, action, place, payload, link),
        },
    }
}

/// Updates `place` with the gate closed, and queues what it held if the call fetches.
fn update(gate: Gate, action: Action, place: &Buffer, operands: &[u8], link: &mut Link) {
    let old = if action.call.fetches() { Buffer::scratch(place.len()) } else { Buffer::EMPTY };
    gate.update_packed(action, place, operands, &old);
    if action.call.fetches() {
        link.answer(Packet::Fetched, old);
    }
}

impl Core {
    /// Takes a packet of one of [`KINDS`](super::KINDS).
    ///
    /// Looking for a further packet costs a cache miss, which neither a lone access nor its answer waits for.
    #[inline(never)]
    pub(crate) fn receive_one_sided(
        &mut self,
        peer: Peer,
        kind: u8,
        (a, b): (u64, u64),
        c: u64,
        payload: &[u8],
    ) -> Appetite {
        match Packet::decode(Header { kind, words: [a, b, c] }).unwrap_or_else(|| garbled(kind)) {
            Packet::Access { window, action, displacement, len, receipt, is_scattered } => {
                self.begin_access(
                    peer,
                    window,
                    (action, receipt),
                    (displacement, len, is_scattered),
                    payload,
                );
                if receipt == Receipt::AtOnce {
                    self.windows.links.converse(peer);
                    return Appetite::Enough;
                }
            }
            Packet::Data => {
                let Windows { all, links, .. } = &mut self.windows;
                let link = links.listed(peer);
                let arrival = link.arrival.take().expect("data follows an access");
                let window = &all[arrival.window];
                arrival.take(window, payload, link);
            }
            Packet::Description => self.windows.links.to(peer).description.extend_from_slice(payload),
            Packet::Fetched => {
                return self.take_fetched(peer, |result, received| {
                    result.write(received, payload);
                    payload.len()
                });
            }
            Packet::FetchedWord(value) => {
                return self.take_fetched(peer, |result, _| {
                    result.set_value(value);
                    result.len()
                });
            }
            Packet::Refused { window, call, size } => self.take_refusal(peer, window, call, size, payload),
            Packet::Receipt(accesses) => return self.take_receipt(peer, accesses),
            Packet::Pass(window) => self.take_pass(peer, window, payload),
            Packet::Notice(window, notice) => {
                self.take_notice(peer, window, notice);
                // Those that answer or need an answer come one at a time.
                if matches!(notice, Notice::Lock(_) | Notice::Granted | Notice::Post | Notice::Complete) {
                    return Appetite::Enough;
                }
            }
        }
        Appetite::More
    }

    #[inline(always)]
    fn begin_access(
        &mut self,
        peer: Peer,
        id: WindowId,
        (action, receipt): (Action, Receipt),
        (displacement, len, is_scattered): (isize, usize, bool),
        payload: &[u8],
    ) {
        let key = self.windows.find(id).expect("a window is freed only once no member has an epoch open");
        let Windows { all, links, .. } = &mut self.windows;
        let (window, link) = (&all[key], links.listed(peer));
        self.counters.count(Counter::ServedAccess);
        let placement = if is_scattered {
            self.counters.count(Counter::DescribedAccess);
            link.take_placement()
        } else if payload.len() == action.data_len(len)
            && let Some(place) = window.memory.own_run(displacement, len)
        {
            serve_whole(window.memory.own_gate(), action, &place, payload, link);
            return link.count_served(action.call.fetches(), receipt);
        } else {
            Placement::Run(len)
        };
        let place = window.memory.locate(window.memory.controls.own, action.call, displacement, &placement);
        Arrival { window: key, action, place, len, received: 0, receipt }.take(window, payload, link);
    }

    #[inline(never)]
    fn take_notice(&mut self, peer: Peer, id: WindowId, notice: Notice) {
        let key = self.windows.find(id);
        let Windows { all, links, pass_requests, .. } = &mut self.windows;
        if notice == (Notice::Nudge { counted: true }) {
            links.listed(peer).count_served(false, Receipt::AfterBatch);
        }
        // Nobody waits for an unlock or a nudge to arrive, so one can outlive its window.
        let Some(key) = key else { return };
        let window = &mut all[key];
        match notice {
            Notice::Lock(lock) => {
                if window.claim(window.memory.controls.own, lock, Some(peer)) {
                    links.notify(peer, id, Notice::Granted);
                } else {
                    self.counters.count(Counter::ContendedLock);
                }
            }
            Notice::Granted => window.take_grant(peer, links),
            Notice::Unlock(lock) => drop(window.leave(window.memory.controls.own, lock, links)),
            Notice::Nudge { .. } => window.review_claims(links),
            Notice::AskForPass => {
                links.listed(peer);
                pass_requests.push((peer, key));
            }
            Notice::Post => drop(window.posted.insert(peer)),
            Notice::Complete => drop(window.exposed_to.remove(&peer)),
        }
        self.events += 1;
    }
}
