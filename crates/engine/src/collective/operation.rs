//! Runs the steps of the collectives that are under way.

use std::collections::VecDeque;

use candor_datatype::Buffer;
use candor_transport::{Peer, Transport};
use rustc_hash::FxHashSet;

use super::agreement::{Agreement, Stamped};
use super::attach::Attached;
use super::create::Naming;
use super::exchange::Exchange;
use super::persistent::Standing;
use super::{Callback, Reduction};
use crate::comm::Channel;
use crate::engine::Core;
use crate::p2p::Address;
use crate::request::Owner;
use crate::{ANY, Engine, Error, Key, Mode, NOBODY, Outcome, Pattern, Rank, Started, Status};

pub(super) type OperationId = usize;

pub(super) enum Step {
    /// Starts a send, and goes on.
    Send(Rank, Buffer),
    /// Starts a receive, and goes on.
    Receive(Rank, Buffer),
    /// Waits for everything that has been started. The last step is always followed by one.
    Wait,
    Copy {
        from: Buffer,
        to: Buffer,
    },
    /// Sets `into` to `left op into`.
    Combine {
        left: Buffer,
        into: Buffer,
        reduction: Reduction,
    },
    /// Comes after a wait. An operation has the board from its start to the end of its last exchange.
    Exchange(Box<Exchange>),
}

/// What follows a collective's last step.
pub(super) enum Sequel {
    None,
    /// It gathered these answers to a request for slots.
    SettleSlots(Buffer),
    Name(Box<Naming>),
}

pub(super) struct Operation {
    pub comm: Key,
    pub request: Key,
    /// Its entry in the communicator's ledger.
    pub call: Option<Stamped>,
    tag: u32,
    /// Whether the program may be computing, here and so at the other ranks.
    pub in_background: bool,
    pub is_abandoned: bool,
    pub steps: VecDeque<Step>,
    /// How many sends, receives and callbacks are under way.
    pending: usize,
    /// The senders of the receives since the last wait, or the member that holds up the exchange.
    pub awaited: Vec<Peer>,
    /// Who has been asked whether it agrees.
    pub asked: FxHashSet<Peer>,
    status: Status,
    pub sequel: Sequel,
}

#[derive(Default)]
pub(crate) struct Operations {
    pub(super) all: slab::Slab<Operation>,
    /// Those whose next step can be taken.
    ready: VecDeque<OperationId>,
    /// Those whose next step is an exchange, which must be polled.
    on_boards: Vec<OperationId>,
    callbacks: VecDeque<Callback>,
    pub(super) retired: Vec<Attached>,
    /// Emptied lists, whose memory the next operation takes.
    spare: Option<(VecDeque<Step>, Vec<Peer>)>,
    has_work: bool,
    /// How often an exchange has got anywhere.
    pub(super) moves: u64,
    pub(super) standing: slab::Slab<Standing>,
    pub(super) agreement: Agreement,
}

impl Operations {
    #[inline(always)]
    pub fn have_work(&self) -> bool {
        self.has_work
    }

    pub(super) fn note_work(&mut self) {
        self.has_work = true;
    }

    #[inline(always)]
    pub(super) fn add(
        &mut self,
        comm: Key,
        request: Key,
        call: Option<Stamped>,
        in_background: bool,
        sequel: Sequel,
    ) -> OperationId {
        let (steps, awaited) = self.spare.take().unwrap_or_default();
        self.all.insert(Operation {
            comm,
            request,
            call,
            tag: call.map_or(0, Stamped::tag),
            in_background,
            is_abandoned: false,
            steps,
            pending: 0,
            awaited,
            asked: FxHashSet::default(),
            status: Status::EMPTY,
            sequel,
        })
    }

    pub(super) fn steps(&mut self, id: OperationId) -> &mut VecDeque<Step> {
        &mut self.all[id].steps
    }

    /// Lets an operation run that is in no ledger.
    pub(super) fn begin(&mut self, id: OperationId, tag: u32) {
        self.all[id].tag = tag;
        self.let_run(id);
    }

    /// Lets an operation take its next step. If it has any exchange, it has the board.
    #[inline(always)]
    pub(super) fn let_run(&mut self, id: OperationId) {
        match self.all[id].steps.front() {
            Some(Step::Exchange(_)) => self.on_boards.push(id),
            _ => self.ready.push_back(id),
        }
        self.has_work = true;
    }

    pub(super) fn retire(&mut self, attached: Attached) {
        self.retired.push(attached);
        self.has_work = true;
    }

    /// Drops the steps that have not started, so that the operation ends with `status`.
    pub(super) fn abandon(&mut self, id: OperationId, status: Status) {
        let operation = &mut self.all[id];
        (operation.is_abandoned, operation.status, operation.sequel) = (true, status, Sequel::None);
        operation.steps.clear();
        self.on_boards.retain(|&other| other != id);
        if operation.pending == 0 && !self.ready.contains(&id) {
            self.let_run(id);
        }
    }

    /// `room` is the length of a receive's buffer, and 0 for any other step.
    pub fn step_done(&mut self, id: OperationId, status: Status, room: usize) {
        let operation = &mut self.all[id];
        if status.source != NOBODY {
            operation.note(status, room);
        }
        operation.pending -= 1;
        if operation.pending == 0 {
            self.let_run(id);
        }
    }
}

impl Operation {
    /// Keeps the first block that overflows its `room`, or else the first that falls short of it. The operation
    /// goes on, since other ranks depend on it.
    #[inline(always)]
    fn note(&mut self, status: Status, room: usize) {
        let fault = match status.outcome {
            Outcome::WrongLength(_) => status,
            Outcome::Done if status.len < room => {
                Status { len: room, outcome: Outcome::WrongLength(status.len), ..status }
            }
            _ => return,
        };
        super::exchange::keep_worse(&mut self.status, fault);
    }
}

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
                Some(Step::Combine { left, into, reduction: Reduction::BuiltIn(kernel) }) => {
                    into.combine(kernel, &left)
                }
                Some(Step::Combine { left, into, reduction: Reduction::User(user) }) => {
                    // The callback takes over this run's count.
                    self.core.operations.callbacks.push_back(Callback { operation: id, user, left, into });
                    self.core.events += 1;
                    return Ok(());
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
                self.operations.moves += 1;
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
