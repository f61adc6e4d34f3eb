//! Process sets.

use candor_engine::{Group, Key, SELF, WORLD};

use crate::Info;
use crate::api::group::write_group;
use crate::api::info::write_info;
use crate::api::prelude::*;
use crate::objects::Session;

/// Each set's name, and the communicator that has its members.
const SETS: [(&str, Key); 2] = [("mpi://WORLD", WORLD), ("mpi://SELF", SELF)];

/// The members of the set that is called `name`, if there is one. As in MPICH, case does not matter.
pub(crate) fn find_set<'a>(state: &'a State, name: &[u8]) -> Option<&'a Group> {
    let (_, comm) = SETS.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name))?;
    Some(state.engine.comm(*comm).expect("it is never freed").local())
}

unsafe fn members(state: &State, pset_name: *const c_char) -> Result<Group> {
    let name = arg::string("pset_name", pset_name)?;
    let Some(group) = find_set(state, name) else {
        bail!(Arg, "pset_name is \"{}\", but the sets are mpi://WORLD and mpi://SELF", name.escape_ascii());
    };
    Ok(group.clone())
}

/// `MPI_Session_get_num_psets`.
pub unsafe fn session_get_num_psets<A: Abi>(
    session: A::Session,
    info: A::Info,
    npset_names: *mut c_int,
) -> Result<()> {
    Session::call::<A, _>(session, |_, _| {
        Info::from_handle::<A>(info)?;
        arg::write("npset_names", npset_names, SETS.len() as c_int)
    })
}

/// `MPI_Session_get_nth_pset`.
pub unsafe fn session_get_nth_pset<A: Abi>(
    session: A::Session,
    info: A::Info,
    n: c_int,
    pset_len: *mut c_int,
    pset_name: *mut c_char,
) -> Result<()> {
    Session::call::<A, _>(session, |_, _| {
        Info::from_handle::<A>(info)?;
        let Some((name, _)) = SETS.get(n as usize) else {
            bail!(Arg, "n is {n}, but there are {} process sets", SETS.len());
        };
        let pset_len = arg::out("pset_len", pset_len)?;
        arg::write_string(
            "pset_name",
            pset_name,
            pset_len.get().non_negative("pset_len", Class::Arg)?,
            name.as_bytes(),
        )?;
        pset_len.set(name.len() as c_int + 1);
        Ok(())
    })
}

/// `MPI_Session_get_pset_info`.
pub unsafe fn session_get_pset_info<A: Abi>(
    session: A::Session,
    pset_name: *const c_char,
    info: *mut A::Info,
) -> Result<()> {
    Session::call::<A, _>(session, |mpi, _| {
        let mut facts = Info::default();
        facts.set("mpi_size", members(&mpi, pset_name)?.size().to_string());
        write_info::<A>("info", info, facts)
    })
}

/// `MPI_Group_from_session_pset`.
pub unsafe fn group_from_session_pset<A: Abi>(
    session: A::Session,
    pset_name: *const c_char,
    newgroup: *mut A::Group,
) -> Result<()> {
    Session::call::<A, _>(session, |mpi, key| {
        drop(mpi);
        write_group::<A>("newgroup", newgroup, |state| Ok((members(state, pset_name)?, Some(key))))
    })
}
