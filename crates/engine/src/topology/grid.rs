//! Cartesian topologies.

use crate::{NOBODY, Rank};

/// One dimension of a [`Grid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// How many ranks lie along it.
    pub size: u32,
    /// Whether its ends are joined.
    pub is_periodic: bool,
}

impl Dimension {
    /// Where `coordinate` falls, unless that is off an end.
    pub fn locate(self, coordinate: i64) -> Option<u32> {
        let size = i64::from(self.size);
        (self.is_periodic || (0..size).contains(&coordinate)).then(|| coordinate.rem_euclid(size) as u32)
    }
}

/// Ranks in row-major order. With no dimensions, it holds one rank.
pub struct Grid {
    /// The last one varies fastest.
    pub dimensions: Vec<Dimension>,
}

impl Grid {
    /// How many ranks it holds, or `u64::MAX` if that is more.
    pub fn size(&self) -> u64 {
        self.dimensions.iter().fold(1, |size, dimension| size.saturating_mul(dimension.size.into()))
    }

    /// The line through `rank` along each dimension.
    fn lines(&self, rank: Rank) -> impl Iterator<Item = Line> {
        let mut stride = self.size() as u32;
        self.dimensions.iter().map(move |&dimension| {
            stride /= dimension.size;
            let coordinate = rank / stride % dimension.size;
            Line { dimension, start: rank - coordinate * stride, stride, coordinate }
        })
    }

    /// Where `rank` is.
    pub fn coordinates(&self, rank: Rank) -> impl Iterator<Item = u32> {
        self.lines(rank).map(|line| line.coordinate)
    }

    /// The rank at `coordinates`, or the index of the first one that is off the grid.
    pub fn rank_at(&self, coordinates: &[i32]) -> Result<Rank, usize> {
        self.dimensions.iter().zip(coordinates).enumerate().try_fold(0, |rank, (index, (dimension, &at))| {
            Ok(rank * dimension.size + dimension.locate(at.into()).ok_or(index)?)
        })
    }

    /// The ranks `distance` below and above `rank`, which are [`NOBODY`] off the grid, if there is such a `dimension`.
    pub fn shift(&self, rank: Rank, dimension: usize, distance: i32) -> Option<[Rank; 2]> {
        self.lines(rank).nth(dimension).map(|line| line.either_side(distance.into()))
    }

    pub(super) fn neighbors(&self, rank: Rank) -> impl Iterator<Item = Rank> {
        self.lines(rank).flat_map(|line| line.either_side(1))
    }

    /// The grid through `rank` along the dimensions that are `kept`, and the lowest rank in it.
    pub fn slice(&self, rank: Rank, kept: impl IntoIterator<Item = bool>) -> (Self, Rank) {
        let (mut dimensions, mut lowest) = (Vec::new(), rank);
        for (line, _) in self.lines(rank).zip(kept).filter(|&(_, is_kept)| is_kept) {
            dimensions.push(line.dimension);
            lowest -= line.coordinate * line.stride;
        }
        (Self { dimensions }, lowest)
    }
}

/// The ranks that differ from one rank in a single coordinate.
struct Line {
    dimension: Dimension,
    start: Rank,
    stride: u32,
    coordinate: u32,
}

impl Line {
    fn either_side(&self, distance: i64) -> [Rank; 2] {
        [-distance, distance].map(|step| {
            let coordinate = self.dimension.locate(i64::from(self.coordinate) + step);
            coordinate.map_or(NOBODY, |coordinate| self.start + coordinate * self.stride)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grid() -> Grid {
        let dimensions = [(2, false), (3, true), (4, false)];
        Grid { dimensions: dimensions.map(|(size, is_periodic)| Dimension { size, is_periodic }).into() }
    }

    #[test]
    fn ranks_are_row_major_and_wrap_only_where_periodic() {
        let grid = grid();
        assert!(grid.coordinates(21).eq([1, 2, 1]));
        for rank in 0..24 {
            let coordinates: Vec<_> = grid.coordinates(rank).map(u32::cast_signed).collect();
            assert_eq!(grid.rank_at(&coordinates), Ok(rank));
        }
        assert_eq!((grid.rank_at(&[1, -4, 1]), grid.rank_at(&[1, 9, 4])), (Ok(21), Err(2)));
        assert!(grid.neighbors(21).eq([9, NOBODY, 17, 13, 20, 22]));
        assert_eq!(grid.shift(21, 1, i32::MIN), Some([17, 13]));
        assert_eq!((grid.shift(21, 2, 2), grid.shift(21, 3, 1)), (Some([NOBODY, 23]), None));
    }

    #[test]
    fn a_slice_is_named_by_its_lowest_rank() {
        let grid = grid();
        let (slice, lowest) = grid.slice(21, [true, false, true]);
        assert_eq!((slice.dimensions, lowest), (vec![grid.dimensions[0], grid.dimensions[2]], 8));
        let (point, lowest) = grid.slice(21, [false; 3]);
        assert_eq!((point.size(), point.rank_at(&[]), lowest), (1, Ok(0), 21));
    }
}
