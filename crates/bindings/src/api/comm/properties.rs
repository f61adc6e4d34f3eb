//! A communicator's error handler, name and hints.

use candor_engine::{SELF, WORLD};

use super::enter_early;
use crate::api::info::write_info;
use crate::api::prelude::*;
use crate::objects::CommData;
use crate::{ErrorHandler, Info};

/// The promises that a program can make about a communicator. Each is false until it is made.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];
const ASSERTED_MEMORY: &str = "mpi_assert_memory_alloc_kinds";
/// The kinds of memory that a buffer can be in.
const MEMORY_KINDS: [&str; 2] = ["mpi", "system"];

pub(crate) const MEMORY_KINDS_KEY: &str = "mpi_memory_alloc_kinds";
/// What may follow a kind, after a colon.
const RESTRICTED_KINDS: [&str; 3] = ["mpi:alloc_mem", "mpi:win_allocate", "mpi:win_allocate_shared"];

/// The kinds of memory that always work, and those that `asked` names and that work too.
pub(crate) fn supported_memory_kinds(asked: &Info) -> String {
    let asked = asked.parse::<String>(MEMORY_KINDS_KEY).unwrap_or_default();
    let restricted = asked.split(',').filter(|kind| RESTRICTED_KINDS.contains(kind));
    MEMORY_KINDS.into_iter().chain(restricted).collect::<Vec<_>>().join(",")
}

/// The kinds of memory that the communicator `key` supports, and so its files and windows.
pub(crate) fn memory_kinds_of(state: &State, key: candor_engine::Key) -> String {
    let session = state.comms[key].session.and_then(|session| state.sessions.get(session));
    supported_memory_kinds(session.map_or(&Info::default(), |session| &session.hints))
}

impl CommData {
    /// Keeps those of `info`'s hints that mean something.
    pub(super) fn take_hints(&mut self, info: &Info) {
        let mut keep = |key, value| self.labels.get_or_insert_default().hints.set(key, value);
        for key in ASSERTIONS {
            if let Some(value) = info.parse::<bool>(key) {
                keep(key, value.to_string());
            }
        }
        let is_known =
            |kind: &str| MEMORY_KINDS.contains(&kind.split_once(':').map_or(kind, |(kind, _)| kind));
        if let Some(kinds) =
            info.parse::<String>(ASSERTED_MEMORY).filter(|kinds| kinds.split(',').all(is_known))
        {
            keep(ASSERTED_MEMORY, kinds);
        }
    }
}

/// `MPI_Comm_set_info`.
pub fn comm_set_info<A: Abi>(comm: A::Comm, info: A::Info) -> Result<()> {
    let (mut mpi, key) = enter_early::<A>(comm)?;
    mpi.comms[key].take_hints(&Info::from_handle::<A>(info)?);
    Ok(())
}

/// `MPI_Comm_get_info`.
pub unsafe fn comm_get_info<A: Abi>(comm: A::Comm, info_used: *mut A::Info) -> Result<()> {
    let (mpi, key) = enter_early::<A>(comm)?;
    let mut info = Info::default();
    ASSERTIONS.iter().for_each(|key| info.set(key, "false"));
    info.set(MEMORY_KINDS_KEY, memory_kinds_of(&mpi, key));
    for (key, value) in mpi.comms[key].labels.iter().flat_map(|labels| labels.hints.iter()) {
        info.set(key, value);
    }
    write_info::<A>("info_used", info_used, info)
}

/// `MPI_Comm_set_name`. Trailing spaces are no part of a name.
pub unsafe fn comm_set_name<A: Abi>(comm: A::Comm, comm_name: *const c_char) -> Result<()> {
    let (mut mpi, key) = enter_early::<A>(comm)?;
    let name = arg::string("comm_name", comm_name)?.trim_ascii_end();
    mpi.comms[key].labels.get_or_insert_default().name = Some(name.to_vec());
    Ok(())
}

/// `MPI_Comm_get_name`.
pub unsafe fn comm_get_name<A: Abi>(
    comm: A::Comm,
    comm_name: *mut c_char,
    resultlen: *mut c_int,
) -> Result<()> {
    let mpi = runtime::enter()?;
    let name = if comm == Handle::NULL {
        PredefinedComm::NULL_NAME.as_bytes()
    } else {
        let (key, _) = mpi.comm::<A>("comm", comm)?;
        mpi.comms.name(key).unwrap_or(match key {
            WORLD => b"MPI_COMM_WORLD",
            SELF => b"MPI_COMM_SELF",
            _ => b"",
        })
    };
    let length = arg::write_string("comm_name", comm_name, A::MAX_OBJECT_NAME as usize, name)?;
    arg::write("resultlen", resultlen, length)
}

/// `MPI_Comm_set_errhandler`.
pub fn comm_set_errhandler<A: Abi>(comm: A::Comm, errhandler: A::Errhandler) -> Result<()> {
    let (mut mpi, key) = enter_early::<A>(comm)?;
    mpi.comms[key].error_handler = Some(ErrorHandler::from_handle::<A, A::Comm>(errhandler)?);
    Ok(())
}

/// The handler that was set on `comm` or inherited by it.
fn own_handler<A: Abi>(comm: A::Comm) -> Result<ErrorHandler> {
    let (mpi, key) = enter_early::<A>(comm)?;
    Ok(mpi.comms[key].error_handler.clone().unwrap_or(ErrorHandler::FATAL))
}

/// `MPI_Comm_get_errhandler`.
pub unsafe fn comm_get_errhandler<A: Abi>(comm: A::Comm, errhandler: *mut A::Errhandler) -> Result<()> {
    let handler = own_handler::<A>(comm)?;
    arg::out("errhandler", errhandler)?.set(handler.new_handle::<A>());
    Ok(())
}

/// `MPI_Comm_call_errhandler`, which succeeds if the handler returns.
pub fn comm_call_errhandler<A: Abi>(comm: A::Comm, errorcode: c_int) -> Result<()> {
    let error = Error::with_code(errorcode, format_args!("the program raised errorcode {errorcode}"));
    own_handler::<A>(comm)?.call::<A, _>(error, "MPI_Comm_call_errhandler", comm);
    Ok(())
}
