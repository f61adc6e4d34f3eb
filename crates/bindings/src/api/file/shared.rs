//! The shared file pointer, and reads and writes at it.

use candor_datatype::Op;
use candor_engine::Routine;
use candor_io::Direction::{Read, Write};

use super::access::Manner::*;
use super::access::Place::{Ordered, Shared};
use super::access::{access, end};
use super::object::with_file;
use super::ranks::as_file_error;
use super::transfer::Memory;
use super::view::sought;
use crate::api::prelude::*;

/// `MPI_File_seek_shared`.
pub fn file_seek_shared<A: Abi>(fh: A::File, offset: i64, whence: c_int) -> Result<()> {
    with_file::<A>(fh, |file| {
        let (ranks, pointer) = (file.members.blocking::<A>(Routine::FileSeekShared)?, &file.shared_pointer);
        ranks.concur("offset", Ok((offset, ())))?;
        // Every rank's earlier accesses are over now, so all find the same position.
        let position = sought::<A>(file, offset, whence, || pointer.update::<A>(Op::NoOp, 0));
        let position = ranks.concur("whence", position.map(|position| (whence.into(), position)))?;
        ranks.on_first(|| pointer.update::<A>(Op::Replace, position).map_err(as_file_error)).map(drop)
    })
}

/// `MPI_File_get_position_shared`.
pub unsafe fn file_get_position_shared<A: Abi>(fh: A::File, offset: *mut i64) -> Result<()> {
    with_file::<A>(fh, |file| {
        arg::write("offset", offset, file.view().offset(file.shared_pointer.update::<A>(Op::NoOp, 0)?))
    })
}

/// `MPI_File_read_shared`.
pub unsafe fn file_read_shared<A: Abi, C: Count>(
    fh: A::File,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Read, Shared, Memory::new(buf, count, datatype), Alone(status))
}

/// `MPI_File_iread_shared`.
pub unsafe fn file_iread_shared<A: Abi, C: Count>(
    fh: A::File,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Read, Shared, Memory::new(buf, count, datatype), AloneLater(request))
}

/// `MPI_File_read_ordered`.
pub unsafe fn file_read_ordered<A: Abi, C: Count>(
    fh: A::File,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Read, Ordered, Memory::new(buf, count, datatype), Together(status))
}

/// `MPI_File_read_ordered_begin`.
pub unsafe fn file_read_ordered_begin<A: Abi, C: Count>(
    fh: A::File,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
) -> Result<()> {
    access::<A>(fh, Read, Ordered, Memory::new(buf, count, datatype), Split)
}

/// `MPI_File_read_ordered_end`.
pub unsafe fn file_read_ordered_end<A: Abi>(
    fh: A::File,
    _buf: *mut c_void,
    status: *mut A::Status,
) -> Result<()> {
    end::<A>(fh, Read, Ordered, status)
}

/// `MPI_File_write_shared`.
pub unsafe fn file_write_shared<A: Abi, C: Count>(
    fh: A::File,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Write, Shared, Memory::new(buf, count, datatype), Alone(status))
}

/// `MPI_File_iwrite_shared`.
pub unsafe fn file_iwrite_shared<A: Abi, C: Count>(
    fh: A::File,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Write, Shared, Memory::new(buf, count, datatype), AloneLater(request))
}

/// `MPI_File_write_ordered`.
pub unsafe fn file_write_ordered<A: Abi, C: Count>(
    fh: A::File,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Write, Ordered, Memory::new(buf, count, datatype), Together(status))
}

/// `MPI_File_write_ordered_begin`.
pub unsafe fn file_write_ordered_begin<A: Abi, C: Count>(
    fh: A::File,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
) -> Result<()> {
    access::<A>(fh, Write, Ordered, Memory::new(buf, count, datatype), Split)
}

/// `MPI_File_write_ordered_end`.
pub unsafe fn file_write_ordered_end<A: Abi>(
    fh: A::File,
    _buf: *const c_void,
    status: *mut A::Status,
) -> Result<()> {
    end::<A>(fh, Write, Ordered, status)
}
