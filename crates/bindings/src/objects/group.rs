//! Groups.

use candor_engine::{Group, Key, Rank, SELF};

use crate::abi::{Abi, Decoded, Handle, PredefinedGroup};
use crate::runtime::State;
use crate::{Error, Result};

static EMPTY: Group = Group::range(0, 0);

impl State {
    /// The group that the argument `name` is a handle of.
    pub(crate) fn group<A: Abi>(&self, name: &str, group: A::Group) -> Result<&Group> {
        match group.decode() {
            Decoded::Predefined(PredefinedGroup::Empty) => Ok(&EMPTY),
            Decoded::Object(key) if let Some(group) = self.groups.get(key) => Ok(group),
            _ => Err(group.invalid(name)),
        }
    }

    /// The session that a group derives from, unless it derives from `MPI_Init`.
    pub(crate) fn session_of_group<A: Abi>(&self, group: A::Group) -> Option<Key> {
        let Decoded::Object(key) = group.decode() else { return None };
        self.group_sessions.get(&key).copied()
    }

    /// This process's rank in `group`, if it is a member.
    pub(crate) fn own_rank_in(&self, group: &Group) -> Option<Rank> {
        group.rank_of(self.engine.comm(SELF).expect("it is never freed").local().peer(0))
    }

    /// A handle that the program must free. Every empty group is `MPI_GROUP_EMPTY`.
    pub(crate) fn add_group<A: Abi>(&mut self, group: Group) -> Result<A::Group> {
        if group.size() == 0 {
            return Ok(Handle::predefined(PredefinedGroup::Empty));
        }
        self.groups.insert(group).map(Handle::object).ok_or_else(|| Error::too_many("groups"))
    }
}
