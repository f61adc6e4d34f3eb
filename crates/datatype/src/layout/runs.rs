//! Tells where packed bytes lie, for a user that copies them by other means, such as a file's.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Layout, Node};

/// Evenly spaced runs of bytes, none of them empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Runs {
    /// Where the first starts.
    pub offset: isize,
    /// The bytes in each.
    pub len: usize,
    /// From the start of one to the start of the next.
    pub stride: isize,
    /// How many there are.
    pub count: usize,
}

impl Runs {
    /// Where the last starts.
    pub fn last(&self) -> isize {
        self.offset.wrapping_add(self.stride.wrapping_mul(self.count as isize - 1))
    }
}

impl Node {
    /// The part that holds a packed byte, the packed position where it starts, and how far it is moved.
    fn part_holding(&self, position: usize) -> (&Layout, usize, isize) {
        match self {
            Self::Strided { item, .. } | Self::Indexed { item, .. } => {
                let index = position / item.size;
                (item, index * item.size, self.part(index).0)
            }
            Self::Sequence { parts, ends } => {
                let index = ends.partition_point(|&end| end <= position);
                (&parts[index], ends[index] - parts[index].size, 0)
            }
        }
    }
}

impl Layout {
    /// Where the packed byte at `position` lies.
    pub fn offset_of(&self, mut position: usize) -> isize {
        assert!(position < self.size, "the byte lies beyond the datatype's data");
        let (mut layout, mut origin) = (self, self.offset);
        while let Some(node) = &layout.node {
            let (part, start, shift) = node.part_holding(position);
            (layout, position) = (part, position - start);
            origin = origin.wrapping_add(shift).wrapping_add(part.offset);
        }
        origin.wrapping_add_unsigned(position)
    }

    /// Where a range of packed bytes lies, in packed order.
    pub fn runs(&self, range: Range<usize>) -> impl Iterator<Item = Runs> {
        assert!(range.end <= self.size, "the range lies beyond the datatype's data");
        let mut pending = SmallVec::<[_; 4]>::new();
        pending.push((self, 0isize, range));
        std::iter::from_fn(move || {
            loop {
                let (layout, base, range) = pending.pop()?;
                if range.is_empty() {
                    continue;
                }
                let origin = base.wrapping_add(layout.offset);
                let Some(node) = layout.node.as_deref() else {
                    let offset = origin.wrapping_add_unsigned(range.start);
                    return Some(Runs { offset, len: range.len(), stride: 0, count: 1 });
                };
                let (part, start, shift) = node.part_holding(range.start);
                let origin = origin.wrapping_add(shift);
                if let Node::Strided { stride, item: Layout { node: None, size, .. }, .. } = *node
                    && start == range.start
                    && size <= range.len()
                {
                    let count = range.len() / size;
                    pending.push((layout, base, start + count * size..range.end));
                    return Some(Runs { offset: origin, len: size, stride, count });
                }
                let end = range.end.min(start + part.size);
                pending.push((layout, base, end..range.end));
                pending.push((part, origin, range.start - start..end - start));
            }
        })
    }
}
