//! The commonest collectives, when their data is plain and fits one chunk, with no plan and no request.
//!
//! They post exactly what their [`Exchange`](super::exchange::Exchange) would. So other ranks may take either
//! way, and when one of these cannot finish, the exchange goes on from wherever it left the board.

use candor_datatype::{Buffer, Kernel, Operand, Plain};
use candor_transport::Transport;
use candor_transport::shm::{Board, Cut};

use super::agreement::Signature;
use super::algorithms::Sizing;
use super::slot_plan::{Flow, Planner};
use super::slot_tree::Seating;
use super::{Collective, Collectives, Manner, Name, Place, Reduction, Routine};
use crate::{Counter, Engine, Key, Rank};

/// One collective in this many is declined, so that a rank that calls nothing else still makes progress.
const PROGRESS_EVERY: u64 = 256;

/// A collective that [`Engine::collective_at_once`] may finish. Its data is not empty.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are the standard's arguments")]
pub enum Short<'a> {
    Barrier,
    Broadcast { data: &'a Plain, root: Rank },
    Allreduce { send: &'a Plain, receive: &'a Plain, kernel: Kernel },
}

impl<T: Transport> Engine<T> {
    /// Tries to finish a collective, looking again for late ranks while `linger` says so and nothing else is to do.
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
        let linger = || is_free && !self.transport.has_arrivals(None) && linger();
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
        let mut run = Run { board, planner, linger };
        if run.finish(short).is_none() {
            return false;
        }
        run.board.finish();
        ledger.enter(signature);
        if manner == Manner::Nonblocking {
            self.core.comms.all[parent].collectives.ledger.note_nonblocking();
        }
        self.core.counters.count(Counter::SlotAtOnce);
        true
    }
}

impl Collective {
    /// Gives `attempt` this collective as a short one, if it is of that kind and its data is plain.
    #[inline(always)]
    pub(super) fn try_as_short(&self, attempt: impl FnOnce(Short) -> bool) -> bool {
        let plain = |data: &Buffer| data.as_plain().filter(|data| !data.is_empty());
        match self {
            Self::Barrier => attempt(Short::Barrier),
            Self::Broadcast { data, root } if let Some(data) = &plain(data) => {
                attempt(Short::Broadcast { data, root: *root })
            }
            Self::Allreduce { send, receive, reduction: Reduction::BuiltIn(kernel) }
                if let (Some(send), Some(receive)) = (&plain(send), &plain(receive)) =>
            {
                attempt(Short::Allreduce { send, receive, kernel: *kernel })
            }
            _ => false,
        }
    }
}

impl Short<'_> {
    #[inline(always)]
    fn signature(self, manner: Manner, sizing: Sizing) -> Signature {
        let named = |call| Signature::new(Name(call, manner));
        match self {
            Self::Barrier => named(Routine::Barrier),
            Self::Broadcast { data, root } => named(Routine::Bcast).broadcasting(data.len(), root, sizing),
            Self::Allreduce { send, kernel, .. } => {
                named(Routine::Allreduce).folding(send.len(), kernel, sizing)
            }
        }
    }
}

struct Run<'a, F> {
    board: &'a mut Board,
    planner: Planner<'a>,
    linger: F,
}

impl<F: FnMut() -> bool> Run<'_, F> {
    #[inline(always)]
    fn finish(&mut self, short: Short) -> Option<()> {
        let Place { rank, size } = self.planner.place;
        match short {
            Short::Barrier => {
                self.post(&Plain::EMPTY)?;
                self.await_others(0)
            }
            Short::Broadcast { data, root } if root == rank => self.post(data),
            Short::Broadcast { data, root } => {
                self.cut(data)?;
                self.await_post(root, data.len())?;
                data.write(0, &self.board.peek(root as usize)?.bytes[..data.len()]);
                Some(())
            }
            Short::Allreduce { send, receive, kernel } => {
                if self.planner.is_long(send.len()) {
                    return None;
                }
                self.post(send)?;
                self.await_others(send.len())?;
                let (board, is_apart) = (&*self.board, send.is_apart_from(receive));
                let operands = (0..size).map(
                    #[inline(always)]
                    |writer| match writer == rank && is_apart {
                        true => Operand::Buffer(send, 0),
                        false => Operand::Packed(board.peek(writer as usize).expect("it was seen").bytes),
                    },
                );
                receive.fold_run(0, receive.len(), kernel, operands);
                Some(())
            }
        }
    }

    #[inline(always)]
    fn cut(&self, data: &Plain) -> Option<Cut> {
        Some(self.planner.cut(data.len(), 1, 1)).filter(|cut| cut.piece == cut.len)
    }

    #[inline(always)]
    fn post(&mut self, data: &Plain) -> Option<()> {
        self.board
            .post(
                self.cut(data)?,
                #[inline(always)]
                |stores, chunk| data.read_with(stores, 0, chunk),
            )
            .ok()
    }

    #[inline(always)]
    fn await_others(&mut self, len: usize) -> Option<()> {
        for writer in 0..self.planner.place.size {
            if writer != self.planner.place.rank {
                self.await_post(writer, len)?;
            }
        }
        self.board.prepare_next();
        self.board.note_all_reached(0);
        Some(())
    }

    /// A post of another length is left to the exchange, which reports it.
    #[inline(always)]
    fn await_post(&mut self, writer: Rank, len: usize) -> Option<()> {
        loop {
            if let Some(chunk) = self.board.peek(writer as usize) {
                return (chunk.len == len && chunk.piece == len).then_some(());
            }
            if !(self.linger)() {
                return None;
            }
        }
    }
}
