//! Communicators.

use std::collections::VecDeque;

use candor_transport::{Peer, Transport};
use rustc_hash::FxHashMap;

use crate::collective::Collectives;
use crate::context::Companion;
use crate::engine::Core;
use crate::matching::{Posted, Queues};
use crate::request::Phase;
use crate::{Context, Engine, Error, Group, Key, Rank, Slab};

/// The communicator of this process's job.
pub const WORLD: Key = Key::from_bits(0);
/// The communicator of this process alone.
pub const SELF: Key = Key::from_bits(1);
/// How many destroyed communicators are remembered.
const REMEMBERED: usize = 64;

/// The two kinds of traffic on a communicator, which never match each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channel {
    Program,
    Collective,
}

pub(crate) type Channels = [Queues; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    BeingMade,
    Usable,
    Freed,
}

/// Where the groups of an intercommunicator lie in the hidden one on which its collectives run.
#[derive(Clone, Copy, Debug)]
pub struct Inter {
    /// An intracommunicator of the two groups, end to end, in the same order on both sides.
    pub both: Key,
    /// The rank there of the local group's rank 0.
    pub local_first: Rank,
    /// The rank there of the remote group's rank 0.
    pub remote_first: Rank,
}

/// A communicator.
pub struct Comm {
    pub(crate) context: Context,
    rank: Rank,
    local: Group,
    /// Who ranks name in a send or receive: the local group, unless this is an intercommunicator.
    remote: Group,
    inter: Option<Inter>,
    desk: Option<Key>,
    /// The program's handle, and each request and claimed message.
    users: u32,
    life: Life,
    pub(crate) channels: Channels,
    pub(crate) collectives: Collectives,
}

impl Comm {
    /// This process's rank in the local group.
    #[inline(always)]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The size of the local group.
    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.local.size()
    }

    /// The group that this process is in.
    #[inline(always)]
    pub fn local(&self) -> &Group {
        &self.local
    }

    /// The group that ranks refer to in a send or a receive.
    #[inline(always)]
    pub fn remote(&self) -> &Group {
        &self.remote
    }

    /// What an intercommunicator has that others lack.
    #[inline(always)]
    pub fn inter(&self) -> Option<Inter> {
        self.inter
    }
}

/// Every communicator of this process.
pub(crate) struct Comms {
    pub all: Slab<Comm>,
    me: Peer,
    by_context: FxHashMap<Context, Key>,
    /// The last one found, since messages come in runs.
    recent: (Context, Key),
    /// Messages whose communicator does not exist here yet.
    early: FxHashMap<Context, Channels>,
    /// The latest to be destroyed, whose stray messages would otherwise pass for early ones.
    gone: VecDeque<Context>,
}

impl Comms {
    pub fn new(me: Peer) -> Self {
        let recent = (Context::PENDING, WORLD);
        Self {
            all: Slab::new(),
            me,
            by_context: FxHashMap::default(),
            recent,
            early: FxHashMap::default(),
            gone: VecDeque::new(),
        }
    }

    /// Makes a communicator that cannot be used until it is [named](Self::name).
    pub fn reserve(&mut self) -> Result<Key, Error> {
        let comm = Comm {
            context: Context::PENDING,
            rank: 0,
            local: Group::range(self.me, 1),
            remote: Group::range(self.me, 1),
            inter: None,
            desk: None,
            users: 1,
            life: Life::BeingMade,
            channels: Channels::default(),
            collectives: Collectives::default(),
        };
        self.all.insert(comm).ok_or(Error::TooMany("communicators"))
    }

    /// Like [`Comms::reserve`], for an intercommunicator.
    pub fn reserve_inter(&mut self) -> Result<Key, Error> {
        let both = self.reserve()?;
        let key = self.reserve().inspect_err(|_| drop(self.all.remove(both)))?;
        self.all[key].inter = Some(Inter { both, local_first: 0, remote_first: 0 });
        Ok(key)
    }

    pub fn name(&mut self, key: Key, context: Context, group: Group) {
        self.name_with_groups(key, context, group.clone(), group);
    }

    /// Names an intercommunicator, whose groups every member gives in the same order.
    pub fn name_inter(&mut self, key: Key, context: Context, [low, high]: [Group; 2]) {
        let both = self.all[key].inter.expect("it was reserved as one").both;
        self.name(both, context.of(Companion::Both), low.peers().chain(high.peers()).collect());
        let (local_first, remote_first, local, remote) =
            if low.contains(self.me) { (0, low.size(), low, high) } else { (low.size(), 0, high, low) };
        self.all[key].inter = Some(Inter { both, local_first, remote_first });
        self.name_with_groups(key, context, local, remote);
    }

    fn name_with_groups(&mut self, key: Key, context: Context, local: Group, remote: Group) {
        let comm = &mut self.all[key];
        comm.rank = local.rank_of(self.me).expect("a process is in its own communicators");
        (comm.context, comm.local, comm.remote) = (context, local, remote);
        if comm.life == Life::BeingMade {
            comm.life = Life::Usable;
        }
        if let Some(early) = self.early.remove(&context) {
            comm.channels = early;
        }
        self.by_context.insert(context, key);
    }

    /// Makes a hidden communicator with the groups of `model`, for sends and receives only.
    pub fn add_like(&mut self, model: Key, context: Context) -> Result<Key, Error> {
        let (key, Comm { local, remote, .. }) = (self.reserve()?, &self.all[model]);
        self.name_with_groups(key, context, local.clone(), remote.clone());
        Ok(key)
    }

    /// A communicator's [`Companion::Desk`], which is made on first use.
    pub fn desk(&mut self, key: Key) -> Result<Key, Error> {
        let Comm { desk, context, .. } = self.all[key];
        let desk = desk.map_or_else(|| self.add_like(key, context.of(Companion::Desk)), Ok)?;
        Ok(*self.all[key].desk.insert(desk))
    }

    /// Whether the communicator of `context` was here, and went not long ago.
    pub fn is_gone(&self, context: Context) -> bool {
        context != self.recent.0 && !self.by_context.contains_key(&context) && self.gone.contains(&context)
    }

    /// Keeps a reserved communicator from the program for good.
    pub fn hide(&mut self, key: Key) {
        self.all[key].life = Life::Freed;
    }

    pub fn find(&self, context: Context) -> Option<Key> {
        self.by_context.get(&context).copied()
    }

    /// The queues for an arriving message, and whether their communicator exists.
    pub fn queues(&mut self, context: Context, channel: Channel) -> (&mut Queues, bool) {
        if self.recent.0 != context {
            match self.by_context.get(&context) {
                Some(&key) => self.recent = (context, key),
                None => return (&mut self.early.entry(context).or_default()[channel as usize], false),
            }
        }
        (&mut self.all[self.recent.1].channels[channel as usize], true)
    }

    /// The receives for an arriving message, if the last message came on the same communicator.
    #[inline(always)]
    pub fn recent_posted(&mut self, context: Context, channel: Channel) -> Option<&mut Posted> {
        if self.recent.0 == context {
            Some(&mut self.all[self.recent.1].channels[channel as usize].posted)
        } else {
            None
        }
    }

    #[inline(always)]
    pub fn retain(&mut self, key: Key) -> &mut Comm {
        let comm = &mut self.all[key];
        comm.users += 1;
        comm
    }
}

impl Core {
    #[inline(always)]
    pub(crate) fn release_comm(&mut self, key: Key) {
        let comm = &mut self.comms.all[key];
        comm.users -= 1;
        if comm.users == 0 {
            self.destroy_comm(key);
        }
    }

    #[cold]
    fn destroy_comm(&mut self, key: Key) {
        let Comm { context, inter, desk, mut channels, collectives, .. } =
            self.comms.all.remove(key).expect("it had a user");
        self.comms.by_context.remove(&context);
        self.comms.recent.0 = Context::PENDING;
        if !context.is_named() {
            self.comms.gone.truncate(REMEMBERED - 1);
            self.comms.gone.push_front(context);
            channels.iter_mut().for_each(|queues| self.abandon_all(&mut queues.unexpected));
        }
        if !channels.iter().all(|queues| queues.unexpected.is_empty()) {
            // Nothing can receive them now, but their senders can still cancel them.
            self.comms.early.insert(context, channels);
        }
        self.retire(collectives);
        inter
            .map(|inter| inter.both)
            .into_iter()
            .chain(desk)
            .for_each(|companion| self.release_comm(companion));
    }

    pub(crate) fn new_context(&mut self) -> Context {
        self.contexts_made += 1;
        Context::new(self.process, self.contexts_made)
    }
}

impl<T: Transport> Engine<T> {
    /// The communicator, unless it has been freed or is still being made.
    #[inline(always)]
    pub fn comm(&self, key: Key) -> Option<&Comm> {
        self.core.comms.all.get(key).filter(|comm| comm.life == Life::Usable)
    }

    /// Whether the members of a communicator have yet to agree on it.
    pub fn is_being_made(&self, key: Key) -> bool {
        self.core.comms.all.get(key).is_some_and(|comm| comm.life == Life::BeingMade)
    }

    /// A context that no communicator has had.
    pub fn new_context(&mut self) -> Context {
        self.core.new_context()
    }

    /// Makes a communicator on a context that its members have agreed on.
    pub fn add_comm(&mut self, context: Context, group: Group) -> Result<Key, Error> {
        let key = self.core.comms.reserve()?;
        self.core.comms.name(key, context, group);
        Ok(key)
    }

    /// Like [`Engine::add_comm`], between two groups that have no member in common, given in one order by all.
    pub fn add_intercomm(&mut self, context: Context, groups: [Group; 2]) -> Result<Key, Error> {
        let key = self.core.comms.reserve_inter()?;
        self.core.comms.name_inter(key, context, groups);
        Ok(key)
    }

    /// Makes a communicator for processes that share only a name, unless they are meeting under it already.
    ///
    /// The next meeting under that name has the same context. So it serves to agree on another, and is freed.
    pub fn add_meeting(&mut self, name: &[u8], group: Group) -> Result<Option<Key>, Error> {
        let context = Context::named((name, self.core.processes.roster(&group)));
        let is_free = !self.core.comms.by_context.contains_key(&context);
        is_free.then(|| self.add_comm(context, group)).transpose()
    }

    /// Whether `peer` is in a communicator that is usable, or still has operations.
    pub fn shares_comm_with(&self, peer: Peer) -> bool {
        self.core.comms.all.iter().any(|(_, comm)| comm.local.contains(peer) || comm.remote.contains(peer))
    }

    /// Whether a request on the communicator `key` is under way.
    pub fn has_pending_on(&self, key: Key) -> bool {
        let is_pending = |phase| !matches!(phase, Phase::Inactive | Phase::Complete);
        self.core.comms.all.get(key).is_some_and(|comm| comm.users > 1 || comm.life != Life::Usable)
            && self.core.requests.iter().any(|(_, request)| request.comm == key && is_pending(request.phase))
    }

    /// The hidden communicator of an intercommunicator, which may still be in the making.
    pub fn both_groups(&self, key: Key) -> Option<Key> {
        Some(self.core.comms.all[key].inter?.both)
    }

    /// Gives up the program's hold on a communicator. Operations on it go on, and it goes with the last.
    pub fn free_comm(&mut self, key: Key) {
        self.core.comms.all[key].life = Life::Freed;
        self.core.release_comm(key);
    }
}
