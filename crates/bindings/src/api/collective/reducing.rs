//! The collectives that reduce.

use candor_datatype::Buffer;
use candor_engine::{Blocks, Collective, Short};

use super::{Call, aliased, quickly, run};
use crate::api::prelude::*;
use crate::objects::plain_kernel;

const SEND: &BufferNames = &BufferNames { buffer: "sendbuf", ..*BufferNames::PLAIN };
const RECEIVE: &BufferNames = &BufferNames { buffer: "recvbuf", ..*BufferNames::PLAIN };

impl Call<'_> {
    /// What a rank that gets a result puts in, and where the result goes.
    #[inline(always)]
    unsafe fn operands<A: Abi>(
        &self,
        sendbuf: *const c_void,
        recvbuf: *mut c_void,
        count: impl Count,
        datatype: A::Datatype,
    ) -> Result<(Buffer, Buffer)> {
        let receive = self.state.buffer::<A>(RECEIVE, recvbuf, count, datatype)?;
        check_apart(sendbuf, recvbuf, &receive)?;
        Ok((self.state.buffer::<A>(SEND, input::<A>(sendbuf, recvbuf), count, datatype)?, receive))
    }
}

/// Refuses a `sendbuf` that is `recvbuf`, unless the `data` there is empty.
#[inline(always)]
fn check_apart(sendbuf: *const c_void, recvbuf: *mut c_void, data: &Buffer) -> Result<()> {
    if sendbuf == recvbuf && !sendbuf.is_null() && !data.is_empty() {
        Err(aliased("sendbuf"))
    } else {
        Ok(())
    }
}

#[inline(always)]
fn input<A: Abi>(sendbuf: *const c_void, recvbuf: *mut c_void) -> *const c_void {
    if sendbuf == A::IN_PLACE { recvbuf } else { sendbuf }
}

/// `MPI_Reduce` and `MPI_Ireduce`.
pub unsafe fn reduce<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    op: A::Op,
    root: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, move |call| {
        let root = call.root(root)?;
        let (send, receive) = if root == call.rank {
            let (send, receive) = call.operands::<A>(sendbuf, recvbuf, count, datatype)?;
            (send, Some(receive))
        } else {
            (call.state.buffer::<A>(SEND, sendbuf, count, datatype)?, None)
        };
        Ok(Collective::Reduce { send, receive, root, reduction: call.state.reduction::<A>(op, datatype)? })
    })
}

/// `MPI_Allreduce` and `MPI_Iallreduce`.
#[inline(always)]
pub unsafe fn allreduce<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    if let Some(kernel) = plain_kernel::<A>(op, datatype)
        && let Some(send) = &plain::<A>(input::<A>(sendbuf, recvbuf), count, datatype)
        && let Some(receive) = &plain::<A>(recvbuf, count, datatype)
        && sendbuf != recvbuf
        && !send.is_empty()
        && quickly::<A, F>(comm, form, Short::Allreduce { send, receive, kernel })
    {
        return Ok(());
    }
    std::hint::cold_path();
    run::<A>(comm, form, move |call| {
        let (send, receive) = call.operands::<A>(sendbuf, recvbuf, count, datatype)?;
        Ok(Collective::Allreduce { send, receive, reduction: call.state.reduction::<A>(op, datatype)? })
    })
}

/// `MPI_Scan` and `MPI_Iscan`.
pub unsafe fn scan<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let (send, receive) = call.operands::<A>(sendbuf, recvbuf, count, datatype)?;
        Ok(Collective::Scan {
            send,
            receive,
            inclusive: true,
            reduction: call.state.reduction::<A>(op, datatype)?,
        })
    })
}

/// `MPI_Exscan` and `MPI_Iexscan`.
pub unsafe fn exscan<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let (send, receive) = match call.rank {
            // Rank 0 gets no result, so its `recvbuf` need not be valid.
            0 => {
                let send = call.state.buffer::<A>(SEND, input::<A>(sendbuf, recvbuf), count, datatype)?;
                // If the others refuse the call, so must this rank.
                check_apart(sendbuf, recvbuf, &send)?;
                (send, Buffer::EMPTY)
            }
            _ => call.operands::<A>(sendbuf, recvbuf, count, datatype)?,
        };
        Ok(Collective::Scan {
            send,
            receive,
            inclusive: false,
            reduction: call.state.reduction::<A>(op, datatype)?,
        })
    })
}

/// `MPI_Reduce_scatter_block` and `MPI_Ireduce_scatter_block`.
pub unsafe fn reduce_scatter_block<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    recvcount: C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let names = |buffer| BufferNames { buffer, count: "recvcount", datatype: "datatype" };
        let receive = call.state.buffer::<A>(&names("recvbuf"), recvbuf, recvcount, datatype)?;
        check_apart(sendbuf, recvbuf, &receive)?;
        let send = call.even::<A>(&names("sendbuf"), input::<A>(sendbuf, recvbuf), recvcount, datatype)?;
        Ok(Collective::ReduceScatter { send, receive, reduction: call.state.reduction::<A>(op, datatype)? })
    })
}

/// `MPI_Reduce_scatter` and `MPI_Ireduce_scatter`.
pub unsafe fn reduce_scatter<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    recvcounts: *const C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let names = |buffer| BufferNames { buffer, count: "recvcounts", datatype: "datatype" };
        let counts = arg::counts("recvcounts", recvcounts, call.size)?;
        let receive = call.state.buffer::<A>(
            &names("recvbuf"),
            recvbuf,
            counts[call.rank as usize] as isize,
            datatype,
        )?;
        check_apart(sendbuf, recvbuf, &receive)?;
        let total = counts.iter().fold(0_isize, |total, &count| total.saturating_add(count as isize));
        let whole =
            call.state.buffer::<A>(&names("sendbuf"), input::<A>(sendbuf, recvbuf), total, datatype)?;
        let element = whole.len().checked_div(total as usize).unwrap_or(0);
        let blocks = counts.iter().scan(0, |end, count| {
            *end += count * element;
            Some(whole.slice(*end - count * element, count * element))
        });
        Ok(Collective::ReduceScatter {
            send: Blocks::Uneven(blocks.collect()),
            receive,
            reduction: call.state.reduction::<A>(op, datatype)?,
        })
    })
}
