//! Keeps strangers' datagrams out of an abstract socket, to which any user of the host may send.
#![allow(unsafe_code, reason = "rustix cannot attach a filter")]

use std::os::fd::{AsFd, AsRawFd};

use libc::{BPF_ABS, BPF_B, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, sock_filter, sock_fprog};

/// Has the kernel drop each later datagram that does not start with `password`, and wake nobody for it.
///
/// The kernel compiles the filter, so a socket gets one only once a stranger has been heard. If it refuses, the
/// reader goes on dropping such datagrams itself.
pub fn demand(socket: impl AsFd, password: &[u8]) {
    let rule = |code: u32, k: u32, jt| sock_filter { code: code as u16, jt, jf: 0, k };
    let check = |(place, &byte): (u32, &u8)| {
        let skip_if_equal = rule(BPF_JMP | BPF_JEQ | BPF_K, byte.into(), 1);
        [rule(BPF_LD | BPF_B | BPF_ABS, place, 0), skip_if_equal, rule(BPF_RET | BPF_K, 0, 0)]
    };
    let mut rules: Vec<_> = (0..).zip(password).flat_map(check).collect();
    rules.push(rule(BPF_RET | BPF_K, u32::MAX, 0));
    let filter = sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
    let (socket, len) = (socket.as_fd().as_raw_fd(), size_of_val(&filter) as u32);
    // SAFETY: the kernel only copies the filter and its rules.
    unsafe {
        libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, (&raw const filter).cast(), len)
    };
}
