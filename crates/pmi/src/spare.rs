//! A spare socket to Candor's launcher, for a rank whose wrapper has closed `PMI_FD`, as Python's `subprocess` does.
//!
//! The rank makes a pair of sockets, and sends one to the agent's desk in a datagram. Anyone can send there, so
//! the datagram must have the key that only the ranks' environment has.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};

use candor_os::handover::{is_own_user, peer};
use rustix::io::retry_on_intr;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketAddrUnix,
};

use crate::Credentials;

/// Holds the desk's name and key, with a colon between them.
const VARIABLE: &str = "CANDOR_JOB_DESK";

/// Where an agent takes its ranks' spare sockets. It becomes readable when one has come.
pub struct Desk {
    socket: UnixDatagram,
    name: String,
    key: String,
}

impl Desk {
    /// A desk with a name of the kernel's choosing, which nobody can have taken first.
    pub fn new() -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
        let name =
            String::from_utf8_lossy(socket.local_addr()?.as_abstract_name().unwrap_or_default()).into();
        Ok(Self { socket, name, key: format!("{:x}", Credentials::random()?.identity()) })
    }

    /// The variable that leads ranks here, and its value.
    pub fn variable(&self) -> (&'static str, String) {
        (VARIABLE, format!("{}:{}", self.name, self.key))
    }

    /// The next rank that has sent a socket, and that socket.
    pub fn take(&self) -> Option<(u32, UnixStream)> {
        loop {
            let (mut text, mut space) = ([0; 64], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
            let (mut control, flags) =
                (RecvAncillaryBuffer::new(&mut space), RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC);
            let datagram = net::recvmsg(self, &mut [IoSliceMut::new(&mut text)], &mut control, flags).ok()?;
            if !text.starts_with(self.key.as_bytes()) {
                candor_os::password::demand(self, self.key.as_bytes());
            }
            let rank = str::from_utf8(&text[..datagram.bytes.min(text.len())]).ok();
            let rank = rank.and_then(|text| text.strip_prefix(&self.key)?.strip_prefix(' ')?.parse().ok());
            if let (Some(rank), Some(RecvAncillaryMessage::ScmRights(mut files))) =
                (rank, control.drain().next())
                && let Some(socket) = files.next().filter(|socket| is_own_user(socket).unwrap_or(false))
            {
                return Some((rank, socket.into()));
            }
        }
    }
}

impl AsFd for Desk {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// A spare socket for `rank`, if its launcher has a desk and `inherited` no longer leads to that launcher.
///
/// The agent closes it if the rank is in the middle of another program.
pub(crate) fn replace(inherited: Option<BorrowedFd>, rank: u32) -> Option<OwnedFd> {
    let desk = std::env::var(VARIABLE).ok().filter(|_| !inherited.is_some_and(leads_elsewhere))?;
    let (name, key) = desk.split_once(':')?;
    let (sender, (own, theirs)) = (UnixDatagram::unbound().ok()?, UnixStream::pair().ok()?);
    sender.connect_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()?;

    let (files, mut space) = ([theirs.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let (mut control, text) = (SendAncillaryBuffer::new(&mut space), format!("{key} {rank}"));
    control.push(SendAncillaryMessage::ScmRights(&files));
    retry_on_intr(|| {
        net::sendmsg(&sender, &[IoSlice::new(text.as_bytes())], &mut control, SendFlags::NOSIGNAL)
    })
    .ok()?;
    Some(own.into())
}

/// Whether it is a local socket that another process made and still holds. A closed number is soon used again.
fn leads_elsewhere(socket: BorrowedFd) -> bool {
    let is_inherited = |maker: libc::ucred| maker.uid != u32::MAX && maker.pid as u32 != std::process::id();
    peer(socket).is_ok_and(is_inherited)
        && !matches!(net::recv(socket, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT), Ok((0, _)))
}
