//! Where a type's bytes lie, as a normalised tree of loops.
//!
//! Sizes are checked before they get here. Offsets wrap, as the addresses made from them do.

mod blocks;
mod runs;
mod walk;
mod wire;

use std::mem;
use std::sync::Arc;

pub use runs::Runs;
use smallvec::SmallVec;

/// A node of this many runs or fewer is dissolved into a sequence around it, and copied run by run
/// across a loop around it.
const FEW_RUNS: usize = 8;

/// Equal blocks are copied without a branch each, so merging those that touch pays only if it
/// leaves this many times fewer.
const WORTHWHILE_MERGE: usize = 4;

/// Layouts that are about to be put together. Most are few.
pub(crate) type Parts = SmallVec<[Layout; 4]>;

/// The places of `size` packed bytes.
#[derive(Clone, Default)]
pub(crate) struct Layout {
    /// Where the first packed byte lies. The node's offsets are relative to it.
    offset: isize,
    size: usize,
    /// Absent for one run of bytes.
    node: Option<Arc<Node>>,
}

/// Two or more parts, none of them empty. A loop's `item` has offset zero.
enum Node {
    Strided {
        count: usize,
        stride: isize,
        item: Layout,
    },
    Indexed {
        offsets: Box<[isize]>,
        item: Layout,
    },
    /// `ends` holds the packed position at which each part ends.
    Sequence {
        parts: Vec<Layout>,
        ends: Box<[usize]>,
    },
}

impl Layout {
    pub fn run(size: usize) -> Self {
        Self { size, ..Self::default() }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where the bytes start, if they are one run.
    #[inline]
    pub fn run_offset(&self) -> Option<isize> {
        self.node.is_none().then_some(self.offset)
    }

    /// Equal for two layouts only if they are alike.
    #[inline]
    pub fn identity(&self) -> impl PartialEq + use<> {
        (self.offset, self.size, self.node.as_ref().map(|node| Arc::as_ptr(node).addr()))
    }

    pub fn shifted(self, by: isize) -> Self {
        Self { offset: if self.size == 0 { 0 } else { self.offset.wrapping_add(by) }, ..self }
    }

    #[inline(always)]
    pub fn repeated(&self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        let node = match self.node.as_deref() {
            _ if size == 0 => return Self::default(),
            _ if count == 1 => return self.clone(),
            None if stride == self.size as isize => return Self { size, ..self.clone() },
            Some(&Node::Strided { count: inner, stride: step, ref item })
                if step.checked_mul(inner as isize) == Some(stride) =>
            {
                Node::Strided { count: count * inner, stride: step, item: item.clone() }
            }
            _ => Node::Strided { count, stride, item: self.at_zero() },
        };
        Self { offset: self.offset, size, node: Some(Arc::new(node)) }
    }

    /// The parts one after another, in the cheapest form that holds them.
    pub fn sequence(mut parts: Parts) -> Self {
        parts.retain(|part| part.size > 0);
        if parts.len() <= 1 {
            return parts.pop().unwrap_or_default();
        }
        let merged = merge(&parts);
        if let [only] = &merged[..] {
            only.clone()
        } else if alike(&merged) && (merged.len() <= parts.len() || !alike(&parts)) {
            Self::looped(&merged)
        } else if alike(&parts) && merged.len() * WORTHWHILE_MERGE > parts.len() {
            Self::looped(&parts)
        } else {
            Self::listed(merged.into_vec())
        }
    }

    /// The [sequence](Self::sequence) of this layout, shifted by each of `places`.
    pub fn at_each(&self, places: Vec<isize>) -> Self {
        let runs = places.len()
            - places.windows(2).filter(|pair| pair[1].wrapping_sub(pair[0]) == self.size as isize).count();
        let may_merge_evenly = runs < places.len() && places.len().is_multiple_of(runs);
        if self.node.is_none() && self.size > 0 && runs * WORTHWHILE_MERGE > places.len() && !may_merge_evenly
        {
            return self.clone().shifted(places[0]).looped_at(places);
        }
        Self::sequence(places.into_iter().map(|place| self.clone().shifted(place)).collect())
    }

    /// A loop over parts that differ only in their offsets.
    fn looped(parts: &[Self]) -> Self {
        parts[0].looped_at(parts.iter().map(|part| part.offset).collect())
    }

    /// A loop that starts with this layout, and whose items are as far apart as `places`.
    fn looped_at(&self, mut places: Vec<isize>) -> Self {
        let (first, count) = (places[0], places.len());
        let stride = places.get(1).map_or(0, |second| second.wrapping_sub(first));
        if places.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == stride) {
            return self.repeated(count, stride);
        }
        places.iter_mut().for_each(|place| *place = place.wrapping_sub(first));
        let node = Node::Indexed { offsets: places.into(), item: self.at_zero() };
        Self { offset: self.offset, size: self.size * count, node: Some(Arc::new(node)) }
    }

    fn listed(mut parts: Vec<Self>) -> Self {
        let (offset, mut size) = (parts[0].offset, 0);
        let place = |part: &mut Self| {
            part.offset = part.offset.wrapping_sub(offset);
            size += part.size;
            size
        };
        let ends = parts.iter_mut().map(place).collect();
        parts.shrink_to_fit();
        Self { offset, size, node: Some(Arc::new(Node::Sequence { parts, ends })) }
    }

    fn at_zero(&self) -> Self {
        Self { offset: 0, ..self.clone() }
    }

    /// The offset and size of each run, if this is a node of a few runs and nothing else.
    fn few_runs(&self) -> Option<impl Iterator<Item = (isize, usize)> + Clone> {
        let node = self.node.as_deref()?;
        let flat = node.len() <= FEW_RUNS && (0..node.len()).all(|index| node.part(index).1.node.is_none());
        let parts = (0..node.len()).map(|index| node.part(index));
        flat.then(|| parts.map(|(offset, run)| (self.offset.wrapping_add(offset), run.size)))
    }
}

impl Node {
    fn len(&self) -> usize {
        match self {
            Self::Strided { count, .. } => *count,
            Self::Indexed { offsets, .. } => offsets.len(),
            Self::Sequence { parts, .. } => parts.len(),
        }
    }

    fn part(&self, index: usize) -> (isize, &Layout) {
        match self {
            Self::Strided { stride, item, .. } => (stride.wrapping_mul(index as isize), item),
            Self::Indexed { offsets, item } => (offsets[index], item),
            Self::Sequence { parts, .. } => (parts[index].offset, &parts[index]),
        }
    }

    fn release_children(&mut self, into: &mut SmallVec<[Arc<Self>; 2]>) {
        match self {
            Self::Strided { item, .. } | Self::Indexed { item, .. } => into.extend(item.node.take()),
            Self::Sequence { parts, .. } => {
                into.extend(mem::take(parts).into_iter().filter_map(|part| part.node))
            }
        }
    }
}

/// Frees without recursion, since types nest to any depth.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending = SmallVec::new();
        self.release_children(&mut pending);
        while let Some(node) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                node.release_children(&mut pending);
            }
        }
    }
}

/// Dissolves small nodes into their runs, and joins runs that touch.
fn merge(parts: &[Layout]) -> Parts {
    let mut merged = Parts::new();
    let mut push = |part: Layout| match merged.last_mut() {
        Some(last @ Layout { node: None, .. })
            if part.run_offset() == Some(last.offset.wrapping_add_unsigned(last.size)) =>
        {
            last.size += part.size;
        }
        _ => merged.push(part),
    };
    for part in parts {
        match part.few_runs() {
            Some(runs) => runs.for_each(|(offset, size)| push(Layout { offset, size, node: None })),
            None => push(part.clone()),
        }
    }
    merged
}

/// Whether the parts differ only in their offsets.
fn alike(parts: &[Layout]) -> bool {
    let shape = |part: &Layout| (part.size, part.node.as_ref().map(Arc::as_ptr));
    parts.iter().all(|part| shape(part) == shape(&parts[0]))
}
