//! Sessions. They share one engine, with each other and with `MPI_Init`.

pub mod sets;

use super::comm::properties::{MEMORY_KINDS_KEY, supported_memory_kinds};
use super::info::write_info;
use super::init::THREAD_LEVELS;
use super::prelude::*;
use crate::objects::{Holder, Session};
use crate::{ErrorHandler, Info, Subject, lifetime};

/// `MPI_Session_init`. It waits for no other process of its host.
pub unsafe fn session_init<A: Abi>(
    info: A::Info,
    errhandler: A::Errhandler,
    session: *mut A::Session,
) -> Result<()> {
    let handler = ErrorHandler::or_fatal::<A, A::Session>(errhandler)?;
    let attempt = || {
        let (session, asked) = (arg::new_handle("session", session)?, Info::from_handle::<A>(info)?);
        let level = asked.get("thread_level").unwrap_or(b"MPI_THREAD_MULTIPLE");
        let is_level = THREAD_LEVELS.iter().any(|name| name.as_bytes() == level);
        ensure!(
            is_level,
            Arg,
            "info's thread_level is \"{}\", which is no level of thread support",
            level.escape_ascii()
        );
        let mut hints = Info::default();
        hints.set("thread_level", level);
        hints.set(MEMORY_KINDS_KEY, supported_memory_kinds(&asked));
        lifetime::begin()?;
        let key = runtime::enter()?.sessions.insert(Session { error_handler: handler.clone(), hints });
        session.set(Handle::object(key.ok_or_else(|| Error::too_many("sessions"))?));
        Ok(())
    };
    attempt().map_err(|error: Error| error.on(Subject::Session(None), handler.clone()))
}

/// `MPI_Session_finalize`. It waits only for this process's messages to leave.
pub unsafe fn session_finalize<A: Abi>(session: *mut A::Session) -> Result<()> {
    let session = arg::out("session", session)?;
    if lifetime::is_forked() {
        session.set(Handle::NULL);
        return Ok(());
    }
    Session::call::<A, _>(session.get(), |mut mpi, key| {
        mpi.sessions.remove(key);
        mpi.buffers.remove(&Holder::Session(key));
        drop(mpi);
        session.set(Handle::NULL);
        lifetime::end_session()
    })
}

/// `MPI_Session_get_info`.
pub unsafe fn session_get_info<A: Abi>(session: A::Session, info_used: *mut A::Info) -> Result<()> {
    Session::call::<A, _>(session, |mpi, key| {
        write_info::<A>("info_used", info_used, mpi.sessions[key].hints.clone())
    })
}

/// `MPI_Session_set_errhandler`.
pub fn session_set_errhandler<A: Abi>(session: A::Session, errhandler: A::Errhandler) -> Result<()> {
    Session::call::<A, _>(session, |mut mpi, key| {
        mpi.sessions[key].error_handler = ErrorHandler::from_handle::<A, A::Session>(errhandler)?;
        Ok(())
    })
}

/// `MPI_Session_get_errhandler`.
pub unsafe fn session_get_errhandler<A: Abi>(
    session: A::Session,
    errhandler: *mut A::Errhandler,
) -> Result<()> {
    Session::call::<A, _>(session, |mpi, key| {
        arg::out("errhandler", errhandler)?.set(mpi.sessions[key].error_handler.new_handle::<A>());
        Ok(())
    })
}

/// `MPI_Session_call_errhandler`, which succeeds if the handler returns.
pub fn session_call_errhandler<A: Abi>(session: A::Session, errorcode: c_int) -> Result<()> {
    let handler = Session::call::<A, _>(session, |mpi, key| Ok(mpi.sessions[key].error_handler.clone()))?;
    let error = Error::with_code(errorcode, format_args!("the program raised errorcode {errorcode}"));
    handler.call::<A, _>(error, "MPI_Session_call_errhandler", session);
    Ok(())
}
