//! The process's engine.

use std::ffi::c_int;

use crate::ErrorHandler;
use crate::abi::DecodedComm;

/// This process's rank in `MPI_COMM_WORLD`, once it has one.
pub(crate) fn world_rank() -> Option<u32> {
    None
}

/// The handler of `comm`, unless there is no such communicator, or it is `MPI_COMM_SELF` and was never given one.
pub(crate) fn error_handler(_comm: DecodedComm) -> Option<ErrorHandler> {
    None
}

/// Ends the job with `code`.
pub(crate) fn abort(code: c_int) -> ! {
    std::process::exit(code)
}
