//! Puts and gets.

use candor_datatype::{Buffer, Plain, Predefined};
use candor_engine::{Action, Call};

use super::issue::{Local, ORIGIN, Target, copying};
use crate::api::prelude::*;

#[inline(never)]
unsafe fn write<A: Abi>(origin: Local<A>, target: Target<A>, request: Option<*mut A::Request>) -> Result<()> {
    let call = if request.is_some() { Call::Rput } else { Call::Put };
    target.issue(request, |issuing| {
        let data = issuing.data(ORIGIN, origin)?;
        issuing.start(copying(call), data.len(), data, Buffer::EMPTY)
    })
}

#[inline(never)]
unsafe fn read<A: Abi>(origin: Local<A>, target: Target<A>, request: Option<*mut A::Request>) -> Result<()> {
    let call = if request.is_some() { Call::Rget } else { Call::Get };
    target.issue(request, |issuing| {
        let room = issuing.room(ORIGIN, origin)?;
        issuing.start(copying(call), room.len(), Buffer::EMPTY, room)
    })
}

/// A put, or with `FETCHES` a get, that has no request.
#[inline(always)]
unsafe fn copy<A: Abi, const FETCHES: bool>(
    origin: impl Fn() -> Local<A>,
    target: impl Fn() -> Target<A>,
) -> Result<()> {
    // Values that the general way takes by address would be stored before the quick way has been tried.
    let Some(local) = target().twin(origin()) else {
        std::hint::cold_path();
        return if FETCHES { read(origin(), target(), None) } else { write(origin(), target(), None) };
    };
    let (Target { rank, disp, win, .. }, address, len) = (target(), origin().0, local.len());
    let (action, data, result) = sides::<FETCHES>(local);
    if target().perform_quickly(action, &data, &result) {
        return Ok(());
    }
    std::hint::cold_path();
    copy_bytes::<A, FETCHES>(address, len, rank, disp, win)
}

/// The rest of [`copy`] for plain data, whose arguments all fit in registers.
#[inline(never)]
unsafe fn copy_bytes<A: Abi, const FETCHES: bool>(
    address: *const c_void,
    len: usize,
    rank: c_int,
    disp: Aint,
    win: A::Win,
) -> Result<()> {
    let byte = A::Datatype::predefined(Predefined::Byte);
    let (origin, target) =
        ((address, len as isize, byte), || Target::<A>::new(rank, disp, len as isize, byte, win));
    let (action, data, result) = sides::<FETCHES>(Plain::new(address.cast_mut().cast(), len));
    if target().send_quickly(action, &data, result) {
        return Ok(());
    }
    if FETCHES { read(origin, target(), None) } else { write(origin, target(), None) }
}

/// The action of a put or a get, its data and its result.
#[inline(always)]
fn sides<const FETCHES: bool>(local: Plain) -> (Action, Plain, Plain) {
    if FETCHES {
        (copying(Call::Get), Plain::EMPTY, local)
    } else {
        (copying(Call::Put), local, Plain::EMPTY)
    }
}

/// `MPI_Put`.
#[inline(always)]
pub unsafe fn put<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    target_count: C,
    target_datatype: A::Datatype,
    win: A::Win,
) -> Result<()> {
    let origin = move || (origin_addr, origin_count.wide(), origin_datatype);
    let target = move || Target::<A>::new(target_rank, target_disp, target_count, target_datatype, win);
    copy::<A, false>(origin, target)
}

/// `MPI_Rput`.
pub unsafe fn rput<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    target_count: C,
    target_datatype: A::Datatype,
    win: A::Win,
    request: *mut A::Request,
) -> Result<()> {
    let origin = (origin_addr, origin_count.wide(), origin_datatype);
    let target = Target::<A>::new(target_rank, target_disp, target_count, target_datatype, win);
    write(origin, target, Some(request))
}

/// `MPI_Get`.
#[inline(always)]
pub unsafe fn get<A: Abi, C: Count>(
    origin_addr: *mut c_void,
    origin_count: C,
    origin_datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    target_count: C,
    target_datatype: A::Datatype,
    win: A::Win,
) -> Result<()> {
    let origin = move || (origin_addr.cast_const(), origin_count.wide(), origin_datatype);
    let target = move || Target::<A>::new(target_rank, target_disp, target_count, target_datatype, win);
    copy::<A, true>(origin, target)
}

/// `MPI_Rget`.
pub unsafe fn rget<A: Abi, C: Count>(
    origin_addr: *mut c_void,
    origin_count: C,
    origin_datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    target_count: C,
    target_datatype: A::Datatype,
    win: A::Win,
    request: *mut A::Request,
) -> Result<()> {
    let origin = (origin_addr.cast_const(), origin_count.wide(), origin_datatype);
    let target = Target::<A>::new(target_rank, target_disp, target_count, target_datatype, win);
    read(origin, target, Some(request))
}
