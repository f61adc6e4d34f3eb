//! The engine as a whole: its state, its progress, and what it waits for.

use candor_settings::Settings;
use candor_transport::{Failure, Peer, Transport};

use crate::collective::Operations;
use crate::comm::Comms;
use crate::errand::Errand;
use crate::p2p::{Inbox, Outbox, Partitions};
use crate::request::Request;
use crate::window::Windows;
use crate::{Context, Counters, Group, Key, Process, Processes, Slab};

/// Why an operation could not start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The table of these objects is full.
    #[error("a process can have at most {max} {0} at once", max = Key::CAPACITY)]
    TooMany(&'static str),
}

/// A peer that this process cannot go on without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Awaited {
    /// Who.
    pub peer: Peer,
    /// Whether its engine could do what is needed while its program is outside MPI.
    pub in_background: bool,
}

/// One process's share of MPI.
pub struct Engine<T> {
    pub(crate) transport: T,
    pub(crate) core: Core,
}

/// All but the transport, which is borrowed while it lends a packet.
pub(crate) struct Core {
    pub process: Process,
    pub processes: Processes,
    pub settings: Settings,
    pub contexts_made: u64,
    pub comms: Comms,
    pub requests: Slab<Request>,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub partitions: Partitions,
    pub operations: Operations,
    pub windows: Windows,
    pub errands: slab::Slab<Errand>,
    pub counters: Counters,
    pub observer: Option<fn(crate::Happening)>,
    /// Grows whenever something happens that a waiting thread might be waiting for.
    pub events: u64,
    /// Set when a step of an operation that has already started cannot be taken.
    pub fault: Option<Error>,
}

impl Core {
    /// Whether anything but arriving packets needs [`Engine::progress`].
    #[inline(always)]
    pub fn has_work(&self) -> bool {
        self.operations.have_work()
            || self.outbox.has_backlog()
            || self.windows.have_work()
            || self.partitions.have_work()
    }
}

impl<T: Transport> Engine<T> {
    /// The engine of `process`, whose job has `size` ranks. Making it involves no other process.
    pub fn new(transport: T, process: Process, size: u32, mut settings: Settings) -> Self {
        if settings.fragment_size == 0 {
            // The maker of the host's memory has found the size for all its ranks.
            settings.fragment_size = transport.max_payload(process.rank);
        }
        let mut processes = Processes::default();
        let world = processes.add_job(process.job, size);
        let core = Core {
            process,
            processes,
            contexts_made: 0,
            comms: Comms::new(process.rank),
            requests: Slab::new(),
            inbox: Inbox::default(),
            outbox: Outbox::new(&settings, transport.max_payload(process.rank)),
            partitions: Partitions::default(),
            operations: Operations::default(),
            windows: Windows::default(),
            errands: slab::Slab::new(),
            counters: Counters::default(),
            observer: None,
            events: 0,
            fault: None,
            settings,
        };
        let mut engine = Self { transport, core };
        let alone = (engine.new_context(), Group::range(process.rank, 1));
        for (context, group) in [(Context::new(Process { rank: 0, ..process }, 0), world), alone] {
            engine.add_comm(context, group).expect("the table is empty");
        }
        engine
    }

    /// Does a bounded amount of whatever can be done now, and says whether there was any.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        self.expect_one_sided();
        let mut moved = self.transport.poll_into(&mut self.core);
        if self.core.windows.have_work() {
            moved |= self.push_links();
        }
        if self.core.operations.have_work() {
            moved |= self.advance_operations();
        }
        if self.core.partitions.have_work() {
            self.send_waiting_partitions();
            moved = true;
        }
        if self.core.outbox.has_backlog() {
            moved |= self.flush();
        }
        moved
    }

    /// Whether a send is waiting for its receive.
    pub fn has_unaccepted_sends(&self) -> bool {
        self.core.outbox.has_unaccepted()
    }

    /// Whether any data or reply has yet to leave, or the adapter has work.
    pub fn has_unsent(&self) -> bool {
        self.core.outbox.has_backlog() || self.has_unaccepted_sends() || !self.core.errands.is_empty()
    }

    /// The peers that started operations are waiting for, apart from senders that have sent nothing yet.
    pub fn awaited(&self) -> Vec<Awaited> {
        let transfers = self
            .core
            .outbox
            .awaited()
            .chain(self.core.inbox.awaited())
            .chain(self.core.partitions.awaited(&self.core.comms));
        let mut awaited: Vec<_> = transfers.map(|peer| Awaited { peer, in_background: true }).collect();
        self.core.awaited_by_operations(&mut awaited);
        self.core.windows.awaited(&mut awaited);
        awaited.sort_unstable();
        awaited.dedup();
        awaited
    }

    /// How many entries [`Engine::awaited`] looks through, roughly.
    pub fn cost_of_awaited(&self) -> usize {
        self.core.operations.room()
    }

    /// Why waiting any longer may be in vain, if it is.
    pub fn take_failure(&mut self) -> Option<String> {
        let lost = self.transport.take_failure().as_ref().map(Failure::to_string);
        lost.or_else(|| Some(self.core.fault.take()?.to_string()))
    }

    /// Changes whenever a request completes, a message arrives unexpected or a callback becomes due.
    #[inline(always)]
    pub fn events(&self) -> u64 {
        self.core.events
    }

    /// Changes [`Engine::events`], so that every waiting thread looks again.
    pub fn note_event(&mut self) {
        self.core.events += 1;
    }

    /// The table of peers.
    pub fn processes(&mut self) -> &mut Processes {
        &mut self.core.processes
    }

    /// The settings in effect.
    #[inline(always)]
    pub fn settings(&self) -> &Settings {
        &self.core.settings
    }

    /// What has run so far.
    pub fn counters(&self) -> &Counters {
        &self.core.counters
    }

    /// The transport, for waiting on.
    #[inline(always)]
    pub fn transport(&self) -> &T {
        &self.transport
    }

    /// The transport, for all but sending and polling.
    #[inline(always)]
    pub fn transport_mut(&mut self) -> &mut T {
        &mut self.transport
    }
}
