//! Opening and closing epochs, and completing accesses.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use candor_engine::{Completion, Group, Key, LockType, Rank, Routine, WindowWait};

use super::{found, meet, member, settle, with_window};
use crate::api::prelude::*;

/// Checks the argument `assert`, which may have only the bits in `allowed`.
#[inline]
fn check_assertions(assert: c_int, allowed: c_int) -> Result<()> {
    ensure!(
        assert & !allowed == 0,
        Assert,
        "assert is {assert:#x}, which has a mode that this call does not take"
    );
    Ok(())
}

/// Whether the argument `assert` lacks `MPI_MODE_NOCHECK`. It may also have the bits in `others`.
#[inline]
fn is_checked<A: Abi>(assert: c_int, others: c_int) -> Result<bool> {
    check_assertions(assert, A::MODE_NOCHECK | others).map(|()| assert & A::MODE_NOCHECK == 0)
}

/// Waits for accesses to complete, and reports any that its target refused.
#[inline(always)]
fn finish<A: Abi>(mpi: Mpi, wait: impl Into<Option<WindowWait>>, win: A::Win) -> Result<()> {
    let mut mpi = settle(mpi, wait)?;
    mpi.window::<A>(win)?.1.take_refusal()?;
    poll_if_due(mpi)
}

#[inline(always)]
fn poll_if_due(mut mpi: Mpi) -> Result<()> {
    if mpi.windows.is_due_to_poll() { give_way(mpi, false) } else { Ok(()) }
}

/// Serves others, for a program that may be waiting for them by reading a neighbour's memory in a loop.
///
/// One that `is_watching` does nothing else, so it gives up a shared CPU every time.
#[cold]
pub(super) fn give_way(mpi: Mpi, is_watching: bool) -> Result<()> {
    let mpi = mpi.poll()?;
    if mpi.is_crowded() && (is_watching || mpi.windows.is_due_to_yield()) {
        drop(mpi);
        std::thread::yield_now();
    }
    Ok(())
}

/// `MPI_Win_fence`.
pub fn win_fence<A: Abi>(assert: c_int, win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        check_assertions(assert, A::MODE_NOSTORE | A::MODE_NOPUT | A::MODE_NOPRECEDE | A::MODE_NOSUCCEED)?;
        let comm = found(&mut mpi, key).comm();
        let wait = mpi.engine.fence(key, assert & A::MODE_NOSUCCEED == 0)?;
        let mut mpi = meet::<A>(settle(mpi, wait)?, comm, Routine::WinFence)?;
        Ok(mpi.window::<A>(win)?.1.take_refusal()?)
    })
}

/// The argument `group`, which must lie within the window's.
fn members<A: Abi>(state: &mut State, key: Key, group: A::Group) -> Result<Group> {
    let members = state.group::<A>("group", group)?.clone();
    let within = found(state, key).group();
    if let Some(rank) = members.peers().position(|peer| !within.contains(peer)) {
        bail!(Group, "group is {:#x}, whose rank {rank} is not in the window", group.to_int());
    }
    Ok(members)
}

/// `MPI_Win_post`.
pub fn win_post<A: Abi>(group: A::Group, assert: c_int, win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let checked = is_checked::<A>(assert, A::MODE_NOSTORE | A::MODE_NOPUT)?;
        let origins = members::<A>(&mut mpi, key, group)?;
        Ok(mpi.engine.post_window(key, &origins, checked)?)
    })
}

/// `MPI_Win_start`.
pub fn win_start<A: Abi>(group: A::Group, assert: c_int, win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let (checked, targets) = (is_checked::<A>(assert, 0)?, members::<A>(&mut mpi, key, group)?);
        let wait = mpi.engine.start_window(key, &targets, checked)?;
        settle(mpi, wait).map(drop)
    })
}

/// `MPI_Win_complete`.
pub fn win_complete<A: Abi>(win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let wait = mpi.engine.complete_window(key)?;
        finish::<A>(mpi, wait, win)
    })
}

/// `MPI_Win_wait`.
pub fn win_wait<A: Abi>(win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let wait = mpi.engine.wait_window(key)?;
        settle(mpi, wait).map(drop)
    })
}

/// `MPI_Win_test`.
pub unsafe fn win_test<A: Abi>(win: A::Win, flag: *mut c_int) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let (flag, mut wait) = (arg::out("flag", flag)?, mpi.engine.wait_window(key)?);
        let mut mpi = mpi.poll()?;
        let is_over = mpi.engine.advance_wait(&mut wait);
        flag.set(is_over.into());
        if !is_over {
            mpi.missed(|_| candor_engine::Focus::Anything);
        }
        Ok(())
    })
}

/// `MPI_Win_lock`. It returns once the lock is held.
pub fn win_lock<A: Abi>(lock_type: c_int, rank: c_int, assert: c_int, win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let lock = match lock_type {
            _ if lock_type == A::LOCK_SHARED => LockType::Shared,
            _ if lock_type == A::LOCK_EXCLUSIVE => LockType::Exclusive,
            _ => {
                bail!(Locktype, "lock_type is {lock_type}, but must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE")
            }
        };
        let checked = is_checked::<A>(assert, 0)?;
        let Some(rank) = member::<A>("rank", rank, found(&mut mpi, key))? else { return Ok(()) };
        let wait = mpi.engine.lock(key, rank, checked.then_some(lock))?;
        settle(mpi, wait).map(drop)
    })
}

/// `MPI_Win_unlock`.
pub fn win_unlock<A: Abi>(rank: c_int, win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let Some(rank) = member::<A>("rank", rank, found(&mut mpi, key))? else { return Ok(()) };
        let wait = mpi.engine.unlock(key, rank)?;
        finish::<A>(mpi, wait, win)
    })
}

/// `MPI_Win_lock_all`.
pub fn win_lock_all<A: Abi>(assert: c_int, win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let wait = mpi.engine.lock_all(key, is_checked::<A>(assert, 0)?)?;
        settle(mpi, wait).map(drop)
    })
}

/// `MPI_Win_unlock_all`.
pub fn win_unlock_all<A: Abi>(win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let wait = mpi.engine.unlock_all(key)?;
        finish::<A>(mpi, wait, win)
    })
}

/// Every flush, of `rank` or of all.
#[inline(always)]
fn flush<A: Abi>(rank: Option<c_int>, completion: Completion, win: A::Win) -> Result<()> {
    if let Some(mut mpi) = runtime::enter_quickly()
        && let Some((_, window)) = mpi.find_window::<A>(win)
        && window.flush_at_once(rank.map(|rank| rank as Rank))
    {
        return poll_if_due(mpi);
    }
    std::hint::cold_path();
    flush_in_steps::<A>(rank, completion, win)
}

#[inline(never)]
fn flush_in_steps<A: Abi>(rank: Option<c_int>, completion: Completion, win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let rank = match rank.map(|rank| member::<A>("rank", rank, found(&mut mpi, key))).transpose()? {
            Some(None) => return Ok(()),
            rank => rank.flatten(),
        };
        let mut patience = mpi.patience();
        if rank.is_some_and(|rank| mpi.engine.flush_briefly(key, rank, completion, || patience.linger())) {
            mpi.engine.transport_mut().flush();
            return poll_if_due(mpi);
        }
        let wait = mpi.engine.flush_window(key, rank, completion)?;
        finish::<A>(mpi, wait, win)
    })
}

/// `MPI_Win_flush`.
#[inline(always)]
pub fn win_flush<A: Abi>(rank: c_int, win: A::Win) -> Result<()> {
    flush::<A>(Some(rank), Completion::Remote, win)
}

/// `MPI_Win_flush_all`.
#[inline(always)]
pub fn win_flush_all<A: Abi>(win: A::Win) -> Result<()> {
    flush::<A>(None, Completion::Remote, win)
}

/// `MPI_Win_flush_local`.
#[inline(always)]
pub fn win_flush_local<A: Abi>(rank: c_int, win: A::Win) -> Result<()> {
    flush::<A>(Some(rank), Completion::Local, win)
}

/// `MPI_Win_flush_local_all`.
#[inline(always)]
pub fn win_flush_local_all<A: Abi>(win: A::Win) -> Result<()> {
    flush::<A>(None, Completion::Local, win)
}

/// `MPI_Win_sync`. Programs call it while they watch their own memory, so it serves accesses to that.
pub fn win_sync<A: Abi>(win: A::Win) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, _| {
        fence(SeqCst);
        if mpi.windows.is_due_to_poll() { give_way(mpi, true) } else { mpi.poll().map(drop) }
    })
}
