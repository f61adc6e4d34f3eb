//! Objects that live until the program has freed its handles and nothing else uses them.

use std::sync::Mutex;

use candor_engine::{Key, Slab};

use crate::{Error, Result, lock};

/// A table of such objects. A user of one has a clone, and so needs no lock.
pub(crate) struct Registry<T>(Mutex<Slab<Entry<T>>>);

struct Entry<T> {
    value: T,
    /// How many handles the program has yet to free.
    handles: usize,
    /// How many [`Registered`] values there are.
    users: usize,
}

/// Keeps an object of a [`Registry`] alive.
pub(crate) struct Registered<T: 'static> {
    registry: &'static Registry<T>,
    pub key: Key,
    pub value: T,
}

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Slab::new()))
    }

    /// Changes an entry, and removes it if that leaves it unused.
    fn update<R>(&self, key: Key, change: impl FnOnce(&mut Entry<T>) -> R) -> Option<R> {
        let mut entries = lock(&self.0);
        let entry = entries.get_mut(key)?;
        let result = change(entry);
        if entry.handles == 0 && entry.users == 0 {
            entries.remove(key);
        }
        Some(result)
    }
}

impl<T: Clone> Registry<T> {
    /// Stores `value`, to which the program then has one handle. `what` is its plural, for an error.
    pub fn insert(&self, value: T, what: &str) -> Result<Key> {
        lock(&self.0).insert(Entry { value, handles: 1, users: 0 }).ok_or_else(|| Error::too_many(what))
    }

    pub fn get(&'static self, key: Key) -> Option<Registered<T>> {
        self.update(key, |entry| {
            entry.users += 1;
            Registered { registry: self, key, value: entry.value.clone() }
        })
    }

    /// Changes an object, for the users that come later.
    pub fn change(&self, key: Key, change: impl FnOnce(&mut T)) {
        self.update(key, |entry| change(&mut entry.value));
    }

    /// Takes back one of the program's handles, if it has any.
    pub fn free_handle(&self, key: Key) -> Option<()> {
        self.update(key, |entry| entry.handles.checked_sub(1).map(|left| entry.handles = left))?
    }
}

impl<T> Registered<T> {
    /// Gives the program one more handle.
    pub fn new_handle(&self) -> Key {
        self.registry.update(self.key, |entry| entry.handles += 1);
        self.key
    }
}

impl<T: Clone> Clone for Registered<T> {
    fn clone(&self) -> Self {
        self.registry.get(self.key).expect("`self` keeps it alive")
    }
}

impl<T> Drop for Registered<T> {
    fn drop(&mut self) {
        self.registry.update(self.key, |entry| entry.users -= 1);
    }
}
