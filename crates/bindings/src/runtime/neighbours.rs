//! Memory that some ranks of a host make and map together.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use candor_os::Mapping;
use candor_os::handover::{self, Meeting};
use candor_os::limits::explain;

use super::abort;
use crate::error::report;
use crate::{Class, Error, Result};

/// Maps `len` zero bytes that all `ranks` processes that pass the same random `token` share.
///
/// It returns when they have the memory, so all must be on their way here. No lock may be held.
pub(crate) fn map_together(token: u64, ranks: usize, len: usize, alignment: usize) -> Result<Mapping> {
    let no_memory = |cause: &dyn std::fmt::Display| {
        Error::new(
            Class::NoMem,
            format_args!("cannot map the {len} bytes that this host's ranks ask for: {cause}"),
        )
    };
    // A memory file escapes the kernel's check, and would only fail once it is touched.
    let system = rustix::system::sysinfo();
    let total = (system.totalram + system.totalswap) as usize * system.mem_unit as usize;
    if len > total {
        return Err(no_memory(&format_args!("the host has only {total}")));
    }
    let name = format!("candor-window-{token:016x}");
    let file = obtain(&name, ranks, len).unwrap_or_else(|error| {
        // The others are waiting for this rank outside MPI, and cannot be told.
        report(format_args!(
            "cannot share a window's memory with the other ranks of this host: {}",
            explain(&error)
        ));
        abort(1)
    });
    Mapping::aligned(file, alignment).map_err(|error| no_memory(&explain(&error)))
}

fn obtain(name: &str, ranks: usize, len: usize) -> io::Result<OwnedFd> {
    if ranks == 1 {
        return Mapping::create_file(len);
    }
    match handover::meet(name)? {
        Meeting::Given(file) => Ok(file),
        Meeting::First(giver) => {
            let file = Mapping::create_file(len)?;
            giver.give(file.as_fd(), ranks - 1)?;
            Ok(file)
        }
    }
}
