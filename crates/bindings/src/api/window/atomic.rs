//! Accesses that update each element atomically.

use candor_datatype::{Buffer, Kernel, Op, Plain, Predefined};
use candor_engine::{Action, Call, Rank, Spot};

use super::issue::{Issuing, Local, ORIGIN, RESULT, Target};
use crate::api::prelude::*;

const SINGLE_ORIGIN: &BufferNames = &BufferNames { datatype: "datatype", ..*ORIGIN };
const SINGLE_RESULT: &BufferNames = &BufferNames { datatype: "datatype", ..*RESULT };
const COMPARE: &BufferNames = &BufferNames { buffer: "compare_addr", ..*SINGLE_ORIGIN };

/// The operation and the element, if both are predefined and go together.
#[inline(always)]
fn plain_update<A: Abi>(op: A::Op, datatype: A::Datatype) -> Option<(Op, Predefined)> {
    match (op.decode(), datatype.decode()) {
        (Decoded::Predefined(op), Decoded::Predefined(element)) => {
            Kernel::find(op, element).map(|_| (op, element))
        }
        _ => None,
    }
}

/// Lets `attempt` update one element of a neighbour's, and says whether it did.
///
/// It is compiled for each of the two common widths, and then has no length left to look at.
#[inline(always)]
fn on_word<A: Abi>(
    (rank, disp, datatype, win): (c_int, Aint, A::Datatype, A::Win),
    attempt: impl FnOnce(&Spot, Predefined) -> Option<()>,
) -> bool {
    let Decoded::Predefined(element) = datatype.decode() else { return false };
    let Some(mut mpi) = runtime::enter_quickly() else { return false };
    let Some((_, window)) = mpi.find_window::<A>(win) else { return false };
    match element.size() {
        8 if let Some(spot) = window.spot(rank as Rank, disp, 8) => attempt(&spot, element).is_some(),
        4 if let Some(spot) = window.spot(rank as Rank, disp, 4) => attempt(&spot, element).is_some(),
        _ => false,
    }
}

/// As many bytes of the caller's as `spot` has.
#[inline(always)]
unsafe fn beside<A: Abi>(spot: &Spot, address: *const c_void) -> Option<Plain> {
    let is_memory = !address.is_null() && address != A::IN_PLACE;
    if is_memory { Some(Plain::new(address.cast_mut().cast(), spot.memory.len())) } else { None }
}

/// The argument `datatype` of a call on a single element.
fn single<A: Abi>(issuing: &Issuing<A>, datatype: A::Datatype) -> Result<Predefined> {
    let element = issuing.element("datatype", datatype)?;
    element.filter(|element| element.size() > 0 && element.size() == issuing.target_len()).ok_or_else(|| {
        Error::new(Class::Type, format_args!("datatype is {:#x}, but must be predefined", datatype.to_int()))
    })
}

/// What `call` does with `op` to the target's elements, with operands of the type `origin`, if it has any.
#[inline]
fn action<A: Abi>(issuing: &Issuing<A>, call: Call, op: Op, origin: Option<A::Datatype>) -> Result<Action> {
    let (name, target) = (op.name(), issuing.target_element()?);
    let origin = origin.map_or(Ok(target), |origin| issuing.element(ORIGIN.datatype, origin))?;
    let element = match (origin, target) {
        (Some(origin), Some(target)) if origin.size() == target.size() => target,
        // As in MPICH, these two take any datatypes.
        _ if matches!(op, Op::Replace | Op::NoOp) => Predefined::Byte,
        (Some(origin), Some(target)) => {
            let (origin, target) = (origin.name(), target.name());
            bail!(Type, "origin_datatype is made of {origin}, but target_datatype of {target}")
        }
        _ => bail!(Type, "op is {name}, but a datatype mixes predefined types"),
    };
    ensure!(
        Kernel::find(op, element).is_some(),
        Op,
        "op is {name}, which is not defined for {}",
        element.name()
    );
    Ok(Action { call, op, element })
}

/// Every accumulation that has no request. It fetches if there is a `result`.
///
/// Values that the general way takes by address would be stored before the quick way has been tried, so it makes them.
#[inline(always)]
unsafe fn update<A: Abi>(
    call: Call,
    origin: impl Fn() -> Local<A>,
    result: impl Fn() -> Option<Local<A>>,
    target: impl Fn() -> Target<A>,
    op: A::Op,
) -> Result<()> {
    if let Some((op, element)) = plain_update::<A>(op, target().datatype) {
        let data = if op == Op::NoOp { result().map(|_| Plain::EMPTY) } else { target().twin(origin()) };
        let room = result().map_or(Some(Plain::EMPTY), |result| target().twin(result));
        let action = Action { call, op, element };
        if let (Some(data), Some(room)) = (data, room)
            // One element of mapped memory has had its quick way.
 && (call != Call::FetchAndOp && target().perform_quickly(action, &data, &room)
                || send_quickly(target(), action, data.clone(), room.clone()))
        {
            return Ok(());
        }
    }
    update_in_steps(call, origin(), result(), target(), op, None)
}

#[inline(never)]
fn send_quickly<A: Abi>(target: Target<A>, action: Action, data: Plain, room: Plain) -> bool {
    target.send_quickly(action, &data, room)
}

#[inline(never)]
unsafe fn update_in_steps<A: Abi>(
    call: Call,
    origin: Local<A>,
    result: Option<Local<A>>,
    target: Target<A>,
    op: A::Op,
    request: Option<*mut A::Request>,
) -> Result<()> {
    target.issue(request, |issuing| {
        let op = match op.decode() {
            Decoded::Predefined(Op::NoOp) if result.is_none() => {
                bail!(Op, "op is MPI_NO_OP, but this call fetches nothing")
            }
            Decoded::Predefined(op) => op,
            Decoded::Object(_) => bail!(Op, "op is {:#x}, but must be predefined", op.to_int()),
            _ => return Err(op.invalid("op")),
        };
        let (origin_names, result_names) = match call {
            Call::FetchAndOp => single(issuing, target.datatype).map(|_| (SINGLE_ORIGIN, SINGLE_RESULT))?,
            _ => (ORIGIN, RESULT),
        };
        let data = if op == Op::NoOp { Buffer::EMPTY } else { issuing.data(origin_names, origin)? };
        let room = result.map_or(Ok(Buffer::EMPTY), |result| issuing.room(result_names, result))?;
        let (len, room_len) = (data.len(), room.len());
        if len == 0 && room_len == 0 {
            return issuing.start(Action { call, op, element: Predefined::Byte }, 0, data, room);
        }
        let action = action(issuing, call, op, (len > 0).then_some(origin.2))?;
        if len < room_len {
            // What has no operand is only fetched. An update that follows completes later, so it has the request.
            let call = if len == 0 { call } else { Call::GetAccumulate };
            issuing.start(Action { call, op: Op::NoOp, ..action }, room_len, Buffer::EMPTY, room.clone())?;
            return issuing.start(action, len, data, room.slice(0, len));
        }
        issuing.start(action, len, data, room)
    })
}

/// `MPI_Accumulate`.
#[inline(always)]
pub unsafe fn accumulate<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    target_count: C,
    target_datatype: A::Datatype,
    op: A::Op,
    win: A::Win,
) -> Result<()> {
    let is_done = origin_count.wide() == 1
        && target_count.wide() == 1
        && origin_datatype == target_datatype
        && match op.decode() {
            Decoded::Predefined(Op::NoOp) => false,
            Decoded::Predefined(op) => on_word::<A>(
                (target_rank, target_disp, target_datatype, win),
                #[inline(always)]
                |spot, element| spot.update(op, element, beside::<A>(spot, origin_addr)?.value()).map(drop),
            ),
            _ => false,
        };
    if is_done {
        return Ok(());
    }
    let origin = move || (origin_addr, origin_count.wide(), origin_datatype);
    let target = move || Target::<A>::new(target_rank, target_disp, target_count, target_datatype, win);
    update(Call::Accumulate, origin, || None, target, op)
}

/// `MPI_Raccumulate`.
pub unsafe fn raccumulate<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    target_count: C,
    target_datatype: A::Datatype,
    op: A::Op,
    win: A::Win,
    request: *mut A::Request,
) -> Result<()> {
    let origin = (origin_addr, origin_count.wide(), origin_datatype);
    let target = Target::<A>::new(target_rank, target_disp, target_count, target_datatype, win);
    update_in_steps(Call::Raccumulate, origin, None, target, op, Some(request))
}

/// `MPI_Get_accumulate`.
pub unsafe fn get_accumulate<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: A::Datatype,
    result_addr: *mut c_void,
    result_count: C,
    result_datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    target_count: C,
    target_datatype: A::Datatype,
    op: A::Op,
    win: A::Win,
) -> Result<()> {
    let origin = move || (origin_addr, origin_count.wide(), origin_datatype);
    let target = move || Target::<A>::new(target_rank, target_disp, target_count, target_datatype, win);
    let result = move || Some((result_addr.cast_const(), result_count.wide(), result_datatype));
    update(Call::GetAccumulate, origin, result, target, op)
}

/// `MPI_Rget_accumulate`.
pub unsafe fn rget_accumulate<A: Abi, C: Count>(
    origin_addr: *const c_void,
    origin_count: C,
    origin_datatype: A::Datatype,
    result_addr: *mut c_void,
    result_count: C,
    result_datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    target_count: C,
    target_datatype: A::Datatype,
    op: A::Op,
    win: A::Win,
    request: *mut A::Request,
) -> Result<()> {
    let origin = (origin_addr, origin_count.wide(), origin_datatype);
    let target = Target::<A>::new(target_rank, target_disp, target_count, target_datatype, win);
    let result = (result_addr.cast_const(), result_count.wide(), result_datatype);
    update_in_steps(Call::RgetAccumulate, origin, Some(result), target, op, Some(request))
}

/// `MPI_Fetch_and_op`.
#[inline(always)]
pub unsafe fn fetch_and_op<A: Abi>(
    origin_addr: *const c_void,
    result_addr: *mut c_void,
    datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    op: A::Op,
    win: A::Win,
) -> Result<()> {
    if let Decoded::Predefined(op) = op.decode()
        && on_word::<A>(
            (target_rank, target_disp, datatype, win),
            #[inline(always)]
            |spot, element| {
                let room = beside::<A>(spot, result_addr)?;
                let operand = if op == Op::NoOp { 0 } else { beside::<A>(spot, origin_addr)?.value() };
                spot.update(op, element, operand).map(|old| room.set_value(old))
            },
        )
    {
        return Ok(());
    }
    let result = move || Some((result_addr.cast_const(), 1, datatype));
    let target = move || Target::<A>::new(target_rank, target_disp, 1, datatype, win);
    update(Call::FetchAndOp, move || (origin_addr, 1, datatype), result, target, op)
}

/// `MPI_Compare_and_swap`.
#[inline(always)]
pub unsafe fn compare_and_swap<A: Abi>(
    origin_addr: *const c_void,
    compare_addr: *const c_void,
    result_addr: *mut c_void,
    datatype: A::Datatype,
    target_rank: c_int,
    target_disp: Aint,
    win: A::Win,
) -> Result<()> {
    let is_done = on_word::<A>(
        (target_rank, target_disp, datatype, win),
        #[inline(always)]
        |spot, element| {
            let room = beside::<A>(spot, result_addr).filter(|_| element.compares_bitwise())?;
            let (expected, new) =
                (beside::<A>(spot, compare_addr)?.value(), beside::<A>(spot, origin_addr)?.value());
            spot.compare_and_swap(expected, new).map(|old| room.set_value(old))
        },
    );
    if is_done {
        return Ok(());
    }
    swap(origin_addr, compare_addr, result_addr, Target::<A>::new(target_rank, target_disp, 1, datatype, win))
}

#[inline(never)]
unsafe fn swap<A: Abi>(
    new: *const c_void,
    expected: *const c_void,
    old: *mut c_void,
    target: Target<A>,
) -> Result<()> {
    target.issue(None, |issuing| {
        let (element, len) = (single(issuing, target.datatype)?, issuing.target_len());
        let name = element.name();
        ensure!(
            element.compares_bitwise(),
            Type,
            "datatype is {name}, but must be an integer, a logical or MPI_BYTE"
        );
        let data = Buffer::scratch(2 * len);
        data.copy_range(0, &issuing.data(SINGLE_ORIGIN, (new, 1, target.datatype))?, 0, len);
        data.copy_range(len, &issuing.data(COMPARE, (expected, 1, target.datatype))?, 0, len);
        let room = issuing.room(SINGLE_RESULT, (old, 1, target.datatype))?;
        issuing.start(Action { call: Call::CompareAndSwap, op: Op::Replace, element }, len, data, room)
    })
}
