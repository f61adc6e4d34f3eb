//! The standard's error classes.

macro_rules! classes {
    ($($class:ident $name:ident $meaning:literal)*) => {
        /// An error class. Its number depends on the ABI.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Class {
            $(#[doc = concat!("`", stringify!($name), "`: ", $meaning, ".")] $class,)*
        }

        impl Class {
            pub(crate) const ALL: &[Self] = &[$(Self::$class),*];

            /// The name in `mpi.h`.
            pub fn name(self) -> &'static str {
                [$(stringify!($name)),*][self as usize]
            }

            pub(crate) fn meaning(self) -> &'static str {
                [$($meaning),*][self as usize]
            }
        }
    };
}

classes! {
    Buffer MPI_ERR_BUFFER "invalid buffer"
    Count MPI_ERR_COUNT "invalid count"
    Type MPI_ERR_TYPE "invalid datatype"
    Tag MPI_ERR_TAG "invalid tag"
    Comm MPI_ERR_COMM "invalid communicator"
    Rank MPI_ERR_RANK "invalid rank"
    Root MPI_ERR_ROOT "invalid root"
    Group MPI_ERR_GROUP "invalid group"
    Op MPI_ERR_OP "invalid operation"
    Topology MPI_ERR_TOPOLOGY "invalid topology"
    Dims MPI_ERR_DIMS "invalid dimensions"
    Arg MPI_ERR_ARG "invalid argument"
    Unknown MPI_ERR_UNKNOWN "unknown error"
    Truncate MPI_ERR_TRUNCATE "message truncated"
    Other MPI_ERR_OTHER "error of no other class"
    Intern MPI_ERR_INTERN "internal error"
    InStatus MPI_ERR_IN_STATUS "the error is in a status"
    Pending MPI_ERR_PENDING "request still pending"
    Request MPI_ERR_REQUEST "invalid request"
    Access MPI_ERR_ACCESS "permission denied"
    Amode MPI_ERR_AMODE "invalid access mode"
    BadFile MPI_ERR_BAD_FILE "invalid file name"
    Conversion MPI_ERR_CONVERSION "data conversion failed"
    DupDatarep MPI_ERR_DUP_DATAREP "data representation already defined"
    FileExists MPI_ERR_FILE_EXISTS "file exists"
    FileInUse MPI_ERR_FILE_IN_USE "file in use"
    File MPI_ERR_FILE "invalid file"
    Info MPI_ERR_INFO "invalid info object"
    InfoKey MPI_ERR_INFO_KEY "invalid info key"
    InfoValue MPI_ERR_INFO_VALUE "invalid info value"
    InfoNokey MPI_ERR_INFO_NOKEY "no such info key"
    Io MPI_ERR_IO "input or output failed"
    Name MPI_ERR_NAME "no such service name"
    NoMem MPI_ERR_NO_MEM "out of memory"
    NotSame MPI_ERR_NOT_SAME "processes disagree on an argument"
    NoSpace MPI_ERR_NO_SPACE "no space left"
    NoSuchFile MPI_ERR_NO_SUCH_FILE "no such file"
    Port MPI_ERR_PORT "invalid port name"
    Quota MPI_ERR_QUOTA "quota exceeded"
    ReadOnly MPI_ERR_READ_ONLY "file is read-only"
    Service MPI_ERR_SERVICE "invalid service name"
    Spawn MPI_ERR_SPAWN "cannot start processes"
    UnsupportedDatarep MPI_ERR_UNSUPPORTED_DATAREP "unsupported data representation"
    UnsupportedOperation MPI_ERR_UNSUPPORTED_OPERATION "unsupported operation"
    Win MPI_ERR_WIN "invalid window"
    Base MPI_ERR_BASE "invalid base address"
    Locktype MPI_ERR_LOCKTYPE "invalid lock type"
    Keyval MPI_ERR_KEYVAL "invalid attribute key"
    RmaConflict MPI_ERR_RMA_CONFLICT "conflicting accesses to a window"
    RmaSync MPI_ERR_RMA_SYNC "wrong synchronisation of a window"
    Size MPI_ERR_SIZE "invalid size"
    Disp MPI_ERR_DISP "invalid displacement"
    Assert MPI_ERR_ASSERT "invalid assertion"
    RmaRange MPI_ERR_RMA_RANGE "access outside the window"
    RmaAttach MPI_ERR_RMA_ATTACH "cannot attach the memory"
    RmaShared MPI_ERR_RMA_SHARED "cannot share the memory"
    RmaFlavor MPI_ERR_RMA_FLAVOR "wrong kind of window"
    Session MPI_ERR_SESSION "invalid session"
    ProcAborted MPI_ERR_PROC_ABORTED "a process has aborted"
    ValueTooLarge MPI_ERR_VALUE_TOO_LARGE "value too large to store"
    Errhandler MPI_ERR_ERRHANDLER "invalid error handler"
    Abi MPI_ERR_ABI "invalid use of the ABI"
    ToolMemory MPI_T_ERR_MEMORY "out of memory"
    ToolNotInitialized MPI_T_ERR_NOT_INITIALIZED "tool interface not initialised"
    ToolCannotInit MPI_T_ERR_CANNOT_INIT "cannot initialise the tool interface"
    ToolInvalidIndex MPI_T_ERR_INVALID_INDEX "invalid index"
    ToolInvalidItem MPI_T_ERR_INVALID_ITEM "invalid item"
    ToolInvalidHandle MPI_T_ERR_INVALID_HANDLE "invalid handle"
    ToolOutOfHandles MPI_T_ERR_OUT_OF_HANDLES "no handle left"
    ToolOutOfSessions MPI_T_ERR_OUT_OF_SESSIONS "no session left"
    ToolInvalidSession MPI_T_ERR_INVALID_SESSION "invalid session"
    ToolCvarSetNotNow MPI_T_ERR_CVAR_SET_NOT_NOW "variable cannot be set now"
    ToolCvarSetNever MPI_T_ERR_CVAR_SET_NEVER "variable can never be set"
    ToolPvarNoStartstop MPI_T_ERR_PVAR_NO_STARTSTOP "variable cannot be started or stopped"
    ToolPvarNoWrite MPI_T_ERR_PVAR_NO_WRITE "variable cannot be written"
    ToolPvarNoAtomic MPI_T_ERR_PVAR_NO_ATOMIC "variable cannot be read and reset at once"
    ToolInvalidName MPI_T_ERR_INVALID_NAME "invalid name"
    ToolInvalid MPI_T_ERR_INVALID "invalid use of the tool interface"
    ToolNotSupported MPI_T_ERR_NOT_SUPPORTED "not supported"
    ToolNotAccessible MPI_T_ERR_NOT_ACCESSIBLE "not accessible now"
}
