//! The values of all objects, found by key and listed by age, however many an object has.

use std::collections::BTreeMap;
use std::ffi::c_int;

use candor_engine::Key;

/// An object: the number of its handle, and the noun of its kind.
pub(super) type Owner = (c_int, &'static str);

/// An object without values takes no room.
pub(super) struct Shelves<T> {
    /// The serial number of the value under each key.
    serials: BTreeMap<(Owner, u32), u64>,
    values: BTreeMap<(Owner, u64), T>,
    last_serial: u64,
}

impl<T> Shelves<T> {
    pub const fn new() -> Self {
        Self { serials: BTreeMap::new(), values: BTreeMap::new(), last_serial: 0 }
    }

    pub fn get(&self, owner: Owner, key: Key) -> Option<&T> {
        self.values.get(&(owner, *self.serials.get(&(owner, key.bits()))?))
    }

    /// The values of `owner`, oldest first.
    pub fn of(&self, owner: Owner) -> impl DoubleEndedIterator<Item = &T> {
        self.values.range((owner, 0)..=(owner, u64::MAX)).map(|(_, value)| value)
    }

    /// Makes `value` the newest, in place of any under `key`.
    pub fn put(&mut self, owner: Owner, key: Key, value: T) {
        self.last_serial += 1;
        if let Some(old) = self.serials.insert((owner, key.bits()), self.last_serial) {
            self.values.remove(&(owner, old));
        }
        self.values.insert((owner, self.last_serial), value);
    }

    pub fn remove(&mut self, owner: Owner, key: Key) {
        if let Some(serial) = self.serials.remove(&(owner, key.bits())) {
            self.values.remove(&(owner, serial));
        }
    }
}
