//! Starts collectives: enters them in the ledger, and gives them their steps.

use std::sync::Arc;

use candor_transport::Transport;

use super::agreement::{Ledger, Signature, Stamped};
use super::algorithms::{Schedule, Sizing};
use super::attach::{Patience, Slots};
use super::hosts::Hosts;
use super::operation::{OperationId, Sequel};
use super::slot_plan::{Plan, Planner};
use super::{Collective, Groups, Manner, Name, Place, Routine};
use crate::engine::Core;
use crate::request::{Owner, Phase};
use crate::{Counter, Engine, Error, Key, Outcome, Started, Status, WORLD};

/// Tells the context of a communicator's [background](Collectives::background) from those of its persistent requests.
pub(super) const BACKGROUND: u64 = u64::MAX;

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

/// A communicator's collectives.
#[derive(Default)]
pub(crate) struct Collectives {
    pub(super) ledger: Ledger,
    /// Where its ranks are, unless that makes no difference.
    pub(super) hosts: Option<Arc<Hosts>>,
    pub(super) patience: Patience,
    pub(super) slots: Slots,
    /// The hidden communicator of its nonblocking collectives. Programs rely on MPICH matching those apart.
    pub(super) background: Option<Key>,
}

impl<T: Transport> Engine<T> {
    /// Starts a collective of the library's own.
    pub fn start_collective(
        &mut self,
        key: Key,
        collective: Collective,
        waiting: Waiting,
    ) -> Result<Started, Error> {
        self.start_call(key, Name(collective.call(), Manner::Internal), collective, waiting)
    }

    /// Starts the collective that the program called as `name`.
    #[inline(always)]
    pub fn start_call(
        &mut self,
        key: Key,
        name: Name,
        collective: Collective,
        waiting: Waiting,
    ) -> Result<Started, Error> {
        let (within, collective) = self.core.on_intracommunicator(key, collective);
        let within = if collective.is_empty() { within } else { self.home_of(within, name)? };
        self.start_for(Requester::New(key), within, name, collective, waiting)
    }

    #[inline(never)]
    pub(super) fn start_for(
        &mut self,
        requester: Requester,
        key: Key,
        name: Name,
        collective: Collective,
        waiting: Waiting,
    ) -> Result<Started, Error> {
        if collective.is_empty() {
            self.ledger(key).pass_over(name.0);
            return Ok(Started::Done);
        }
        let call = self.enter(key, name, &collective);
        let is_free = !self.core.has_work();
        let Core { comms, settings, counters, .. } = &mut self.core;
        let comm = &mut comms.all[key];
        let planner = Planner {
            place: Place { rank: comm.rank(), size: comm.size() },
            settings,
            flow: collective.flow(),
        };
        let (in_background, linger) = match waiting {
            Waiting::Later => (true, &mut (|| false) as &mut dyn FnMut() -> bool),
            Waiting::Now(linger) => (false, linger),
        };
        let Some((board, seating)) =
            comm.collectives.slots.free_board().filter(|_| planner.suits(&collective))
        else {
            return self.start_routed(requester, key, call, collective, in_background, Sequel::None);
        };
        let mut exchange = match planner.plan(collective, seating) {
            Plan::One(exchange) => exchange,
            plan => return self.start_planned(requester, key, call, plan, in_background),
        };
        // The board is free, so a short collective can be over with no operation and no request.
        board.set_stamp(call.entry.stamp());
        while exchange.advance(board).is_err() {
            if !is_free || self.transport.has_arrivals(None) || !linger() {
                return self.start_planned(requester, key, call, Plan::One(exchange), in_background);
            }
        }
        counters.count(Counter::SlotExchange);
        // A rank that calls nothing but such collectives still owes progress to everything else.
        self.progress();
        if exchange.status.outcome == Outcome::Done {
            return Ok(Started::Done);
        }
        let ledger = &self.core.comms.all[key].collectives.ledger;
        let status = self.core.operations.agreement.disputes.judge(ledger, call, exchange.status);
        self.end_at_once(requester, status)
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
        self.start_routed(Requester::New(key), within, call, collective, in_background, sequel)
    }

    /// The communicator on which a call on `key` runs.
    #[inline(always)]
    fn home_of(&mut self, key: Key, name: Name) -> Result<Key, Error> {
        if name.1 != Manner::Nonblocking {
            return Ok(key);
        }
        self.ledger(key).note_nonblocking();
        let background = self.core.comms.all[key].collectives.background;
        let background = background.map_or_else(|| self.core.private_comm(key, BACKGROUND), Ok)?;
        Ok(*self.core.comms.all[key].collectives.background.insert(background))
    }

    /// The ledger of a communicator, which learns where its ranks are at the first collective.
    #[inline(always)]
    pub(super) fn ledger(&mut self, key: Key) -> &mut Ledger {
        if !self.core.comms.all[key].collectives.ledger.is_open() {
            self.open(key);
        }
        &mut self.core.comms.all[key].collectives.ledger
    }

    #[inline(never)]
    fn open(&mut self, key: Key) {
        let job_size = self.core.comms.all[WORLD].size();
        let comm = &mut self.core.comms.all[key];
        let (context, rank, size) = (comm.context, comm.rank(), comm.size());
        let is_within_job = comm.local().peers().all(|peer| peer < job_size);
        // A process knows the hosts of its own job only.
        let hosts = is_within_job.then(|| Hosts::find(comm.local(), rank, |peer| self.transport.host(peer)));
        comm.collectives.hosts = hosts.flatten().map(Arc::new);
        comm.collectives.ledger.open(context, rank, size, is_within_job);
    }

    #[inline(always)]
    pub(super) fn enter(&mut self, key: Key, name: Name, collective: &Collective) -> Stamped {
        self.ledger(key);
        let Collectives { ledger, hosts, .. } = &mut self.core.comms.all[key].collectives;
        let settings = &self.core.settings;
        let sizing = Sizing { rank: ledger.rank, size: ledger.size, settings, spans_hosts: hosts.is_some() };
        if let Collective::Between(groups, _) = collective {
            ledger.second_group = Some(groups.local.start.max(groups.remote.start));
        }
        ledger.enter(Signature::of(name, collective, sizing))
    }

    /// Counts a call that every rank makes, though only some exchange anything, and gives its tag.
    pub(super) fn next_tag(&mut self, key: Key, call: Routine) -> u32 {
        self.ledger(key).enter(Signature::new(Name(call, Manner::Blocking))).tag()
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
        requester: Requester,
        key: Key,
        call: Stamped,
        collective: Collective,
        in_background: bool,
        sequel: Sequel,
    ) -> Result<Started, Error> {
        if let Some(status) = self.core.condemnation(key) {
            return self.end_at_once(requester, status);
        }
        let ledger = &mut self.core.comms.all[key].collectives.ledger;
        ledger.unpaired = ledger.unpaired.wrapping_add_signed(collective.unpaired_blocks());
        let request = self.core.request_for(requester)?;
        let operation = self.core.operations.add(key, request, Some(call), in_background, sequel);
        self.route(key, operation, collective);
        self.advance_operations();
        Ok(Started::Request(request))
    }

    #[inline(never)]
    fn start_planned(
        &mut self,
        requester: Requester,
        key: Key,
        call: Stamped,
        plan: Plan,
        in_background: bool,
    ) -> Result<Started, Error> {
        let is_untried = matches!(plan, Plan::Several(..));
        let request = self.core.request_for(requester)?;
        let operation = self.core.operations.add(key, request, Some(call), in_background, Sequel::None);
        plan.add_to(self.core.operations.steps(operation), &mut self.core.counters);
        self.core.queue_for_board(key, operation);
        if is_untried {
            self.advance_operations();
        }
        Ok(Started::Request(request))
    }
}

impl Core {
    /// A collective as it runs, which on an intercommunicator is on the hidden one of both groups.
    #[inline(always)]
    pub(super) fn on_intracommunicator(&self, key: Key, collective: Collective) -> (Key, Collective) {
        let comm = &self.comms.all[key];
        let Some(inter) = comm.inter() else { return (key, collective) };
        let groups = Groups {
            local: inter.local_first..inter.local_first + comm.size(),
            remote: inter.remote_first..inter.remote_first + comm.remote().size(),
        };
        match collective {
            Collective::Barrier => (inter.both, collective),
            _ => (inter.both, Collective::Between(groups, Box::new(collective))),
        }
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

    /// Takes over what a communicator that is gone held.
    pub(crate) fn retire(&mut self, collectives: Collectives) {
        collectives.background.into_iter().for_each(|background| self.release_comm(background));
        if collectives.ledger.is_open() {
            self.operations.agreement.retire(collectives.ledger);
        }
        if let Slots::Attached(attached) = collectives.slots {
            self.operations.retire(*attached);
        }
    }
}
