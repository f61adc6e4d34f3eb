//! The buffers for buffered sends: a communicator's, a session's and the process's.
//!
//! The engine keeps its own copies, so the program's buffer only sets how much may be outstanding.

use candor_engine::{Key, SELF, Started};

use crate::api::comm::enter;
use crate::api::prelude::*;
use crate::form::Blocking;
use crate::objects::{AttachedBuffer, Holder, Session};

fn attach<A: Abi>(state: &mut State, holder: Holder, buffer: *mut c_void, size: impl Count) -> Result<()> {
    let size = (buffer != A::BUFFER_AUTOMATIC).then(|| size.non_negative("size", Class::Arg)).transpose()?;
    if let Some(size @ 1..) = size {
        ensure!(!buffer.is_null(), Buffer, "buffer is a null pointer, but size is {size}");
    }
    ensure!(!state.buffers.contains_key(&holder), Buffer, "a buffer is already attached");
    let account = state.engine.open_account();
    state.buffers.insert(holder, AttachedBuffer { address: buffer.expose_provenance(), size, account });
    Ok(())
}

/// As in MPICH, with no buffer attached it gives null and 0.
unsafe fn detach<A: Abi, C: Count>(
    mpi: Mpi,
    holder: Holder,
    buffer_addr: *mut c_void,
    size: *mut C,
) -> Result<()> {
    let (address_out, size_out) =
        (arg::out("buffer_addr", buffer_addr.cast::<*mut c_void>())?, arg::out("size", size)?);
    let size = C::narrow("size", mpi.buffers.get(&holder).and_then(|buffer| buffer.size).unwrap_or(0))?;
    flush::<A>(mpi, holder, Blocking)?;
    let address = runtime::enter()?.buffers.remove(&holder).map_or(0, |buffer| buffer.address);
    address_out.set(std::ptr::with_exposed_provenance_mut(address));
    size_out.set(size);
    Ok(())
}

unsafe fn flush<A: Abi>(mpi: Mpi, holder: Holder, form: impl Form<A>) -> Result<()> {
    let comm = if let Holder::Comm(comm) = holder { comm } else { SELF };
    form.run(mpi, |mpi| match mpi.buffers.get(&holder).map(|buffer| buffer.account) {
        Some(account) => Ok(mpi.engine.flush_account(comm, account)?),
        None => Ok(Started::Done),
    })
}

/// Finds room for the next buffered send on `comm`, of `len` bytes, after sending what can be sent.
pub(crate) fn make_room(state: &mut State, comm: Key, len: usize) -> Result<()> {
    let holders =
        [Some(Holder::Comm(comm)), state.comms[comm].session.map(Holder::Session), Some(Holder::Process)];
    let Some(&AttachedBuffer { size, account, .. }) =
        holders.iter().flatten().find_map(|holder| state.buffers.get(holder))
    else {
        bail!(Buffer, "the message has {len} bytes, but MPI_Buffer_attach has given no buffer");
    };
    while let Some(size) = size
        && let free = size - state.engine.buffered_bytes(account).unwrap_or(0)
        && len > free
    {
        ensure!(
            state.progress(),
            Buffer,
            "the message has {len} bytes, but only {free} of the attached buffer's {size} are free"
        );
    }
    state.engine.charge_to(account);
    Ok(())
}

/// `MPI_Buffer_attach`.
pub fn buffer_attach<A: Abi, C: Count>(buffer: *mut c_void, size: C) -> Result<()> {
    attach::<A>(&mut *runtime::enter()?, Holder::Process, buffer, size)
}

/// `MPI_Buffer_detach`.
pub unsafe fn buffer_detach<A: Abi, C: Count>(buffer_addr: *mut c_void, size: *mut C) -> Result<()> {
    detach::<A, C>(runtime::enter()?, Holder::Process, buffer_addr, size)
}

/// `MPI_Buffer_flush`.
pub unsafe fn buffer_flush<A: Abi>() -> Result<()> {
    flush::<A>(runtime::enter()?, Holder::Process, Blocking)
}

/// `MPI_Buffer_iflush`.
pub unsafe fn buffer_iflush<A: Abi>(request: *mut A::Request) -> Result<()> {
    flush::<A>(runtime::enter()?, Holder::Process, request)
}

/// `MPI_Comm_attach_buffer`.
pub fn comm_attach_buffer<A: Abi, C: Count>(comm: A::Comm, buffer: *mut c_void, size: C) -> Result<()> {
    let (mut mpi, key) = enter::<A>("comm", comm)?;
    attach::<A>(&mut mpi, Holder::Comm(key), buffer, size)
}

/// `MPI_Comm_detach_buffer`.
pub unsafe fn comm_detach_buffer<A: Abi, C: Count>(
    comm: A::Comm,
    buffer_addr: *mut c_void,
    size: *mut C,
) -> Result<()> {
    let (mpi, key) = enter::<A>("comm", comm)?;
    detach::<A, C>(mpi, Holder::Comm(key), buffer_addr, size)
}

/// `MPI_Comm_flush_buffer`.
pub unsafe fn comm_flush_buffer<A: Abi>(comm: A::Comm) -> Result<()> {
    let (mpi, key) = enter::<A>("comm", comm)?;
    flush::<A>(mpi, Holder::Comm(key), Blocking)
}

/// `MPI_Comm_iflush_buffer`.
pub unsafe fn comm_iflush_buffer<A: Abi>(comm: A::Comm, request: *mut A::Request) -> Result<()> {
    let (mpi, key) = enter::<A>("comm", comm)?;
    flush::<A>(mpi, Holder::Comm(key), request)
}

/// `MPI_Session_attach_buffer`.
pub fn session_attach_buffer<A: Abi, C: Count>(
    session: A::Session,
    buffer: *mut c_void,
    size: C,
) -> Result<()> {
    Session::call::<A, _>(session, |mut mpi, key| attach::<A>(&mut mpi, Holder::Session(key), buffer, size))
}

/// `MPI_Session_detach_buffer`.
pub unsafe fn session_detach_buffer<A: Abi, C: Count>(
    session: A::Session,
    buffer_addr: *mut c_void,
    size: *mut C,
) -> Result<()> {
    Session::call::<A, _>(session, |mpi, key| detach::<A, C>(mpi, Holder::Session(key), buffer_addr, size))
}

/// `MPI_Session_flush_buffer`.
pub unsafe fn session_flush_buffer<A: Abi>(session: A::Session) -> Result<()> {
    Session::call::<A, _>(session, |mpi, key| flush::<A>(mpi, Holder::Session(key), Blocking))
}

/// `MPI_Session_iflush_buffer`.
pub unsafe fn session_iflush_buffer<A: Abi>(session: A::Session, request: *mut A::Request) -> Result<()> {
    Session::call::<A, _>(session, |mpi, key| flush::<A>(mpi, Holder::Session(key), request))
}
