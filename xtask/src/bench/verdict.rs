//! Judges Candor's time on a row against the peers' and the floor.

use super::stats::median;

/// Times that differ by less than this factor count as equal.
const NOISE: f64 = 1.05;
/// How many rounds must agree before a row is slower.
pub const CONVINCING_ROUNDS: usize = 3;

/// One MPI's samples of one row in one placement: the round, and microseconds.
#[derive(Default)]
pub struct Times(pub Vec<(usize, f64)>);

impl Times {
    pub fn median(&self) -> Option<f64> {
        median(self.0.iter().map(|&(_, time)| time))
    }

    fn median_in(&self, round: usize) -> Option<f64> {
        median(self.0.iter().filter(|sample| sample.0 == round).map(|&(_, time)| time))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Met,
    /// Short of the target, but the hardware allows little better.
    AtFloor,
    /// Not slower, but short of a higher target.
    Short,
    /// Slower in every round that can be compared, but those are too few.
    MaybeSlower,
    Slower,
}

impl Verdict {
    pub fn passes(self) -> bool {
        matches!(self, Self::Met | Self::AtFloor)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Met => "met",
            Self::AtFloor => "met, at the floor",
            Self::Short => "**short**",
            Self::MaybeSlower => "**slower?**",
            Self::Slower => "**slower**",
        }
    }
}

/// Candor against the best peer.
pub struct Judgement {
    /// The best peer's time over Candor's, so more is better.
    pub ratio: f64,
    /// The same for each round in which both have samples.
    pub by_round: Vec<Option<f64>>,
    pub verdict: Verdict,
}

/// Whether a peer's time over Candor's shows Candor to be slower.
pub fn loses(ratio: f64) -> bool {
    ratio * NOISE < 1.0
}

/// Whether an MPI that takes `time` shows `floor` to be no floor.
pub fn beats(time: f64, floor: f64) -> bool {
    time * NOISE < floor
}

/// `None` unless Candor and some peer both have samples.
pub fn judge(
    candor: &Times,
    peers: &[Times],
    floor: Option<f64>,
    target: f64,
    rounds: usize,
) -> Option<Judgement> {
    let ours = candor.median()?;
    let (theirs, best) =
        peers.iter().filter_map(|peer| Some((peer.median()?, peer))).min_by(|a, b| a.0.total_cmp(&b.0))?;
    let ratio = theirs / ours;
    let by_round: Vec<_> =
        (0..rounds).map(|round| Some(best.median_in(round)? / candor.median_in(round)?)).collect();

    let compared: Vec<f64> = by_round.iter().flatten().copied().collect();
    let always_loses = if compared.is_empty() { loses(ratio) } else { compared.iter().copied().all(loses) };
    let at_floor = floor.is_some_and(|floor| !beats(ours.min(theirs), floor) && ours <= 1.25 * floor + 0.030);
    let verdict = match always_loses {
        true if compared.len() >= CONVINCING_ROUNDS => Verdict::Slower,
        true => Verdict::MaybeSlower,
        false if target == 1.0 || ratio >= target => Verdict::Met,
        false if at_floor => Verdict::AtFloor,
        false => Verdict::Short,
    };
    Some(Judgement { ratio, by_round, verdict })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(by_round: &[f64]) -> Times {
        Times(by_round.iter().copied().enumerate().collect())
    }

    fn verdict(candor: &[f64], peer: f64, floor: Option<f64>, target: f64) -> Verdict {
        judge(&times(candor), &[times(&[peer; 3])], floor, target, 3).unwrap().verdict
    }

    #[test]
    fn the_ratio_is_to_the_best_peer_that_has_samples() {
        let peers = [times(&[9.0, 9.0]), Times::default(), times(&[3.0, 5.0])];
        let judgement = judge(&times(&[2.0, 2.0, 2.0]), &peers, None, 1.0, 3).unwrap();
        assert_eq!((judgement.ratio, judgement.by_round), (2.0, vec![Some(1.5), Some(2.5), None]));
    }

    #[test]
    fn slower_takes_more_than_five_percent_in_each_of_three_rounds() {
        assert_eq!(verdict(&[1.06, 1.06, 1.06], 1.0, None, 1.0), Verdict::Slower);
        assert_eq!(verdict(&[1.5, 1.04, 1.5], 1.0, None, 1.0), Verdict::Met);
        assert_eq!(verdict(&[1.5, 1.5], 1.0, None, 1.0), Verdict::MaybeSlower);
    }

    #[test]
    fn with_no_round_in_common_the_medians_decide() {
        let against = |time| judge(&Times(vec![(1, time)]), &[times(&[1.0])], None, 1.0, 3).unwrap().verdict;
        assert_eq!((against(2.0), against(0.5)), (Verdict::MaybeSlower, Verdict::Met));
    }

    #[test]
    fn a_target_is_met_by_its_ratio_or_near_the_floor() {
        assert_eq!(verdict(&[1.0; 3], 1.5, None, 1.5), Verdict::Met);
        assert_eq!(verdict(&[1.0; 3], 1.49, None, 1.5), Verdict::Short);
        assert_eq!(verdict(&[0.154; 3], 0.2, Some(0.1), 1.5), Verdict::AtFloor);
        assert_eq!(verdict(&[0.156; 3], 0.2, Some(0.1), 1.5), Verdict::Short);
    }

    #[test]
    fn a_floor_excuses_nothing_once_beaten_and_never_excuses_being_slower() {
        assert_eq!(verdict(&[1.0; 3], 1.2, Some(1.1), 1.5), Verdict::Short);
        assert_eq!(verdict(&[1.2; 3], 1.0, Some(1.0), 1.5), Verdict::Slower);
    }

    #[test]
    fn there_is_no_verdict_without_both_sides() {
        assert!(judge(&Times::default(), &[times(&[1.0])], None, 1.0, 3).is_none());
        assert!(judge(&times(&[1.0]), &[Times::default()], None, 1.0, 3).is_none());
    }
}
