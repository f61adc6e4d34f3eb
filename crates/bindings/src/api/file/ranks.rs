//! The ranks of a file, and the order of its collective calls.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::sync::Once;
use std::task::{Context, Poll, Waker};

use candor_engine::{Collective, Key, Manner, Name, Rank, Routine, Started, Waiting};
use candor_io::{Kind, Team, agree, gather_all};

use crate::api::comm::create::complete;
use crate::api::prelude::*;
use crate::error::report;
use crate::form::{Blocking, CollectiveForm};

/// A communicator that only one file uses.
///
/// A collective call on the file takes many collectives on it, so the nonblocking ones run one at a time, in order.
pub(super) struct Members {
    pub comm: Key,
    pub rank: Rank,
    size: u32,
    warned: Once,
}

/// The members, during one collective call.
pub(super) struct Ranks<'a, A> {
    members: &'a Members,
    /// All forms of a collective read count as one call, as do those of a write: ROMIO lets programs mix them.
    call: Routine,
    blocks: bool,
    abi: PhantomData<A>,
}

/// Takes a future as far as it goes. Whoever calls this knows when to try again.
pub(super) fn advance<T>(future: Pin<&mut impl Future<Output = T>>) -> Option<T> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}

/// The result of a future over [`Members::blocking`], whose every step does its own waiting.
pub(super) fn now<T>(future: impl Future<Output = candor_io::Result<T>>) -> Result<T> {
    Ok(advance(pin!(future)).expect("no step is ever pending")?)
}

async fn until(mut is_so: impl FnMut() -> bool) {
    poll_fn(|_| if is_so() { Poll::Ready(()) } else { Poll::Pending }).await
}

impl Members {
    /// Duplicates `parent`, with none of its attributes.
    pub unsafe fn of<A: Abi>(mut mpi: Mpi, parent: Key) -> Result<Self> {
        let creation = mpi.engine.duplicate(parent, false)?;
        let handle = complete::<A>(mpi, parent, creation, None)?;
        let mpi = runtime::enter()?;
        let (comm, own) = mpi.comm::<A>("comm", handle)?;
        Ok(Self { comm, rank: own.rank(), size: own.size(), warned: Once::new() })
    }

    pub fn free(&self) -> Result<()> {
        runtime::enter().map(|mut mpi| mpi.engine.free_comm(self.comm))
    }

    /// Has reports say which file it is that these ranks wait or disagree on.
    pub fn name_after(&self, filename: &[u8]) -> Result<()> {
        let name = format!("the file \"{}\"", filename.escape_ascii());
        runtime::enter()?.comms[self.comm].labels.get_or_insert_default().name = Some(name.into());
        Ok(())
    }

    /// Begins a blocking collective call, once the nonblocking ones are over.
    pub fn blocking<A: Abi>(&self, call: Routine) -> Result<Ranks<'_, A>> {
        runtime::enter()?.wait(|state| (!state.has_task_on(self.comm)).then_some(()))?;
        Ok(Ranks { members: self, call, blocks: true, abi: PhantomData })
    }

    /// Begins a nonblocking one, in a task on the communicator.
    pub fn in_task<A: Abi>(&self, call: Routine) -> Ranks<'_, A> {
        Ranks { members: self, call, blocks: false, abi: PhantomData }
    }
}

impl<A: Abi> Ranks<'_, A> {
    async fn collective(&self, mut collective: Collective) -> Result<()> {
        let comm = self.members.comm;
        if self.blocks {
            // SAFETY: this form has no pointer.
            return unsafe {
                CollectiveForm::<A>::call(Blocking, runtime::enter()?, comm, self.call, &mut collective)
            };
        }
        let name = Name(self.call, Manner::Blocking);
        let started = runtime::enter()?.engine.start_call(comm, name, &mut collective, Waiting::Later)?;
        let Started::Request(request) = started else { return Ok(()) };
        until(|| runtime::enter().ok().is_none_or(|mpi| mpi.engine.is_settled(request))).await;
        runtime::enter()?.conclude::<A>(request, false, None)?.1
    }

    /// Waits for every rank, and fails on all if any refused its arguments or they differ on `what`.
    ///
    /// `own` holds this rank's value for `what`, and what it made of its other arguments.
    pub fn concur<T>(&self, what: &str, own: Result<(i64, T)>) -> Result<T> {
        let value = own.as_ref().map_or(0, |(value, _)| *value);
        let all = now(gather_all(self, [own.is_err().into(), value as usize]))?;
        let (_, own) = own?;
        if let Some(rank) = all.iter().position(|&[refused, _]| refused != 0) {
            bail!(Arg, "the arguments of rank {rank} of the file were refused");
        }
        if let Some((rank, &[_, other])) =
            all.iter().enumerate().find(|(_, [_, other])| *other != value as usize)
        {
            bail!(NotSame, "{what} is {value} here, but {} on rank {rank} of the file", other as i64);
        }
        Ok(own)
    }

    /// Runs `action` on rank 0, and gives every rank its result.
    pub fn on_first(&self, action: impl FnOnce() -> candor_io::Result<usize>) -> Result<usize> {
        let own = now(agree(self, if self.members.rank == 0 { action() } else { Ok(0) }))?;
        Ok(now(gather_all(self, [own]))?[0][0])
    }
}

/// A failure of MPI's own, as a step of a file's operation reports it.
pub(super) fn as_file_error(error: Error) -> candor_io::Error {
    candor_io::Error::new(if error.is(Class::NotSame) { Kind::NotSame } else { Kind::Io }, error.message())
}

impl<A: Abi> Team for Ranks<'_, A> {
    fn rank(&self) -> Rank {
        self.members.rank
    }

    fn size(&self) -> u32 {
        self.members.size
    }

    async fn run(&self, collective: Collective) -> candor_io::Result<()> {
        // Few programs look at what a file's calls return, and from here on every collective one fails.
        let warn = |error: &Error| {
            self.members.warned.call_once(|| report(format_args!("warning: {}", error.message())));
        };
        self.collective(collective).await.inspect_err(warn).map_err(as_file_error)
    }
}
