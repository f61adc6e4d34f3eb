//! Receives, alone and paired with a send.

use candor_datatype::{Buffer, Plain};
use candor_engine::{Key, Mode, Pattern, Persistent, Rank, SHORT_PAYLOAD, Started};

use super::Arguments;
use crate::api::prelude::*;
use crate::objects::fill_status;

#[inline(always)]
unsafe fn check<A: Abi>(
    state: &State,
    (buf, count, datatype, source, tag, comm): Arguments<A, impl Count>,
) -> Result<(Key, Pattern, Buffer)> {
    let (key, comm) = state.comm::<A>("comm", comm)?;
    let pattern = super::pattern::<A>(source, ("tag", tag), comm)?;
    Ok((key, pattern, state.buffer::<A>(BufferNames::PLAIN, buf, count, datatype)?))
}

#[inline(always)]
unsafe fn check_quickly<A: Abi>(
    state: &State,
    (buf, count, datatype, source, tag, comm): Arguments<A, impl Count>,
) -> Option<(Key, Pattern, Plain)> {
    let (key, comm) = state.find_comm::<A>(comm)?;
    Some((key, super::valid_pattern::<A>(source, tag, comm)?, plain::<A>(buf, count, datatype)?))
}

/// `MPI_Recv`.
#[inline(always)]
pub unsafe fn recv<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    source: c_int,
    tag: c_int,
    comm: A::Comm,
    status: *mut A::Status,
) -> Result<()> {
    // One value for both ways would be kept in memory.
    let arguments = move || (buf.cast_const(), count, datatype, source, tag, comm);
    if receive_quickly::<A>(arguments(), status).is_some() {
        return Ok(());
    }
    std::hint::cold_path();
    receive::<A>(arguments(), status)
}

#[inline(always)]
unsafe fn receive_quickly<A: Abi>(arguments: Arguments<A, impl Count>, status: *mut A::Status) -> Option<()> {
    let mut mpi = runtime::enter_quickly()?;
    let (key, pattern, room) = check_quickly::<A>(&mpi, arguments)?;
    let status = if status == A::STATUS_IGNORE { None } else { Some(status.as_mut()?) };
    let mut patience = mpi.patience();
    fill_status::<A>(status, mpi.engine.receive_at_once(key, pattern, &room, || patience.linger())?);
    Some(())
}

#[inline(never)]
unsafe fn receive<A: Abi>(arguments: Arguments<A, impl Count>, status: *mut A::Status) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let (comm, pattern, room) = check::<A>(&mpi, arguments)?;
    let status = arg::status::<A>(status)?;
    let request = mpi.engine.receive(comm, pattern, room)?;
    mpi.finish::<A>(request, status).map(drop)
}

/// `MPI_Irecv`.
#[inline(always)]
pub unsafe fn irecv<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    source: c_int,
    tag: c_int,
    comm: A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    let arguments = move || (buf.cast_const(), count, datatype, source, tag, comm);
    if let Some(mut mpi) = runtime::enter_quickly()
        && let Some((comm, pattern, room)) = check_quickly::<A>(&mpi, arguments())
        && let Some(request) = request.as_mut()
    {
        *request = Handle::object(mpi.engine.receive(comm, pattern, room.into())?);
        return Ok(());
    }
    std::hint::cold_path();
    start_receive::<A>(arguments(), request)
}

#[inline(never)]
unsafe fn start_receive<A: Abi>(arguments: Arguments<A, impl Count>, request: *mut A::Request) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let (comm, pattern, room) = check::<A>(&mpi, arguments)?;
    arg::out("request", request)?.set(Handle::object(mpi.engine.receive(comm, pattern, room)?));
    Ok(())
}

/// `MPI_Recv_init`.
pub unsafe fn recv_init<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    source: c_int,
    tag: c_int,
    comm: A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let (comm, pattern, room) = check::<A>(&mpi, (buf.cast_const(), count, datatype, source, tag, comm))?;
    arg::out("request", request)?.set(Handle::object(mpi.engine.persistent(
        comm,
        Persistent::Receive(pattern),
        room,
    )?));
    Ok(())
}

/// The last argument of a paired send and receive: a status if it blocks, or else a request.
enum Ending<A: Abi> {
    Status(*mut A::Status),
    Request(*mut A::Request),
}

/// Where a paired send goes, and what its receive asks for: `dest`, `sendtag`, `source`, `recvtag`.
type Envelopes = [c_int; 4];

unsafe fn exchange<A: Abi>(
    mut mpi: Mpi,
    data: Buffer,
    room: Buffer,
    [dest, sendtag, source, recvtag]: Envelopes,
    comm: A::Comm,
    ending: Ending<A>,
) -> Result<()> {
    let (key, comm) = mpi.comm::<A>("comm", comm)?;
    let (dest, tag): (Rank, _) = (super::rank::<A>("dest", dest, comm)?, super::tag("sendtag", sendtag)?);
    let pattern = super::pattern::<A>(source, ("recvtag", recvtag), comm)?;
    match ending {
        Ending::Request(request) => {
            arg::out("request", request)?.set(Handle::object(mpi.engine.send_and_receive(
                key,
                (dest, tag, data),
                pattern,
                room,
            )?));
            Ok(())
        }
        Ending::Status(status) => {
            let status = arg::status::<A>(status)?;
            // A long message to the caller itself is copied only once if it finds its receive posted.
            if dest == comm.rank() && data.len() > SHORT_PAYLOAD {
                let pair = mpi.engine.send_and_receive(key, (dest, tag, data), pattern, room)?;
                return mpi.finish::<A>(pair, status).map(drop);
            }
            // The send goes first, so that it travels while the receive is posted.
            let send = mpi.engine.send(key, dest, tag, data, Mode::Standard)?;
            let mut patience = mpi.patience();
            if send == Started::Done
                && let Some(received) = mpi.engine.receive_at_once(key, pattern, &room, || patience.linger())
            {
                fill_status::<A>(status, received);
                return Ok(());
            }
            let receive = mpi.engine.receive(key, pattern, room)?;
            if let Started::Request(send) = send {
                mpi = mpi.finish::<A>(send, None)?;
            }
            mpi.finish::<A>(receive, status).map(drop)
        }
    }
}

#[inline(always)]
unsafe fn separate<A: Abi, C: Count>(
    (sendbuf, sendcount, sendtype): (*const c_void, C, A::Datatype),
    (recvbuf, recvcount, recvtype): (*mut c_void, C, A::Datatype),
    envelopes: Envelopes,
    comm: A::Comm,
    ending: Ending<A>,
) -> Result<()> {
    let mpi = runtime::enter()?;
    let data = mpi.buffer::<A>(BufferNames::SEND, sendbuf, sendcount, sendtype)?;
    let room = mpi.buffer::<A>(BufferNames::RECEIVE, recvbuf, recvcount, recvtype)?;
    exchange::<A>(mpi, data, room, envelopes, comm, ending)
}

unsafe fn replacing<A: Abi>(
    (buf, count, datatype): (*mut c_void, impl Count, A::Datatype),
    envelopes: Envelopes,
    comm: A::Comm,
    ending: Ending<A>,
) -> Result<()> {
    let mpi = runtime::enter()?;
    let room = mpi.buffer::<A>(BufferNames::PLAIN, buf, count, datatype)?;
    exchange::<A>(mpi, room.snapshot(), room, envelopes, comm, ending)
}

/// `MPI_Sendrecv`.
pub unsafe fn sendrecv<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    dest: c_int,
    sendtag: c_int,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    source: c_int,
    recvtag: c_int,
    comm: A::Comm,
    status: *mut A::Status,
) -> Result<()> {
    separate::<A, C>(
        (sendbuf, sendcount, sendtype),
        (recvbuf, recvcount, recvtype),
        [dest, sendtag, source, recvtag],
        comm,
        Ending::Status(status),
    )
}

/// `MPI_Isendrecv`.
pub unsafe fn isendrecv<A: Abi, C: Count>(
    sendbuf: *const c_void,
    sendcount: C,
    sendtype: A::Datatype,
    dest: c_int,
    sendtag: c_int,
    recvbuf: *mut c_void,
    recvcount: C,
    recvtype: A::Datatype,
    source: c_int,
    recvtag: c_int,
    comm: A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    separate::<A, C>(
        (sendbuf, sendcount, sendtype),
        (recvbuf, recvcount, recvtype),
        [dest, sendtag, source, recvtag],
        comm,
        Ending::Request(request),
    )
}

/// `MPI_Sendrecv_replace`.
pub unsafe fn sendrecv_replace<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: A::Comm,
    status: *mut A::Status,
) -> Result<()> {
    replacing::<A>((buf, count, datatype), [dest, sendtag, source, recvtag], comm, Ending::Status(status))
}

/// `MPI_Isendrecv_replace`.
pub unsafe fn isendrecv_replace<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    sendtag: c_int,
    source: c_int,
    recvtag: c_int,
    comm: A::Comm,
    request: *mut A::Request,
) -> Result<()> {
    replacing::<A>((buf, count, datatype), [dest, sendtag, source, recvtag], comm, Ending::Request(request))
}
