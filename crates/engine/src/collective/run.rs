//! Takes the steps of the collectives that are under way.

use candor_datatype::Operand;
use candor_transport::Transport;

use super::Callback;
use super::attach::Attached;
use super::operation::{Operation, OperationId, Sequel, Step};
use crate::comm::Channel;
use crate::engine::Core;
use crate::p2p::Address;
use crate::request::Owner;
use crate::{ANY, Engine, Error, Mode, NOBODY, Outcome, Pattern, Started, Status};

impl<T: Transport> Engine<T> {
    /// Takes every step that can be taken, and says whether there was one.
    #[inline(never)]
    pub(crate) fn advance_operations(&mut self) -> bool {
        let mut moved = false;
        if !self.core.operations.retired.is_empty() {
            self.return_slots();
        }
        if self.core.operations.agreement.has_mail() {
            self.core.read_mail();
        }
        loop {
            while let Some(id) = self.core.operations.ready.pop_front() {
                moved = true;
                if let Err(error) = self.run_messages(id) {
                    self.core.fault = Some(error);
                }
            }
            let mut at = 0;
            while let Some(&id) = self.core.operations.on_boards.get(at) {
                if !self.core.run_exchanges(id, &mut moved) {
                    at += 1;
                    continue;
                }
                self.core.operations.on_boards.swap_remove(at);
                match self.core.operations.all[id].steps.is_empty() {
                    true => self.finish(id),
                    false => self.core.operations.ready.push_back(id),
                }
            }
            if self.core.operations.ready.is_empty() {
                break;
            }
        }
        let operations = &mut self.core.operations;
        operations.has_work = !operations.on_boards.is_empty()
            || !operations.retired.is_empty()
            || operations.agreement.has_mail();
        moved
    }

    /// Runs an operation that has nothing under way, up to its next wait or exchange.
    fn run_messages(&mut self, id: OperationId) -> Result<(), Error> {
        let operation = &mut self.core.operations.all[id];
        let (comm, tag, owner, channel) =
            (operation.comm, operation.tag, Owner::Operation(id), Channel::Collective);
        // This run counts as under way too, so that a step that ends at once does not make it ready again.
        operation.pending = 1;
        operation.awaited.clear();
        loop {
            let operation = &mut self.core.operations.all[id];
            match operation.steps.pop_front() {
                Some(Step::Send(dest, data)) => {
                    let address = Address { comm, channel, dest, tag };
                    if let Started::Request(send) = self.send_for(owner, address, data, Mode::Standard)? {
                        // As for a receive, the status names the other end meanwhile.
                        self.core.requests[send].status.source = dest;
                        self.core.operations.all[id].pending += 1;
                    }
                }
                Some(Step::Receive(source, room)) => {
                    operation.pending += 1;
                    operation
                        .awaited
                        .extend((source != NOBODY).then(|| self.core.comms.all[comm].local().peer(source)));
                    self.receive_for(owner, comm, channel, Pattern { source, tag }, room)?;
                }
                Some(Step::Copy { from, to }) => {
                    let status =
                        Status::of_message(self.core.comms.all[comm].rank(), ANY, from.len(), to.len());
                    to.copy_range(0, &from, 0, status.len);
                    operation.note(status, to.len());
                }
                Some(Step::Combine { left, right, into, kernel }) => {
                    let operands = [Operand::Buffer(&left, 0), Operand::Buffer(&right, 0)];
                    into.fold_run(0, into.len(), kernel, operands.into_iter());
                }
                Some(Step::Apply { left, into, user }) => {
                    // The callback takes over this run's count.
                    self.core.operations.callbacks.push_back(Callback { operation: id, user, left, into });
                    self.core.events += 1;
                    return Ok(());
                }
                Some(Step::Decide(decide)) => {
                    let later = std::mem::take(&mut operation.steps);
                    decide(&self.core.settings, &mut self.core.counters, &mut operation.steps);
                    operation.steps.extend(later);
                }
                Some(exchange @ Step::Exchange(_)) => {
                    operation.steps.push_front(exchange);
                    operation.pending = 0;
                    self.core.operations.on_boards.push(id);
                    return Ok(());
                }
                Some(Step::Wait) | None if operation.pending > 1 => {
                    operation.pending -= 1;
                    return Ok(());
                }
                Some(Step::Wait) => operation.awaited.clear(),
                None => {
                    self.finish(id);
                    return Ok(());
                }
            }
        }
    }

    fn finish(&mut self, id: OperationId) {
        let Operation { comm, request, call, steps, mut awaited, mut status, sequel, .. } =
            self.core.operations.all.remove(id);
        self.core.operations.shrink_after_burst();
        awaited.clear();
        self.core.operations.spare = Some((steps, awaited));
        if let Some(call) = call.filter(|_| status.outcome != Outcome::Done) {
            let ledger = &self.core.comms.all[comm].collectives.ledger;
            status = self.core.operations.agreement.disputes.judge(ledger, call, status);
        }
        match sequel {
            Sequel::None => {}
            Sequel::SettleSlots(answers) => self.settle_slots(comm, &answers),
            Sequel::Name(naming) => self.core.name_comm(comm, *naming),
        }
        self.core.complete_with(request, status);
    }

    /// User code that a collective is waiting for.
    #[inline(always)]
    pub fn take_callback(&mut self) -> Option<Callback> {
        self.core.operations.callbacks.pop_front()
    }

    /// Whether [`Engine::take_callback`] has one.
    #[inline(always)]
    pub fn has_callback(&self) -> bool {
        !self.core.operations.callbacks.is_empty()
    }

    /// Lets the collective go on whose callback has run.
    pub fn finish_callback(&mut self, callback: Callback) {
        self.core.operations.step_done(callback.operation, Status::EMPTY, 0);
    }
}

impl Core {
    /// Runs the exchanges that are next in an operation, and says whether they are over.
    fn run_exchanges(&mut self, id: OperationId, moved: &mut bool) -> bool {
        let operation = &mut self.operations.all[id];
        let collectives = &mut self.comms.all[operation.comm].collectives;
        let Attached { board, queue, .. } = collectives.slots.attached();
        board.set_stamp(operation.call.map_or(0, |call| call.entry.stamp()));
        while let Some(Step::Exchange(exchange)) = operation.steps.front_mut() {
            let before = exchange.position(board);
            let advanced = exchange.advance(board);
            if advanced.is_ok() || exchange.position(board) != before {
                *moved = true;
            }
            if let Err(member) = advanced {
                operation.awaited.clear();
                operation.awaited.push(board.peer(member));
                return false;
            }
            let mut status = exchange.status;
            if let Some(hosts) = collectives.hosts.as_ref().filter(|_| status.outcome != Outcome::Done) {
                status.source = hosts.here().0.peer(status.source);
            }
            operation.note(status, 0);
            operation.steps.pop_front();
        }
        if !operation.steps.iter().any(|step| matches!(step, Step::Exchange(_))) {
            queue.pop_front();
            queue.front().into_iter().for_each(|&next| self.operations.let_run(next));
        }
        true
    }
}
