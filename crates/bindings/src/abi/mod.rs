//! What differs between ABIs: handles, constants, special addresses and the layout of a status.

#[rustfmt::skip]
mod generated;
mod handle;
pub mod mpich;
mod numbered;
mod standard;

use std::ffi::{c_int, c_void};

pub use generated::Constants;
pub use handle::*;
pub use mpich::Mpich;
pub use standard::Standard;

use candor_datatype::{Op, Predefined};

/// `MPI_Aint`.
pub type Aint = isize;

/// A binary interface to MPI.
pub trait Abi: Constants + Copy + Send + Sync + 'static {
    /// `MPI_Comm`.
    type Comm: Handle<Predefined = PredefinedComm>;
    /// `MPI_Datatype`.
    type Datatype: Handle<Predefined = Predefined>;
    /// `MPI_Errhandler`.
    type Errhandler: Handle<Predefined = PredefinedErrhandler>;
    /// `MPI_File`.
    type File: Handle<Predefined = PredefinedFile>;
    /// `MPI_Group`.
    type Group: Handle<Predefined = PredefinedGroup>;
    /// `MPI_Info`.
    type Info: Handle<Predefined = PredefinedInfo>;
    /// `MPI_Message`.
    type Message: Handle<Predefined = PredefinedMessage>;
    /// `MPI_Op`.
    type Op: Handle<Predefined = Op>;
    /// `MPI_Request`.
    type Request: Handle<Predefined = PredefinedRequest>;
    /// `MPI_Session`.
    type Session: Handle<Predefined = PredefinedSession>;
    /// `MPI_Win`.
    type Win: Handle<Predefined = PredefinedWin>;
    /// `MPI_Status`.
    type Status: Status;

    /// The ABI's name, for people.
    const NAME: &str;
    /// What `MPI_Abi_get_version` answers.
    const STANDARD_ABI_VERSION: (c_int, c_int);

    /// `MPI_BOTTOM`.
    const BOTTOM: *mut c_void;
    /// `MPI_IN_PLACE`.
    const IN_PLACE: *mut c_void;
    /// `MPI_BUFFER_AUTOMATIC`.
    const BUFFER_AUTOMATIC: *mut c_void;
    /// `MPI_STATUS_IGNORE`.
    const STATUS_IGNORE: *mut Self::Status;
    /// `MPI_STATUSES_IGNORE`.
    const STATUSES_IGNORE: *mut Self::Status;
    /// `MPI_DISPLACEMENT_CURRENT`.
    const DISPLACEMENT_CURRENT: i64;
    /// The address that stands for `MPI_*_DUP_FN`, if that is not a real function. Null callbacks are null.
    const DUP_FN: Option<usize>;

    /// `MPI_UNWEIGHTED`.
    fn unweighted() -> *const c_int;
    /// `MPI_WEIGHTS_EMPTY`.
    fn weights_empty() -> *const c_int;
    /// `MPI_T_PVAR_ALL_HANDLES`.
    fn all_performance_handles() -> *mut c_void;
}

/// The fields of an `MPI_Status`.
pub trait Status: Copy + Send + Sync + 'static {
    /// `MPI_SOURCE`.
    fn source(&self) -> c_int;
    /// `MPI_TAG`.
    fn tag(&self) -> c_int;
    /// `MPI_ERROR`.
    fn error(&self) -> c_int;
    /// How many bytes arrived, in 63 bits.
    fn bytes(&self) -> usize;
    /// Whether the operation was cancelled.
    fn cancelled(&self) -> bool;

    /// Sets `MPI_SOURCE`.
    fn set_source(&mut self, source: c_int);
    /// Sets `MPI_TAG`.
    fn set_tag(&mut self, tag: c_int);
    /// Sets `MPI_ERROR`.
    fn set_error(&mut self, code: c_int);
    /// Sets both private fields.
    fn set_outcome(&mut self, bytes: usize, cancelled: bool);

    /// Describes a message that was not cancelled. It leaves `MPI_ERROR` alone, as most calls must.
    #[inline(always)]
    fn set(&mut self, source: c_int, tag: c_int, bytes: usize) {
        self.set_source(source);
        self.set_tag(tag);
        self.set_outcome(bytes, false);
    }
}

/// The methods of [`Status`] for the fields `source`, `tag` and `error`.
macro_rules! public_status_fields {
    () => {
        public_status_fields!(source set_source, tag set_tag, error set_error);
    };
    ($($field:ident $setter:ident),+) => {$(
        #[inline]
        fn $field(&self) -> c_int {
            self.$field
        }

        #[inline]
        fn $setter(&mut self, value: c_int) {
            self.$field = value;
        }
    )+};
}
use public_status_fields;

/// `MPI_*_copy_attr_function`, for the handle `H`.
pub type CopyFunction<H> =
    Option<unsafe extern "C-unwind" fn(H, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int>;
/// `MPI_*_delete_attr_function`, for the handle `H`.
pub type DeleteFunction<H> = Option<unsafe extern "C-unwind" fn(H, c_int, *mut c_void, *mut c_void) -> c_int>;
/// `MPI_*_errhandler_function`, for the handle `H`.
pub type ErrhandlerFunction<H> = Option<unsafe extern "C-unwind" fn(*mut H, *mut c_int, ...)>;
/// `MPI_User_function` and its `_c` form, for the datatype handle `D` and the count `C`.
pub type UserFunction<D, C> = Option<unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut C, *mut D)>;
/// `MPI_Grequest_query_function`, for the status `S`.
pub type QueryFunction<S> = Option<unsafe extern "C-unwind" fn(*mut c_void, *mut S) -> c_int>;
/// `MPI_Grequest_free_function`.
pub type FreeFunction = Option<unsafe extern "C-unwind" fn(*mut c_void) -> c_int>;
/// `MPI_Grequest_cancel_function`.
pub type CancelFunction = Option<unsafe extern "C-unwind" fn(*mut c_void, c_int) -> c_int>;
/// `MPIX_User_function_x`, for the datatype handle `D`.
pub type UserClosure<D> = Option<unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, i64, D, *mut c_void)>;
/// `MPIX_*_errhandler_function_x`, for the handle `H`.
pub type ErrhandlerClosure<H> = Option<unsafe extern "C-unwind" fn(H, c_int, *mut c_void)>;
/// `MPIX_Destructor_function`.
pub type Destructor = Option<unsafe extern "C-unwind" fn(*mut c_void)>;
/// Calls a copy callback of another language, given it, the handle, the key, the extra state, whether the value is
/// an integer, the value, and places for the copy and the flag.
pub type CopyProxy = unsafe extern "C-unwind" fn(
    OpaqueFunction,
    c_int,
    c_int,
    *mut c_void,
    c_int,
    *mut c_void,
    *mut *mut c_void,
    *mut c_int,
) -> c_int;
/// Calls a delete callback of another language, given it, the handle, the key, whether the value is an integer,
/// the value and the extra state.
pub type DeleteProxy =
    unsafe extern "C-unwind" fn(OpaqueFunction, c_int, c_int, c_int, *mut c_void, *mut c_void) -> c_int;
/// `MPI_T_event_cb_function`.
pub type EventFunction = Option<unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, c_int, *mut c_void)>;
/// `MPI_T_event_free_cb_function`.
pub type EventFreeFunction = Option<unsafe extern "C-unwind" fn(*mut c_void, c_int, *mut c_void)>;
/// `MPI_T_event_dropped_cb_function`.
pub type DroppedFunction = Option<unsafe extern "C-unwind" fn(i64, *mut c_void, c_int, c_int, *mut c_void)>;
/// Any callback, with its type erased.
pub type OpaqueFunction = Option<unsafe extern "C-unwind" fn()>;
