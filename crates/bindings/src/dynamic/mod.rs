//! This process's dealings with other jobs.

pub mod children;
pub mod command;
pub mod errand;
pub mod names;

use std::collections::BTreeSet;
use std::sync::Arc;

use candor_engine::{Group, Key, WORLD};
use candor_transport::Peer;
use candor_transport::tcp::Phase;
use candor_transport::tcp::port::Port;

use crate::Result;
use crate::runtime::State;

#[derive(Default)]
pub(crate) struct Dynamic {
    /// What `MPI_Comm_get_parent` gives.
    pub parent: Option<Key>,
    pub ports: Vec<Arc<Port>>,
    /// The processes of other jobs that this one is connected to.
    guests: BTreeSet<Peer>,
    /// How many threads are on an [`Errand`](errand::Errand).
    errands: usize,
}

impl Dynamic {
    /// Why another job may yet end a wait of this process, if one may.
    pub fn influence(&self) -> Option<&'static str> {
        if self.errands > 0 {
            Some("it is in a call that spawns, connects, accepts or joins")
        } else {
            (!self.guests.is_empty()).then_some("it is connected to another job")
        }
    }
}

impl State {
    /// Whether `peer` is of this process's job.
    pub(crate) fn is_of_own_job(&self, peer: Peer) -> bool {
        self.engine.comm(WORLD).expect("it is never freed").local().contains(peer)
    }

    /// Lets `peer`, which gave out `card`, talk to this process.
    pub(crate) fn welcome(&mut self, peer: Peer, card: &[u8]) -> Result<()> {
        if !self.is_of_own_job(peer) {
            self.add_peer(peer, card)?;
            self.dynamic.guests.insert(peer);
        }
        Ok(())
    }

    /// Stops depending on those of `members` that are of other jobs, and in no communicator any more.
    pub(crate) fn part_from(&mut self, members: &Group) {
        for peer in members.peers() {
            if self.dynamic.guests.contains(&peer) && !self.engine.shares_comm_with(peer) {
                self.dynamic.guests.remove(&peer);
                self.forget_peer(peer);
            }
        }
        children::release(|job| job.peers().all(|peer| !self.dynamic.guests.contains(&peer)));
    }

    /// Whether a process of another job, which has not finalized, has yet to take what this one sent it.
    pub(crate) fn owes_guests(&self) -> bool {
        let Some(network) = self.engine.transport().network().filter(|_| self.engine.has_unsent()) else {
            return false;
        };
        let has_left = |peer| network.link_state(peer).is_some_and(|link| matches!(link.phase, Phase::Left));
        self.engine
            .awaited()
            .iter()
            .any(|awaited| self.dynamic.guests.contains(&awaited.peer) && !has_left(awaited.peer))
    }
}
