//! Accesses that the adapter does, with no help from their target.
//!
//! An origin's first access to a rank goes as packets, and asks for a pass. Only then does the target register its
//! memory, so a window costs nothing for the ranks that never meet in it.

use std::collections::VecDeque;

use candor_datatype::{Buffer, Op, Placement};
use candor_transport::remote::{Operation, RemoteAddress, Reuse, Rights};
use candor_transport::{Peer, Transport};

use super::link::Mark;
use super::packet::{Notice, Packet};
use super::{Access, Action, Call, Shape, WindowId, Windows};
use crate::engine::Core;
use crate::errand::Errand;
use crate::{Counter, Engine, Key, Status};

/// What lets an origin's adapter into a target's part of a window.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    start: RemoteAddress,
    shape: Shape,
    has_atomics: bool,
}

impl Pass {
    fn encode(self) -> Buffer {
        let ([a, b, c], Shape { size, unit }) = (self.start.words(), self.shape);
        let words = [a, b, c, size as u64, unit as u64, self.has_atomics.into()];
        Buffer::holding(words.map(u64::to_le_bytes).as_flattened())
    }

    fn decode(payload: &[u8]) -> Self {
        let [a, b, c, size, unit, has_atomics] =
            std::array::from_fn(|word| u64::from_le_bytes(payload.as_chunks().0[word]));
        let shape = Shape { size: size as usize, unit: unit as isize };
        Self { start: RemoteAddress::from_words([a, b, c]), shape, has_atomics: has_atomics != 0 }
    }

    /// Where the access goes, if that is one run inside the window. The target refuses what is outside.
    fn locate(self, access: &Access) -> Option<RemoteAddress> {
        let Placement::Run(len) = access.placement else { return None };
        let offset = usize::try_from(access.displacement.checked_mul(self.shape.unit)?).ok()?;
        (offset.checked_add(len)? <= self.shape.size).then(|| self.start.plus(offset))
    }
}

/// An access that the adapter has.
pub(crate) struct Offloaded {
    number: u64,
    is_atomic: bool,
    request: Option<Key>,
}

/// The offloaded accesses on one link, which end in any order.
#[derive(Default)]
pub(super) struct Offloads {
    /// Whether each has ended, from the oldest that has not.
    ended: VecDeque<bool>,
    /// How many are atomic. Packets wait for those, since the target's CPU must not update what its adapter does.
    pub atomics: usize,
}

/// The adapter's operation for an atomic access, if it has one.
fn atomic_operation(
    Access { action: Action { call, op, element }, len, data, .. }: &Access,
) -> Option<Operation> {
    let operand = |index: usize| data.slice(8 * index, 8).value();
    match (call, op) {
        _ if *len != 8 || element.size() != 8 || !element.compares_bitwise() => None,
        (Call::CompareAndSwap, _) => Some(Operation::CompareSwap { new: operand(0), expected: operand(1) }),
        (_, Op::Sum) => Some(Operation::FetchAdd(operand(0))),
        (_, Op::NoOp) => Some(Operation::FetchAdd(0)),
        _ => None,
    }
}

impl<T: Transport> Engine<T> {
    /// Hands an access to the adapter if it can take it. Its lock is held, and its target may be offloaded to.
    ///
    /// The result is then how far the link must get before the next access may start.
    #[inline(never)]
    pub(super) fn offload(&mut self, key: Key, access: &Access, request: Option<Key>) -> Option<Mark> {
        let Windows { all, links, .. } = &mut self.core.windows;
        let (window, rank, call) = (&mut all[key], access.target, access.action.call);
        let peer = window.group.peer(rank);
        let Some(&pass) = window.passes.get(&rank) else {
            window.passes.insert(rank, None);
            links.notify(peer, window.id, Notice::AskForPass);
            self.push_links();
            return None;
        };
        window.targets.get_mut(&rank)?.lacks_pass = pass.is_none();
        let (pass, link) = (pass?, links.to(peer));
        let remote = pass.locate(access)?;
        let (operation, local) = match call {
            Call::Put | Call::Rput => (Operation::Write, &access.data),
            Call::Get | Call::Rget => (Operation::Read, &access.result),
            // The target's CPU may still be doing this origin's earlier updates.
            _ if link.accesses_under_way() == 0 && pass.has_atomics && remote.is_aligned() => {
                (atomic_operation(access)?, if call.fetches() { &access.result } else { &Buffer::EMPTY })
            }
            _ => return None,
        };
        let (number, is_atomic) = (link.begun.offloads + 1, operation.is_atomic());
        let errand = Errand::Access(peer, Offloaded { number, is_atomic, request });
        let reuse = self.start_errand(errand, operation, local, remote)?;

        let Windows { all, links, .. } = &mut self.core.windows;
        let (target, link) = (all[key].targets.get_mut(&rank).expect("it was just seen"), links.to(peer));
        link.offloads.ended.push_back(false);
        link.offloads.atomics += usize::from(is_atomic);
        (link.begun.offloads, target.last_offload) = (number, number);
        if reuse == Reuse::Later {
            target.local.offloads = number;
        }
        self.core.counters.count(match operation {
            Operation::Write => Counter::AdapterPut,
            Operation::Read => Counter::AdapterGet,
            _ => Counter::AdapterAtomic,
        });
        let limit = self.core.settings.window_backlog as u64;
        let is_over_limit = number - link.finished.offloads > limit;
        Some(Mark { offloads: if is_over_limit { number - limit / 2 } else { 0 }, ..Mark::default() })
    }

    /// Answers those who have asked for a pass. One who gets no answer goes on with packets.
    #[cold]
    pub(super) fn issue_passes(&mut self) {
        let Windows { all, links, pass_requests, .. } = &mut self.core.windows;
        for (peer, key) in pass_requests.drain(..) {
            let Some((window, adapter)) = all.get_mut(key).zip(self.transport.remote_memory(peer)) else {
                continue;
            };
            let own = &window.memory.parts[window.memory.controls.own].neighbour;
            if window.exposure.is_none() && !own.memory.is_empty() {
                window.exposure = adapter.expose(&own.memory, Rights::All);
            }
            if let Some(exposure) = &window.exposure {
                let shape = Shape { size: own.memory.len(), unit: own.unit };
                let pass = Pass { start: exposure.start_for(peer), shape, has_atomics: exposure.has_atomics };
                links.listed(peer).answer(Packet::Pass(window.id), pass.encode());
            }
        }
    }
}

impl Core {
    #[cold]
    pub(super) fn take_pass(&mut self, peer: Peer, id: WindowId, payload: &[u8]) {
        // Nobody waits for a pass, so one can outlive its window.
        let Some(&key) = self.windows.by_id.get(&id) else { return };
        let window = &mut self.windows.all[key];
        let rank = window.rank_of(peer);
        window.passes.insert(rank, Some(Pass::decode(payload)));
        window.targets.entry(rank).and_modify(|target| target.lacks_pass = false);
    }

    pub(crate) fn finish_offloaded(
        &mut self,
        peer: Peer,
        Offloaded { number, is_atomic, request }: Offloaded,
    ) {
        let link = self.windows.links.to(peer);
        link.offloads.atomics -= usize::from(is_atomic);
        link.offloads.ended[(number - link.finished.offloads - 1) as usize] = true;
        while link.offloads.ended.pop_front_if(|has_ended| *has_ended).is_some() {
            link.finished.offloads += 1;
        }
        self.events += 1;
        if let Some(request) = request {
            self.complete_with(request, Status::EMPTY);
        }
    }
}
