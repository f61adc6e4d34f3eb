//! Errors: what went wrong, its code, and the handler that hears of it.

mod class;
pub(crate) mod code;
mod handler;

use std::ffi::c_int;
use std::fmt::{self, Display};
use std::io::Write;

use candor_engine::Key;

pub use class::Class;
pub use handler::{ErrorHandler, raise};

use crate::abi::{Abi, DecodedComm};
use crate::runtime;

/// The result of a call. `Result<()>` fits one register.
pub type Result<T> = std::result::Result<T, Error>;

const _: () = assert!(size_of::<Result<()>>() == size_of::<usize>());

/// Why a call failed.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    cause: Cause,
    message: String,
    /// The object that failed, and its handler, since it may be gone by now.
    subject: Option<(Subject, ErrorHandler)>,
}

/// An object that has an error handler. A file or a session has no key while it is being opened.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the standard's four kinds")]
pub enum Subject {
    Comm(DecodedComm),
    Win(Key),
    File(Option<Key>),
    Session(Option<Key>),
}

#[derive(Clone, Debug)]
enum Cause {
    Class(Class),
    /// A code that came from the program, which gets it back unchanged.
    Code(c_int),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.cause, self.0.message)
    }
}

impl From<candor_engine::Error> for Error {
    #[cold]
    fn from(candor_engine::Error::TooMany(what): candor_engine::Error) -> Self {
        Self::too_many(what)
    }
}

impl Error {
    /// An error of `class`. The message names the argument and its value, but not the call.
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: impl Display) -> Self {
        Self(Box::new(Details { cause: Cause::Class(class), message: message.to_string(), subject: None }))
    }

    /// An error that keeps the program's own `code`.
    #[cold]
    pub fn with_code(code: c_int, message: impl Display) -> Self {
        Self(Box::new(Details { cause: Cause::Code(code), message: message.to_string(), subject: None }))
    }

    /// Passes on the failure, if any, of the callback that `what` describes.
    pub fn check_callback(what: &str, code: c_int) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(Self::with_code(code, format_args!("{what} returned {code}"))) }
    }

    /// The error for a full table. `what` is the plural of its objects.
    #[cold]
    pub fn too_many(what: &str) -> Self {
        Self::new(
            Class::NoMem,
            format_args!("the process has too many {what}: free those it no longer needs"),
        )
    }

    /// Sends the error to `handler`, which is that of `subject`, unless it already has somewhere to go.
    #[cold]
    #[must_use]
    pub fn on(mut self, subject: Subject, handler: ErrorHandler) -> Self {
        self.0.subject.get_or_insert((subject, handler));
        self
    }

    /// `MPI_ERR_IN_STATUS` for this failure of the request at `index`, with the same handler.
    #[cold]
    pub(crate) fn in_status(&self, index: usize) -> Self {
        let mut error =
            Self::new(Class::InStatus, format_args!("array_of_requests[{index}] failed: {}", self.0.message));
        error.0.subject.clone_from(&self.0.subject);
        error
    }

    /// Whether the library raised it with this class.
    pub(crate) fn is(&self, class: Class) -> bool {
        matches!(self.0.cause, Cause::Class(own) if own == class)
    }

    /// The class and the message, for another process that fails with this one.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let class = if let Cause::Class(class) = self.0.cause { class } else { Class::Other };
        [&[class as u8], self.0.message.as_bytes()].concat()
    }

    /// The inverse of [`Error::encode`].
    pub(crate) fn decode(bytes: &[u8]) -> Self {
        Self::new(Class::ALL[usize::from(bytes[0])], String::from_utf8_lossy(&bytes[1..]))
    }

    /// The code for this failure of `call`, such as `"MPI_Waitall"`. No handler runs.
    #[cold]
    pub fn into_code<A: Abi>(self, call: &str) -> c_int {
        match self.0.cause {
            Cause::Class(class) => code::remember::<A>(class, self.text::<A>(call)),
            Cause::Code(code) => code,
        }
    }

    /// What went wrong, without the call or the class.
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn class_number<A: Abi>(&self) -> c_int {
        match self.0.cause {
            Cause::Class(class) => A::class_number(class),
            Cause::Code(code) => code::class_of::<A>(code).unwrap_or(A::class_number(Class::Unknown)),
        }
    }

    fn text<A: Abi>(&self, call: &str) -> String {
        let detail = match self.0.cause {
            Cause::Class(class) => Some(class.name().into()),
            Cause::Code(code) => code::text::<A>(code).filter(|text| !text.is_empty()),
        };
        let detail = detail.map_or(String::new(), |text| format!(" ({})", String::from_utf8_lossy(&text)));
        format!("{call}: {}{detail}", self.0.message)
    }
}

/// Prints a report in one write, so that those of several ranks do not mix.
pub(crate) fn report(text: fmt::Arguments) {
    let rank = runtime::world_rank().map_or(String::new(), |rank| format!("rank {rank}: "));
    // With stderr closed, there is nobody to tell.
    let _ = std::io::stderr().write_all(format!("candor: {rank}{text}\n").as_bytes());
}

/// Returns an error: `bail!(Rank, "dest is {dest}, but ...")`.
macro_rules! bail {
    ($class:ident, $($message:tt)+) => {
        return Err($crate::Error::new($crate::Class::$class, format_args!($($message)+)))
    };
}

/// Returns an error unless a condition holds: `ensure!(dest < size, Rank, "dest is {dest}, but ...")`.
///
/// Formatting borrows what it names, which keeps those values in memory: a hot call uses a `#[cold]` function instead.
macro_rules! ensure {
    ($condition:expr, $class:ident, $($message:tt)+) => {
        if !$condition {
            $crate::bail!($class, $($message)+);
        }
    };
}

pub(crate) use {bail, ensure};
