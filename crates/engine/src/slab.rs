//! Storage whose keys are small enough to be MPI handles.

use std::ops::{Index, IndexMut};

const INDEX_BITS: u32 = 24;
const GENERATION: u32 = 1 << INDEX_BITS;
const KEY_MASK: u32 = (1 << Key::BITS) - 1;
/// Set in a vacant slot's key, so that no real key equals it.
const VACANT: u32 = 1 << 31;

/// Names a value in a [`Slab`]: an index, and three generation bits that catch most stale keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u32);

impl Key {
    /// The width of a key. A 32-bit handle has the rest for the object's kind.
    pub const BITS: u32 = INDEX_BITS + 3;
    /// How many values one slab can hold.
    pub const CAPACITY: usize = 1 << INDEX_BITS;

    /// The key in the low [`Key::BITS`] bits of `bits`.
    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits & KEY_MASK)
    }

    /// The key as a number.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.0
    }

    /// The slot, for tables kept beside the slab.
    #[inline]
    pub const fn index(self) -> usize {
        (self.0 & (GENERATION - 1)) as usize
    }
}

struct Slot<T> {
    key: u32,
    value: Option<T>,
}

/// Values named by [`Key`]s. A new slab hands out the keys 0, 1, 2 and so on.
pub struct Slab<T> {
    slots: Vec<Slot<T>>,
    vacant: Vec<u32>,
}

impl<T> Slab<T> {
    /// An empty slab.
    pub const fn new() -> Self {
        Self { slots: Vec::new(), vacant: Vec::new() }
    }

    /// Stores `value`, unless the slab already holds [`Key::CAPACITY`] values.
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Option<Key> {
        let index = match self.vacant.pop() {
            Some(index) => index,
            None => self.grow()?,
        };
        let slot = &mut self.slots[index as usize];
        slot.key &= KEY_MASK;
        // The slot was vacant, so there is nothing to drop.
        std::mem::forget(slot.value.replace(value));
        Some(Key(slot.key))
    }

    #[cold]
    fn grow(&mut self) -> Option<u32> {
        let index = self.slots.len() as u32;
        (self.slots.len() < Key::CAPACITY).then(|| {
            self.slots.push(Slot { key: index | VACANT, value: None });
            index
        })
    }

    /// Takes the value out, and makes `key` stale.
    #[inline(always)]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        let slot = self.slots.get_mut(key.index()).filter(|slot| slot.key == key.0)?;
        slot.key = (key.0 + GENERATION) & KEY_MASK | VACANT;
        self.vacant.push(key.index() as u32);
        slot.value.take()
    }

    /// The value, unless `key` is stale.
    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<&T> {
        self.slots.get(key.index()).filter(|slot| slot.key == key.0)?.value.as_ref()
    }

    /// The value, unless `key` is stale.
    #[inline(always)]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.slots.get_mut(key.index()).filter(|slot| slot.key == key.0)?.value.as_mut()
    }

    /// How many values are stored.
    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    /// Whether no value is stored.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every stored value, with its key.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        self.slots.iter().filter_map(|slot| Some((Key(slot.key), slot.value.as_ref()?)))
    }
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Index<Key> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: Key) -> &T {
        self.get(key).expect("the key is live")
    }
}

impl<T> IndexMut<Key> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, key: Key) -> &mut T {
        self.get_mut(key).expect("the key is live")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_stale_after_its_slot_is_reused() {
        let mut slab = Slab::new();
        let old = slab.insert("old").unwrap();
        assert_eq!(slab.remove(old), Some("old"));
        assert_eq!(slab.get(old), None);

        let new = slab.insert("new").unwrap();
        assert_eq!(new.index(), old.index());
        assert_eq!(slab.remove(old), None);
        assert_eq!(slab.iter().collect::<Vec<_>>(), [(new, &"new")]);
    }
}
