//! How a link to a hub begins. Each host of a job has one hub, and the first has the judge.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::Depth;

/// Starts the name of each hub's socket.
pub const HUB_PREFIX: &str = "candor-hub-";

/// The abstract name of the socket of the hub on a host of a job.
pub fn hub_name(job: u64, host: u32) -> String {
    socket_name(HUB_PREFIX, job, host)
}

/// An abstract name for one of a job's sockets on a host. Any user can list and take such names, so one must not tell the next.
pub fn socket_name(prefix: &str, job: u64, host: u32) -> String {
    format!("{prefix}{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one((prefix, job, host)))
}

/// The first message to a hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Hello {
    /// [`Testimony`](crate::Testimony) follows from this rank, which takes [`Order`](crate::Order)s.
    Rank(u32),
    /// From the hub of another host, with the key of this one, which sends it back. Testimony follows, each
    /// with its rank.
    Hub([u8; 16]),
    /// The job's owner asks what job this is and, with a depth, for a picture of it.
    Owner(Option<Depth>),
}

/// How to reach a hub from another host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gate {
    /// Any may be wrong, or lead to another machine.
    pub addresses: Vec<SocketAddr>,
    /// It lets in nobody without this.
    pub key: [u8; 16],
}

/// What a hub knows of its job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charter {
    /// Tells the job from all others.
    pub job: u64,
    /// What it runs.
    pub command: String,
    /// How many ranks it has.
    pub size: u32,
    /// How many hosts.
    pub hosts: u32,
    /// Which of them this is. A launcher that has no ranks beside it counts as one past the last.
    pub host: u32,
    /// The ranks there.
    pub ranks: Vec<u32>,
}

/// What a hub that no launcher of Candor's has started reads from its standard input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commission {
    /// Its job.
    pub charter: Charter,
    /// Its own key, if its standard output is a listening socket for the hubs below it.
    pub key: Option<[u8; 16]>,
    /// The hub above it, unless it has the judge.
    pub parent: Option<Gate>,
}
