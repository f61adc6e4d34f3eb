//! Remembers the paths that have failed, since finding that out takes seconds and a job has many peers.

use rustc_hash::FxHashMap;

/// It fits an Ethernet that knows no jumbo frames.
pub(super) const SAFE_MTU: u16 = 1024;

/// A rail that has failed to so many hosts, and has worked to none, is tried no more.
const HOPELESS_AFTER: usize = 3;

/// What is known of one rail.
#[derive(Default)]
pub struct DeadEnds {
    /// Why it does not reach each of these hosts.
    causes: FxHashMap<String, String>,
    has_worked: bool,
    /// Whether some path has lost packets of the port's size, though short ones passed.
    pub is_narrow: bool,
}

impl DeadEnds {
    /// The longest packet of at most `mtu` bytes that passes, as far as is known.
    pub fn fit(&self, mtu: u16) -> u16 {
        if self.is_narrow { mtu.min(SAFE_MTU) } else { mtu }
    }

    pub fn note_failure(&mut self, host: &str, cause: String) {
        self.causes.insert(host.to_owned(), cause);
    }

    #[inline]
    pub fn note_success(&mut self) {
        self.has_worked = true;
    }

    /// Why `host` is not worth a try.
    pub fn cause(&self, host: &str) -> Option<String> {
        let is_hopeless = !self.has_worked && self.causes.len() >= HOPELESS_AFTER;
        let elsewhere = || self.causes.values().next().filter(|_| is_hopeless);
        let in_words = |cause| format!("the port has reached no host that it tried, such as {cause}");
        self.causes.get(host).cloned().or_else(|| elsewhere().map(in_words))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rail_is_given_up_only_if_it_has_never_worked() {
        let mut rail = DeadEnds::default();
        for host in ["a", "b", "c"] {
            assert_eq!(rail.cause(host), None);
            rail.note_failure(host, "silence".into());
        }
        assert!(rail.cause("d").is_some());
        rail.note_success();
        assert_eq!((rail.cause("a"), rail.cause("d")), (Some("silence".into()), None));
    }
}
