//! The individual file pointer, and reads and writes at it.

use candor_io::Direction::{Read, Write};

use super::access::Manner::*;
use super::access::Place::Individual;
use super::access::{access, end};
use super::object::with_file;
use super::transfer::Memory;
use super::view::sought;
use crate::api::prelude::*;

/// `MPI_File_seek`.
pub fn file_seek<A: Abi>(fh: A::File, offset: i64, whence: c_int) -> Result<()> {
    with_file::<A>(fh, |file| {
        let position = sought::<A>(file, offset, whence, || Ok(file.settings().position))?;
        file.settings().position = position;
        Ok(())
    })
}

/// `MPI_File_get_position`.
pub unsafe fn file_get_position<A: Abi>(fh: A::File, offset: *mut i64) -> Result<()> {
    with_file::<A>(fh, |file| {
        file.check_random::<A>()?;
        let settings = file.settings();
        arg::write("offset", offset, settings.view.offset(settings.position))
    })
}

/// `MPI_File_read`.
pub unsafe fn file_read<A: Abi, C: Count>(
    fh: A::File,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Read, Individual, Memory::new(buf, count, datatype), Alone(status))
}

/// `MPI_File_iread`.
pub unsafe fn file_iread<A: Abi, C: Count>(
    fh: A::File,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Read, Individual, Memory::new(buf, count, datatype), AloneLater(request))
}

/// `MPI_File_read_all`.
pub unsafe fn file_read_all<A: Abi, C: Count>(
    fh: A::File,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Read, Individual, Memory::new(buf, count, datatype), Together(status))
}

/// `MPI_File_iread_all`.
pub unsafe fn file_iread_all<A: Abi, C: Count>(
    fh: A::File,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Read, Individual, Memory::new(buf, count, datatype), TogetherLater(request))
}

/// `MPI_File_read_all_begin`.
pub unsafe fn file_read_all_begin<A: Abi, C: Count>(
    fh: A::File,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
) -> Result<()> {
    access::<A>(fh, Read, Individual, Memory::new(buf, count, datatype), Split)
}

/// `MPI_File_read_all_end`.
pub unsafe fn file_read_all_end<A: Abi>(
    fh: A::File,
    _buf: *mut c_void,
    status: *mut A::Status,
) -> Result<()> {
    end::<A>(fh, Read, Individual, status)
}

/// `MPI_File_write`.
pub unsafe fn file_write<A: Abi, C: Count>(
    fh: A::File,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Write, Individual, Memory::new(buf, count, datatype), Alone(status))
}

/// `MPI_File_iwrite`.
pub unsafe fn file_iwrite<A: Abi, C: Count>(
    fh: A::File,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Write, Individual, Memory::new(buf, count, datatype), AloneLater(request))
}

/// `MPI_File_write_all`.
pub unsafe fn file_write_all<A: Abi, C: Count>(
    fh: A::File,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Write, Individual, Memory::new(buf, count, datatype), Together(status))
}

/// `MPI_File_iwrite_all`.
pub unsafe fn file_iwrite_all<A: Abi, C: Count>(
    fh: A::File,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Write, Individual, Memory::new(buf, count, datatype), TogetherLater(request))
}

/// `MPI_File_write_all_begin`.
pub unsafe fn file_write_all_begin<A: Abi, C: Count>(
    fh: A::File,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
) -> Result<()> {
    access::<A>(fh, Write, Individual, Memory::new(buf, count, datatype), Split)
}

/// `MPI_File_write_all_end`.
pub unsafe fn file_write_all_end<A: Abi>(
    fh: A::File,
    _buf: *const c_void,
    status: *mut A::Status,
) -> Result<()> {
    end::<A>(fh, Write, Individual, status)
}
