//! The plan of a collective access: whether it takes two phases, and who handles which part of the file.
//!
//! The file is cut into windows of one size, which are dealt to the aggregators in turn. In a round each
//! aggregator has one. So an aggregator keeps to the same stripes, and a rank goes through its data once, in order.

use std::collections::HashMap;
use std::ops::Range;

use candor_engine::Rank;

use crate::hints::Use;
use crate::{Access, Direction};

/// How many aggregators a job on fewer hosts has. A host's writes to one file take turns, so more gain little.
const FEWEST_AGGREGATORS: usize = 4;
/// What windows are a multiple of, unless a hint names the stripe. It is Lustre's usual stripe.
const GRAIN: usize = 1 << 20;
/// On one host, a system call for a piece this long costs less than passing it through an aggregator.
const LONG_READ: usize = 16 << 10;
/// Writes must be longer, since those to one file take turns.
const LONG_WRITE: usize = 256 << 10;

/// A file's ranks, in the order in which they become aggregators: each host's first, then each host's second.
#[derive(Debug)]
pub struct Aggregators {
    /// Each with the number of ranks before it on its host.
    ranks: Vec<(u32, Rank)>,
}

impl Aggregators {
    /// From a number for each rank that is equal for those of one host.
    pub fn new(hosts: impl IntoIterator<Item = usize>) -> Self {
        let mut seen = HashMap::new();
        let place = |(host, rank)| (*seen.entry(host).and_modify(|place| *place += 1).or_insert(0), rank);
        let mut ranks: Vec<_> = hosts.into_iter().zip(0..).map(place).collect();
        ranks.sort_unstable();
        Self { ranks }
    }

    pub(crate) fn with_at_most(&self, on_a_host: usize) -> usize {
        self.ranks.partition_point(|&(place, _)| (place as usize) < on_a_host)
    }

    pub(crate) fn hosts(&self) -> usize {
        self.with_at_most(1)
    }

    pub(crate) fn usual(&self) -> usize {
        self.hosts().max(FEWEST_AGGREGATORS.min(self.ranks.len()))
    }
}

/// What each rank tells the others at the start of a collective access.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    start: usize,
    end: usize,
    wish: Wish,
    window: usize,
    grain: usize,
    aggregators: usize,
}

/// What a rank's access and hints say about taking two phases. The last of the ranks' wishes prevails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wish {
    /// Its bytes are in one piece or in long ones, so it has nothing to gain.
    None,
    IfInterleaved,
    Always,
    Never,
}

impl Wish {
    pub const ALL: [Self; 4] = [Self::None, Self::IfInterleaved, Self::Always, Self::Never];

    pub fn of(access: &Access, among: &Aggregators) -> Self {
        let Access { region, hints, .. } = access;
        let hint = if access.direction == Direction::Read {
            hints.collective_reads
        } else {
            hints.collective_writes
        };
        let long = if access.direction == Direction::Read { LONG_READ } else { LONG_WRITE };
        let has_long_pieces = || among.hosts() == 1 && region.len() / region.run_count() >= long;
        match hint {
            // An atomic access is made under its own rank's lock.
            _ if access.is_atomic || !region.ascends() => Wish::Never,
            Use::Disable => Wish::Never,
            Use::Enable => Wish::Always,
            Use::Automatic if region.span().len() > region.len() && !has_long_pieces() => Wish::IfInterleaved,
            Use::Automatic => Wish::None,
        }
    }
}

impl Claim {
    /// The claim of a rank that makes `access`.
    pub fn new(access: &Access, among: &Aggregators) -> Self {
        let (span, hints, wish) = (access.region.span(), &access.hints, Wish::of(access, among));
        let (window, aggregators) = (hints.window(among), hints.aggregators(among));
        Self {
            start: span.start,
            end: span.end,
            wish,
            window,
            grain: hints.stripe.unwrap_or(GRAIN),
            aggregators,
        }
    }

    pub(crate) fn encode(self) -> [usize; 6] {
        [self.start, self.end, self.wish as usize, self.window, self.grain, self.aggregators]
    }

    pub(crate) fn decode([start, end, wish, window, grain, aggregators]: [usize; 6]) -> Self {
        let wish = Wish::ALL[wish];
        Self { start, end, wish, window, grain, aggregators }
    }
}

/// How a two-phase access goes. Every rank derives the same one.
#[derive(Debug)]
pub struct Plan<'a> {
    among: &'a Aggregators,
    aggregators: usize,
    window: usize,
    /// The lowest offset that any rank touches.
    pub start: usize,
}

impl<'a> Plan<'a> {
    /// The plan for every rank's claim, unless the ranks do better by themselves.
    pub fn new(claims: &[Claim], among: &'a Aggregators) -> Option<Self> {
        let mut spans: Vec<_> =
            claims.iter().map(|claim| (claim.start, claim.end)).filter(|(start, end)| start < end).collect();
        spans.sort_unstable();
        let (start, end) = (spans.first()?.0, spans.iter().map(|&(_, end)| end).max()?);
        let interleave = spans.windows(2).any(|pair| pair[1].0 < pair[0].1);
        let any = |wish| claims.iter().any(|claim| claim.wish == wish);
        if any(Wish::Never) || !(any(Wish::Always) || interleave && any(Wish::IfInterleaved)) {
            return None;
        }
        let Claim { window, grain, aggregators, .. } = claims[0];
        let whole_grains = if window < grain { window } else { window - window % grain };
        // A short access is still spread over the aggregators.
        let window = whole_grains.min((end - start).div_ceil(aggregators).next_multiple_of(grain));
        Some(Self { among, aggregators, window, start })
    }

    /// The windows of the round that starts with the one that holds `offset`, in order, each with its aggregator.
    pub fn round(&self, offset: usize) -> impl Iterator<Item = (Rank, Range<usize>)> {
        (offset / self.window..).take(self.aggregators).map(|index| {
            (self.among.ranks[index % self.aggregators].1, index * self.window..(index + 1) * self.window)
        })
    }
}
