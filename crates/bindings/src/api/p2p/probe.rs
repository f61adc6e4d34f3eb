//! Probes, and the receives of what a matched probe has found.

use std::cell::Cell;

use candor_engine::{Focus, Key, NOBODY, Pattern, SELF};

use crate::api::prelude::*;
use crate::objects::fill_status;

/// Looks for a message. With a `flag` it looks once, and with none it waits. With a `message` it claims it.
unsafe fn look<A: Abi>(
    source: c_int,
    tag: c_int,
    comm: A::Comm,
    flag: Option<&Cell<c_int>>,
    message: Option<&Cell<A::Message>>,
    status: *mut A::Status,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let (key, comm) = mpi.comm::<A>("comm", comm)?;
    let pattern = super::pattern::<A>(source, ("tag", tag), comm)?;
    let status = arg::status::<A>(status)?;
    let attempt = |state: &mut State| find::<A>(state, key, pattern, message);
    let focus = |_: &State| Focus::Probe(key, pattern);
    let found = match flag {
        None => mpi.wait_for(focus, attempt)?.1,
        Some(flag) => {
            let mut found = attempt(&mut mpi);
            if found.is_none() {
                mpi = mpi.poll()?;
                found = attempt(&mut mpi);
            }
            flag.set(found.is_some().into());
            let Some(found) = found else {
                message.inspect(|message| message.set(Handle::NULL));
                mpi.missed(focus);
                return Ok(());
            };
            found
        }
    };
    fill_status::<A>(status, found?);
    Ok(())
}

fn find<A: Abi>(
    state: &mut State,
    comm: Key,
    pattern: Pattern,
    message: Option<&Cell<A::Message>>,
) -> Option<Result<candor_engine::Status>> {
    if pattern.source == NOBODY {
        message.inspect(|message| message.set(Handle::predefined(PredefinedMessage::NoProc)));
        return Some(Ok(candor_engine::Status::FROM_NOBODY));
    }
    if state.engine.comm(comm).is_none() {
        return Some(Err(Error::new(Class::Comm, "another thread freed comm during the probe")));
    }
    let Some(message) = message else { return state.engine.probe(comm, pattern).map(Ok) };
    if state.messages.len() == Key::CAPACITY {
        return Some(Err(Error::too_many("probed messages")));
    }
    let (claimed, status) = state.engine.claim(comm, pattern)?;
    message.set(Handle::object(state.messages.insert(claimed).expect("there is room")));
    Some(Ok(status))
}

/// `MPI_Probe`.
pub unsafe fn probe<A: Abi>(source: c_int, tag: c_int, comm: A::Comm, status: *mut A::Status) -> Result<()> {
    look::<A>(source, tag, comm, None, None, status)
}

/// `MPI_Iprobe`.
pub unsafe fn iprobe<A: Abi>(
    source: c_int,
    tag: c_int,
    comm: A::Comm,
    flag: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    look::<A>(source, tag, comm, Some(arg::out("flag", flag)?), None, status)
}

/// `MPI_Mprobe`.
pub unsafe fn mprobe<A: Abi>(
    source: c_int,
    tag: c_int,
    comm: A::Comm,
    message: *mut A::Message,
    status: *mut A::Status,
) -> Result<()> {
    look::<A>(source, tag, comm, None, Some(arg::out("message", message)?), status)
}

/// `MPI_Improbe`.
pub unsafe fn improbe<A: Abi>(
    source: c_int,
    tag: c_int,
    comm: A::Comm,
    flag: *mut c_int,
    message: *mut A::Message,
    status: *mut A::Status,
) -> Result<()> {
    look::<A>(source, tag, comm, Some(arg::out("flag", flag)?), Some(arg::out("message", message)?), status)
}

/// Starts the receive of a claimed message, and nulls its handle.
unsafe fn start<A: Abi>(
    state: &mut State,
    buf: *mut c_void,
    count: impl Count,
    datatype: A::Datatype,
    message: *mut A::Message,
) -> Result<Key> {
    let message = arg::out("message", message)?;
    let room = state.buffer::<A>(BufferNames::PLAIN, buf, count, datatype);
    let request = match message.get().decode() {
        Decoded::Predefined(PredefinedMessage::NoProc) => {
            room?;
            state.engine.completed_request(SELF, candor_engine::Status::FROM_NOBODY)?
        }
        Decoded::Object(key) if let Some(claimed) = state.messages.get(key) => {
            let room = room.map_err(|error| state.blame(claimed.comm(), error))?;
            let claimed = state.messages.remove(key).expect("it was found");
            state.engine.receive_claimed(claimed, room)?
        }
        _ => return Err(message.get().invalid("message")),
    };
    message.set(Handle::NULL);
    Ok(request)
}

/// `MPI_Mrecv`.
pub unsafe fn mrecv<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    message: *mut A::Message,
    status: *mut A::Status,
) -> Result<()> {
    let (mut mpi, status) = (runtime::enter()?, arg::status::<A>(status)?);
    let request = start::<A>(&mut mpi, buf, count, datatype, message)?;
    mpi.finish::<A>(request, status).map(drop)
}

/// `MPI_Imrecv`.
pub unsafe fn imrecv<A: Abi, C: Count>(
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    message: *mut A::Message,
    request: *mut A::Request,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    arg::out("request", request)?.set(Handle::object(start::<A>(&mut mpi, buf, count, datatype, message)?));
    Ok(())
}
