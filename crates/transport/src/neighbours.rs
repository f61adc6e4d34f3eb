//! Which peers are on this host, and at which places of its shared memory.

use rustc_hash::FxHashMap;

use crate::Peer;

/// The hosts of a process's peers.
pub struct Neighbours {
    /// The first `run` places belong to the peers from `first` on, and are reached through memory.
    first: Peer,
    run: u32,
    /// The peer at each place, in ascending order.
    peers: Box<[Peer]>,
    own_place: u32,
    use_memory: bool,
    size: u32,
    host_of: Box<dyn Fn(Peer) -> u32 + Send>,
    /// The hosts of the peers from other jobs, which are numbered from `size` on.
    guest_hosts: FxHashMap<(u64, String), u32>,
    guests: FxHashMap<Peer, u32>,
}

impl Neighbours {
    /// The view of rank `me`, whose host has the ranks `peers`, in a job of `size` whose hosts `host_of` numbers.
    ///
    /// Unless `use_memory` is set, only its packets to itself go through shared memory.
    pub fn new(
        me: Peer,
        peers: Box<[Peer]>,
        use_memory: bool,
        size: u32,
        host_of: impl Fn(Peer) -> u32 + Send + 'static,
    ) -> Self {
        let own_place = peers.binary_search(&me).expect("a rank is on its own host") as u32;
        let run =
            peers.iter().zip(peers[0]..).take_while(|&(&peer, next)| use_memory && peer == next).count();
        Self {
            first: peers[0],
            run: run as u32,
            peers,
            own_place,
            use_memory,
            size,
            host_of: Box::new(host_of),
            guest_hosts: FxHashMap::default(),
            guests: FxHashMap::default(),
        }
    }

    /// This process's place.
    pub fn own_place(&self) -> u32 {
        self.own_place
    }

    /// The peer at `place`.
    #[inline(always)]
    pub fn peer(&self, place: u32) -> Peer {
        self.peers[place as usize]
    }

    /// The place of `peer`, if it is a rank of this job on this host.
    pub fn place(&self, peer: Peer) -> Option<u32> {
        self.peers.binary_search(&peer).ok().map(|place| place as u32)
    }

    /// The place of `peer`, if packets go to it through shared memory.
    #[inline(always)]
    pub fn near(&self, peer: Peer) -> Option<u32> {
        let place = peer.wrapping_sub(self.first);
        if place < self.run { Some(place) } else { self.search(peer) }
    }

    #[cold]
    fn search(&self, peer: Peer) -> Option<u32> {
        self.place(peer).filter(|&place| self.use_memory || place == self.own_place)
    }

    /// Notes on which host of another `job` a peer is.
    pub fn add_guest(&mut self, peer: Peer, job: u64, host: String) {
        let next = self.size + self.guest_hosts.len() as u32;
        self.guests.insert(peer, *self.guest_hosts.entry((job, host)).or_insert(next));
    }

    /// A number that is equal for the peers of one job on one host.
    pub fn host(&self, peer: Peer) -> u32 {
        if peer < self.size { (self.host_of)(peer) } else { self.guests.get(&peer).copied().unwrap_or(!peer) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn near(neighbours: &Neighbours) -> Vec<Option<u32>> {
        (0..8).map(|peer| neighbours.near(peer)).collect()
    }

    #[test]
    fn scattered_ranks_have_places_in_order() {
        let view = |use_memory| Neighbours::new(3, [2, 3, 6].into(), use_memory, 8, |_| 0);
        assert_eq!(near(&view(true)), [None, None, Some(0), Some(1), None, None, Some(2), None]);
        assert_eq!(near(&view(false)), [None, None, None, Some(1), None, None, None, None]);
        assert_eq!((view(false).place(6), view(false).peer(2)), (Some(2), 6));
    }

    #[test]
    fn another_job_never_shares_a_host() {
        let mut neighbours = Neighbours::new(0, [0].into(), true, 2, |peer| peer);
        for (peer, job, host) in [(2, 7, "a"), (3, 7, "a"), (4, 7, "b"), (5, 8, "a")] {
            neighbours.add_guest(peer, job, host.into());
        }
        assert_eq!((0..6).map(|peer| neighbours.host(peer)).collect::<Vec<_>>(), [0, 1, 2, 2, 3, 4]);
    }
}
