//! Views: where each byte of a rank's stream lies in the file.
//!
//! A position counts bytes of the stream, and an offset bytes of the file. The filetype is never flattened.

use std::ops::Range;
use std::sync::Arc;

use candor_datatype::{Datatype, Predefined, Runs};

use crate::{Error, Kind, Result};

/// Copies of a filetype, laid end to end from a displacement on.
#[derive(Clone, Debug)]
pub struct View {
    /// Where in the file it starts.
    pub displacement: usize,
    unit: usize,
    /// Absent if it leaves no gaps, and so might as well be a byte.
    filetype: Option<Arc<Datatype>>,
    /// Whether a byte appears twice in one copy, as only a file that is not written allows.
    overlaps: bool,
}

/// Every byte of the file.
impl Default for View {
    fn default() -> Self {
        Self { displacement: 0, unit: 1, filetype: None, overlaps: false }
    }
}

/// Checks the displacements of the argument `name`, and says whether any of its bytes overlap.
fn check_order(name: &str, datatype: &Datatype, is_written: bool) -> Result<bool> {
    // The class is ROMIO's.
    let refuse = |why| Err(Error::new(Kind::Io, format_args!("{name} has {why}")));
    if datatype.true_lb() < 0 {
        return refuse("a negative displacement");
    }
    let (mut last, mut end, mut overlaps) = (0, 0, false);
    for runs in datatype.runs(0..datatype.size()) {
        if runs.offset < last || runs.last() < runs.offset {
            return refuse("displacements that decrease");
        }
        overlaps |= runs.offset < end || runs.count > 1 && runs.stride < runs.len as isize;
        (last, end) = (runs.last(), runs.last() + runs.len as isize);
    }
    if overlaps && is_written {
        refuse("parts that overlap, but the file is open for writing")
    } else {
        Ok(overlaps)
    }
}

impl View {
    /// The view that `MPI_File_set_view` describes, with types whose sizes and extents are those in the file.
    pub fn new(
        displacement: usize,
        etype: &Datatype,
        filetype: Arc<Datatype>,
        is_written: bool,
    ) -> Result<Self> {
        check_order("etype", etype, is_written)?;
        let overlaps = check_order("filetype", &filetype, is_written)?;
        let (unit, size) = (etype.size(), filetype.size());
        if !size.is_multiple_of(unit) {
            let message =
                format_args!("filetype has {size} bytes, which is no multiple of the {unit} of etype");
            return Err(Error::new(Kind::Arg, message));
        }
        let filetype = Some(filetype).filter(|filetype| size == 0 || filetype.dense_offset(2) != Some(0));
        Ok(Self { displacement, unit: unit.max(1), filetype, overlaps })
    }

    fn filetype(&self) -> &Datatype {
        self.filetype.as_ref().unwrap_or_else(|| Datatype::predefined(Predefined::Byte))
    }

    /// The bytes in an etype.
    pub fn unit(&self) -> usize {
        self.unit
    }

    /// Whether the filetype has no data.
    pub fn is_empty(&self) -> bool {
        self.filetype.as_ref().is_some_and(|filetype| filetype.size() == 0)
    }

    /// The offset of the byte at `position`.
    pub fn offset_of(&self, position: usize) -> Result<usize> {
        if self.is_empty() {
            return Ok(self.displacement);
        }
        self.region(position, 1).map(|_| self.locate(position))
    }

    /// The position of the first etype that starts at or past the end of a file of `size` bytes.
    pub fn end(&self, size: usize) -> usize {
        let (extent, each) = (self.filetype().extent().max(0) as usize, self.filetype().size());
        let copies = size.saturating_sub(self.displacement).checked_div(extent).unwrap_or(0) + 1;
        let len = copies.min(isize::MAX as usize / each.max(1)) * each;
        self.first_from(size, 0..len).next_multiple_of(self.unit)
    }

    /// The `len` bytes from `position` on, if a file can hold them all.
    pub fn region(&self, position: usize, len: usize) -> Result<Region> {
        if len == 0 {
            return Ok(Region { view: self.clone(), positions: 0..0 });
        }
        if self.is_empty() {
            return Err(Error::new(
                Kind::Arg,
                format_args!("the view's filetype has no room for {len} bytes"),
            ));
        }
        let end = position.saturating_add(len);
        if !self.fits_a_file(position..end) {
            let message = format_args!("{len} bytes from byte {position} of the view lie outside any file");
            return Err(Error::new(Kind::Arg, message));
        }
        Ok(Region { view: self.clone(), positions: position..end })
    }

    fn fits_a_file(&self, positions: Range<usize>) -> bool {
        let Some(filetype) = &self.filetype else {
            return self.displacement.saturating_add(positions.end) <= i64::MAX as usize;
        };
        positions.end.div_ceil(filetype.size()) <= isize::MAX as usize / filetype.size() && {
            let hull = self.hull(positions);
            hull.start >= 0 && hull.end <= i64::MAX.into()
        }
    }

    fn locate(&self, position: usize) -> usize {
        let offset =
            self.filetype.as_ref().map_or(position as isize, |filetype| filetype.offset_of(position));
        self.displacement.wrapping_add_signed(offset)
    }

    /// The first and last copy of the filetype that `positions` touch.
    fn copies(&self, positions: &Range<usize>) -> [usize; 2] {
        [positions.start, positions.end - 1].map(|position| position / self.filetype().size())
    }

    /// Offsets that include all the data of those copies.
    fn hull(&self, positions: Range<usize>) -> Range<i128> {
        let base = self.displacement as i128 + self.filetype().true_lb() as i128;
        let [first, last] =
            self.copies(&positions).map(|copy| base + copy as i128 * self.filetype().extent() as i128);
        first.min(last)..first.max(last) + self.filetype().true_extent() as i128
    }

    /// The first of `positions`, whose offsets ascend, that lies at or past `offset`; or else their end.
    fn first_from(&self, offset: usize, mut positions: Range<usize>) -> usize {
        while !positions.is_empty() {
            let middle = positions.start.midpoint(positions.end);
            if self.locate(middle) < offset { positions.start = middle + 1 } else { positions.end = middle }
        }
        positions.start
    }
}

/// Consecutive bytes of a view's stream.
#[derive(Clone, Debug, Default)]
pub struct Region {
    view: View,
    positions: Range<usize>,
}

impl Region {
    /// How many bytes there are.
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Whether each byte lies past the one before it.
    pub fn ascends(&self) -> bool {
        let Some(filetype) = &self.view.filetype else { return true };
        let is_one_copy = || matches!(self.view.copies(&self.positions), [first, last] if first == last);
        self.is_empty()
            || !self.view.overlaps && (filetype.extent() >= filetype.true_extent() || is_one_copy())
    }

    /// Offsets that include every byte: from the first to the last, if they ascend.
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            0..0
        } else if self.ascends() {
            self.view.locate(self.positions.start)..self.view.locate(self.positions.end - 1) + 1
        } else {
            let hull = self.view.hull(self.positions.clone());
            hull.start as usize..hull.end as usize
        }
    }

    /// Where it starts, if it is one piece.
    pub(crate) fn only_piece(&self) -> Option<usize> {
        let span = self.span();
        (span.len() == self.len() && self.ascends()).then_some(span.start)
    }

    /// Splits off the first `len` bytes, or all if there are fewer.
    pub fn take(&mut self, len: usize) -> Self {
        let start = self.positions.start;
        self.positions.start += len.min(self.len());
        Self { view: self.view.clone(), positions: start..self.positions.start }
    }

    /// Splits off the bytes that lie before `offset`. The region must [ascend](Self::ascends).
    pub fn take_below(&mut self, offset: usize) -> Self {
        self.take(self.view.first_from(offset, self.positions.clone()) - self.positions.start)
    }

    /// Where the bytes lie in the file, in order.
    pub fn runs(&self) -> impl Iterator<Item = Runs> {
        let shift = self.view.displacement as isize;
        let runs = self.view.filetype().runs(self.positions.clone());
        runs.map(move |runs| Runs { offset: runs.offset.wrapping_add(shift), ..runs })
    }

    /// How many runs there are. Some may touch.
    pub(crate) fn run_count(&self) -> usize {
        self.runs().map(|runs| runs.count).sum()
    }

    /// Where the bytes lie, as ranges of offsets that are as long as they can be.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        let mut pieces = self.runs().flat_map(ranges).peekable();
        std::iter::from_fn(move || {
            let mut piece = pieces.next()?;
            while let Some(next) = pieces.next_if(|next| next.start == piece.end) {
                piece.end = next.end;
            }
            Some(piece)
        })
    }
}

/// The offsets of each of some runs in a file.
pub(crate) fn ranges(runs: Runs) -> impl Iterator<Item = Range<usize>> {
    (0..runs.count as isize)
        .map(move |index| (runs.offset + index * runs.stride) as usize)
        .map(move |at| at..at + runs.len)
}
