//! A snapshot of every rank, and what may be wrong with a job.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Activity, Detail, Snapshot};

/// What is known of one rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Standing {
    /// It said this.
    Answered(Snapshot),
    /// It will never call MPI again.
    Finished,
    /// It did not answer: it is stopped, or cannot be reached.
    Silent,
}

/// The standing of each rank of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Picture(pub Vec<Standing>);

/// What is wrong with a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// No rank can ever go on, provided that a second picture shows the same moves.
    Deadlock,
    /// No rank works and no message moves, but one could.
    Stall,
    /// These ranks wait only for each other, while the rest work.
    Knot(Vec<u32>),
    /// This rank has waited for very long, while others work.
    LongWait(u32),
}

impl Picture {
    /// The ranks that answered, with what they said.
    pub fn snapshots(&self) -> impl Iterator<Item = (u32, &Snapshot)> {
        (0..self.size()).filter_map(|rank| Some((rank, self.snapshot(rank)?)))
    }

    /// How many ranks the job has.
    pub fn size(&self) -> u32 {
        self.0.len() as u32
    }

    /// What `rank` said, if it is one and answered.
    pub fn snapshot(&self, rank: u32) -> Option<&Snapshot> {
        match self.0.get(rank as usize)? {
            Standing::Answered(snapshot) => Some(snapshot),
            Standing::Finished | Standing::Silent => None,
        }
    }

    /// The detail of that.
    pub fn detail(&self, rank: u32) -> Option<&Detail> {
        self.snapshot(rank)?.detail.as_deref()
    }

    pub(crate) fn silent_ranks(&self) -> Vec<u32> {
        (0..self.size()).filter(|&rank| matches!(self.0[rank as usize], Standing::Silent)).collect()
    }

    /// Whether everything that was sent has been received.
    pub(crate) fn is_drained(&self) -> bool {
        let traffic = || self.snapshots().map(|(_, snapshot)| snapshot.traffic);
        traffic().map(|traffic| traffic.sent).sum::<u64>() == traffic().map(|traffic| traffic.received).sum()
    }

    /// The rank that has been at rest for longest, and for how long.
    pub(crate) fn longest_wait(&self) -> Option<(u32, Duration)> {
        let resting = self.snapshots().filter(|(_, snapshot)| snapshot.activity.is_at_rest());
        resting.map(|(rank, snapshot)| (rank, snapshot.quiet)).max_by_key(|&(_, quiet)| quiet)
    }

    /// Whether each rank has made the same moves in both.
    pub(crate) fn is_unchanged_since(&self, earlier: &Self) -> bool {
        let moves = |(rank, snapshot): (u32, &Snapshot)| (rank, snapshot.moves, snapshot.traffic);
        self.snapshots().map(moves).eq(earlier.snapshots().map(moves))
    }

    /// Whether only another job could wake a rank, provided that a second picture shows the same moves.
    pub(crate) fn is_still(&self) -> bool {
        self.snapshots().all(|(_, snapshot)| snapshot.activity == Activity::Blocked)
            && self.is_drained()
            && self.silent_ranks().is_empty()
    }
}
