//! Handles and statuses as other languages hold them.

use super::prelude::*;

/// Every `MPI_*_toint` and `MPI_*_c2f`.
pub fn handle_toint<H: Handle>(handle: H) -> c_int {
    handle.to_int()
}

/// Every `MPI_*_fromint` and `MPI_*_f2c`.
pub fn handle_fromint<H: Handle>(int: c_int) -> H {
    H::from_int(int)
}

/// `MPI_Status_c2f` and its five relatives. A status has one layout in C and in both Fortrans.
pub unsafe fn status_convert<A: Abi, From, To>(from: *const From, to: *mut To) -> Result<()> {
    arg::real_status::<A>(to.cast())?.set(arg::real_status::<A>(from.cast())?.get());
    Ok(())
}
