//! A queue whose two ends cost a few instructions each, which a `VecDeque`'s wrapping does not.

use std::ops::Deref;

pub(super) struct Fifo<T> {
    entries: Vec<T>,
    /// The entries before this one have been taken.
    front: usize,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), front: 0 }
    }
}

impl<T: Copy> Fifo<T> {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.front == self.entries.len()
    }

    #[inline(always)]
    pub fn oldest(&self) -> Option<&T> {
        self.entries.get(self.front)
    }

    #[inline(always)]
    pub fn push(&mut self, entry: T) {
        if self.entries.len() == self.entries.capacity() {
            self.make_room();
        }
        self.entries.push(entry);
    }

    /// Leaves at least as much room as it moves, so that pushing takes constant time on average.
    #[cold]
    fn make_room(&mut self) {
        self.entries.drain(..std::mem::take(&mut self.front));
        self.entries.reserve(self.entries.len().max(8));
    }

    /// Removes the entry that has `older` entries before it, in time that grows with that number.
    #[inline(always)]
    pub fn remove(&mut self, older: usize) {
        if older != 0 {
            self.entries.copy_within(self.front..self.front + older, self.front + 1);
        }
        self.front += 1;
    }

    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        self.entries.drain(..).skip(std::mem::take(&mut self.front))
    }
}

impl<T> Deref for Fifo<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.entries[self.front..]
    }
}
