//! Reduction operations, and applying one locally.

use candor_datatype::Op;

use super::prelude::*;
use crate::objects::UserOp;

/// `MPI_Op_create`.
pub unsafe fn op_create<A: Abi, C: Count>(
    user_fn: UserFunction<A::Datatype, C>,
    commute: c_int,
    op: *mut A::Op,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    ensure!(user_fn.is_some(), Arg, "user_fn is a null pointer");
    let op = arg::out("op", op)?;
    let key = mpi.ops.insert(UserOp::new::<A, C>(user_fn, commute != 0));
    op.set(Handle::object(key.ok_or_else(|| Error::too_many("operations"))?));
    Ok(())
}

/// `MPI_Op_free`.
pub unsafe fn op_free<A: Abi>(op: *mut A::Op) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let op = arg::out("op", op)?;
    let Decoded::Object(key) = op.get().decode() else { return Err(op.get().invalid("op")) };
    mpi.ops.remove(key).ok_or_else(|| op.get().invalid("op"))?;
    op.set(Handle::NULL);
    drop(mpi);
    crate::extra_state::ExtraState::destroy_unused();
    Ok(())
}

/// `MPI_Op_commutative`.
pub unsafe fn op_commutative<A: Abi>(op: A::Op, commute: *mut c_int) -> Result<()> {
    let commutes = match op.decode() {
        Decoded::Predefined(op) => !matches!(op, Op::Replace | Op::NoOp),
        _ => runtime::enter()?.user_op::<A>(op)?.commutes,
    };
    arg::write("commute", commute, commutes.into())
}

/// `MPI_Reduce_local`.
pub unsafe fn reduce_local<A: Abi, C: Count>(
    inbuf: *const c_void,
    inoutbuf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    op: A::Op,
) -> Result<()> {
    const IN: &BufferNames = &BufferNames { buffer: "inbuf", ..*BufferNames::PLAIN };
    const INOUT: &BufferNames = &BufferNames { buffer: "inoutbuf", ..*BufferNames::PLAIN };
    let mpi = runtime::enter()?;
    let left = mpi.buffer::<A>(IN, inbuf, count, datatype)?;
    let into = mpi.buffer::<A>(INOUT, inoutbuf, count, datatype)?;
    ensure!(inbuf != inoutbuf || into.is_empty(), Buffer, "inbuf and inoutbuf are the same address");

    let Decoded::Predefined(op) = op.decode() else {
        let user = mpi.bind::<A>(op, datatype)?;
        drop(mpi);
        user.call(inbuf.cast_mut().cast(), inoutbuf.cast(), count.count("count")?);
        return Ok(());
    };
    let kernel = mpi.kernel::<A>(op, datatype)?;
    drop(mpi);
    if into.address().is_some() {
        into.combine(kernel, &left);
    } else {
        let packed = into.snapshot();
        packed.combine(kernel, &left.snapshot());
        into.copy_from(&packed);
    }
    Ok(())
}
