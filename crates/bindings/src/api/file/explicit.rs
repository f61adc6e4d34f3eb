//! Reads and writes at explicit offsets.

use candor_io::Direction::{Read, Write};

use super::access::Manner::*;
use super::access::Place::At;
use super::access::{access, end};
use super::transfer::Memory;
use crate::api::prelude::*;

/// `MPI_File_read_at`.
pub unsafe fn file_read_at<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Read, At(offset), Memory::new(buf, count, datatype), Alone(status))
}

/// `MPI_File_iread_at`.
pub unsafe fn file_iread_at<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Read, At(offset), Memory::new(buf, count, datatype), AloneLater(request))
}

/// `MPI_File_read_at_all`.
pub unsafe fn file_read_at_all<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Read, At(offset), Memory::new(buf, count, datatype), Together(status))
}

/// `MPI_File_iread_at_all`.
pub unsafe fn file_iread_at_all<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Read, At(offset), Memory::new(buf, count, datatype), TogetherLater(request))
}

/// `MPI_File_read_at_all_begin`.
pub unsafe fn file_read_at_all_begin<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *mut c_void,
    count: C,
    datatype: A::Datatype,
) -> Result<()> {
    access::<A>(fh, Read, At(offset), Memory::new(buf, count, datatype), Split)
}

/// `MPI_File_read_at_all_end`.
pub unsafe fn file_read_at_all_end<A: Abi>(
    fh: A::File,
    _buf: *mut c_void,
    status: *mut A::Status,
) -> Result<()> {
    end::<A>(fh, Read, At(0), status)
}

/// `MPI_File_write_at`.
pub unsafe fn file_write_at<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Write, At(offset), Memory::new(buf, count, datatype), Alone(status))
}

/// `MPI_File_iwrite_at`.
pub unsafe fn file_iwrite_at<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Write, At(offset), Memory::new(buf, count, datatype), AloneLater(request))
}

/// `MPI_File_write_at_all`.
pub unsafe fn file_write_at_all<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    status: *mut A::Status,
) -> Result<()> {
    access::<A>(fh, Write, At(offset), Memory::new(buf, count, datatype), Together(status))
}

/// `MPI_File_iwrite_at_all`.
pub unsafe fn file_iwrite_at_all<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
    request: *mut A::Request,
) -> Result<()> {
    access::<A>(fh, Write, At(offset), Memory::new(buf, count, datatype), TogetherLater(request))
}

/// `MPI_File_write_at_all_begin`.
pub unsafe fn file_write_at_all_begin<A: Abi, C: Count>(
    fh: A::File,
    offset: i64,
    buf: *const c_void,
    count: C,
    datatype: A::Datatype,
) -> Result<()> {
    access::<A>(fh, Write, At(offset), Memory::new(buf, count, datatype), Split)
}

/// `MPI_File_write_at_all_end`.
pub unsafe fn file_write_at_all_end<A: Abi>(
    fh: A::File,
    _buf: *const c_void,
    status: *mut A::Status,
) -> Result<()> {
    end::<A>(fh, Write, At(0), status)
}
