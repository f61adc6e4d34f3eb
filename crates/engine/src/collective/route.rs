//! Starts collectives: finishes them at once if it can, or else gives them their steps.

use candor_transport::Transport;

use super::agreement::Stamped;
use super::algorithms::Schedule;
use super::one_chunk::{OneChunk, briefly, spins};
use super::operation::{OperationId, Sequel};
use super::short::PROGRESS_EVERY;
use super::slot_plan::{Flow, Plan, Planner};
use super::slot_tree::Seating;
use super::{Collective, Manner, Name, Place, Routine};
use crate::engine::Core;
use crate::request::{Owner, Phase};
use crate::{Counter, Engine, Error, Key, Outcome, Started, Status};

/// How a collective's caller means to wait for it.
pub enum Waiting<'a> {
    /// It goes on with other things.
    Later,
    /// It waits now, so the collective looks again for late ranks while this says so, before it takes a request.
    Now(&'a mut dyn FnMut() -> bool),
}

/// Which request stands for a collective that is not over at once.
#[derive(Clone, Copy)]
pub(super) enum Requester {
    /// A new one on this communicator, which is the one that the program knows.
    New(Key),
    Persistent(Key),
}

/// A collective that has been entered in the ledger of the communicator `key`, on which it runs.
#[derive(Clone, Copy)]
struct Start {
    requester: Requester,
    key: Key,
    call: Stamped,
    in_background: bool,
}

impl<T: Transport> Engine<T> {
    /// Starts a collective of the library's own.
    pub fn start_collective(
        &mut self,
        key: Key,
        mut collective: Collective,
        waiting: Waiting,
    ) -> Result<Started, Error> {
        self.start_call(key, Name(collective.call(), Manner::Internal), &mut collective, waiting)
    }

    /// Starts the collective that the program called as `name`. It is taken only if it must be kept, since moving it
    /// costs a short one a tenth of its time.
    #[inline(always)]
    pub fn start_call(
        &mut self,
        key: Key,
        name: Name,
        collective: &mut Collective,
        waiting: Waiting,
    ) -> Result<Started, Error> {
        let within = self.core.on_intracommunicator(key, collective);
        let within = if collective.is_empty() { within } else { self.home_of(within, name)? };
        self.start_for(Requester::New(key), within, name, collective, waiting)
    }

    #[inline(never)]
    pub(super) fn start_for(
        &mut self,
        requester: Requester,
        key: Key,
        name: Name,
        collective: &mut Collective,
        waiting: Waiting,
    ) -> Result<Started, Error> {
        if collective.is_empty() {
            self.ledger(key).pass_over(name.0);
            return Ok(Started::Done);
        }
        let start = Start {
            requester,
            key,
            call: self.enter(key, name, collective),
            in_background: matches!(waiting, Waiting::Later),
        };
        let is_free = !self.core.has_work();
        let Core { comms, settings, counters, .. } = &mut self.core;
        let comm = &mut comms.all[key];
        let planner = Planner {
            place: Place { rank: comm.rank(), size: comm.size() },
            settings,
            flow: collective.flow(),
        };
        let linger = match waiting {
            Waiting::Later => &mut (|| false) as &mut dyn FnMut() -> bool,
            Waiting::Now(linger) => linger,
        };
        if !planner.suits(collective) && comm.collectives.hosts.is_none() {
            return self.start_on_messages(start, collective.take(), linger);
        }
        let Some((board, seating)) = comm.collectives.slots.free_board() else {
            return self.start_routed(start, collective.take(), Sequel::None);
        };
        // The board is free, so a short collective can be over with no operation and no request.
        board.set_stamp(start.call.entry.stamp());
        let spins = spins(seating, planner.flow, is_free && !start.in_background);
        let planner = planner.seated(seating);
        let mut linger = || is_free && !self.transport.has_arrivals(None) && linger();
        let is_untried =
            board.chunks_posted() == 0 && (seating != Seating::InRows || planner.flow == Flow::OneWay);
        let mut briefly = briefly();
        let at_first = || if start.in_background { is_free && briefly() } else { linger() };
        if is_untried && (OneChunk { board, planner, linger: at_first, spins }).any(collective).is_some() {
            board.finish();
            counters.count(Counter::SlotAtOnce);
            return self.end_short(start);
        }
        let (mut exchange, folding) = match planner.plan(collective.take(), seating) {
            Plan::One(exchange, folding) => (exchange, folding),
            plan => return self.start_planned(start, plan),
        };
        while exchange.advance(board).is_err() {
            if !linger() {
                return self.start_planned(start, Plan::One(exchange, folding));
            }
        }
        counters.count(Counter::SlotExchange);
        if exchange.status.outcome != Outcome::Done {
            let ledger = &self.core.comms.all[key].collectives.ledger;
            let status = self.core.operations.agreement.disputes.judge(ledger, start.call, exchange.status);
            return self.end_at_once(requester, status);
        }
        let Some(folding) = folding else { return self.end_with_no_request() };
        let (request, operation) = self.core.add_operation(start, Sequel::None)?;
        folding.add_to(self.core.operations.steps(operation));
        self.run_at_once(operation);
        Ok(Started::Request(request))
    }

    /// A poll would wait for a cache line, and might take the next collective's message before its receive.
    #[inline(always)]
    fn end_short(&mut self, start: Start) -> Result<Started, Error> {
        let owes_progress = self.core.has_work() || (start.call.number - 1).is_multiple_of(PROGRESS_EVERY);
        if owes_progress { self.end_with_no_request() } else { Ok(Started::Done) }
    }

    /// A rank that calls nothing but such collectives still owes progress to everything else.
    #[inline(never)]
    fn end_with_no_request(&mut self) -> Result<Started, Error> {
        self.progress();
        Ok(Started::Done)
    }

    fn run_at_once(&mut self, operation: OperationId) {
        self.core.operations.let_run(operation);
        self.advance_operations();
    }

    /// Starts a collective that has more to do when its data has moved.
    pub(super) fn start_with_sequel(
        &mut self,
        key: Key,
        call: Routine,
        collective: Collective,
        in_background: bool,
        sequel: Sequel,
    ) -> Result<Started, Error> {
        let name = Name(call, if in_background { Manner::Nonblocking } else { Manner::Blocking });
        let within = self.home_of(key, name)?;
        let call = self.enter(within, name, &collective);
        self.start_routed(
            Start { requester: Requester::New(key), key: within, call, in_background },
            collective,
            sequel,
        )
    }

    #[cold]
    fn end_at_once(&mut self, requester: Requester, status: Status) -> Result<Started, Error> {
        let request = self.core.request_for(requester)?;
        self.core.complete_with(request, status);
        Ok(Started::Request(request))
    }

    #[inline(never)]
    fn start_routed(
        &mut self,
        start: Start,
        collective: Collective,
        sequel: Sequel,
    ) -> Result<Started, Error> {
        if let Err(status) = self.core.admit(start.key, &collective) {
            return self.end_at_once(start.requester, status);
        }
        let (request, operation) = self.core.add_operation(start, sequel)?;
        self.route(start.key, operation, collective);
        self.advance_operations();
        Ok(Started::Request(request))
    }

    /// Starts a collective that neither slots nor stages could take.
    #[inline(never)]
    fn start_on_messages(
        &mut self,
        start @ Start { key, .. }: Start,
        collective: Collective,
        linger: &mut dyn FnMut() -> bool,
    ) -> Result<Started, Error> {
        if let Err(status) = self.core.admit(key, &collective) {
            return self.end_at_once(start.requester, status);
        }
        let Core { comms, settings, counters, operations, .. } = &mut self.core;
        let place = Place { rank: comms.all[key].rank(), size: comms.all[key].size() };
        let (mut steps, awaited) = operations.spare.take().unwrap_or_default();
        Schedule::new(place, settings, counters, &mut steps).add(collective);
        self.hurry(key, start.call.tag(), &mut steps, linger);
        if steps.is_empty() {
            self.core.operations.spare = Some((steps, awaited));
            self.core.counters.count(Counter::MessagesAtOnce);
            return self.end_short(start);
        }
        let (request, operation) = self.core.add_operation(start, Sequel::None)?;
        let added = &mut self.core.operations.all[operation];
        (added.steps, added.awaited) = (steps, awaited);
        self.run_at_once(operation);
        Ok(Started::Request(request))
    }

    #[inline(never)]
    fn start_planned(&mut self, start: Start, plan: Plan) -> Result<Started, Error> {
        let is_untried = matches!(plan, Plan::Several(..));
        let (request, operation) = self.core.add_operation(start, Sequel::None)?;
        plan.add_to(self.core.operations.steps(operation), &mut self.core.counters);
        self.core.queue_for_board(start.key, operation);
        if is_untried {
            self.advance_operations();
        }
        Ok(Started::Request(request))
    }
}

impl Core {
    #[inline(always)]
    fn add_operation(&mut self, start: Start, sequel: Sequel) -> Result<(Key, OperationId), Error> {
        let request = self.request_for(start.requester)?;
        Ok((request, self.operations.add(start.key, request, Some(start.call), start.in_background, sequel)))
    }

    #[inline(always)]
    fn request_for(&mut self, requester: Requester) -> Result<Key, Error> {
        match requester {
            Requester::New(comm) => self.plain_request(comm, Owner::Program, Phase::Collective),
            Requester::Persistent(request) => {
                self.requests[request].phase = Phase::Collective;
                Ok(request)
            }
        }
    }

    /// An operation that is in no ledger, and whose caller lists its steps.
    pub(super) fn new_operation(&mut self, comm: Key, sequel: Sequel) -> Result<(Key, OperationId), Error> {
        let request = self.request_for(Requester::New(comm))?;
        Ok((request, self.operations.add(comm, request, None, false, sequel)))
    }

    /// Gives an operation its steps, and lets it run.
    pub(super) fn schedule(&mut self, key: Key, operation: OperationId, collective: Collective) {
        let comm = &self.comms.all[key];
        let place = Place { rank: comm.rank(), size: comm.size() };
        let mut schedule =
            Schedule::new(place, &self.settings, &mut self.counters, self.operations.steps(operation));
        if schedule.add_placed(
            collective,
            comm.collectives.hosts.as_deref(),
            comm.collectives.slots.seating(),
        ) {
            self.queue_for_board(key, operation);
        } else {
            self.operations.let_run(operation);
        }
    }
}
