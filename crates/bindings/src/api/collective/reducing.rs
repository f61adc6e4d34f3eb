//! The collectives that reduce.

use std::mem::MaybeUninit;

use candor_datatype::Buffer;
use candor_engine::{Blocks, Collective, Manner, Routine, Short, UserOperation};

use super::{View, aliased, quickly, run};
use crate::api::prelude::*;
use crate::form::CollectiveForm;
use crate::objects::plain_kernel;

const SEND: &BufferNames = &BufferNames { buffer: "sendbuf", ..*BufferNames::PLAIN };
const RECEIVE: &BufferNames = &BufferNames { buffer: "recvbuf", ..*BufferNames::PLAIN };

impl View<'_> {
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
        Ok((self.state.buffer::<A>(SEND, self.input::<A>(sendbuf, recvbuf), count, datatype)?, receive))
    }

    #[inline(always)]
    fn input<A: Abi>(&self, sendbuf: *const c_void, recvbuf: *mut c_void) -> *const c_void {
        if self.is_in_place::<A>(sendbuf) { recvbuf } else { sendbuf }
    }

    /// The view with a block for each rank of the local group.
    fn local(&self) -> Self {
        Self { size: self.state.engine.comm(self.comm).map_or(0, |comm| comm.size() as usize), ..*self }
    }

    fn refuse_two_groups(&self) -> Result<()> {
        ensure!(!self.is_inter, Comm, "comm is an intercommunicator, which has no scans");
        Ok(())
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

/// `MPI_Reduce`, `MPI_Ireduce` and `MPI_Reduce_init`.
pub unsafe fn reduce<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    op: A::Op,
    root: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, Routine::Reduce, move |view| {
        view.rooted::<A>(root, |root, is_root| {
            let (send, receive) = match is_root {
                true if view.is_inter => {
                    (Buffer::EMPTY, Some(view.state.buffer::<A>(RECEIVE, recvbuf, count, datatype)?))
                }
                true => view
                    .operands::<A>(sendbuf, recvbuf, count, datatype)
                    .map(|(send, receive)| (send, Some(receive)))?,
                false => (view.state.buffer::<A>(SEND, sendbuf, count, datatype)?, None),
            };
            Ok(Collective::Reduce {
                send,
                receive,
                root,
                reduction: view.state.reduction::<A>(op, datatype)?,
            })
        })
    })
}

/// `MPI_Allreduce`, `MPI_Iallreduce` and `MPI_Allreduce_init`.
#[inline(always)]
pub unsafe fn allreduce<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    if let Some(kernel) = plain_kernel::<A>(op, datatype)
        && let Some(send) =
            &plain::<A>(if sendbuf == A::IN_PLACE { recvbuf } else { sendbuf }, count, datatype)
        && let Some(receive) = &plain::<A>(recvbuf, count, datatype)
        && sendbuf != recvbuf
        && !send.is_empty()
        && quickly::<A, F>(comm, form, Short::Allreduce { send, receive, kernel })
    {
        return Ok(());
    }
    std::hint::cold_path();
    if F::MANNER == Manner::Blocking
        && matches!(op.decode(), Decoded::Object(_))
        && allreduce_by_user_quickly::<A>(sendbuf, recvbuf, count, datatype, op, comm).is_some()
    {
        return Ok(());
    }
    run::<A>(comm, form, Routine::Allreduce, move |view| {
        let (send, receive) = view.operands::<A>(sendbuf, recvbuf, count, datatype)?;
        Ok(Collective::Allreduce { send, receive, reduction: view.state.reduction::<A>(op, datatype)? })
    })
}

/// Room on the stack for every rank's short operand, aligned for any C type.
#[repr(align(64))]
struct Operands(MaybeUninit<[u8; 8 << 10]>);

/// The quick way for a blocking allreduce with a program's own operation.
#[inline(never)]
unsafe fn allreduce_by_user_quickly<A: Abi>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: impl Count,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
) -> Option<()> {
    let mut mpi = runtime::enter_quickly()?;
    let (key, comm) = mpi.find_comm::<A>(comm)?;
    let view = View::of(&mpi, key, comm);
    let (send, receive) = view.operands::<A>(sendbuf, recvbuf, count, datatype).ok()?;
    let (user, len) = (mpi.bind::<A>(op, datatype).ok()?, send.len());
    let total = len.checked_mul(view.size).filter(|total| (1..=size_of::<Operands>()).contains(total))?;
    let mut room = Operands(MaybeUninit::uninit());
    let (all, mut patience) = (Buffer::bytes(room.0.as_mut_ptr().cast(), total), mpi.patience());
    let short = Short::Operands { send: &send, all: &all };
    mpi.engine.collective_at_once(key, Manner::Blocking, short, || patience.linger()).then_some(())?;
    drop(mpi);
    let last = all.slice(total - len, len);
    user.apply_each(&all.slice(0, total - len), &last);
    receive.copy_from(&last);
    Some(())
}

/// `MPI_Scan`, `MPI_Iscan` and `MPI_Scan_init`.
pub unsafe fn scan<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, Routine::Scan, |view| {
        view.refuse_two_groups()?;
        let (send, receive) = view.operands::<A>(sendbuf, recvbuf, count, datatype)?;
        Ok(Collective::Scan {
            send,
            receive,
            inclusive: true,
            reduction: view.state.reduction::<A>(op, datatype)?,
        })
    })
}

/// `MPI_Exscan`, `MPI_Iexscan` and `MPI_Exscan_init`.
pub unsafe fn exscan<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, Routine::Exscan, |view| {
        view.refuse_two_groups()?;
        let (send, receive) = match view.rank {
            // Rank 0 gets no result, so its `recvbuf` need not be valid.
            0 => {
                let send =
                    view.state.buffer::<A>(SEND, view.input::<A>(sendbuf, recvbuf), count, datatype)?;
                // If the others refuse the call, so must this rank.
                check_apart(sendbuf, recvbuf, &send)?;
                (send, Buffer::EMPTY)
            }
            _ => view.operands::<A>(sendbuf, recvbuf, count, datatype)?,
        };
        Ok(Collective::Scan {
            send,
            receive,
            inclusive: false,
            reduction: view.state.reduction::<A>(op, datatype)?,
        })
    })
}

/// `MPI_Reduce_scatter_block`, `MPI_Ireduce_scatter_block` and `MPI_Reduce_scatter_block_init`.
pub unsafe fn reduce_scatter_block<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    recvcount: C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, Routine::ReduceScatterBlock, |view| {
        let names = |buffer| BufferNames { buffer, count: "recvcount", datatype: "datatype" };
        let receive = view.state.buffer::<A>(&names("recvbuf"), recvbuf, recvcount, datatype)?;
        check_apart(sendbuf, recvbuf, &receive)?;
        let send = view.local().even::<A>(
            &names("sendbuf"),
            view.input::<A>(sendbuf, recvbuf),
            recvcount,
            datatype,
        )?;
        Ok(Collective::ReduceScatter { send, receive, reduction: view.state.reduction::<A>(op, datatype)? })
    })
}

/// `MPI_Reduce_scatter`, `MPI_Ireduce_scatter` and `MPI_Reduce_scatter_init`.
pub unsafe fn reduce_scatter<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    recvcounts: *const C,
    datatype: A::Datatype,
    op: A::Op,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, Routine::ReduceScatter, |view| {
        let names = |buffer| BufferNames { buffer, count: "recvcounts", datatype: "datatype" };
        let counts = arg::counts("recvcounts", recvcounts, view.local().size)?;
        let receive =
            view.state.buffer::<A>(&names("recvbuf"), recvbuf, counts[view.rank as usize], datatype)?;
        check_apart(sendbuf, recvbuf, &receive)?;
        let total = counts.iter().fold(0_isize, |total, count| total.saturating_add(count.wide()));
        let whole =
            view.state.buffer::<A>(&names("sendbuf"), view.input::<A>(sendbuf, recvbuf), total, datatype)?;
        let element = whole.len().checked_div(total as usize).unwrap_or(0);
        Ok(Collective::ReduceScatter {
            send: Blocks::consecutive(&whole, counts.iter().map(|count| count.wide() as usize * element)),
            receive,
            reduction: view.state.reduction::<A>(op, datatype)?,
        })
    })
}
