//! The two ends of a stream that crosses a link: a [`Tap`] reads a pipe, and a [`Feed`] writes another.
//!
//! A tap sends no more than a window ahead of its feed. So a slow reader holds back the writer of that stream
//! alone, and the link is always free for control messages.

use std::io::{self, PipeReader, PipeWriter, Read};

use super::Outbox;
use crate::message::Flow;

const WINDOW: usize = 256 << 10;
/// What a pipe holds.
const CHUNK: usize = 64 << 10;

pub struct Tap {
    pipe: PipeReader,
    pub credit: usize,
}

impl Tap {
    pub fn new(pipe: PipeReader) -> Self {
        Self { pipe, credit: WINDOW }
    }

    /// The next thing to send, if there is any now. The tap is spent after [`Flow::End`].
    pub fn read(&mut self) -> Option<Flow> {
        if self.credit < CHUNK {
            return None;
        }
        let mut chunk = [0; CHUNK];
        match self.pipe.read(&mut chunk) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            Ok(0) | Err(_) => Some(Flow::End),
            Ok(count) => {
                self.credit -= count;
                Some(Flow::Data(chunk[..count].into()))
            }
        }
    }
}

pub struct Feed {
    pipe: PipeWriter,
    pending: Outbox,
    /// What has been written since the last credit.
    written: usize,
    has_ended: bool,
}

impl Feed {
    pub fn new(pipe: PipeWriter) -> Self {
        Self { pipe, pending: Outbox::default(), written: 0, has_ended: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.pending.bytes.extend_from_slice(bytes);
    }

    pub fn end(&mut self) {
        self.has_ended = true;
    }

    /// Writes what the pipe takes, and gives the answer for the tap. The feed is spent after [`Flow::Refused`].
    pub fn write(&mut self) -> Option<Flow> {
        match self.pending.flush(&self.pipe) {
            Ok(count) => self.written += count,
            Err(_) => {
                (self.pending, self.has_ended) = (Outbox::default(), true);
                return Some(Flow::Refused);
            }
        }
        (self.written >= CHUNK).then(|| Flow::Credit(std::mem::take(&mut self.written)))
    }

    pub fn is_empty(&self) -> bool {
        self.pending.bytes.is_empty()
    }

    pub fn is_spent(&self) -> bool {
        self.has_ended && self.is_empty()
    }
}
