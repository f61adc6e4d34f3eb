//! The collectives that only move data.

use candor_datatype::Buffer;
use candor_engine::{Blocks, Collective, Short};

use super::{BlockNames, Call, aliased, quickly, run};
use crate::api::prelude::*;

const SCATTERED: &BlockNames = &BlockNames::new("sendbuf", "sendcounts", "displs", "sendtype");
pub(crate) const GATHERED: &BlockNames = &BlockNames::new("recvbuf", "recvcounts", "displs", "recvtype");
pub(crate) const SENT_V: &BlockNames = &BlockNames::new("sendbuf", "sendcounts", "sdispls", "sendtype");
pub(crate) const RECEIVED_V: &BlockNames = &BlockNames::new("recvbuf", "recvcounts", "rdispls", "recvtype");
pub(crate) const SENT_W: &BlockNames = &BlockNames::new("sendbuf", "sendcounts", "sdispls", "sendtypes");
pub(crate) const RECEIVED_W: &BlockNames = &BlockNames::new("recvbuf", "recvcounts", "rdispls", "recvtypes");

impl Call<'_> {
    /// This rank's own data, which with `MPI_IN_PLACE` is its block of `blocks`, if it has those.
    ///
    /// Naming that block outright is refused, but as in MPICH only if it is with the same datatype.
    #[inline(always)]
    unsafe fn own<A: Abi>(
        &self,
        names: &BufferNames,
        (base, count, datatype): (*const c_void, impl Count, A::Datatype),
        blocks: Option<&Blocks>,
        block_type: A::Datatype,
    ) -> Result<Buffer> {
        match blocks.map(|blocks| blocks.block(self.rank)) {
            Some(block) if base == A::IN_PLACE => Ok(block),
            block => {
                let own = self.state.buffer::<A>(names, base, count, datatype)?;
                let is_block =
                    datatype == block_type && block.is_some_and(|block| is_same_memory(&own, &block));
                if is_block { Err(aliased(names.buffer)) } else { Ok(own) }
            }
        }
    }

    /// An exchange of blocks between all ranks, which is in place if there are none to `send`.
    ///
    /// As in MPICH, shared memory is refused only if the program described both sides `alike`.
    #[inline(always)]
    fn exchange(&self, send: Option<Blocks>, receive: Blocks, alike: bool) -> Result<Collective> {
        match &send {
            Some(send) if alike && is_same_memory(&send.block(self.rank), &receive.block(self.rank)) => {
                Err(aliased("sendbuf"))
            }
            _ => Ok(Collective::Alltoall { send, receive }),
        }
    }
}

#[inline(always)]
fn is_same_memory(a: &Buffer, b: &Buffer) -> bool {
    a.is_alias_of(b) && !a.is_empty() && !b.is_empty()
}

/// `MPI_Barrier` and `MPI_Ibarrier`.
#[inline(always)]
pub unsafe fn barrier<A: Abi, F: Form<A>>(comm: A::Comm, form: F) -> Result<()> {
    if quickly::<A, F>(comm, form, Short::Barrier) {
        return Ok(());
    }
    std::hint::cold_path();
    run::<A>(comm, form, |_| Ok(Collective::Barrier))
}

/// `MPI_Bcast` and `MPI_Ibcast`.
#[inline(always)]
pub unsafe fn bcast<A: Abi, C: Count, F: Form<A>>(
    buffer: *mut c_void,
    count: C,
    datatype: A::Datatype,
    root: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    if let Some(data) = &plain::<A>(buffer, count, datatype)
        && !data.is_empty()
        && quickly::<A, F>(comm, form, Short::Broadcast { data, root: root.cast_unsigned() })
    {
        return Ok(());
    }
    std::hint::cold_path();
    run::<A>(comm, form, move |call| {
        const NAMES: &BufferNames = &BufferNames { buffer: "buffer", ..*BufferNames::PLAIN };
        Ok(Collective::Broadcast {
            root: call.root(root)?,
            data: call.state.buffer::<A>(NAMES, buffer, count, datatype)?,
        })
    })
}

/// `MPI_Gather` and `MPI_Igather`.
pub unsafe fn gather<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    root: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let root = call.root(root)?;
        let receive = (root == call.rank)
            .then(|| call.even::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype))
            .transpose()?;
        let send =
            call.own::<A>(BufferNames::SEND, (sendbuf, sendcount, sendtype), receive.as_ref(), recvtype)?;
        Ok(Collective::Gather { send, receive, root, even: true })
    })
}

/// `MPI_Gatherv` and `MPI_Igatherv`.
pub unsafe fn gatherv<A: Abi, C: Count, D: Count, F: Form<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcounts: *const C,
    displs: *const D,
    recvtype: A::Datatype,
    root: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let root = call.root(root)?;
        let receive = (root == call.rank)
            .then(|| call.varying::<A>(GATHERED, recvbuf, recvcounts, displs, recvtype).map(Blocks::Uneven))
            .transpose()?;
        let send =
            call.own::<A>(BufferNames::SEND, (sendbuf, sendcount, sendtype), receive.as_ref(), recvtype)?;
        Ok(Collective::Gather { send, receive, root, even: false })
    })
}

/// `MPI_Scatter` and `MPI_Iscatter`.
pub unsafe fn scatter<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    root: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let root = call.root(root)?;
        let send = (root == call.rank)
            .then(|| call.even::<A>(BufferNames::SEND, sendbuf, sendcount, sendtype))
            .transpose()?;
        let receive =
            call.own::<A>(BufferNames::RECEIVE, (recvbuf, recvcount, recvtype), send.as_ref(), sendtype)?;
        Ok(Collective::Scatter { send, receive, root, even: true })
    })
}

/// `MPI_Scatterv` and `MPI_Iscatterv`.
pub unsafe fn scatterv<A: Abi, C: Count, D: Count, F: Form<A>>(
    sendbuf: *const c_void,
    sendcounts: *const C,
    displs: *const D,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    root: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let root = call.root(root)?;
        let send = (root == call.rank)
            .then(|| call.varying::<A>(SCATTERED, sendbuf, sendcounts, displs, sendtype).map(Blocks::Uneven))
            .transpose()?;
        let receive =
            call.own::<A>(BufferNames::RECEIVE, (recvbuf, recvcount, recvtype), send.as_ref(), sendtype)?;
        Ok(Collective::Scatter { send, receive, root, even: false })
    })
}

/// `MPI_Allgather` and `MPI_Iallgather`.
pub unsafe fn allgather<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let receive = call.even::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype)?;
        let send =
            call.own::<A>(BufferNames::SEND, (sendbuf, sendcount, sendtype), Some(&receive), recvtype)?;
        Ok(Collective::Allgather { send, receive })
    })
}

/// `MPI_Allgatherv` and `MPI_Iallgatherv`.
pub unsafe fn allgatherv<A: Abi, C: Count, D: Count, F: Form<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcounts: *const C,
    displs: *const D,
    recvtype: A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let receive =
            call.varying::<A>(GATHERED, recvbuf, recvcounts, displs, recvtype).map(Blocks::Uneven)?;
        let send =
            call.own::<A>(BufferNames::SEND, (sendbuf, sendcount, sendtype), Some(&receive), recvtype)?;
        Ok(Collective::Allgather { send, receive })
    })
}

/// `MPI_Alltoall` and `MPI_Ialltoall`.
pub unsafe fn alltoall<A: Abi, C: Count, F: Form<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let send = (sendbuf != A::IN_PLACE)
            .then(|| call.even::<A>(BufferNames::SEND, sendbuf, sendcount, sendtype))
            .transpose()?;
        let receive = call.even::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype)?;
        call.exchange(send, receive, sendbuf == recvbuf && sendtype == recvtype)
    })
}

/// `MPI_Alltoallv` and `MPI_Ialltoallv`.
pub unsafe fn alltoallv<A: Abi, C: Count, D: Count, F: Form<A>>(
    sendbuf: *const c_void,
    sendcounts: *const C,
    sdispls: *const D,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcounts: *const C,
    rdispls: *const D,
    recvtype: A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let send = (sendbuf != A::IN_PLACE)
            .then(|| call.varying::<A>(SENT_V, sendbuf, sendcounts, sdispls, sendtype));
        let receive = call.varying::<A>(RECEIVED_V, recvbuf, recvcounts, rdispls, recvtype)?;
        let alike = sendbuf == recvbuf && sendcounts == recvcounts && sendtype == recvtype;
        call.exchange(send.transpose()?.map(Blocks::Uneven), Blocks::Uneven(receive), alike)
    })
}

/// `MPI_Alltoallw` and `MPI_Ialltoallw`.
pub unsafe fn alltoallw<A: Abi, C: Count, D: Count, F: Form<A>>(
    sendbuf: *const c_void,
    sendcounts: *const C,
    sdispls: *const D,
    sendtypes: *const A::Datatype,
    recvbuf: *mut c_void,
    recvcounts: *const C,
    rdispls: *const D,
    recvtypes: *const A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let send = (sendbuf != A::IN_PLACE)
            .then(|| call.mixed::<A>(SENT_W, sendbuf, sendcounts, sdispls, sendtypes));
        let receive = call.mixed::<A>(RECEIVED_W, recvbuf, recvcounts, rdispls, recvtypes)?;
        let alike = sendbuf == recvbuf && sendcounts == recvcounts && sendtypes == recvtypes;
        call.exchange(send.transpose()?.map(Blocks::Uneven), Blocks::Uneven(receive), alike)
    })
}
