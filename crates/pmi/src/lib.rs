//! PMI, through which a rank learns its place in a job and trades addresses with the others.
//!
//! The library is a [`Client`] of whichever launcher started it, in PMI-1, PMI-2 or PMIx. Candor's own launcher
//! answers the first two with a [`Server`], which does no I/O. Both use the one codec in `wire`.

mod client;
mod credentials;
mod environment;
mod layout;
mod server;
mod spare;
mod value;
mod wire;

pub use client::Client;
pub use credentials::Credentials;
pub use layout::Layout;
pub use server::{Event, Server, Stage, World};
pub use spare::Desk;

/// Why a rank could not talk to its launcher, or the launcher to a rank.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The job was started by a launcher that offers no kind of PMI.
    #[error(
        "{variable}={value:?} shows a launcher that Candor cannot join, as it offers neither PMI nor PMIx; \
         start the program with mpiexec, or with srun --mpi=pmi2 or --mpi=pmix"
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
    /// Nothing answers at `PMI_PORT`.
    #[error("cannot reach the launcher at PMI_PORT={0}: {1}")]
    Port(String, std::io::Error),
    /// The launcher speaks only PMIx, whose library cannot be loaded.
    #[error(
        "the launcher speaks PMIx, but its library cannot be loaded: {0}; add the folder of libpmix.so.2 to \
         LD_LIBRARY_PATH, or start the program with mpiexec or srun --mpi=pmi2"
    )]
    NoPmix(String),
    /// A call of the PMIx library failed.
    #[error("cannot work with the launcher through PMIx: {call} failed: {reason}")]
    Pmix {
        /// The call.
        call: &'static str,
        /// What the library says of it.
        reason: String,
    },
    /// A value was asked for that nobody has put.
    #[error("the launcher holds no {key:?} from rank {rank}")]
    Missing {
        /// Who should have put it.
        rank: u32,
        /// Its key.
        key: String,
    },
    /// The launcher closed its end.
    #[error("the launcher has gone")]
    Closed,
    /// The socket failed.
    #[error("cannot reach the launcher: {0}")]
    Io(#[from] std::io::Error),
    /// A message that is not PMI, or not one that fits here.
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
    #[error(
        "PMI cannot carry {text:?}: it must be 1 to {limit} printable characters, with no space or semicolon"
    )]
    Unsendable {
        /// The key or value.
        text: String,
        /// The greatest length allowed.
        limit: usize,
    },
}
