//! Communicators that have no parent: their members meet under a name.

use candor_engine::{Group, Key, Rank};

use super::create::{adopt, complete};
use super::inter::Messages;
use super::link::Side;
use crate::api::prelude::*;
use crate::objects::CommData;
use crate::{ErrorHandler, Info, Subject};

/// A communicator that lasts for one call. It stands in as the parent of the one that the call makes.
struct Meeting(Key);

impl Drop for Meeting {
    fn drop(&mut self) {
        if let Ok(mut mpi) = runtime::enter() {
            mpi.engine.free_comm(self.0);
        }
    }
}

/// The arguments that both calls have.
struct Terms<'a> {
    name: &'a [u8],
    inherited: CommData,
    hints: Info,
    group: Group,
    me: Option<Rank>,
}

impl Terms<'_> {
    fn meet(&self, group: Group) -> Result<Meeting> {
        let mut mpi = runtime::enter()?;
        let Some(key) = mpi.engine.add_meeting(self.name, group)? else {
            let name = self.name.escape_ascii();
            bail!(Arg, "stringtag is \"{name}\", which another thread is using for the same group");
        };
        mpi.comms.insert(key, self.inherited.clone());
        Ok(Meeting(key))
    }
}

/// Checks the common arguments, and lets `make` make the communicator. Its errors go to `errhandler`.
unsafe fn create<A: Abi>(
    (group_name, group): (&str, A::Group),
    (stringtag, info, errhandler): (*const c_char, A::Info, A::Errhandler),
    (out_name, out): (&str, *mut A::Comm),
    make: impl FnOnce(&Terms) -> Result<A::Comm>,
) -> Result<()> {
    let handler = ErrorHandler::or_fatal::<A, A::Comm>(errhandler)?;
    let attempt = || {
        let (out, name) = (arg::new_handle(out_name, out)?, arg::string("stringtag", stringtag)?);
        let (length, limit) = (name.len(), A::MAX_STRINGTAG_LEN as usize);
        ensure!(
            length <= limit,
            Arg,
            "stringtag has {length} characters, but MPI_MAX_STRINGTAG_LEN is {limit}"
        );
        let mpi = runtime::enter()?;
        let (error_handler, session) = (Some(handler.clone()), mpi.session_of_group::<A>(group));
        let group = mpi.group::<A>(group_name, group)?.clone();
        let inherited = CommData { error_handler, session, ..CommData::default() };
        let terms = Terms {
            name,
            inherited,
            hints: Info::from_handle::<A>(info)?,
            me: mpi.own_rank_in(&group),
            group,
        };
        drop(mpi);
        if terms.group.size() == 0 {
            return Ok(());
        }
        ensure!(terms.me.is_some(), Group, "{group_name} does not contain the calling process");
        out.set(make(&terms)?);
        if let Decoded::Object(key) = out.get().decode() {
            runtime::enter()?.comms[key].take_hints(&terms.hints);
        }
        Ok(())
    };
    attempt().map_err(|error: Error| error.on(Subject::Comm(Decoded::Null), handler.clone()))
}

/// `MPI_Comm_create_from_group`.
pub unsafe fn comm_create_from_group<A: Abi>(
    group: A::Group,
    stringtag: *const c_char,
    info: A::Info,
    errhandler: A::Errhandler,
    newcomm: *mut A::Comm,
) -> Result<()> {
    create::<A>(("group", group), (stringtag, info, errhandler), ("newcomm", newcomm), |terms| {
        let meeting = terms.meet(terms.group.clone())?;
        let mut mpi = runtime::enter()?;
        let creation = mpi.engine.create(meeting.0, terms.group.clone(), Some(0))?;
        complete::<A>(mpi, meeting.0, creation, None)
    })
}

/// `MPI_Intercomm_create_from_groups`.
pub unsafe fn intercomm_create_from_groups<A: Abi>(
    local_group: A::Group,
    local_leader: c_int,
    remote_group: A::Group,
    remote_leader: c_int,
    stringtag: *const c_char,
    info: A::Info,
    errhandler: A::Errhandler,
    newintercomm: *mut A::Comm,
) -> Result<()> {
    let out = ("newintercomm", newintercomm);
    create::<A>(("local_group", local_group), (stringtag, info, errhandler), out, |terms| {
        if remote_group == Handle::predefined(PredefinedGroup::Empty) {
            return Ok(Handle::NULL);
        }
        // Collectives leave state behind, so they run on a communicator whose context is used only once.
        let meeting = terms.meet(terms.group.clone())?;
        let mut mpi = runtime::enter()?;
        let creation = mpi.engine.create(meeting.0, terms.group.clone(), Some(0))?;
        let key = creation.comm.expect("this process is a member");
        complete::<A>(mpi, meeting.0, creation, None)?;
        let local = Meeting(key);
        let side = Side::new(&*runtime::enter()?, local.0, ("local_leader", Class::Rank), local_leader)?;
        let leaders = side.is_leader.then(|| meet_leader::<A>(terms, remote_group, remote_leader));
        let bridge = leaders.as_ref().map(|leaders| {
            let (meeting, other) = leaders.as_ref().map_err(Error::clone)?;
            Ok(Messages::<A>::new(meeting.0, *other, 0))
        });
        let key = side.link::<A>(bridge)?;
        adopt(&mut *runtime::enter()?, local.0, key);
        Ok(Handle::object(key))
    })
}

/// A meeting of the two leaders, and the other's rank in it.
fn meet_leader<A: Abi>(
    terms: &Terms,
    remote_group: A::Group,
    remote_leader: c_int,
) -> Result<(Meeting, Rank)> {
    let mut mpi = runtime::enter()?;
    let remote = mpi.group::<A>("remote_group", remote_group)?;
    let size = remote.size();
    let is_member = remote_leader.cast_unsigned() < size;
    ensure!(is_member, Rank, "remote_leader is {remote_leader}, but remote_group has {size} members");
    let other = remote.peer(remote_leader as Rank);
    ensure!(!terms.group.contains(other), Rank, "remote_leader is {remote_leader}, which is in local_group");
    let mut leaders = [terms.group.peer(terms.me.expect("the leader is a member")), other];
    leaders.sort_by_key(|&peer| mpi.engine.processes().process(peer));
    drop(mpi);
    Ok((terms.meet(leaders.into_iter().collect())?, (leaders[1] == other).into()))
}
