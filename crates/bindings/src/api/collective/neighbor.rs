//! The collectives among a topology's neighbours.

use candor_datatype::Buffer;
use candor_engine::Rank;

use super::copying::{GATHERED, RECEIVED_V, RECEIVED_W, SENT_V, SENT_W};
use super::{Call, run};
use crate::api::prelude::*;

/// Exchanges the blocks that `sent` and `received` find, each in a [`Call`] whose size is the degree on its side.
unsafe fn exchange<A: Abi>(
    comm: A::Comm,
    form: impl Form<A>,
    sent: impl FnOnce(&Call) -> Result<Vec<Buffer>>,
    received: impl FnOnce(&Call) -> Result<Vec<Buffer>>,
) -> Result<()> {
    run::<A>(comm, form, |call| {
        let neighborhood = call.state.topology(call.comm)?.neighborhood(call.rank);
        let sent = sent(&Call { size: neighborhood.destinations.len(), ..*call })?;
        let received = received(&Call { size: neighborhood.sources.len(), ..*call })?;
        Ok(neighborhood.exchange(sent, received))
    })
}

impl Call<'_> {
    /// The one block that goes to every neighbour. With none, nothing is read.
    unsafe fn repeated<A: Abi>(
        &self,
        base: *const c_void,
        count: impl Count,
        datatype: A::Datatype,
    ) -> Result<Vec<Buffer>> {
        let count = count.count("sendcount")? * self.size.min(1);
        Ok(vec![self.state.buffer::<A>(BufferNames::SEND, base, count as isize, datatype)?; self.size])
    }

    /// A block for each neighbour, end to end.
    unsafe fn consecutive<A: Abi>(
        &self,
        names: &BufferNames,
        base: *const c_void,
        count: impl Count,
        datatype: A::Datatype,
    ) -> Result<Vec<Buffer>> {
        let blocks = self.even::<A>(names, base, count, datatype)?;
        Ok((0..self.size as Rank).map(|neighbor| blocks.block(neighbor)).collect())
    }
}

/// `MPI_Neighbor_allgather` and `MPI_Ineighbor_allgather`.
pub unsafe fn neighbor_allgather<A: Abi, C: Count, F: Form<A>>(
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
        |call| call.repeated::<A>(sendbuf, sendcount, sendtype),
        |call| call.consecutive::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype),
    )
}

/// `MPI_Neighbor_allgatherv` and `MPI_Ineighbor_allgatherv`.
pub unsafe fn neighbor_allgatherv<A: Abi, C: Count, D: Count, F: Form<A>>(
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
        |call| call.repeated::<A>(sendbuf, sendcount, sendtype),
        |call| call.varying::<A>(GATHERED, recvbuf, recvcounts, displs, recvtype),
    )
}

/// `MPI_Neighbor_alltoall` and `MPI_Ineighbor_alltoall`.
pub unsafe fn neighbor_alltoall<A: Abi, C: Count, F: Form<A>>(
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
        |call| call.consecutive::<A>(BufferNames::SEND, sendbuf, sendcount, sendtype),
        |call| call.consecutive::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype),
    )
}

/// `MPI_Neighbor_alltoallv` and `MPI_Ineighbor_alltoallv`.
pub unsafe fn neighbor_alltoallv<A: Abi, C: Count, D: Count, F: Form<A>>(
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
        |call| call.varying::<A>(SENT_V, sendbuf, sendcounts, sdispls, sendtype),
        |call| call.varying::<A>(RECEIVED_V, recvbuf, recvcounts, rdispls, recvtype),
    )
}

/// `MPI_Neighbor_alltoallw` and `MPI_Ineighbor_alltoallw`.
pub unsafe fn neighbor_alltoallw<A: Abi, C: Count, F: Form<A>>(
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
        |call| call.mixed::<A>(SENT_W, sendbuf, sendcounts, sdispls, sendtypes),
        |call| call.mixed::<A>(RECEIVED_W, recvbuf, recvcounts, rdispls, recvtypes),
    )
}
