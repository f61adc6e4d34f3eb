//! The built-in reduction operations.
#![allow(unsafe_code, reason = "kernels work on raw user buffers")]

mod arithmetic;
mod elementwise;
mod table;

use crate::Predefined;

macro_rules! operations {
    ($($variant:ident $name:literal,)*) => {
        /// A built-in operation.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Op {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Op {
            /// Every operation, in the order of the discriminants.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The name in `mpi.h`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

operations! {
    Max "MPI_MAX",
    Min "MPI_MIN",
    Sum "MPI_SUM",
    Prod "MPI_PROD",
    Land "MPI_LAND",
    Band "MPI_BAND",
    Lor "MPI_LOR",
    Bor "MPI_BOR",
    Lxor "MPI_LXOR",
    Bxor "MPI_BXOR",
    Minloc "MPI_MINLOC",
    Maxloc "MPI_MAXLOC",
    Replace "MPI_REPLACE",
    NoOp "MPI_NO_OP",
}

/// Takes left, right, out and a size in bytes, under the contract of [`Kernel::apply`].
type Function = unsafe fn(*const u8, *const u8, *mut u8, usize);

/// One operation on one predefined type.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    function: Function,
    element_size: u32,
    op: Op,
}

impl Kernel {
    /// The kernel for `op` on `element`, if the operation applies to that type.
    #[inline]
    pub fn find(op: Op, element: Predefined) -> Option<Self> {
        let function = table::FUNCTIONS[element as usize][op as usize]?;
        Some(Self { function, element_size: element.size() as u32, op })
    }

    /// The operation that it applies.
    #[inline]
    pub fn op(&self) -> Op {
        self.op
    }

    /// The packed size of one element.
    #[inline]
    pub fn element_size(&self) -> usize {
        self.element_size as usize
    }

    /// Sets `out[i] = left[i] op right[i]` over `bytes` of packed elements, which need no alignment.
    /// `left` is MPI's `invec`: [`Op::Replace`] gives `left`, and [`Op::NoOp`] gives `right`.
    ///
    /// # Safety
    /// `bytes` must be a whole number of elements, readable at `left` and `right` and writable at `out`.
    /// `out` may equal either input, but must not otherwise overlap one.
    #[inline]
    pub unsafe fn apply(&self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
        debug_assert!(bytes.is_multiple_of(self.element_size()));
        // SAFETY: the function has this same contract.
        unsafe { (self.function)(left, right, out, bytes) }
    }
}
