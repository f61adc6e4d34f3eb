//! Parts of multidimensional arrays: subarrays and distributed arrays.

use smallvec::SmallVec;

use crate::construct::{Concatenation, TypeMap};
use crate::{Argument, Datatype, Error};

/// How an array is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last dimension varies fastest.
    C,
    /// The first dimension varies fastest.
    Fortran,
}

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug)]
pub struct SubarrayDimension {
    /// Elements in the whole array.
    pub size: i64,
    /// Elements in the subarray.
    pub subsize: i64,
    /// The index at which the subarray starts.
    pub start: i64,
}

/// How a dimension is dealt out to processes. A block length of `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    /// At most one block each.
    Block(Option<i64>),
    /// Blocks in turn.
    Cyclic(Option<i64>),
    /// Not distributed.
    None,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug)]
pub struct DistributedDimension {
    /// Elements in the whole array.
    pub gsize: i64,
    /// How they are dealt out.
    pub distribution: Distribution,
    /// Processes along this dimension of the grid.
    pub psize: i64,
}

/// The indices taken from one dimension: `length` of them from `start`, and again every `period`,
/// as far as the dimension reaches.
struct Selection {
    size: Argument,
    start: usize,
    length: usize,
    period: usize,
}

impl Selection {
    /// Selects from a row of `item`s. The result has the extent of the whole row.
    fn apply(&self, item: &TypeMap) -> Option<TypeMap> {
        let size = self.size.value as usize;
        let bytes = |items: usize| item.extent().checked_mul(items as isize);
        let start = self.start.min(size);
        let (periods, rest) = ((size - start) / self.period, (size - start) % self.period);
        let blocks = periods + usize::from(rest >= self.length);

        let whole =
            || item.repeated(self.length, item.extent())?.repeated(blocks, bytes(self.period.min(size))?);
        let partial = || item.repeated(rest, item.extent());
        let row = match (blocks > 0, rest < self.length) {
            (true, false) => whole()?.shifted(bytes(start)?)?,
            (false, _) => partial()?.shifted(bytes(size - rest)?)?,
            (true, true) => {
                let mut row = Concatenation::new();
                row.push(&whole()?, bytes(start)?)?;
                row.push(&partial()?, bytes(size - rest)?)?;
                TypeMap { signature: item.signature.clone(), ..row.finish() }
            }
        };
        row.resized(0, bytes(size)?)
    }
}

impl SubarrayDimension {
    fn select(&self, index: usize) -> Result<Selection, Error> {
        let size = Argument::item("array_of_sizes", index, self.size);
        size.count()?;
        let length = Argument::item("array_of_subsizes", index, self.subsize).within(0, self.size)?;
        let start =
            Argument::item("array_of_starts", index, self.start).within(0, self.size - self.subsize)?;
        Ok(Selection { size, start, length, period: usize::MAX })
    }
}

impl DistributedDimension {
    /// The share of the process whose rank, counted over this and earlier dimensions, is `rank`.
    fn select(&self, index: usize, rank: usize) -> Result<Selection, Error> {
        let size = Argument::item("array_of_gsizes", index, self.gsize);
        let most = if matches!(self.distribution, Distribution::None) { 1 } else { i64::MAX };
        let processes = Argument::item("array_of_psizes", index, self.psize).within(1, most)?;
        let even_share = size.count()?.div_ceil(processes).max(1);
        let at_least = |min, darg| Argument::item("array_of_dargs", index, darg).within(min, i64::MAX);
        let length = match self.distribution {
            Distribution::None | Distribution::Block(None) => even_share,
            Distribution::Block(Some(darg)) => at_least(even_share as i64, darg)?,
            Distribution::Cyclic(darg) => at_least(1, darg.unwrap_or(1))?,
        };
        let start = length.saturating_mul(rank % processes);
        Ok(Selection { size, start, length, period: length.saturating_mul(processes) })
    }
}

impl Datatype {
    /// `MPI_Type_create_subarray`.
    pub fn subarray(&self, dimensions: &[SubarrayDimension], order: Order) -> Result<Self, Error> {
        let selections = dimensions.iter().enumerate().map(|(index, dimension)| dimension.select(index));
        self.select(selections.collect::<Result<_, _>>()?, order)
    }

    /// `MPI_Type_create_darray`: the share of process `rank` out of `size`.
    pub fn darray(
        &self,
        size: i64,
        rank: i64,
        dimensions: &[DistributedDimension],
        order: Order,
    ) -> Result<Self, Error> {
        let size = Argument::new("size", size);
        let processes = size.within(1, i64::MAX)?;
        let rank = Argument::new("rank", rank).within(0, size.value - 1)?;

        // The process grid is in row-major order, whatever the order of the array.
        let mut selections = SmallVec::with_capacity(dimensions.len());
        let mut grid = 1usize;
        for (index, dimension) in dimensions.iter().enumerate().rev() {
            selections.push(dimension.select(index, rank / grid)?);
            grid = grid.saturating_mul(dimension.psize as usize);
        }
        if grid != processes {
            return Err(Error::GridMismatch(size));
        }
        selections.reverse();
        self.select(selections, order)
    }

    fn select(&self, mut selections: SmallVec<[Selection; 4]>, order: Order) -> Result<Self, Error> {
        Argument::new("ndims", selections.len() as i64).within(1, i64::MAX)?;
        if order == Order::C {
            selections.reverse();
        }
        let nest =
            |item, selection: &Selection| selection.apply(&item).ok_or(Error::Overflow(selection.size));
        selections.iter().try_fold(self.map.clone(), nest).map(Self::new)
    }
}
