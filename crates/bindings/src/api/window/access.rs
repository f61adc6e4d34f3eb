//! Puts and gets.

use candor_datatype::{Buffer, Plain};
use candor_engine::Call;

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
    // Values that the general way takes by address would be stored before the quick way has been tried.
    let origin = move || (origin_addr, origin_count.wide(), origin_datatype);
    let target = move || Target::<A>::new(target_rank, target_disp, target_count, target_datatype, win);
    let is_done = target().quickly(copying(Call::Put), target().twin(origin()), Some(Plain::EMPTY));
    if is_done {
        return Ok(());
    }
    std::hint::cold_path();
    write(origin(), target(), None)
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
    let is_done = target().quickly(copying(Call::Get), Some(Plain::EMPTY), target().twin(origin()));
    if is_done {
        return Ok(());
    }
    std::hint::cold_path();
    read(origin(), target(), None)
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
