//! A file's group, mode, hints, atomicity and error handler.

use candor_engine::Routine;
use candor_io::Hints;

use super::object::{DEFAULT_HANDLER, with_file, without_file};
use crate::api::comm::comm_group;
use crate::api::comm::properties::{MEMORY_KINDS_KEY, memory_kinds_of};
use crate::api::info::write_info;
use crate::api::prelude::*;
use crate::{ErrorHandler, Info, lock};

pub(super) fn take_hints(hints: &mut Hints, info: &Info) {
    hints.set_all(
        info.iter().filter_map(|(key, value)| str::from_utf8(key).ok().zip(str::from_utf8(value).ok())),
    );
}

/// `MPI_File_get_group`.
pub unsafe fn file_get_group<A: Abi>(fh: A::File, group: *mut A::Group) -> Result<()> {
    with_file::<A>(fh, |file| comm_group::<A>(Handle::object(file.members.comm), group))
}

/// `MPI_File_get_amode`.
pub unsafe fn file_get_amode<A: Abi>(fh: A::File, amode: *mut c_int) -> Result<()> {
    with_file::<A>(fh, |file| arg::write("amode", amode, file.amode))
}

/// `MPI_File_set_info`.
pub fn file_set_info<A: Abi>(fh: A::File, info: A::Info) -> Result<()> {
    with_file::<A>(fh, |file| {
        Info::from_handle::<A>(info).map(|info| take_hints(&mut file.settings().hints, &info))
    })
}

/// `MPI_File_get_info`.
pub unsafe fn file_get_info<A: Abi>(fh: A::File, info_used: *mut A::Info) -> Result<()> {
    with_file::<A>(fh, |file| {
        let (mut info, hints) = (Info::default(), file.settings().hints);
        file.io.describe(&hints).into_iter().for_each(|(key, value)| info.set(key, value));
        if file.name.len() < A::MAX_INFO_VAL as usize {
            info.set("filename", &file.name);
        }
        info.set(MEMORY_KINDS_KEY, memory_kinds_of(&*runtime::enter()?, file.members.comm));
        write_info::<A>("info_used", info_used, info)
    })
}

/// `MPI_File_set_atomicity`.
pub fn file_set_atomicity<A: Abi>(fh: A::File, flag: c_int) -> Result<()> {
    with_file::<A>(fh, |file| {
        file.members
            .blocking::<A>(Routine::FileSetAtomicity)?
            .concur("flag", Ok(((flag != 0).into(), ())))?;
        file.settings().is_atomic = flag != 0;
        Ok(())
    })
}

/// `MPI_File_get_atomicity`.
pub unsafe fn file_get_atomicity<A: Abi>(fh: A::File, flag: *mut c_int) -> Result<()> {
    with_file::<A>(fh, |file| arg::write("flag", flag, file.settings().is_atomic.into()))
}

/// Runs `action` on the handler of a file, or of `MPI_FILE_NULL`.
fn with_handler<A: Abi>(file: A::File, action: impl FnOnce(&mut ErrorHandler) -> Result<()>) -> Result<()> {
    if file == Handle::NULL {
        without_file(|| action(&mut lock(&DEFAULT_HANDLER)))
    } else {
        with_file::<A>(file, |file| action(&mut file.settings().error_handler))
    }
}

/// `MPI_File_set_errhandler`.
pub fn file_set_errhandler<A: Abi>(file: A::File, errhandler: A::Errhandler) -> Result<()> {
    with_handler::<A>(file, |handler| {
        ErrorHandler::from_handle::<A, A::File>(errhandler).map(|new| *handler = new)
    })
}

/// `MPI_File_get_errhandler`.
pub unsafe fn file_get_errhandler<A: Abi>(file: A::File, errhandler: *mut A::Errhandler) -> Result<()> {
    with_handler::<A>(file, |handler| {
        arg::out("errhandler", errhandler).map(|out| out.set(handler.new_handle::<A>()))
    })
}

/// `MPI_File_call_errhandler`, which succeeds if the handler returns.
pub fn file_call_errhandler<A: Abi>(fh: A::File, errorcode: c_int) -> Result<()> {
    let mut handler = ErrorHandler::RETURN;
    with_handler::<A>(fh, |own| {
        handler.clone_from(own);
        Ok(())
    })?;
    let error = Error::with_code(errorcode, format_args!("the program raised errorcode {errorcode}"));
    handler.call::<A, _>(error, "MPI_File_call_errhandler", fh);
    Ok(())
}
