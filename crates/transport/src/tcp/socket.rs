//! TCP sockets, with the options that the transport relies on. None of them blocks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};

use candor_settings::Ports;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::setup::{Reach, Timeout};

const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

/// The system's message for an error, without its number.
pub fn in_words(errno: Errno) -> String {
    let message = errno.to_string();
    let words = message.split(" (os error").next().unwrap_or_default().to_lowercase();
    if errno == Errno::MFILE { words + ", even with `ulimit -n` at its hard limit" } else { words }
}

/// A rank may need a descriptor for each peer, and the soft limit is often just 1024.
fn with_more_files(open: impl Fn() -> Result<OwnedFd, Errno>) -> Result<OwnedFd, Errno> {
    open().or_else(|errno| {
        if errno != Errno::MFILE {
            return Err(errno);
        }
        candor_os::limits::allow_most_files()?;
        open()
    })
}

fn new(address: IpAddr) -> Result<OwnedFd, Errno> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = with_more_files(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))?;
    // The sockets that a listener accepts inherit this.
    sockopt::set_tcp_nodelay(&socket, true)?;
    Ok(socket)
}

/// A listener on the first of `ports` that is free, and that port.
pub fn listen(reach: Reach, ports: Ports) -> io::Result<(OwnedFd, u16)> {
    let hosts: &[IpAddr] = match reach {
        Reach::Loopback => &[Ipv4Addr::LOCALHOST.into()],
        // The first serves both families, but a kernel may have no IPv6.
        Reach::Network => &[Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
    };
    for &host in hosts {
        match (ports.first..=ports.last).map(|port| bind((host, port).into())).find(|bound| !is_taken(bound))
        {
            Some(Err(Errno::AFNOSUPPORT)) => {}
            Some(bound) => return Ok(bound?),
            None => return Err(io::Error::other(format!("no port is free; CANDOR_TCP_PORTS is {ports}"))),
        }
    }
    Err(Errno::AFNOSUPPORT.into())
}

fn is_taken<T>(bound: &Result<T, Errno>) -> bool {
    matches!(bound, Err(Errno::ADDRINUSE))
}

fn bind(address: SocketAddr) -> Result<(OwnedFd, u16), Errno> {
    let socket = new(address.ip())?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    // The connections of the last job may still be lingering on a chosen port.
    sockopt::set_socket_reuseaddr(&socket, address.port() != 0)?;
    net::bind(&socket, &address)?;
    net::listen(&socket, i32::MAX)?;
    let port = SocketAddr::try_from(net::getsockname(&socket)?)?.port();
    Ok((socket, port))
}

/// The next call at `listener`. An error is this process's own, and never the caller's.
pub fn accept(listener: &OwnedFd) -> Result<Option<OwnedFd>, Errno> {
    match with_more_files(|| net::accept_with(listener, FLAGS)) {
        Err(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS)) => Err(errno),
        accepted => Ok(accepted.ok()),
    }
}

/// Starts to connect. If the other host is silent for one step of `timeout`, reading the socket fails.
pub fn connect(address: SocketAddr, timeout: Timeout) -> Result<OwnedFd, Errno> {
    let socket = new(address.ip())?;
    sockopt::set_tcp_user_timeout(&socket, timeout.step().as_millis() as u32)?;
    keep_alive(&socket, timeout)?;
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
        Err(errno) => Err(errno),
    }
}

/// Gives a socket on which a peer has answered all of `timeout` for the rest of its handshake.
pub fn be_patient(socket: &OwnedFd, timeout: Timeout) {
    // A TCP socket accepts any value.
    let _ = sockopt::set_tcp_user_timeout(socket, timeout.0.as_millis() as u32);
}

/// Readies a socket for packets.
///
/// The kernel's own time limit goes, since it would also end a connection whose reader is only stopped.
pub fn settle(socket: &OwnedFd, timeout: Timeout) -> Result<(), Errno> {
    candor_os::net::bound_retransmission_pause(socket.as_fd(), timeout.step());
    sockopt::set_tcp_user_timeout(socket, 0)?;
    keep_alive(socket, timeout)
}

/// Has the kernel notice a lost host while there is nothing to send, which costs this process no wake-up.
fn keep_alive(socket: &OwnedFd, timeout: Timeout) -> Result<(), Errno> {
    sockopt::set_tcp_keepidle(socket, timeout.step())?;
    sockopt::set_tcp_keepintvl(socket, timeout.step())?;
    sockopt::set_tcp_keepcnt(socket, timeout.0.div_duration_f32(timeout.step()).ceil() as u32)?;
    sockopt::set_socket_keepalive(socket, true)
}

/// The address that `socket` is connected to.
pub fn other_end(socket: &OwnedFd) -> Option<SocketAddr> {
    let address = SocketAddr::try_from(net::getpeername(socket).ok()??).ok()?;
    Some(SocketAddr::new(address.ip().to_canonical(), address.port()))
}
