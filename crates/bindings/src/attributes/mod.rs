//! Attribute keys, and the values that the program caches under them.

#![allow(unsafe_code, reason = "keys carry the program's callbacks")]

mod shelves;

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::mem::transmute;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::{Arc, Mutex};

use candor_datatype::Predefined;
use candor_engine::Key;

use self::shelves::{Owner, Shelves};
use crate::abi::*;
use crate::registry::{Registered, Registry};
use crate::{Class, Error, Result, lock};

/// Sets a key's number apart from `MPI_KEYVAL_INVALID` and the predefined keys of any ABI.
const KEYVAL_MARK: u32 = 1 << Key::BITS;

static KEYVALS: Registry<Keyval> = Registry::new();
static CACHED: Mutex<Shelves<Attribute>> = Mutex::new(Shelves::new());

/// The kinds of object that have attributes.
pub trait Attributed: Kind {
    /// The name of the argument that is one of their keys.
    const KEYVAL: &str;
}

impl Attributed for PredefinedComm {
    const KEYVAL: &str = "comm_keyval";
}

impl Attributed for Predefined {
    const KEYVAL: &str = "type_keyval";
}

impl Attributed for PredefinedWin {
    const KEYVAL: &str = "win_keyval";
}

#[derive(Clone, Copy)]
struct Keyval {
    /// The [`Kind::NOUN`] of the handle that the callbacks take.
    noun: &'static str,
    copy: OpaqueFunction,
    delete: OpaqueFunction,
    extra_state: usize,
    proxies: Option<Proxies>,
}

/// What calls the callbacks of a key that another language made.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "their types say it")]
pub struct Proxies {
    pub copy: CopyProxy,
    pub delete: DeleteProxy,
}

/// Has the callbacks of `keyval` called through `proxies`.
///
/// # Safety
/// The proxies suit those callbacks.
pub unsafe fn set_proxies(keyval: c_int, proxies: Proxies) {
    KEYVALS.change(Key::from_bits(keyval as u32), |keyval| keyval.proxies = Some(proxies));
}

#[derive(Clone)]
struct Attribute {
    keyval: Registered<Keyval>,
    value: usize,
    /// The value again, if Fortran set it. C gets its address.
    integer: Option<Arc<usize>>,
}

impl Attribute {
    fn for_c(&self) -> *mut c_void {
        self.integer.as_ref().map_or(pointer(self.value), |integer| Arc::as_ptr(integer).cast_mut().cast())
    }
}

fn keyval_number(key: Key) -> c_int {
    (KEYVAL_MARK | key.bits()) as c_int
}

fn pointer(address: usize) -> *mut c_void {
    with_exposed_provenance_mut(address)
}

/// The attributes of the object whose handle is an `H`.
///
/// They are kept here by handle, so an object needs no field for them, but must [`clear`](Self::clear) them before
/// its handle is freed. Callbacks run inside these methods: the caller holds no lock, and has checked the handle.
/// Predefined keys are the caller's to answer, and are refused here.
pub struct Attributes<A, H>(H, PhantomData<A>);

impl<A: Abi, H: Handle<Predefined: Attributed>> Attributes<A, H> {
    /// The attributes of `object`.
    pub fn of(object: H) -> Self {
        Self(object, PhantomData)
    }

    pub(crate) fn create_keyval(
        copy: CopyFunction<H>,
        delete: DeleteFunction<H>,
        extra_state: *mut c_void,
    ) -> Result<c_int> {
        // SAFETY: all are function pointers, and the types are restored before a call.
        let (copy, delete) = unsafe {
            (
                transmute::<CopyFunction<H>, OpaqueFunction>(copy),
                transmute::<DeleteFunction<H>, OpaqueFunction>(delete),
            )
        };
        let keyval = Keyval {
            noun: H::Predefined::NOUN,
            copy,
            delete,
            extra_state: extra_state.expose_provenance(),
            proxies: None,
        };
        KEYVALS.insert(keyval, "attribute keys").map(keyval_number)
    }

    /// As in MPICH, a key that attributes still have may be freed again, as their delete callbacks often do.
    pub(crate) fn free_keyval(number: c_int) -> Result<()> {
        KEYVALS.free_handle(Self::keyval(number)?.key);
        Ok(())
    }

    fn keyval(number: c_int) -> Result<Registered<Keyval>> {
        let (key, noun) = (Key::from_bits(number as u32), H::Predefined::NOUN);
        KEYVALS
            .get(key)
            .filter(|keyval| keyval_number(key) == number && keyval.value.noun == noun)
            .ok_or_else(|| {
                let problem = format_args!("which is no key that the program has made for a {noun}");
                Error::new(Class::Keyval, format_args!("{} is {number:#x}, {problem}", H::Predefined::KEYVAL))
            })
    }

    fn owner(&self) -> Owner {
        (self.0.to_int(), H::Predefined::NOUN)
    }

    fn newest(&self) -> Option<Attribute> {
        lock(&CACHED).of(self.owner()).next_back().cloned()
    }

    fn find(&self, key: Key) -> Option<Attribute> {
        lock(&CACHED).get(self.owner(), key).cloned()
    }

    /// The value under `keyval`, if there is one.
    pub fn get(&self, keyval: c_int) -> Result<Option<*mut c_void>> {
        Ok(self.find(Self::keyval(keyval)?.key).map(|attribute| attribute.for_c()))
    }

    /// Whether Fortran set the value under `keyval`.
    pub(crate) fn is_integer(&self, keyval: c_int) -> Result<bool> {
        Ok(self.find(Self::keyval(keyval)?.key).is_some_and(|attribute| attribute.integer.is_some()))
    }

    /// Notes that Fortran set the value under `keyval`.
    pub(crate) fn make_integer(&self, keyval: c_int) -> Result<()> {
        if let Some(attribute) = self.find(Self::keyval(keyval)?.key) {
            self.store(Attribute { integer: Some(attribute.value.into()), ..attribute });
        }
        Ok(())
    }

    /// Stores `value`, after deleting the one that it replaces.
    pub fn set(&self, keyval: c_int, value: *mut c_void) -> Result<()> {
        let attribute =
            Attribute { keyval: Self::keyval(keyval)?, value: value.expose_provenance(), integer: None };
        self.delete(keyval)?;
        self.store(attribute);
        Ok(())
    }

    fn store(&self, attribute: Attribute) {
        lock(&CACHED).put(self.owner(), attribute.keyval.key, attribute);
    }

    /// Deletes the value under `keyval`, if there is one. It stays if its callback fails.
    pub fn delete(&self, keyval: c_int) -> Result<()> {
        self.find(Self::keyval(keyval)?.key).map_or(Ok(()), |attribute| self.remove(&attribute))
    }

    /// Deletes every value, newest first, and stops at a callback that fails.
    pub fn clear(&self) -> Result<()> {
        while let Some(attribute) = self.newest() {
            self.remove(&attribute)?;
        }
        Ok(())
    }

    fn remove(&self, attribute: &Attribute) -> Result<()> {
        let Registered { key, value: keyval, .. } = attribute.keyval;
        // SAFETY: `keyval` admits only keys made for this kind of handle.
        let code = unsafe {
            transmute::<OpaqueFunction, DeleteFunction<H>>(keyval.delete).map_or(0, |delete| {
                let (number, extra_state) = (keyval_number(key), pointer(keyval.extra_state));
                let (is_integer, value) = (attribute.integer.is_some().into(), pointer(attribute.value));
                match keyval.proxies {
                    Some(proxies) => (proxies.delete)(
                        keyval.delete,
                        self.0.to_int(),
                        number,
                        is_integer,
                        value,
                        extra_state,
                    ),
                    None => delete(self.0, number, attribute.for_c(), extra_state),
                }
            })
        };
        Error::check_callback("an attribute's delete callback", code)?;
        lock(&CACHED).remove(self.owner(), key);
        Ok(())
    }

    /// Gives `duplicate` the values that their callbacks choose to copy. If one fails, it is left with none.
    pub fn copy_to(&self, duplicate: H) -> Result<()> {
        let duplicate = Self::of(duplicate);
        let originals: Vec<_> = lock(&CACHED).of(self.owner()).cloned().collect();
        for attribute in originals {
            match self.copy(&attribute) {
                Ok(Some(copy)) => duplicate.store(copy),
                Ok(None) => {}
                Err(error) => {
                    while let Some(copied) = duplicate.newest() {
                        lock(&CACHED).remove(duplicate.owner(), copied.keyval.key);
                        // The failure to copy is the one to report.
                        let _ = duplicate.remove(&copied);
                    }
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn copy(&self, attribute: &Attribute) -> Result<Option<Attribute>> {
        let (keyval, is_integer) = (&attribute.keyval, attribute.integer.is_some());
        // SAFETY: `keyval` admits only keys made for this kind of handle.
        let function = unsafe { transmute::<OpaqueFunction, CopyFunction<H>>(keyval.value.copy) };
        let Some(function) = function else { return Ok(None) };
        if Some(function as usize) == A::DUP_FN {
            return Ok(Some(attribute.clone()));
        }
        let (number, extra_state) = (keyval_number(keyval.key), pointer(keyval.value.extra_state));
        let (mut copy, mut flag) = (null_mut::<c_void>(), 0);
        // SAFETY: these are the arguments that the standard promises a copy callback.
        let code = unsafe {
            match keyval.value.proxies {
                Some(Proxies { copy: proxy, .. }) => {
                    let (object, value) = (self.0.to_int(), pointer(attribute.value));
                    proxy(
                        keyval.value.copy,
                        object,
                        number,
                        extra_state,
                        is_integer.into(),
                        value,
                        &mut copy,
                        &mut flag,
                    )
                }
                None => function(
                    self.0,
                    number,
                    extra_state,
                    attribute.for_c(),
                    (&raw mut copy).cast(),
                    &mut flag,
                ),
            }
        };
        Error::check_callback("an attribute's copy callback", code)?;
        let value = copy.expose_provenance();
        Ok((flag != 0).then(|| match keyval.value.proxies {
            // A C callback that passes an integer's address on means the integer.
            None if copy == attribute.for_c() => attribute.clone(),
            proxies => {
                let integer = (is_integer && proxies.is_some()).then(|| value.into());
                Attribute { keyval: keyval.clone(), value, integer }
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Comm = <Mpich as Abi>::Comm;
    type Cache = Attributes<Mpich, Comm>;

    const UNCOPYABLE: usize = 13;

    unsafe extern "C-unwind" fn increment(
        _: Comm,
        _: c_int,
        _: *mut c_void,
        value: *mut c_void,
        copy: *mut c_void,
        flag: *mut c_int,
    ) -> c_int {
        // SAFETY: `Attributes::copy` passes two of its locals.
        unsafe { (*copy.cast::<usize>(), *flag) = (value.addr() + 1, 1) };
        c_int::from(value.addr() == UNCOPYABLE)
    }

    /// Logs the value, which it looks up again to show that a callback can call back.
    unsafe extern "C-unwind" fn log(
        comm: Comm,
        keyval: c_int,
        value: *mut c_void,
        log: *mut c_void,
    ) -> c_int {
        assert!(Cache::of(comm).get(keyval).is_ok());
        // SAFETY: the test passes its log as the extra state.
        unsafe { (*log.cast::<Vec<usize>>()).push(value.addr()) };
        0
    }

    #[test]
    fn values_are_copied_replaced_and_deleted_through_their_callbacks() {
        let mut deleted = Vec::<usize>::new();
        let state = (&raw mut deleted).cast();
        let [old, new] = [1, 2].map(|key| Cache::of(Comm::object(Key::from_bits(key))));
        let [first, second] =
            [(); 2].map(|()| Cache::create_keyval(Some(increment), Some(log), state).unwrap());
        let uncopied = Cache::create_keyval(None, None, state).unwrap();
        for (keyval, value) in [(first, 1), (first, 10), (second, 20), (uncopied, 30)] {
            old.set(keyval, pointer(value)).unwrap();
        }
        Cache::free_keyval(first).unwrap();

        old.copy_to(new.0).unwrap();
        assert_eq!((new.get(second).unwrap(), new.get(uncopied).unwrap()), (Some(pointer(21)), None));
        new.clear().unwrap();

        old.set(second, pointer(UNCOPYABLE)).unwrap();
        assert_eq!(old.copy_to(new.0).unwrap_err().into_code::<Mpich>("MPI_Comm_dup"), 1);
        assert_eq!(new.get(first).unwrap(), None);

        old.clear().unwrap();
        assert_eq!(deleted, [1, 21, 11, 20, 11, UNCOPYABLE, 10]);
        assert!(old.get(first).is_err(), "a freed key goes with its last attribute");
    }
}
