//! What the kernel knows of the host's interfaces and of a TCP connection. Nothing here asks a resolver.
#![allow(unsafe_code, reason = "reads C's list of interfaces, and socket options that rustix lacks")]

use std::ffi::{CStr, c_int};
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

/// One address of an interface that is up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// Such as `eth0`.
    pub name: String,
    /// The address.
    pub address: IpAddr,
    /// How many of its leading bits name the network.
    pub prefix: u32,
}

impl Interface {
    /// In megabits a second, if the driver says.
    pub fn speed(&self) -> Option<u32> {
        std::fs::read_to_string(format!("/sys/class/net/{}/speed", self.name)).ok()?.trim().parse().ok()
    }
}

/// The addresses of every interface that is up and has a carrier.
pub fn interfaces() -> io::Result<Vec<Interface>> {
    let mut list = std::ptr::null_mut();
    // SAFETY: the list is read only between a successful `getifaddrs` and `freeifaddrs`.
    unsafe {
        if libc::getifaddrs(&mut list) != 0 {
            return Err(io::Error::last_os_error());
        }
        let found = std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref())
            .filter(|entry| entry.ifa_flags & libc::IFF_RUNNING as u32 != 0)
            .filter_map(|entry| {
                let prefix = match ip_address(entry.ifa_netmask)? {
                    IpAddr::V4(mask) => mask.to_bits().count_ones(),
                    IpAddr::V6(mask) => mask.to_bits().count_ones(),
                };
                let name = CStr::from_ptr(entry.ifa_name).to_string_lossy().into_owned();
                Some(Interface { name, address: ip_address(entry.ifa_addr)?, prefix })
            })
            .collect();
        libc::freeifaddrs(list);
        Ok(found)
    }
}

/// # Safety
/// `address` is null, or a socket address of the family that it states.
unsafe fn ip_address(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the caller's promise.
    unsafe {
        match c_int::from(address.as_ref()?.sa_family) {
            libc::AF_INET => {
                Some((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => Some((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into()),
            _ => None,
        }
    }
}

/// The name that the host gives itself.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// How far the kernel has got with what was written to a TCP socket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// How many bytes the other host has not acknowledged.
    pub unacknowledged: usize,
    /// How long that host has been silent, if it owes an answer. One that only has no room is not silent.
    pub silence: Option<Duration>,
}

/// Asks how the sending on `socket` goes.
pub fn delivery(socket: BorrowedFd) -> Delivery {
    // SAFETY: all zeros is a valid record, and each call writes no more than the room that it is given.
    let (info, queued) = unsafe {
        let (mut info, mut queued) = (std::mem::zeroed::<libc::tcp_info>(), 0 as c_int);
        let (fd, mut len) = (socket.as_raw_fd(), size_of_val(&info) as libc::socklen_t);
        libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut len);
        libc::ioctl(fd, libc::TIOCOUTQ, &mut queued);
        (info, queued)
    };
    // One unanswered probe may just have left.
    let is_owed = info.tcpi_retransmits > 0 || info.tcpi_probes > 1;
    let quiet = Duration::from_millis(info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv).into());
    Delivery { unacknowledged: queued as usize, silence: is_owed.then_some(quiet) }
}

/// Bounds the pause between retransmissions, so that a connection notices soon when a cut heals.
///
/// Kernels before 6.15 lack the option, and pause for up to two minutes.
pub fn bound_retransmission_pause(socket: BorrowedFd, pause: Duration) {
    const TCP_RTO_MAX_MS: c_int = 44;
    let value = pause.as_millis().clamp(1_000, 120_000) as c_int;
    let len = size_of_val(&value) as libc::socklen_t;
    // SAFETY: it reads `len` bytes of `value`.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            TCP_RTO_MAX_MS,
            (&raw const value).cast(),
            len,
        )
    };
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn loopback_is_listed_with_its_prefix() {
        let loopback = Interface { name: "lo".into(), address: Ipv4Addr::LOCALHOST.into(), prefix: 8 };
        assert!(interfaces().unwrap().contains(&loopback));
    }
}
