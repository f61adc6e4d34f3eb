//! Calls the installed MPI library, as a program would.
#![allow(unsafe_code, reason = "loads a C library and calls it")]

use std::ffi::{CStr, c_char, c_int};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use anyhow::{Context, Result};
use libloading::Library;

use crate::prefix;

// From `mpi.h`.
const COMM_WORLD: c_int = 0x4400_0000;
const BYTE: c_int = 0x4c00_010d;
const MAX_LIBRARY_VERSION_STRING: usize = 8192;

fn load() -> Result<ManuallyDrop<Library>> {
    let path = prefix()?.join("lib/libmpi.so.12");
    // SAFETY: it is Candor's own library, and is never unloaded.
    unsafe { Library::new(&path) }
        .map(ManuallyDrop::new)
        .with_context(|| format!("cannot load {}", path.display()))
}

/// The first line of the library's version.
pub fn version() -> Result<String> {
    let (library, mut text) = (load()?, [0_u8; MAX_LIBRARY_VERSION_STRING]);
    // SAFETY: this is the call's signature, and the buffer has the length that it asks for.
    unsafe {
        let get = library
            .get::<unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int>("MPI_Get_library_version")?;
        get(text.as_mut_ptr().cast(), &mut 0);
    }
    Ok(CStr::from_bytes_until_nul(&text)?.to_string_lossy().lines().next().unwrap_or_default().into())
}

/// Trades an empty message with every other rank. Any error is fatal, and the library reports it.
pub fn exchange() -> Result<()> {
    type Call<A, B> = unsafe extern "C" fn(A, B) -> c_int;
    type Trade = unsafe extern "C" fn(
        *mut u8,
        c_int,
        c_int,
        c_int,
        c_int,
        c_int,
        c_int,
        c_int,
        *mut [c_int; 5],
    ) -> c_int;
    let (library, mut rank, mut size) = (load()?, 0, 0);
    // SAFETY: these are the calls' signatures, and a status has five integers.
    unsafe {
        library.get::<Call<*mut c_int, *mut u8>>("MPI_Init")?(null_mut(), null_mut());
        library.get::<Call<c_int, *mut c_int>>("MPI_Comm_rank")?(COMM_WORLD, &mut rank);
        library.get::<Call<c_int, *mut c_int>>("MPI_Comm_size")?(COMM_WORLD, &mut size);
        let trade = library.get::<Trade>("MPI_Sendrecv_replace")?;
        for step in 1..size {
            trade(
                &mut 0,
                0,
                BYTE,
                (rank + step) % size,
                0,
                (rank + size - step) % size,
                0,
                COMM_WORLD,
                &mut [0; 5],
            );
        }
        library.get::<unsafe extern "C" fn() -> c_int>("MPI_Finalize")?();
    }
    Ok(())
}
