//! One-sided packets as they arrive, and the accesses that they ask this process to do.

use candor_datatype::{Buffer, Placement};
use candor_transport::{Header, Peer};

use super::control::Gate;
use super::link::{Link, Transfer};
use super::packet::{Notice, Packet};
use super::{Action, Outside, WindowId, Windows};
use crate::engine::Core;
use crate::{Counter, Key};

/// An access whose data is arriving.
pub(super) struct Arrival {
    window: Key,
    action: Action,
    place: Result<Buffer, Outside>,
    len: usize,
    received: usize,
}

impl Arrival {
    /// Takes the next data, and says whether that was all.
    #[inline]
    fn take(&mut self, gate: Gate, payload: &[u8], link: &mut Link) -> bool {
        let (action, offset) = (self.action, self.received);
        self.received += payload.len();
        let expected = action.data_len(self.len);
        match &self.place {
            Err(_) => {}
            Ok(place) if action.call.is_atomic() && payload.len() == expected && place.len() == self.len => {
                update(gate, action, place, payload, link, true)
            }
            Ok(place) if action.call.is_atomic() => {
                let len = if payload.len() == expected { self.len } else { payload.len() };
                update(gate, action, &place.slice(offset, len), payload, link, false)
            }
            Ok(place) if action.call.fetches() => {
                link.answers.push_back(Transfer::of(Packet::Fetched, place.slice(0, self.len)))
            }
            Ok(place) => place.write(offset, payload),
        }
        self.received == expected
    }
}

/// Updates `place`, and queues what it held if the call fetches.
#[inline]
fn update(gate: Gate, action: Action, place: &Buffer, operands: &[u8], link: &mut Link, is_whole: bool) {
    let fetches = action.call.fetches();
    let answer = match is_whole.then(|| gate.update_word(action, place, operands)).flatten() {
        Some(old) => Transfer::of(Packet::FetchedWord(old), Buffer::EMPTY),
        None => {
            let old = if fetches { Buffer::scratch(place.len()) } else { Buffer::EMPTY };
            gate.update_packed(action, place, operands, &old);
            Transfer::of(Packet::Fetched, old)
        }
    };
    if fetches {
        link.answers.push_back(answer);
    }
}

impl Core {
    /// Takes a packet of one of [`KINDS`](super::KINDS).
    pub(crate) fn receive_one_sided(&mut self, peer: Peer, header: Header, payload: &[u8]) {
        match Packet::decode(header) {
            Packet::Access { window, action, displacement, len } => {
                self.begin_arrival(peer, window, action, displacement, len, payload)
            }
            Packet::Data => {
                let Windows { all, links, .. } = &mut self.windows;
                let link = links.listed(peer);
                let arrival = link.arrival.take().expect("data follows an access");
                serve(&all[arrival.window], arrival, payload, link);
            }
            Packet::Description => self.windows.links.to(peer).description.extend_from_slice(payload),
            Packet::Fetched => self.take_fetched(peer, |result, received| {
                result.write(received, payload);
                payload.len()
            }),
            Packet::FetchedWord(value) => self.take_fetched(peer, |result, _| {
                result.set_value(value);
                result.len()
            }),
            Packet::Refused { window, call, size } => self.take_refusal(peer, window, call, size, payload),
            Packet::Receipt(accesses) => self.take_receipt(peer, accesses),
            Packet::Notice(window, notice) => self.take_notice(peer, window, notice),
        }
    }

    #[inline]
    fn begin_arrival(
        &mut self,
        peer: Peer,
        id: WindowId,
        action: Action,
        displacement: isize,
        len: usize,
        payload: &[u8],
    ) {
        let Windows { all, by_id, links } = &mut self.windows;
        let key = *by_id.get(&id).expect("a window is freed only once no member has an epoch open");
        let (window, link) = (&all[key], links.listed(peer));
        let placement = if link.description.is_empty() {
            Placement::Run(len)
        } else {
            self.counters.count(Counter::DescribedAccess);
            Placement::described(&std::mem::take(&mut link.description)).expect("a peer describes a datatype")
        };
        let place = window.memory.locate(window.memory.controls.own, action.call, displacement, &placement);
        self.counters.count(Counter::ServedAccess);
        serve(window, Arrival { window: key, action, place, len, received: 0 }, payload, link);
    }

    fn take_notice(&mut self, peer: Peer, id: WindowId, notice: Notice) {
        let Windows { all, by_id, links } = &mut self.windows;
        if notice == (Notice::Nudge { counted: true }) {
            let link = links.listed(peer);
            (link.served, link.owes_receipt) = (link.served + 1, true);
        }
        // Nobody waits for an unlock or a nudge to arrive, so one can outlive its window.
        let Some(&key) = by_id.get(&id) else { return };
        let window = &mut all[key];
        match notice {
            Notice::Lock(lock) => {
                if !window.claim(window.memory.controls.own, lock, Some(peer), links) {
                    self.counters.count(Counter::ContendedLock);
                }
            }
            Notice::Granted => window.take_grant(window.rank_of(peer), links),
            Notice::Unlock(lock) => drop(window.leave(window.memory.controls.own, lock, links)),
            Notice::Nudge { .. } => window.review_claims(links),
            Notice::Post => drop(window.posted.insert(peer)),
            Notice::Complete => drop(window.exposed_to.as_mut().map(|origins| origins.remove(&peer))),
        }
        self.events += 1;
    }
}

#[inline]
fn serve(window: &super::Window, mut arrival: Arrival, payload: &[u8], link: &mut Link) {
    let controls = &window.memory.controls;
    if !arrival.take(controls.gate(controls.own), payload, link) {
        link.arrival = Some(arrival);
        return;
    }
    if let Err(Outside { call, span, size, .. }) = arrival.place {
        let ends = Buffer::holding([span.start, span.end].map(isize::to_le_bytes).as_flattened());
        link.answers.push_back(Transfer::of(Packet::Refused { window: window.id, call, size }, ends));
    }
    link.served += 1;
    link.owes_receipt = !arrival.action.call.fetches();
}
