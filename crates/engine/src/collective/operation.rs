//! Runs the steps of the collectives that are under way.

use std::collections::VecDeque;

use candor_datatype::Buffer;
use candor_transport::{Peer, Transport};

use super::create::Naming;
use super::exchange::Exchange;
use super::route::Attached;
use super::{Callback, Reduction};
use crate::comm::Channel;
use crate::engine::Core;
use crate::p2p::Address;
use crate::request::Owner;
use crate::{ANY, Awaited, Engine, Error, Key, Mode, NOBODY, Outcome, Pattern, Rank, Started, Status};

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
    Exchange(Box<Exchange>),
}

/// What follows a collective's last step.
pub(super) enum Sequel {
    None,
    /// It gathered these answers to a request for slots.
    SettleSlots(Buffer),
    Name(Box<Naming>),
}

struct Operation {
    comm: Key,
    request: Key,
    tag: u32,
    /// Whether the program may be computing, here and so at the other ranks.
    in_background: bool,
    /// Whether it combines what it receives, so that a message must fill its room.
    reduces: bool,
    steps: VecDeque<Step>,
    /// How many sends, receives and callbacks are under way.
    pending: usize,
    /// The ranks that the sends and receives since the last wait involve, or that holds up the exchange.
    awaited: Vec<Rank>,
    status: Status,
    sequel: Sequel,
}

#[derive(Default)]
pub(crate) struct Operations {
    all: slab::Slab<Operation>,
    /// Those whose next step can be taken.
    ready: VecDeque<OperationId>,
    /// Those that have their communicator's board, which must be polled.
    on_boards: Vec<OperationId>,
    callbacks: VecDeque<Callback>,
    pub(super) retired: Vec<Attached>,
    /// Emptied lists, whose memory the next operation takes.
    spare: Option<(VecDeque<Step>, Vec<Rank>)>,
    has_work: bool,
}

impl Operations {
    #[inline(always)]
    pub fn have_work(&self) -> bool {
        self.has_work
    }

    pub(super) fn add(
        &mut self,
        comm: Key,
        request: Key,
        in_background: bool,
        sequel: Sequel,
    ) -> OperationId {
        let (steps, awaited) = self.spare.take().unwrap_or_default();
        self.all.insert(Operation {
            comm,
            request,
            tag: 0,
            in_background,
            reduces: false,
            steps,
            pending: 0,
            awaited,
            status: Status::EMPTY,
            sequel,
        })
    }

    pub(super) fn steps(&mut self, id: OperationId) -> &mut VecDeque<Step> {
        &mut self.all[id].steps
    }

    /// Lets an operation whose steps are messages run.
    pub(super) fn begin(&mut self, id: OperationId, tag: u32) {
        let operation = &mut self.all[id];
        operation.tag = tag;
        operation.reduces = operation.steps.iter().any(|step| matches!(step, Step::Combine { .. }));
        self.ready.push_back(id);
        self.has_work = true;
    }

    /// Lets an operation whose steps are exchanges run.
    pub(super) fn give_board(&mut self, id: OperationId) {
        self.on_boards.push(id);
        self.has_work = true;
    }

    pub(super) fn retire(&mut self, attached: Attached) {
        self.retired.push(attached);
        self.has_work = true;
    }

    /// `room` is the length of a receive's buffer, and 0 for any other step.
    pub fn step_done(&mut self, id: OperationId, mut status: Status, room: usize) {
        let operation = &mut self.all[id];
        if operation.reduces && status.len < room {
            status = Status { len: room, outcome: Outcome::WrongLength(status.len), ..status };
        }
        operation.note(status);
        operation.pending -= 1;
        if operation.pending == 0 {
            self.ready.push_back(id);
            self.has_work = true;
        }
    }
}

impl Operation {
    /// Keeps the first fault. The operation goes on, since other ranks depend on it.
    fn note(&mut self, status: Status) {
        if status.outcome != Outcome::Done && self.status.outcome == Outcome::Done {
            self.status = Status { tag: ANY, ..status };
        }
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
        while let Some(id) = self.core.operations.ready.pop_front() {
            moved = true;
            if let Err(error) = self.run_messages(id) {
                self.core.fault = Some(error);
            }
        }
        let mut at = 0;
        while let Some(&id) = self.core.operations.on_boards.get(at) {
            if self.core.run_exchanges(id, &mut moved) {
                self.core.operations.on_boards.swap_remove(at);
                self.finish(id);
            } else {
                at += 1;
            }
        }
        let operations = &mut self.core.operations;
        operations.has_work = !(operations.ready.is_empty()
            && operations.on_boards.is_empty()
            && operations.retired.is_empty());
        moved
    }

    /// Runs an operation that has nothing under way, up to its next wait.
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
                    if self.send_for(owner, Address { comm, channel, dest, tag }, data, Mode::Standard)?
                        != Started::Done
                    {
                        self.core.operations.all[id].pending += 1;
                    }
                }
                Some(Step::Receive(source, room)) => {
                    operation.pending += 1;
                    operation.awaited.push(source);
                    self.receive_for(owner, comm, channel, Pattern { source, tag }, room)?;
                }
                Some(Step::Copy { from, to }) => {
                    let status =
                        Status::of_message(self.core.comms.all[comm].rank(), ANY, from.len(), to.len());
                    to.copy_range(0, &from, 0, status.len);
                    operation.note(status);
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
                Some(Step::Exchange(_)) => unreachable!("an operation uses slots or messages, not both"),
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
        let Operation { comm, request, steps, mut awaited, status, sequel, .. } =
            self.core.operations.all.remove(id);
        awaited.clear();
        self.core.operations.spare = Some((steps, awaited));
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
    /// Runs an operation that has its board, and says whether it has finished and passed the board on.
    fn run_exchanges(&mut self, id: OperationId, moved: &mut bool) -> bool {
        let operation = &mut self.operations.all[id];
        let attached = self.comms.all[operation.comm].collectives.attached();
        while let Some(Step::Exchange(exchange)) = operation.steps.front_mut() {
            let before = exchange.position(&attached.board);
            if let Err(member) = exchange.advance(&mut attached.board) {
                *moved |= exchange.position(&attached.board) != before;
                operation.awaited.clear();
                operation.awaited.push(member as Rank);
                return false;
            }
            *moved = true;
            let status = exchange.status;
            operation.note(status);
            operation.steps.pop_front();
        }
        attached.queue.pop_front();
        self.operations.on_boards.extend(attached.queue.front());
        true
    }

    pub(crate) fn awaited_by_operations(&self, awaited: &mut Vec<Awaited>) {
        for (_, operation) in &self.operations.all {
            let group = self.comms.all[operation.comm].local();
            let peers =
                operation.awaited.iter().filter(|&&rank| rank != NOBODY).map(|&rank| group.peer(rank));
            awaited.extend(peers.map(|peer: Peer| Awaited { peer, in_background: operation.in_background }));
        }
    }
}
