//! Merges the output of many ranks without mixing their lines.
//!
//! Whole lines go out at once. The start of a line is held for its end, but not for ever: it may be a prompt,
//! or too long to hold. Once it has gone out, other ranks wait a little for its end, and then start a new line.

use std::io::{self, PipeReader};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;

use super::Ending;
use crate::wait;

/// How long the start of a line is held.
const PROMPT: Duration = Duration::from_millis(50);
/// How long from its start a line keeps other ranks waiting, unless it is still growing fast.
const PATIENCE: Duration = Duration::from_secs(1);
/// How much of a line is held.
const MOST_HELD: usize = 64 << 10;
/// What a pipe holds, and so the most that one read gives.
const CHUNK: usize = 64 << 10;
/// C's stdio writes to a pipe in blocks of this size, wherever they cut the line.
const BLOCK: usize = 4096;
const CONTROL: u64 = u64::MAX;

pub type Sink = Box<dyn AsFd + Send>;

/// Who writes a stream. Only one writer's streams may share a line.
#[derive(PartialEq)]
pub enum Writer {
    Rank(u32),
    /// A child agent, which has merged the output of its part of the tree.
    Child(usize),
    Launcher,
}

/// One stream of one writer.
pub struct Source {
    writer: Writer,
    /// What goes before each line.
    label: Option<Vec<u8>>,
    /// `None` after its end.
    pipe: Option<PipeReader>,
    held: Vec<u8>,
    /// When the unfinished line began, or last grew by a block.
    line_since: Option<Instant>,
    /// When `held` must go out.
    due: Option<Instant>,
}

impl Source {
    pub fn new(writer: Writer, label: Option<Vec<u8>>, pipe: PipeReader) -> Self {
        Self { writer, label, pipe: Some(pipe), held: Vec::new(), line_since: None, due: None }
    }

    /// Reads once, without waiting, and gives the number of bytes.
    fn read(&mut self) -> io::Result<usize> {
        let Some(pipe) = &self.pipe else { return Ok(0) };
        let mut chunk = [MaybeUninit::uninit(); CHUNK];
        let bytes = match rustix::io::read(pipe, &mut chunk) {
            Err(Errno::AGAIN) => return Ok(0),
            result => result?.0,
        };
        let now = Instant::now();
        if bytes.len() >= BLOCK || bytes.contains(&b'\n') {
            (self.line_since, self.due) = (None, None);
        }
        match bytes.last() {
            None => self.pipe = None,
            Some(b'\n') => {}
            Some(_) => {
                self.line_since.get_or_insert(now);
                // A full block is no prompt: the rest of its line is still in the rank's buffer.
                self.due = (!bytes.len().is_multiple_of(BLOCK)).then(|| self.due.unwrap_or(now + PROMPT));
            }
        }
        self.held.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    /// Reads once if anything comes by `deadline`, and gives the number of bytes.
    fn read_by(&mut self, deadline: Instant) -> io::Result<usize> {
        match &self.pipe {
            Some(pipe) if wait::for_input([pipe.as_fd()], Some(deadline))?.is_some() => self.read(),
            _ => Ok(0),
        }
    }

    /// The length of the whole lines that are held.
    fn whole_lines(&self) -> Option<usize> {
        self.held.iter().rposition(|&byte| byte == b'\n').map(|newline| newline + 1)
    }
}

pub struct Merger {
    sources: Vec<Source>,
    sink: Sink,
    /// The source whose unfinished line the sink ends with.
    open_line: Option<usize>,
    /// No source is due before this.
    next_due: Option<Instant>,
}

impl Merger {
    pub fn new(sources: Vec<Source>, sink: Sink) -> Self {
        Self { sources, sink, open_line: None, next_due: None }
    }

    /// Copies until `control` becomes readable, and then what is left. An error closes the pipes.
    pub fn run(mut self, control: BorrowedFd) -> io::Result<Ending> {
        // Level-triggered, unlike mio: one read for each ready pipe in turn keeps a chatty rank from starving the rest.
        let ready = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let pipes = self.sources.iter().filter_map(|source| source.pipe.as_ref().map(AsFd::as_fd));
        for (token, pipe) in (0..).zip(pipes).chain([(CONTROL, control)]) {
            rustix::io::ioctl_fionbio(pipe, true)?;
            epoll::add(&ready, pipe, EventData::new_u64(token), EventFlags::IN)?;
        }
        let mut events = Vec::with_capacity(64);
        loop {
            match epoll::wait(&ready, spare_capacity(&mut events), wait::timeout(self.next_due).as_ref()) {
                Err(Errno::INTR) => continue,
                result => result?,
            };
            for event in events.drain(..) {
                match event.data.u64() {
                    CONTROL => return self.drain(),
                    index => _ = self.copy(index as usize)?,
                }
            }
            self.write_overdue()?;
        }
    }

    /// Reads once from a source and writes what need not be held. Gives the number of bytes read.
    fn copy(&mut self, index: usize) -> io::Result<usize> {
        let count = self.sources[index].read()?;
        self.write_ready(index)?;
        Ok(count)
    }

    fn write_ready(&mut self, index: usize) -> io::Result<()> {
        let source = &self.sources[index];
        let continues_open_line = self.open_line == Some(index);
        let length = match source.whole_lines() {
            _ if source.pipe.is_none() => source.held.len(),
            Some(length) => length,
            None if continues_open_line || source.held.len() > MOST_HELD => source.held.len(),
            None => 0,
        };
        self.next_due = self.next_due.into_iter().chain(source.due).min();
        self.write_held(index, length)
    }

    fn write_overdue(&mut self) -> io::Result<()> {
        let now = Instant::now();
        if self.next_due.take_if(|due| *due <= now).is_none() {
            return Ok(());
        }
        let is_due = |source: &Source| source.due.is_some_and(|due| due <= now);
        for index in 0..self.sources.len() {
            // The end of the line may have come while the sink or another rank kept this thread waiting.
            if is_due(&self.sources[index]) {
                self.end_open_line(index)?;
                self.copy(index)?;
            }
            if is_due(&self.sources[index]) {
                self.sources[index].due = None;
                self.write_held(index, self.sources[index].held.len())?;
            }
        }
        self.next_due = self.sources.iter().filter_map(|source| source.due).min();
        Ok(())
    }

    /// Writes what the pipes hold, without waiting for a stranger that may have one open.
    fn drain(mut self) -> io::Result<Ending> {
        for index in 0..self.sources.len() {
            while self.copy(index)? > 0 {}
            self.sources[index].pipe = None;
            self.write_ready(index)?;
        }
        Ok(Ending { in_mid_line: self.open_line.is_some() })
    }

    fn write_held(&mut self, index: usize, length: usize) -> io::Result<()> {
        if length > 0 {
            self.end_open_line(index)?;
            let Source { held, label, .. } = &mut self.sources[index];
            let in_mid_line = self.open_line.is_some();
            self.open_line = (held[length - 1] != b'\n').then_some(index);
            let bytes = held.drain(..length);
            match label {
                Some(label) => write_all(self.sink.as_fd(), &labelled(bytes.as_slice(), label, in_mid_line))?,
                None => write_all(self.sink.as_fd(), bytes.as_slice())?,
            }
        }
        Ok(())
    }

    /// Makes way for source `next`, if another rank's line is open.
    fn end_open_line(&mut self, next: usize) -> io::Result<()> {
        while let Some(owner) =
            self.open_line.filter(|&owner| self.sources[owner].writer != self.sources[next].writer)
        {
            let source = &mut self.sources[owner];
            let deadline = source.line_since.map_or_else(Instant::now, |since| since + PATIENCE);
            if source.read_by(deadline)? > 0 {
                self.write_ready(owner)?;
            } else {
                self.open_line = None;
                write_all(self.sink.as_fd(), b"\n")?;
            }
        }
        Ok(())
    }
}

fn labelled(bytes: &[u8], label: &[u8], in_mid_line: bool) -> Vec<u8> {
    let pieces: Vec<&[u8]> =
        bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| [label, line]).collect();
    pieces[usize::from(in_mid_line)..].concat()
}

/// Blocks even where another program has left the sink non-blocking.
fn write_all(sink: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(sink, bytes) {
            Err(Errno::AGAIN | Errno::INTR) => wait::for_room(sink)?,
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}
