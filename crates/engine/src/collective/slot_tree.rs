//! Short collectives among many cores, in which every rank needs what every other posts.
//!
//! If each of 128 ranks read all the others, 16,256 cache lines would move. So the ranks sit in rows: each
//! row's first rank combines the row, rank 0 combines those, and all read its one post. That moves 254 lines,
//! of which 23 are on the longest path.

use candor_datatype::{Buffer, Kernel};
use candor_settings::Algorithms;

use super::exchange::{Exchange, Sink};
use super::slot_plan::{Plan, Planner};
use super::writers::Writers;
use super::{Blocks, Collective, Place, Reduction};
use crate::Counter;

/// Up to this length, a rank's share of something takes a cache line to itself and leaves half of it empty.
const SPARSE: usize = 32;

/// How the members of a board reach each other. They all agree on it when they attach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seating {
    /// Each has a CPU, and reads every other.
    Flat,
    /// They take turns on CPUs. Each reads every other, so that no rank has to run twice.
    InTurns,
    /// Each has a CPU, and there are many.
    InRows,
}

impl Planner<'_> {
    /// The plan for a board that is seated [in rows](Seating::InRows), if that changes it.
    #[inline(never)]
    pub fn plan_in_rows(self, collective: &Collective) -> Option<Plan> {
        let is_auto = self.settings.algorithms == Algorithms::Auto;
        let exchanges = match collective {
            Collective::Barrier => self.up_and_down(&Buffer::EMPTY, &Buffer::EMPTY, None),
            Collective::Allreduce { send, receive, reduction: Reduction::BuiltIn(kernel) }
                if !self.is_long(send.len())
                    || is_auto && send.len() <= SPARSE * self.place.size as usize =>
            {
                self.up_and_down(send, receive, Some(*kernel))
            }
            Collective::Allgather { send, receive: blocks @ Blocks::Even { buffer, len: ..=SPARSE } } => {
                let gather = self.gather(send.clone(), (self.place.rank == 0).then(|| blocks.clone()));
                vec![gather, self.broadcast(buffer.clone(), 0).after_all_reached(1)]
            }
            _ => return None,
        };
        Some(Plan::Several(Counter::SlotRows, exchanges))
    }

    fn up_and_down(self, send: &Buffer, receive: &Buffer, kernel: Option<Kernel>) -> Vec<Exchange> {
        let Place { rank, size } = self.place;
        let width = (size - 1).isqrt() + 1;
        let first = rank - rank % width;
        let row = Writers::from(first..size.min(first + width));
        let firsts = Writers { first: 0, count: size.div_ceil(width), stride: width };
        let combine = |data: &Buffer, writers: Writers| {
            let (is_reader, unit) = (rank == writers.first, kernel.map_or(1, |kernel| kernel.element_size()));
            let sink = match kernel {
                _ if !is_reader => Sink::Nothing,
                Some(kernel) => Sink::Fold(receive.clone(), kernel),
                None => Sink::Arrival,
            };
            self.whole(data.clone(), unit, writers.place_of(rank).is_some() && !is_reader, writers, sink)
        };
        vec![
            combine(send, row),
            combine(receive, firsts),
            self.broadcast(receive.clone(), 0).after_all_reached(2),
        ]
    }
}
