//! Collective operations.
//!
//! A [`Collective`] says what is wanted. `route` decides, alike on every rank, whether it runs through the
//! communicator's slots (`exchange`) or as messages (`algorithms`); either way it becomes a list of steps,
//! which `operation` runs. Blocking and nonblocking calls differ only in who waits.

mod algorithms;
mod blocks;
mod create;
mod exchange;
mod operation;
mod reduction;
mod route;
mod short;
mod slot_plan;

use candor_datatype::Buffer;

pub use blocks::Blocks;
pub use create::Creation;
pub(crate) use operation::Operations;
pub use reduction::{Callback, Reduction, UserOperation};
pub(crate) use route::Collectives;
pub use route::Waiting;
pub use short::Short;
use slot_plan::Flow;

use crate::Rank;

/// One rank's part in a collective. For `MPI_IN_PLACE`, the send buffer is an alias of its place in the
/// receive buffer. An `Option` is `Some` at the root.
#[expect(missing_docs, reason = "the fields are the standard's arguments")]
pub enum Collective {
    Barrier,
    Broadcast {
        data: Buffer,
        root: Rank,
    },
    /// With `even`, every rank is known to send as much as this one.
    Gather {
        send: Buffer,
        receive: Option<Blocks>,
        root: Rank,
        even: bool,
    },
    /// With `even`, every rank is known to receive as much as this one.
    Scatter {
        send: Option<Blocks>,
        receive: Buffer,
        root: Rank,
        even: bool,
    },
    Allgather {
        send: Buffer,
        receive: Blocks,
    },
    /// With no `send`, it is in place.
    Alltoall {
        send: Option<Blocks>,
        receive: Blocks,
    },
    /// Messages between the same two ranks pair up in the order of these lists. A rank may be `NOBODY`.
    Neighbors {
        sends: Vec<(Rank, Buffer)>,
        receives: Vec<(Rank, Buffer)>,
    },
    Reduce {
        send: Buffer,
        receive: Option<Buffer>,
        root: Rank,
        reduction: Reduction,
    },
    Allreduce {
        send: Buffer,
        receive: Buffer,
        reduction: Reduction,
    },
    ReduceScatter {
        send: Blocks,
        receive: Buffer,
        reduction: Reduction,
    },
    Scan {
        send: Buffer,
        receive: Buffer,
        inclusive: bool,
        reduction: Reduction,
    },
}

impl Collective {
    /// Whether every rank knows that no data moves, so that none needs to take part.
    #[inline(always)]
    fn is_empty(&self) -> bool {
        match self {
            Self::Barrier | Self::Neighbors { .. } => false,
            Self::Broadcast { data, .. } => data.is_empty(),
            Self::Gather { send: own, even, .. } | Self::Scatter { receive: own, even, .. } => {
                *even && own.is_empty()
            }
            Self::Allgather { receive: blocks, .. } | Self::ReduceScatter { send: blocks, .. } => {
                blocks.longest() == 0
            }
            Self::Alltoall { receive, .. } => receive.is_even() && receive.longest() == 0,
            Self::Reduce { send, .. } | Self::Allreduce { send, .. } | Self::Scan { send, .. } => {
                send.is_empty()
            }
        }
    }

    fn flow(&self) -> Flow {
        match self {
            Self::Broadcast { .. }
            | Self::Gather { .. }
            | Self::Scatter { .. }
            | Self::Reduce { .. }
            | Self::Scan { .. } => Flow::OneWay,
            _ => Flow::Mutual,
        }
    }

    /// Whether no rank can finish before all have started, whatever the algorithm.
    fn synchronises(&self) -> bool {
        match self {
            Self::Barrier | Self::Allreduce { .. } => true,
            Self::Allgather { receive: blocks, .. }
            | Self::Alltoall { receive: blocks, .. }
            | Self::ReduceScatter { send: blocks, .. } => blocks.is_even(),
            _ => false,
        }
    }
}

/// This rank's place in a communicator.
#[derive(Clone, Copy)]
struct Place {
    rank: Rank,
    size: u32,
}
