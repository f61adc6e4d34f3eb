//! The most even grid for a number of ranks.

/// `count` factors of `product`, in descending order, with the least gap between the first and the last.
///
/// Of those that are equally close, it gives the one whose small factors are largest, as MPICH does. `product` is
/// not 0, and `count` is 0 only if `product` is 1.
pub fn balanced_factors(product: u32, count: usize) -> Vec<u32> {
    let pairs = (1..=product.isqrt()).filter(|&divisor| product.is_multiple_of(divisor));
    let mut divisors: Vec<_> = pairs.flat_map(|divisor| [divisor, product / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { chosen: Vec::new(), best: Vec::new(), best_gap: u32::MAX };
    // No more than 31 factors can exceed 1, so any more than 32 change nothing.
    search.extend(product, count.min(32) as u32, &divisors[1..]);
    search.best.resize(count, 1);
    search.best
}

/// A branch-and-bound search over the factors that exceed 1.
struct Search {
    chosen: Vec<u32>,
    best: Vec<u32>,
    best_gap: u32,
}

impl Search {
    /// Tries each way to make `rest` of up to `room` more factors out of `candidates`, which ascend.
    fn extend(&mut self, rest: u32, room: u32, candidates: &[u32]) {
        if rest == 1 {
            let smallest = if room > 0 { 1 } else { self.chosen.last().copied().unwrap_or(1) };
            let gap = self.chosen.first().map_or(0, |largest| largest - smallest);
            // More factors above 1 win a tie, since the rest are 1.
            let wins_tie = || {
                let lengths = self.chosen.len().cmp(&self.best.len());
                lengths.then_with(|| self.chosen.iter().rev().cmp(self.best.iter().rev())).is_gt()
            };
            if gap < self.best_gap || gap == self.best_gap && wins_tie() {
                (self.best, self.best_gap) = (self.chosen.clone(), gap);
            }
            return;
        }
        let candidates: Vec<_> =
            candidates.iter().copied().filter(|&factor| rest.is_multiple_of(factor)).collect();
        for (index, &factor) in candidates.iter().enumerate() {
            // To match the best, every factor from here on must be at least this.
            let least = self.chosen.first().unwrap_or(&factor).saturating_sub(self.best_gap).max(1);
            if factor.saturating_pow(room) >= rest
                && factor >= least
                && least.saturating_pow(room - 1) <= rest / factor
            {
                self.chosen.push(factor);
                self.extend(rest / factor, room - 1, &candidates[..=index]);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    /// Every way to write `product` as `count` descending factors of at most `limit`.
    fn all(product: u32, count: usize, limit: u32) -> Vec<Vec<u32>> {
        if count == 0 {
            return if product == 1 { vec![vec![]] } else { vec![] };
        }
        let starting_with = |first| {
            all(product / first, count - 1, first).into_iter().map(move |rest| [vec![first], rest].concat())
        };
        (1..=limit.min(product))
            .filter(|&first| product.is_multiple_of(first))
            .flat_map(starting_with)
            .collect()
    }

    #[test]
    fn it_agrees_with_an_exhaustive_search() {
        for product in 1..=720 {
            for count in 1..=5 {
                let best = all(product, count, product).into_iter().min_by_key(|f| {
                    (f[0] - f[count - 1], Reverse(f.iter().rev().copied().collect::<Vec<_>>()))
                });
                assert_eq!(Some(balanced_factors(product, count)), best);
            }
        }
        assert_eq!(balanced_factors(98_784, 5), [14, 14, 9, 8, 7]);
        assert_eq!(balanced_factors(1, 0), []);
    }

    #[test]
    fn primes_and_numbers_with_the_most_divisors_are_within_reach() {
        assert_eq!(balanced_factors(i32::MAX as u32, 3), [i32::MAX as u32, 1, 1]);
        assert_eq!(balanced_factors(1 << 30, 4), [256, 256, 128, 128]);
        for product in [2_095_133_040, 1_837_836_000, 1009 * 2_116_800, 101 * 20_736_000, 1 << 30] {
            for count in [1, 2, 3, 5, 8, 13, 21, 33, 100_000] {
                let factors = balanced_factors(product, count);
                assert_eq!((factors.len(), factors.iter().product()), (count, product));
                assert!(factors.iter().rev().is_sorted());
            }
        }
    }
}
