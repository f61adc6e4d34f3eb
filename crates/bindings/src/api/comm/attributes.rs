//! A communicator's attributes.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use super::enter_early;
use crate::Attributes;
use crate::api::prelude::*;
use crate::error::code::last_used_code;

const PREDEFINED: usize = 7;

/// The program is given the address of a predefined attribute's value, and may keep it.
static VALUES: [AtomicI32; PREDEFINED] = [const { AtomicI32::new(0) }; PREDEFINED];

/// Finds a predefined attribute's value, if it has one.
type Lookup = fn() -> Result<Option<c_int>>;

/// The attributes that every communicator answers for, as in MPICH.
fn predefined<A: Abi>() -> [(c_int, Lookup); PREDEFINED] {
    [
        (A::TAG_UB, || Ok(Some(c_int::MAX))),
        (A::HOST, || Ok(Some(A::PROC_NULL))),
        (A::IO, || Ok(Some(A::ANY_SOURCE))),
        // The ranks of a host read one clock, and those of different hosts do not.
        (A::WTIME_IS_GLOBAL, || Ok(Some(runtime::is_on_one_host()?.into()))),
        (A::LASTUSEDCODE, || Ok(Some(last_used_code::<A>()))),
        (A::APPNUM, || Ok(runtime::appnum()?.map(|number| number as c_int))),
        (A::UNIVERSE_SIZE, || Ok(runtime::universe_size()?.map(|size| size as c_int))),
    ]
}

/// `MPI_Comm_get_attr`.
pub unsafe fn comm_get_attr<A: Abi>(
    comm: A::Comm,
    comm_keyval: c_int,
    attribute_val: *mut c_void,
    flag: *mut c_int,
) -> Result<()> {
    enter_early::<A>(comm)?;
    let (out, flag) = (arg::out("attribute_val", attribute_val.cast())?, arg::out("flag", flag)?);
    let value = match predefined::<A>().into_iter().zip(&VALUES).find(|((key, _), _)| *key == comm_keyval) {
        Some(((_, look_up), place)) => look_up()?.map(|value| {
            place.store(value, Relaxed);
            place.as_ptr().cast()
        }),
        None => Attributes::<A, _>::of(comm).get(comm_keyval)?,
    };
    flag.set(value.inspect(|&value| out.set(value)).is_some().into());
    Ok(())
}

/// `MPI_Comm_set_attr`.
pub fn comm_set_attr<A: Abi>(comm: A::Comm, comm_keyval: c_int, attribute_val: *mut c_void) -> Result<()> {
    let (mut mpi, key) = enter_early::<A>(comm)?;
    mpi.comms[key].has_attributes = true;
    drop(mpi);
    Attributes::<A, _>::of(comm).set(comm_keyval, attribute_val)
}

/// `MPI_Comm_delete_attr`.
pub fn comm_delete_attr<A: Abi>(comm: A::Comm, comm_keyval: c_int) -> Result<()> {
    enter_early::<A>(comm)?;
    Attributes::<A, _>::of(comm).delete(comm_keyval)
}
