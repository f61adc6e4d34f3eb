//! The state and the addresses of an adapter's ports.

use std::io;
use std::mem::zeroed;
use std::net::Ipv6Addr;

use crate::Device;
use crate::sys::{self, check};

/// How far a port is from carrying traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortState {
    /// It has no link.
    Down,
    /// It has a link, but no subnet manager has set it up.
    Unmanaged,
    /// It works.
    Active,
}

/// A port, as it was when it was asked.
#[derive(Clone, Copy, Debug)]
pub struct Port {
    /// Its number on its adapter.
    pub number: u8,
    /// Its state.
    pub state: PortState,
    /// Whether it is an Ethernet port, and not an InfiniBand one.
    pub is_ethernet: bool,
    /// Whether every packet needs a global route header.
    pub needs_gid: bool,
    /// Its InfiniBand address.
    pub lid: u16,
    /// The longest payload of a packet, in bytes.
    pub mtu: u16,
    /// The longest transfer of one work request.
    pub max_message: usize,
    /// In gigabits a second.
    pub speed: u16,
    gids: usize,
    partitions: u16,
}

/// What kind of packets an address belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GidKind {
    /// InfiniBand's. An iWARP adapter shows its hardware address as one.
    InfiniBand,
    /// RoCE in plain Ethernet frames, which no router forwards.
    RoceV1,
    /// RoCE in UDP.
    RoceV2,
}

/// An entry of a port's table of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gid {
    /// Its place in the table.
    pub index: u32,
    /// The address. RoCE maps an IPv4 address into it.
    pub address: Ipv6Addr,
    /// Its kind.
    pub kind: GidKind,
    /// The number of the network interface that it belongs to, or 0.
    pub interface: u32,
}

impl Device {
    /// Asks about a port.
    pub fn port(&self, number: u8) -> io::Result<Port> {
        // SAFETY: all zeros is a valid record, which the call fills in.
        let port = unsafe {
            let mut port: sys::ibv_port_attr = zeroed();
            check("ibv_query_port", (self.0.calls.ibv_query_port)(self.context(), number, &mut port))?;
            port
        };
        // Both are given as one bit of a mask. A speed past the mask's end shows as none.
        let pick = |table: &[u16], mask: u8| table.get(mask.trailing_zeros() as usize).copied().unwrap_or(1);
        let lane_speed = pick(&[2, 5, 10, 10, 14, 25, 50, 100, 200], port.active_speed);
        Ok(Port {
            number,
            state: match port.state {
                sys::IBV_PORT_ACTIVE => PortState::Active,
                sys::IBV_PORT_INIT | sys::IBV_PORT_ARMED => PortState::Unmanaged,
                _ => PortState::Down,
            },
            is_ethernet: u32::from(port.link_layer) == sys::IBV_LINK_LAYER_ETHERNET,
            needs_gid: u32::from(port.flags) & sys::IBV_QPF_GRH_REQUIRED != 0,
            lid: port.lid,
            mtu: 256 << port.active_mtu.saturating_sub(sys::IBV_MTU_256).min(4),
            max_message: port.max_msg_sz as usize,
            speed: lane_speed * pick(&[1, 4, 8, 12, 2], port.active_width),
            gids: port.gid_tbl_len as usize,
            partitions: port.pkey_tbl_len,
        })
    }

    /// The addresses of a port.
    pub fn gids(&self, port: &Port) -> io::Result<Vec<Gid>> {
        // The call gives those of all ports, and fails unless they fit.
        let tables = (1..=self.limits().ports).map(|number| Ok(self.port(number)?.gids));
        let mut entries = Vec::<sys::ibv_gid_entry>::with_capacity(tables.sum::<io::Result<_>>()?);
        let (room, size) = (entries.capacity(), size_of::<sys::ibv_gid_entry>());
        // SAFETY: the call fills in as many entries as it reports, and no more than there is room for.
        unsafe {
            let count =
                (self.0.calls._ibv_query_gid_table)(self.context(), entries.as_mut_ptr(), room, 0, size);
            check("ibv_query_gid_table", -count.min(0) as i32)?;
            entries.set_len(count as usize);
        }
        entries.retain(|entry| entry.port_num == u32::from(port.number));
        let gid = |entry: sys::ibv_gid_entry| Gid {
            index: entry.gid_index,
            address: entry.gid.0.into(),
            kind: match entry.gid_type {
                sys::IBV_GID_TYPE_ROCE_V1 => GidKind::RoceV1,
                sys::IBV_GID_TYPE_ROCE_V2 => GidKind::RoceV2,
                _ => GidKind::InfiniBand,
            },
            interface: entry.ndev_ifindex,
        };
        Ok(entries.into_iter().map(gid).collect())
    }

    /// The partition keys of a port, in the order of its table.
    pub fn partitions(&self, port: &Port) -> impl Iterator<Item = u16> {
        (0..port.partitions).map_while(|index| {
            let (query, mut key) = (self.0.calls.ibv_query_pkey, 0);
            // SAFETY: it fills in the key.
            let result = unsafe { query(self.context(), port.number, index.into(), &mut key) };
            (result == 0).then_some(u16::from_be(key))
        })
    }
}
