//! Requests for operations that the program carries out itself.

use candor_engine::SELF;

use crate::api::prelude::*;
use crate::objects::Generalized;

/// `MPI_Grequest_start`.
pub unsafe fn grequest_start<A: Abi>(
    query_fn: QueryFunction<A::Status>,
    free_fn: FreeFunction,
    cancel_fn: CancelFunction,
    extra_state: *mut c_void,
    request: *mut A::Request,
) -> Result<()> {
    let (mut mpi, request) = (runtime::enter()?, arg::new_handle("request", request)?);
    let key = mpi.engine.open_request(SELF)?;
    mpi.generalized.insert(key, Generalized::new::<A>(query_fn, free_fn, cancel_fn, extra_state));
    request.set(Handle::object(key));
    Ok(())
}

/// `MPI_Grequest_complete`. The handle stays good for this call after `MPI_Request_free`.
pub fn grequest_complete<A: Abi>(request: A::Request) -> Result<()> {
    let mpi = runtime::enter()?;
    match request.decode() {
        Decoded::Object(key) if let Some(found) = mpi.generalized.get(&key) => {
            ensure!(
                !found.is_complete,
                Request,
                "request is {:#x}, which is already complete",
                request.to_int()
            );
            mpi.complete_generalized(key)
        }
        _ => bail!(Request, "request is {:#x}, which is no generalized request", request.to_int()),
    }
}
