//! Starting and ending MPI.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use candor_engine::WORLD;
use rustix::thread::{Pid, gettid};

use super::prelude::*;
use crate::error::report;
use crate::{Attributes, Info, lifetime};

pub(super) const THREAD_LEVELS: [&str; 4] =
    ["MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE"];

static STARTING: AtomicBool = AtomicBool::new(false);
/// The main thread, and the level of thread support.
static STARTED: OnceLock<(Pid, c_int)> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

/// `MPI_Init`.
pub unsafe fn init<A: Abi>(argc: *mut c_int, argv: *mut *mut *mut c_char) -> Result<()> {
    init_thread::<A>(argc, argv, A::THREAD_SINGLE, &mut 0)
}

/// `MPI_Init_thread`. Every level is served by the same lock, which costs nothing until a second thread calls.
pub unsafe fn init_thread<A: Abi>(
    _argc: *mut c_int,
    _argv: *mut *mut *mut c_char,
    required: c_int,
    provided: *mut c_int,
) -> Result<()> {
    let levels = [A::THREAD_SINGLE, A::THREAD_FUNNELED, A::THREAD_SERIALIZED, A::THREAD_MULTIPLE];
    let Some((_, level)) = levels.into_iter().zip(THREAD_LEVELS).find(|(level, _)| *level == required) else {
        bail!(Arg, "required is {required}, which is no level of thread support");
    };
    ensure!(!STARTING.swap(true, Relaxed), Other, "MPI can be initialised only once");
    lifetime::begin()?;
    if required == A::THREAD_MULTIPLE {
        runtime::allow_threads();
    }
    runtime::meet_job()?;
    runtime::enter()?.go_home();
    super::dynamic::spawn::meet_parents::<A>()?;
    let size = runtime::enter()?.engine.comm(WORLD).map_or(1, candor_engine::Comm::size);
    Info::set_in_environment("maxprocs", size.to_string());
    Info::set_in_environment("thread_level", level);
    STARTED.get_or_init(|| (gettid(), required));
    // As in MPICH, a program that does not care may pass null.
    if let Some(provided) = provided.as_mut() {
        *provided = required;
    }
    Ok(())
}

/// `MPI_Finalize`.
pub unsafe fn finalize<A: Abi>() -> Result<()> {
    ensure!(!FINALIZED.load(Acquire), Other, "it was called after MPI_Finalize");
    started()?;
    if lifetime::is_forked() {
        FINALIZED.store(true, Release);
        return Ok(());
    }
    runtime::enter()?.wait(|state| (!state.has_tasks() && !state.owes_guests()).then_some(()))?;
    for comm in [PredefinedComm::Myself, PredefinedComm::World] {
        Attributes::<A, _>::of(A::Comm::predefined(comm)).clear()?;
    }
    super::datatype::clear_predefined::<A>()?;
    // A peer that has left could not take the connection that a forgotten send is still making.
    runtime::drain()?;
    // Until every rank is here, one may yet receive what this rank sent and forgot, or ask to cancel.
    let agreement = super::collective::close_job::<A>(lifetime::has_several_users())?;
    FINALIZED.store(true, Release);
    lifetime::end_world().and(agreement)
}

/// `MPI_Initialized`.
pub unsafe fn initialized(flag: *mut c_int) -> Result<()> {
    arg::write("flag", flag, STARTED.get().is_some().into())
}

/// `MPI_Finalized`.
pub unsafe fn finalized(flag: *mut c_int) -> Result<()> {
    arg::write("flag", flag, FINALIZED.load(Acquire).into())
}

/// Whether `MPI_Init` has been called, and `MPI_Finalize` is yet to come.
pub(crate) fn has_world() -> bool {
    STARTED.get().is_some() && !FINALIZED.load(Acquire)
}

fn started() -> Result<(Pid, c_int)> {
    STARTED.get().copied().ok_or_else(|| Error::new(Class::Other, "it was called before MPI_Init"))
}

/// `MPI_Query_thread`.
pub unsafe fn query_thread(provided: *mut c_int) -> Result<()> {
    arg::write("provided", provided, started()?.1)
}

/// `MPI_Is_thread_main`.
pub unsafe fn is_thread_main(flag: *mut c_int) -> Result<()> {
    arg::write("flag", flag, (started()?.0 == gettid()).into())
}

/// `MPI_Abort`, which ends the whole job whatever the communicator.
pub fn abort<A: Abi>(_comm: A::Comm, errorcode: c_int) -> Result<()> {
    report(format_args!("MPI_Abort was called with errorcode {errorcode}"));
    runtime::abort(errorcode)
}
