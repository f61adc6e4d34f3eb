//! Buffers that the program has attached for buffered sends.

use candor_engine::{Account, Key};

/// What a buffer is attached to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    Comm(Key),
    Session(Key),
    Process,
}

pub(crate) struct AttachedBuffer {
    pub address: usize,
    /// `MPI_BUFFER_AUTOMATIC` has none.
    pub size: Option<usize>,
    pub account: Account,
}
