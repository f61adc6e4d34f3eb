//! Making and freeing attribute keys.

use super::prelude::*;
use crate::{Attributed, Attributes};

unsafe fn free<A: Abi, H: Handle<Predefined: Attributed>>(name: &str, keyval: *mut c_int) -> Result<()> {
    Attributes::<A, H>::free_keyval(arg::read(name, keyval)?)?;
    arg::write(name, keyval, A::KEYVAL_INVALID)
}

/// `MPI_Comm_create_keyval`.
pub unsafe fn comm_create_keyval<A: Abi>(
    comm_copy_attr_fn: CopyFunction<A::Comm>,
    comm_delete_attr_fn: DeleteFunction<A::Comm>,
    comm_keyval: *mut c_int,
    extra_state: *mut c_void,
) -> Result<()> {
    let keyval = arg::out("comm_keyval", comm_keyval)?;
    keyval.set(Attributes::<A, _>::create_keyval(comm_copy_attr_fn, comm_delete_attr_fn, extra_state)?);
    Ok(())
}

/// `MPI_Comm_free_keyval`.
pub unsafe fn comm_free_keyval<A: Abi>(comm_keyval: *mut c_int) -> Result<()> {
    free::<A, A::Comm>("comm_keyval", comm_keyval)
}

/// `MPI_Type_create_keyval`.
pub unsafe fn type_create_keyval<A: Abi>(
    type_copy_attr_fn: CopyFunction<A::Datatype>,
    type_delete_attr_fn: DeleteFunction<A::Datatype>,
    type_keyval: *mut c_int,
    extra_state: *mut c_void,
) -> Result<()> {
    let keyval = arg::out("type_keyval", type_keyval)?;
    keyval.set(Attributes::<A, _>::create_keyval(type_copy_attr_fn, type_delete_attr_fn, extra_state)?);
    Ok(())
}

/// `MPI_Type_free_keyval`.
pub unsafe fn type_free_keyval<A: Abi>(type_keyval: *mut c_int) -> Result<()> {
    free::<A, A::Datatype>("type_keyval", type_keyval)
}

/// `MPI_Win_create_keyval`.
pub unsafe fn win_create_keyval<A: Abi>(
    win_copy_attr_fn: CopyFunction<A::Win>,
    win_delete_attr_fn: DeleteFunction<A::Win>,
    win_keyval: *mut c_int,
    extra_state: *mut c_void,
) -> Result<()> {
    let keyval = arg::out("win_keyval", win_keyval)?;
    keyval.set(Attributes::<A, _>::create_keyval(win_copy_attr_fn, win_delete_attr_fn, extra_state)?);
    Ok(())
}

/// `MPI_Win_free_keyval`.
pub unsafe fn win_free_keyval<A: Abi>(win_keyval: *mut c_int) -> Result<()> {
    free::<A, A::Win>("win_keyval", win_keyval)
}
