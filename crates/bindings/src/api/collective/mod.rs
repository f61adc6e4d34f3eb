//! Collectives. Each function serves the blocking and the nonblocking call.

pub mod copying;
pub mod neighbor;
pub mod reducing;

use candor_datatype::Buffer;
use candor_engine::{Blocks, Collective, Key, Rank, Short};

use super::p2p::no_such_rank;
use super::prelude::*;

/// A collective call's checked view of its communicator.
pub(crate) struct Call<'a> {
    pub state: &'a State,
    pub comm: Key,
    pub rank: Rank,
    pub size: usize,
}

/// Runs, in `form`, the collective that `describe` makes of the call's arguments.
#[inline(never)]
pub(crate) unsafe fn run<A: Abi>(
    comm: A::Comm,
    form: impl Form<A>,
    describe: impl FnOnce(&Call) -> Result<Collective>,
) -> Result<()> {
    let mpi = runtime::enter()?;
    let (key, comm) = mpi.comm::<A>("comm", comm)?;
    let collective =
        describe(&Call { state: &mpi, comm: key, rank: comm.rank(), size: comm.size() as usize })?;
    form.collective(mpi, key, collective)
}

/// Tries to finish a short collective at once, in the form's way, and says whether it did.
#[inline(always)]
unsafe fn quickly<A: Abi, F: Form<A>>(comm: A::Comm, form: F, short: Short) -> bool {
    form.quickly(
        #[inline(always)]
        |mpi| {
            let (key, comm) = mpi.find_comm::<A>(comm)?;
            let has_root = !matches!(short, Short::Broadcast { root, .. } if root >= comm.size());
            let mut patience = mpi.patience();
            Some(has_root && mpi.engine.collective_at_once(key, short, || F::BLOCKS && patience.linger()))
        },
    )
}

/// The error for a buffer that is both sent and received. The argument `in_place` can say so instead.
#[cold]
fn aliased(in_place: &str) -> Error {
    Error::new(
        Class::Buffer,
        format_args!("sendbuf and recvbuf name the same memory: pass MPI_IN_PLACE as {in_place}"),
    )
}

/// The names of the arguments that describe a block for each rank.
pub(crate) struct BlockNames {
    pub buffer: BufferNames,
    pub displacements: &'static str,
}

impl BlockNames {
    pub const fn new(
        buffer: &'static str,
        count: &'static str,
        displacements: &'static str,
        datatype: &'static str,
    ) -> Self {
        Self { buffer: BufferNames { buffer, count, datatype }, displacements }
    }
}

impl Call<'_> {
    /// The argument `root`.
    #[inline(always)]
    fn root(&self, root: c_int) -> Result<Rank> {
        if (root as usize) < self.size {
            Ok(root as Rank)
        } else {
            Err(no_such_rank(Class::Root, "root", root, self.size as u32))
        }
    }

    /// A block of `count` elements for each of `size` ranks, end to end.
    #[inline(always)]
    pub unsafe fn even<A: Abi>(
        &self,
        names: &BufferNames,
        base: *const c_void,
        count: impl Count,
        datatype: A::Datatype,
    ) -> Result<Blocks> {
        let count = count.count(names.count)?;
        let total = isize::try_from(count.saturating_mul(self.size)).unwrap_or(isize::MAX);
        let buffer = self.state.buffer::<A>(names, base, total, datatype)?;
        Ok(Blocks::Even { len: buffer.len().checked_div(self.size).unwrap_or(0), buffer })
    }

    /// The `size` blocks of a `v` call, whose displacements count elements.
    pub unsafe fn varying<A: Abi>(
        &self,
        names: &BlockNames,
        base: *const c_void,
        counts: *const impl Count,
        displacements: *const impl Count,
        datatype: A::Datatype,
    ) -> Result<Vec<Buffer>> {
        let counts = arg::counts(names.buffer.count, counts, self.size)?;
        if counts.iter().all(|&count| count == 0) {
            self.state.buffer::<A>(&names.buffer, base, 0, datatype)?;
            return Ok(vec![Buffer::EMPTY; self.size]);
        }
        let displacements = arg::slice(names.displacements, displacements, self.size)?;
        let extent = self.state.committed::<A>(names.buffer.datatype, datatype)?.extent();
        let block = |(count, displacement): (usize, &_)| {
            self.state.displaced_buffer::<A>(
                &names.buffer,
                base,
                Count::wide(*displacement).wrapping_mul(extent),
                count,
                datatype,
            )
        };
        counts.into_iter().zip(displacements).map(block).collect()
    }

    /// The `size` blocks of a `w` call, which have a datatype each and whose displacements count bytes.
    pub unsafe fn mixed<A: Abi>(
        &self,
        names: &BlockNames,
        base: *const c_void,
        counts: *const impl Count,
        displacements: *const impl Count,
        datatypes: *const A::Datatype,
    ) -> Result<Vec<Buffer>> {
        let counts = arg::counts(names.buffer.count, counts, self.size)?;
        let displacements = arg::slice(names.displacements, displacements, self.size)?;
        let datatypes = arg::slice(names.buffer.datatype, datatypes, self.size)?;
        let block = |rank: usize| match counts[rank] {
            0 => Ok(Buffer::EMPTY),
            count => self.state.displaced_buffer::<A>(
                &names.buffer,
                base,
                displacements[rank].wide(),
                count,
                datatypes[rank],
            ),
        };
        (0..self.size).map(block).collect()
    }
}
