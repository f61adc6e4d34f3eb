//! Arguments that C wants in another form. Those that are written back do so when they are dropped.

use std::slice;

use crate::import::File;
use crate::prelude::*;

/// Fortran passes everything by address.
pub type Argument = *mut c_void;

#[inline(always)]
pub unsafe fn read<T: Copy>(argument: Argument) -> T {
    *argument.cast()
}

/// `mpi_f08` may leave it out.
#[inline(always)]
pub fn set_ierror(ierror: Option<&mut c_int>, code: c_int) {
    if let Some(ierror) = ierror {
        *ierror = code;
    }
}

/// An array whose length may be wrong. The C call says so.
pub unsafe fn array<'a, T>(start: *mut T, length: c_int) -> &'a mut [T] {
    if length > 0 { slice::from_raw_parts_mut(start, length as usize) } else { &mut [] }
}

pub unsafe fn c_file(file: Argument) -> File {
    c::MPI_File_f2c::<true>(read(file))
}

/// A file handle that the call sets.
pub struct FileVariable(*mut c_int, File);

impl FileVariable {
    pub unsafe fn new(file: Argument) -> Self {
        Self(file.cast(), c_file(file))
    }

    pub fn pass(&mut self) -> *mut File {
        &mut self.1
    }
}

impl Drop for FileVariable {
    fn drop(&mut self) {
        // SAFETY: it is an argument of the call that is returning.
        unsafe { *self.0 = c::MPI_File_c2f::<true>(self.1) };
    }
}

/// Positions in an array of requests, which Fortran counts from 1.
pub struct Indices {
    indices: *mut c_int,
    count: *const c_int,
}

impl Indices {
    pub unsafe fn one(index: Argument) -> Self {
        *index.cast() = MPI_UNDEFINED;
        Self { indices: index.cast(), count: &1 }
    }

    pub unsafe fn some(indices: Argument, outcount: Argument) -> Self {
        *outcount.cast() = MPI_UNDEFINED;
        Self { indices: indices.cast(), count: outcount.cast() }
    }

    pub fn pass(&self) -> *mut c_int {
        self.indices
    }
}

impl Drop for Indices {
    fn drop(&mut self) {
        // SAFETY: the call has set that many, or has left the count undefined.
        let indices = unsafe { array(self.indices, *self.count) };
        indices.iter_mut().filter(|index| **index != MPI_UNDEFINED).for_each(|index| *index += 1);
    }
}

/// The address of a buffer that is detached.
pub struct Detached(*mut Argument, Argument);

impl Detached {
    pub fn new(pointer: Argument) -> Self {
        Self(pointer.cast(), null_mut())
    }

    /// Outside `mpi_f08` the argument is the buffer itself, and is left alone.
    pub fn unwanted(_buffer: Argument) -> Self {
        Self::new(null_mut())
    }

    pub fn pass(&mut self) -> *mut c_void {
        (&raw mut self.1).cast()
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        // SAFETY: it is null, or an argument of the call that is returning.
        if let Some(pointer) = unsafe { self.0.as_mut() } {
            *pointer = f08_attached(self.1);
        }
    }
}

/// A default integer that the call may set, where C has an `MPI_Aint`. It keeps the low bits.
pub struct Narrow(*mut c_int, Aint);

impl Narrow {
    pub unsafe fn new(integer: Argument) -> Self {
        Self(integer.cast(), read::<c_int>(integer) as Aint)
    }

    pub fn pass(&mut self) -> *mut Aint {
        &mut self.1
    }
}

impl Drop for Narrow {
    fn drop(&mut self) {
        // SAFETY: it is an argument of the call that is returning.
        unsafe { *self.0 = self.1 as c_int };
    }
}
