//! Collectives that are described once and started many times.
//!
//! Ranks may start different ones in different orders, so each has a hidden communicator of its own. On that
//! it is an ordinary collective, which in time gets its own slots.

use candor_datatype::Buffer;
use candor_transport::Transport;

use super::route::Requester;
use super::{Collective, Manner, Name, Routine, Short, Waiting};
use crate::engine::Core;
use crate::{Context, Engine, Error, Key, Persistent, Started, Status};

pub(super) struct Standing {
    comm: Key,
    call: Routine,
    collective: Collective,
}

impl<T: Transport> Engine<T> {
    /// Makes an inactive request. This counts among `comm`'s collectives, but waits for no other rank.
    pub fn persistent_collective(
        &mut self,
        comm: Key,
        call: Routine,
        mut collective: Collective,
    ) -> Result<Key, Error> {
        let within = self.core.on_intracommunicator(comm, &mut collective);
        let number = self.enter(within, Name(call, Manner::Persistent), &collective).number;
        let standing = Standing { comm: self.core.private_comm(within, number)?, call, collective };
        let id = self.core.operations.standing.insert(standing);
        self.persistent(comm, Persistent::Collective(id), Buffer::EMPTY)
            .inspect_err(|_| self.core.retire_standing(id))
    }

    pub(crate) fn start_standing(&mut self, request: Key, id: usize) {
        let Standing { comm, call, ref collective } = self.core.operations.standing[id];
        let (name, collective) = (Name(call, Manner::Persistent), &mut collective.clone());
        if Short::of(collective).is_some_and(|short| self.collective_at_once(comm, name.1, short, || false)) {
            return self.core.complete_with(request, Status::EMPTY);
        }
        match self.start_for(Requester::Persistent(request), comm, name, collective, Waiting::Later) {
            Ok(Started::Done) => self.core.complete_with(request, Status::EMPTY),
            Ok(Started::Request(_)) => {}
            Err(error) => self.core.fault = Some(error),
        }
    }
}

impl Core {
    /// A communicator like `parent` that no handle can name. Its members find the same context for `number`.
    pub(super) fn private_comm(&mut self, parent: Key, number: u64) -> Result<Key, Error> {
        let parent = &self.comms.all[parent];
        let (context, group) = (Context::named((parent.context, number)), parent.local().clone());
        let key = self.comms.reserve()?;
        self.comms.hide(key);
        self.comms.name(key, context, group);
        Ok(key)
    }

    pub(crate) fn retire_standing(&mut self, id: usize) {
        let Standing { comm, .. } = self.operations.standing.remove(id);
        self.release_comm(comm);
    }
}
