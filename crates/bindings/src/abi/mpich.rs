//! The MPICH ABI, which MVAPICH and Intel MPI share.

use std::ffi::{c_int, c_void};
use std::ptr::without_provenance_mut;

use candor_datatype::{Op, Predefined};

use super::generated::mpich as raw;
use super::numbered::Numbered;
use super::*;

/// What `MPI_UNWEIGHTED` points to.
pub static UNWEIGHTED: c_int = 0;
/// What `MPI_WEIGHTS_EMPTY` points to.
pub static WEIGHTS_EMPTY: c_int = 0;
/// What `MPI_T_PVAR_ALL_HANDLES` points to.
pub static ALL_HANDLES: c_int = 0;

/// The ABI of `libmpi.so.12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpich {}

/// Every handle but `MPI_File`, which is as wide as a pointer.
type Int<P> = Numbered<Mpich, P, c_int>;

impl Abi for Mpich {
    type Comm = Int<PredefinedComm>;
    type Datatype = Int<Predefined>;
    type Errhandler = Int<PredefinedErrhandler>;
    type File = Numbered<Self, PredefinedFile, isize>;
    type Group = Int<PredefinedGroup>;
    type Info = Int<PredefinedInfo>;
    type Message = Int<PredefinedMessage>;
    type Op = Int<Op>;
    type Request = Int<PredefinedRequest>;
    type Session = Int<PredefinedSession>;
    type Win = Int<PredefinedWin>;
    type Status = MpichStatus;

    const NAME: &str = "MPICH";
    const STANDARD_ABI_VERSION: (c_int, c_int) = (-1, -1);

    const BOTTOM: *mut c_void = without_provenance_mut(raw::BOTTOM as usize);
    const IN_PLACE: *mut c_void = without_provenance_mut(raw::IN_PLACE as usize);
    const BUFFER_AUTOMATIC: *mut c_void = without_provenance_mut(raw::BUFFER_AUTOMATIC as usize);
    const STATUS_IGNORE: *mut MpichStatus = without_provenance_mut(raw::STATUS_IGNORE as usize);
    const STATUSES_IGNORE: *mut MpichStatus = without_provenance_mut(raw::STATUSES_IGNORE as usize);
    const DISPLACEMENT_CURRENT: i64 = raw::DISPLACEMENT_CURRENT as i64;
    const DUP_FN: Option<usize> = None;

    #[inline]
    fn unweighted() -> *const c_int {
        &UNWEIGHTED
    }

    #[inline]
    fn weights_empty() -> *const c_int {
        &WEIGHTS_EMPTY
    }

    fn all_performance_handles() -> *mut c_void {
        (&raw const ALL_HANDLES).cast_mut().cast()
    }
}

/// `MPI_Status`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct MpichStatus {
    bytes_low: u32,
    /// The upper 31 bits of the count, over a bit that says "cancelled".
    bytes_high: u32,
    source: c_int,
    tag: c_int,
    error: c_int,
}

impl MpichStatus {
    /// A status of all zeros.
    pub const ZERO: Self = Self { bytes_low: 0, bytes_high: 0, source: 0, tag: 0, error: 0 };
}

impl Status for MpichStatus {
    public_status_fields!();

    #[inline]
    fn bytes(&self) -> usize {
        (self.bytes_high as usize >> 1) << 32 | self.bytes_low as usize
    }

    #[inline]
    fn cancelled(&self) -> bool {
        self.bytes_high & 1 != 0
    }

    #[inline]
    fn set_outcome(&mut self, bytes: usize, cancelled: bool) {
        self.bytes_low = bytes as u32;
        self.bytes_high = ((bytes >> 32) as u32) << 1 | u32::from(cancelled);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_holds_63_bits_beside_the_cancelled_flag() {
        let mut status = MpichStatus::ZERO;
        for outcome in [(0, true), (1 << 32, false), (isize::MAX as usize, false), (5 << 40 | 7, true)] {
            status.set_outcome(outcome.0, outcome.1);
            assert_eq!((status.bytes(), status.cancelled()), outcome);
        }
    }
}
