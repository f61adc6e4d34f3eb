//! One-sided communication.

pub mod access;
pub mod atomic;
pub mod create;
mod issue;
mod memory;
pub mod properties;
pub mod synchronize;

use std::cell::RefCell;

use candor_diagnose::text;
use candor_engine::{Collective, Focus, Key, Need, Rank, Routine, Window, WindowWait};

pub(crate) use self::memory::Loan;
use super::prelude::*;
use crate::Subject;
use crate::form::{Blocking, CollectiveForm};

/// Runs `call` on the window `win`, whose handler hears of any error.
#[inline(always)]
fn with_window<A: Abi, R>(win: A::Win, call: impl FnOnce(Mpi, Key) -> Result<R>) -> Result<R> {
    let mut mpi = runtime::enter()?;
    let (key, _) = mpi.window::<A>(win)?;
    call(mpi, key).map_err(|error| blame(key, error))
}

#[cold]
fn blame(key: Key, error: Error) -> Error {
    match runtime::enter().ok().and_then(|mpi| Some(mpi.windows.all.get(&key)?.error_handler.clone())) {
        Some(handler) => error.on(Subject::Win(key), handler),
        None => error,
    }
}

/// The window `key`, which [`with_window`] has found under this hold of the lock.
#[inline(always)]
fn found(state: &mut State, key: Key) -> &mut Window {
    state.engine.window_mut(key).expect("the window is live")
}

/// The argument `name` as a rank of `window`, or none for `MPI_PROC_NULL`.
#[inline(always)]
fn member<A: Abi>(name: &str, rank: c_int, window: &Window) -> Result<Option<Rank>> {
    match window.group().size() {
        size if rank.cast_unsigned() < size => Ok(Some(rank as Rank)),
        _ if rank == A::PROC_NULL => Ok(None),
        size => Err(no_such_rank(name, rank, size)),
    }
}

#[cold]
fn no_such_rank(name: &str, rank: c_int, size: u32) -> Error {
    Error::new(Class::Rank, format_args!("{name} is {rank}, but the window's ranks are 0 to {}", size - 1))
}

/// Waits for the rest of a call on a window.
#[inline(always)]
fn settle(mut mpi: Mpi, wait: impl Into<Option<WindowWait>>) -> Result<Mpi> {
    if let Some(wait) = wait.into().filter(|wait| !wait.is_over()) {
        return wait_out(mpi, wait);
    }
    mpi.engine.transport_mut().flush();
    Ok(mpi)
}

#[inline(never)]
fn wait_out(mpi: Mpi, wait: WindowWait) -> Result<Mpi> {
    let wait = RefCell::new(wait);
    let is_over = |state: &mut State| state.engine.advance_wait(&mut wait.borrow_mut()).then_some(());
    Ok(mpi.wait_for(|state| focus(state, &wait.borrow()), is_over)?.0)
}

#[cold]
fn focus(state: &State, wait: &WindowWait) -> Focus {
    let needs = state.engine.describe_wait(wait);
    let (Some(window), Some(&(_, need))) = (state.engine.window(wait.window()), needs.first()) else {
        return Focus::Anything;
    };
    let ranks =
        text::ranks(&Vec::from_iter(needs.iter().filter(|(_, other)| *other == need).map(|&(rank, _)| rank)));
    let words = match need {
        Need::Lock => format!("the lock of {ranks}, which others hold"),
        Need::Completion => format!("its accesses to {ranks}"),
        Need::Post => format!("MPI_Win_post by {ranks}"),
        Need::Complete => format!("MPI_Win_complete by {ranks}"),
    };
    let peers = needs.iter().map(|&(rank, need)| (need != Need::Lock).then(|| window.group().peer(rank)));
    Focus::Other(words, window.comm(), peers.collect())
}

/// Waits for every member of the window whose communicator is `comm` to make `call`.
fn meet<A: Abi>(mpi: Mpi, comm: Key, call: Routine) -> Result<Mpi> {
    // SAFETY: the blocking form has no pointer.
    unsafe { CollectiveForm::<A>::call(Blocking, mpi, comm, call, &mut Collective::Barrier) }?;
    runtime::enter()
}

/// Runs a collective on a window's own communicator.
fn collective<A: Abi>(mpi: Mpi, comm: Key, collective: Collective) -> Result<Mpi> {
    // SAFETY: the blocking form has no pointer.
    unsafe { Form::<A>::collective(Blocking, mpi, comm, collective) }?;
    runtime::enter()
}
