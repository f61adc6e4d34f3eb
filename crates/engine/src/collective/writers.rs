//! Whose posts a rank reads in an exchange.

use std::ops::Range;

use crate::Rank;

/// Evenly spaced members of a board.
#[derive(Clone, Copy)]
pub(super) struct Writers {
    pub first: Rank,
    pub count: u32,
    pub stride: u32,
}

impl From<Range<Rank>> for Writers {
    #[inline(always)]
    fn from(ranks: Range<Rank>) -> Self {
        Self { first: ranks.start, count: ranks.end - ranks.start, stride: 1 }
    }
}

impl Writers {
    #[inline(always)]
    pub fn at(self, place: u32) -> Rank {
        self.first + place * self.stride
    }

    #[inline(always)]
    pub fn all(self) -> impl Iterator<Item = Rank> {
        (0..self.count).map(move |place| self.at(place))
    }

    #[inline(always)]
    pub fn place_of(self, rank: Rank) -> Option<u32> {
        let distance = rank.checked_sub(self.first)?;
        let place = if self.stride == 1 { distance } else { distance / self.stride };
        (place < self.count && self.at(place) == rank).then_some(place)
    }
}
