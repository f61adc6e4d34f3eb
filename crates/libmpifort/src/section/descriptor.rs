//! The descriptors in which gfortran and flang pass an array of any rank.

use std::slice;

use crate::prelude::*;

/// How gfortran's starts. Each dimension is a stride in spans, and two bounds.
#[repr(C)]
struct Gnu {
    base: *mut u8,
    _offset: usize,
    element: usize,
    _version: c_int,
    rank: u8,
    /// Longer than an element in a pointer to a component of an array.
    span: usize,
    dimensions: [[isize; 3]; 0],
}

/// How flang's starts, which is its `CFI_cdesc_t`. Each dimension is a lower bound, an extent and a stride in bytes.
#[repr(C)]
struct Llvm {
    base: *mut u8,
    element: usize,
    _version: c_int,
    rank: u8,
    _type: i8,
    dimensions: [[isize; 3]; 0],
}

/// flang's code for the type is never 0, and lies where it would make gfortran's element this long.
const NO_ELEMENT: usize = 1 << 40;

#[derive(Clone, Copy)]
pub struct Descriptor<'a> {
    /// The address of the first element.
    pub base: *mut u8,
    /// The size of an element.
    pub element: usize,
    dimensions: &'a [[isize; 3]],
    /// What the strides count, if it is gfortran's.
    span: Option<usize>,
}

/// A loop over equal parts of an array.
#[derive(Clone, Copy)]
pub struct Dimension {
    /// Negative for the last of an assumed-size array.
    pub extent: isize,
    /// In bytes.
    pub stride: isize,
}

impl Descriptor<'_> {
    #[inline(always)]
    pub unsafe fn new(descriptor: Argument) -> Self {
        let (gnu, llvm) = (descriptor.cast::<Gnu>(), descriptor.cast::<Llvm>());
        let is_gnu = (*gnu).element < NO_ELEMENT;
        let (base, element, rank, dimensions) = match is_gnu {
            true => ((*gnu).base, (*gnu).element, (*gnu).rank, &raw const (*gnu).dimensions),
            false => ((*llvm).base, (*llvm).element, (*llvm).rank, &raw const (*llvm).dimensions),
        };
        let span = is_gnu.then(|| (*gnu).span.max(element));
        Self { base, element, dimensions: slice::from_raw_parts(dimensions.cast(), rank.into()), span }
    }

    /// Innermost first.
    #[inline(always)]
    fn dimensions(self) -> impl Iterator<Item = Dimension> {
        self.dimensions.iter().map(move |&[a, b, c]| match self.span {
            Some(span) => Dimension { extent: c - b + 1, stride: a * span as isize },
            None => Dimension { extent: b, stride: c },
        })
    }

    /// Whether the elements lie in order with no gaps, or there are none. An unallocated array has no address.
    #[inline(always)]
    pub fn is_contiguous(self) -> bool {
        let mut bytes = self.element as isize;
        let is_dense = |it: Dimension| {
            let follows = it.extent == 1 || it.stride == bytes;
            bytes = bytes.wrapping_mul(it.extent);
            follows
        };
        self.base.is_null()
            || self.dimensions().all(is_dense)
            || self.element == 0
            || self.dimensions().any(|it| it.extent <= 0)
    }
}

/// An array that is not contiguous: equal runs of bytes, at the places that nested loops reach.
pub struct Section {
    pub base: *mut u8,
    pub run: usize,
    /// Innermost first. There is at least one.
    pub loops: Vec<Dimension>,
}

impl Section {
    pub fn new(descriptor: Descriptor) -> Self {
        let mut section = Self { base: descriptor.base, run: descriptor.element, loops: Vec::new() };
        for dimension in descriptor.dimensions().filter(|dimension| dimension.extent != 1) {
            if section.loops.is_empty() && dimension.stride == section.run as isize {
                section.run *= dimension.extent as usize;
            } else {
                section.loops.push(dimension);
            }
        }
        section
    }

    pub fn bytes(&self) -> usize {
        self.loops.iter().fold(self.run, |bytes, dimension| bytes * dimension.extent as usize)
    }

    /// Visits the address at which each pass of the innermost loop starts, in the order of the elements.
    pub fn for_each_line(&self, mut visit: impl FnMut(*mut u8)) {
        fn walk(start: *mut u8, loops: &[Dimension], visit: &mut impl FnMut(*mut u8)) {
            let [inner @ .., outer] = loops else { return visit(start) };
            (0..outer.extent)
                .for_each(|index| walk(start.wrapping_offset(index * outer.stride), inner, visit));
        }
        walk(self.base, &self.loops[1..], &mut visit);
    }
}
