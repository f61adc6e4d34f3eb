//! A communicator's error handler, name and hints.

use crate::ErrorHandler;
use crate::api::prelude::*;

/// `MPI_Comm_set_errhandler`.
pub fn comm_set_errhandler<A: Abi>(comm: A::Comm, errhandler: A::Errhandler) -> Result<()> {
    let (mut mpi, key) = super::enter::<A>("comm", comm)?;
    mpi.comms[key].error_handler = Some(ErrorHandler::from_handle::<A, A::Comm>(errhandler)?);
    Ok(())
}
