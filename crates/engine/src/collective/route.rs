//! Starts collectives, and moves a communicator from messages to slots once it is in real use.
//!
//! All ranks start a communicator's collectives in one order, so they number them alike and all ask for
//! slots at the same one. Collectives that start while the answer is awaited queue behind it.

use std::collections::VecDeque;

use candor_datatype::Buffer;
use candor_transport::Transport;
use candor_transport::shm::{Board, Ticket};

use super::algorithms::Schedule;
use super::exchange::Exchange;
use super::operation::{OperationId, Sequel, Step};
use super::slot_plan::{Plan, Planner};
use super::{Blocks, Collective, Place};
use crate::engine::Core;
use crate::request::{Owner, Phase};
use crate::{Counter, Engine, Error, Key, Outcome, Started};

/// Asking for slots makes ranks wait for each other. So it is put off, for up to this many collectives,
/// until one comes in which they do so anyway.
const PATIENCE: u64 = 32;

/// How a collective's caller means to wait for it.
pub enum Waiting<'a> {
    /// It goes on with other things.
    Later,
    /// It waits now, so the collective looks again for late ranks while this says so, before it takes a request.
    Now(&'a mut dyn FnMut() -> bool),
}

/// A communicator's collectives.
#[derive(Default)]
pub(crate) struct Collectives {
    pub(super) started: u64,
    /// How many of them slots would have suited.
    suited: u64,
    /// How many of those must pass before slots are asked for again.
    retry_at: u64,
    pub(super) slots: Slots,
}

#[derive(Default)]
pub(super) enum Slots {
    #[default]
    None,
    /// Each queued collective has its operation and number.
    Asking(Vec<(OperationId, u64, Collective)>),
    Attached(Box<Attached>),
}

pub(crate) struct Attached {
    pub(super) ticket: Ticket,
    pub(super) board: Board,
    /// Operations take the board in the order in which they started.
    pub(super) queue: VecDeque<OperationId>,
}

/// The tag of a collective's messages. The tags below these are left to `MPI_Comm_create_group`.
fn tag(number: u64, asks_for_slots: bool) -> u32 {
    1 << 31 | u32::from(asks_for_slots) << 29 | (number % (1 << 29)) as u32
}

impl Collectives {
    #[inline(always)]
    fn next_number(&mut self) -> u64 {
        self.started += 1;
        self.started
    }

    pub(super) fn attached(&mut self) -> &mut Attached {
        match &mut self.slots {
            Slots::Attached(attached) => attached,
            _ => unreachable!("the communicator has slots"),
        }
    }

    pub(super) fn next_tag(&mut self) -> u32 {
        tag(self.next_number(), false)
    }
}

impl<T: Transport> Engine<T> {
    /// Starts a collective on an intracommunicator.
    #[inline(never)]
    pub fn start_collective(
        &mut self,
        key: Key,
        collective: Collective,
        waiting: Waiting,
    ) -> Result<Started, Error> {
        if collective.is_empty() {
            return Ok(Started::Done);
        }
        let is_free = !self.core.has_work();
        let Core { comms, settings, counters, .. } = &mut self.core;
        let comm = &mut comms.all[key];
        let planner = Planner {
            place: Place { rank: comm.rank(), size: comm.size() },
            settings,
            flow: collective.flow(),
        };
        let number = comm.collectives.next_number();
        let (in_background, linger) = match waiting {
            Waiting::Later => (true, &mut (|| false) as &mut dyn FnMut() -> bool),
            Waiting::Now(linger) => (false, linger),
        };
        let attached = match &mut comm.collectives.slots {
            Slots::Attached(attached) if attached.queue.is_empty() && planner.suits(&collective) => attached,
            _ => return self.start_routed(key, number, collective, in_background, Sequel::None),
        };
        let mut exchange = match planner.plan(collective) {
            Plan::One(exchange) => exchange,
            plan => return self.start_planned(key, plan, in_background),
        };
        // The board is free, so a short collective can be over with no operation and no request.
        while exchange.advance(&mut attached.board).is_err() {
            if !is_free || self.transport.has_arrivals(None) || !linger() {
                return self.start_planned(key, Plan::One(exchange), in_background);
            }
        }
        counters.count(Counter::SlotExchange);
        // A rank that calls nothing but such collectives still owes progress to everything else.
        self.progress();
        match exchange.status.outcome {
            Outcome::Done => Ok(Started::Done),
            _ => self.completed_request(key, exchange.status).map(Started::Request),
        }
    }

    /// Starts a collective that has more to do when its data has moved.
    pub(super) fn start_with_sequel(
        &mut self,
        key: Key,
        collective: Collective,
        in_background: bool,
        sequel: Sequel,
    ) -> Result<Started, Error> {
        let number = self.core.comms.all[key].collectives.next_number();
        self.start_routed(key, number, collective, in_background, sequel)
    }

    #[inline(never)]
    fn start_routed(
        &mut self,
        key: Key,
        number: u64,
        collective: Collective,
        in_background: bool,
        sequel: Sequel,
    ) -> Result<Started, Error> {
        let (request, operation) = self.core.new_operation(key, Owner::Program, in_background, sequel)?;
        self.route(key, operation, number, collective);
        self.advance_operations();
        Ok(Started::Request(request))
    }

    #[inline(never)]
    fn start_planned(&mut self, key: Key, plan: Plan, in_background: bool) -> Result<Started, Error> {
        let is_untried = matches!(plan, Plan::Two(_));
        let (request, operation) =
            self.core.new_operation(key, Owner::Program, in_background, Sequel::None)?;
        self.core.queue_for_board(key, operation, plan);
        if is_untried {
            self.advance_operations();
        }
        Ok(Started::Request(request))
    }

    /// Gives an operation its steps, or queues it until the communicator knows whether it has slots.
    fn route(&mut self, key: Key, operation: OperationId, number: u64, collective: Collective) {
        let Core { comms, settings, .. } = &mut self.core;
        let comm = &mut comms.all[key];
        let planner = Planner {
            place: Place { rank: comm.rank(), size: comm.size() },
            settings,
            flow: collective.flow(),
        };
        if comm.size() == 1 || settings.slots == 0 || !planner.suits(&collective) {
            return self.core.schedule(key, operation, tag(number, false), collective);
        }
        let state = &mut comm.collectives;
        match &mut state.slots {
            Slots::Attached(_) => {
                let plan = planner.plan(collective);
                self.core.queue_for_board(key, operation, plan);
            }
            Slots::Asking(queued) => queued.push((operation, number, collective)),
            Slots::None => {
                let due = state.retry_at.max(settings.slot_after as u64);
                let is_due = state.suited >= if collective.synchronises() { due } else { due + PATIENCE };
                state.suited += 1;
                match is_due.then(|| self.transport.slots(comm.local().peers())).flatten() {
                    None => self.core.schedule(key, operation, tag(number, false), collective),
                    Some(pool) => {
                        let ticket = pool.claim();
                        comm.collectives.slots = Slots::Asking(vec![(operation, number, collective)]);
                        self.core.ask_for_slots(key, number, ticket);
                    }
                }
            }
        }
    }

    /// Acts on every member's answer: slots are used only if all have one.
    pub(super) fn settle_slots(&mut self, key: Key, answers: &Buffer) {
        let comm = &mut self.core.comms.all[key];
        let tickets: Vec<_> =
            answers.to_vec().as_chunks().0.iter().map(|&bytes| Ticket::decode(bytes)).collect();
        let own = tickets[comm.rank() as usize];
        let pool = self.transport.slots(comm.local().peers()).expect("the members share memory");
        let slots = match own.zip(tickets.into_iter().collect::<Option<Vec<_>>>()) {
            Some((ticket, tickets)) => {
                self.core.counters.count(Counter::SlotsAttached);
                let board = pool.attach(comm.local().peers().zip(tickets));
                Slots::Attached(Box::new(Attached { ticket, board, queue: VecDeque::new() }))
            }
            None => {
                self.core.counters.count(Counter::SlotsRefused);
                own.into_iter().for_each(|ticket| pool.give_back(ticket));
                comm.collectives.retry_at = 2 * comm.collectives.suited + PATIENCE;
                Slots::None
            }
        };
        let Slots::Asking(queued) = std::mem::replace(&mut comm.collectives.slots, slots) else {
            unreachable!("slots were asked for")
        };
        for (operation, number, collective) in queued {
            self.route(key, operation, number, collective);
        }
    }

    /// Returns the slots of communicators that are gone.
    pub(super) fn return_slots(&mut self) {
        for Attached { ticket, board, .. } in std::mem::take(&mut self.core.operations.retired) {
            self.transport.slots(std::iter::empty()).expect("it lent the slot").detach(ticket, board);
        }
    }
}

impl Core {
    pub(super) fn new_operation(
        &mut self,
        comm: Key,
        owner: Owner,
        in_background: bool,
        sequel: Sequel,
    ) -> Result<(Key, OperationId), Error> {
        let request = self.plain_request(comm, owner, Phase::Collective)?;
        Ok((request, self.operations.add(comm, request, in_background, sequel)))
    }

    fn schedule(&mut self, key: Key, operation: OperationId, tag: u32, collective: Collective) {
        let comm = &self.comms.all[key];
        let place = Place { rank: comm.rank(), size: comm.size() };
        let steps = self.operations.steps(operation);
        Schedule { place, algorithms: self.settings.algorithms, counters: &mut self.counters, steps }
            .add(collective);
        self.operations.begin(operation, tag);
    }

    fn queue_for_board(&mut self, key: Key, operation: OperationId, plan: Plan) {
        let steps = self.operations.steps(operation);
        let step = |exchange: Exchange| Step::Exchange(Box::new(exchange));
        match plan {
            Plan::One(exchange) => {
                self.counters.count(Counter::SlotExchange);
                steps.push_back(step(exchange));
            }
            Plan::Two(exchanges) => {
                self.counters.count(Counter::SlotSharedReduction);
                steps.extend((*exchanges).map(step));
            }
        }
        let queue = &mut self.comms.all[key].collectives.attached().queue;
        queue.push_back(operation);
        if queue.len() == 1 {
            self.operations.give_board(operation);
        }
    }

    fn ask_for_slots(&mut self, key: Key, number: u64, ticket: Option<Ticket>) {
        let answers = Buffer::scratch(self.comms.all[key].size() as usize * Ticket::BYTES);
        let receive = Blocks::Even { buffer: answers.clone(), len: Ticket::BYTES };
        let collective = Collective::Allgather { send: Buffer::holding(&Ticket::encode(ticket)), receive };
        match self.new_operation(key, Owner::Nobody, true, Sequel::SettleSlots(answers)) {
            Ok((_, operation)) => self.schedule(key, operation, tag(number, true), collective),
            Err(error) => self.fault = Some(error),
        }
    }

    /// Takes over what a communicator that is gone held.
    pub(crate) fn retire(&mut self, collectives: Collectives) {
        if let Slots::Attached(attached) = collectives.slots {
            self.operations.retire(*attached);
        }
    }
}
