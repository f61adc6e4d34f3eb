//! A descriptor to sleep on, which any process of the host that knows its address can make readable.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

/// The length of the abstract names that the kernel chooses: see unix(7), "Autobind feature".
const NAME_LEN: usize = 5;
/// How many rings one wait silences, so that it ends however fast they come.
const MOST_RINGS: usize = 1024;

/// The name of an abstract Unix socket and a password, as a non-zero number that fits in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BellAddress(pub u64);

fn new_socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?)
}

impl BellAddress {
    /// Makes a socket with a name of the kernel's choosing, which nobody can have taken first.
    fn bind() -> io::Result<(OwnedFd, Self)> {
        let socket = new_socket()?;
        net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
        let name = SocketAddrUnix::try_from(net::getsockname(&socket)?)?;
        let mut bytes = RandomState::new().hash_one(()).to_le_bytes();
        bytes[..NAME_LEN].copy_from_slice(name.abstract_name().expect("autobind gives an abstract name"));
        Ok((socket, Self(u64::from_le_bytes(bytes))))
    }

    fn name(self) -> SocketAddrUnix {
        SocketAddrUnix::new_abstract_name(&self.0.to_le_bytes()[..NAME_LEN]).expect("the name is short")
    }

    /// Any user can list the names.
    fn password(self) -> [u8; 8 - NAME_LEN] {
        *self.0.to_le_bytes().last_chunk().expect("it is shorter")
    }
}

/// A datagram socket whose datagrams mean only "look again".
///
/// Unlike a futex it can be polled beside network sockets, and unlike an eventfd it costs the ringer no
/// descriptor for each peer.
pub struct Doorbell {
    socket: OwnedFd,
    address: BellAddress,
    companion: OnceLock<OwnedFd>,
}

impl Doorbell {
    /// A bell that has not been rung.
    pub fn new() -> io::Result<Self> {
        let (socket, address) = BellAddress::bind()?;
        Ok(Self { socket, address, companion: OnceLock::new() })
    }

    /// Makes later waits end whenever `file` is readable, too. A bell takes one such file.
    pub fn ring_for(&self, file: OwnedFd) {
        self.companion.set(file).expect("the bell has no other file");
    }

    /// Where others ring this bell.
    pub fn address(&self) -> BellAddress {
        self.address
    }

    /// Rings the bell at `address`. False means that the ring was lost, for want of a descriptor.
    pub fn ring(&self, address: BellAddress) -> bool {
        let send =
            |socket: &OwnedFd| net::sendto(socket, &address.password(), SendFlags::NOSIGNAL, &address.name());
        // Unanswered rings count against the socket that sent them, and a few hundred fill it. A new socket
        // is refused only by a bell that is full, and so is ringing already.
        send(&self.socket) != Err(Errno::AGAIN) || new_socket().map(|spare| send(&spare)).is_ok()
    }

    /// Sleeps until the bell has been rung, `limit` has passed or a signal arrives, and silences the bell.
    pub fn wait(&self, limit: Option<Duration>) {
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        let companion = self.companion.get();
        let mut files =
            [&self.socket, companion.unwrap_or(&self.socket)].map(|file| PollFd::new(file, PollFlags::IN));
        let watched = if companion.is_some() { 2 } else { 1 };
        if poll(&mut files[..watched], limit.as_ref()).is_ok() && !files[0].revents().is_empty() {
            self.silence();
        }
    }

    fn silence(&self) {
        let (password, mut is_stranger_heard) = (self.address.password(), false);
        for _ in 0..MOST_RINGS {
            let mut ring = password.map(|byte| !byte);
            let Ok(_) = net::recv(&self.socket, &mut ring, RecvFlags::empty()) else { return };
            if ring != password && !std::mem::replace(&mut is_stranger_heard, true) {
                crate::password::demand(&self.socket, &password);
            }
        }
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn unanswered_rings_do_not_silence_later_ones() {
        let ringer = Doorbell::new().unwrap();
        let sleepers: Vec<_> = (0..100).map(|_| Doorbell::new().unwrap()).collect();
        for sleeper in &sleepers {
            assert!((0..20).all(|_| ringer.ring(sleeper.address())));
            assert_eq!(poll(&mut [PollFd::new(sleeper, PollFlags::IN)], Some(&Timespec::default())), Ok(1));
        }
    }

    #[test]
    fn a_stranger_wakes_a_sleeper_only_once() {
        let (sleeper, ringer) = (Doorbell::new().unwrap(), Doorbell::new().unwrap());
        let is_woken_through = |address| {
            assert!(ringer.ring(address));
            let rung = poll(&mut [PollFd::new(&sleeper, PollFlags::IN)], Some(&Timespec::default()));
            sleeper.wait(Some(Duration::ZERO));
            rung == Ok(1)
        };
        let (right, wrong) = (sleeper.address(), BellAddress(sleeper.address().0 ^ 1 << 63));
        assert_eq!([wrong, wrong, right, wrong].map(is_woken_through), [true, false, true, false]);
    }

    #[test]
    fn rings_end_one_wait_and_not_the_next() {
        let (sleeper, ringer) = (Doorbell::new().unwrap(), Doorbell::new().unwrap());
        assert!(ringer.ring(sleeper.address()) && ringer.ring(sleeper.address()));
        let start = Instant::now();
        sleeper.wait(Some(Duration::from_secs(60)));
        assert!(start.elapsed() < Duration::from_secs(60));

        let (start, nap) = (Instant::now(), Duration::from_millis(20));
        sleeper.wait(Some(nap));
        assert!(start.elapsed() >= nap);
    }
}
