//! The bytes that a link has taken from the engine and the kernel has not taken yet.

use std::io::IoSlice;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::{self, SendAncillaryBuffer, SendFlags};

use super::frame::{self, HEAD};
use crate::Header;

const PAGE: usize = 4096;
const MOST_SPARE: usize = 8;

/// Memory that no writer is using. An idle link holds none.
#[derive(Default)]
pub struct Spare(Vec<Vec<u8>>);

#[derive(Default)]
pub struct Writer {
    /// Never shortened, so that reusing it clears nothing.
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Writer {
    #[inline]
    pub fn unsent(&self) -> usize {
        self.end - self.start
    }

    /// Appends a packet, and gives the room for its payload.
    #[inline]
    pub fn push(&mut self, header: Header, len: usize, spare: &mut Spare) -> &mut [u8] {
        let (head, payload) = self.extend(HEAD + len, spare).split_at_mut(HEAD);
        head.copy_from_slice(&frame::encode(header, len));
        payload
    }

    #[inline]
    fn extend(&mut self, len: usize, spare: &mut Spare) -> &mut [u8] {
        if self.end + len > self.bytes.len() {
            self.make_room(len, spare);
        }
        self.end += len;
        &mut self.bytes[self.end - len..self.end]
    }

    fn make_room(&mut self, len: usize, spare: &mut Spare) {
        if self.bytes.is_empty() {
            self.bytes = spare.0.pop().unwrap_or_default();
        }
        self.bytes.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.unsent());
        self.bytes.resize(self.bytes.len().max((self.end + len).next_multiple_of(PAGE)), 0);
    }

    /// Writes what is unsent and then `tail`, in one call. What the kernel does not take of `tail` is copied.
    pub fn write(&mut self, socket: &OwnedFd, tail: [&[u8]; 2], spare: &mut Spare) -> Result<(), Errno> {
        let unsent = &self.bytes[self.start..self.end];
        let written = if tail == [[], []] {
            net::send(socket, unsent, SendFlags::NOSIGNAL)
        } else {
            let parts = [unsent, tail[0], tail[1]].map(IoSlice::new);
            net::sendmsg(socket, &parts, &mut SendAncillaryBuffer::default(), SendFlags::NOSIGNAL)
        };
        let mut left = written.unwrap_or(0);
        let mut taken_of = |len: usize| {
            let taken = left.min(len);
            left -= taken;
            taken
        };
        self.start += taken_of(unsent.len());
        for part in tail {
            let rest = &part[taken_of(part.len())..];
            self.extend(rest.len(), spare).copy_from_slice(rest);
        }
        if self.unsent() == 0 {
            let Self { bytes, .. } = std::mem::take(self);
            if !bytes.is_empty() && spare.0.len() < MOST_SPARE {
                spare.0.push(bytes);
            }
        }
        match written {
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) => Ok(()),
            Err(errno) => Err(errno),
        }
    }
}
