//! Carries the ranks' output to files, to the launcher's own, or towards that.
//!
//! Each destination has a thread that writes to it and may block. A slow reader then holds back the ranks
//! through their pipes, and holds back nothing else: not the other stream, nor signals, nor PMI.

mod merge;
mod pattern;
mod routes;

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;

use merge::{Merger, Sink, Source};
pub use routes::{Routes, are_joined};

/// The pumps of an agent.
pub struct Pumps {
    /// It serves standard output too when both lead to one file, lest two pumps cut each other's lines.
    pub stderr: Option<Pump>,
    pub others: Vec<Pump>,
}

impl Pumps {
    /// Tells each to stop once it has written what its pipes now hold.
    pub fn finish(&self) -> io::Result<()> {
        self.stderr.iter().chain(&self.others).try_for_each(|pump| pump.control.shutdown(Shutdown::Write))
    }
}

/// A thread that merges pipes into one destination. Its descriptor becomes readable when it is done.
pub struct Pump {
    control: UnixStream,
    thread: JoinHandle<io::Result<Ending>>,
}

/// How a pump left its destination.
pub struct Ending {
    in_mid_line: bool,
}

impl Pump {
    fn start(sources: Vec<Source>, sink: Sink) -> io::Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        let thread =
            std::thread::Builder::new().spawn(move || Merger::new(sources, sink).run(theirs.as_fd()))?;
        Ok(Self { control, thread })
    }

    pub fn join(self) -> io::Result<Ending> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl AsFd for Pump {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }
}

impl Ending {
    /// Sees that the next thing on standard error starts a line.
    pub fn start_line(&self) {
        if self.in_mid_line {
            let _ = io::stderr().write_all(b"\n");
        }
    }
}
