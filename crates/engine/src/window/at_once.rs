//! The quick way of accesses that have plain buffers and no request.

use candor_datatype::{Op, Placement, Plain, Predefined};
use candor_transport::Transport;

use super::control::Gate;
use super::memory::Standing;
use super::packet::{Packet, Receipt};
use super::{Action, Window, Windows};
use crate::{Counter, Engine, Key, Rank, SHORT_PAYLOAD};

/// Bytes of a neighbour's that the program may access now.
pub struct Spot<'a> {
    /// The bytes, for a put or a get.
    pub memory: Plain,
    gate: Gate<'a>,
}

impl Spot<'_> {
    /// Applies `op`, if it suits `element` and a CPU atomic can do so now. Returns what the element held.
    #[inline(always)]
    pub fn update(&self, op: Op, element: Predefined, operand: u64) -> Option<u64> {
        let word = self.memory.word()?;
        self.gate.pass(
            #[inline(always)]
            || word.update(op, element, operand),
        )?
    }

    /// Does all of an access whose `data` and `result` are each empty or as long as the bytes.
    #[inline(always)]
    pub fn perform(&self, action: Action, data: &Plain, result: &Plain) {
        if !self.memory.is_empty() || !action.call.is_atomic() {
            self.gate.perform(action, &self.memory.clone(), data, result);
        }
    }

    /// Stores `new` in place of `expected`, if a CPU atomic can do so now. Returns what the element held.
    #[inline(always)]
    pub fn compare_and_swap(&self, expected: u64, new: u64) -> Option<u64> {
        let word = self.memory.word()?;
        self.gate.pass(
            #[inline(always)]
            || word.compare_and_swap(expected, new),
        )
    }
}

impl Window {
    /// The short cut to `len` bytes of a neighbour's, if they are inside its window and the epoch admits them.
    #[inline(always)]
    pub fn spot(&mut self, target: Rank, displacement: isize, len: usize) -> Option<Spot<'_>> {
        let index = self.memory.find(target)?;
        let part = self.memory.parts.get(index)?;
        let memory = part.neighbour.run(displacement, len)?;
        if part.standing != Standing::Admitted && !self.epoch.admits_all() {
            return None;
        }
        Some(Spot { memory, gate: self.memory.controls.gate_at(index, part.neighbour.block) })
    }
}

impl<T: Transport> Engine<T> {
    /// Sends a short access with no request to a run of bytes, if nothing stands in its way, and says whether it did.
    ///
    /// `result` is as long as the run if the call fetches, and otherwise `data` is.
    #[inline(always)]
    pub fn access_at_once(
        &mut self,
        key: Key,
        action: Action,
        (rank, displacement): (Rank, isize),
        data: &Plain,
        result: Plain,
    ) -> bool {
        let Windows { all, links, .. } = &mut self.core.windows;
        let (Some(window), fetches) = (all.get_mut(key), action.call.fetches()) else { return false };
        let len = if fetches { result.len() } else { data.len() };
        if displacement < 0 || rank >= window.group.size() {
            return false;
        } else if len == 0 {
            return window.admits(rank);
        }
        let peer = window.group.peer(rank);
        if data.len() > SHORT_PAYLOAD.min(self.transport.max_payload(peer))
            || window.memory.check(action.call, rank, displacement, &Placement::Run(len)).is_err()
        {
            return false;
        }
        let (id, wants_receipt, is_fixed) =
            (window.id, window.wants_receipts(rank), window.memory.regions.is_none());
        // A rank that the epoch knows of is admitted, and its memory is not mapped.
        let target = match window.targets.get_mut(&rank) {
            Some(target) => target,
            None if window.memory.find_mapped(rank).is_some() => return false,
            None => {
                if !window.admits(rank) {
                    return false;
                }
                window.target(rank, links)
            }
        };
        if target.awaits_lock
            || self.transport.remote_memory(peer).is_some() && is_fixed && target.may_offload(action)
        {
            return false;
        }
        if !wants_receipt && !fetches {
            self.transport.expect_more(peer);
        }
        let link = links.to(peer);
        let receipt = link.receipt_for(action, wants_receipt);
        let header =
            Packet::Access { window: id, action, displacement, len, receipt, is_scattered: false }.header();
        let is_sent = link.is_clear()
            && link.accesses_under_way() < self.core.settings.window_backlog as u64
            && self
                .transport
                .send(
                    peer,
                    header,
                    data.len(),
                    #[inline(always)]
                    |payload| data.read(0, payload),
                )
                .is_ok();
        if is_sent {
            target.number(link, receipt, fetches.then(|| result.into()), None);
            link.count_sent();
            if receipt != Receipt::None {
                links.converse(peer);
            }
            self.core.counters.count(Counter::AccessAtOnce);
        }
        is_sent
    }
}
