//! The few calls of the site's `libpmix` that a rank needs, which are the same from PMIx 2 on.
#![allow(unsafe_code, reason = "calls a C library")]

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::{null, null_mut};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

use crate::Error;

/// The rank that stands for the whole job.
pub const JOB: u32 = u32::MAX - 1;
const NOT_FOUND: c_int = -46;
const SCOPE_GLOBAL: u8 = 3;
const TYPE_BOOL: u16 = 1;
const TYPE_STRING: u16 = 3;
const TYPE_UINT32: u16 = 14;

/// `pmix_proc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    text: *const c_char,
    widest: [usize; 3],
}

/// `pmix_info_t`.
#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn flag(name: &CStr) -> Self {
        let mut key = [0; 512];
        key[..name.count_bytes()].copy_from_slice(name.to_bytes());
        Self { key, flags: 0, value: Value { kind: TYPE_BOOL, data: Data { flag: true } } }
    }
}

/// What the launcher holds under a key.
pub enum Found {
    Number(u32),
    Text(String),
    Nothing,
}

struct Calls {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Calls {
    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: the library is the site's own, and its functions have the types that the standard gives.
        unsafe {
            // Its plug-ins look for its symbols, and its thread runs until the process ends.
            let library =
                std::mem::ManuallyDrop::new(Library::open(Some("libpmix.so.2"), RTLD_LAZY | RTLD_GLOBAL)?);
            Ok(Self {
                init: *library.get(c"PMIx_Init")?,
                put: *library.get(c"PMIx_Put")?,
                commit: *library.get(c"PMIx_Commit")?,
                fence: *library.get(c"PMIx_Fence")?,
                get: *library.get(c"PMIx_Get")?,
                abort: *library.get(c"PMIx_Abort")?,
                finalize: *library.get(c"PMIx_Finalize")?,
                error_string: *library.get(c"PMIx_Error_string")?,
            })
        }
    }
}

/// The library, connected to the launcher.
pub struct Pmix {
    calls: Calls,
    own: Process,
}

fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|error| Error::Io(error.into()))
}

impl Pmix {
    pub fn connect() -> Result<Self, Error> {
        let calls = Calls::load().map_err(|error| {
            Error::NoPmix(std::error::Error::source(&error).unwrap_or(&error).to_string())
        })?;
        let mut pmix = Self { calls, own: Process { namespace: [0; 256], rank: 0 } };
        // SAFETY: it fills in a process.
        let status = unsafe { (pmix.calls.init)(&mut pmix.own, null(), 0) };
        pmix.check("PMIx_Init", status).map(|()| pmix)
    }

    pub fn rank(&self) -> u32 {
        self.own.rank
    }

    fn check(&self, call: &'static str, status: c_int) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it gives a constant string for any status.
        let reason = unsafe { CStr::from_ptr((self.calls.error_string)(status)) };
        Err(Error::Pmix { call, reason: reason.to_string_lossy().into() })
    }

    pub fn put(&self, key: &str, text: &str) -> Result<(), Error> {
        let (key, text) = (c_string(key)?, c_string(text)?);
        let value = Value { kind: TYPE_STRING, data: Data { text: text.as_ptr() } };
        // SAFETY: it copies the key and the value.
        self.check("PMIx_Put", unsafe { (self.calls.put)(SCOPE_GLOBAL, key.as_ptr(), &value) })
    }

    /// Waits for all ranks, and brings what they have put to every host.
    pub fn fence(&self) -> Result<(), Error> {
        // SAFETY: it takes nothing.
        self.check("PMIx_Commit", unsafe { (self.calls.commit)() })?;
        let (all, collect) = (Process { rank: JOB, ..self.own }, Info::flag(c"pmix.collect"));
        // SAFETY: each list has one item.
        self.check("PMIx_Fence", unsafe { (self.calls.fence)(&all, 1, &collect, 1) })
    }

    /// Looks `key` up on this host, without waiting for it to appear.
    pub fn get(&self, rank: u32, key: &str) -> Result<Found, Error> {
        let (process, key) = (Process { rank, ..self.own }, c_string(key)?);
        let (at_once, mut value) = (Info::flag(c"pmix.immediate"), null_mut());
        // SAFETY: the list has one item.
        let status = unsafe { (self.calls.get)(&process, key.as_ptr(), &at_once, 1, &mut value) };
        if status == NOT_FOUND {
            return Ok(Found::Nothing);
        }
        self.check("PMIx_Get", status)?;
        // SAFETY: on success the caller owns a value from `malloc`, whose kind names the member that is set.
        unsafe {
            let found = match *value {
                Value { kind: TYPE_UINT32, data: Data { number } } => Found::Number(number),
                Value { kind: TYPE_STRING, data: Data { text } } if !text.is_null() => {
                    let copy = CStr::from_ptr(text).to_string_lossy().into_owned();
                    libc::free(text.cast_mut().cast());
                    Found::Text(copy)
                }
                _ => Found::Nothing,
            };
            libc::free(value.cast());
            Ok(found)
        }
    }

    pub fn abort(&self, code: i32) {
        // SAFETY: no list means the whole job.
        unsafe { (self.calls.abort)(code, c"MPI_Abort".as_ptr(), null(), 0) };
    }

    pub fn finalize(&self) -> Result<(), Error> {
        // SAFETY: the list is empty.
        self.check("PMIx_Finalize", unsafe { (self.calls.finalize)(null(), 0) })
    }
}
