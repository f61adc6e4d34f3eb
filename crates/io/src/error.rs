//! Why an operation on a file failed.

use std::fmt::Display;
use std::io;

/// The result of an operation on a file.
pub type Result<T> = std::result::Result<T, Error>;

/// An error class of the standard's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its class")]
pub enum Kind {
    Access,
    Arg,
    BadFile,
    FileExists,
    FileInUse,
    Io,
    NoMem,
    NoSpace,
    NoSuchFile,
    NotSame,
    Quota,
    ReadOnly,
}

impl Kind {
    const ALL: [Self; 12] = {
        use Kind::*;
        [
            Access, Arg, BadFile, FileExists, FileInUse, Io, NoMem, NoSpace, NoSuchFile, NotSame, Quota,
            ReadOnly,
        ]
    };
}

/// A failure, with a message that names its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Its class.
    pub kind: Kind,
    message: String,
}

impl Error {
    /// An error of `kind`.
    #[cold]
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// The system's refusal to do `what`.
    #[cold]
    pub(crate) fn cannot(what: impl Display, cause: io::Error) -> Self {
        let kind = match cause.raw_os_error().unwrap_or_default() {
            libc::EACCES | libc::EPERM => Kind::Access,
            libc::EISDIR | libc::ELOOP | libc::ENAMETOOLONG | libc::ENOTDIR => Kind::BadFile,
            libc::EEXIST => Kind::FileExists,
            libc::EBUSY | libc::ETXTBSY => Kind::FileInUse,
            libc::ENOMEM => Kind::NoMem,
            libc::ENOSPC => Kind::NoSpace,
            libc::ENOENT => Kind::NoSuchFile,
            libc::EDQUOT => Kind::Quota,
            libc::EROFS => Kind::ReadOnly,
            _ => Kind::Io,
        };
        Self::new(kind, format_args!("cannot {what}: {cause}"))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [&[self.kind as u8], self.message.as_bytes()].concat()
    }

    /// What `rank` encoded.
    pub(crate) fn decode(rank: usize, bytes: &[u8]) -> Self {
        let kind = Kind::ALL.into_iter().find(|&kind| kind as u8 == bytes[0]).unwrap_or(Kind::Io);
        Self::new(kind, format_args!("rank {rank} of the file: {}", String::from_utf8_lossy(&bytes[1..])))
    }
}
