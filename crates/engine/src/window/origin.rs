//! Starts accesses, and takes their answers.

use std::sync::{Arc, Weak};

use candor_datatype::{Buffer, Placement};
use candor_transport::{Appetite, Peer, Transport};

use super::link::{Fetch, Link, Mark, Transfer};
use super::packet::{LONGEST_KEPT, Packet, Receipt};
use super::{
    Access, Action, Call, LockType, Need, Outside, Window, WindowError, WindowId, WindowWait, Windows,
};
use crate::engine::Core;
use crate::request::{Owner, Phase};
use crate::{Counter, Engine, Key, Rank, Started, Status};

/// What an access epoch knows of one rank.
#[derive(Default)]
pub(super) struct Target {
    /// The lock that its owner holds or is asked for on behalf of this process.
    pub lock: Option<LockType>,
    pub awaits_lock: bool,
    /// The accesses that wait for that lock, with their requests.
    pub deferred: Vec<(Access, Option<Key>)>,
    /// What the link must reach for the accesses' buffers to be free again.
    pub local: Mark,
    /// The numbers of the last access in packets, and of the last by the adapter.
    pub last: u64,
    pub last_offload: u64,
    /// Whether it has been asked for a pass, and has given none.
    pub lacks_pass: bool,
}

impl Target {
    /// Whether the adapter might do this. Its atomics exclude no CPU, so nobody else may be updating the target.
    #[inline]
    pub fn may_offload(&self, action: Action) -> bool {
        !self.lacks_pass && (!action.call.is_atomic() || self.lock == Some(LockType::Exclusive))
    }

    /// Numbers an access and queues any description of it. The caller sends or queues what is returned.
    #[inline]
    fn begin(
        &mut self,
        link: &mut Link,
        (window, wants_receipt): (WindowId, bool),
        access: Access,
        request: Option<Key>,
    ) -> Transfer {
        let Access { action, displacement, placement, len, data, result, .. } = access;
        let (receipt, is_scattered) =
            (link.receipt_for(action, wants_receipt), matches!(placement, Placement::Scattered(_)));
        if let Placement::Scattered(datatype) = &placement
            && Arc::as_ptr(datatype) != link.described.as_ptr()
        {
            let description = placement.describe();
            link.described =
                if description.len() <= LONGEST_KEPT { Arc::downgrade(datatype) } else { Weak::new() };
            link.enqueue(Transfer::of(Packet::Description, Buffer::holding(&description)), None);
        }
        self.number(link, receipt, action.call.fetches().then_some(result), request);
        let unit = action.data_len(action.element.size()).max(1);
        let first = Packet::Access { window, action, displacement, len, receipt, is_scattered };
        Transfer::new(first, Packet::Data, data, unit)
    }

    /// Counts an access that is the link's next transfer.
    #[inline(always)]
    pub fn number(
        &mut self,
        link: &mut Link,
        receipt: Receipt,
        result: Option<Buffer>,
        request: Option<Key>,
    ) {
        self.local.transfers = link.begun.transfers + 1;
        if receipt != Receipt::None {
            link.begun.accesses += 1;
            self.last = link.begun.accesses;
        }
        if let Some(result) = result {
            self.local.accesses = self.last;
            link.fetches.push_back(Fetch { number: self.last, result, received: 0, request });
        }
    }

    /// Queues the accesses that waited for the lock.
    pub fn resume(&mut self, link: &mut Link, window: WindowId) {
        for (access, request) in std::mem::take(&mut self.deferred) {
            let on_departure = request.filter(|_| !access.action.call.fetches());
            let transfer = self.begin(link, (window, true), access, request);
            link.enqueue(transfer, on_departure);
        }
    }
}

impl Link {
    /// An access that may have to queue gets a receipt in any case, since those bound the queue.
    #[inline(always)]
    pub(super) fn receipt_for(&self, action: Action, is_wanted: bool) -> Receipt {
        match self.accesses_under_way() {
            _ if !is_wanted && !action.call.fetches() && self.is_clear() => Receipt::None,
            0 => Receipt::AtOnce,
            _ => Receipt::AfterBatch,
        }
    }
}

/// An access that has started.
#[must_use]
pub struct Issued {
    /// Its request, if the call has one and needs it.
    pub started: Started,
    /// What the caller must wait for, if too many accesses to the target are under way.
    pub wait: Option<WindowWait>,
}

impl<T: Transport> Engine<T> {
    /// Starts an access. One to mapped memory is complete at once.
    #[inline]
    pub fn access(&mut self, key: Key, access: Access) -> Result<Issued, WindowError> {
        let window = &mut self.core.windows.all[key];
        window.admit(access.target)?;
        let Some(index) = window.memory.find_mapped(access.target) else {
            let Access { action, target, displacement, placement, .. } = &access;
            window
                .memory
                .check(action.call, *target, *displacement, placement)
                .map_err(WindowError::Outside)?;
            return self.send_access(key, access);
        };
        let Access { action, displacement, placement, len, data, result, .. } = access;
        let mut place = window
            .memory
            .locate(index, action.call, displacement, &placement)
            .map_err(WindowError::Outside)?;
        if len < place.len() {
            place = place.slice(0, len);
        }
        window.memory.controls.gate(index).perform(action, &place, &data, &result);
        self.core.counters.count(Counter::DirectAccess);
        Ok(Issued { started: Started::Done, wait: None })
    }

    #[inline]
    fn send_access(&mut self, key: Key, access: Access) -> Result<Issued, WindowError> {
        let (rank, call, limit) =
            (access.target, access.action.call, self.core.settings.window_backlog as u64);
        let comm = self.core.windows.all[key].comm;
        let request = call
            .has_request()
            .then(|| self.core.plain_request(comm, Owner::Program, Phase::Open))
            .transpose()?;
        let started = request.map_or(Started::Done, Started::Request);

        let Windows { all, links, .. } = &mut self.core.windows;
        let window = &mut all[key];
        let (id, peer, wants_receipt) = (window.id, window.group.peer(rank), window.wants_receipts(rank));
        let target = window.target(rank, links);
        if target.awaits_lock {
            target.deferred.push((access, request));
            let wait =
                (target.deferred.len() as u64 > limit).then(|| WindowWait::on(key, Need::Lock, rank, None));
            self.core.counters.count(Counter::DeferredAccess);
            self.push_links();
            return Ok(Issued { started, wait });
        }

        if self.transport.remote_memory(peer).is_some()
            && target.may_offload(access.action)
            && window.memory.regions.is_none()
            && let Some(mark) = self.offload(key, &access, request)
        {
            let wait = (mark.offloads != 0).then(|| self.core.throttle(key, rank, mark));
            return Ok(Issued { started, wait });
        }

        let Windows { all, links, .. } = &mut self.core.windows;
        let (target, link) = (all[key].targets.entry(rank).or_default(), links.to(peer));
        if !wants_receipt && !call.fetches() {
            self.transport.expect_more(peer);
        }
        let transfer = target.begin(link, (id, wants_receipt), access, request);
        let unsent = link.try_send(transfer, &mut self.transport);
        let half = (link.accesses_under_way() > limit)
            .then(|| Mark { accesses: link.begun.accesses - limit / 2, ..Mark::default() });
        match (unsent, request.filter(|_| !call.fetches())) {
            (Some(transfer), on_departure) => {
                links.listed(peer).enqueue(transfer, on_departure);
                self.push_links();
            }
            (None, Some(request)) => self.core.complete_with(request, Status::EMPTY),
            (None, None) => {}
        }
        Ok(Issued { started, wait: half.map(|half| self.core.throttle(key, rank, half)) })
    }
}

impl Core {
    fn throttle(&mut self, key: Key, rank: Rank, until: Mark) -> WindowWait {
        self.counters.count(Counter::ThrottledAccess);
        WindowWait::on(key, Need::Completion, rank, Some(until))
    }

    #[inline(always)]
    pub(super) fn take_receipt(&mut self, peer: Peer, accesses: u64) -> Appetite {
        let link = self.windows.links.to(peer);
        link.finished.accesses = accesses;
        self.events += 1;
        if link.accesses_under_way() == 0 { Appetite::Enough } else { Appetite::More }
    }

    /// Lets `fill` go on with the oldest fetch, which is complete once it has received all its bytes.
    #[inline(always)]
    pub(super) fn take_fetched(
        &mut self,
        peer: Peer,
        fill: impl FnOnce(&Buffer, usize) -> usize,
    ) -> Appetite {
        let fetches = &mut self.windows.links.to(peer).fetches;
        let fetch = fetches.front_mut().expect("a target answers only what was asked");
        fetch.received += fill(&fetch.result, fetch.received);
        if fetch.received < fetch.result.len() {
            return Appetite::More;
        }
        let (number, request) = (fetch.number, fetch.request);
        fetches.pop_front();
        if let Some(request) = request {
            self.complete_with(request, Status::EMPTY);
        }
        self.take_receipt(peer, number)
    }

    #[cold]
    pub(super) fn take_refusal(
        &mut self,
        peer: Peer,
        id: WindowId,
        call: Call,
        size: Option<usize>,
        ends: &[u8],
    ) {
        let [start, end] = [0, 1].map(|end| isize::from_le_bytes(ends.as_chunks().0[end]));
        let window = &mut self.windows.all[self.windows.by_id[&id]];
        window.refused.get_or_insert(Outside { call, target: window.rank_of(peer), span: start..end, size });
        if call.fetches() {
            self.take_fetched(peer, |result, _| result.len());
        }
    }
}

impl Window {
    pub(super) fn rank_of(&self, peer: Peer) -> Rank {
        self.group.rank_of(peer).expect("only members send a window packets")
    }
}
