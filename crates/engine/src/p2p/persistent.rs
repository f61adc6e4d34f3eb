//! Sends and receives that are described once and started many times.

use candor_datatype::Buffer;
use candor_transport::Transport;

use super::outgoing::Payer;
use super::receive::awaiting;
use super::{Address, Mode};
use crate::comm::Channel;
use crate::request::{Owner, Phase};
use crate::{Engine, Error, Key, Pattern, Rank, Status};

/// What a persistent request does each time.
#[derive(Clone, Copy, Debug)]
pub enum Persistent {
    /// Sends its buffer.
    Send {
        /// The destination, which may be [`NOBODY`](crate::NOBODY).
        dest: Rank,
        /// The tag.
        tag: u32,
        /// When it completes.
        mode: Mode,
    },
    /// Receives into its buffer.
    Receive(Pattern),
    /// A round of the partitioned transfer that has this number.
    Partitioned(usize),
    /// Runs the collective that the engine keeps under this number.
    Collective(usize),
}

impl<T: Transport> Engine<T> {
    /// Makes an inactive request.
    pub fn persistent(&mut self, comm: Key, action: Persistent, data: Buffer) -> Result<Key, Error> {
        let key = self.core.new_request(comm, Owner::Program, Phase::Inactive, Status::EMPTY, data)?;
        self.core.requests[key].persistent = Some(Box::new(action));
        Ok(key)
    }

    /// What a request does when it is started, and the length of its buffer, if it is persistent.
    #[inline]
    pub fn persistent_action(&self, key: Key) -> Option<(Persistent, usize)> {
        let request = &self.core.requests[key];
        Some((**request.persistent.as_ref()?, request.data.len()))
    }

    /// Starts an inactive request.
    pub fn start(&mut self, key: Key) {
        let request = &mut self.core.requests[key];
        let comm = request.comm;
        match **request.persistent.as_ref().expect("only a persistent request is inactive") {
            Persistent::Partitioned(id) => self.core.start_partitioned(id),
            Persistent::Collective(id) => self.start_standing(key, id),
            Persistent::Receive(pattern) => {
                (request.phase, request.status) = (Phase::Posted, awaiting(pattern));
                self.post(key, comm, Channel::Program, pattern);
            }
            Persistent::Send { dest, tag, mode } => {
                let (address, data) =
                    (Address { comm, channel: Channel::Program, dest, tag }, request.data.clone());
                let waiting = if self.send_whole(address, &data, mode) {
                    None
                } else {
                    self.launch(address, data, mode)
                };
                let Some(send) = waiting else { return self.core.complete_with(key, Status::EMPTY) };
                self.core.requests[key].phase = Phase::Sending(send);
                self.core.outbox.sends[send].payer = Payer::Request(key);
            }
        }
    }
}
