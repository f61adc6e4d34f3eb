//! Addresses, and memory for the program.

use super::prelude::*;
use crate::Info;

/// A cache line, so that a long buffer or a window shares none with its neighbours.
const ALIGNMENT: usize = 64;
/// Less than this gains nothing by an alignment or a registration of its own, which cost more than the memory.
const SHORT: usize = 8 << 10;

/// What memory that is allocated with `info` starts at a multiple of.
pub(crate) fn alignment(info: &Info) -> usize {
    let hint = info.parse::<usize>("mpi_minimum_memory_alignment");
    hint.filter(|hint| hint.is_power_of_two()).unwrap_or(ALIGNMENT).max(ALIGNMENT)
}

/// `MPI_Get_address`.
pub unsafe fn get_address(location: *const c_void, address: *mut Aint) -> Result<()> {
    arg::write("address", address, location.expose_provenance() as Aint)
}

/// `MPI_Aint_add`.
pub fn aint_add(base: Aint, disp: Aint) -> Aint {
    base.wrapping_add(disp)
}

/// `MPI_Aint_diff`.
pub fn aint_diff(addr1: Aint, addr2: Aint) -> Aint {
    addr1.wrapping_sub(addr2)
}

/// `MPI_Alloc_mem`.
pub unsafe fn alloc_mem<A: Abi>(size: Aint, info: A::Info, baseptr: *mut c_void) -> Result<()> {
    let size = size.non_negative("size", Class::Arg)?;
    let baseptr = arg::out("baseptr", baseptr.cast::<*mut c_void>())?;
    let is_short = size < SHORT && info == Handle::NULL;
    let alignment =
        if is_short { align_of::<libc::max_align_t>() } else { alignment(&Info::from_handle::<A>(info)?) };
    let failure = libc::posix_memalign(baseptr.as_ptr(), alignment, size);
    ensure!(
        failure == 0,
        NoMem,
        "size is {size}, but that much memory is not available at alignment {alignment}"
    );
    if size >= SHORT {
        let start = baseptr.as_ptr().read().addr();
        candor_os::pages::own(start..start + size);
    }
    Ok(())
}

/// `MPI_Free_mem`.
pub unsafe fn free_mem(base: *mut c_void) -> Result<()> {
    if libc::malloc_usable_size(base) >= SHORT {
        candor_os::pages::disown(base.addr());
    }
    libc::free(base);
    Ok(())
}
