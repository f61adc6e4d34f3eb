//! The datatype itself: what it reports, and packing.
#![allow(unsafe_code, reason = "packs from and into raw user buffers")]

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::Predefined;
use crate::buffer::Backing;
use crate::construct::TypeMap;
use crate::layout::{Layout, Runs};

/// An immutable MPI datatype. A clone, as for `MPI_Type_dup`, takes constant time.
#[derive(Clone)]
pub struct Datatype {
    pub(crate) map: TypeMap,
    stream: OnceLock<Layout>,
    /// What the scattered buffers of this type share, so that making one allocates nothing.
    pub(crate) backing: OnceLock<Arc<Backing>>,
}

impl Datatype {
    #[inline(always)]
    pub(crate) fn new(map: TypeMap) -> Self {
        Self { map, stream: OnceLock::new(), backing: OnceLock::new() }
    }

    /// The layout of as many consecutive elements as a message could hold.
    #[inline]
    pub(crate) fn stream(&self) -> &Layout {
        self.stream.get_or_init(|| {
            let most = (isize::MAX as usize).checked_div(self.size()).unwrap_or(0);
            self.map.layout.repeated(most, self.extent())
        })
    }

    /// The datatype behind a name, made on first use.
    #[inline]
    pub fn predefined(name: Predefined) -> &'static Arc<Self> {
        static TYPES: [OnceLock<Arc<Datatype>>; Predefined::ALL.len()] = [const { OnceLock::new() }; _];
        TYPES[name as usize].get_or_init(|| Arc::new(Self::new(TypeMap::predefined(name))))
    }

    /// The bytes of data in one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.map.layout.size()
    }

    /// The lower bound.
    #[inline]
    pub fn lb(&self) -> isize {
        self.map.bounds.outer().low
    }

    /// The distance between consecutive elements, which may be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.map.extent()
    }

    /// The offset of the lowest byte of data.
    #[inline]
    pub fn true_lb(&self) -> isize {
        self.map.bounds.data().low
    }

    /// The distance from the lowest byte of data to just past the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.map.bounds.data().extent()
    }

    /// Where `count` elements start, relative to their base, if they are one run of bytes in packed order.
    #[inline]
    pub fn dense_offset(&self, count: usize) -> Option<isize> {
        match count {
            0 => Some(0),
            1 => self.map.layout.run_offset(),
            _ => self.stream().run_offset(),
        }
    }

    /// The one predefined type, perhaps a pair, that all of the data has.
    #[inline]
    pub fn uniform(&self) -> Option<Predefined> {
        self.map.signature.uniform()
    }

    /// The basic elements in the first `bytes` of the packed stream (`MPI_Get_elements`), or `None` if
    /// that splits one. A pair counts as two.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        if self.size() == 0 { (bytes == 0).then_some(0) } else { self.map.signature.elements_in(bytes) }
    }

    /// The packed bytes of the first `elements` basic elements (`MPI_Status_set_elements`), or `None` if
    /// that overflows. A type without data gives zero.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        if self.size() == 0 { Some(0) } else { self.map.signature.bytes_of(elements) }
    }

    /// Calls `visit` with each predefined type in `count` elements, and how often it repeats there.
    pub fn for_each_type(&self, count: usize, visit: impl FnMut(Predefined, usize)) {
        self.map.signature.for_each_run(count * self.size(), visit);
    }

    /// Where the byte at `position` in the packed stream of consecutive elements lies, relative to their base.
    pub fn offset_of(&self, position: usize) -> isize {
        self.stream().offset_of(position)
    }

    /// Where a range of that stream lies, in packed order. Runs that touch may come separately.
    pub fn runs(&self, range: Range<usize>) -> impl Iterator<Item = Runs> {
        self.stream().runs(range)
    }

    /// Fills `out` from the packed stream of consecutive elements at `base`, starting at its byte `offset`.
    ///
    /// # Safety
    /// The bytes that this part of the stream maps to must be readable and apart from `out`.
    /// `base` itself may be null or dangling.
    #[inline]
    pub unsafe fn pack(&self, base: *const u8, offset: usize, out: &mut [u8]) {
        // SAFETY: the caller vouches for the user's side.
        unsafe { self.stream().pack(base, offset, out) }
    }

    /// Stores `data` as the packed stream of consecutive elements at `base`, starting at its byte `offset`.
    ///
    /// # Safety
    /// The bytes that this part of the stream maps to must be writable and apart from `data`.
    /// `base` itself may be null or dangling.
    #[inline]
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, data: &[u8]) {
        // SAFETY: the caller vouches for the user's side.
        unsafe { self.stream().unpack(base, offset, data) }
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Datatype")
            .field("size", &self.size())
            .field("lb", &self.lb())
            .field("extent", &self.extent())
            .field("uniform", &self.uniform())
            .finish_non_exhaustive()
    }
}
