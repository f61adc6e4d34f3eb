//! Communicators: their handles, and what the engine does not keep of them.

use std::cell::OnceCell;
use std::sync::Arc;

use candor_engine::topology::{Neighborhood, Topology};
use candor_engine::{Comm, Key, Rank, SELF, WORLD};

use crate::abi::{Abi, Decoded, DecodedComm, Handle, PredefinedComm};
use crate::runtime::State;
use crate::{Class, Error, ErrorHandler, Info, Result};

/// What a communicator has besides its groups and context.
#[derive(Clone, Default)]
pub(crate) struct CommData {
    /// The predefined communicators have none until the program sets one.
    pub error_handler: Option<ErrorHandler>,
    /// Whether it ever had one, so that most communicators never visit the table of attributes.
    pub has_attributes: bool,
    /// Shared with its duplicates.
    pub topology: Option<Arc<Topology>>,
    /// Worked out from the topology at the first collective that needs it.
    pub neighborhood: OnceCell<Arc<Neighborhood>>,
    pub labels: Option<Box<Labels>>,
    /// The session that it derives from, unless it derives from `MPI_Init`.
    pub session: Option<Key>,
    /// The intercommunicator whose collectives run on this hidden one.
    pub serves: Option<Key>,
}

/// What the program has said about a communicator. Few have any, and none is inherited.
#[derive(Clone, Default)]
pub(crate) struct Labels {
    pub name: Option<Vec<u8>>,
    pub hints: Info,
}

/// Each communicator's data, by the index of its key. An entry outlives the handle, for requests that fail late.
pub(crate) struct Comms(Vec<CommData>);

impl Comms {
    pub fn new() -> Self {
        Self(vec![CommData::default(); 2])
    }

    /// What the program has called `key`. A hidden communicator may have no entry.
    pub fn name(&self, key: Key) -> Option<&[u8]> {
        self.0.get(key.index())?.labels.as_ref()?.name.as_deref()
    }

    /// Gives the new communicator `key` its data.
    pub fn insert(&mut self, key: Key, data: CommData) {
        if self.0.len() <= key.index() {
            self.0.resize_with(key.index() + 1, CommData::default);
        }
        self[key] = data;
    }
}

impl std::ops::Index<Key> for Comms {
    type Output = CommData;

    fn index(&self, key: Key) -> &CommData {
        &self.0[key.index()]
    }
}

impl std::ops::IndexMut<Key> for Comms {
    fn index_mut(&mut self, key: Key) -> &mut CommData {
        &mut self.0[key.index()]
    }
}

#[inline(always)]
fn key_of(comm: DecodedComm) -> Option<Key> {
    match comm {
        Decoded::Predefined(PredefinedComm::World) => Some(WORLD),
        Decoded::Predefined(PredefinedComm::Myself) => Some(SELF),
        Decoded::Object(key) if key.index() > SELF.index() => Some(key),
        _ => None,
    }
}

/// The handle, in its neutral form, of the engine's communicator `key`.
pub(crate) fn decoded(key: Key) -> DecodedComm {
    match key {
        WORLD => Decoded::Predefined(PredefinedComm::World),
        SELF => Decoded::Predefined(PredefinedComm::Myself),
        _ => Decoded::Object(key),
    }
}

impl State {
    /// The communicator that the argument `name` is a handle of.
    #[inline(always)]
    pub(crate) fn comm<A: Abi>(&self, name: &str, comm: A::Comm) -> Result<(Key, &Comm)> {
        self.find_comm::<A>(comm).ok_or_else(|| comm.invalid(name))
    }

    /// The communicator of a handle, if that is valid.
    #[inline(always)]
    pub(crate) fn find_comm<A: Abi>(&self, comm: A::Comm) -> Option<(Key, &Comm)> {
        let key =
            if comm == Handle::predefined(PredefinedComm::World) { WORLD } else { key_of(comm.decode())? };
        Some((key, self.engine.comm(key)?))
    }

    /// The neighbours of this process, which is `rank`, in the communicator `key`, which is the argument `comm`.
    pub(crate) fn neighborhood(&self, key: Key, rank: Rank) -> Result<&Neighborhood> {
        let CommData { topology, neighborhood, .. } = &self.comms[key];
        let topology =
            topology.as_ref().ok_or_else(|| Error::new(Class::Topology, "comm has no topology"))?;
        Ok(neighborhood.get_or_init(|| Arc::new(topology.neighborhood(rank))))
    }

    /// Who hears of an error in a call that was given `comm`.
    ///
    /// Without a communicator it is `MPI_COMM_SELF`. As in MPICH, `MPI_COMM_WORLD` stands in until that has a
    /// handler, since programs from before MPI 4.0 set only the world's.
    pub(crate) fn error_handler(&self, comm: DecodedComm) -> (DecodedComm, ErrorHandler) {
        self.handler_of(key_of(comm).filter(|&key| self.engine.comm(key).is_some()).unwrap_or(SELF))
    }

    /// Who hears of an error on the communicator `key`, which may have been freed.
    pub(crate) fn handler_of(&self, key: Key) -> (DecodedComm, ErrorHandler) {
        let key = self.comms[key].serves.unwrap_or(key);
        match &self.comms[key].error_handler {
            Some(handler) => (decoded(key), handler.clone()),
            None if key == SELF => self.handler_of(WORLD),
            None => (decoded(key), ErrorHandler::FATAL),
        }
    }
}
