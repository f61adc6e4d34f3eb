//! The length in a status, measured with a datatype.

use super::{inspect, size_of_type};
use crate::api::prelude::*;
use crate::api::status;

/// `MPI_Get_count`.
#[inline(always)]
pub unsafe fn get_count<A: Abi, C: Count>(
    status: *const A::Status,
    datatype: A::Datatype,
    count: *mut C,
) -> Result<()> {
    let (bytes, size) = (arg::real_status::<A>(status)?.get().bytes(), size_of_type::<A>(datatype)?);
    let whole = bytes.is_multiple_of(size).then(|| bytes / size.max(1));
    arg::write("count", count, C::or_undefined::<A>(whole))
}

/// `MPI_Get_elements`.
pub unsafe fn get_elements<A: Abi, C: Count>(
    status: *const A::Status,
    datatype: A::Datatype,
    count: *mut C,
) -> Result<()> {
    let bytes = arg::real_status::<A>(status)?.get().bytes();
    let elements = inspect::<A, _>(datatype, |datatype| datatype.elements_in(bytes))?;
    arg::write("count", count, C::or_undefined::<A>(elements))
}

/// `MPI_Status_set_elements`.
pub unsafe fn status_set_elements<A: Abi, C: Count>(
    status: *mut A::Status,
    datatype: A::Datatype,
    count: C,
) -> Result<()> {
    let elements = count.count("count")?;
    let bytes = inspect::<A, _>(datatype, |datatype| datatype.bytes_of_elements(elements))?;
    let Some(bytes) = bytes.filter(|&bytes| bytes <= isize::MAX as usize) else {
        bail!(Count, "count is {count}, which makes more bytes than a status can hold");
    };
    status::update::<A>(status, |status| status.set_outcome(bytes, status.cancelled()))
}
