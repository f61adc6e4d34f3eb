//! MPI-IO. The engine is never locked during a system call on a file, or while a program's conversion runs.

mod access;
pub mod explicit;
pub mod individual;
mod layout;
mod object;
pub mod open;
pub mod properties;
mod ranks;
pub mod representation;
pub mod shared;
mod shared_pointer;
mod transfer;
pub mod view;

use candor_io::Kind;

use crate::{Class, Error};

impl From<candor_io::Error> for Error {
    fn from(error: candor_io::Error) -> Self {
        let class = match error.kind {
            Kind::Access => Class::Access,
            Kind::Arg => Class::Arg,
            Kind::BadFile => Class::BadFile,
            Kind::FileExists => Class::FileExists,
            Kind::FileInUse => Class::FileInUse,
            Kind::Io => Class::Io,
            Kind::NoMem => Class::NoMem,
            Kind::NoSpace => Class::NoSpace,
            Kind::NoSuchFile => Class::NoSuchFile,
            Kind::NotSame => Class::NotSame,
            Kind::Quota => Class::Quota,
            Kind::ReadOnly => Class::ReadOnly,
        };
        Self::new(class, error)
    }
}
