//! Handles, in a form that no ABI shows through.

#![allow(unsafe_code, reason = "handles are read through the program's pointers")]

use std::ffi::c_int;
use std::fmt::Display;

use candor_datatype::{Op, Predefined};
use candor_engine::Key;

use crate::{Class, Error};

/// What a handle names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decoded<P> {
    /// The null handle.
    Null,
    /// An object that the standard names.
    Predefined(P),
    /// An object that the program made, and may since have freed.
    Object(Key),
    /// Not a handle of this kind.
    Invalid,
}

/// What an `MPI_Comm` names.
pub type DecodedComm = Decoded<PredefinedComm>;

/// A kind of handle, which the type of its predefined objects stands for.
pub trait Kind: Copy + Send + Sync + 'static {
    /// What people call an object of this kind.
    const NOUN: &str;
    /// The name of the null handle.
    const NULL_NAME: &str;
    /// The error class for a bad handle.
    const CLASS: Class;
}

/// A handle as the program holds it.
pub trait Handle: Copy + Eq + Send + Sync + 'static {
    /// The objects that the standard names.
    type Predefined: Kind;
    /// The null handle.
    const NULL: Self;

    /// What the handle names.
    fn decode(self) -> Decoded<Self::Predefined>;
    /// The handle of a predefined object.
    fn predefined(object: Self::Predefined) -> Self;
    /// The handle of an object that the program made.
    fn object(key: Key) -> Self;
    /// The handle as Fortran holds it.
    fn to_int(self) -> c_int;
    /// The inverse of [`Handle::to_int`].
    fn from_int(int: c_int) -> Self;

    /// The inverse of [`Handle::decode`]. `Invalid` becomes null.
    #[inline]
    fn encode(decoded: Decoded<Self::Predefined>) -> Self {
        match decoded {
            Decoded::Predefined(object) => Self::predefined(object),
            Decoded::Object(key) => Self::object(key),
            Decoded::Null | Decoded::Invalid => Self::NULL,
        }
    }

    /// The error for the argument `name`, which is null, freed, no handle, or predefined where that will not do.
    #[cold]
    #[inline(never)]
    fn invalid(self, name: impl Display) -> Error {
        let (int, noun) = (self.to_int(), Self::Predefined::NOUN);
        let problem = match self.decode() {
            Decoded::Null => Self::Predefined::NULL_NAME.into(),
            Decoded::Predefined(_) => format!("{int:#x}, a predefined {noun}, which this call does not take"),
            Decoded::Object(_) => format!("{int:#x}, but that {noun} was freed or never made"),
            Decoded::Invalid => format!("{int:#x}, which is no {noun}"),
        };
        Error::new(Self::Predefined::CLASS, format_args!("{name} is {problem}"))
    }

    /// The handle that `pointer` leads to, if it leads anywhere.
    ///
    /// # Safety
    /// `pointer` is null or valid.
    #[inline]
    unsafe fn read_or_null(pointer: *const Self) -> Self {
        // SAFETY: the caller's promise.
        unsafe { pointer.as_ref() }.copied().unwrap_or(Self::NULL)
    }
}

macro_rules! kinds {
    ($($kind:ident $({ $($(#[$doc:meta])* $object:ident),* })?: $noun:literal, $null:literal, $class:ident;)*) => {$(
        kinds!(@enum $kind $noun $({ $($(#[$doc])* $object),* })?);

        impl Kind for $kind {
            const NOUN: &str = $noun;
            const NULL_NAME: &str = $null;
            const CLASS: Class = Class::$class;
        }
    )*};
    (@enum $kind:ident $noun:literal $($objects:tt)?) => {$(
        #[doc = concat!("A predefined ", $noun, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind $objects
    )?};
}

kinds! {
    Predefined: "datatype", "MPI_DATATYPE_NULL", Type;
    Op: "operation", "MPI_OP_NULL", Op;
    PredefinedComm {
        /// `MPI_COMM_WORLD`.
        World,
        /// `MPI_COMM_SELF`.
        Myself
    }: "communicator", "MPI_COMM_NULL", Comm;
    PredefinedErrhandler {
        /// `MPI_ERRORS_ARE_FATAL`.
        Fatal,
        /// `MPI_ERRORS_ABORT`.
        Abort,
        /// `MPI_ERRORS_RETURN`.
        Return
    }: "error handler", "MPI_ERRHANDLER_NULL", Errhandler;
    PredefinedGroup {
        /// `MPI_GROUP_EMPTY`.
        Empty
    }: "group", "MPI_GROUP_NULL", Group;
    PredefinedInfo {
        /// `MPI_INFO_ENV`.
        Env
    }: "info object", "MPI_INFO_NULL", Info;
    PredefinedMessage {
        /// `MPI_MESSAGE_NO_PROC`.
        NoProc
    }: "message", "MPI_MESSAGE_NULL", Request;
    PredefinedRequest {
        /// Any send or collective that was complete as soon as it started, and so needs no object.
        Completed
    }: "request", "MPI_REQUEST_NULL", Request;
    PredefinedFile {}: "file", "MPI_FILE_NULL", File;
    PredefinedSession {}: "session", "MPI_SESSION_NULL", Session;
    PredefinedWin {}: "window", "MPI_WIN_NULL", Win;
}
