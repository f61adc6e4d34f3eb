//! Where a job's time in MPI went.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text;

/// How many calls and ranks are listed.
const CALLS: usize = 12;
const RANKS: usize = 3;

/// The account of one rank, or the sum of several.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// How many ranks.
    pub ranks: u32,
    /// For how long they had MPI running.
    pub time: Duration,
    /// By the call's name.
    pub calls: BTreeMap<String, Usage>,
    /// For how long they waited for each rank.
    pub waits: BTreeMap<u32, Duration>,
}

/// How much one call was used.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// How often.
    pub count: u64,
    /// For how long.
    pub time: Duration,
    /// The size of the buffers that it was given.
    pub bytes: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            count: self.count + other.count,
            time: self.time + other.time,
            bytes: self.bytes + other.bytes,
        };
    }
}

impl Summary {
    pub(crate) fn add(&mut self, other: Self) {
        (self.ranks, self.time) = (self.ranks + other.ranks, self.time + other.time);
        other.calls.into_iter().for_each(|(call, usage)| *self.calls.entry(call).or_default() += usage);
        other.waits.into_iter().for_each(|(rank, time)| *self.waits.entry(rank).or_default() += time);
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let share = |time: Duration| 100.0 * time.div_duration_f64(self.time);
        write!(
            f,
            "summary: {} ran for {:.3} s on average, {:.1}% of it in MPI\n  {:28} {:>12} {:>12} {:>7} {:>16}",
            text::count(self.ranks as usize, "rank"),
            (self.time / self.ranks).as_secs_f64(),
            share(self.calls.values().map(|usage| usage.time).sum()),
            "summed over ranks",
            "calls",
            "seconds",
            "share",
            "bytes"
        )?;
        let mut calls = Vec::from_iter(&self.calls);
        calls.sort_by_key(|(_, usage)| std::cmp::Reverse(usage.time));
        for (call, Usage { count, time, bytes }) in calls.into_iter().take(CALLS) {
            write!(
                f,
                "\n  {call:28} {count:12} {:12.3} {:6.1}% {bytes:16}",
                time.as_secs_f64(),
                share(*time)
            )?;
        }
        let mut waits = Vec::from_iter(&self.waits);
        waits.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        for (place, (rank, time)) in waits.into_iter().take(RANKS).enumerate() {
            f.write_str(if place == 0 { "\n  most waited for:" } else { "," })?;
            write!(f, " rank {rank} ({:.3} s)", time.as_secs_f64())?;
        }
        Ok(())
    }
}
