//! Dynamic processes: connecting to other jobs, and starting them.

pub mod connect;
pub mod names;
pub mod spawn;

use candor_engine::{Collective, Key};

use super::comm::create::{adopt, comm_free};
use super::comm::enter;
use super::comm::link::{Bridge, Side, run};
use super::prelude::*;
use crate::dynamic::errand::Errand;

/// Makes an intercommunicator of `parent` and another group, to which the root's `reach` finds the way.
fn join_groups<A: Abi, B: Bridge>(
    mut mpi: Mpi,
    parent: Key,
    root: c_int,
    reach: impl FnOnce() -> Result<B>,
) -> Result<Key> {
    let side = Side::new(&mpi, parent, ("root", Class::Root), root)?;
    let _errand = Errand::begin(&mut mpi);
    drop(mpi);
    let key = side.link::<A>(side.is_leader.then(reach))?;
    adopt(&mut *runtime::enter()?, parent, key);
    Ok(key)
}

/// `MPI_Comm_disconnect`.
pub unsafe fn comm_disconnect<A: Abi>(comm: *mut A::Comm) -> Result<()> {
    let handle = arg::read("comm", comm)?;
    let (mpi, key) = enter::<A>("comm", handle)?;
    if let Decoded::Predefined(_) = handle.decode() {
        return Err(handle.invalid("comm"));
    }
    let whole = mpi.engine.both_groups(key).unwrap_or(key);
    let members = mpi.engine.comm(whole).expect("it is usable").local().clone();
    mpi.wait(|state| (!state.engine.has_pending_on(key)).then_some(()))?;
    // Every member has now received what it is going to.
    run::<A>(whole, Collective::Barrier)?;
    comm_free::<A>(comm)?;
    runtime::enter()?.part_from(&members);
    Ok(())
}
