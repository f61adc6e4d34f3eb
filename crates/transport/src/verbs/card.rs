//! What a process tells others of its adapters, and which ports of two processes belong together.

use std::cmp::Reverse;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::tcp::share_prefix;

/// What an address belongs to, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protocol {
    InfiniBand,
    RoceV2,
    RoceV1,
    Iwarp,
}

/// One of a port's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub protocol: Protocol,
    /// Its place in the port's table of GIDs.
    pub index: u8,
    pub ip: IpAddr,
    /// How many of its leading bits name the subnet.
    pub prefix: u8,
}

/// How two addresses stand to each other, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    Subnet,
    Routed,
    /// Nothing shows whether the two are on one link.
    LinkLocal,
}

impl Address {
    pub fn gid(&self) -> Ipv6Addr {
        match self.ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        }
    }

    pub fn is_link_local(&self) -> bool {
        self.protocol != Protocol::InfiniBand && self.gid().is_unicast_link_local()
    }

    fn distance(&self, other: &Self) -> Option<Distance> {
        let class = |address: &Self| (address.protocol, address.ip.is_ipv4(), address.is_link_local());
        if class(self) != class(other) {
            None
        } else if self.is_link_local() {
            Some(Distance::LinkLocal)
        } else if share_prefix(self.ip, other.ip, self.prefix.max(other.prefix).into()) {
            Some(Distance::Subnet)
        } else {
            matches!(self.protocol, Protocol::RoceV2 | Protocol::Iwarp).then_some(Distance::Routed)
        }
    }
}

/// A port that can carry traffic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outlet {
    /// Such as `mlx5_0:1`.
    pub name: String,
    /// Best first. There is at least one.
    pub addresses: Vec<Address>,
    /// Zero on Ethernet.
    pub lid: u16,
    pub needs_gid: bool,
    pub mtu: u16,
    pub speed: u16,
    /// How many reads a connection may have under way.
    pub reads: u8,
    /// How many messages a connection may send ahead of its credit.
    pub window: u16,
    /// The port at which rdma_cm listens, if connections are made through it.
    pub listener: Option<u16>,
    /// The number of the queue pair for datagrams, if there is one.
    pub datagrams: Option<u32>,
}

impl Outlet {
    /// The port's name, with `address`.
    pub fn at(&self, address: &Address) -> String {
        let (name, Address { index, ip, prefix, .. }) = (&self.name, address);
        match address.protocol {
            Protocol::InfiniBand => format!("{name} (InfiniBand, LID {}, GID {ip})", self.lid),
            Protocol::RoceV2 => format!("{name} (RoCE v2, GID {index}, {ip}/{prefix})"),
            Protocol::RoceV1 => format!("{name} (RoCE v1, GID {index}, {ip}/{prefix})"),
            Protocol::Iwarp => format!("{name} (iWARP, {ip}/{prefix})"),
        }
    }
}

impl fmt::Display for Outlet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.at(&self.addresses[0]))
    }
}

/// A process's ports, best first. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub(super) host: String,
    pub(super) outlets: Vec<Outlet>,
}

impl Card {
    /// The card as bytes.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, Vec::new()).expect("every card has a form")
    }

    /// Undoes [`Card::encode`].
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// One end of a [`Path`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    pub rail: usize,
    pub address: Address,
}

impl End {
    pub fn socket(&self, port: u16) -> SocketAddr {
        SocketAddr::new(self.address.ip, port)
    }
}

/// A port of this process and one of a peer that should reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    pub own: End,
    pub peer: End,
}

impl Path {
    /// This process's rail and the peer's.
    pub fn rails(&self) -> (usize, usize) {
        (self.own.rail, self.peer.rail)
    }
}

/// The paths between two ranks, which both find alike. The first is for their packets.
///
/// Only those as good as the best are used, since a slow rail would hold up every message that is striped.
/// Each further `choice` leaves out the pairs of ports of those before it.
pub fn paths(own: (u32, &[Outlet]), peer: (u32, &[Outlet]), choice: usize) -> Vec<Path> {
    if own.0 > peer.0 {
        let theirs = paths(peer, own, choice);
        return theirs.into_iter().map(|path| Path { own: path.peer, peer: path.own }).collect();
    }
    let mut failed = Vec::new();
    (0..choice).for_each(|_| failed.extend(best_paths(own.1, peer.1, &failed).iter().map(Path::rails)));
    let mut chosen = best_paths(own.1, peer.1, &failed);
    // Different pairs of ranks send their packets over different rails.
    let first = (own.0 + peer.0).checked_rem(chosen.len() as u32);
    chosen.rotate_left(first.unwrap_or(0) as usize);
    chosen
}

fn best_paths(own: &[Outlet], peer: &[Outlet], failed: &[(usize, usize)]) -> Vec<Path> {
    let ends = |outlets: &[Outlet]| {
        let of = |rail: usize| outlets[rail].addresses.iter().map(move |&address| End { rail, address });
        (0..outlets.len()).flat_map(of).collect::<Vec<_>>()
    };
    let quality = |path: &Path| {
        let (a, b) = (&own[path.own.rail], &peer[path.peer.rail]);
        let distance = path.own.address.distance(&path.peer.address)?;
        // A route may not exist, so it must be well worth trying.
        let speed = a.speed.min(b.speed) * if distance == Distance::Subnet { 2 } else { 1 };
        let protocol = path.own.address.protocol;
        let family = if protocol == Protocol::RoceV1 { Protocol::RoceV2 } else { protocol };
        let rank = (distance == Distance::LinkLocal, family, Reverse(speed), distance, protocol);
        (a.listener.is_some() == b.listener.is_some()).then_some(rank)
    };
    let mut all = Vec::new();
    for own in ends(own) {
        all.extend(ends(peer).into_iter().map(|peer| Path { own, peer }));
    }
    all.retain(|path| !failed.contains(&path.rails()));
    let best = all.iter().filter_map(quality).min();
    all.retain(|path| best.is_some() && quality(path) == best);
    // Separate fabrics often have the same subnet prefix, and then only the order of the ports tells them apart.
    all.sort_by_key(|path| {
        (own[path.own.rail].name != peer[path.peer.rail].name, path.own.rail != path.peer.rail)
    });
    let mut chosen = Vec::<Path>::new();
    for path in all {
        if chosen.iter().all(|taken| taken.own.rail != path.own.rail && taken.peer.rail != path.peer.rail) {
            chosen.push(path);
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::Protocol::*;
    use super::*;

    fn outlet(name: &str, speed: u16, addresses: &[(Protocol, &str)]) -> Outlet {
        let address = |(index, &(protocol, text)): (usize, &(Protocol, &str))| {
            let ip: IpAddr = text.parse().unwrap();
            Address { protocol, index: index as u8, ip, prefix: if ip.is_ipv4() { 24 } else { 64 } }
        };
        Outlet {
            name: name.into(),
            addresses: addresses.iter().enumerate().map(address).collect(),
            lid: 0,
            needs_gid: false,
            mtu: 1024,
            speed,
            reads: 1,
            window: 1,
            listener: None,
            datagrams: None,
        }
    }

    /// Each path as the rail and the index of the address at either end.
    fn between(a: &[Outlet], b: &[Outlet]) -> Vec<[(usize, u8); 2]> {
        let (there, back) = (paths((0, a), (2, b), 0), paths((2, b), (0, a), 0));
        assert!(
            there.iter().map(|path| (path.own, path.peer)).eq(back.iter().map(|path| (path.peer, path.own)))
        );
        there.iter().map(|path| [path.own, path.peer].map(|end| (end.rail, end.address.index))).collect()
    }

    #[test]
    fn roce_takes_version_2_on_a_shared_subnet_then_a_route_then_the_link() {
        let own = [(RoceV2, "fe80::1"), (RoceV2, "10.0.1.1"), (RoceV1, "10.0.2.1"), (RoceV2, "10.0.2.1")];
        let to = |addresses: &[_]| between(&[outlet("a", 100, &own)], &[outlet("a", 100, addresses)]);
        assert_eq!(
            to(&[(RoceV2, "fe80::2"), (RoceV1, "10.0.2.2"), (RoceV2, "10.0.2.2")]),
            [[(0, 3), (0, 2)]]
        );
        assert_eq!(to(&[(RoceV1, "10.0.2.2")]), [[(0, 2), (0, 0)]]);
        assert_eq!(to(&[(RoceV2, "fe80::2"), (RoceV2, "10.0.9.2")]), [[(0, 1), (0, 1)]]);
        assert_eq!(to(&[(RoceV2, "fd00::2"), (RoceV2, "fe80::2")]), [[(0, 0), (0, 1)]]);
        assert!(to(&[(RoceV1, "10.0.9.2"), (RoceV2, "fd00::2")]).is_empty());
    }

    #[test]
    fn rails_are_paired_by_subnet_and_slow_ones_are_left_out() {
        let roce = |name, speed, ip| outlet(name, speed, &[(RoceV2, ip)]);
        let own = [roce("a", 100, "10.0.1.1"), roce("b", 100, "10.0.2.1"), roce("c", 25, "10.0.3.1")];
        let peer = [roce("a", 100, "10.0.2.2"), roce("b", 100, "10.0.1.2"), roce("c", 25, "10.0.3.2")];
        assert_eq!(between(&own, &peer), [[(0, 0), (1, 0)], [(1, 0), (0, 0)]]);
        assert_eq!(between(&own, &peer[2..]), [[(2, 0), (0, 0)]]);
        assert_ne!(paths((0, &own), (1, &peer), 0)[0], paths((0, &own), (2, &peer), 0)[0]);
    }

    #[test]
    fn a_fast_routed_port_beats_a_slow_one_on_a_shared_subnet() {
        let host =
            |speed, fast, slow| [outlet("a", speed, &[(RoceV2, fast)]), outlet("b", 25, &[(RoceV2, slow)])];
        for (speed, rail) in [(400, 0), (40, 1)] {
            let (own, peer) = (host(speed, "10.1.1.1", "10.0.0.1"), host(speed, "10.1.2.1", "10.0.0.2"));
            assert_eq!(between(&own, &peer), [[(rail, 0); 2]]);
        }
    }

    #[test]
    fn hosts_that_differ_use_what_both_have() {
        let band = |name, gid| outlet(name, 200, &[(InfiniBand, gid)]);
        let own = [band("a", "fe80::1"), band("b", "fe80::2"), outlet("c", 100, &[(RoceV2, "10.0.1.1")])];
        assert_eq!(between(&own, &[band("b", "fe80::3")]), [[(1, 0), (0, 0)]]);
        assert_eq!(between(&own, &[outlet("x", 25, &[(RoceV2, "10.0.1.2")])]), [[(2, 0), (0, 0)]]);
        assert!(between(&own, &[band("a", "fec0::3"), outlet("x", 25, &[(Iwarp, "10.0.1.2")])]).is_empty());
    }

    #[test]
    fn mutants_that_are_cards_read_back_alike() {
        let outlets = vec![outlet("a", 100, &[(RoceV2, "10.0.1.1"), (RoceV1, "fe80::1")])];
        for bytes in candor_fuzz::mutants(&[Card { host: "node1".into(), outlets }.encode()]) {
            if let Some(card) = Card::decode(&bytes) {
                assert_eq!(Card::decode(&card.encode()), Some(card));
            }
        }
    }
}
