//! The quick way for the commonest collectives, when their data is plain and fits [one chunk](super::one_chunk).

use std::convert::identity;

use candor_datatype::{Buffer, Kernel};
use candor_transport::Transport;

use super::agreement::Signature;
use super::algorithms::Sizing;
use super::one_chunk::{OneChunk, briefly, spins};
use super::slot_plan::{Flow, Planner};
use super::slot_tree::Seating;
use super::{Collective, Collectives, Manner, Name, Place, Reduction, Routine};
use crate::{Counter, Engine, Key, Rank};

/// One short collective in this many makes progress, which a rank that calls nothing else still owes.
pub(super) const PROGRESS_EVERY: u64 = 256;

/// A collective that [`Engine::collective_at_once`] may finish. Its data is not empty, and what a kernel works on
/// is one run of bytes.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are the standard's arguments")]
pub enum Short<'a> {
    Barrier,
    Broadcast {
        data: &'a Buffer,
        root: Rank,
    },
    Allreduce {
        send: &'a Buffer,
        receive: &'a Buffer,
        kernel: Kernel,
    },
    /// An allreduce with a program's own operation, which the caller then applies to `all` ranks' operands.
    Operands {
        send: &'a Buffer,
        all: &'a Buffer,
    },
}

impl<T: Transport> Engine<T> {
    /// Tries to finish a collective, looking again for late ranks while nothing else is to do: a blocking one
    /// while `linger` says so, and any other briefly.
    ///
    /// If it says no, the caller must start the same collective with [`Engine::start_call`].
    #[inline(always)]
    pub fn collective_at_once(
        &mut self,
        comm: Key,
        manner: Manner,
        short: Short,
        mut linger: impl FnMut() -> bool,
    ) -> bool {
        let is_free = !self.core.has_work();
        let mut briefly = briefly();
        let is_waiting = manner == Manner::Blocking;
        let linger = identity(
            #[inline(always)]
            || is_free && !self.transport.has_arrivals(None) && if is_waiting { linger() } else { briefly() },
        );
        let parent = comm;
        let home = if manner == Manner::Nonblocking {
            self.core.comms.all[comm].collectives.background
        } else {
            Some(comm)
        };
        let Some(comm) = home.map(|home| &mut self.core.comms.all[home]) else { return false };
        let place @ Place { rank, size } = Place { rank: comm.rank(), size: comm.size() };
        let flow = if matches!(short, Short::Broadcast { .. }) { Flow::OneWay } else { Flow::Mutual };
        let planner = Planner { place, settings: &self.core.settings, flow };
        let Collectives { ledger, slots, .. } = &mut comm.collectives;
        let Some((board, seating)) =
            slots.free_board().filter(|_| !ledger.count.is_multiple_of(PROGRESS_EVERY))
        else {
            return false;
        };
        if seating == Seating::InRows && flow == Flow::Mutual {
            return false;
        }
        let signature =
            short.signature(manner, Sizing { rank, size, settings: planner.settings, spans_hosts: false });
        board.set_stamp(ledger.draft(signature).stamp());
        let mut attempt = OneChunk {
            board,
            planner: planner.seated(seating),
            linger,
            spins: spins(seating, flow, is_waiting && is_free),
        };
        let outcome = match short {
            Short::Barrier => attempt.barrier(),
            Short::Broadcast { data, root } => attempt.broadcast(data, root),
            Short::Allreduce { send, receive, kernel } => attempt.allreduce(send, receive, kernel),
            Short::Operands { send, all } => attempt.operands(send, all),
        };
        if outcome.is_none() {
            return false;
        }
        attempt.board.finish();
        ledger.enter(signature);
        if manner == Manner::Nonblocking {
            self.core.comms.all[parent].collectives.ledger.note_nonblocking();
        }
        self.core.counters.count(Counter::SlotAtOnce);
        true
    }
}

impl<'a> Short<'a> {
    /// The same as `collective`, if that is of these kinds.
    #[inline(always)]
    pub fn of(collective: &'a Collective) -> Option<Self> {
        let plain = |data: &'a Buffer| data.address().filter(|_| !data.is_empty()).map(|_| data);
        match *collective {
            Collective::Barrier => Some(Self::Barrier),
            Collective::Broadcast { ref data, root } => Some(Self::Broadcast { data: plain(data)?, root }),
            Collective::Allreduce { ref send, ref receive, reduction: Reduction::BuiltIn(kernel) } => {
                Some(Self::Allreduce { send: plain(send)?, receive: plain(receive)?, kernel })
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn signature(self, manner: Manner, sizing: Sizing) -> Signature {
        let named = |call| Signature::new(Name(call, manner));
        match self {
            Self::Barrier => named(Routine::Barrier),
            Self::Broadcast { data, root } => named(Routine::Bcast).broadcasting(data.len(), root, sizing),
            Self::Allreduce { send, kernel, .. } => {
                named(Routine::Allreduce).folding(send.len(), kernel, sizing)
            }
            Self::Operands { send, .. } => named(Routine::Allreduce).folding_by_user(send.len(), sizing),
        }
    }
}
