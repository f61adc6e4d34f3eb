//! Collective operations.
//!
//! A [`Collective`] says what is wanted. `entering` puts it in a ledger, by which ranks that disagree are found
//! (`agreement`). `route` makes it a list of steps, which `run` takes: messages (`algorithms`), exchanges
//! through the slots of one host (`exchange`), or both. Every rank decides alike. Blocking, nonblocking and
//! persistent calls differ only in who waits.

mod agreement;
mod algorithms;
mod attach;
mod blocks;
mod create;
mod entering;
mod exchange;
mod hosts;
mod hurry;
mod name;
mod one_chunk;
mod operation;
mod pending;
mod persistent;
mod reduction;
mod route;
mod run;
mod short;
mod slot_plan;
mod slot_tree;
mod writers;

use std::ops::Range;

use candor_datatype::Buffer;

pub(crate) use agreement::Letter;
pub use agreement::{Closing, Dispute, Signature, Topic};
pub use blocks::Blocks;
pub use create::Creation;
pub(crate) use entering::Collectives;
pub use name::{Manner, Name, Routine};
pub(crate) use operation::Operations;
pub use pending::PendingCollective;
pub use reduction::{Callback, Reduction, UserOperation};
pub use route::Waiting;
pub use short::Short;
use slot_plan::Flow;

use crate::{NOBODY, Rank};

/// The root's own name for itself on an intercommunicator: `MPI_ROOT`.
pub const ROOT: Rank = NOBODY - 1;

/// One rank's part in a collective. For `MPI_IN_PLACE`, the send buffer is an alias of its place in the
/// receive buffer. An `Option` is `Some` at the root.
///
/// On an intercommunicator, roots and blocks are those of the remote group, except in a reduce-scatter. The
/// root passes [`ROOT`] and no data of its own, and the rest of its group [`Collective::BYSTANDER`].
#[derive(Clone)]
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
    /// What the engine makes of a collective on an intercommunicator.
    Between(Groups, Box<Self>),
}

/// The groups of an intercommunicator, as ranks of the hidden one that has them both.
#[derive(Clone)]
pub struct Groups {
    local: Range<Rank>,
    remote: Range<Rank>,
}

impl Collective {
    /// The part of a rank that passes `MPI_PROC_NULL` as the root.
    pub const BYSTANDER: Self = Self::Broadcast { data: Buffer::EMPTY, root: NOBODY };

    /// Moves it out, and leaves one that holds nothing.
    #[inline(always)]
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Barrier)
    }

    /// Whether every rank knows that no data moves, so that none needs to take part.
    #[inline(always)]
    fn is_empty(&self) -> bool {
        let are_empty = |blocks: &Option<Blocks>| blocks.as_ref().is_none_or(|blocks| blocks.longest() == 0);
        match self {
            Self::Barrier | Self::Neighbors { .. } | Self::Between(..) => false,
            Self::Broadcast { data, .. } => data.is_empty(),
            Self::Gather { send: own, receive: all, even, .. }
            | Self::Scatter { receive: own, send: all, even, .. } => {
                *even && own.is_empty() && are_empty(all)
            }
            Self::Allgather { send, receive } => send.is_empty() && receive.longest() == 0,
            Self::ReduceScatter { send, .. } => send.longest() == 0,
            Self::Alltoall { send, receive } => {
                receive.is_even() && receive.longest() == 0 && are_empty(send)
            }
            Self::Reduce { send, .. } | Self::Allreduce { send, .. } | Self::Scan { send, .. } => {
                send.is_empty()
            }
        }
    }

    /// The plainest call that asks for this.
    pub fn call(&self) -> Routine {
        let by_evenness = |even: bool, calls: [Routine; 2]| calls[usize::from(!even)];
        match self {
            Self::Barrier => Routine::Barrier,
            Self::Broadcast { .. } => Routine::Bcast,
            Self::Gather { even, .. } => by_evenness(*even, [Routine::Gather, Routine::Gatherv]),
            Self::Scatter { even, .. } => by_evenness(*even, [Routine::Scatter, Routine::Scatterv]),
            Self::Allgather { receive, .. } => {
                by_evenness(receive.is_even(), [Routine::Allgather, Routine::Allgatherv])
            }
            Self::Alltoall { receive, .. } => {
                by_evenness(receive.is_even(), [Routine::Alltoall, Routine::Alltoallv])
            }
            Self::Neighbors { .. } => Routine::NeighborAlltoallv,
            Self::Reduce { .. } => Routine::Reduce,
            Self::Allreduce { .. } => Routine::Allreduce,
            Self::ReduceScatter { send, .. } => {
                by_evenness(send.is_even(), [Routine::ReduceScatterBlock, Routine::ReduceScatter])
            }
            Self::Scan { inclusive: true, .. } => Routine::Scan,
            Self::Scan { .. } => Routine::Exscan,
            Self::Between(_, inner) => inner.call(),
        }
    }

    /// Blocks to send less blocks to receive, where an empty one has no message that could show a mismatch.
    fn unpaired_blocks(&self) -> i64 {
        let count = |blocks: &[Buffer]| blocks.iter().filter(|block| !block.is_empty()).count() as i64;
        match self {
            Self::Alltoall { send: Some(Blocks::Uneven(send)), receive: Blocks::Uneven(receive) } => {
                count(send) - count(receive)
            }
            Self::Between(_, inner) => inner.unpaired_blocks(),
            _ => 0,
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

impl Place {
    const ALONE: Self = Self { rank: 0, size: 1 };
}
