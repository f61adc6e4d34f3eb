//! The constructors, all built on repeating, concatenating and resizing a type map.

use std::ptr;

use crate::bounds::Bounds;
use crate::layout::{Layout, Parts};
use crate::predefined::Class;
use crate::signature::{Signature, SignatureBuilder};
use crate::{Argument, Datatype, Error, Predefined};

/// All that is kept of a type map. Operations return `None` on overflow.
#[derive(Clone)]
pub(crate) struct TypeMap {
    pub bounds: Bounds,
    pub layout: Layout,
    pub signature: Signature,
}

impl TypeMap {
    pub fn predefined(name: Predefined) -> Self {
        let signature = Signature::Uniform(name);
        let bounds = match name.class() {
            Class::Pair(value, location) => {
                let gap = value.size().max(location.size()) as i64;
                let fields =
                    [(0, value), (gap, location)].map(|(at, name)| (1, at, &**Datatype::predefined(name)));
                return Self { signature, ..Datatype::structure(fields).expect("a pair is small").map };
            }
            Class::Marker if name == Predefined::Lb => Bounds::LOW_MARKER,
            Class::Marker => Bounds::HIGH_MARKER,
            class => Bounds::basic(name.size(), class.scalar().size()),
        };
        Self { bounds, layout: Layout::run(name.size()), signature }
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.bounds.outer().extent()
    }

    #[inline(always)]
    pub fn repeated(&self, count: usize, stride: isize) -> Option<Self> {
        isize::try_from(self.layout.size().checked_mul(count)?).ok()?;
        Some(Self {
            bounds: self.bounds.repeated(count, stride)?,
            layout: self.layout.repeated(count, stride),
            signature: self.signature.clone(),
        })
    }

    pub fn resized(self, lb: isize, extent: isize) -> Option<Self> {
        Some(Self { bounds: self.bounds.resized(lb, extent)?, ..self })
    }

    #[inline(always)]
    pub fn shifted(self, by: isize) -> Option<Self> {
        Some(Self { bounds: self.bounds.shifted(by)?, layout: self.layout.shifted(by), ..self })
    }

    /// What [`concatenate`] gives for blocks of one positive length, unless that is an error.
    fn at_like_blocks(
        &self,
        length: i64,
        displacements: impl Iterator<Item = i64>,
        unit: isize,
    ) -> Option<Self> {
        let block =
            self.repeated(usize::try_from(length).ok().filter(|&length| length > 0)?, self.extent())?;
        let (mut least, mut most) = (isize::MAX, isize::MIN);
        let place = |at: i64| {
            (least, most) = (least.min(at as isize), most.max(at as isize));
            (at as isize).wrapping_mul(unit)
        };
        let places = Some(Vec::from_iter(displacements.map(place))).filter(|places| !places.is_empty())?;
        let (one_end, other_end) = (least.checked_mul(unit)?, most.checked_mul(unit)?);
        isize::try_from(block.layout.size().checked_mul(places.len())?).ok()?;
        let bounds = block.bounds.shifted(one_end)?.union(block.bounds.shifted(other_end)?)?;
        Some(Self { bounds, layout: block.layout.at_each(places), ..block })
    }

    #[inline(always)]
    fn block(&self, length: Argument) -> Result<Self, Error> {
        self.repeated(length.count()?, self.extent()).ok_or(Error::Overflow(length))
    }
}

/// Type maps put one after another.
pub(crate) struct Concatenation {
    size: isize,
    bounds: Bounds,
    layouts: Parts,
    signature: SignatureBuilder,
}

impl Concatenation {
    pub fn new() -> Self {
        Self { size: 0, bounds: Bounds::EMPTY, layouts: Parts::new(), signature: SignatureBuilder::default() }
    }

    #[inline(always)]
    pub fn push(&mut self, part: &TypeMap, displacement: isize) -> Option<()> {
        self.size = self.size.checked_add_unsigned(part.layout.size())?;
        self.bounds = self.bounds.union(part.bounds.shifted(displacement)?)?;
        self.layouts.push(part.layout.clone().shifted(displacement));
        self.signature.push(&part.signature, part.layout.size());
        Some(())
    }

    pub fn finish(self) -> TypeMap {
        TypeMap {
            bounds: self.bounds,
            layout: Layout::sequence(self.layouts),
            signature: self.signature.finish(),
        }
    }
}

/// Concatenates blocks of (length, displacement in `unit`s of bytes, type).
fn concatenate<'a>(
    blocks: impl IntoIterator<Item = (i64, i64, &'a Datatype)>,
    unit: isize,
) -> Result<TypeMap, Error> {
    let mut whole = Concatenation::new();
    // Like blocks share one layout, which is how they come to be copied by one loop.
    let mut previous: Option<(i64, &Datatype, TypeMap)> = None;
    for (index, (length, displacement, old)) in blocks.into_iter().enumerate() {
        previous.take_if(|(last_length, last, _)| *last_length != length || !ptr::eq(*last, old));
        let (.., block) = match &mut previous {
            Some(same) => same,
            none => none.insert((
                length,
                old,
                old.map.block(Argument::item("array_of_blocklengths", index, length))?,
            )),
        };
        if length > 0 {
            let displacement = Argument::item("array_of_displacements", index, displacement);
            whole.push(block, displacement.bytes(unit)?).ok_or(Error::Overflow(displacement))?;
        }
    }
    Ok(whole.finish())
}

impl Datatype {
    /// `MPI_Type_contiguous`.
    pub fn contiguous(&self, count: i64) -> Result<Self, Error> {
        self.map.block(Argument::new("count", count)).map(Self::new)
    }

    /// `MPI_Type_vector`: the stride is in extents.
    pub fn vector(&self, count: i64, blocklength: i64, stride: i64) -> Result<Self, Error> {
        self.strided(count, blocklength, stride, self.extent())
    }

    /// `MPI_Type_create_hvector`: the stride is in bytes.
    pub fn hvector(&self, count: i64, blocklength: i64, stride: i64) -> Result<Self, Error> {
        self.strided(count, blocklength, stride, 1)
    }

    /// `MPI_Type_indexed`, from blocks of (length, displacement in extents).
    pub fn indexed(
        &self,
        blocks: impl IntoIterator<Item = (i64, i64), IntoIter: Clone>,
    ) -> Result<Self, Error> {
        self.scattered(blocks, self.extent())
    }

    /// `MPI_Type_create_hindexed`, from blocks of (length, displacement in bytes).
    pub fn hindexed(
        &self,
        blocks: impl IntoIterator<Item = (i64, i64), IntoIter: Clone>,
    ) -> Result<Self, Error> {
        self.scattered(blocks, 1)
    }

    /// `MPI_Type_create_indexed_block`: displacements are in extents.
    pub fn indexed_block(
        &self,
        blocklength: i64,
        displacements: impl IntoIterator<Item = i64, IntoIter: Clone>,
    ) -> Result<Self, Error> {
        self.scattered_evenly(blocklength, displacements, self.extent())
    }

    /// `MPI_Type_create_hindexed_block`: displacements are in bytes.
    pub fn hindexed_block(
        &self,
        blocklength: i64,
        displacements: impl IntoIterator<Item = i64, IntoIter: Clone>,
    ) -> Result<Self, Error> {
        self.scattered_evenly(blocklength, displacements, 1)
    }

    /// `MPI_Type_create_struct`, from fields of (length, displacement in bytes, type).
    /// As in MPICH, this is the only constructor that pads the extent for alignment.
    pub fn structure<'a>(fields: impl IntoIterator<Item = (i64, i64, &'a Self)>) -> Result<Self, Error> {
        let map = concatenate(fields, 1)?;
        let overflow = Error::Overflow(Argument::new("the extent before padding", map.extent() as i64));
        Ok(Self::new(TypeMap { bounds: map.bounds.padded().ok_or(overflow)?, ..map }))
    }

    /// `MPI_Type_create_resized`.
    pub fn resized(&self, lb: i64, extent: i64) -> Result<Self, Error> {
        let map = self.map.clone().resized(lb as isize, extent as isize);
        map.map(Self::new).ok_or(Error::Overflow(Argument::new("extent", extent)))
    }

    #[inline(always)]
    fn strided(&self, count: i64, blocklength: i64, stride: i64, unit: isize) -> Result<Self, Error> {
        let count = Argument::new("count", count);
        let blocks = count.count()?;
        let block = self.map.block(Argument::new("blocklength", blocklength))?;
        let stride = if blocks > 1 { Argument::new("stride", stride).bytes(unit)? } else { 0 };
        block.repeated(blocks, stride).map(Self::new).ok_or(Error::Overflow(count))
    }

    fn scattered(
        &self,
        blocks: impl IntoIterator<Item = (i64, i64), IntoIter: Clone>,
        unit: isize,
    ) -> Result<Self, Error> {
        let blocks = blocks.into_iter();
        let mut lengths = blocks.clone().map(|(length, _)| length);
        let length = lengths.next().filter(|&first| lengths.all(|other| other == first));
        let displacements = blocks.clone().map(|(_, at)| at);
        let map = match length.and_then(|length| self.map.at_like_blocks(length, displacements, unit)) {
            Some(map) => map,
            None => concatenate(blocks.map(|(length, at)| (length, at, self)), unit)?,
        };
        // Even with no data, a reduction on the new type must find the old one's kernel.
        Ok(Self::new(TypeMap { signature: self.map.signature.clone(), ..map }))
    }

    fn scattered_evenly(
        &self,
        blocklength: i64,
        displacements: impl IntoIterator<Item = i64, IntoIter: Clone>,
        unit: isize,
    ) -> Result<Self, Error> {
        self.map.block(Argument::new("blocklength", blocklength))?;
        self.scattered(displacements.into_iter().map(move |at| (blocklength, at)), unit)
    }
}
