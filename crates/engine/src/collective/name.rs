//! What the program called, which ranks must agree on and reports must say.

use std::fmt;

macro_rules! calls {
    ($($variant:ident $name:literal,)+) => {
        /// A collective call of the standard.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Routine {
            $(#[doc = concat!("`MPI_", $name, "`")] $variant,)+
        }

        impl Routine {
            pub(super) const ALL: &[Self] = &[$(Self::$variant,)+];

            fn stem(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }
        }
    };
}

calls! {
    Barrier "Barrier",
    Bcast "Bcast",
    Gather "Gather",
    Gatherv "Gatherv",
    Scatter "Scatter",
    Scatterv "Scatterv",
    Allgather "Allgather",
    Allgatherv "Allgatherv",
    Alltoall "Alltoall",
    Alltoallv "Alltoallv",
    Alltoallw "Alltoallw",
    Reduce "Reduce",
    Allreduce "Allreduce",
    ReduceScatterBlock "Reduce_scatter_block",
    ReduceScatter "Reduce_scatter",
    Scan "Scan",
    Exscan "Exscan",
    NeighborAllgather "Neighbor_allgather",
    NeighborAllgatherv "Neighbor_allgatherv",
    NeighborAlltoall "Neighbor_alltoall",
    NeighborAlltoallv "Neighbor_alltoallv",
    NeighborAlltoallw "Neighbor_alltoallw",
    CommDup "Comm_dup",
    CommSplit "Comm_split",
    CommCreate "Comm_create",
    WinFence "Win_fence",
    WinFree "Win_free",
    FileOpen "File_open",
    FileClose "File_close",
    FileSetSize "File_set_size",
    FilePreallocate "File_preallocate",
    FileSetView "File_set_view",
    FileSetAtomicity "File_set_atomicity",
    FileSync "File_sync",
    FileSeekShared "File_seek_shared",
    FileReadAll "File_read_all",
    FileWriteAll "File_write_all",
    FileReadOrdered "File_read_ordered",
    FileWriteOrdered "File_write_ordered",
    Finalize "Finalize",
}

impl Routine {
    #[inline(always)]
    pub(super) fn has_root(self) -> bool {
        use Routine::*;
        matches!(self, Bcast | Gather | Gatherv | Scatter | Scatterv | Reduce)
    }

    /// Whether an empty block has no message.
    pub(super) fn is_sparse(self) -> bool {
        matches!(self, Self::Alltoallv | Self::Alltoallw)
    }

    /// Whether one count describes all of the call's blocks.
    pub(super) fn has_count(self) -> bool {
        use Routine::*;
        matches!(
            self,
            Bcast
                | Gather
                | Scatter
                | Allgather
                | Alltoall
                | Reduce
                | Allreduce
                | ReduceScatterBlock
                | Scan
                | Exscan
        )
    }
}

/// Which variant of a [`Routine`] was made. Different ones do not match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// As `MPI_Bcast`.
    Blocking,
    /// As `MPI_Ibcast`.
    Nonblocking,
    /// As `MPI_Bcast_init`.
    Persistent,
    /// The library made it, as a part of some other call.
    Internal,
}

impl Manner {
    pub(super) const ALL: [Self; 4] = [Self::Blocking, Self::Nonblocking, Self::Persistent, Self::Internal];
}

/// A call and its variant. It displays as the function's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name(pub Routine, pub Manner);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let stem = self.0.stem();
        match self.1 {
            Manner::Blocking => write!(f, "MPI_{stem}"),
            Manner::Nonblocking => write!(f, "MPI_I{}", stem.to_lowercase()),
            Manner::Persistent => write!(f, "MPI_{stem}_init"),
            Manner::Internal => f.write_str("a collective call for a communicator, topology or window"),
        }
    }
}
