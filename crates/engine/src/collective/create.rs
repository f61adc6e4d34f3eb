//! The collectives that make communicators. The process that will be rank 0 supplies the context.
//!
//! Those of an intercommunicator run on the hidden communicator of both its groups.

use candor_datatype::Buffer;
use candor_transport::Transport;

use super::algorithms::tree_steps;
use super::operation::Sequel;
use super::{Blocks, Collective, Place, Routine};
use crate::comm::Channel;
use crate::engine::Core;
use crate::p2p::Address;
use crate::{Context, Engine, Error, Group, Key, Pattern, Rank, Started};

/// A communicator that is being made.
#[must_use]
pub struct Creation {
    /// It can be used once `started` is complete. There is none for a process that is left out. One that turns
    /// out to have no remote group never becomes usable, and must be freed.
    pub comm: Option<Key>,
    /// The collective that makes it.
    pub started: Started,
}

/// How a reserved communicator gets its context and group from what a collective brought.
pub(super) struct Naming {
    comm: Key,
    received: Buffer,
    members: Members,
    /// For an intercommunicator: the first rank of the parent that is in the second group.
    divide: Option<Rank>,
}

enum Members {
    /// What came is the context.
    Known(Group),
    /// What came is every rank's [`Entry`].
    OfColor(u32),
}

/// What each rank tells the others in a split.
struct Entry {
    color: Option<u32>,
    key: i32,
    context: Context,
}

impl Entry {
    const BYTES: usize = 8 + Context::BYTES;

    fn encode(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..4].copy_from_slice(&self.color.unwrap_or(u32::MAX).to_le_bytes());
        bytes[4..8].copy_from_slice(&self.key.to_le_bytes());
        bytes[8..].copy_from_slice(&self.context.encode());
        bytes
    }

    fn decode(bytes: [u8; Self::BYTES]) -> Self {
        let [a, b, c, d, e, f, g, h, context @ ..] = bytes;
        let color = Some(u32::from_le_bytes([a, b, c, d])).filter(|&color| color != u32::MAX);
        Self { color, key: i32::from_le_bytes([e, f, g, h]), context: Context::decode(context) }
    }
}

impl<T: Transport> Engine<T> {
    /// Starts making a communicator with the same groups as `parent`.
    pub fn duplicate(&mut self, parent: Key, in_background: bool) -> Result<Creation, Error> {
        let (parent, divide) = self.core.whole(parent);
        let group = self.core.comms.all[parent].local().clone();
        let data = Buffer::holding(&self.new_context().encode());
        let (comm, sequel) = self.core.reserve_comm(&data, Members::Known(group), divide)?;
        let started = self.start_with_sequel(
            parent,
            Routine::CommDup,
            Collective::Broadcast { data, root: 0 },
            in_background,
            sequel,
        )?;
        Ok(Creation { comm: Some(comm), started })
    }

    /// Starts making a communicator for each colour, whose ranks are ordered by key, then as in `parent`.
    pub fn split(&mut self, parent: Key, color: Option<u32>, key: i32) -> Result<Creation, Error> {
        self.split_whole(self.core.whole(parent), color, key)
    }

    /// Starts making an intracommunicator of an intercommunicator's groups, the `high` one last.
    pub fn merge(&mut self, parent: Key, high: bool) -> Result<Creation, Error> {
        self.split_whole((self.core.whole(parent).0, None), Some(0), high.into())
    }

    fn split_whole(
        &mut self,
        (parent, divide): (Key, Option<Rank>),
        color: Option<u32>,
        key: i32,
    ) -> Result<Creation, Error> {
        let send = Buffer::holding(&Entry { color, key, context: self.new_context() }.encode());
        let buffer = Buffer::scratch(self.core.comms.all[parent].size() as usize * Entry::BYTES);
        let reserved = color.map(|color| self.core.reserve_comm(&buffer, Members::OfColor(color), divide));
        let (comm, sequel) = reserved.transpose()?.unzip();
        let collective = Collective::Allgather { send, receive: Blocks::Even { buffer, len: Entry::BYTES } };
        Ok(Creation {
            comm,
            started: self.start_with_sequel(
                parent,
                Routine::CommSplit,
                collective,
                false,
                sequel.unwrap_or(Sequel::None),
            )?,
        })
    }

    /// Starts an exchange between the leaders of two groups, which the program's own messages cannot match.
    pub fn swap_aside(
        &mut self,
        comm: Key,
        other: Rank,
        tag: u32,
        data: Buffer,
        room: Buffer,
    ) -> Result<Key, Error> {
        let address = Address { comm, channel: Channel::Collective, dest: other, tag };
        self.start_pair(address, data, Pattern { source: other, tag }, room)
    }

    /// Starts making a communicator of `group`, which lies within `parent`'s.
    ///
    /// With a `tag`, only the group's members call this. With none, every rank of `parent` does.
    pub fn create(&mut self, parent: Key, group: Group, tag: Option<u32>) -> Result<Creation, Error> {
        let within = &self.core.comms.all[parent];
        if within.inter().is_some() {
            let rank = group.rank_of(self.core.process.rank);
            return self.split(parent, rank.map(|_| 0), rank.unwrap_or(0) as i32);
        }
        let within = within.local().clone();
        let tag = tag.unwrap_or_else(|| self.next_tag(parent, Routine::CommCreate));
        let Some(rank) = group.rank_of(self.core.process.rank) else {
            return Ok(Creation { comm: None, started: Started::Done });
        };
        let data = Buffer::holding(&self.new_context().encode());
        let (comm, sequel) = self.core.reserve_comm(&data, Members::Known(group.clone()), None)?;
        let (request, operation) = self.core.new_operation(parent, sequel)?;
        let in_parent =
            |rank: Rank| within.rank_of(group.peer(rank)).expect("the group is within the parent's");
        tree_steps(
            self.core.operations.steps(operation),
            Place { rank, size: group.size() },
            in_parent,
            &data,
        );
        self.core.operations.begin(operation, tag);
        self.advance_operations();
        Ok(Creation { comm: Some(comm), started: Started::Request(request) })
    }
}

impl Core {
    /// The intracommunicator of all of `comm`'s processes, and where in that any second group starts.
    fn whole(&self, comm: Key) -> (Key, Option<Rank>) {
        match self.comms.all[comm].inter() {
            Some(inter) => (inter.both, Some(inter.local_first.max(inter.remote_first))),
            None => (comm, None),
        }
    }

    fn reserve_comm(
        &mut self,
        received: &Buffer,
        members: Members,
        divide: Option<Rank>,
    ) -> Result<(Key, Sequel), Error> {
        let comm = if divide.is_some() { self.comms.reserve_inter()? } else { self.comms.reserve()? };
        // Held until it is named, since the caller may give it up before that.
        self.comms.retain(comm);
        Ok((comm, Sequel::Name(Box::new(Naming { comm, received: received.clone(), members, divide }))))
    }

    pub(super) fn name_comm(&mut self, parent: Key, Naming { comm, received, members, divide }: Naming) {
        let within = self.comms.all[parent].local();
        let (context, group) = match members {
            Members::Known(group) => (Context::decode(record(&received, 0)), group),
            Members::OfColor(color) => {
                let peers = within.peers().enumerate();
                let entries = peers.map(|(rank, peer)| (Entry::decode(record(&received, rank)), peer));
                let mut members: Vec<_> = entries.filter(|(entry, _)| entry.color == Some(color)).collect();
                members.sort_by_key(|(entry, _)| entry.key);
                (members[0].0.context, members.iter().map(|&(_, peer)| peer).collect())
            }
        };
        if let Some(divide) = divide {
            let first = within.select(0..divide);
            let groups = [group.intersection(&first), group.difference(&first)];
            if groups.iter().all(|group| group.size() > 0) {
                self.comms.name_inter(comm, context, groups);
            }
        } else {
            self.comms.name(comm, context, group);
        }
        self.release_comm(comm);
    }
}

/// One of the records of `BYTES` each that `buffer` holds.
fn record<const BYTES: usize>(buffer: &Buffer, index: usize) -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    buffer.read(index * BYTES, &mut bytes);
    bytes
}
