//! Collectives that are under way: whom they wait for, and how to give them up.

use candor_transport::{Peer, Transport};
use rustc_hash::FxHashMap;

use super::agreement::{Signature, Stamped};
use super::attach::Slots;
use super::operation::{OperationId, Sequel, Step};
use super::{Manner, Name};
use crate::comm::Channel;
use crate::engine::Core;
use crate::request::{Owner, Phase, Request};
use crate::{Awaited, Context, Engine, Key, NOBODY, Outcome, Pattern, Rank, Status};

/// A collective that has started here and is not over.
#[derive(Clone, Debug)]
pub struct PendingCollective {
    /// The call and its arguments.
    pub signature: Signature,
    /// Its place among its communicator's blocking or nonblocking collectives, or among a persistent one's starts, counted from 1.
    pub number: u64,
    /// Who must act before it can take its next step, even if that is for an earlier collective that it queues behind.
    pub awaited: Vec<Peer>,
}

impl<T: Transport> Engine<T> {
    /// Describes the collective of a pending request. `MPI_Comm_create` and `MPI_Comm_create_group` have number 0.
    pub fn pending_collective(&self, request: Key) -> Option<PendingCollective> {
        let core = &self.core;
        let (id, operation) =
            core.operations.all.iter().find(|(_, operation)| operation.request == request)?;
        let ahead = match &core.comms.all[operation.comm].collectives.slots {
            Slots::Asking(queued) if queued.iter().any(|(other, _)| *other == id) => {
                let on_comm = core.operations.all.iter().filter(|(_, other)| other.comm == operation.comm);
                on_comm
                    .filter(|(_, other)| matches!(other.sequel, Sequel::SettleSlots(_)))
                    .map(|(id, _)| id)
                    .next()
            }
            Slots::Attached(attached) if attached.queue.contains(&id) => attached.queue.front().copied(),
            _ => None,
        };
        let id = ahead.unwrap_or(id);
        let mut awaited = core.message_partners().remove(&id).unwrap_or_default();
        if let Some(Step::Exchange(exchange)) =
            core.operations.all[id].steps.front().filter(|_| awaited.is_empty())
            && let Slots::Attached(attached) = &core.comms.all[operation.comm].collectives.slots
        {
            awaited.extend(exchange.late_writers(&attached.board).map(|member| attached.board.peer(member)));
            awaited.extend(&core.operations.all[id].awaited);
        }
        awaited.sort_unstable();
        awaited.dedup();
        let unlisted = (Signature::new(Name(super::Routine::CommCreate, Manner::Blocking)), 0);
        let (signature, number) = operation.call.map_or(unlisted, |call| (call.entry.signature, call.number));
        Some(PendingCollective { signature, number, awaited })
    }
}

impl Core {
    pub(crate) fn awaited_by_operations(&self, awaited: &mut Vec<Awaited>) {
        for (_, operation) in &self.operations.all {
            let in_background = operation.in_background;
            awaited.extend(operation.awaited.iter().map(|&peer| Awaited { peer, in_background }));
        }
    }

    /// The other end of each operation's unfinished sends and receives.
    fn message_partners(&self) -> FxHashMap<OperationId, Vec<Peer>> {
        let mut partners = FxHashMap::<_, Vec<_>>::default();
        for (_, request) in self.requests.iter().filter(|(_, request)| request.status.source != NOBODY) {
            if let Owner::Operation(id) = request.owner {
                partners
                    .entry(id)
                    .or_default()
                    .push(self.comms.all[request.comm].local().peer(request.status.source));
            }
        }
        partners
    }

    /// Each peer that holds up a collective and has not been returned for it before, with the communicator and call.
    pub(super) fn unasked(&mut self) -> Vec<(Peer, Key, Stamped)> {
        let mut partners =
            if self.operations.all.is_empty() { FxHashMap::default() } else { self.message_partners() };
        let mut unasked = Vec::new();
        for (id, operation) in &mut self.operations.all {
            let Some(call) = operation.call else { continue };
            // The context of a meeting is used again, so a late question could be taken for one about the next.
            let is_hidden = matches!(call.entry.signature.name().1, Manner::Nonblocking | Manner::Persistent);
            if self.comms.all[operation.comm].context.is_named() && !is_hidden {
                continue;
            }
            let peers = partners.remove(&id).unwrap_or_else(|| operation.awaited.clone());
            let new = peers.into_iter().filter(|&peer| operation.asked.insert(peer));
            unasked.extend(new.map(|peer| (peer, operation.comm, call)));
        }
        unasked
    }

    /// Whether every message of a collective has been given to the transport, on a communicator that is still here.
    ///
    /// It is never so across jobs, where whoever wants to know may have disconnected since.
    pub(super) fn has_sent_all(&self, context: Context, number: u64) -> bool {
        let Some(key) = self.comms.find(context) else { return false };
        let may_send = |step: &Step| matches!(step, Step::Send(..) | Step::Decide(_));
        let has_more = |id: OperationId| self.operations.all[id].steps.iter().any(may_send);
        // While slots are being asked for, collectives have no steps yet.
        let collectives = &self.comms.all[key].collectives;
        let is_routed = !matches!(collectives.slots, Slots::Asking(_));
        collectives.ledger.is_within_job
            && is_routed
            && !self.outbox.has_backlog()
            && !self.operation_numbered(key, number).is_some_and(has_more)
    }

    fn operation_numbered(&self, key: Key, number: u64) -> Option<OperationId> {
        let mut operations = self.operations.all.iter();
        operations
            .find(|(_, it)| it.comm == key && it.call.is_some_and(|call| call.number == number))
            .map(|(id, _)| id)
    }

    /// A receive of a collective that waits for `source`, with that collective's entry.
    pub(super) fn unmatched_receive(&self, key: Key, number: u64, source: Rank) -> Option<(Key, Stamped)> {
        let id = self.operation_numbered(key, number)?;
        let is_it = |it: &Request| {
            it.owner == Owner::Operation(id) && it.phase == Phase::Posted && it.status.source == source
        };
        Some((self.requests.iter().find(|(_, it)| is_it(it))?.0, self.operations.all[id].call?))
    }

    /// Ends a receive that no message has matched.
    pub(super) fn withdraw(&mut self, receive: Key, outcome: Outcome) {
        let Request { comm, status: status @ Status { source, tag, .. }, .. } = self.requests[receive];
        self.comms.all[comm].channels[Channel::Collective as usize]
            .posted
            .remove(Pattern { source, tag }, receive);
        self.complete_with(receive, Status { outcome, ..status });
    }

    /// The status of every collective on a communicator whose ranks are known to disagree.
    #[inline(always)]
    pub(super) fn condemnation(&mut self, key: Key) -> Option<Status> {
        let ledger = &self.comms.all[key].collectives.ledger;
        let dispute = ledger.verdict.as_ref()?.dispute(ledger.second_group);
        Some(self.operations.agreement.disputes.file(dispute))
    }

    /// Fails a communicator's collectives from `number` on. Each ends once its messages let go of their buffers.
    #[cold]
    pub(super) fn abandon_from(&mut self, key: Key, number: u64) {
        let is_doomed = |call: Option<Stamped>| call.is_some_and(|call| call.number >= number);
        let doomed = self
            .operations
            .all
            .iter()
            .filter(|(_, it)| it.comm == key && is_doomed(it.call) && !it.is_abandoned);
        let doomed: Vec<_> = doomed.map(|(id, _)| id).collect();
        match &mut self.comms.all[key].collectives.slots {
            Slots::None => {}
            Slots::Asking(queued) => queued.retain(|(id, _)| !doomed.contains(id)),
            Slots::Attached(attached) => {
                attached.serves_all = false;
                if attached.queue.front().is_some_and(|id| doomed.contains(id)) {
                    // What it has posted must outlast its readers.
                    attached.board.finish();
                }
                attached.queue.retain(|id| !doomed.contains(id));
            }
        }
        for &id in &doomed {
            let status = self.condemnation(key).expect("there is a verdict");
            self.operations.abandon(id, status);
        }
        let is_step = |owner| matches!(owner, Owner::Operation(id) if doomed.contains(&id));
        let steps: Vec<_> =
            self.requests.iter().filter(|(_, it)| is_step(it.owner)).map(|(step, _)| step).collect();
        for step in steps {
            match self.requests[step].phase {
                Phase::Posted => self.withdraw(step, Outcome::Cancelled),
                Phase::Sending(send) => self.cancel_send(send),
                _ => {}
            }
        }
    }
}
