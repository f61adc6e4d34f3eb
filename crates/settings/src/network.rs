//! The values of the settings that choose and shape the transports.

use std::fmt;

use crate::value::Form;

/// Which transports a job may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transports {
    /// Shared memory, within a host.
    pub shm: bool,
    /// TCP.
    pub tcp: bool,
    /// InfiniBand, RoCE and iWARP.
    pub verbs: bool,
}

pub struct TransportList;

impl Form for TransportList {
    type Value = Transports;

    fn parse(&self, text: &str) -> Option<Transports> {
        let mut chosen = Transports { shm: false, tcp: false, verbs: false };
        for word in text.split(',') {
            match &*word.trim().to_ascii_lowercase() {
                "shm" => chosen.shm = true,
                "tcp" => chosen.tcp = true,
                "verbs" => chosen.verbs = true,
                _ => return None,
            }
        }
        Some(chosen)
    }

    fn show(&self, Transports { shm, tcp, verbs }: Transports) -> String {
        [shm.then_some("shm"), tcp.then_some("tcp"), verbs.then_some("verbs")]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(",")
    }

    fn expected(&self) -> String {
        "a comma list out of shm, tcp, verbs".into()
    }
}

/// Which RDMA adapters a job uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adapters {
    /// The best that each pair of hosts has.
    Any,
    /// Only InfiniBand ports.
    InfiniBand,
    /// Only RoCE ports.
    Roce,
    /// Only iWARP ports.
    Iwarp,
}

/// Which registrations of memory are kept for later transfers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// Those of memory whose changes the kernel reports, and of Candor's own.
    Watch,
    /// All, with paging on demand. With an adapter that has none, only those of Candor's own memory.
    Paging,
    /// Only those of Candor's own memory.
    Own,
}

pub struct GidIndex;

impl Form for GidIndex {
    type Value = Option<usize>;

    fn parse(&self, text: &str) -> Option<Option<usize>> {
        if text.eq_ignore_ascii_case("auto") {
            Some(None)
        } else {
            text.parse::<u8>().ok().map(|index| Some(index.into()))
        }
    }

    fn show(&self, index: Option<usize>) -> String {
        index.map_or("auto".into(), |index| index.to_string())
    }

    fn expected(&self) -> String {
        "auto, or a number from 0 to 255".into()
    }
}

pub struct PartitionKey;

impl Form for PartitionKey {
    type Value = u16;

    fn parse(&self, text: &str) -> Option<u16> {
        match text.to_ascii_lowercase().strip_prefix("0x") {
            Some(digits) => u16::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        }
    }

    fn show(&self, key: u16) -> String {
        format!("{key:#x}")
    }

    fn expected(&self) -> String {
        "a number of 16 bits, such as 0x8001".into()
    }
}

/// A range of ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    /// The lowest.
    pub first: u16,
    /// The highest.
    pub last: u16,
}

impl Ports {
    /// Whichever port the kernel chooses.
    pub const ANY: Self = Self { first: 0, last: 0 };
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.first, self.last)
    }
}

pub struct PortRange;

impl Form for PortRange {
    type Value = Ports;

    fn parse(&self, text: &str) -> Option<Ports> {
        let (first, last) = text.split_once([':', '-'])?;
        let ports = Ports { first: first.trim().parse().ok()?, last: last.trim().parse().ok()? };
        (ports == Ports::ANY || (1..=ports.last).contains(&ports.first)).then_some(ports)
    }

    fn show(&self, ports: Ports) -> String {
        ports.to_string()
    }

    fn expected(&self) -> String {
        "a range such as 50000:50999, or 0:0 for any port".into()
    }
}
