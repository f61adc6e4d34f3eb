//! Makes an intercommunicator of two groups whose leaders can talk, by whatever means.

use candor_datatype::Buffer;
use candor_engine::{Blocks, Collective, Context, Group, Key, Rank};

use crate::api::prelude::*;
use crate::form::Blocking;

/// How a leader talks to the other group's.
pub(crate) trait Bridge {
    /// Sends `own`, and gives what the other leader sends.
    fn swap(&mut self, own: &[u8]) -> Result<Vec<u8>>;
}

/// One of the two groups.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub comm: Key,
    pub leader: Rank,
    pub is_leader: bool,
}

/// Runs a collective of the library's own to its end.
pub(crate) fn run<A: Abi>(comm: Key, collective: Collective) -> Result<()> {
    // SAFETY: this form has no pointer.
    unsafe { Form::<A>::collective(Blocking, runtime::enter()?, comm, collective) }
}

impl Side {
    /// The members of `comm`, led by the rank that the argument `name` gives.
    pub fn new(state: &State, comm: Key, (name, class): (&str, Class), leader: c_int) -> Result<Self> {
        let members = state.engine.comm(comm).expect("the caller found it");
        if leader.cast_unsigned() >= members.size() {
            return Err(crate::api::p2p::no_such_rank(class, name, leader, members.size()));
        }
        Ok(Self { comm, leader: leader as Rank, is_leader: members.rank() == leader as Rank })
    }

    /// Gives every member the leader's `news`, or its failure.
    pub fn tell<A: Abi>(self, news: Option<Result<Vec<u8>>>) -> Result<Vec<u8>> {
        let broadcast = |data: Buffer| {
            run::<A>(self.comm, Collective::Broadcast { data: data.clone(), root: self.leader })?;
            Ok::<_, Error>(data.to_vec())
        };
        let told = match &news {
            Some(Ok(bytes)) => [bytes, &[1][..]].concat(),
            Some(Err(error)) => [&error.encode(), &[0][..]].concat(),
            None => Vec::new(),
        };
        let len = length(&broadcast(Buffer::holding(&told.len().to_le_bytes()))?);
        let mut told = broadcast(if self.is_leader { Buffer::holding(&told) } else { Buffer::scratch(len) })?;
        news.unwrap_or_else(|| if told.pop() == Some(1) { Ok(told) } else { Err(Error::decode(&told)) })
    }

    /// Makes the intercommunicator with the group that `bridge`, which only the leader has, leads to.
    pub fn link<A: Abi>(self, mut bridge: Option<Result<impl Bridge>>) -> Result<Key> {
        let mut swap = |own: &[u8]| match bridge.as_mut()? {
            Ok(bridge) => Some(bridge.swap(own)),
            Err(error) => Some(Err(error.clone())),
        };
        let mut mpi = runtime::enter()?;
        let local = mpi.engine.comm(self.comm).expect("the caller found it").local().clone();
        let offer = mpi.engine.new_context().encode();
        let greeting = [&offer, &mpi.engine.processes().roster(&local)[..]].concat();
        drop(mpi);
        let heard = self.tell::<A>(swap(&greeting).map(|heard| Ok([&offer, &heard?[..]].concat())))?;

        let mut mpi = runtime::enter()?;
        let Some((offers, remote)) = read_greeting(&mut mpi, &heard) else {
            bail!(Other, "the other group's leader is not making an intercommunicator");
        };
        if let Some(rank) = local.peers().position(|peer| remote.contains(peer)) {
            bail!(Comm, "rank {rank} of the local group is in the remote group too");
        }
        let spans_jobs = !local.peers().chain(remote.peers()).all(|peer| mpi.is_of_own_job(peer));
        if spans_jobs {
            let card = mpi.card()?;
            drop(mpi);
            let cards = self.gather::<A>(&card)?;
            welcome(&remote, &self.tell::<A>(swap(&cards))?)?;
            // No process may call another before that one knows it.
            run::<A>(self.comm, Collective::Barrier)?;
            self.tell::<A>(swap(&[]))?;
            mpi = runtime::enter()?;
        }
        let processes = mpi.engine.processes();
        let is_low = processes.process(local.peer(0)) < processes.process(remote.peer(0));
        let (context, groups) =
            if is_low { (offers[0], [local, remote]) } else { (offers[1], [remote, local]) };
        let key = mpi.engine.add_intercomm(context, groups)?;
        if let Some(both) = mpi.engine.both_groups(key).filter(|_| spans_jobs) {
            drop(mpi);
            // This leaves connections between the jobs, by which each learns if the other dies.
            run::<A>(both, Collective::Barrier)?;
        }
        Ok(key)
    }

    /// Gives the leader every member's `own` bytes, in rank order and each after its length.
    fn gather<A: Abi>(self, own: &[u8]) -> Result<Vec<u8>> {
        let size = runtime::enter()?.engine.comm(self.comm).expect("the caller found it").size() as usize;
        let gather = |own: &[u8], receive: Option<Blocks>, even| {
            run::<A>(
                self.comm,
                Collective::Gather { send: Buffer::holding(own), receive, root: self.leader, even },
            )
        };
        let own_len = own.len().to_le_bytes();
        let lengths = Buffer::scratch(if self.is_leader { size * own_len.len() } else { 0 });
        gather(
            &own_len,
            self.is_leader.then(|| Blocks::Even { buffer: lengths.clone(), len: own_len.len() }),
            true,
        )?;
        let blocks: Vec<_> =
            lengths.to_vec().chunks(own_len.len()).map(|len| Buffer::scratch(length(len))).collect();
        gather(own, self.is_leader.then(|| Blocks::Uneven(blocks.clone())), false)?;
        Ok(blocks
            .iter()
            .flat_map(|block| [block.len().to_le_bytes().into(), block.to_vec()])
            .flatten()
            .collect())
    }
}

/// Introduces the members of `remote`, by the cards that their leader [gathered](Side::gather).
fn welcome(remote: &Group, mut cards: &[u8]) -> Result<()> {
    let mut mpi = runtime::enter()?;
    remote.peers().try_for_each(|peer| {
        let next = cards
            .split_first_chunk()
            .and_then(|(len, rest)| rest.split_at_checked(usize::from_le_bytes(*len)));
        let Some((card, rest)) = next else { bail!(Other, "the other group's addresses are garbled") };
        cards = rest;
        mpi.welcome(peer, card)
    })
}

/// The contexts that this leader and the other offer, and the other's group.
fn read_greeting(state: &mut State, heard: &[u8]) -> Option<([Context; 2], Group)> {
    let (own, rest) = heard.split_first_chunk()?;
    let (other, roster) = rest.split_first_chunk()?;
    let remote = state.engine.processes().enrol(roster).filter(|group| group.size() > 0)?;
    Some(([*own, *other].map(Context::decode), remote))
}

/// The length that `bytes` starts with.
pub(crate) fn length(bytes: &[u8]) -> usize {
    usize::from_le_bytes(*bytes.first_chunk().expect("there was room for a length"))
}
