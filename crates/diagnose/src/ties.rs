//! Judges connected jobs together, though each has a judge of its own.
//!
//! A job whose ranks all stand still tells its neighbours a balance, in which each pair of connected processes
//! has a term for its existence and for its packets. The two sides of a pair cancel only if each has received all
//! that the other sent. A job that stands still goes on only for a packet, which the sender's balance counts and its
//! own does not. So balances that sum to zero prove a deadlock, however old each of them is.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::Wrapping;

use serde::{Deserialize, Serialize};

use crate::{Picture, Traffic};

/// What a job tells those that it is connected to. Later variants say more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rumour {
    /// Some of its ranks work.
    Working,
    /// Its ranks all wait, with this balance, but one could go on by itself.
    Idle(u64),
    /// Its ranks have all stood still, with this balance.
    Still(u64),
    /// It is part of a deadlock, and so are they.
    Deadlocked,
    /// None of its ranks will call MPI again.
    Ended,
}

/// A job, and a rank in it.
pub type Process = (u32, u32);

/// How some processes of a job stand with some of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tie {
    /// The other job.
    job: u32,
    balance: Wrapping<u64>,
    /// Whether a packet could still come over a connection that exists.
    is_live: bool,
    heard: Option<Rumour>,
}

impl Tie {
    /// That of the process `own` with `guest`.
    pub fn new(own: Process, guest: Process, traffic: Traffic, is_live: bool, heard: Option<Rumour>) -> Self {
        let term = |from, to, packets| {
            Wrapping(BuildHasherDefault::<DefaultHasher>::new().hash_one((from, to, packets)))
        };
        let balance = term(own, guest, traffic.sent) - term(guest, own, traffic.received);
        Self { job: guest.0, balance, is_live, heard }
    }

    /// Leaves one for each job.
    pub fn merge(ties: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut jobs = BTreeMap::<u32, Self>::new();
        for tie in ties {
            let add = |sum: &mut Self| {
                sum.balance += tie.balance;
                sum.is_live |= tie.is_live;
                sum.heard = sum.heard.max(tie.heard);
            };
            jobs.entry(tie.job).and_modify(add).or_insert(tie);
        }
        jobs.into_values().collect()
    }
}

/// The jobs that one is connected to, less those that have ended.
pub(crate) struct Ties(Vec<Tie>);

impl Ties {
    pub fn of(picture: &Picture) -> Self {
        let mut ties = Tie::merge(picture.snapshots().flat_map(|(_, snapshot)| &snapshot.ties).copied());
        ties.retain(|tie| tie.is_live || tie.heard != Some(Rumour::Ended));
        Self(ties)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn balance(&self) -> Wrapping<u64> {
        self.0.iter().map(|tie| tie.balance).sum()
    }

    /// Whether none of them can ever wake a job that stands still.
    pub fn are_dead(&self) -> bool {
        self.are_idle() && self.0.iter().all(|tie| matches!(tie.heard, Some(Rumour::Still(_))))
            || self.0.iter().any(|tie| tie.heard == Some(Rumour::Deadlocked))
    }

    /// Whether all their ranks wait, with nothing in flight between the jobs.
    pub fn are_idle(&self) -> bool {
        let heard = |tie: &Tie| match tie.heard? {
            Rumour::Idle(balance) | Rumour::Still(balance) => Some(Wrapping(balance)),
            Rumour::Working | Rumour::Deadlocked | Rumour::Ended => None,
        };
        self.0.iter().map(heard).sum::<Option<Wrapping<u64>>>() == Some(-self.balance())
    }
}

impl Rumour {
    /// Its form on the network.
    pub fn encode(self) -> [u64; 2] {
        match self {
            Self::Working => [0, 0],
            Self::Idle(balance) => [1, balance],
            Self::Still(balance) => [2, balance],
            Self::Deadlocked => [3, 0],
            Self::Ended => [4, 0],
        }
    }

    /// The rumour of that form.
    pub fn decode([kind, balance]: [u64; 2]) -> Option<Self> {
        [Self::Working, Self::Idle(balance), Self::Still(balance), Self::Deadlocked, Self::Ended]
            .get(kind as usize)
            .copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Job `own` with one process of each of `others`: the job, the packets sent and received, and what it said.
    fn ties(own: u32, others: &[(u32, u64, u64, Option<&Ties>)]) -> Ties {
        let tie = |&(job, sent, received, other): &(_, _, _, Option<&Ties>)| {
            let heard = other.map(|other| Rumour::Still(other.balance().0));
            Tie::new((own, 0), (job, 0), Traffic { sent, received }, true, heard)
        };
        Ties(Tie::merge(others.iter().map(tie)))
    }

    #[test]
    fn two_jobs_are_dead_only_with_nothing_in_flight() {
        let child = ties(2, &[(1, 3, 5, None)]);
        assert!(!child.are_dead());
        assert!(ties(1, &[(2, 5, 3, Some(&child))]).are_dead());
        for (sent, received) in [(6, 3), (5, 2), (6, 4), (3, 5)] {
            assert!(!ties(1, &[(2, sent, received, Some(&child))]).are_dead());
        }
    }

    #[test]
    fn a_third_job_counts_even_if_no_packet_has_gone_its_way() {
        let (first, last) = (ties(1, &[(2, 4, 4, None)]), ties(3, &[(2, 0, 0, None)]));
        let middle = ties(2, &[(1, 4, 4, Some(&first)), (3, 0, 0, Some(&last))]);
        assert!(middle.are_dead());
        assert!(!ties(1, &[(2, 4, 4, Some(&middle))]).are_dead());
        assert!(!ties(2, &[(1, 4, 4, Some(&first)), (3, 0, 0, None)]).are_dead());
    }
}
