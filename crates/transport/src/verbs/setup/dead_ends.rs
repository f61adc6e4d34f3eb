//! Remembers the paths that have failed, since finding that out takes seconds and a job has many peers.

use rustc_hash::FxHashMap;

/// It fits an Ethernet that knows no jumbo frames.
pub(super) const SAFE_MTU: u16 = 1024;

/// A rail that has failed to the same rail of so many hosts, and has worked to none, is tried no more with that.
const HOPELESS_AFTER: usize = 3;

/// What is known of one rail.
#[derive(Default)]
pub struct DeadEnds {
    /// For each rail of other hosts, why it does not reach that on each of these.
    causes: FxHashMap<usize, FxHashMap<String, String>>,
    has_worked: bool,
    /// Whether some path has lost packets of the port's size, though short ones passed.
    pub is_narrow: bool,
}

impl DeadEnds {
    /// The longest packet of at most `mtu` bytes that passes, as far as is known.
    pub fn fit(&self, mtu: u16) -> u16 {
        if self.is_narrow { mtu.min(SAFE_MTU) } else { mtu }
    }

    pub fn note_failure(&mut self, host: &str, rail: usize, cause: String) {
        self.causes.entry(rail).or_default().insert(host.to_owned(), cause);
    }

    #[inline]
    pub fn note_success(&mut self) {
        self.has_worked = true;
    }

    /// Why that rail of `host` is not worth a try.
    pub fn cause(&self, host: &str, rail: usize) -> Option<String> {
        let causes = self.causes.get(&rail)?;
        let is_hopeless = !self.has_worked && causes.len() >= HOPELESS_AFTER;
        let elsewhere = || causes.values().next().filter(|_| is_hopeless);
        let in_words = |cause| format!("the port has reached no host that it tried, such as {cause}");
        causes.get(host).cloned().or_else(|| elsewhere().map(in_words))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rail_is_given_up_only_if_it_has_never_worked() {
        let mut rail = DeadEnds::default();
        for host in ["a", "b", "c"] {
            assert_eq!(rail.cause(host, 0), None);
            rail.note_failure(host, 0, "silence".into());
        }
        assert!(rail.cause("d", 0).is_some() && rail.cause("a", 1).is_none());
        rail.note_success();
        assert_eq!((rail.cause("a", 0), rail.cause("d", 0)), (Some("silence".into()), None));
    }
}
