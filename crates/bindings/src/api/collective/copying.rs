//! The collectives that only move data.

use candor_datatype::Buffer;
use candor_engine::{Blocks, Collective, Routine, Short};

use super::{BlockNames, View, aliased, quickly, run};
use crate::api::prelude::*;
use crate::form::CollectiveForm;

const SCATTERED: &BlockNames = &BlockNames::new("sendbuf", "sendcounts", "displs", "sendtype");
pub(crate) const GATHERED: &BlockNames = &BlockNames::new("recvbuf", "recvcounts", "displs", "recvtype");
pub(crate) const SENT_V: &BlockNames = &BlockNames::new("sendbuf", "sendcounts", "sdispls", "sendtype");
pub(crate) const RECEIVED_V: &BlockNames = &BlockNames::new("recvbuf", "recvcounts", "rdispls", "recvtype");
pub(crate) const SENT_W: &BlockNames = &BlockNames::new("sendbuf", "sendcounts", "sdispls", "sendtypes");
pub(crate) const RECEIVED_W: &BlockNames = &BlockNames::new("recvbuf", "recvcounts", "rdispls", "recvtypes");

impl View<'_> {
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
        match blocks.filter(|_| !self.is_inter).map(|blocks| blocks.block(self.rank)) {
            Some(block) if base == A::IN_PLACE => Ok(block),
            block => {
                let own = self.state.buffer::<A>(names, base, count, datatype)?;
                let is_block =
                    datatype == block_type && block.is_some_and(|block| is_same_memory(&own, &block));
                if is_block { Err(aliased(names.buffer)) } else { Ok(own) }
            }
        }
    }

    /// As [`View::own`], in a call with a root, which has no data of its own on an intercommunicator.
    #[inline(always)]
    unsafe fn own_share<A: Abi>(
        &self,
        names: &BufferNames,
        buffer: (*const c_void, impl Count, A::Datatype),
        blocks: Option<&Blocks>,
        block_type: A::Datatype,
    ) -> Result<Buffer> {
        if self.is_inter && blocks.is_some() {
            Ok(Buffer::EMPTY)
        } else {
            self.own::<A>(names, buffer, blocks, block_type)
        }
    }

    /// An exchange of blocks between all ranks, which is in place if there are none to `send`.
    ///
    /// As in MPICH, shared memory is refused only if the program described both sides `alike`.
    #[inline(always)]
    fn exchange(&self, send: Option<Blocks>, receive: Blocks, alike: bool) -> Result<Collective> {
        match &send {
            Some(send)
                if alike
                    && !self.is_inter
                    && is_same_memory(&send.block(self.rank), &receive.block(self.rank)) =>
            {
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

/// `MPI_Barrier`, `MPI_Ibarrier` and `MPI_Barrier_init`.
#[inline(always)]
pub unsafe fn barrier<A: Abi, F: CollectiveForm<A>>(comm: A::Comm, form: F) -> Result<()> {
    if quickly::<A, F>(comm, form, Short::Barrier) {
        return Ok(());
    }
    std::hint::cold_path();
    run::<A>(comm, form, Routine::Barrier, |_| Ok(Collective::Barrier))
}

/// `MPI_Bcast`, `MPI_Ibcast` and `MPI_Bcast_init`.
#[inline(always)]
pub unsafe fn bcast<A: Abi, C: Count, F: CollectiveForm<A>>(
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
    run::<A>(comm, form, Routine::Bcast, move |view| {
        const NAMES: &BufferNames = &BufferNames { buffer: "buffer", ..*BufferNames::PLAIN };
        view.rooted::<A>(root, |root, _| {
            Ok(Collective::Broadcast { root, data: view.state.buffer::<A>(NAMES, buffer, count, datatype)? })
        })
    })
}

/// `MPI_Gather`, `MPI_Igather` and `MPI_Gather_init`.
pub unsafe fn gather<A: Abi, C: Count, F: CollectiveForm<A>>(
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
    run::<A>(comm, form, Routine::Gather, |view| {
        view.rooted::<A>(root, |root, is_root| {
            let receive = is_root
                .then(|| view.even::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype))
                .transpose()?;
            let send = view.own_share::<A>(
                BufferNames::SEND,
                (sendbuf, sendcount, sendtype),
                receive.as_ref(),
                recvtype,
            )?;
            Ok(Collective::Gather { send, receive, root, even: true })
        })
    })
}

/// `MPI_Gatherv`, `MPI_Igatherv` and `MPI_Gatherv_init`.
pub unsafe fn gatherv<A: Abi, C: Count, D: Count, F: CollectiveForm<A>>(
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
    run::<A>(comm, form, Routine::Gatherv, |view| {
        view.rooted::<A>(root, |root, is_root| {
            let receive = is_root
                .then(|| view.varying::<A>(GATHERED, recvbuf, recvcounts, displs, recvtype))
                .transpose()?;
            let send = view.own_share::<A>(
                BufferNames::SEND,
                (sendbuf, sendcount, sendtype),
                receive.as_ref(),
                recvtype,
            )?;
            Ok(Collective::Gather { send, receive, root, even: false })
        })
    })
}

/// `MPI_Scatter`, `MPI_Iscatter` and `MPI_Scatter_init`.
pub unsafe fn scatter<A: Abi, C: Count, F: CollectiveForm<A>>(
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
    run::<A>(comm, form, Routine::Scatter, |view| {
        view.rooted::<A>(root, |root, is_root| {
            let send = is_root
                .then(|| view.even::<A>(BufferNames::SEND, sendbuf, sendcount, sendtype))
                .transpose()?;
            let receive = view.own_share::<A>(
                BufferNames::RECEIVE,
                (recvbuf, recvcount, recvtype),
                send.as_ref(),
                sendtype,
            )?;
            Ok(Collective::Scatter { send, receive, root, even: true })
        })
    })
}

/// `MPI_Scatterv`, `MPI_Iscatterv` and `MPI_Scatterv_init`.
pub unsafe fn scatterv<A: Abi, C: Count, D: Count, F: CollectiveForm<A>>(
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
    run::<A>(comm, form, Routine::Scatterv, |view| {
        view.rooted::<A>(root, |root, is_root| {
            let send = is_root
                .then(|| view.varying::<A>(SCATTERED, sendbuf, sendcounts, displs, sendtype))
                .transpose()?;
            let receive = view.own_share::<A>(
                BufferNames::RECEIVE,
                (recvbuf, recvcount, recvtype),
                send.as_ref(),
                sendtype,
            )?;
            Ok(Collective::Scatter { send, receive, root, even: false })
        })
    })
}

/// `MPI_Allgather`, `MPI_Iallgather` and `MPI_Allgather_init`.
pub unsafe fn allgather<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, Routine::Allgather, |view| {
        let receive = view.even::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype)?;
        let send =
            view.own::<A>(BufferNames::SEND, (sendbuf, sendcount, sendtype), Some(&receive), recvtype)?;
        Ok(Collective::Allgather { send, receive })
    })
}

/// `MPI_Allgatherv`, `MPI_Iallgatherv` and `MPI_Allgatherv_init`.
pub unsafe fn allgatherv<A: Abi, C: Count, D: Count, F: CollectiveForm<A>>(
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
    run::<A>(comm, form, Routine::Allgatherv, |view| {
        let receive = view.varying::<A>(GATHERED, recvbuf, recvcounts, displs, recvtype)?;
        let send =
            view.own::<A>(BufferNames::SEND, (sendbuf, sendcount, sendtype), Some(&receive), recvtype)?;
        Ok(Collective::Allgather { send, receive })
    })
}

/// `MPI_Alltoall`, `MPI_Ialltoall` and `MPI_Alltoall_init`.
pub unsafe fn alltoall<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    run::<A>(comm, form, Routine::Alltoall, |view| {
        let send = (!view.is_in_place::<A>(sendbuf))
            .then(|| view.even::<A>(BufferNames::SEND, sendbuf, sendcount, sendtype))
            .transpose()?;
        let receive = view.even::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype)?;
        view.exchange(send, receive, sendbuf == recvbuf && sendtype == recvtype)
    })
}

/// `MPI_Alltoallv`, `MPI_Ialltoallv` and `MPI_Alltoallv_init`.
pub unsafe fn alltoallv<A: Abi, C: Count, D: Count, F: CollectiveForm<A>>(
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
    run::<A>(comm, form, Routine::Alltoallv, |view| {
        let send = (!view.is_in_place::<A>(sendbuf))
            .then(|| view.varying::<A>(SENT_V, sendbuf, sendcounts, sdispls, sendtype));
        let receive = view.varying::<A>(RECEIVED_V, recvbuf, recvcounts, rdispls, recvtype)?;
        let alike = sendbuf == recvbuf && sendcounts == recvcounts && sendtype == recvtype;
        view.exchange(send.transpose()?, receive, alike)
    })
}

/// `MPI_Alltoallw`, `MPI_Ialltoallw` and `MPI_Alltoallw_init`.
pub unsafe fn alltoallw<A: Abi, C: Count, D: Count, F: CollectiveForm<A>>(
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
    run::<A>(comm, form, Routine::Alltoallw, |view| {
        let send = (!view.is_in_place::<A>(sendbuf))
            .then(|| view.mixed::<A>(SENT_W, sendbuf, sendcounts, sdispls, sendtypes));
        let receive = view.mixed::<A>(RECEIVED_W, recvbuf, recvcounts, rdispls, recvtypes)?;
        let alike = sendbuf == recvbuf && sendcounts == recvcounts && sendtypes == recvtypes;
        view.exchange(send.transpose()?, receive, alike)
    })
}
