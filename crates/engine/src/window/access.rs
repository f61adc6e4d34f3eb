//! What a program asks of a window, and why that may be refused.

use std::fmt;
use std::ops::Range;

use candor_datatype::{Buffer, Op, Placement, Predefined};

use crate::{Error, Rank};

macro_rules! calls {
    ($($variant:ident $name:literal,)*) => {
        /// A call that accesses a window. A target that refuses an access says which it was.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Call {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Call {
            /// Every call, in the order of the discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The standard's name.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

calls! {
    Put "MPI_Put",
    Rput "MPI_Rput",
    Get "MPI_Get",
    Rget "MPI_Rget",
    Accumulate "MPI_Accumulate",
    Raccumulate "MPI_Raccumulate",
    GetAccumulate "MPI_Get_accumulate",
    RgetAccumulate "MPI_Rget_accumulate",
    FetchAndOp "MPI_Fetch_and_op",
    CompareAndSwap "MPI_Compare_and_swap",
}

impl Call {
    /// Whether it gives the program a request.
    #[inline]
    pub fn has_request(self) -> bool {
        matches!(self, Self::Rput | Self::Rget | Self::Raccumulate | Self::RgetAccumulate)
    }

    /// Whether it brings back what the target held.
    #[inline]
    pub fn fetches(self) -> bool {
        !matches!(self, Self::Put | Self::Rput | Self::Accumulate | Self::Raccumulate)
    }

    /// Whether each element is updated atomically.
    #[inline]
    pub fn is_atomic(self) -> bool {
        !matches!(self, Self::Put | Self::Rput | Self::Get | Self::Rget)
    }
}

/// What is done to the target's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Action {
    /// The call.
    pub call: Call,
    /// [`Op::Replace`] for a put or a swap, and [`Op::NoOp`] for a get. It applies to the element.
    pub op: Op,
    /// What is atomic; bytes for a put or a get.
    pub element: Predefined,
}

impl Action {
    /// How much data goes to the target in an access to `len` bytes.
    #[inline]
    pub(super) fn data_len(self, len: usize) -> usize {
        match (self.call, self.op) {
            (Call::CompareAndSwap, _) => 2 * len,
            (_, Op::NoOp) => 0,
            _ => len,
        }
    }
}

/// One access to a window.
pub struct Access {
    /// What is done.
    pub action: Action,
    /// Whose memory it is done to.
    pub target: Rank,
    /// Where the placement's base is, in the target's units.
    pub displacement: isize,
    /// The target's buffer.
    pub placement: Placement,
    /// How many of that buffer's bytes take part: whole elements, and at least one.
    pub len: usize,
    /// The `len` bytes of operands, or none for [`Op::NoOp`]. For a swap, the new value and then the expected one.
    pub data: Buffer,
    /// Where the `len` bytes go that the call fetches.
    pub result: Buffer,
}

/// An access to memory that is not in its target's window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outside {
    /// The call that made it.
    pub call: Call,
    /// Its target.
    pub target: Rank,
    /// The bytes that it spans, counted from the window's base.
    pub span: Range<isize>,
    /// The size of the target's window, unless that is dynamic.
    pub size: Option<usize>,
}

impl fmt::Display for Outside {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (target, first, last) = (self.target, self.span.start, self.span.end.saturating_sub(1));
        match self.size {
            Some(size) => {
                write!(
                    f,
                    "bytes {first} to {last} are outside the window of rank {target}, which has {size} bytes"
                )
            }
            None => write!(f, "addresses {first:#x} to {last:#x} are not all attached by rank {target}"),
        }
    }
}

/// Why a call on a window failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WindowError {
    /// The call does not suit the epochs that are open.
    #[error("{0}")]
    Sync(String),
    /// This access is out of range.
    #[error("{0}")]
    Outside(Outside),
    /// The target found an earlier access out of range.
    #[error("an earlier {call} failed: {0}", call = .0.call.name())]
    Refused(Outside),
    /// Memory can be attached only to a dynamic window.
    #[error("the window was not made by MPI_Win_create_dynamic")]
    NotDynamic,
    /// The memory overlaps this region.
    #[error("the memory overlaps the {len} bytes that are attached at {start:#x}", start = .0.start, len = .0.len())]
    Overlaps(Range<isize>),
    /// No region starts here.
    #[error("base is {0:#x}, where no attached memory starts")]
    NotAttached(isize),
    /// A table is full.
    #[error(transparent)]
    Engine(#[from] Error),
}
