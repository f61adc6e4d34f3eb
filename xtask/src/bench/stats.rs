//! Averages, and the classes of core placement.

/// The middle value, if there are any.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(values[(values.len() - 1) / 2].midpoint(*upper))
}

/// The geometric mean, if there are any values.
pub fn geometric_mean(values: &[f64]) -> Option<f64> {
    let logarithms: f64 = values.iter().map(|value| value.ln()).sum();
    (!values.is_empty()).then(|| (logarithms / values.len() as f64).exp())
}

/// A placement of the two cores, known by the time that a cache line takes between them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    pub hop: f64,
}

impl Placement {
    /// A hop belongs to a placement when it is within this factor of the typical one.
    const SPREAD: f64 = 1.4;
    /// A second cluster with a smaller share of the hops is noise.
    const LEAST_SHARE: f64 = 0.03;

    /// The one or two clusters in `hops`, nearest first.
    pub fn find(hops: &[f64]) -> Vec<Self> {
        let mut rest = hops.to_vec();
        rest.sort_by(f64::total_cmp);
        let Some((commonest, _)) = Self::densest(&rest) else { return Vec::new() };
        rest.retain(|&hop| commonest.distance(hop) > Self::SPREAD * Self::SPREAD);
        let second =
            Self::densest(&rest).filter(|&(_, count)| count as f64 >= Self::LEAST_SHARE * hops.len() as f64);
        match second {
            Some((second, _)) if second.hop < commonest.hop => vec![second, commonest],
            Some((second, _)) => vec![commonest, second],
            None => vec![commonest],
        }
    }

    /// Whether a sample with these hops before and after it was taken in this placement.
    pub fn holds(self, hops: [f64; 2]) -> bool {
        hops.iter().all(|&hop| self.distance(hop) <= Self::SPREAD)
    }

    fn distance(self, hop: f64) -> f64 {
        (hop / self.hop).max(self.hop / hop)
    }

    /// The fullest narrow window of `sorted`, and how many hops it has.
    fn densest(sorted: &[f64]) -> Option<(Self, usize)> {
        let window =
            |start| &sorted[start..sorted.partition_point(|&hop| hop <= sorted[start] * Self::SPREAD)];
        let fullest = (0..sorted.len()).map(window).max_by_key(|window| window.len())?;
        Some((Self { hop: median(fullest.iter().copied())? }, fullest.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `count` hops within 10% of `centre`.
    fn around(centre: f64, count: usize) -> Vec<f64> {
        (0..count).map(|index| centre * [1.0, 0.9, 1.1][index % 3]).collect()
    }

    fn centres(clusters: &[Vec<f64>]) -> Vec<f64> {
        Placement::find(&clusters.concat()).iter().map(|placement| placement.hop).collect()
    }

    #[test]
    fn medians_ignore_order_and_outliers() {
        assert_eq!(median([900.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median([4.0, 1.0, 900.0, 2.0]), Some(3.0));
        assert_eq!(median([]), None);
    }

    #[test]
    fn a_gain_and_an_equal_loss_cancel_in_the_geometric_mean() {
        assert!((geometric_mean(&[4.0, 0.25, 8.0]).unwrap() - 2.0).abs() < 1e-12);
        assert_eq!(geometric_mean(&[]), None);
    }

    #[test]
    fn two_placements_are_found_whichever_is_commoner() {
        assert_eq!(centres(&[around(0.23, 90), around(0.055, 9)]), [0.055, 0.23]);
        assert_eq!(centres(&[around(0.23, 9), around(0.055, 90)]), [0.055, 0.23]);
    }

    #[test]
    fn one_placement_is_not_split_by_its_spread_or_by_outliers() {
        assert_eq!(centres(&[around(0.1, 99), vec![0.15, 0.02, 40.0, 41.0]]), [0.1]);
        assert!(centres(&[]).is_empty());
    }

    #[test]
    fn a_sample_whose_hops_disagree_is_in_no_placement() {
        let (near, far) = (Placement { hop: 0.055 }, Placement { hop: 0.23 });
        assert!(near.holds([0.05, 0.06]) && far.holds([0.2, 0.25]));
        for hops in [[0.055, 0.23], [0.23, 0.055], [0.11, 0.11]] {
            assert!(!near.holds(hops) && !far.holds(hops));
        }
    }
}
