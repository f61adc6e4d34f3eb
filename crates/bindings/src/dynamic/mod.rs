//! This process's dealings with other jobs.

pub mod children;
pub mod command;
pub mod errand;
pub mod names;

use std::collections::BTreeSet;
use std::sync::Arc;

use candor_diagnose::{Rumour, Tie, Traffic};
use candor_engine::{Group, Key, WORLD};
use candor_transport::Peer;
use candor_transport::tcp::port::Port;
use candor_transport::tcp::{Dealings, Phase};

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
    /// Whether this process is connected to another job.
    pub fn has_guests(&self) -> bool {
        !self.guests.is_empty()
    }

    /// Whether a job that this process is not yet connected to may end its wait.
    pub fn is_on_errand(&self) -> bool {
        self.errands > 0
    }
}

impl State {
    /// How this process stands with each job that it is connected to.
    pub(crate) fn ties(&mut self) -> Vec<Tie> {
        let own_peer = self.engine.comm(WORLD).expect("it is never freed").rank();
        Tie::merge(self.dynamic.guests.iter().map(|&guest| {
            let [own, other] = [own_peer, guest].map(|peer| {
                let process = self.engine.processes().process(peer).expect("every peer has a job");
                (process.job, process.rank)
            });
            let network = self.engine.transport().network().expect("it has guests").tcp();
            let Dealings { sent, received, is_live, rumour } = network.dealings(guest);
            Tie::new(own, other, Traffic { sent, received }, is_live, rumour.and_then(Rumour::decode))
        }))
    }

    /// Tells `rumour` to the judges of those jobs.
    pub(crate) fn spread(&mut self, rumour: Rumour) {
        if let Some(network) = self.engine.transport_mut().network_mut() {
            network.tcp_mut().spread(rumour.encode());
        }
    }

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
        let has_left =
            |peer| network.tcp().link_state(peer).is_some_and(|link| matches!(link.phase, Phase::Left));
        self.engine
            .awaited()
            .iter()
            .any(|awaited| self.dynamic.guests.contains(&awaited.peer) && !has_left(awaited.peer))
    }
}
