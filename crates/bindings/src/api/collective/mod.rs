//! Collectives. Each function serves the blocking, the nonblocking and the persistent call.

pub mod copying;
pub mod neighbor;
pub mod reducing;

use candor_datatype::Buffer;
use candor_engine::{Blocks, Closing, Collective, Comm, Key, ROOT, Rank, Routine, Short, WORLD};

use super::p2p::no_such_rank;
use super::prelude::*;
use crate::form::{Blocking, CollectiveForm};

/// A collective call's checked view of its communicator.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub state: &'a State,
    pub comm: Key,
    pub rank: Rank,
    /// How many ranks have a block, and can be the root: the remote group's, on an intercommunicator.
    pub size: usize,
    pub is_inter: bool,
}

/// Runs, in `form`, the collective that `describe` makes of the arguments of `call`.
#[inline(never)]
pub(crate) unsafe fn run<A: Abi>(
    comm: A::Comm,
    form: impl CollectiveForm<A>,
    call: Routine,
    describe: impl FnOnce(&View) -> Result<Collective>,
) -> Result<()> {
    let mpi = runtime::enter()?;
    let (key, comm) = mpi.comm::<A>("comm", comm)?;
    match describe(&View::of(&mpi, key, comm)) {
        Ok(ref mut collective) => form.call(mpi, key, call, collective),
        Err(error) => Err(error),
    }
}

/// Tries to finish a short collective at once, in the form's way, and says whether it did.
#[inline(always)]
unsafe fn quickly<A: Abi, F: CollectiveForm<A>>(comm: A::Comm, form: F, short: Short) -> bool {
    form.at_once(
        #[inline(always)]
        |mpi| {
            let (key, comm) = mpi.find_comm::<A>(comm)?;
            let has_root = !matches!(short, Short::Broadcast { root, .. } if root >= comm.size());
            let mut patience = mpi.patience();
            Some(
                has_root
                    && mpi.engine.collective_at_once(
                        key,
                        F::MANNER,
                        short,
                        #[inline(always)]
                        || patience.linger(),
                    ),
            )
        },
    )
}

/// Waits for every rank to finalize. The inner result tells of collectives that ranks disagreed on unnoticed.
///
/// A process that `has_sessions` may be in the middle of their collectives, so then nothing is compared.
pub(crate) fn close_job<A: Abi>(has_sessions: bool) -> Result<Result<()>> {
    let mut mpi = runtime::enter()?;
    let mut closing = Closing::new(&mut mpi.engine, has_sessions)?;
    while let Some(started) = closing.advance(&mut mpi.engine)? {
        // SAFETY: this form has no pointer.
        unsafe { Form::<A>::run(Blocking, mpi, |_| Ok(started)) }?;
        mpi = runtime::enter()?;
    }
    if closing.is_final {
        mpi.spread(candor_diagnose::Rumour::Ended);
    }
    let result = closing.finding.as_ref().map_or(Ok(()), |dispute| mpi.settle_dispute(WORLD, dispute));
    if closing.warns || closing.finding.is_some() {
        crate::objects::give_warning();
    }
    Ok(result)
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

impl<'a> View<'a> {
    #[inline(always)]
    fn of(state: &'a State, key: Key, comm: &Comm) -> Self {
        let (rank, size, is_inter) = (comm.rank(), comm.remote().size() as usize, comm.inter().is_some());
        Self { state, comm: key, rank, size, is_inter }
    }

    /// The collective that `describe` makes, given the argument `root` and whether it is this rank.
    #[inline(always)]
    fn rooted<A: Abi>(
        &self,
        root: c_int,
        describe: impl FnOnce(Rank, bool) -> Result<Collective>,
    ) -> Result<Collective> {
        let root = match root {
            _ if (root as usize) < self.size => root as Rank,
            _ if self.is_inter && root == A::ROOT => ROOT,
            _ if self.is_inter && root == A::PROC_NULL => return Ok(Collective::BYSTANDER),
            _ => return Err(no_such_rank(Class::Root, "root", root, self.size as u32)),
        };
        describe(root, root == if self.is_inter { ROOT } else { self.rank })
    }

    /// Whether the argument `buffer` is `MPI_IN_PLACE` and may be, which it never may between two groups.
    #[inline(always)]
    fn is_in_place<A: Abi>(&self, buffer: *const c_void) -> bool {
        buffer == A::IN_PLACE && !self.is_inter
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
        let buffer = self.state.buffer::<A>(names, base, total, datatype).map_err(|_| {
            // The error must quote the program's count, which is that of one block.
            self.state.buffer::<A>(names, base, count as isize, datatype).err().unwrap_or_else(|| {
                let (name, size) = (names.count, self.size);
                Error::new(
                    Class::Count,
                    format_args!("{name} is {count}, and no memory holds {size} such blocks"),
                )
            })
        })?;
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
    ) -> Result<Blocks> {
        let counts = arg::counts(names.buffer.count, counts, self.size)?;
        if counts.iter().all(|count| count.wide() == 0) {
            self.state.buffer::<A>(&names.buffer, base, 0, datatype)?;
            return Ok(Blocks::Uneven(vec![Buffer::EMPTY; self.size]));
        }
        let displacements = arg::slice(names.displacements, displacements, self.size)?;
        let extent = self.state.committed::<A>(names.buffer.datatype, datatype)?.extent();
        let mut blocks = Vec::with_capacity(self.size);
        for (count, displacement) in counts.iter().zip(displacements) {
            let displacement = displacement.wide().wrapping_mul(extent);
            blocks.push(self.state.block::<A>(
                &names.buffer,
                base,
                displacement,
                count.wide() as usize,
                datatype,
            )?);
        }
        Ok(Blocks::Uneven(blocks))
    }

    /// The `size` blocks of a `w` call, which have a datatype each and whose displacements count bytes.
    pub unsafe fn mixed<A: Abi>(
        &self,
        names: &BlockNames,
        base: *const c_void,
        counts: *const impl Count,
        displacements: *const impl Count,
        datatypes: *const A::Datatype,
    ) -> Result<Blocks> {
        let counts = arg::counts(names.buffer.count, counts, self.size)?;
        let displacements = arg::slice(names.displacements, displacements, self.size)?;
        let datatypes = arg::slice(names.buffer.datatype, datatypes, self.size)?;
        let mut blocks = Vec::with_capacity(self.size);
        for ((count, displacement), &datatype) in counts.iter().zip(displacements).zip(datatypes) {
            blocks.push(match count.wide() as usize {
                0 => Buffer::EMPTY,
                count => self.state.block::<A>(&names.buffer, base, displacement.wide(), count, datatype)?,
            });
        }
        Ok(Blocks::Uneven(blocks))
    }
}
