//! Ordered sets of processes.

use std::sync::{Arc, OnceLock};

use candor_transport::Peer;
use rustc_hash::FxHashMap;

use crate::Rank;

/// Distinct peers, in rank order. Evenly spaced ones take constant memory, and a clone is cheap.
#[derive(Clone)]
pub struct Group {
    size: u32,
    first: Peer,
    /// Wraps, for peers that descend.
    stride: u32,
    /// Replaces `first` and `stride` when the peers are not evenly spaced.
    list: Option<Arc<List>>,
}

struct List {
    peers: Box<[Peer]>,
    ranks: OnceLock<FxHashMap<Peer, Rank>>,
}

impl Group {
    /// The `size` peers from `first` on.
    pub const fn range(first: Peer, size: u32) -> Self {
        Self { size, first, stride: 1, list: None }
    }

    /// How many members there are.
    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The member at `rank`, which must be less than the size.
    #[inline(always)]
    pub fn peer(&self, rank: Rank) -> Peer {
        match &self.list {
            None => self.first.wrapping_add(self.stride.wrapping_mul(rank)),
            Some(list) => list.peers[rank as usize],
        }
    }

    /// The members, in rank order.
    pub fn peers(&self) -> impl Iterator<Item = Peer> + Clone {
        (0..self.size).map(|rank| self.peer(rank))
    }

    /// The rank of `peer`, if it is a member.
    pub fn rank_of(&self, peer: Peer) -> Option<Rank> {
        if let Some(list) = &self.list {
            return list
                .ranks
                .get_or_init(|| list.peers.iter().copied().zip(0..).collect())
                .get(&peer)
                .copied();
        }
        if self.stride == 1 {
            return peer.checked_sub(self.first).filter(|&rank| rank < self.size);
        }
        let (distance, stride) =
            (i64::from(peer) - i64::from(self.first), i64::from(self.stride.cast_signed()));
        Rank::try_from(distance / stride).ok().filter(|&rank| distance % stride == 0 && rank < self.size)
    }

    /// Whether `peer` is a member.
    pub fn contains(&self, peer: Peer) -> bool {
        self.rank_of(peer).is_some()
    }

    /// Whether every member is also in `other`.
    pub fn is_within(&self, other: &Self) -> bool {
        self.peers().all(|peer| other.contains(peer))
    }

    /// The members at `ranks`, which are distinct, in that order.
    pub fn select(&self, ranks: impl IntoIterator<Item = Rank>) -> Self {
        ranks.into_iter().map(|rank| self.peer(rank)).collect()
    }

    /// These members, and then the rest of `other`.
    pub fn union(&self, other: &Self) -> Self {
        self.peers().chain(other.peers().filter(|&peer| !self.contains(peer))).collect()
    }

    /// The members that are in `other`, in this order.
    pub fn intersection(&self, other: &Self) -> Self {
        self.peers().filter(|&peer| other.contains(peer)).collect()
    }

    /// The members that are not in `other`, in this order.
    pub fn difference(&self, other: &Self) -> Self {
        self.peers().filter(|&peer| !other.contains(peer)).collect()
    }
}

impl PartialEq for Group {
    /// The same members in the same order.
    fn eq(&self, other: &Self) -> bool {
        self.size == other.size && self.peers().eq(other.peers())
    }
}

impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(peers: I) -> Self {
        let peers: Box<[Peer]> = peers.into_iter().collect();
        let mut group = Self::range(peers.first().copied().unwrap_or(0), peers.len() as u32);
        if let [first, second, ..] = *peers {
            group.stride = second.wrapping_sub(first);
        }
        if !group.peers().eq(peers.iter().copied()) {
            group.list = Some(Arc::new(List { peers, ranks: OnceLock::new() }));
        }
        group
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_and_peers_are_inverses_and_even_spacing_needs_no_list() {
        let cases: [(&[Peer], bool); 5] =
            [(&[], true), (&[5], true), (&[1, 4, 7], true), (&[9, 7, 5, 3], true), (&[2, 8, 3], false)];
        for (peers, even) in cases {
            let group: Group = peers.iter().copied().collect();
            assert_eq!(group.list.is_none(), even);
            assert!(group.peers().eq(peers.iter().copied()));
            for peer in 0..12 {
                assert_eq!(
                    group.rank_of(peer),
                    peers.iter().position(|&p| p == peer).map(|rank| rank as Rank)
                );
            }
        }
    }

    #[test]
    fn set_operations_keep_the_first_group_in_order() {
        let (left, right) = (Group::from_iter([7, 2, 9, 4]), Group::from_iter([8, 6, 4, 2]));
        let peers = |group: Group| group.peers().collect::<Vec<_>>();
        assert_eq!(peers(left.union(&right)), [7, 2, 9, 4, 8, 6]);
        assert_eq!(peers(left.intersection(&right)), [2, 4]);
        assert_eq!(peers(right.intersection(&left)), [4, 2]);
        assert_eq!(peers(left.difference(&right)), [7, 9]);
        assert_eq!(peers(left.difference(&left)), []);
        assert_eq!(peers(left.select([3, 0])), [4, 7]);
        assert!(left.select([3, 1]).is_within(&right) && !left.is_within(&right));
    }
}
