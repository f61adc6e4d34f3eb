//! Foresees whether the first packet of a burst will have company, from the bursts before it.
//!
//! Writing it at once would then cost a second system call, and its receiver would still wait for the rest. A wrong
//! guess delays a lone packet, so only a pattern that has repeated exactly is trusted.

/// The longest pattern, in bursts, and over how many it must have held.
const LONGEST_PERIOD: u32 = 4;
const EVIDENCE: u32 = 16;

/// A bit for each of a link's bursts, the latest lowest, which is set if it had several packets.
#[derive(Default)]
pub struct Rhythm(u32);

impl Rhythm {
    /// Notes the first packet of a burst, and says whether more are expected.
    pub fn begin_burst(&mut self) -> bool {
        let past = self.0;
        self.0 <<= 1;
        let repeats = |period: &u32| (past ^ (past >> period)).trailing_zeros() >= EVIDENCE;
        (1..=LONGEST_PERIOD).find(repeats).is_some_and(|period| (past >> (period - 1)) & 1 == 1)
    }

    /// Notes any other packet.
    pub fn continue_burst(&mut self) {
        self.0 |= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether company was expected in each burst, given whether it came.
    fn guesses(bursts: &[bool]) -> Vec<bool> {
        let mut rhythm = Rhythm::default();
        let guess = |&has_company: &bool| {
            let guess = rhythm.begin_burst();
            if has_company {
                rhythm.continue_burst();
            }
            guess
        };
        bursts.iter().map(guess).collect()
    }

    #[test]
    fn a_short_pattern_is_learnt_and_no_lone_packet_waits_meanwhile() {
        for pattern in
            [&[true][..], &[false], &[true, false], &[false, true, true], &[true, false, false, false]]
        {
            let bursts = pattern.repeat(40);
            let guesses = guesses(&bursts);
            assert_eq!(guesses[24..], bursts[24..]);
            assert!(guesses.iter().zip(&bursts).all(|(guess, has_company)| guess <= has_company));
        }
    }

    #[test]
    fn only_the_first_lone_packet_after_a_pattern_waits() {
        let guesses = guesses(&[[true; 40], [false; 40]].concat());
        assert_eq!(guesses[40..].iter().filter(|&&guess| guess).count(), 1);
    }
}
