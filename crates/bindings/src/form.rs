//! The blocking and nonblocking forms of a call, which differ only in who waits, and a collective's persistent one.

#![allow(unsafe_code, reason = "a request is stored through the program's pointer")]
#![allow(private_interfaces, private_bounds, reason = "the exports name the trait, and never its methods")]

use candor_engine::{Collective, Key, Manner, Name, Routine, Started, Waiting};

use crate::abi::{Abi, Handle, PredefinedRequest};
use crate::runtime::{self, Mpi};
use crate::{Info, Result, arg};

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

    /// Runs a collective of the library's own in this form.
    #[expect(clippy::missing_safety_doc, reason = "it is the trait's")]
    unsafe fn collective(self, mpi: Mpi, comm: Key, mut collective: Collective) -> Result<()> {
        // SAFETY: the trait's contract.
        unsafe { run_collective(self, mpi, comm, Name(collective.call(), Manner::Internal), &mut collective) }
    }
}

#[inline(never)]
unsafe fn run_collective<A: Abi, F: Form<A>>(
    form: F,
    mpi: Mpi,
    comm: Key,
    name: Name,
    collective: &mut Collective,
) -> Result<()> {
    let mut patience = mpi.patience();
    let mut linger = || patience.linger();
    let waiting = if F::BLOCKS { Waiting::Now(&mut linger) } else { Waiting::Later };
    let start = |mpi: &mut Mpi| {
        let started = mpi.engine.start_call(comm, name, collective, waiting)?;
        if started == Started::Done {
            mpi.engine.transport_mut().flush();
        }
        Ok(started)
    };
    // SAFETY: the contract of `Form`.
    unsafe { form.run(mpi, start) }
}

/// The last argument of a function that serves all three forms of a collective: a [`Form`], or [`Persistent`].
///
/// # Safety
/// As for [`Form`].
pub trait CollectiveForm<A: Abi>: Copy {
    /// Which form it is.
    const MANNER: Manner;

    /// As [`Form::quickly`].
    unsafe fn at_once(self, attempt: impl FnOnce(&mut Mpi) -> Option<bool>) -> bool;

    /// Runs the collective that the program asked for with `call`, starts it, or keeps it to be started.
    unsafe fn call(self, mpi: Mpi, comm: Key, call: Routine, collective: &mut Collective) -> Result<()>;
}

macro_rules! as_collective_form {
    ($($form:ty => $manner:ident),+) => {$(
        impl<A: Abi> CollectiveForm<A> for $form {
            const MANNER: Manner = Manner::$manner;

            #[inline(always)]
            unsafe fn at_once(self, attempt: impl FnOnce(&mut Mpi) -> Option<bool>) -> bool {
                // SAFETY: the trait's contract.
                unsafe { Form::<A>::quickly(self, attempt) }
            }

            #[inline(always)]
            unsafe fn call(self, mpi: Mpi, comm: Key, call: Routine, collective: &mut Collective) -> Result<()> {
                // SAFETY: the trait's contract.
                unsafe { run_collective::<A, _>(self, mpi, comm, Name(call, Manner::$manner), collective) }
            }
        }
    )+};
}

as_collective_form!(Blocking => Blocking, *mut A::Request => Nonblocking);

/// The form of an `_init` call: its arguments `info` and `request`.
#[derive(Clone, Copy)]
pub struct Persistent<I, R>(pub I, pub *mut R);

impl<A: Abi> CollectiveForm<A> for Persistent<A::Info, A::Request> {
    const MANNER: Manner = Manner::Persistent;

    #[inline(always)]
    unsafe fn at_once(self, _: impl FnOnce(&mut Mpi) -> Option<bool>) -> bool {
        false
    }

    #[inline(never)]
    unsafe fn call(self, mut mpi: Mpi, comm: Key, call: Routine, collective: &mut Collective) -> Result<()> {
        // No hint is taken, but a bad handle is still an error.
        Info::from_handle::<A>(self.0)?;
        // SAFETY: the trait's contract.
        let request = unsafe { arg::out("request", self.1) }?;
        request.set(Handle::object(mpi.engine.persistent_collective(comm, call, collective.take())?));
        Ok(())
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
