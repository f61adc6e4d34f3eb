//! Receives that wait for a message.

use super::fifo::Fifo;
use super::lists::Lists;
use super::{Pattern, SCAN};
use crate::Key;

#[derive(Default)]
pub(crate) struct Posted {
    queue: Fifo<(Pattern, Key)>,
    indexed: usize,
    index: Option<Box<Index>>,
}

#[derive(Default)]
struct Index {
    /// Each receive with its age, which decides between the lists that accept one message.
    lists: Lists<(u64, Key), 1>,
    ages: u64,
}

impl Posted {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.indexed == 0
    }

    pub fn len(&self) -> usize {
        self.queue.len() + self.indexed
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, receive: Key) {
        self.queue.push((pattern, receive));
    }

    /// Takes the oldest receive of all, if that is not indexed and accepts `message`.
    #[inline(always)]
    pub fn take_oldest(&mut self, message: Pattern) -> Option<Key> {
        let &(pattern, receive) = self.queue.oldest()?;
        if self.indexed != 0 || !pattern.accepts(message) {
            return None;
        }
        self.queue.remove(0);
        Some(receive)
    }

    /// Takes the oldest receive that accepts `message`.
    pub fn take(&mut self, message: Pattern) -> Option<Key> {
        if self.indexed == 0 {
            let found = self.queue.iter().take(SCAN).position(|(pattern, _)| pattern.accepts(message));
            if found.is_some() || self.queue.len() <= SCAN {
                let (_, receive) = self.queue[found?];
                self.queue.remove(found?);
                return Some(receive);
            }
        }
        let lists = self.index_all();
        let candidates = message.acceptors().into_iter().filter_map(|pattern| lists.oldest(pattern));
        let (node, _) = candidates.min_by_key(|&(_, (age, _))| age)?;
        let (_, receive) = lists.remove(node);
        self.indexed -= 1;
        Some(receive)
    }

    /// Removes a receive that was pushed with `pattern`.
    pub fn remove(&mut self, pattern: Pattern, receive: Key) {
        let lists = self.index_all();
        let node = lists.find(pattern, receive.bits(), |(_, key)| key.bits()).expect("the receive is posted");
        lists.remove(node);
        self.indexed -= 1;
    }

    fn index_all(&mut self) -> &mut Lists<(u64, Key), 1> {
        let index = self.index.get_or_insert_default();
        self.indexed += self.queue.len();
        for (pattern, receive) in self.queue.drain() {
            index.ages += 1;
            index.lists.push([pattern], (index.ages, receive));
        }
        &mut index.lists
    }
}
