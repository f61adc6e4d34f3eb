//! Hands a descriptor to the other ranks of a host.
//!
//! Whoever comes to a name first gives, and the others take, so none waits for a particular rank. The socket
//! is abstract, so no file is left behind. Anyone can connect to it, so the giver serves only its own user,
//! and a taker trusts only its own user.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Weak};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

/// Why takers would not find a giver: abstract names belong to a network namespace.
pub const ELSEWHERE: &str =
    "some are in another network namespace; the containers of one host's ranks must share their network";

/// What a process found at a name.
pub enum Meeting {
    /// Nobody, so it must make the file and give it out.
    First(Giver),
    /// The giver, who gave this.
    Given(OwnedFd),
}

/// Becomes the giver at `name`, or takes the descriptor from whoever is.
pub fn meet(name: &str) -> io::Result<Meeting> {
    let name = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
    loop {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        match net::bind(&socket, &name) {
            Ok(()) => {
                net::listen(&socket, i32::MAX)?;
                return Ok(Meeting::First(Giver { listener: socket.into() }));
            }
            Err(Errno::ADDRINUSE) => {}
            Err(error) => return Err(error.into()),
        }
        match retry_on_intr(|| net::connect(&socket, &name)) {
            Ok(()) => match take(&socket) {
                // The giver could not make the file. By trying too, this process learns why.
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
                taken => return taken.map(Meeting::Given),
            },
            // The giver is between `bind` and `listen`.
            Err(Errno::CONNREFUSED) => std::thread::yield_now(),
            Err(error) => return Err(error.into()),
        }
    }
}

/// The end that has the descriptor. Takers that come before [`Giver::give`] wait.
pub struct Giver {
    listener: Arc<OwnedFd>,
}

/// Ends a [`Giver`]'s wait for takers that cannot come.
pub struct Latch(Weak<OwnedFd>);

impl Latch {
    /// Says that every taker has been through [`meet`]. If some did not come here, [`Giver::give`] fails.
    pub fn close(self) {
        self.0.upgrade().map(|listener| net::shutdown(listener, net::Shutdown::Read));
    }
}

impl Giver {
    /// A latch for another thread.
    pub fn latch(&self) -> Latch {
        Latch(Arc::downgrade(&self.listener))
    }

    /// Gives `file` to `takers` processes, and returns when all have it.
    pub fn give(self, file: BorrowedFd, mut takers: usize) -> io::Result<()> {
        // The kernel limits descriptors in flight to the limit on open files, so takers confirm in batches.
        const BATCH: usize = 16;
        let mut unconfirmed = Vec::new();
        while takers > 0 {
            let stream = match retry_on_intr(|| net::accept_with(&self.listener, SocketFlags::CLOEXEC)) {
                Err(Errno::INVAL) => return Err(io::Error::other(ELSEWHERE)),
                stream => stream?,
            };
            if !is_own_user(&stream)? {
                continue;
            }
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            let files = [file];
            control.push(SendAncillaryMessage::ScmRights(&files));
            retry_on_intr(|| {
                net::sendmsg(&stream, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)
            })?;
            takers -= 1;
            unconfirmed.push(stream);
            if unconfirmed.len() == BATCH {
                for stream in unconfirmed.drain(..) {
                    retry_on_intr(|| net::recv(&stream, &mut [0], RecvFlags::empty()))?;
                }
            }
        }
        Ok(())
    }
}

fn take(stream: &OwnedFd) -> io::Result<OwnedFd> {
    if !is_own_user(stream)? {
        return Err(io::Error::other("the socket belongs to another user"));
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    retry_on_intr(|| {
        net::recvmsg(stream, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or_else(|| io::Error::other("no descriptor arrived"))
}

/// Whether the process at the other end of a Unix socket is this one's user.
pub fn is_own_user(stream: impl AsFd) -> io::Result<bool> {
    Ok(peer(stream)?.uid == rustix::process::geteuid().as_raw())
}

/// The process at the other end of a Unix socket. Its id is 0 if it is outside this one's PID namespace.
#[allow(unsafe_code, reason = "rustix's call cannot give an id of 0")]
pub fn peer(stream: impl AsFd) -> io::Result<libc::ucred> {
    let (mut peer, mut len) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as u32);
    let (socket, place) = (stream.as_fd().as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the kernel writes at most `len` bytes there.
    match unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut len) } {
        0 => Ok(peer),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Mapping;

    #[test]
    fn one_of_many_gives_and_all_get_its_file() {
        const PROCESSES: usize = 40;
        let name = format!("candor-test-{}", std::process::id());
        let join = || match meet(&name).unwrap() {
            Meeting::Given(file) => Some(Mapping::new(file).unwrap().size()),
            Meeting::First(giver) => {
                giver.give(Mapping::create_file(8192).unwrap().as_fd(), PROCESSES - 1).unwrap();
                None
            }
        };
        let sizes: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..PROCESSES).map(|_| scope.spawn(join)).collect();
            threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(sizes, [8192; PROCESSES - 1]);
    }
}
