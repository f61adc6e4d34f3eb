//! Why a constructor refused its arguments.

use std::fmt;

/// An argument of a constructor, under its name in the MPI standard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    /// The name, such as `array_of_blocklengths`.
    pub name: &'static str,
    /// The position, if the argument is an array.
    pub index: Option<usize>,
    /// The value that was passed.
    pub value: i64,
}

/// A datatype that cannot be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A count, length or size is below zero.
    #[error("{0}, but must not be negative")]
    Negative(Argument),
    /// An argument lies outside the range that the others leave it.
    #[error("{argument}, but must be {}", describe_range(*.min, *.max))]
    OutOfRange {
        /// The argument at fault.
        argument: Argument,
        /// The least value allowed.
        min: i64,
        /// The greatest value allowed.
        max: i64,
    },
    /// The process grid of a distributed array does not hold exactly `size` processes.
    #[error("{0}, but must be the product of array_of_psizes")]
    GridMismatch(Argument),
    /// The size or a bound of the type exceeds a signed 64-bit integer.
    #[error("{0}, which takes the size or bounds of the datatype beyond 64 bits")]
    Overflow(Argument),
}

fn describe_range(min: i64, max: i64) -> String {
    match max {
        i64::MAX => format!("at least {min}"),
        _ if min == max => min.to_string(),
        _ => format!("between {min} and {max}"),
    }
}

impl Argument {
    pub(crate) fn new(name: &'static str, value: i64) -> Self {
        Self { name, index: None, value }
    }

    pub(crate) fn item(name: &'static str, index: usize, value: i64) -> Self {
        Self { name, index: Some(index), value }
    }

    pub(crate) fn count(self) -> Result<usize, Error> {
        usize::try_from(self.value).map_err(|_| Error::Negative(self))
    }

    pub(crate) fn within(self, min: i64, max: i64) -> Result<usize, Error> {
        if (min..=max).contains(&self.value) {
            self.count()
        } else {
            Err(Error::OutOfRange { argument: self, min, max })
        }
    }

    /// The value as a distance in bytes, given the bytes in its unit.
    pub(crate) fn bytes(self, unit: isize) -> Result<isize, Error> {
        (self.value as isize).checked_mul(unit).ok_or(Error::Overflow(self))
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index {
            Some(index) => write!(f, "{}[{index}] is {}", self.name, self.value),
            None => write!(f, "{} is {}", self.name, self.value),
        }
    }
}
