//! The ABI that MPI 5.0 defines.

use std::ffi::{c_int, c_void};
use std::ptr::{without_provenance, without_provenance_mut};

use candor_datatype::{Op, Predefined};

use super::generated::standard as raw;
use super::numbered::Numbered;
use super::*;

/// The ABI of `libmpi_abi.so.1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standard {}

/// C sees a pointer, which leads nowhere.
type Pointer<P> = Numbered<Standard, P, isize>;

impl Abi for Standard {
    type Comm = Pointer<PredefinedComm>;
    type Datatype = Pointer<Predefined>;
    type Errhandler = Pointer<PredefinedErrhandler>;
    type File = Pointer<PredefinedFile>;
    type Group = Pointer<PredefinedGroup>;
    type Info = Pointer<PredefinedInfo>;
    type Message = Pointer<PredefinedMessage>;
    type Op = Pointer<Op>;
    type Request = Pointer<PredefinedRequest>;
    type Session = Pointer<PredefinedSession>;
    type Win = Pointer<PredefinedWin>;
    type Status = StandardStatus;

    const NAME: &str = "standard";
    const STANDARD_ABI_VERSION: (c_int, c_int) = (1, 0);

    const BOTTOM: *mut c_void = without_provenance_mut(raw::BOTTOM as usize);
    const IN_PLACE: *mut c_void = without_provenance_mut(raw::IN_PLACE as usize);
    const BUFFER_AUTOMATIC: *mut c_void = without_provenance_mut(raw::BUFFER_AUTOMATIC as usize);
    const STATUS_IGNORE: *mut StandardStatus = without_provenance_mut(raw::STATUS_IGNORE as usize);
    const STATUSES_IGNORE: *mut StandardStatus = without_provenance_mut(raw::STATUSES_IGNORE as usize);
    const DISPLACEMENT_CURRENT: i64 = raw::DISPLACEMENT_CURRENT as i64;
    const DUP_FN: Option<usize> = Some(1);

    #[inline]
    fn unweighted() -> *const c_int {
        without_provenance(10)
    }

    #[inline]
    fn weights_empty() -> *const c_int {
        without_provenance(11)
    }

    fn all_performance_handles() -> *mut c_void {
        without_provenance_mut(1)
    }
}

/// `MPI_Status`. It is aligned only as an `int` is.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct StandardStatus {
    source: c_int,
    tag: c_int,
    error: c_int,
    bytes: [u8; 8],
    cancelled: c_int,
    spare: [c_int; 2],
}

impl Status for StandardStatus {
    public_status_fields!();

    #[inline]
    fn bytes(&self) -> usize {
        usize::from_ne_bytes(self.bytes)
    }

    #[inline]
    fn cancelled(&self) -> bool {
        self.cancelled != 0
    }

    #[inline]
    fn set_outcome(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes, self.cancelled) = (bytes.to_ne_bytes(), cancelled.into());
    }
}
