//! Which bytes of a window some rank has written. The rest must not reach the file.

use std::ops::Range;

use candor_datatype::Runs;

use crate::view::ranges;

const BITS: usize = u64::BITS as usize;

/// A bit for each offset in a span.
pub(crate) struct Coverage {
    words: Vec<u64>,
    span: Range<usize>,
}

impl Coverage {
    pub fn new(span: Range<usize>) -> Self {
        Self { words: vec![0; span.len().div_ceil(BITS)], span }
    }

    pub fn add(&mut self, runs: Runs) {
        let runs = Runs { offset: runs.offset - self.span.start as isize, ..runs };
        let stride = runs.stride as usize;
        if runs.count > BITS && BITS.is_multiple_of(stride) {
            // Short runs at such a stride make the same pattern in every word.
            let run = u64::MAX >> (BITS - runs.len);
            let pattern = (0..BITS).step_by(stride).fold(0, |pattern, at| pattern | run << at);
            let (start, end) = (runs.offset as usize, runs.last() as usize + runs.len);
            self.set(start..end, pattern.rotate_left((start % BITS) as u32));
        } else {
            ranges(runs).for_each(|bits| self.set(bits, u64::MAX));
        }
    }

    /// Sets those of `bits` that `pattern` has in each word.
    #[inline]
    fn set(&mut self, bits: Range<usize>, pattern: u64) {
        let (head, tail) = (u64::MAX << (bits.start % BITS), u64::MAX >> (bits.end.wrapping_neg() % BITS));
        match &mut self.words[bits.start / BITS..bits.end.div_ceil(BITS)] {
            [] => {}
            [only] => *only |= pattern & head & tail,
            [first, middle @ .., last] => {
                *first |= pattern & head;
                middle.iter_mut().for_each(|word| *word |= pattern);
                *last |= pattern & tail;
            }
        }
    }

    /// The first bit from `from` on that differs from those of `unlike`.
    fn find(&self, from: usize, unlike: u64) -> Option<usize> {
        let first = (self.words.get(from / BITS)? ^ unlike) >> (from % BITS);
        if first != 0 {
            return Some(from + first.trailing_zeros() as usize);
        }
        let index =
            from / BITS + 1 + self.words[from / BITS + 1..].iter().position(|&word| word != unlike)?;
        Some(index * BITS + (self.words[index] ^ unlike).trailing_zeros() as usize)
    }

    /// The ranges of offsets that are covered.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.find(end, 0)?;
            end = self.find(start, u64::MAX).unwrap_or(self.span.len());
            Some(self.span.start + start..self.span.start + end)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_are_exactly_the_bytes_of_the_runs() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (start, mut expected) = (rng.usize(..100), Vec::new());
            let all: Vec<_> = (0..rng.usize(1..4))
                .map(|_| {
                    let stride = if rng.bool() { 1 << rng.u32(..8) } else { rng.usize(1..200) };
                    let (offset, len) = ((start + rng.usize(..200)) as isize, rng.usize(1..=stride));
                    Runs { offset, len, stride: stride as isize, count: rng.usize(1..130) }
                })
                .collect();
            expected.extend(all.iter().copied().flat_map(ranges).flatten());
            expected.sort_unstable();
            expected.dedup();
            let mut coverage = Coverage::new(start..expected[expected.len() - 1] + 1 + rng.usize(..2));
            all.iter().for_each(|&runs| coverage.add(runs));
            assert!(coverage.pieces().flatten().eq(expected), "seed {seed}");
            assert!(coverage.pieces().zip(coverage.pieces().skip(1)).all(|(one, next)| one.end < next.start));
        }
    }
}
