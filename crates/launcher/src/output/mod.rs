//! Carries the ranks' output to the launcher's own.
//!
//! Each destination has a thread that writes to it and may block. A slow reader then holds back the ranks
//! through their pipes, and holds back nothing else: not the other stream, nor signals, nor PMI.

mod merge;

use std::io::{self, PipeReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread::JoinHandle;

use merge::{Merger, Source};
use rustix::fs::fstat;
use rustix::stdio::{stderr, stdout};

/// The pumps of a job.
pub struct Output {
    pub stderr: Pump,
    /// `None` when both streams lead to one file. One pump serves both then, lest two cut each other's lines.
    pub stdout: Option<Pump>,
}

impl Output {
    /// Starts to copy from each rank's standard output and standard error.
    pub fn start(pipes: Vec<(PipeReader, PipeReader)>) -> io::Result<Self> {
        let sources = pipes
            .into_iter()
            .enumerate()
            .map(|(rank, (out, err))| (Source::new(rank, out), Source::new(rank, err)));
        let identity = |stream| fstat(stream).map(|file| (file.st_dev, file.st_ino));
        if identity(stdout())? == identity(stderr())? {
            let both = sources.flat_map(|(out, err)| [out, err]).collect();
            return Ok(Self { stderr: Pump::start(both, stdout())?, stdout: None });
        }
        let (out, err) = sources.unzip();
        Ok(Self { stderr: Pump::start(err, stderr())?, stdout: Some(Pump::start(out, stdout())?) })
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
    fn start(sources: Vec<Source>, sink: BorrowedFd<'static>) -> io::Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        let thread =
            std::thread::Builder::new().spawn(move || Merger::new(sources, sink).run(theirs.as_fd()))?;
        Ok(Self { control, thread })
    }

    /// Tells the pump to stop once it has written what the pipes now hold.
    pub fn finish(&self) -> io::Result<()> {
        self.control.shutdown(Shutdown::Write)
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
