//! MPICH's operations and error handlers with a state of their own, on which its Fortran and C++ libraries build.

use super::prelude::*;
use crate::ErrorHandler;
use crate::extra_state::ExtraState;
use crate::objects::UserOp;

/// `MPIX_Op_create_x`.
pub unsafe fn mpix_op_create_x<A: Abi>(
    user_fn_x: UserClosure<A::Datatype>,
    destructor_fn: Destructor,
    commute: c_int,
    extra_state: *mut c_void,
    op: *mut A::Op,
) -> Result<()> {
    let (mut mpi, op) = (runtime::enter()?, arg::out("op", op)?);
    ensure!(user_fn_x.is_some(), Arg, "user_fn_x is a null pointer");
    let user_op =
        UserOp::with_state::<A>(user_fn_x, ExtraState::new(destructor_fn, extra_state), commute != 0);
    op.set(Handle::object(mpi.ops.insert(user_op).ok_or_else(|| Error::too_many("operations"))?));
    Ok(())
}

/// `MPIX_Comm_create_errhandler_x`, and its likes for files, sessions and windows.
pub unsafe fn mpix_create_errhandler_x<A: Abi, H: Handle>(
    function: ErrhandlerClosure<H>,
    destructor_fn: Destructor,
    extra_state: *mut c_void,
    errhandler: *mut A::Errhandler,
) -> Result<()> {
    let errhandler = arg::out("errhandler", errhandler)?;
    ensure!(function.is_some(), Arg, "the function is a null pointer");
    errhandler.set(ErrorHandler::with_state::<A, H>(function, ExtraState::new(destructor_fn, extra_state))?);
    Ok(())
}
