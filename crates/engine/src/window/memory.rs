//! The memory of a window, and whether an access lies inside it.

use std::collections::BTreeMap;
use std::ops::Range;

use candor_datatype::{Buffer, Placement, Plain};
use candor_os::Words;

use super::control::Gate;
use super::packet::LONGEST_ACCESS;
use super::{Call, Controls, LockType, Outside, WindowError};
use crate::Rank;

/// How many runs of ranks with one shape are remembered, so that a window's memory does not grow with the job.
const KNOWN_RUNS: usize = 64;

/// What a member gives to a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// How many bytes.
    pub size: usize,
    /// How many bytes a displacement counts.
    pub unit: isize,
}

/// A member that shares control words with this process.
pub struct Neighbour {
    /// Its rank in the window.
    pub rank: Rank,
    /// Its memory, as mapped here. It is empty if it is not.
    pub memory: Plain,
    /// How many bytes a displacement counts.
    pub unit: isize,
    /// Which [block](Controls::BLOCK) of the control words is its own.
    pub block: u32,
}

impl Neighbour {
    #[inline(always)]
    pub(super) fn run(&self, displacement: isize, len: usize) -> Option<Plain> {
        self.memory.part(displacement.checked_mul(self.unit)?, len)
    }
}

/// What this process can reach of a new window.
pub enum Reach<'a> {
    /// Memory that each member gives once and for all.
    Fixed {
        /// Every member's shape.
        shapes: &'a [Shape],
        /// This process and those that share words with it, in rank order. Each has the same list.
        neighbours: Vec<Neighbour>,
        /// The words that their blocks are in.
        words: Words,
        /// Whether the others' memory is mapped too.
        maps_others: bool,
    },
    /// What the program attaches of this, its whole address space.
    Dynamic(Plain),
}

/// Where a neighbour stands in the access epoch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Outside,
    /// This process waits for its lock.
    Queued,
    /// A lock or a start of its own admits accesses to it.
    Admitted,
}

pub(super) struct Part {
    pub neighbour: Neighbour,
    pub standing: Standing,
    /// The lock that is held or wanted, unless the program has promised that none is needed.
    pub lock: Option<LockType>,
}

pub(super) struct Memory {
    pub parts: Box<[Part]>,
    /// How many of them are in the access epoch.
    pub in_epoch: usize,
    maps_others: bool,
    first_rank: Rank,
    pub controls: Controls,
    /// The shapes of the first ranks, each with the rank at which its run ends.
    shapes: Box<[(Rank, Shape)]>,
    pub regions: Option<Regions>,
}

impl Memory {
    pub fn new(rank: Rank, members: usize, reach: Reach) -> Self {
        let maps_others = matches!(reach, Reach::Fixed { maps_others: true, .. });
        let (shapes, neighbours, words, regions) = match reach {
            Reach::Fixed { shapes, neighbours, words, .. } => (shapes, neighbours, words, None),
            Reach::Dynamic(space) => (
                &[][..],
                vec![Neighbour { rank, memory: Plain::EMPTY, unit: 1, block: 0 }],
                Words::private(Controls::BLOCK),
                Some(Regions { space, ends: BTreeMap::new(), empty: BTreeMap::new() }),
            ),
        };
        let own = neighbours.iter().position(|neighbour| neighbour.rank == rank);
        let runs = shapes.chunk_by(Shape::eq).take(KNOWN_RUNS).scan(0, |end, run| {
            *end += run.len() as Rank;
            Some((*end, run[0]))
        });
        let blocks = neighbours.iter().map(|neighbour| neighbour.block).collect();
        let part = |neighbour| Part { neighbour, standing: Standing::Outside, lock: None };
        Self {
            in_epoch: 0,
            maps_others,
            controls: Controls::new(
                words,
                blocks,
                own.expect("a process is its own neighbour"),
                !maps_others || neighbours.len() < members,
            ),
            first_rank: neighbours[0].rank,
            parts: neighbours.into_iter().map(part).collect(),
            shapes: runs.collect(),
            regions,
        }
    }

    /// The index of `rank` among the neighbours, whose ranks are usually consecutive.
    #[inline(always)]
    pub fn find(&self, rank: Rank) -> Option<usize> {
        let guess = rank.wrapping_sub(self.first_rank) as usize;
        match self.parts.get(guess) {
            Some(part) if part.neighbour.rank == rank => Some(guess),
            _ if self.parts.len() == 1 => None,
            _ => self.search(rank),
        }
    }

    #[cold]
    #[inline(never)]
    fn search(&self, rank: Rank) -> Option<usize> {
        self.parts.binary_search_by_key(&rank, |part| part.neighbour.rank).ok()
    }

    /// The same, if its memory is mapped here.
    #[inline(always)]
    pub fn find_mapped(&self, rank: Rank) -> Option<usize> {
        self.find(rank).filter(|&index| self.is_mapped(index))
    }

    #[inline(always)]
    pub fn is_mapped(&self, index: usize) -> bool {
        self.maps_others || index == self.controls.own
    }

    /// The index of `rank`, if it is a neighbour that is [admitted](Standing::Admitted).
    #[inline]
    pub fn find_admitted(&self, rank: Rank) -> Option<usize> {
        self.find(rank).filter(|&index| self.parts[index].standing == Standing::Admitted)
    }

    /// How many members' memory is mapped here.
    #[inline(always)]
    pub fn mapped(&self) -> usize {
        if self.maps_others { self.parts.len() } else { 1 }
    }

    /// Adds a neighbour to the access epoch.
    #[inline(always)]
    pub fn include(&mut self, index: usize, standing: Standing, lock: Option<LockType>) {
        let part = &mut self.parts[index];
        (part.standing, part.lock) = (standing, lock);
        self.in_epoch += 1;
    }

    /// Takes a neighbour out of the access epoch if it is admitted, and gives any lock that is held.
    #[inline(always)]
    pub fn exclude(&mut self, index: usize) -> Option<LockType> {
        let part = Some(&mut self.parts[index]).filter(|part| part.standing == Standing::Admitted)?;
        part.standing = Standing::Outside;
        self.in_epoch -= 1;
        part.lock
    }

    /// The shape of `rank`, if it is remembered. If not, only that rank can tell that an access is outside.
    #[inline]
    pub fn shape(&self, rank: Rank) -> Option<Shape> {
        self.shapes.get(self.shapes.partition_point(|&(end, _)| end <= rank)).map(|&(_, shape)| shape)
    }

    pub fn first_known_with_memory(&self) -> Option<Rank> {
        let run = self.shapes.iter().position(|(_, shape)| shape.size > 0)?;
        Some(self.shapes[..run].last().map_or(0, |&(end, _)| end))
    }

    /// Refuses an access to memory that is not mapped, if it is known to be outside.
    #[inline(always)]
    pub fn check(
        &self,
        call: Call,
        target: Rank,
        displacement: isize,
        placement: &Placement,
    ) -> Result<(), Outside> {
        let shape = self.shape(target);
        let span = placement.span(displacement.saturating_mul(shape.map_or(1, |shape| shape.unit)));
        let may_be_inside = match shape {
            Some(Shape { size, .. }) => span.start >= 0 && span.end as usize <= size,
            None => placement.size() <= LONGEST_ACCESS,
        };
        if may_be_inside {
            Ok(())
        } else {
            Err(Outside { call, target, span, size: shape.map(|shape| shape.size) })
        }
    }

    #[inline(always)]
    pub fn own_gate(&self) -> Gate<'_> {
        self.controls.gate(self.controls.own)
    }

    /// A run of this process's own bytes, if they are inside a window that is not dynamic.
    #[inline(always)]
    pub fn own_run(&self, displacement: isize, len: usize) -> Option<Plain> {
        self.parts[self.controls.own].neighbour.run(displacement, len)
    }

    /// The bytes of a neighbour's that `call` accesses.
    #[inline]
    pub fn locate(
        &self,
        index: usize,
        call: Call,
        displacement: isize,
        placement: &Placement,
    ) -> Result<Buffer, Outside> {
        let Neighbour { rank, memory, unit, .. } = &self.parts[index].neighbour;
        let base = displacement.saturating_mul(*unit);
        let place = match &self.regions {
            None => memory.place(base, placement),
            Some(regions) => regions.place(base, placement),
        };
        place.ok_or_else(|| {
            let size = self.regions.is_none().then(|| memory.len());
            Outside { call, target: *rank, span: placement.span(base), size }
        })
    }
}

/// The memory that is attached to a dynamic window.
pub(super) struct Regions {
    space: Plain,
    /// Where each region ends, by its start.
    ends: BTreeMap<isize, isize>,
    /// How many regions of no bytes are at each address. They may coincide with anything.
    empty: BTreeMap<isize, usize>,
}

impl Regions {
    pub fn attach(&mut self, start: isize, len: usize) -> Result<(), WindowError> {
        let end = start.saturating_add_unsigned(len);
        match self.ends.range(..end).next_back() {
            _ if len == 0 => *self.empty.entry(start).or_default() += 1,
            Some((&other, &other_end)) if other_end > start => {
                return Err(WindowError::Overlaps(other..other_end));
            }
            _ => drop(self.ends.insert(start, end)),
        }
        Ok(())
    }

    pub fn detach(&mut self, start: isize) -> Result<(), WindowError> {
        match self.empty.remove(&start) {
            Some(count) => self.empty.extend((count > 1).then(|| (start, count - 1))),
            None => drop(self.ends.remove(&start).ok_or(WindowError::NotAttached(start))?),
        }
        Ok(())
    }

    fn cover(&self, Range { mut start, end }: Range<isize>) -> bool {
        loop {
            match self.ends.range(..=start).next_back() {
                Some((_, &covered)) if covered > start && covered >= end => return true,
                Some((_, &covered)) if covered > start => start = covered,
                _ => return false,
            }
        }
    }

    /// A datatype may gather from several regions, with gaps between them.
    fn place(&self, base: isize, placement: &Placement) -> Option<Buffer> {
        let is_attached = self.cover(placement.span(base)) || placement.all_runs(base, |run| self.cover(run));
        is_attached.then(|| self.space.place(base, placement))?
    }
}
