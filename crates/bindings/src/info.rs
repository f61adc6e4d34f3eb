//! Info objects.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::sync::{LazyLock, Mutex};

use candor_engine::Slab;

use crate::abi::{Abi, Constants, Decoded, Handle, Mpich, PredefinedInfo, Standard};
use crate::{Error, Result, lock};

const LONGEST_VALUE: usize = Mpich::MAX_INFO_VAL as usize;
const _: () = assert!(Mpich::MAX_INFO_VAL == Standard::MAX_INFO_VAL);

static OBJECTS: Mutex<Slab<Info>> = Mutex::new(Slab::new());
static ENVIRONMENT: LazyLock<Mutex<Info>> = LazyLock::new(|| Mutex::new(Info::of_process()));

/// When a key is removed, up to so many later ones keep their order, as in MPICH. Past that, the last takes its place.
const MOST_SHIFTED: usize = 256;

/// Keys and their values, in the order that the keys were first set. Neither need be UTF-8.
#[derive(Clone, Debug, Default)]
pub struct Info {
    entries: Vec<(Vec<u8>, Vec<u8>)>,
    /// Where each key is among the entries.
    places: BTreeMap<Vec<u8>, usize>,
}

impl Info {
    /// A copy of what the argument `info` holds. `MPI_INFO_NULL` holds nothing.
    pub fn from_handle<A: Abi>(info: A::Info) -> Result<Self> {
        if info == Handle::NULL { Ok(Self::default()) } else { Self::with::<A, _>(info, |info| info.clone()) }
    }

    /// A handle that the program must free.
    pub fn into_handle<A: Abi>(self) -> Result<A::Info> {
        lock(&OBJECTS).insert(self).map(Handle::object).ok_or_else(|| Error::too_many("info objects"))
    }

    /// Runs `action` on the object that the argument `info` names.
    pub(crate) fn with<A: Abi, R>(info: A::Info, action: impl FnOnce(&mut Self) -> R) -> Result<R> {
        let result = match info.decode() {
            Decoded::Predefined(PredefinedInfo::Env) => Some(action(&mut lock(&ENVIRONMENT))),
            Decoded::Object(key) => lock(&OBJECTS).get_mut(key).map(action),
            Decoded::Null | Decoded::Invalid => None,
        };
        result.ok_or_else(|| info.invalid("info"))
    }

    pub(crate) fn free<A: Abi>(info: A::Info) -> Result<()> {
        match info.decode() {
            Decoded::Object(key) if lock(&OBJECTS).remove(key).is_some() => Ok(()),
            _ => Err(info.invalid("info")),
        }
    }

    /// Adds to `MPI_INFO_ENV` what only starting MPI tells, such as `maxprocs`.
    pub fn set_in_environment(key: &str, value: impl AsRef<[u8]>) {
        lock(&ENVIRONMENT).set(key, value);
    }

    /// What the process knows of itself without starting MPI.
    pub(crate) fn of_process() -> Self {
        let mut info = Self::default();
        info.set_command(&std::env::args_os().map(OsStringExt::into_vec).collect::<Vec<_>>());
        let system = rustix::system::uname();
        info.set("host", system.nodename().to_bytes());
        info.set("arch", system.machine().to_bytes());
        if let Ok(directory) = std::env::current_dir() {
            info.set("wdir", directory.into_os_string().into_vec());
        }
        info
    }

    /// Sets `command` and `argv` from a command line, unless that is empty.
    pub(crate) fn set_command(&mut self, words: &[Vec<u8>]) {
        if let [command, arguments @ ..] = words {
            self.set("command", command);
            self.set("argv", arguments.join(&b' '));
        }
    }

    /// The value of `key`.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        Some(&self.entries[*self.places.get(key.as_ref())?].1)
    }

    /// The key that has `place` others before it.
    pub fn key_at(&self, place: usize) -> Option<&[u8]> {
        Some(&self.entries.get(place)?.0)
    }

    /// The value of `key` as a number or a `bool`. A hint that makes no sense counts as absent.
    pub fn parse<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        str::from_utf8(self.get(key)?).ok()?.trim().parse().ok()
    }

    /// Gives `key` a value, which is cut at `MPI_MAX_INFO_VAL`: programs size their buffers by that.
    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref().iter().copied().take(LONGEST_VALUE).collect());
        let place = *self.places.entry(key.to_vec()).or_insert(self.entries.len());
        match self.entries.get_mut(place) {
            Some((_, old)) => *old = value,
            None => self.entries.push((key.to_vec(), value)),
        }
    }

    /// Removes `key`, and says whether it was there.
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> bool {
        let Some(place) = self.places.remove(key.as_ref()) else { return false };
        let last = self.entries.len() - 1;
        let moved = if last - place <= MOST_SHIFTED {
            self.entries.remove(place);
            place..last
        } else {
            self.entries.swap_remove(place);
            place..place + 1
        };
        for place in moved {
            *self.places.get_mut(&self.entries[place].0).expect("every key has a place") = place;
        }
        true
    }

    /// Every key with its value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.entries.iter().map(|(key, value)| (key.as_slice(), value.as_slice()))
    }
}
