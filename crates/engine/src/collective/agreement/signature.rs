//! The arguments of a collective that concern other ranks, in twelve bytes.

use std::fmt;

use candor_datatype::{Kernel, Op};

use super::mix;
use crate::collective::algorithms::Sizing;
use crate::collective::{Blocks, Collective, Groups, Manner, Name, ROOT, Reduction, Routine};
use crate::{NOBODY, Rank};

/// A run of bits in a signature's word: its start and its width.
#[derive(Clone, Copy)]
struct Field(u32, u32);

const CALL: Field = Field(0, 6);
const MANNER: Field = Field(6, 2);
/// None, a built-in operation counted from 1, or [`USER`].
const OPERATION: Field = Field(8, 5);
/// Whether the bytes choose the algorithm or lay out its messages, so that ranks must agree on them first.
const EXACT: Field = Field(13, 1);
/// Whether it is on an intercommunicator.
const BETWEEN: Field = Field(14, 1);
/// The empty collective just before, counted from 1. It explains a count of 0 that should have been more.
const AFTER_EMPTY: Field = Field(15, 6);
const BYTES: Field = Field(21, 43);

const USER: u64 = 31;

/// Marks a root in the second group of an intercommunicator.
const SECOND_GROUP: u32 = 1 << 30;

impl Field {
    #[inline(always)]
    const fn mask(self) -> u64 {
        ((1 << self.1) - 1) << self.0
    }

    #[inline(always)]
    fn holding(self, value: u64) -> u64 {
        value << self.0 & self.mask()
    }
}

/// One rank's call of a collective. It displays as `MPI_Reduce(8 bytes, op=MPI_SUM, root=0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    word: u64,
    /// The root; or a hash of the counts, for a call in which every rank passes them all.
    detail: u32,
}

impl Signature {
    pub(super) const BYTES: usize = 12;

    #[inline(always)]
    pub(in crate::collective) fn new(Name(call, manner): Name) -> Self {
        Self { word: CALL.holding(call as u64) | MANNER.holding(manner as u64), detail: 0 }
    }

    #[inline(always)]
    fn with(self, field: Field, value: u64) -> Self {
        Self { word: self.word | field.holding(value), ..self }
    }

    #[inline(always)]
    fn get(self, field: Field) -> u64 {
        (self.word & field.mask()) >> field.0
    }

    #[inline(always)]
    fn sized(self, bytes: usize, is_exact: bool) -> Self {
        self.with(BYTES, bytes as u64).with(EXACT, is_exact.into())
    }

    #[inline(always)]
    fn rooted(self, root: Rank) -> Self {
        Self { detail: root, ..self }
    }

    #[inline(always)]
    pub(in crate::collective) fn broadcasting(self, bytes: usize, root: Rank, sizing: Sizing) -> Self {
        self.sized(bytes, sizing.may_cut_broadcast(bytes)).rooted(root)
    }

    #[inline(always)]
    pub(in crate::collective) fn folding(self, bytes: usize, kernel: Kernel, sizing: Sizing) -> Self {
        self.sized(bytes, sizing.may_cut_reduction(bytes)).with(OPERATION, kernel.op() as u64 + 1)
    }

    /// For an allreduce with a program's own operation.
    #[inline(always)]
    pub(in crate::collective) fn folding_by_user(self, bytes: usize, sizing: Sizing) -> Self {
        self.sized(bytes, sizing.may_share_user_allreduce(bytes)).with(OPERATION, USER)
    }

    #[inline(always)]
    fn applying(self, reduction: &Reduction) -> Self {
        let operation = match reduction {
            Reduction::BuiltIn(kernel) => kernel.op() as u64 + 1,
            Reduction::User(_) => USER,
        };
        self.with(OPERATION, operation)
    }

    /// With blocks that every rank describes alike.
    #[inline(always)]
    fn laid_out(self, blocks: &Blocks) -> Self {
        let Blocks::Uneven(blocks) = blocks else { return self.sized(blocks.longest(), true) };
        let hash = blocks.iter().fold(1, |hash, block| mix(hash, block.len() as u64));
        Self { detail: (hash >> 32) as u32, ..self }.sized(blocks.iter().map(|block| block.len()).sum(), true)
    }

    #[inline(always)]
    pub(in crate::collective) fn of(name: Name, collective: &Collective, sizing: Sizing) -> Self {
        let new = Self::new(name);
        let reducing =
            |bytes, reduction| new.sized(bytes, sizing.may_cut_reduction(bytes)).applying(reduction);
        match collective {
            Collective::Barrier | Collective::Neighbors { .. } => new,
            Collective::Broadcast { data, root } => new.broadcasting(data.len(), *root, sizing),
            Collective::Gather { send, root, even: true, .. } if sizing.may_use_tree() => {
                new.sized(send.len(), true).rooted(*root)
            }
            Collective::Scatter { send, receive, root, even: true } if sizing.may_use_tree() => {
                new.sized(send.as_ref().map_or(receive.len(), Blocks::longest), true).rooted(*root)
            }
            Collective::Gather { send: own, receive: all, root, even }
            | Collective::Scatter { receive: own, send: all, root, even } => new
                .sized(all.as_ref().filter(|_| *even).map_or(own.len(), Blocks::longest), false)
                .rooted(*root),
            Collective::Allgather { receive, .. } => new.laid_out(receive),
            Collective::Alltoall { send, receive: receive @ Blocks::Even { .. } } => {
                new.sized(send.as_ref().unwrap_or(receive).longest(), sizing.may_relay_alltoall())
            }
            Collective::Alltoall { .. } => new,
            Collective::Reduce { send, receive, root, reduction } => {
                reducing(receive.as_ref().unwrap_or(send).len(), reduction).rooted(*root)
            }
            Collective::Allreduce { send, reduction: Reduction::User(_), .. } => {
                new.folding_by_user(send.len(), sizing)
            }
            Collective::Allreduce { send, reduction, .. } | Collective::Scan { send, reduction, .. } => {
                reducing(send.len(), reduction)
            }
            Collective::ReduceScatter { send, reduction, .. } => new.laid_out(send).applying(reduction),
            Collective::Between(groups, inner) => Self::between(name, groups, inner, sizing),
        }
    }

    #[inline(never)]
    fn between(name: Name, groups: &Groups, inner: &Collective, sizing: Sizing) -> Self {
        // Blocks go straight from one group to the other, as they do between two ranks.
        let is_direct = matches!(
            inner,
            Collective::Gather { .. } | Collective::Scatter { .. } | Collective::Alltoall { .. }
        );
        let size = if is_direct { 2 } else { sizing.size };
        let mut signature =
            Self::of(name, inner, Sizing { size, spans_hosts: false, ..sizing }).with(BETWEEN, 1);
        let mark = |first: Rank| if first == 0 { 0 } else { SECOND_GROUP };
        if let Collective::Allgather { .. } | Collective::ReduceScatter { .. } = inner {
            // Each group has counts of its own.
            signature = Self { word: signature.word & !EXACT.mask(), detail: 0 };
        } else if name.0.has_root() {
            signature.detail = match signature.detail {
                NOBODY => NOBODY,
                ROOT => (sizing.rank - groups.local.start) | mark(groups.local.start),
                root => root | mark(groups.remote.start),
            };
        }
        signature
    }

    /// Hashes all that ranks must have in common before they exchange anything.
    #[inline(always)]
    pub(super) fn stamp(self, history: u64) -> u64 {
        let ignored = AFTER_EMPTY.mask() | if self.get(EXACT) == 0 { BYTES.mask() } else { 0 };
        mix(history, mix(mix(1, self.word & !ignored), self.detail.into()))
    }

    /// Hashes this call into a history. Ranks that pass `MPI_PROC_NULL` know no more than its name.
    #[inline(always)]
    pub(super) fn extend(self, history: u64) -> u64 {
        let has_bystanders = self.get(BETWEEN) != 0 && self.name().0.has_root();
        if has_bystanders { Self::new(self.name()).stamp(history) } else { self.stamp(history) }
    }

    #[inline(always)]
    pub(super) fn after(self, empty: Option<Routine>) -> Self {
        self.with(AFTER_EMPTY, empty.map_or(0, |call| call as u64 + 1))
    }

    pub(super) fn empty_before(self) -> Option<Routine> {
        Routine::ALL.get((self.get(AFTER_EMPTY) as usize).checked_sub(1)?).copied()
    }

    /// The function that was called.
    pub fn name(self) -> Name {
        Name(Routine::ALL[self.get(CALL) as usize], Manner::ALL[self.get(MANNER) as usize])
    }

    /// The root's rank in its group, if there is one and this rank knows it.
    pub fn root(self) -> Option<Rank> {
        (self.name().0.has_root() && self.detail != NOBODY).then_some(self.detail & !SECOND_GROUP)
    }

    /// The operation of a reduction, in words.
    pub fn operation(self) -> Option<&'static str> {
        match self.get(OPERATION) {
            0 => None,
            USER => Some("user-defined"),
            built_in => Some(Op::ALL[built_in as usize - 1].name()),
        }
    }

    /// The length of a block, if they are all alike.
    pub fn bytes(self) -> Option<u64> {
        (self.name().0.has_count() && self.detail != NOBODY).then(|| self.get(BYTES))
    }

    pub(super) fn has_same_root(self, other: Self) -> bool {
        !self.name().0.has_root() || self.detail == other.detail
    }

    pub(super) fn encode(self) -> [u8; Self::BYTES] {
        *(u128::from(self.detail) << 64 | u128::from(self.word)).to_le_bytes().first_chunk().expect("it fits")
    }

    pub(super) fn decode([word @ .., a, b, c, d]: [u8; Self::BYTES]) -> Self {
        Self { word: u64::from_le_bytes(word), detail: u32::from_le_bytes([a, b, c, d]) }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name @ Name(call, manner) = self.name();
        let total = (self.get(EXACT) != 0).then(|| format!("recvcounts of {} bytes in all", self.get(BYTES)));
        let root = match self.root() {
            None => call.has_root().then(|| "root=MPI_PROC_NULL".into()),
            Some(root) if self.get(BETWEEN) == 0 => Some(format!("root={root}")),
            Some(root) if self.detail == root => Some(format!("root={root} of the first group")),
            Some(root) => Some(format!("root={root} of the second group")),
        };
        let bytes = self.bytes().map(|bytes| format!("{bytes} byte{}", if bytes == 1 { "" } else { "s" }));
        let arguments = [bytes.or(total), self.operation().map(|operation| format!("op={operation}")), root];
        let arguments: Vec<String> = arguments.into_iter().flatten().collect();
        // The arguments of a collective that serves another call are not the program's.
        if arguments.is_empty() || manner == Manner::Internal || call as u8 >= Routine::CommDup as u8 {
            write!(f, "{name}")
        } else {
            write!(f, "{name}({})", arguments.join(", "))
        }
    }
}
