//! The datatype that finds a message's elements in a section.

use super::descriptor::{Dimension, Section};
use crate::prelude::*;

/// Where the data of a datatype lie, and how far apart its copies do.
pub struct Bounds {
    start: i64,
    end: i64,
    extent: i64,
    size: i64,
}

impl Bounds {
    /// Nothing, for a datatype that the call will refuse or ignore.
    pub unsafe fn of(datatype: c_int) -> Option<Self> {
        let [mut lower, mut extent, mut start, mut length, mut size] = [0; _];
        let is_known = datatype != MPI_DATATYPE_NULL
            && c::MPI_Type_get_extent_c::<true>(datatype, &mut lower, &mut extent) == MPI_SUCCESS
            && c::MPI_Type_get_true_extent_c::<true>(datatype, &mut start, &mut length) == MPI_SUCCESS
            && c::MPI_Type_size_c::<true>(datatype, &mut size) == MPI_SUCCESS;
        (is_known && length > 0).then_some(Self { start, end: start + length, extent, size })
    }

    /// Whether `count` elements, which are some, lie within the first `bytes`.
    pub fn fit(&self, count: i64, bytes: usize) -> bool {
        let last = i128::from(count - 1) * i128::from(self.extent);
        i128::from(self.start) + last.min(0) >= 0 && i128::from(self.end) + last.max(0) <= bytes as i128
    }

    /// Whether `count` elements that fit in `bytes` take them all, given that a receive's do not overlap.
    pub fn fill(&self, count: i64, bytes: usize) -> bool {
        self.size.checked_mul(count) == Some(bytes as i64)
    }

    /// How many elements each run has, unless some would lie across two.
    pub fn in_each_run(&self, section: &Section) -> Option<Dimension> {
        let (run, stride) = (section.run as isize, self.extent as isize);
        (self.end <= self.extent && run % stride == 0).then(|| Dimension { extent: run / stride, stride })
    }
}

/// A datatype of this library's. An operation that has started keeps it alive.
pub struct Owned(pub c_int);

impl Owned {
    /// The first `count` of the elements that `loops` reach, innermost first.
    pub unsafe fn first_elements(element: c_int, count: i64, loops: &[Dimension]) -> Self {
        // The steps of each loop: their datatype, and their number of elements.
        let (mut wholes, mut steps) = (Vec::new(), vec![(element, 1)]);
        for (level, dimension) in loops[..loops.len() - 1].iter().enumerate() {
            let (step, elements) = steps[level];
            wholes.push(Self::repeat(step, dimension.extent as i64, dimension.stride));
            steps.push((wholes[level].0, elements * dimension.extent as i64));
        }
        // As many whole steps of the outermost loop as there are, then of the next, and so on.
        let (mut parts, mut places, mut place, mut left) = (Vec::new(), Vec::new(), 0, count);
        for (dimension, (step, elements)) in loops.iter().zip(steps).rev() {
            let times = left / elements;
            if times > 0 {
                parts.push(Self::repeat(step, times, dimension.stride));
                places.push(place);
            }
            (place, left) = (place + times * dimension.stride as i64, left % elements);
        }
        let (types, ones) = (Vec::from_iter(parts.iter().map(|part| part.0)), vec![1; parts.len()]);
        let mut new = Self(MPI_DATATYPE_NULL);
        c::MPI_Type_create_struct_c::<true>(
            parts.len() as i64,
            ones.as_ptr(),
            places.as_ptr(),
            types.as_ptr(),
            &mut new.0,
        );
        c::MPI_Type_commit::<true>(&mut new.0);
        new
    }

    /// A failure leaves it null, and then the program's call fails too.
    unsafe fn repeat(datatype: c_int, times: i64, stride: isize) -> Self {
        let mut new = Self(MPI_DATATYPE_NULL);
        c::MPI_Type_create_hvector_c::<true>(times, 1, stride as i64, datatype, &mut new.0);
        new
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's alone.
        unsafe { c::MPI_Type_free::<true>(&mut self.0) };
    }
}
