//! Pairs messages with receives in MPI's order, in constant time at any depth.
//!
//! Most programs receive in the order of sending, so each queue first looks at its few oldest entries. Only
//! when that misses are the entries moved into a hashed index, each at most once. Everything in an index is
//! older than everything still in its queue.

mod fifo;
mod lists;
mod posted;
mod unexpected;

pub(crate) use posted::Posted;
pub(crate) use unexpected::Unexpected;

use crate::Rank;

/// The wildcard for a source or a tag.
pub const ANY: u32 = u32::MAX;

/// How many entries are tried in turn before a queue is indexed.
const SCAN: usize = 32;

/// The source and tag of a message, or those that a receive asks for, which may be [`ANY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// A rank of the communicator's remote group.
    pub source: Rank,
    /// The tag.
    pub tag: u32,
}

impl Pattern {
    #[inline(always)]
    pub(crate) fn accepts(self, message: Self) -> bool {
        (self.source == message.source || self.source == ANY) && (self.tag == message.tag || self.tag == ANY)
    }

    /// The patterns that accept this message.
    fn acceptors(self) -> [Self; 4] {
        [self, Self { source: ANY, ..self }, Self { tag: ANY, ..self }, Self { source: ANY, tag: ANY }]
    }
}

/// One channel of one communicator.
#[derive(Default)]
pub(crate) struct Queues {
    pub posted: Posted,
    pub unexpected: Unexpected,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;

    /// Takes the oldest entry that passes `test`, as the standard words it.
    fn take_oldest(list: &mut Vec<(Pattern, u32)>, test: impl Fn(Pattern, u32) -> bool) -> Option<u32> {
        list.iter().position(|&(pattern, id)| test(pattern, id)).map(|at| list.remove(at).1)
    }

    #[test]
    fn the_queues_agree_with_plain_lists() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut queues, mut posted, mut unexpected) = (Queues::default(), Vec::new(), Vec::new());
            let (variety, wild) = (random.u32(1..12), random.u8(..100));
            for id in 0..1500 {
                let exact = Pattern { source: random.u32(..variety), tag: random.u32(..variety) };
                // Bursts of one kind build deep queues.
                if random.u8(..10) < if id / 100 % 2 == 0 { 9 } else { 1 } {
                    let pattern =
                        if random.u8(..) < wild { exact.acceptors()[random.usize(1..4)] } else { exact };
                    let expected = take_oldest(&mut unexpected, |message, _| pattern.accepts(message));
                    assert_eq!(
                        queues.unexpected.peek(pattern),
                        expected.map(|id| id as usize),
                        "seed {seed}"
                    );
                    assert_eq!(
                        queues.unexpected.take(pattern),
                        expected.map(|id| id as usize),
                        "seed {seed}"
                    );
                    if expected.is_none() {
                        posted.push((pattern, id));
                        queues.posted.push(pattern, Key::from_bits(id));
                    }
                } else {
                    let expected = take_oldest(&mut posted, |pattern, _| pattern.accepts(exact));
                    let found = queues.posted.take_oldest(exact).or_else(|| queues.posted.take(exact));
                    assert_eq!(found, expected.map(Key::from_bits), "seed {seed}");
                    if expected.is_none() {
                        unexpected.push((exact, id));
                        queues.unexpected.push(exact, id as usize);
                    }
                }
                if random.u8(..50) == 0 && !posted.is_empty() {
                    let (pattern, id) = posted.remove(random.usize(..posted.len()));
                    queues.posted.remove(pattern, Key::from_bits(id));
                }
                if random.u8(..50) == 0 && !unexpected.is_empty() {
                    let (message, id) = unexpected.remove(random.usize(..unexpected.len()));
                    assert_eq!(queues.unexpected.remove(message, id as usize, Some), Some(id as usize));
                }
                assert_eq!(
                    (queues.posted.is_empty(), queues.unexpected.is_empty()),
                    (posted.is_empty(), unexpected.is_empty())
                );
            }
        }
    }
}
