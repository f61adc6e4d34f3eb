//! The process's one engine, and the lock around it.

#![allow(unsafe_code, reason = "skips a check that the lock's holder has made")]

mod affinity;
mod job;
mod neighbours;
mod network;
mod reminder;
mod service;
mod session;
mod settings;
mod sleep;
mod task;
mod vigil;
mod wait;
mod witness;

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use candor_engine::{Key, Slab};
use candor_os::{BiasedLock, Guard};
use candor_transport::Fabric;

pub(crate) use job::{abort, appnum, has_launcher, is_on_one_host, job_identity, universe_size, world_rank};
pub(crate) use neighbours::map_together;
pub(crate) use network::{drain, drain_before_exit};
pub(crate) use session::{acquire, discard, leave_job, meet_job, release};
pub use witness::Call;
pub use witness::tally::{Stopwatch, is_tallying};
pub(crate) use witness::{allow_threads, begin_leaving, call_site, note_buffer, note_typed_buffer};

use crate::abi::DecodedComm;
use crate::objects::{AttachedBuffer, Comms, Datatypes, Generalized, Holder, Session, UserOp, Windows};
use crate::{Class, Error, ErrorHandler, Result};

pub(crate) type Engine = candor_engine::Engine<Fabric>;

static STATE: BiasedLock<Option<State>> = BiasedLock::new(None);

/// The engine, and the objects that exist only while it runs.
pub(crate) struct State {
    pub engine: Engine,
    pub comms: Comms,
    pub groups: Slab<candor_engine::Group>,
    pub group_sessions: HashMap<Key, Key>,
    pub sessions: Slab<Session>,
    pub datatypes: Datatypes,
    pub ops: Slab<UserOp>,
    pub windows: Windows,
    pub messages: Slab<candor_engine::Claimed>,
    pub buffers: HashMap<Holder, AttachedBuffer>,
    pub generalized: HashMap<Key, Generalized>,
    /// Why complete requests failed, where the engine cannot say.
    pub failures: HashMap<Key, Error>,
    pub dynamic: crate::dynamic::Dynamic,
    tasks: task::Tasks,
    waiting: wait::Waiting,
}

impl State {
    fn new(engine: Engine, waiting: wait::Waiting) -> Self {
        Self {
            engine,
            comms: Comms::new(),
            groups: Slab::new(),
            group_sessions: HashMap::new(),
            sessions: Slab::new(),
            datatypes: Datatypes::new(),
            ops: Slab::new(),
            windows: Windows::default(),
            messages: Slab::new(),
            buffers: HashMap::new(),
            generalized: HashMap::new(),
            failures: HashMap::new(),
            dynamic: Default::default(),
            tasks: task::Tasks::default(),
            waiting,
        }
    }

    /// Why a wait of this process may end though no rank of its job does anything, if it may.
    pub fn outside_influence(&self) -> Option<&'static str> {
        if self.generalized.values().any(|request| !request.is_complete) {
            Some("a generalized request is pending")
        } else if self.has_tasks() {
            Some("a file operation is pending")
        } else if self.dynamic.is_on_errand() {
            Some("it is in a call that spawns, connects, accepts or joins")
        } else {
            // These complete once the other job is idle too, which no packet would show.
            (self.dynamic.has_guests() && self.engine.has_sends_past_the_bound())
                .then_some("its sends may yet be buffered")
        }
    }
}

/// The [`State`], locked. User code must not run while one exists.
pub(crate) struct Mpi(Guard<'static, Option<State>>);

/// Locks the state, or fails if MPI is not running.
#[inline(always)]
pub(crate) fn enter() -> Result<Mpi> {
    Mpi::new(STATE.lock()).ok_or_else(not_running)
}

/// Locks the state if that needs no waiting.
///
/// The hottest calls first try a quick way, which handles plain arguments and reports nothing. At anything
/// unusual it gives up with no effect, and the call starts again on the general way, out of line.
#[inline(always)]
pub(crate) fn enter_quickly() -> Option<Mpi> {
    Mpi::new(STATE.try_lock()?)
}

#[cold]
fn not_running() -> Error {
    let when = if world_rank().is_some() { "after MPI_Finalize" } else { "before MPI_Init" };
    Error::new(Class::Other, format_args!("it was called {when}"))
}

impl Mpi {
    #[inline(always)]
    fn new(guard: Guard<'static, Option<State>>) -> Option<Self> {
        if guard.is_some() { Some(Self(guard)) } else { None }
    }

    /// Runs `action` with the lock released. It fails only if another thread finalizes meanwhile.
    pub fn unlocked(self, action: impl FnOnce()) -> Result<Self> {
        drop(self);
        action();
        enter()
    }

    /// Lets the threads that wait for the lock have it first.
    #[cold]
    fn step_aside(self) -> Result<Self> {
        drop(self);
        std::thread::yield_now();
        Self::new(STATE.lock_in_turn()).ok_or_else(not_running)
    }
}

impl Deref for Mpi {
    type Target = State;

    #[inline(always)]
    fn deref(&self) -> &State {
        // SAFETY: `new` saw the state, and it is removed only under a guard that is no `Mpi`.
        unsafe { self.0.as_ref().unwrap_unchecked() }
    }
}

impl DerefMut for Mpi {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut State {
        // SAFETY: as in `deref`.
        unsafe { self.0.as_mut().unwrap_unchecked() }
    }
}

impl Drop for Mpi {
    #[inline(always)]
    fn drop(&mut self) {
        // While the lock is biased, no other thread can be asleep in MPI.
        if !self.0.is_biased() {
            self.wake_other_threads();
        }
    }
}

/// Who hears of an error in a call that was given `comm`.
pub(crate) fn error_handler(comm: DecodedComm) -> (DecodedComm, ErrorHandler) {
    match Mpi::new(STATE.lock()) {
        Some(mpi) => mpi.error_handler(comm),
        None => (DecodedComm::Null, ErrorHandler::FATAL),
    }
}
