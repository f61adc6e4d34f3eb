//! The blocking and nonblocking forms of a call, which differ only in who waits.

#![allow(unsafe_code, reason = "a request is stored through the program's pointer")]
#![allow(private_interfaces, private_bounds, reason = "the exports name the trait, and never its methods")]

use candor_engine::{Collective, Key, Started, Waiting};

use crate::abi::{Abi, Handle, PredefinedRequest};
use crate::runtime::{self, Mpi};
use crate::{Result, arg};

/// The last argument of a function that serves both forms: [`Blocking`], or where the request goes.
///
/// # Safety
/// A pointer that is used as a form is null or valid.
pub trait Form<A: Abi>: Copy {
    /// Whether the call waits for its operation.
    const BLOCKS: bool;

    /// Starts an operation, unless its request has nowhere to go, and then waits or hands the request over.
    #[expect(clippy::missing_safety_doc, reason = "it is the trait's")]
    unsafe fn run(self, mpi: Mpi, start: impl FnOnce(&mut Mpi) -> Result<Started>) -> Result<()>;

    /// Lets `attempt` finish the operation at once, unless its request has nowhere to go, and says if it did.
    #[expect(clippy::missing_safety_doc, reason = "it is the trait's")]
    unsafe fn quickly(self, attempt: impl FnOnce(&mut Mpi) -> Option<bool>) -> bool;

    /// Runs a collective in this form.
    #[expect(clippy::missing_safety_doc, reason = "it is the trait's")]
    #[inline(never)]
    unsafe fn collective(self, mpi: Mpi, comm: Key, collective: Collective) -> Result<()> {
        let mut patience = mpi.patience();
        let mut linger = || patience.linger();
        let waiting = if Self::BLOCKS { Waiting::Now(&mut linger) } else { Waiting::Later };
        // SAFETY: the trait's contract.
        unsafe { self.run(mpi, |mpi| Ok(mpi.engine.start_collective(comm, collective, waiting)?)) }
    }
}

/// The form of a call that returns when its operation is complete.
#[derive(Clone, Copy)]
pub struct Blocking;

impl<A: Abi> Form<A> for Blocking {
    const BLOCKS: bool = true;

    #[inline(always)]
    unsafe fn quickly(self, attempt: impl FnOnce(&mut Mpi) -> Option<bool>) -> bool {
        let Some(mut mpi) = runtime::enter_quickly() else { return false };
        attempt(&mut mpi) == Some(true)
    }

    #[inline(always)]
    unsafe fn run(self, mut mpi: Mpi, start: impl FnOnce(&mut Mpi) -> Result<Started>) -> Result<()> {
        match start(&mut mpi)? {
            Started::Done => Ok(()),
            Started::Request(request) => wait::<A>(mpi, request),
        }
    }
}

#[inline(never)]
fn wait<A: Abi>(mpi: Mpi, request: Key) -> Result<()> {
    mpi.finish::<A>(request, None).map(drop)
}

impl<A: Abi> Form<A> for *mut A::Request {
    const BLOCKS: bool = false;

    #[inline(always)]
    unsafe fn quickly(self, attempt: impl FnOnce(&mut Mpi) -> Option<bool>) -> bool {
        // SAFETY: the trait's contract.
        unsafe {
            let is_done = !self.is_null() && Form::<A>::quickly(Blocking, attempt);
            if is_done {
                self.write(Handle::predefined(PredefinedRequest::Completed));
            }
            is_done
        }
    }

    #[inline(always)]
    unsafe fn run(self, mut mpi: Mpi, start: impl FnOnce(&mut Mpi) -> Result<Started>) -> Result<()> {
        // SAFETY: the trait's contract.
        let request = unsafe { arg::out("request", self) }?;
        request.set(match start(&mut mpi)? {
            Started::Done => Handle::predefined(PredefinedRequest::Completed),
            Started::Request(key) => Handle::object(key),
        });
        Ok(())
    }
}
