//! PMI-1, the protocol in which a rank learns its place in a job and trades addresses with the others.
//!
//! The library is a [`Client`] of whichever launcher started it. Candor's own launcher answers with a
//! [`Server`], which does no I/O. Both use the one codec in `wire`.

mod client;
mod credentials;
mod environment;
mod layout;
mod server;
mod value;
mod wire;

pub use client::Client;
pub use credentials::Credentials;
pub use layout::Layout;
pub use server::{Event, Server, Stage, World};

/// Why a rank could not talk to its launcher, or the launcher to a rank.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The job was started by a launcher that offers no PMI-1 socket.
    #[error(
        "{variable}={value:?} shows a launcher that Candor cannot join, as it gave no PMI_FD; \
         start the program with Candor's mpiexec"
    )]
    ForeignLauncher {
        /// The environment variable that gave the launcher away.
        variable: &'static str,
        /// What it holds.
        value: String,
    },
    /// A variable that the launcher must set is missing or makes no sense.
    #[error("the launcher must set {variable} to {expected}, but it is {value:?}")]
    Environment {
        /// The variable.
        variable: &'static str,
        /// What it should hold.
        expected: &'static str,
        /// What it holds.
        value: String,
    },
    /// `PMI_FD` names something other than an open socket.
    #[error(
        "PMI_FD={0} is not an open socket: a wrapper closed it, or a rank started this program \
         (unset the PMI_ variables to run it alone)"
    )]
    NotASocket(i32),
    /// The launcher closed its end.
    #[error("the launcher has gone")]
    Closed,
    /// The socket failed.
    #[error("cannot reach the launcher: {0}")]
    Io(#[from] std::io::Error),
    /// A line that is not PMI-1, or not one that fits here.
    #[error("unexpected PMI message {0:?}")]
    Unexpected(String),
    /// The launcher answered with an error.
    #[error("the launcher refused {request:?}: {reply:?}")]
    Refused {
        /// The line that was sent.
        request: String,
        /// The line that came back.
        reply: String,
    },
    /// A key or value that the protocol cannot carry.
    #[error("PMI cannot carry {text:?}: it must be 1 to {limit} printable characters, with no space")]
    Unsendable {
        /// The key or value.
        text: String,
        /// The greatest length allowed.
        limit: usize,
    },
}
