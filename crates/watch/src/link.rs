//! One connection of a hub, which never blocks it.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use candor_diagnose::wire::Decoder;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

/// How much a stranger may send before it has said who it is.
const LONGEST_HELLO: usize = 64;
/// How much may wait for a reader that has stopped. It misses what comes after, as it would a survey anyway.
const LONGEST_BACKLOG: usize = 64 << 10;

/// Who is at the other end.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A process of this host and this user, which has not said hello.
    Neighbour,
    /// Anyone.
    Stranger,
    Rank(u32),
    Child,
    /// One of the addresses at which the parent may be.
    Candidate,
    Parent,
    /// The job's owner, and whether they still wait for a picture.
    Owner(bool),
}

pub struct Link {
    socket: OwnedFd,
    pub role: Role,
    pub input: Decoder,
    output: Vec<u8>,
}

impl Link {
    pub fn new(socket: OwnedFd, role: Role, registry: &Registry, token: usize) -> io::Result<Self> {
        registry.register(
            &mut SourceFd(&socket.as_raw_fd()),
            Token(token),
            Interest::READABLE | Interest::WRITABLE,
        )?;
        Ok(Self { socket, role, input: Decoder::default(), output: Vec::new() })
    }

    /// Reads once, and says whether there was anything. The end of the link is an error.
    pub fn read(&mut self) -> io::Result<bool> {
        let mut chunk = [0; 4096];
        if self.role == Role::Stranger && self.input.backlog() > LONGEST_HELLO {
            return Err(io::ErrorKind::InvalidData.into());
        }
        match recv(&self.socket, &mut chunk, RecvFlags::DONTWAIT) {
            Ok((0, _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok((len, _)) => {
                self.input.push(&chunk[..len]);
                Ok(true)
            }
            Err(Errno::AGAIN) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub fn send(&mut self, message: &[u8]) {
        if self.role == Role::Parent || self.output.len() < LONGEST_BACKLOG {
            self.output.extend_from_slice(message);
        }
        self.flush();
    }

    /// A write that fails shows in the next read.
    pub fn flush(&mut self) {
        while !self.output.is_empty()
            && let Ok(len) = send(&self.socket, &self.output, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)
        {
            self.output.drain(..len);
        }
    }
}
