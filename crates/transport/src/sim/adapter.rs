//! Simulated remote memory: operations take effect late and out of order, and some are refused.

use std::sync::{Arc, Weak};

use candor_datatype::Buffer;

use super::{Endpoint, State};
use crate::Peer;
use crate::remote::{
    Exposure, Loan, MOST_RAILS, Operation, RemoteAddress, RemoteMemory, Reuse, Rights, Ticket,
};

/// One call in so many is refused.
const REFUSALS: u8 = 8;

pub(super) struct Exposed {
    memory: Buffer,
    rights: Rights,
    owner: Weak<()>,
}

impl Loan for () {}

pub(super) struct Work {
    due: u64,
    peer: Peer,
    operation: Operation,
    local: Buffer,
    remote: RemoteAddress,
    ticket: Ticket,
}

impl Work {
    fn perform(&self, Exposed { memory, rights, owner }: &Exposed) {
        assert!(owner.strong_count() > 0, "the memory is no longer exposed");
        assert!(*rights == Rights::All || self.operation == Operation::Read, "the memory may only be read");
        let len = if self.operation.is_atomic() { 8 } else { self.local.len() };
        let there = memory.slice(self.remote.address as usize - address_of(memory), len);
        let new = match self.operation {
            Operation::Read => return self.local.copy_from(&there),
            Operation::Write => return there.copy_from(&self.local),
            Operation::FetchAdd(addend) => there.value().wrapping_add(addend),
            Operation::CompareSwap { expected, new } if there.value() == expected => new,
            Operation::CompareSwap { .. } => there.value(),
        };
        assert!(self.remote.is_aligned());
        self.local.set_value(there.value());
        there.set_value(new);
    }
}

fn address_of(memory: &Buffer) -> usize {
    memory.address().expect("it is one run").addr()
}

impl State {
    /// Does the operations of `me` that are due, and gives their tickets.
    pub(super) fn finish_work(&mut self, me: Peer) -> Vec<Ticket> {
        let node = &mut self.nodes[me as usize];
        let due: Vec<_> = node.work.extract_if(.., |work| work.due < node.clock).collect();
        for work in &due {
            work.perform(&self.nodes[work.peer as usize].exposed[work.remote.keys[MOST_RAILS - 1] as usize]);
        }
        due.iter().map(|work| work.ticket).collect()
    }

    fn accepts(&mut self, memory: &Buffer) -> bool {
        memory.address().is_some() && self.random.u8(..REFUSALS) != 0
    }
}

impl RemoteMemory for Endpoint {
    fn expose(&mut self, memory: &Buffer, rights: Rights) -> Option<Exposure> {
        let state = &mut *self.network.0.borrow_mut();
        state.accepts(memory).then_some(())?;
        let (exposed, registration) = (&mut state.nodes[self.me as usize].exposed, Arc::new(()));
        let start = RemoteAddress { address: address_of(memory) as u64, keys: [exposed.len() as u32; _] };
        exposed.push(Exposed { memory: memory.clone(), rights, owner: Arc::downgrade(&registration) });
        Some(Exposure { start, has_atomics: true, loan: registration })
    }

    fn start(
        &mut self,
        peer: Peer,
        operation: Operation,
        local: &Buffer,
        remote: RemoteAddress,
        ticket: Ticket,
    ) -> Option<Reuse> {
        let state = &mut *self.network.0.borrow_mut();
        state.accepts(local).then_some(())?;
        let node = &mut state.nodes[self.me as usize];
        // Longer than a packet takes, so that a packet that should wait for it shows.
        let mut due = node.clock + state.random.u64(..=4 * state.conditions.max_delay);
        if operation.is_atomic() {
            due = node
                .work
                .iter()
                .filter(|work| work.operation.is_atomic())
                .fold(due, |due, work| due.max(work.due));
        }
        let is_copied = operation == Operation::Write && state.random.bool();
        let local = if is_copied { local.snapshot() } else { local.clone() };
        node.work.push(Work { due, peer, operation, local, remote, ticket });
        Some(if is_copied { Reuse::Now } else { Reuse::Later })
    }
}
