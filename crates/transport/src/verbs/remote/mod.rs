//! [`RemoteMemory`] on the lanes of a connection.
#![allow(unsafe_code, reason = "lends the program's buffers to the adapter")]

mod registry;
mod schedule;
mod staging;
mod withdrawal;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use candor_datatype::Buffer;
use candor_settings::Settings;

pub use self::registry::lockable;
use self::registry::{Purpose, Registry};
use self::schedule::{Schedule, Source, Task};
use self::staging::{SLOT_SIZE, Staging};
use self::withdrawal::Retired;
pub use self::withdrawal::Withdrawals;
use super::rail::Rail;
use super::{Counter, Counters, Verbs};
use crate::remote::{Exposure, Operation, RemoteAddress, RemoteMemory, Reuse, Rights, Ticket};
use crate::{Peer, Receiver};

pub(super) struct Remote {
    schedule: Schedule,
    registry: Registry,
    pub retired: Arc<Retired>,
    /// Made when it is first needed.
    staging: Option<Staging>,
    is_allowed: bool,
}

impl Remote {
    pub fn new(rails: &[Rail], settings: &Settings) -> io::Result<Self> {
        let retired = Arc::new(Retired::new()?);
        Ok(Self {
            schedule: Schedule::new(rails, settings),
            registry: Registry::new(
                rails.iter().map(|rail| rail.device.clone()).collect(),
                retired.clone(),
                settings,
            ),
            retired,
            staging: None,
            // On an older kernel, a `fork` can leave the adapter with pages that only the child has.
            is_allowed: settings.verbs_remote_memory && candor_ibverbs::fork_copies_pinned_pages(),
        })
    }

    /// Stands in for a limit on locked memory, which would hold for all tests at once.
    #[cfg(test)]
    pub fn allow_pinning(&mut self, bytes: usize) {
        self.registry.allowance = bytes;
    }

    fn staging(&mut self, counters: &mut Counters) -> Option<&mut Staging> {
        if self.staging.is_none() {
            self.staging = Staging::new(&mut self.registry, counters);
        }
        self.staging.as_mut()
    }

    /// Where the adapter finds, or leaves, the bytes of an operation.
    fn source(&mut self, operation: Operation, local: &Buffer, counters: &mut Counters) -> Option<Source> {
        let is_write = operation == Operation::Write;
        if local.len() > SLOT_SIZE {
            // A write may have to be confirmed, which reads into a slot.
            if is_write {
                self.staging(counters)?;
            }
            let (bytes, purpose) = (run_of(local)?, if is_write { Purpose::Source } else { Purpose::Sink });
            let registration = self.registry.for_transfer(bytes.clone(), purpose, counters)?;
            return Some(Source { start: bytes.start, registration, slot: None, result: Buffer::EMPTY });
        }
        let staging = self.staging(counters)?;
        let slot = staging.take()?;
        if is_write {
            staging.bytes(slot, local.len()).copy_from(local);
        }
        counters.count(Counter::StagedAccess);
        let (start, registration) = (staging.address(slot).addr(), staging.registration.clone());
        Some(Source {
            start,
            registration,
            slot: Some(slot),
            result: if is_write { Buffer::EMPTY } else { local.clone() },
        })
    }
}

fn run_of(buffer: &Buffer) -> Option<Range<usize>> {
    buffer.address().map(|start| start.expose_provenance()).map(|start| start..start + buffer.len())
}

impl Verbs {
    /// This, if the adapter can reach the memory of `peer` now.
    pub(crate) fn remote_memory(&mut self, peer: Peer) -> Option<&mut dyn RemoteMemory> {
        if self.remote.is_allowed && !self.lanes(peer).is_empty() { Some(self) } else { None }
    }

    /// Follows each poll of the completion queues.
    #[inline(always)]
    pub(crate) fn advance_remote(&mut self, receiver: &mut dyn Receiver) {
        self.remote.registry.sweep(&mut self.counters);
        if !self.remote.schedule.is_idle() {
            self.advance_tasks(receiver);
        }
    }

    #[inline(never)]
    fn advance_tasks(&mut self, receiver: &mut dyn Receiver) {
        while let Some(token) = self.finished.pop_front() {
            let Some((ticket, Source { slot, result, .. })) = self.remote.schedule.finish(token) else {
                continue;
            };
            if let Some((slot, staging)) = slot.zip(self.remote.staging.as_mut()) {
                result.copy_from(&staging.bytes(slot, result.len()));
                staging.give_back(slot);
            }
            receiver.finished(ticket);
        }
        for peer in self.remote.schedule.take_held_up() {
            self.post_pieces(peer);
        }
    }

    fn post_pieces(&mut self, peer: Peer) {
        while let Some(piece) = self.remote.schedule.next_piece(peer, self.remote.staging.as_ref()) {
            // SAFETY: the bytes are a slot, or lent until their task has finished, and the task holds their region.
            if unsafe { self.post(peer, piece.lane, piece.work, piece.token) }.is_err() {
                break;
            }
            self.remote.schedule.note_posted(peer, &piece, &mut self.counters);
        }
        self.remote.schedule.note_rest(peer);
    }
}

impl RemoteMemory for Verbs {
    fn expose(&mut self, memory: &Buffer, rights: Rights) -> Option<Exposure> {
        let (registry, bytes) = (&mut self.remote.registry, run_of(memory)?);
        let registration = match rights {
            Rights::Read => registry.for_transfer(bytes.clone(), Purpose::Source, &mut self.counters),
            Rights::All => registry.for_window(bytes.clone(), &mut self.counters),
        }?;
        let key = |rail: usize| {
            registration.regions().get(rail).map_or(0, |region| region.remote(std::ptr::null()).key)
        };
        let start = RemoteAddress { address: bytes.start as u64, keys: std::array::from_fn(key) };
        Some(Exposure { start, has_atomics: registry.has_atomics(), loan: registration })
    }

    fn start(
        &mut self,
        peer: Peer,
        operation: Operation,
        local: &Buffer,
        remote: RemoteAddress,
        ticket: Ticket,
    ) -> Option<Reuse> {
        if operation.is_atomic() && !self.remote.registry.has_atomics() {
            return None;
        }
        if !self.remote.schedule.knows(peer) {
            let rails = self.lanes(peer).iter().map(|lane| (lane.rail, lane.peer_rail)).collect();
            self.remote.schedule.add_peer(peer, rails);
        }
        let source = self.remote.source(operation, local, &mut self.counters)?;
        let is_copied = operation == Operation::Write && source.slot.is_some();
        let len = if operation.is_atomic() { size_of::<u64>() } else { local.len() };
        self.counters.count(match operation {
            Operation::Read => Counter::RemoteRead,
            Operation::Write => Counter::RemoteWrite,
            _ => Counter::RemoteAtomic,
        });
        self.remote.schedule.push(peer, Task { ticket, operation, source, len, remote });
        self.post_pieces(peer);
        Some(if is_copied { Reuse::Now } else { Reuse::Later })
    }
}
