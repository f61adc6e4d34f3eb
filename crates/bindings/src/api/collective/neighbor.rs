//! The collectives among a topology's neighbours.

use candor_engine::{Blocks, Routine};

use super::copying::{GATHERED, RECEIVED_V, RECEIVED_W, SENT_V, SENT_W};
use super::{View, run};
use crate::api::prelude::*;
use crate::form::CollectiveForm;

/// Exchanges the blocks that `sent` and `received` find, each in a [`View`] whose size is the degree on its side.
unsafe fn exchange<A: Abi>(
    comm: A::Comm,
    form: impl CollectiveForm<A>,
    call: Routine,
    sent: impl FnOnce(&View) -> Result<Blocks>,
    received: impl FnOnce(&View) -> Result<Blocks>,
) -> Result<()> {
    run::<A>(comm, form, call, |view| {
        let neighborhood = view.state.neighborhood(view.comm, view.rank)?;
        let sent = sent(&View { size: neighborhood.destinations.len(), ..*view })?;
        let received = received(&View { size: neighborhood.sources.len(), ..*view })?;
        Ok(neighborhood.exchange(&sent, &received))
    })
}

impl View<'_> {
    /// The one block that goes to every neighbour. With none, nothing is read.
    unsafe fn repeated<A: Abi>(
        &self,
        base: *const c_void,
        count: impl Count,
        datatype: A::Datatype,
    ) -> Result<Blocks> {
        let count = count.count("sendcount")? * self.size.min(1);
        Ok(Blocks::Uneven(vec![
            self.state.buffer::<A>(BufferNames::SEND, base, count as isize, datatype)?;
            self.size
        ]))
    }
}

/// `MPI_Neighbor_allgather`, `MPI_Ineighbor_allgather` and `MPI_Neighbor_allgather_init`.
pub unsafe fn neighbor_allgather<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    exchange::<A>(
        comm,
        form,
        Routine::NeighborAllgather,
        |view| view.repeated::<A>(sendbuf, sendcount, sendtype),
        |view| view.even::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype),
    )
}

/// `MPI_Neighbor_allgatherv`, `MPI_Ineighbor_allgatherv` and `MPI_Neighbor_allgatherv_init`.
pub unsafe fn neighbor_allgatherv<A: Abi, C: Count, D: Count, F: CollectiveForm<A>>(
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
    exchange::<A>(
        comm,
        form,
        Routine::NeighborAllgatherv,
        |view| view.repeated::<A>(sendbuf, sendcount, sendtype),
        |view| view.varying::<A>(GATHERED, recvbuf, recvcounts, displs, recvtype),
    )
}

/// `MPI_Neighbor_alltoall`, `MPI_Ineighbor_alltoall` and `MPI_Neighbor_alltoall_init`.
pub unsafe fn neighbor_alltoall<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    exchange::<A>(
        comm,
        form,
        Routine::NeighborAlltoall,
        |view| view.even::<A>(BufferNames::SEND, sendbuf, sendcount, sendtype),
        |view| view.even::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype),
    )
}

/// `MPI_Neighbor_alltoallv`, `MPI_Ineighbor_alltoallv` and `MPI_Neighbor_alltoallv_init`.
pub unsafe fn neighbor_alltoallv<A: Abi, C: Count, D: Count, F: CollectiveForm<A>>(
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
    exchange::<A>(
        comm,
        form,
        Routine::NeighborAlltoallv,
        |view| view.varying::<A>(SENT_V, sendbuf, sendcounts, sdispls, sendtype),
        |view| view.varying::<A>(RECEIVED_V, recvbuf, recvcounts, rdispls, recvtype),
    )
}

/// `MPI_Neighbor_alltoallw`, `MPI_Ineighbor_alltoallw` and `MPI_Neighbor_alltoallw_init`.
pub unsafe fn neighbor_alltoallw<A: Abi, C: Count, F: CollectiveForm<A>>(
    sendbuf: *const c_void,
    sendcounts: *const C,
    sdispls: *const Aint,
    sendtypes: *const A::Datatype,
    recvbuf: *mut c_void,
    recvcounts: *const C,
    rdispls: *const Aint,
    recvtypes: *const A::Datatype,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    exchange::<A>(
        comm,
        form,
        Routine::NeighborAlltoallw,
        |view| view.mixed::<A>(SENT_W, sendbuf, sendcounts, sdispls, sendtypes),
        |view| view.mixed::<A>(RECEIVED_W, recvbuf, recvcounts, rdispls, recvtypes),
    )
}
