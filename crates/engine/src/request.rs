//! Operations that have started, as their callers see them.

use candor_datatype::Buffer;
use candor_transport::Transport;

use crate::engine::Core;
use crate::p2p::{PartitionedId, Persistent, SendId};
use crate::{ANY, Engine, Error, Key, NOBODY, Rank};

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// As asked.
    Done,
    /// It was cancelled, and had no effect.
    Cancelled,
    /// The source sent this many bytes where the status's `len` were wanted.
    WrongLength(usize),
    /// Ranks disagree on a collective, as [`Engine::dispute`] tells.
    Disputed(usize),
    /// Whoever [completed](Engine::complete_request) it knows.
    Referred,
}

/// What a complete operation reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender; [`ANY`] if nothing was received; [`NOBODY`] for a receive from nobody.
    pub source: Rank,
    /// The message's tag, or [`ANY`].
    pub tag: u32,
    /// How many bytes were received.
    pub len: usize,
    /// How it ended.
    pub outcome: Outcome,
}

impl Status {
    /// The status of an operation that receives no message.
    pub const EMPTY: Self = Self { source: ANY, tag: ANY, len: 0, outcome: Outcome::Done };
    /// The status of a receive from [`NOBODY`].
    pub const FROM_NOBODY: Self = Self { source: NOBODY, ..Self::EMPTY };
    /// The status of an operation whose result is kept outside the engine.
    pub const REFERRED: Self = Self { outcome: Outcome::Referred, ..Self::EMPTY };

    /// The status of `sent` bytes that meet `room` for some.
    #[inline(always)]
    pub(crate) fn of_message(source: Rank, tag: u32, sent: usize, room: usize) -> Self {
        let outcome = if sent <= room { Outcome::Done } else { Outcome::WrongLength(sent) };
        Self { source, tag, len: sent.min(room), outcome }
    }
}

/// An operation that was just started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Started {
    /// It is over, with [`Status::EMPTY`], and never needed a request.
    Done,
    /// This request has it, and may be complete already.
    Request(Key),
}

/// Where a request stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// Persistent, and not started.
    Inactive,
    /// Under way.
    Pending,
    /// Over, and waiting to be [reaped](Engine::reap).
    Complete,
}

/// What is left of a complete request.
#[derive(Clone, Copy, Debug)]
pub struct Reaped {
    /// How it ended.
    pub status: Status,
    /// Its communicator, which may have gone with it.
    pub comm: Key,
    /// Whether the request lives on, inactive.
    pub persistent: bool,
}

/// Who learns that a request is complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    Program,
    /// The program freed it.
    Nobody,
    /// It is one half of this request.
    Pair(Key),
    /// It is a step of this collective operation.
    Operation(usize),
    /// It carries a partition of this transfer, or its terms.
    Partitioned(PartitionedId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Inactive,
    Complete,
    /// A receive that no message has matched. Its status holds its pattern.
    Posted,
    /// A receive whose message is on its way.
    Receiving,
    Sending(SendId),
    /// A send and a receive, of which so many are left.
    Pair(u8),
    Collective,
    /// Whoever made it completes it.
    Open,
}

pub(crate) struct Request {
    pub comm: Key,
    pub owner: Owner,
    pub phase: Phase,
    pub status: Status,
    /// Where a receive puts its message.
    pub data: Buffer,
    pub persistent: Option<Box<Persistent>>,
}

impl Request {
    #[inline(always)]
    pub fn new(comm: Key, owner: Owner, phase: Phase, status: Status, data: Buffer) -> Self {
        Self { comm, owner, phase, status, data, persistent: None }
    }

    /// Marks it complete, and says who must be told.
    #[inline(always)]
    pub fn end(&mut self) -> Owner {
        self.phase = Phase::Complete;
        self.owner
    }
}

impl Core {
    #[inline(always)]
    pub(crate) fn new_request(
        &mut self,
        comm: Key,
        owner: Owner,
        phase: Phase,
        status: Status,
        data: Buffer,
    ) -> Result<Key, Error> {
        let key = self
            .requests
            .insert(Request::new(comm, owner, phase, status, data))
            .ok_or(Error::TooMany("requests"))?;
        self.comms.retain(comm);
        Ok(key)
    }

    /// A request that receives nothing itself.
    pub(crate) fn plain_request(&mut self, comm: Key, owner: Owner, phase: Phase) -> Result<Key, Error> {
        self.new_request(comm, owner, phase, Status::EMPTY, Buffer::EMPTY)
    }

    /// Ends a request whose status is set.
    #[inline(always)]
    pub(crate) fn complete(&mut self, key: Key) {
        let owner = self.requests[key].end();
        self.announce_end(key, owner);
    }

    /// Follows [`Request::end`].
    #[inline(always)]
    pub(crate) fn announce_end(&mut self, key: Key, owner: Owner) {
        self.events += 1;
        if !matches!(owner, Owner::Program) {
            self.tell_owner(key);
        }
    }

    pub(crate) fn complete_with(&mut self, key: Key, status: Status) {
        self.requests[key].status = status;
        self.complete(key);
    }

    #[inline(never)]
    fn tell_owner(&mut self, key: Key) {
        let room = self.requests[key].data.len();
        let (owner, status) = self.remove_request(key);
        match owner {
            Owner::Program | Owner::Nobody => {}
            Owner::Operation(operation) => self.operations.step_done(operation, status, room),
            Owner::Partitioned(transfer) => self.part_done(transfer, status),
            Owner::Pair(pair) => self.half_done(pair, status),
        }
    }

    pub(crate) fn half_done(&mut self, pair: Key, status: Status) {
        let request = &mut self.requests[pair];
        if status != Status::EMPTY {
            request.status = status;
        }
        match request.phase {
            Phase::Pair(2) => request.phase = Phase::Pair(1),
            _ => self.complete(pair),
        }
    }

    #[inline(always)]
    fn remove_request(&mut self, key: Key) -> (Owner, Status) {
        let Request { comm, owner, status, persistent, .. } =
            self.requests.remove(key).expect("the request is live");
        if let Some(action) = persistent {
            self.retire_persistent(*action);
        }
        self.release_comm(comm);
        (owner, status)
    }

    /// Lets go of what a persistent request keeps outside itself.
    #[cold]
    fn retire_persistent(&mut self, action: Persistent) {
        match action {
            Persistent::Collective(id) => self.retire_standing(id),
            Persistent::Send { .. } | Persistent::Receive(_) => {}
            Persistent::Partitioned(transfer) => self.retire_partitioned(transfer),
        }
    }
}

impl<T: Transport> Engine<T> {
    /// Where a request stands, unless the key is not one that the program holds.
    #[inline(always)]
    pub fn request_state(&self, key: Key) -> Option<RequestState> {
        let request =
            self.core.requests.get(key).filter(|request| matches!(request.owner, Owner::Program))?;
        Some(match request.phase {
            Phase::Inactive => RequestState::Inactive,
            Phase::Complete => RequestState::Complete,
            _ => RequestState::Pending,
        })
    }

    /// Whether waiting for a request is over: it is complete, inactive or gone.
    #[inline(always)]
    pub fn is_settled(&self, key: Key) -> bool {
        self.request_state(key) != Some(RequestState::Pending)
    }

    /// Whether a request is a collective that is under way, which can be neither freed nor cancelled.
    pub fn is_collective(&self, key: Key) -> bool {
        self.core.requests[key].phase == Phase::Collective
    }

    /// What [`Engine::reap`] would give.
    #[inline(always)]
    pub fn inspect(&self, key: Key) -> Reaped {
        let request = &self.core.requests[key];
        Reaped { status: request.status, comm: request.comm, persistent: request.persistent.is_some() }
    }

    /// Takes the result of a complete request, which then is gone or, if persistent, inactive.
    #[inline(always)]
    pub fn reap(&mut self, key: Key) -> Reaped {
        let reaped = self.inspect(key);
        if reaped.persistent {
            self.core.requests[key].phase = Phase::Inactive;
        } else {
            self.core.remove_request(key);
        }
        reaped
    }

    /// Reaps a request if it is complete, succeeded and is not persistent. Otherwise says whether it is pending.
    #[inline(always)]
    pub fn reap_success(&mut self, key: Key) -> Result<Status, bool> {
        match *self.core.requests.get(key).ok_or(false)? {
            Request {
                owner: Owner::Program,
                phase: Phase::Complete,
                persistent: None,
                status: Status { outcome: Outcome::Done, .. },
                ..
            } => Ok(Status { outcome: Outcome::Done, ..self.core.remove_request(key).1 }),
            _ => Err(!self.is_settled(key)),
        }
    }

    /// A request that is complete, for a caller that must have one.
    pub fn completed_request(&mut self, comm: Key, status: Status) -> Result<Key, Error> {
        self.core.new_request(comm, Owner::Program, Phase::Complete, status, Buffer::EMPTY)
    }

    /// A request that is pending until [`Engine::complete_request`]. Cancelling it does nothing.
    pub fn open_request(&mut self, comm: Key) -> Result<Key, Error> {
        self.core.plain_request(comm, Owner::Program, Phase::Open)
    }

    /// Ends an open request, which the program may have freed.
    pub fn complete_request(&mut self, key: Key, status: Status) {
        self.core.complete_with(key, status);
    }

    /// Gives up a request. Its operation goes on.
    pub fn free_request(&mut self, key: Key) {
        let request = &mut self.core.requests[key];
        request.owner = Owner::Nobody;
        if matches!(request.phase, Phase::Inactive | Phase::Complete) {
            self.core.remove_request(key);
        }
    }

    /// Cancels a send or receive that nothing has matched. Either way it will complete, and its status tells.
    pub fn cancel(&mut self, key: Key) {
        match self.core.requests[key].phase {
            Phase::Posted => self.core.cancel_receive(key),
            Phase::Sending(send) => {
                let is_to_self = self.core.outbox.destination(send) == self.core.process.rank;
                self.core.cancel_send(send);
                self.flush();
                // Programs expect the very next test to tell, when no other process is involved.
                while is_to_self && !self.is_settled(key) && self.progress() {}
            }
            _ => {}
        }
    }
}
