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
}

pub struct TransportList;

impl Form for TransportList {
    type Value = Transports;

    fn parse(&self, text: &str) -> Option<Transports> {
        let mut chosen = Transports { shm: false, tcp: false };
        for word in text.split(',') {
            match &*word.trim().to_ascii_lowercase() {
                "shm" => chosen.shm = true,
                "tcp" => chosen.tcp = true,
                _ => return None,
            }
        }
        Some(chosen)
    }

    fn show(&self, Transports { shm, tcp }: Transports) -> String {
        [shm.then_some("shm"), tcp.then_some("tcp")].into_iter().flatten().collect::<Vec<_>>().join(",")
    }

    fn expected(&self) -> String {
        "a comma list out of shm, tcp".into()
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
