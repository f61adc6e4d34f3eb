//! The buffer for buffered sends.
//!
//! The engine keeps its own copies, so the program's buffer only sets how much may be outstanding.

use crate::api::prelude::*;

/// `MPI_Buffer_attach`.
pub fn buffer_attach<A: Abi, C: Count>(buffer: *mut c_void, size: C) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let size =
        if buffer == A::BUFFER_AUTOMATIC { usize::MAX } else { size.non_negative("size", Class::Arg)? };
    ensure!(!buffer.is_null() || size == 0, Buffer, "buffer is a null pointer, but size is {size}");
    ensure!(mpi.attached_buffer.is_none(), Buffer, "a buffer is already attached");
    mpi.attached_buffer = Some((buffer.expose_provenance(), size));
    Ok(())
}

/// `MPI_Buffer_detach`. As in MPICH, with no buffer attached it gives null and 0.
pub unsafe fn buffer_detach<C: Count>(buffer_addr: *mut c_void, size: *mut C) -> Result<()> {
    let (address_out, size_out) =
        (arg::out("buffer_addr", buffer_addr.cast::<*mut c_void>())?, arg::out("size", size)?);
    let (mut mpi, ()) = runtime::enter()?.wait(|state| (state.engine.buffered_sends() == 0).then_some(()))?;
    let (address, size) = mpi.attached_buffer.unwrap_or_default();
    size_out.set(C::narrow("size", if size == usize::MAX { 0 } else { size })?);
    address_out.set(std::ptr::with_exposed_provenance_mut(address));
    mpi.attached_buffer = None;
    Ok(())
}

/// Checks that the attached buffer has room for `len` more bytes, after sending what can be sent.
pub(crate) fn make_room(state: &mut State, len: usize) -> Result<()> {
    let Some((_, size)) = state.attached_buffer else {
        bail!(Buffer, "the message has {len} bytes, but MPI_Buffer_attach has given no buffer");
    };
    while len > size - state.engine.buffered_bytes() {
        let free = size - state.engine.buffered_bytes();
        ensure!(
            state.progress(),
            Buffer,
            "the message has {len} bytes, but only {free} of the attached buffer's {size} are free"
        );
    }
    Ok(())
}
