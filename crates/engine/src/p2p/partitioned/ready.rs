//! Turns the partitions that a sender makes ready into messages.

use std::ops::Range;

use candor_transport::Transport;

use super::{CHANNEL, Partitioned, PartitionedId, Partitions, Terms};
use crate::p2p::{Address, Mode};
use crate::request::Owner;
use crate::{Engine, Error, Key, NOBODY, Rank, RequestState, Started, Status};

/// Within a host, neighbouring partitions wait for each other until they are this long, all are ready, or the engine
/// is polled.
const LONGEST_WAITING: usize = 32 << 10;

impl<T: Transport> Engine<T> {
    /// Only a receiver on this host can knock for what waits. A network batches short messages by itself.
    pub(super) fn most_waiting(&self, terms: Terms, dest: Rank) -> usize {
        let is_near = dest != NOBODY
            && self.transport.shares_memory(self.core.comms.all[terms.line].remote().peer(dest));
        if is_near { (LONGEST_WAITING - 1) / terms.partition_len() } else { 0 }
    }

    /// Lets a partition go, and says whether `request` is an active send that had yet to do so in this round.
    #[inline(always)]
    pub fn ready(&mut self, request: Key, partition: u32) -> Result<bool, Error> {
        let is_pending = self.request_state(request) == Some(RequestState::Pending);
        let Some(id) = is_pending.then(|| self.partitioned_id(request)).flatten() else { return Ok(false) };
        let Partitioned { own, seen, run, .. } = &mut self.core.partitions.all[id];
        let Some(is_seen @ false) = seen.get_mut(partition as usize).filter(|_| own.sends) else {
            return Ok(false);
        };
        *is_seen = true;
        let grown = match *run {
            Range { start, end } if start == end => partition..partition + 1,
            Range { start, end } if end == partition => start..end + 1,
            Range { start, end } if start == partition + 1 => partition..end,
            _ => self.send_run(id).map(|()| partition..partition + 1)?,
        };
        let Partitions { all, waiting, .. } = &mut self.core.partitions;
        let (transfer, len) = (&mut all[id], grown.len());
        transfer.run = grown;
        if len > transfer.most_waiting || len == transfer.left {
            transfer.is_listed &= waiting.pop_if(|last| *last == id).is_none();
            self.send_run(id)?;
        } else if !std::mem::replace(&mut transfer.is_listed, true) {
            waiting.push(id);
            // A thread that sleeps in a wait must send it, should this one go on to compute.
            self.core.events += 1;
        }
        Ok(true)
    }

    #[inline(never)]
    fn send_run(&mut self, id: PartitionedId) -> Result<(), Error> {
        let transfer = &mut self.core.partitions.all[id];
        if transfer.run.is_empty() {
            return Ok(());
        }
        let (terms, run) = (transfer.terms(), std::mem::take(&mut transfer.run));
        (transfer.left, transfer.messages) = (transfer.left - run.len(), transfer.messages + 1);
        let address =
            Address { comm: terms.line, channel: CHANNEL, dest: transfer.own.other, tag: run.start };
        let data = terms.cut(&self.core.requests[transfer.request].data, run);
        if self.send_for(Owner::Partitioned(id), address, data, Mode::Standard)? == Started::Done {
            self.core.part_done(id, Status::EMPTY);
        }
        Ok(())
    }

    /// Sends the partitions that wait for their neighbours.
    #[cold]
    pub(crate) fn send_waiting_partitions(&mut self) {
        while let Some(id) = self.core.partitions.waiting.pop() {
            self.core.partitions.all[id].is_listed = false;
            self.send_run(id).unwrap_or_else(|error| self.core.fault = Some(error));
        }
    }
}
