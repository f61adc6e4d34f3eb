//! Which exchanges make up each collective that runs through slots.

use std::collections::VecDeque;
use std::sync::Arc;

use candor_datatype::{Buffer, Kernel};
use candor_settings::{Algorithms, Settings};
use candor_transport::shm::{Cut, shortest_piece};

use super::algorithms::shares_user_allreduce;
use super::exchange::{Exchange, Sink, Source};
use super::operation::Step;
use super::slot_tree::Seating;
use super::writers::Writers;
use super::{Blocks, Collective, Place, Reduction, UserOperation};
use crate::p2p::fragment_len;
use crate::{Counter, Counters, Rank};

/// Every rank's piece of a split chunk is a multiple of this, which holds the largest element.
const LINE: usize = 64;

/// A reduction in which one rank would read more than this is shared out among the ranks.
pub(super) const FOLD_ALONE: usize = 64 << 10;

/// A root folds so many times as much by itself if sharing it out would make every rank wait for a second turn.
const IN_TURNS_LEEWAY: usize = 8;

/// Up to so many ranks, each applies a program's own operation to all operands, which takes one exchange.
const MOST_FOLDED: u32 = 32;

/// A collective, as exchanges.
pub(super) enum Plan {
    One(Exchange, Option<Box<Folding>>),
    /// They run in turn. The counter says which algorithm they are.
    Several(Counter, Vec<Exchange>),
}

/// What is left of a reduction with a program's own operation, once its operands have been gathered.
pub(super) struct Folding {
    /// All but the last, end to end.
    lower: Buffer,
    last: Buffer,
    receive: Buffer,
    user: Arc<dyn UserOperation>,
}

impl Folding {
    pub fn add_to(self, steps: &mut VecDeque<Step>) {
        let Self { lower, last, receive, user } = self;
        let copy = (!last.is_alias_of(&receive)).then(|| Step::Copy { from: last.clone(), to: receive });
        if !lower.is_empty() {
            steps.push_back(Step::Apply { left: lower, into: last, user });
        }
        steps.extend(copy);
    }
}

impl Plan {
    #[inline(always)]
    pub fn add_to(self, steps: &mut VecDeque<Step>, counters: &mut Counters) {
        let step = |exchange: Exchange| Step::Exchange(Box::new(exchange));
        match self {
            Self::One(exchange, folding) => {
                counters.count(Counter::SlotExchange);
                steps.push_back(step(exchange));
                folding.into_iter().for_each(|folding| folding.add_to(steps));
            }
            Self::Several(algorithm, exchanges) => {
                counters.count(algorithm);
                steps.extend(exchanges.into_iter().map(step));
            }
        }
    }
}

/// Whether the readers of an exchange are writers too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    /// Readers are idle until a chunk comes, so short chunks pay.
    OneWay,
    Mutual,
}

/// Decides from values that all ranks share.
#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    pub place: Place,
    pub settings: &'a Settings,
    pub flow: Flow,
}

impl Planner<'_> {
    /// Whether slots can run `collective`, and do it well.
    #[inline(always)]
    pub fn suits(self, collective: &Collective) -> bool {
        match collective {
            Collective::Barrier
            | Collective::Broadcast { .. }
            | Collective::Gather { .. }
            | Collective::Allgather { .. } => true,
            Collective::Neighbors { .. } | Collective::Between(..) => false,
            Collective::Scatter { even, .. } => *even && self.can_split(),
            Collective::Alltoall { receive, .. } => receive.is_even() && self.can_split(),
            Collective::Allreduce { send, reduction: Reduction::User(_), .. } => {
                self.gathers_user_allreduce(send.len())
            }
            Collective::Reduce { send, reduction, .. } | Collective::Allreduce { send, reduction, .. } => {
                reduction.is_built_in() || self.can_gather(send.len())
            }
            Collective::ReduceScatter { reduction, .. } => reduction.is_built_in() && self.can_split(),
            Collective::Scan { send, reduction, .. } if reduction.is_built_in() => !self.is_long(send.len()),
            Collective::Scan { send, .. } => self.can_gather(send.len()),
        }
    }

    /// Suits it to a board. Readers that take turns on CPUs are not idle, so short chunks gain them nothing.
    #[inline(always)]
    pub fn seated(self, seating: Seating) -> Self {
        if seating == Seating::InTurns { Self { flow: Flow::Mutual, ..self } } else { self }
    }

    #[inline(always)]
    fn longest_chunk(self) -> usize {
        self.settings.slot_size / 4
    }

    #[inline(always)]
    fn can_split(self) -> bool {
        self.place.size as usize * LINE <= self.longest_chunk()
    }

    #[inline(always)]
    fn can_gather(self, len: usize) -> bool {
        self.place.size <= MOST_FOLDED && !self.is_long(len) && len <= self.settings.segment_size
    }

    #[inline(always)]
    pub fn gathers_user_allreduce(self, len: usize) -> bool {
        self.can_gather(len) && !shares_user_allreduce(len, self.place.size, self.settings)
    }

    #[inline(always)]
    pub fn is_long(self, len: usize) -> bool {
        match self.settings.algorithms {
            Algorithms::Auto => {
                self.place.size > 2 && len.saturating_mul(self.place.size as usize) > FOLD_ALONE
            }
            forced => forced == Algorithms::Long,
        }
    }

    /// Cuts `streams` streams of `len` bytes into pieces that hold whole units.
    #[inline(always)]
    pub fn cut(self, len: usize, streams: u32, unit: usize) -> Cut {
        let streams = streams as usize;
        if len <= LINE {
            return Cut { len, piece: len, streams };
        }
        let longest = self.settings.fragment_size.min(self.longest_chunk() / streams / LINE * LINE);
        let piece = match self.flow {
            Flow::OneWay => fragment_len(len, shortest_piece(self.settings.fragment_size), longest),
            Flow::Mutual => longest,
        };
        if len <= piece {
            return Cut { len, piece: len, streams };
        }
        // Pieces of one length keep writers and readers busy alike.
        let piece = len.div_ceil(len.div_ceil(piece)).next_multiple_of(LINE);
        Cut { len, piece: piece - piece % unit, streams }
    }

    #[inline(always)]
    pub fn whole(
        self,
        data: Buffer,
        unit: usize,
        others_read: bool,
        writers: impl Into<Writers>,
        sink: Sink,
    ) -> Exchange {
        let cut = self.cut(data.len(), 1, unit);
        Exchange::new(self.place.rank, Source::Whole(data), cut, others_read, writers.into(), sink)
    }

    #[inline(always)]
    fn split(
        self,
        blocks: Blocks,
        unit: usize,
        others_read: bool,
        writers: impl Into<Writers>,
        sink: Sink,
    ) -> Exchange {
        let cut = self.cut(blocks.longest(), self.place.size, unit);
        Exchange::new(self.place.rank, Source::Split(blocks), cut, others_read, writers.into(), sink)
    }

    /// Plans a collective that slots [suit](Self::suits).
    #[inline(always)]
    pub fn plan(self, collective: Collective, seating: Seating) -> Plan {
        if seating == Seating::InRows
            && let Some(plan) = self.plan_in_rows(&collective)
        {
            return plan;
        }
        let Place { rank, size } = self.place;
        let all = 0..size;
        let exchange = match collective {
            Collective::Barrier => {
                self.whole(Buffer::EMPTY, 1, true, all, Sink::Arrival).after_all_reached(0)
            }
            Collective::Broadcast { data, root } => self.broadcast(data, root),
            Collective::Gather { send, receive, .. } => self.gather(send, receive),
            Collective::Scatter { send, receive, root, .. } => {
                let blocks = send.unwrap_or(Blocks::Even { buffer: Buffer::EMPTY, len: 0 });
                self.split(blocks, 1, root == rank, root..root + 1, Sink::One(receive))
            }
            Collective::Allgather { send, receive } => {
                self.whole(send, 1, true, all, Sink::Each(receive)).after_all_reached(0)
            }
            Collective::Alltoall { send, receive } => self
                .split(send.unwrap_or_else(|| receive.clone()), 1, true, all, Sink::Each(receive))
                .after_all_reached(0),
            Collective::Reduce { send, receive, reduction: Reduction::BuiltIn(kernel), .. } => {
                let weight =
                    if seating == Seating::InTurns { send.len() / IN_TURNS_LEEWAY } else { send.len() };
                if self.is_long(weight) && self.can_split() {
                    return self.shared_reduction(&send, receive.as_ref(), kernel, false);
                }
                let others_read = receive.is_none();
                let sink = receive.map_or(Sink::Nothing, |out| Sink::Fold(out, kernel));
                self.whole(send, kernel.element_size(), others_read, all, sink)
            }
            Collective::Allreduce { send, receive, reduction: Reduction::BuiltIn(kernel) } => {
                if self.is_long(send.len()) && self.can_split() {
                    return self.shared_reduction(&send, Some(&receive), kernel, true);
                }
                self.whole(send, kernel.element_size(), true, all, Sink::Fold(receive, kernel))
                    .after_all_reached(0)
            }
            Collective::ReduceScatter { send, receive, reduction: Reduction::BuiltIn(kernel) } => {
                self.reduce_scatter(send, receive, kernel)
            }
            Collective::Scan { send, receive, inclusive, reduction: Reduction::BuiltIn(kernel) } => {
                let writers = 0..rank + u32::from(inclusive);
                let sink = if writers.is_empty() { Sink::Nothing } else { Sink::Fold(receive, kernel) };
                self.whole(send, kernel.element_size(), rank + 1 < size, writers, sink)
            }
            Collective::Reduce { send, receive, reduction: Reduction::User(user), .. } => {
                return self.gather_and_fold(send, receive.is_none(), size, receive, user);
            }
            Collective::Allreduce { send, receive, reduction: Reduction::User(user) } => {
                return self.gather_and_fold(send, true, size, Some(receive), user);
            }
            Collective::Scan { send, receive, inclusive, reduction: Reduction::User(user) } => {
                let writers = rank + u32::from(inclusive);
                return self.gather_and_fold(
                    send,
                    rank + 1 < size,
                    writers,
                    (writers != 0).then_some(receive),
                    user,
                );
            }
            _ => unreachable!("slots do not suit this collective"),
        };
        Plan::One(exchange, None)
    }

    /// Reduces the data of the first `writers` ranks with a program's own operation.
    #[inline(never)]
    fn gather_and_fold(
        self,
        send: Buffer,
        others_read: bool,
        writers: u32,
        receive: Option<Buffer>,
        user: Arc<dyn UserOperation>,
    ) -> Plan {
        let Some(receive) = receive else {
            return Plan::One(self.whole(send, 1, others_read, 0..0, Sink::Nothing), None);
        };
        let (len, others, is_apart) = (send.len(), writers as usize - 1, send.is_apart_from(&receive));
        let last = if is_apart { receive.clone() } else { Buffer::scratch(len) };
        let is_only_lower = is_apart && others == 1 && self.place.rank == 0;
        let lower = if is_only_lower { send.clone() } else { Buffer::scratch(others * len) };
        let places = (0..others).map(|writer| lower.slice(writer * len, len)).chain([last.clone()]);
        let sink = Sink::Each(Blocks::Uneven(places.collect()));
        let mut exchange = self.whole(send, 1, others_read, 0..writers, sink);
        if writers == self.place.size {
            exchange = exchange.after_all_reached(0);
        }
        Plan::One(exchange, Some(Box::new(Folding { lower, last, receive, user })))
    }

    #[inline(always)]
    pub fn broadcast(self, data: Buffer, root: Rank) -> Exchange {
        match root == self.place.rank {
            true => self.whole(data, 1, true, 0..0, Sink::Nothing),
            false => self.whole(Buffer::EMPTY, 1, false, root..root + 1, Sink::One(data)),
        }
    }

    #[inline(always)]
    pub fn gather(self, send: Buffer, receive: Option<Blocks>) -> Exchange {
        self.whole(send, 1, receive.is_none(), 0..self.place.size, receive.map_or(Sink::Nothing, Sink::Each))
    }

    #[inline(always)]
    fn reduce_scatter(self, send: Blocks, receive: Buffer, kernel: Kernel) -> Exchange {
        self.split(send, kernel.element_size(), true, 0..self.place.size, Sink::Fold(receive, kernel))
            .after_all_reached(0)
    }

    #[inline(never)]
    fn shared_reduction(self, send: &Buffer, receive: Option<&Buffer>, kernel: Kernel, to_all: bool) -> Plan {
        let Place { rank, size } = self.place;
        let share_out = |buffer| Blocks::share_out(buffer, size, kernel.element_size());
        let (send, receive) = (share_out(send), receive.map(share_out));
        let share = receive
            .as_ref()
            .map_or_else(|| Buffer::scratch(send.locate(rank).2), |blocks| blocks.block(rank));
        let reduce = self.reduce_scatter(send, share.clone(), kernel);
        let gather = match receive {
            Some(blocks) if to_all => self.whole(share, 1, true, 0..size, Sink::Each(blocks)),
            receive => self.gather(share, receive),
        };
        Plan::Several(Counter::SlotSharedReduction, vec![reduce, gather])
    }
}
