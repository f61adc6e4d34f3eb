//! The tool interface: settings as control variables, the engine's counters and queues as performance variables,
//! and events. It works before `MPI_Init` and after `MPI_Finalize` too.

pub mod category;
pub mod control;
pub mod event;
mod journal;
pub mod performance;
pub mod registration;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use candor_engine::{Key, Slab};

pub(crate) use control::written_settings;
pub(crate) use journal::attach;
pub(crate) use performance::refresh_gauges;

use super::prelude::*;
use crate::{Info, lock};

static USERS: AtomicUsize = AtomicUsize::new(0);

/// Any of the interface's handles.
type ToolHandle = *mut c_void;

/// Which kind of object a handle names. It lies above the number of the object, so no handle is null.
#[derive(Clone, Copy)]
enum Tag {
    Control = 1,
    Enumeration,
    Session,
    Performance,
    Registration,
}

impl Tag {
    fn handle(self, number: u32) -> ToolHandle {
        std::ptr::without_provenance_mut((self as usize) << 32 | number as usize)
    }

    fn number(self, handle: ToolHandle) -> Result<u32> {
        if handle.addr() >> 32 == self as usize { Ok(handle.addr() as u32) } else { Err(self.invalid()) }
    }

    fn invalid(self) -> Error {
        let class =
            if matches!(self, Self::Session) { Class::ToolInvalidSession } else { Class::ToolInvalidHandle };
        Error::new(class, "the handle was freed or never made")
    }
}

/// The objects behind one kind of handle.
struct Table<T>(Tag, Mutex<Slab<T>>);

impl<T> Table<T> {
    const fn new(tag: Tag) -> Self {
        Self(tag, Mutex::new(Slab::new()))
    }

    fn all(&self) -> MutexGuard<'_, Slab<T>> {
        lock(&self.1)
    }

    fn insert(&self, object: T) -> Result<ToolHandle> {
        let Some(key) = self.all().insert(object) else { bail!(ToolOutOfHandles, "there are too many") };
        Ok(self.0.handle(key.bits()))
    }

    fn with<R>(&self, handle: ToolHandle, action: impl FnOnce(&mut T) -> R) -> Result<R> {
        check_started()?;
        let key = Key::from_bits(self.0.number(handle)?);
        self.all().get_mut(key).map(action).ok_or_else(|| self.0.invalid())
    }

    fn remove(&self, handle: ToolHandle) -> Result<T> {
        check_started()?;
        let key = Key::from_bits(self.0.number(handle)?);
        self.all().remove(key).ok_or_else(|| self.0.invalid())
    }

    /// Takes out the objects that pass `test`. Their handles stay invalid when their places are used again.
    fn remove_all(&self, test: impl Fn(&T) -> bool) -> Vec<T> {
        let mut all = self.all();
        let keys: Vec<Key> = all.iter().filter(|(_, object)| test(object)).map(|(key, _)| key).collect();
        keys.into_iter().filter_map(|key| all.remove(key)).collect()
    }
}

fn not_started() -> Error {
    Error::new(Class::ToolNotInitialized, "it was called before MPI_T_init_thread")
}

fn check_started() -> Result<()> {
    if USERS.load(Relaxed) > 0 { Ok(()) } else { Err(not_started()) }
}

/// The item of a list that a tool names by its index.
fn item<T>(items: &[T], index: c_int) -> Result<&T> {
    check_started()?;
    let item = usize::try_from(index).ok().and_then(|index| items.get(index));
    item.ok_or_else(|| Error::new(Class::ToolInvalidIndex, format_args!("there is no index {index}")))
}

/// Answers a `get_num` call.
unsafe fn give_count(pointer: *mut c_int, count: usize) -> Result<()> {
    check_started()?;
    arg::write("the count", pointer, count as c_int)
}

/// Answers a `get_index` call, with the first of `names` that matches.
unsafe fn give_index<'a>(
    pointer: *mut c_int,
    name: *const c_char,
    names: impl IntoIterator<Item = Option<&'a str>>,
) -> Result<()> {
    check_started()?;
    let name = Some(arg::string("name", name)?);
    let Some(index) = names.into_iter().position(|other| other.map(str::as_bytes) == name) else {
        bail!(ToolInvalidName, "nothing has this name");
    };
    arg::write("the index", pointer, index as c_int)
}

/// Stores an output that a tool may leave out.
unsafe fn offer<T>(pointer: *mut T, value: T) {
    if !pointer.is_null() {
        pointer.write(value);
    }
}

/// Returns a string: as much as fits, or with no room just its length. Lengths count the terminator.
unsafe fn offer_string(buffer: *mut c_char, length: *mut c_int, text: &str) -> Result<()> {
    if let Some(length) = length.as_mut() {
        *length = 1 + match usize::try_from(*length) {
            Ok(room @ 1..) if !buffer.is_null() => {
                arg::write_string("a string", buffer, room, text.as_bytes())?
            }
            _ => text.len() as c_int,
        };
    }
    Ok(())
}

/// Returns an info object with no hints, since the interface has none.
unsafe fn offer_no_hints<A: Abi>(info: *mut A::Info) -> Result<()> {
    if let Some(info) = info.as_mut() {
        *info = Info::default().into_handle::<A>()?;
    }
    Ok(())
}

/// `MPI_T_init_thread`.
pub unsafe fn t_init_thread(required: c_int, provided: *mut c_int) -> Result<()> {
    arg::write("provided", provided, required)?;
    USERS.fetch_add(1, Relaxed);
    Ok(())
}

/// `MPI_T_finalize`.
pub fn t_finalize() -> Result<()> {
    journal::deliver();
    if USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1)).map_err(|_| not_started())? == 1 {
        performance::forget_all();
        journal::forget_all();
    }
    Ok(())
}

/// The name and the items of an enumeration: the choices of a setting or, past those, the elements of an event.
fn enumeration(enumtype: ToolHandle) -> Result<(&'static str, &'static [&'static str])> {
    check_started()?;
    let number = Tag::Enumeration.number(enumtype)? as usize;
    let found = match number.checked_sub(control::VARIABLES.len()) {
        None => control::choices(number),
        Some(event) => event::TYPES.get(event).map(|event| (event.name, event.elements)),
    };
    found.ok_or_else(|| Tag::Enumeration.invalid())
}

/// `MPI_T_enum_get_info`.
pub unsafe fn t_enum_get_info(
    enumtype: ToolHandle,
    num: *mut c_int,
    name: *mut c_char,
    name_len: *mut c_int,
) -> Result<()> {
    let (own_name, items) = enumeration(enumtype)?;
    offer(num, items.len() as c_int);
    offer_string(name, name_len, own_name)
}

/// `MPI_T_enum_get_item`. An item's value is its index.
pub unsafe fn t_enum_get_item(
    enumtype: ToolHandle,
    index: c_int,
    value: *mut c_int,
    name: *mut c_char,
    name_len: *mut c_int,
) -> Result<()> {
    offer_string(name, name_len, item(enumeration(enumtype)?.1, index)?)?;
    offer(value, index);
    Ok(())
}
