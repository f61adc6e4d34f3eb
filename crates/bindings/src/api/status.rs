//! The fields of a status.

use super::prelude::*;

/// Changes a status that the call cannot do without.
pub(crate) unsafe fn update<A: Abi>(
    status: *mut A::Status,
    change: impl FnOnce(&mut A::Status),
) -> Result<()> {
    change(&mut *arg::real_status::<A>(status)?.as_ptr());
    Ok(())
}

/// `MPI_Status_get_source`.
pub unsafe fn status_get_source<A: Abi>(status: *const A::Status, source: *mut c_int) -> Result<()> {
    arg::write("source", source, arg::real_status::<A>(status)?.get().source())
}

/// `MPI_Status_set_source`.
pub unsafe fn status_set_source<A: Abi>(status: *mut A::Status, source: c_int) -> Result<()> {
    update::<A>(status, |status| status.set_source(source))
}

/// `MPI_Status_get_tag`.
pub unsafe fn status_get_tag<A: Abi>(status: *const A::Status, tag: *mut c_int) -> Result<()> {
    arg::write("tag", tag, arg::real_status::<A>(status)?.get().tag())
}

/// `MPI_Status_set_tag`.
pub unsafe fn status_set_tag<A: Abi>(status: *mut A::Status, tag: c_int) -> Result<()> {
    update::<A>(status, |status| status.set_tag(tag))
}

/// `MPI_Status_get_error`.
pub unsafe fn status_get_error<A: Abi>(status: *const A::Status, error: *mut c_int) -> Result<()> {
    arg::write("error", error, arg::real_status::<A>(status)?.get().error())
}

/// `MPI_Status_set_error`.
pub unsafe fn status_set_error<A: Abi>(status: *mut A::Status, error: c_int) -> Result<()> {
    update::<A>(status, |status| status.set_error(error))
}

/// `MPI_Test_cancelled`.
pub unsafe fn test_cancelled<A: Abi>(status: *const A::Status, flag: *mut c_int) -> Result<()> {
    arg::write("flag", flag, arg::real_status::<A>(status)?.get().cancelled().into())
}

/// `MPI_Status_set_cancelled`.
pub unsafe fn status_set_cancelled<A: Abi>(status: *mut A::Status, flag: c_int) -> Result<()> {
    update::<A>(status, |status| status.set_outcome(status.bytes(), flag != 0))
}
