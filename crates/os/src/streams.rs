//! The standard streams.

use std::os::fd::{AsRawFd, IntoRawFd};

use rustix::fs::{Mode, OFlags, open};

/// Opens `/dev/null` for each that is closed. Otherwise a socket or a file would take its number, and get what the program prints.
pub fn fill_closed() {
    while let Ok(file) = open("/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
        && file.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _stays_open = file.into_raw_fd();
    }
}
