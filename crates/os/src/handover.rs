//! Hands a descriptor to the other ranks of a host.
//!
//! The socket is abstract, so no file is left behind. Anyone can connect to it, so the giver serves only
//! its own user, and the taker trusts only its own user.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use crate::BellAddress;

/// The end that has the descriptor.
pub struct Giver {
    listener: OwnedFd,
    address: BellAddress,
}

impl Giver {
    /// Starts listening. Takers that come before [`Giver::give`] wait.
    pub fn new() -> io::Result<Self> {
        let (listener, address) = BellAddress::bind(SocketType::STREAM, SocketFlags::empty())?;
        net::listen(&listener, i32::MAX)?;
        Ok(Self { listener, address })
    }

    /// What to pass to [`take`].
    pub fn address(&self) -> u64 {
        self.address.0
    }

    /// Gives `file` to `takers` processes, and returns when all have it.
    pub fn give(self, file: BorrowedFd, mut takers: usize) -> io::Result<()> {
        // The kernel limits descriptors in flight to the limit on open files, so takers confirm in batches.
        const BATCH: usize = 16;
        let mut unconfirmed = Vec::new();
        while takers > 0 {
            let stream = retry_on_intr(|| net::accept_with(&self.listener, SocketFlags::CLOEXEC))?;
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

/// Fetches the descriptor from the [`Giver`] at `address`.
pub fn take(address: u64) -> io::Result<OwnedFd> {
    let stream = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    retry_on_intr(|| net::connect(&stream, &BellAddress(address).name()))?;
    if !is_own_user(&stream)? {
        return Err(io::Error::other("the socket belongs to another user"));
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    retry_on_intr(|| {
        net::recvmsg(&stream, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or_else(|| io::Error::other("no descriptor arrived"))
}

fn is_own_user(stream: impl AsFd) -> io::Result<bool> {
    Ok(net::sockopt::socket_peercred(stream)?.uid == rustix::process::geteuid())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Mapping;

    #[test]
    fn every_taker_gets_the_file() {
        let giver = Giver::new().unwrap();
        let address = giver.address();
        let takers: Vec<_> = (0..40).map(|_| std::thread::spawn(move || take(address).unwrap())).collect();
        giver.give(Mapping::create_file(8192).unwrap().as_fd(), takers.len()).unwrap();
        for taker in takers {
            assert_eq!(Mapping::new(taker.join().unwrap()).unwrap().size(), 8192);
        }
    }
}
