//! Sends, in every mode and form.

use candor_datatype::Buffer;
use candor_engine::{Key, Mode, NOBODY, Persistent, Rank};

use super::Arguments;
use super::buffer::make_room;
use crate::api::prelude::*;

/// A send's arguments, checked.
struct Send {
    comm: Key,
    dest: Rank,
    tag: u32,
    data: Buffer,
}

#[inline(always)]
unsafe fn check<A: Abi>(
    state: &State,
    (buf, count, datatype, dest, tag, comm): Arguments<A, impl Count>,
) -> Result<Send> {
    let (key, comm) = state.comm::<A>("comm", comm)?;
    let (dest, tag) = (super::rank::<A>("dest", dest, comm)?, super::tag("tag", tag)?);
    Ok(Send { comm: key, dest, tag, data: state.buffer::<A>(BufferNames::PLAIN, buf, count, datatype)? })
}

#[inline(never)]
unsafe fn start<A: Abi>(arguments: Arguments<A, impl Count>, mode: Mode, form: impl Form<A>) -> Result<()> {
    let mpi = runtime::enter()?;
    let Send { comm, dest, tag, data } = check::<A>(&mpi, arguments)?;
    form.run(
        mpi,
        #[inline(always)]
        |mpi| {
            if mode == Mode::Buffered && dest != NOBODY {
                make_room(mpi, comm, data.len())?;
            }
            Ok(mpi.engine.send(comm, dest, tag, data, mode)?)
        },
    )
}

unsafe fn prepare<A: Abi>(
    arguments: Arguments<A, impl Count>,
    mode: Mode,
    request: *mut A::Request,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let Send { comm, dest, tag, data } = check::<A>(&mpi, arguments)?;
    let request = arg::out("request", request)?;
    request.set(Handle::object(mpi.engine.persistent(comm, Persistent::Send { dest, tag, mode }, data)?));
    Ok(())
}

/// `MPI_Send` and `MPI_Isend`.
#[inline(always)]
pub unsafe fn send<A: Abi, C: Count, F: Form<A>>(
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    tag: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    let sent = form.quickly(
        #[inline(always)]
        |mpi| {
            let (key, comm) = mpi.find_comm::<A>(comm)?;
            let (dest, data) = (super::valid_rank::<A>(dest, comm)?, plain::<A>(buf, count, datatype)?);
            Some(mpi.engine.send_at_once(key, dest, tag.try_into().ok()?, &data))
        },
    );
    if sent {
        return Ok(());
    }
    std::hint::cold_path();
    start::<A>((buf, count, datatype, dest, tag, comm), Mode::Standard, form)
}

/// `MPI_Send_init`.
pub unsafe fn send_init<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    tag: c_int,
    comm: A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    prepare::<A>((buf, count, datatype, dest, tag, comm), Mode::Standard, request)
}

/// `MPI_Ssend` and `MPI_Issend`.
pub unsafe fn ssend<A: Abi, C: Count, F: Form<A>>(
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    tag: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    start::<A>((buf, count, datatype, dest, tag, comm), Mode::Synchronous, form)
}

/// `MPI_Ssend_init`.
pub unsafe fn ssend_init<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    tag: c_int,
    comm: A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    prepare::<A>((buf, count, datatype, dest, tag, comm), Mode::Synchronous, request)
}

/// `MPI_Bsend` and `MPI_Ibsend`.
pub unsafe fn bsend<A: Abi, C: Count, F: Form<A>>(
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    tag: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    start::<A>((buf, count, datatype, dest, tag, comm), Mode::Buffered, form)
}

/// `MPI_Bsend_init`.
pub unsafe fn bsend_init<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    tag: c_int,
    comm: A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    prepare::<A>((buf, count, datatype, dest, tag, comm), Mode::Buffered, request)
}

/// `MPI_Rsend` and `MPI_Irsend`.
pub unsafe fn rsend<A: Abi, C: Count, F: Form<A>>(
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    tag: c_int,
    comm: A::Comm,
    form: F,
) -> Result<()> {
    send::<A, C, F>(buf, count, datatype, dest, tag, comm, form)
}

/// `MPI_Rsend_init`.
pub unsafe fn rsend_init<A: Abi, C: Count>(
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    tag: c_int,
    comm: A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    prepare::<A>((buf, count, datatype, dest, tag, comm), Mode::Standard, request)
}
