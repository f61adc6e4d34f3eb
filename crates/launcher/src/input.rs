//! Carries standard input towards rank 0, where that cannot simply inherit it.
//!
//! That is so when rank 0 is on another host, and when the input is a terminal: the ranks are outside its session,
//! so they would take the shell's input while the job is in the background.

use std::io::{self, PipeWriter, Write};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::io::Errno;

use crate::wait;

/// Copies standard input to `rank` until either ends.
pub fn relay(mut rank: PipeWriter) -> io::Result<()> {
    let mut typing = Poll::new()?;
    // A plain file cannot be watched, and never needs to be.
    let can_wait =
        typing.registry().register(&mut SourceFd(&libc::STDIN_FILENO), Token(0), Interest::READABLE).is_ok();
    let mut events = Events::with_capacity(1);
    let mut chunk = vec![0; 64 << 10];
    loop {
        match rustix::io::read(rustix::stdio::stdin(), &mut chunk) {
            Ok(0) => return Ok(()),
            Ok(count) => rank.write_all(&chunk[..count])?,
            // The job is in the background. Nothing tells when that changes, so try again on new input.
            Err(Errno::IO | Errno::AGAIN | Errno::INTR) if can_wait => {
                wait::for_events(&mut typing, &mut events, None)?
            }
            Err(errno) => return Err(errno.into()),
        }
    }
}
