//! Carries what the user types to rank 0.
//!
//! Any other standard input goes to rank 0 as it is. A terminal cannot: the ranks are outside its session,
//! so they would take the shell's input while the job is in the background.

use std::io::{self, PipeWriter, Write};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::io::Errno;

use crate::wait;

/// Copies the terminal to `rank` until either ends.
pub fn relay(mut rank: PipeWriter) -> io::Result<()> {
    let mut typing = Poll::new()?;
    typing.registry().register(&mut SourceFd(&libc::STDIN_FILENO), Token(0), Interest::READABLE)?;
    let mut events = Events::with_capacity(1);
    let mut line = [0; 4096];
    loop {
        match rustix::io::read(rustix::stdio::stdin(), &mut line) {
            Ok(0) => return Ok(()),
            Ok(count) => rank.write_all(&line[..count])?,
            // The job is in the background. Nothing tells when that changes, so try again on new input.
            Err(Errno::IO | Errno::AGAIN | Errno::INTR) => wait::for_events(&mut typing, &mut events, None)?,
            Err(errno) => return Err(errno.into()),
        }
    }
}
