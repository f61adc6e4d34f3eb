//! The integer types that differ between a call and its `_c` form.

use std::fmt::Display;

use crate::abi::Abi;
use crate::{Class, Error, Result};

/// `int`, `MPI_Count` or `MPI_Aint`.
pub trait Count: Copy + Ord + Display + Send + Sync + 'static {
    /// Whether this type is wider than `int`.
    const LARGE: bool = size_of::<Self>() > size_of::<i32>();

    /// The value, with its sign.
    fn wide(self) -> isize;

    /// `value`, if it fits.
    fn checked(value: isize) -> Option<Self>;

    /// The argument `name` as a number of things: `MPI_ERR_COUNT` if it is negative.
    #[inline(always)]
    fn count(self, name: &str) -> Result<usize> {
        self.non_negative(name, Class::Count)
    }

    /// The argument `name`, or an error of `class` if it is negative.
    #[inline(always)]
    fn non_negative(self, name: &str, class: Class) -> Result<usize> {
        usize::try_from(self.wide()).map_err(|_| negative(name, self.wide(), class))
    }

    /// `value` for the output `name`: `MPI_ERR_VALUE_TOO_LARGE` if it does not fit.
    #[inline]
    fn narrow(name: &str, value: impl TryInto<isize> + Copy + Display) -> Result<Self> {
        value.try_into().ok().and_then(Self::checked).ok_or_else(|| {
            Error::new(
                Class::ValueTooLarge,
                format_args!("{name} would be {value}, which its type cannot hold"),
            )
        })
    }

    /// `value`, or `MPI_UNDEFINED` if there is none or it does not fit.
    #[inline]
    fn or_undefined<A: Abi>(value: Option<impl TryInto<isize>>) -> Self {
        let value = value.and_then(|value| Self::checked(value.try_into().ok()?));
        value.or(Self::checked(A::UNDEFINED as isize)).expect("every count type holds an int")
    }
}

#[cold]
#[inline(never)]
fn negative(name: &str, value: isize, class: Class) -> Error {
    Error::new(class, format_args!("{name} is {value}, but must not be negative"))
}

macro_rules! counts {
    ($($count:ty),*) => {$(
        impl Count for $count {
            #[inline(always)]
            fn wide(self) -> isize {
                self as isize
            }

            #[inline(always)]
            fn checked(value: isize) -> Option<Self> {
                value.try_into().ok()
            }
        }
    )*};
}

counts!(i32, i64, isize);

const _: () = assert!(size_of::<isize>() == size_of::<i64>());
