//! Questions about the library, the host and the time.

use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_getres};

use super::prelude::*;

/// `MPI_Get_version`.
pub unsafe fn get_version<A: Abi>(version: *mut c_int, subversion: *mut c_int) -> Result<()> {
    arg::write("version", version, A::VERSION)?;
    arg::write("subversion", subversion, A::SUBVERSION)
}

/// `MPI_Get_library_version`.
pub unsafe fn get_library_version<A: Abi>(version: *mut c_char, resultlen: *mut c_int) -> Result<()> {
    let release = env!("CARGO_PKG_VERSION");
    let text = format!("Candor {release} (MPI {}.{}, {} ABI)", A::VERSION, A::SUBVERSION, A::NAME);
    let length =
        arg::write_string("version", version, A::MAX_LIBRARY_VERSION_STRING as usize, text.as_bytes())?;
    arg::write("resultlen", resultlen, length)
}

/// `MPI_Abi_get_version`.
pub unsafe fn abi_get_version<A: Abi>(abi_major: *mut c_int, abi_minor: *mut c_int) -> Result<()> {
    arg::write("abi_major", abi_major, A::STANDARD_ABI_VERSION.0)?;
    arg::write("abi_minor", abi_minor, A::STANDARD_ABI_VERSION.1)
}

/// `MPI_Get_processor_name`.
pub unsafe fn get_processor_name<A: Abi>(name: *mut c_char, resultlen: *mut c_int) -> Result<()> {
    let system = rustix::system::uname();
    let length =
        arg::write_string("name", name, A::MAX_PROCESSOR_NAME as usize, system.nodename().to_bytes())?;
    arg::write("resultlen", resultlen, length)
}

fn seconds(time: Timespec) -> f64 {
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32).as_secs_f64()
}

/// `MPI_Wtime`: a clock that the ranks of a host share, and that never steps.
#[inline]
pub fn wtime() -> f64 {
    seconds(rustix::time::clock_gettime(ClockId::Monotonic))
}

/// `MPI_Wtick`.
pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

/// `MPI_Pcontrol`, which exists for profilers to intercept. Any further arguments are theirs.
pub fn pcontrol(_level: c_int) -> Result<()> {
    Ok(())
}

/// `MPIX_Query_cuda_support` and its two relatives: buffers must be in host memory.
pub fn mpix_query_support() -> c_int {
    0
}

/// `MPIX_GPU_query_support`.
pub unsafe fn mpix_gpu_query_support(_gpu_type: c_int, is_supported: *mut c_int) -> Result<()> {
    arg::write("is_supported", is_supported, mpix_query_support())
}
