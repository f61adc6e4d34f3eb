//! Which ranks of a communicator share a host. Regular placements by block take constant memory.

use std::ops::Range;

use candor_transport::Peer;
use rustc_hash::FxHashMap;

use super::{Blocks, Collective};
use crate::{Group, Rank};

/// An all-to-all goes through the leaders while all that comes to a host is at most this long.
const RELAYED: usize = 256 << 10;

/// Hosts are numbered in the order of their lowest ranks, which lead them.
pub(super) struct Hosts {
    /// The ranks, host by host.
    order: Group,
    /// Where each host starts in that order.
    starts: Group,
    leaders: Group,
    most_ranks: usize,
    own_host: u32,
    own_ranks: Group,
    own_place: Rank,
    /// Whether each host has a run of consecutive ranks.
    pub is_in_blocks: bool,
}

impl Hosts {
    /// Nothing if there is only one host, or none with several ranks.
    pub fn find(members: &Group, me: Rank, host_of: impl Fn(Peer) -> u32) -> Option<Self> {
        let first = host_of(members.peer(0));
        if members.peers().all(|peer| host_of(peer) == first) {
            return None;
        }
        let (mut numbers, mut hosts) = (FxHashMap::default(), Vec::<Vec<Rank>>::new());
        for (rank, peer) in (0..).zip(members.peers()) {
            let host = *numbers.entry(host_of(peer)).or_insert(hosts.len());
            hosts.resize_with(numbers.len(), Vec::new);
            hosts[host].push(rank);
        }
        let own_host = numbers[&host_of(members.peer(me))];
        let starts =
            hosts.iter().scan(0, |end, ranks| Some(std::mem::replace(end, *end + ranks.len() as u32)));
        (hosts.len() < members.size() as usize).then(|| Self {
            order: hosts.iter().flatten().copied().collect(),
            starts: starts.collect(),
            leaders: hosts.iter().map(|ranks| ranks[0]).collect(),
            most_ranks: hosts.iter().map(Vec::len).max().unwrap_or(0),
            own_host: own_host as u32,
            own_ranks: hosts[own_host].iter().copied().collect(),
            own_place: hosts[own_host].partition_point(|&rank| rank < me) as Rank,
            is_in_blocks: hosts.iter().flatten().is_sorted(),
        })
    }

    /// Whether `collective` runs within the hosts and among their leaders. The others go straight between ranks.
    pub fn suit(&self, collective: &Collective) -> bool {
        match collective {
            Collective::Barrier | Collective::Broadcast { .. } | Collective::Allgather { .. } => true,
            Collective::Alltoall { send, receive: receive @ Blocks::Even { .. } } => {
                send.as_ref().unwrap_or(receive).longest()
                    <= RELAYED / self.most_ranks / self.order.size() as usize
            }
            Collective::Reduce { reduction, .. }
            | Collective::Allreduce { reduction, .. }
            | Collective::ReduceScatter { reduction, .. } => self.is_in_blocks || reduction.is_built_in(),
            _ => false,
        }
    }

    pub fn count(&self) -> u32 {
        self.leaders.size()
    }

    pub fn own(&self) -> u32 {
        self.own_host
    }

    /// The ranks of this host, and this one's place among them.
    pub fn here(&self) -> (Group, Rank) {
        (self.own_ranks.clone(), self.own_place)
    }

    /// The leaders and this rank's place among them, if it is one.
    pub fn leaders(&self) -> Option<(Group, Rank)> {
        (self.own_place == 0).then(|| (self.leaders.clone(), self.own_host))
    }

    pub fn leader(&self, host: u32) -> Rank {
        self.leaders.peer(host)
    }

    /// Every rank, host by host.
    pub fn order(&self) -> impl Iterator<Item = Rank> {
        self.order.peers()
    }

    /// Where the ranks of `host` are in that order.
    pub fn span(&self, host: u32) -> Range<usize> {
        let end = if host + 1 < self.count() { self.starts.peer(host + 1) } else { self.order.size() };
        self.starts.peer(host) as usize..end as usize
    }

    /// The host of `rank`, and its place there.
    pub fn locate(&self, rank: Rank) -> (u32, Rank) {
        let position = self.order.rank_of(rank).expect("every rank has a host");
        let (mut host, mut beyond) = (0, self.count());
        while host + 1 < beyond {
            let middle = host.midpoint(beyond);
            *if self.starts.peer(middle) <= position { &mut host } else { &mut beyond } = middle;
        }
        (host, position - self.starts.peer(host))
    }
}
