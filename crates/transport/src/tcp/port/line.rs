//! A connected socket over which the leaders of two groups talk.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

/// Called before each short sleep of a wait, which its error ends.
pub type Meanwhile<'a> = &'a mut dyn FnMut() -> io::Result<()>;

const NAP: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
/// More than the addresses of millions of processes take.
const LONGEST_MESSAGE: usize = 1 << 30;

/// Sleeps until one of `sockets` is ready, or for a moment.
pub(super) fn nap(sockets: &mut [PollFd], meanwhile: Meanwhile) -> io::Result<()> {
    meanwhile()?;
    match poll(sockets, Some(&NAP)) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Adds what has arrived to `heard`, up to a length of `len`.
pub(super) fn listen(socket: BorrowedFd, heard: &mut Vec<u8>, len: usize) -> io::Result<()> {
    let mut piece = [0; 16 << 10];
    while heard.len() < len {
        let room = piece.len().min(len - heard.len());
        match recv(socket, &mut piece[..room], RecvFlags::DONTWAIT) {
            Ok((0, _)) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the other end hung up")),
            Ok((got, _)) => heard.extend(&piece[..got]),
            Err(Errno::AGAIN) => break,
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

/// A stream socket, which may be the program's: its flags are left alone, and no byte is read ahead.
pub struct Line<S>(pub S);

impl<S: AsFd> Line<S> {
    /// Sends a message while the other end sends one, and gives that.
    pub fn swap(&self, own: &[u8], meanwhile: Meanwhile) -> io::Result<Vec<u8>> {
        let len = self.swap_exactly(&own.len().to_le_bytes(), size_of::<usize>(), meanwhile)?;
        match usize::from_le_bytes(len.try_into().expect("that many were read")) {
            len @ ..=LONGEST_MESSAGE => self.swap_exactly(own, len, meanwhile),
            _ => Err(io::Error::new(ErrorKind::InvalidData, "the other end sent something else")),
        }
    }

    /// Reads while it writes, since both ends may have more to send than the sockets hold.
    pub(super) fn swap_exactly(
        &self,
        mut own: &[u8],
        len: usize,
        meanwhile: Meanwhile,
    ) -> io::Result<Vec<u8>> {
        let mut heard = Vec::new();
        loop {
            if !own.is_empty() {
                match send(&self.0, own, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                    Ok(sent) => own = &own[sent..],
                    Err(Errno::AGAIN) => {}
                    Err(errno) => return Err(errno.into()),
                }
            }
            listen(self.0.as_fd(), &mut heard, len)?;
            let mut wanted = PollFlags::empty();
            wanted.set(PollFlags::OUT, !own.is_empty());
            wanted.set(PollFlags::IN, heard.len() < len);
            if wanted.is_empty() {
                return Ok(heard);
            }
            nap(&mut [PollFd::new(&self.0, wanted)], meanwhile)?;
        }
    }
}
