//! Where data lies in memory that another process addresses, as in one-sided communication.
#![allow(unsafe_code, reason = "makes views of parts of a buffer, once they are seen to lie inside it")]

use std::ops::Range;
use std::sync::Arc;

use crate::bounds::Bounds;
use crate::construct::TypeMap;
use crate::layout::Layout;
use crate::signature::Signature;
use crate::{Buffer, Datatype, Error, Plain, Predefined};

/// The places of some bytes, relative to a base that is yet to be chosen.
#[derive(Clone, Debug)]
pub enum Placement {
    /// So many bytes, from the base on.
    Run(usize),
    /// One element of a type that has data.
    Scattered(Arc<Datatype>),
}

impl Placement {
    /// The places of `count` elements.
    pub fn of(count: usize, datatype: &Arc<Datatype>) -> Result<Self, Error> {
        Ok(match count.checked_mul(datatype.size()) {
            Some(len) if len == 0 || datatype.dense_offset(count) == Some(0) => Self::Run(len),
            _ if count == 1 => Self::Scattered(datatype.clone()),
            _ => Self::Scattered(Arc::new(datatype.contiguous(count as i64)?)),
        })
    }

    /// How many bytes there are.
    #[inline]
    pub fn size(&self) -> usize {
        match self {
            Self::Run(len) => *len,
            Self::Scattered(datatype) => datatype.size(),
        }
    }

    /// The offsets that the bytes lie between if the base is at `base`. They saturate.
    #[inline]
    pub fn span(&self, base: isize) -> Range<isize> {
        let (low, len) = match self {
            Self::Run(len) => (base, *len),
            Self::Scattered(datatype) => {
                (base.saturating_add(datatype.true_lb()), datatype.true_extent() as usize)
            }
        };
        low..low.saturating_add_unsigned(len)
    }

    /// Whether `test` holds for the offsets of every run, if the base is at `base`.
    pub fn all_runs(&self, base: isize, mut test: impl FnMut(Range<isize>) -> bool) -> bool {
        match self {
            Self::Run(_) => test(self.span(base)),
            Self::Scattered(datatype) => datatype.runs(0..datatype.size()).all(|runs| {
                let mut starts = (0..runs.count as isize).map(|index| runs.offset + index * runs.stride);
                starts.all(|start| test(Self::Run(runs.len).span(start.saturating_add(base))))
            }),
        }
    }

    /// What another process needs besides the size, which for a run is nothing.
    #[inline]
    pub fn describe(&self) -> Vec<u8> {
        match self {
            Self::Run(_) => Vec::new(),
            Self::Scattered(datatype) => {
                datatype.map.layout.encode().into_iter().flat_map(isize::to_le_bytes).collect()
            }
        }
    }

    /// The scattered placement that gave `description`, unless none could have.
    pub fn described(description: &[u8]) -> Option<Self> {
        let (layout, span) =
            Layout::decode(description.as_chunks().0.iter().copied().map(isize::from_le_bytes))?;
        let bounds = Bounds::basic(span.end.checked_sub(span.start)? as usize, 1).shifted(span.start)?;
        let map = TypeMap { bounds, layout, signature: Signature::Uniform(Predefined::Byte) };
        Some(Self::Scattered(Arc::new(Datatype::new(map))))
    }
}

impl Plain {
    /// The `len` bytes from `offset` on, if they lie inside.
    #[inline(always)]
    pub fn part(&self, offset: isize, len: usize) -> Option<Self> {
        let (start, room) = (self.start(), self.len().checked_sub(offset as usize)?);
        // SAFETY: they are some of the bytes that this buffer's maker vouched for.
        if len <= room { Some(unsafe { Self::new(start.wrapping_offset(offset), len) }) } else { None }
    }

    /// The bytes of `placement`, with its base at `base`, if they lie inside.
    #[inline]
    pub fn place(&self, base: isize, placement: &Placement) -> Option<Buffer> {
        match placement {
            Placement::Run(len) => self.part(base, *len).map(Buffer::from),
            Placement::Scattered(datatype) => {
                self.part(base.checked_add(datatype.true_lb())?, datatype.true_extent() as usize)?;
                // SAFETY: all of the element's data lies between its true bounds, and so inside.
                Some(unsafe { Buffer::typed(self.start().wrapping_offset(base), 1, datatype) })
            }
        }
    }
}
