//! What a communicator keeps for its collectives, and how each finds its communicator and enters the ledger there.

use std::sync::Arc;

use candor_transport::Transport;

use super::agreement::{Ledger, Signature, Stamped};
use super::algorithms::Sizing;
use super::attach::{Patience, Slots};
use super::hosts::Hosts;
use super::{Collective, Groups, Manner, Name, Routine};
use crate::engine::Core;
use crate::{Engine, Error, Key, Status, WORLD};

/// Tells the context of a communicator's [background](Collectives::background) from those of its persistent requests.
pub(super) const BACKGROUND: u64 = u64::MAX;

/// A communicator's collectives.
#[derive(Default)]
pub(crate) struct Collectives {
    pub(super) ledger: Ledger,
    /// Where its ranks are, unless that makes no difference.
    pub(super) hosts: Option<Arc<Hosts>>,
    pub(super) patience: Patience,
    pub(super) slots: Slots,
    /// The hidden communicator of its nonblocking collectives. Programs rely on MPICH matching those apart.
    pub(super) background: Option<Key>,
}

impl<T: Transport> Engine<T> {
    /// The communicator on which a call on `key` runs.
    #[inline(always)]
    pub(super) fn home_of(&mut self, key: Key, name: Name) -> Result<Key, Error> {
        if name.1 != Manner::Nonblocking {
            return Ok(key);
        }
        self.ledger(key).note_nonblocking();
        let background = self.core.comms.all[key].collectives.background;
        let background = background.map_or_else(|| self.core.private_comm(key, BACKGROUND), Ok)?;
        Ok(*self.core.comms.all[key].collectives.background.insert(background))
    }

    /// The ledger of a communicator, which learns where its ranks are at the first collective.
    #[inline(always)]
    pub(super) fn ledger(&mut self, key: Key) -> &mut Ledger {
        if !self.core.comms.all[key].collectives.ledger.is_open() {
            self.open(key);
        }
        &mut self.core.comms.all[key].collectives.ledger
    }

    #[inline(never)]
    fn open(&mut self, key: Key) {
        let job_size = self.core.comms.all[WORLD].size();
        let comm = &mut self.core.comms.all[key];
        let (context, rank, size) = (comm.context, comm.rank(), comm.size());
        let is_within_job = comm.local().peers().all(|peer| peer < job_size);
        // A process knows the hosts of its own job only.
        let hosts = is_within_job.then(|| Hosts::find(comm.local(), rank, |peer| self.transport.host(peer)));
        comm.collectives.hosts = hosts.flatten().map(Arc::new);
        comm.collectives.ledger.open(context, rank, size, is_within_job);
    }

    #[inline(always)]
    pub(super) fn enter(&mut self, key: Key, name: Name, collective: &Collective) -> Stamped {
        self.ledger(key);
        let Collectives { ledger, hosts, .. } = &mut self.core.comms.all[key].collectives;
        let settings = &self.core.settings;
        let sizing = Sizing { rank: ledger.rank, size: ledger.size, settings, spans_hosts: hosts.is_some() };
        if let Collective::Between(groups, _) = collective {
            ledger.second_group = Some(groups.local.start.max(groups.remote.start));
        }
        ledger.enter(Signature::of(name, collective, sizing))
    }

    /// Counts a call that every rank makes, though only some exchange anything, and gives its tag.
    pub(super) fn next_tag(&mut self, key: Key, call: Routine) -> u32 {
        self.ledger(key).enter(Signature::new(Name(call, Manner::Blocking))).tag()
    }
}

impl Core {
    /// The communicator on which a collective runs. For an intercommunicator that is the hidden one of both groups,
    /// and the collective is changed to suit.
    #[inline(always)]
    pub(super) fn on_intracommunicator(&self, key: Key, collective: &mut Collective) -> Key {
        let comm = &self.comms.all[key];
        let Some(inter) = comm.inter() else { return key };
        let groups = Groups {
            local: inter.local_first..inter.local_first + comm.size(),
            remote: inter.remote_first..inter.remote_first + comm.remote().size(),
        };
        if !matches!(collective, Collective::Barrier) {
            *collective = Collective::Between(groups, Box::new(collective.take()));
        }
        inter.both
    }

    /// Accounts for a collective that may send messages, unless its communicator's ranks are known to disagree.
    #[inline(always)]
    pub(super) fn admit(&mut self, key: Key, collective: &Collective) -> Result<(), Status> {
        self.condemnation(key).map_or(Ok(()), Err)?;
        let ledger = &mut self.comms.all[key].collectives.ledger;
        ledger.unpaired = ledger.unpaired.wrapping_add_signed(collective.unpaired_blocks());
        Ok(())
    }

    /// Takes over what a communicator that is gone held.
    pub(crate) fn retire(&mut self, collectives: Collectives) {
        collectives.background.into_iter().for_each(|background| self.release_comm(background));
        if collectives.ledger.is_open() {
            self.operations.agreement.retire(collectives.ledger);
        }
        if let Slots::Attached(attached) = collectives.slots {
            self.operations.retire(*attached);
        }
    }
}
