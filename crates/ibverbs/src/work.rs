//! Work requests, and where they go.

use std::ffi::c_void;
use std::io;
use std::mem::zeroed;
use std::net::Ipv6Addr;
use std::ptr::null_mut;

use crate::sys::{self, Handle, Target};
use crate::{Device, Local, Remote};

/// The way from one of this host's ports to one of another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The port to leave by.
    pub port: u8,
    /// The other's InfiniBand address.
    pub lid: u16,
    /// The index of this port's address, and the other's address. RoCE always needs them.
    pub gids: Option<(u8, Ipv6Addr)>,
    /// InfiniBand's service level, or the priority of a VLAN.
    pub service_level: u8,
    /// The byte of the IP header that holds DSCP and ECN.
    pub traffic_class: u8,
}

impl Route {
    const HOPS: u8 = 64;

    pub(crate) fn attributes(&self) -> sys::ibv_ah_attr {
        let (sgid_index, gid) = self.gids.unwrap_or((0, Ipv6Addr::UNSPECIFIED));
        sys::ibv_ah_attr {
            grh: sys::ibv_global_route {
                dgid: sys::Gid(gid.octets()),
                flow_label: 0,
                sgid_index,
                hop_limit: Self::HOPS,
                traffic_class: self.traffic_class,
            },
            dlid: self.lid,
            sl: self.service_level,
            src_path_bits: 0,
            static_rate: 0,
            is_global: self.gids.is_some().into(),
            port_num: self.port,
        }
    }
}

/// A route that datagrams can take.
pub struct Destination {
    handle: Handle<c_void>,
    device: Device,
}

impl Destination {
    /// On Ethernet this waits until the neighbour's hardware address is known.
    pub fn new(device: &Device, route: &Route) -> io::Result<Self> {
        // SAFETY: the domain is alive.
        let made = unsafe { (device.0.calls.ibv_create_ah)(device.0.domain.get(), &mut route.attributes()) };
        Ok(Self { handle: Handle::new("ibv_create_ah", made)?, device: device.clone() })
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        // SAFETY: whoever posts a datagram keeps its destination until it has completed.
        unsafe { (self.device.0.calls.ibv_destroy_ah)(self.handle.get()) };
    }
}

/// What is done with the bytes of a work request.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// They go into the peer's next receive.
    Send,
    /// They go as a datagram.
    SendTo {
        /// The port that it goes to.
        destination: &'a Destination,
        /// The number of a queue pair there.
        pair: u32,
        /// The key that that queue pair demands.
        key: u32,
    },
    /// They go to this place.
    Write(Remote),
    /// They are filled from this place.
    Read(Remote),
    /// The number is added to the aligned word there. The bytes, which are 8, get its old value.
    FetchAdd(Remote, u64),
    /// An aligned word is replaced if it is as expected. The bytes, which are 8, get its old value.
    CompareSwap {
        /// The word.
        remote: Remote,
        /// What it must be.
        expected: u64,
        /// What it then becomes.
        new: u64,
    },
}

/// A request for a send queue.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    /// This process's bytes.
    pub local: Local,
    /// What is done with them.
    pub action: Action<'a>,
}

/// How a request is posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Manner {
    /// Whether it gives a completion when it succeeds. Only a completion frees places in the send queue.
    pub is_signalled: bool,
    /// Whether the bytes of a send or a write are copied at once, and so need no region.
    pub is_inline: bool,
}

impl Local {
    #[inline(always)]
    pub(crate) fn element(self) -> sys::ibv_sge {
        sys::ibv_sge { addr: self.address, length: self.len, lkey: self.key }
    }
}

impl Action<'_> {
    #[inline(always)]
    pub(crate) fn request(self, id: u64, element: &mut sys::ibv_sge, manner: Manner) -> sys::ibv_send_wr {
        let rdma = |Remote { address, key }| Target { rdma: sys::Rdma { remote_addr: address, rkey: key } };
        let atomic = |Remote { address, key }, compare_add, swap| Target {
            atomic: sys::Atomic { remote_addr: address, compare_add, swap, rkey: key },
        };
        let (opcode, wr) = match self {
            Self::Send => (sys::IBV_WR_SEND, rdma(Remote::default())),
            Self::SendTo { destination, pair, key } => {
                let ud = sys::Datagram { ah: destination.handle.get(), remote_qpn: pair, remote_qkey: key };
                (sys::IBV_WR_SEND, Target { ud })
            }
            Self::Write(remote) => (sys::IBV_WR_RDMA_WRITE, rdma(remote)),
            Self::Read(remote) => (sys::IBV_WR_RDMA_READ, rdma(remote)),
            Self::FetchAdd(remote, term) => (sys::IBV_WR_ATOMIC_FETCH_AND_ADD, atomic(remote, term, 0)),
            Self::CompareSwap { remote, expected, new } => {
                (sys::IBV_WR_ATOMIC_CMP_AND_SWP, atomic(remote, expected, new))
            }
        };
        sys::ibv_send_wr {
            wr_id: id,
            next: null_mut(),
            // To some adapters an element of length 0 means 2 GiB.
            num_sge: (element.length > 0).into(),
            sg_list: element,
            opcode,
            send_flags: (u32::from(manner.is_signalled) * sys::IBV_SEND_SIGNALED)
                | (u32::from(manner.is_inline) * sys::IBV_SEND_INLINE),
            wr,
            // SAFETY: all zeros is a valid request.
            ..unsafe { zeroed() }
        }
    }
}
