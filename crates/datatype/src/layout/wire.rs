//! A layout as words, for the process whose memory it describes.
//!
//! Nodes come before those that use them, and a shared one only once, so the words are as few as the layout is
//! small. Nothing here recurses, since types nest to any depth.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Layout, Node};

const STRIDED: isize = 0;
const INDEXED: isize = 1;
const SEQUENCE: isize = 2;
const ROOT: isize = 3;

impl Node {
    fn children(&self) -> &[Layout] {
        match self {
            Self::Strided { item, .. } | Self::Indexed { item, .. } => std::slice::from_ref(item),
            Self::Sequence { parts, .. } => parts,
        }
    }
}

impl Layout {
    pub fn encode(&self) -> Vec<isize> {
        let mut words = Vec::new();
        let mut numbers = HashMap::<*const Node, isize>::new();
        // A part is its offset, and then the length of its run or the complement of its node's number.
        let part = |part: &Self, numbers: &HashMap<_, isize>| {
            [part.offset, part.node.as_ref().map_or(part.size as isize, |node| !numbers[&Arc::as_ptr(node)])]
        };
        let mut stack: Vec<_> = self.node.as_deref().map(|node| (node, false)).into_iter().collect();
        while let Some((node, has_children)) = stack.pop() {
            if numbers.contains_key(&std::ptr::from_ref(node)) {
                continue;
            }
            if !has_children {
                stack.push((node, true));
                stack
                    .extend(node.children().iter().filter_map(|child| Some((child.node.as_deref()?, false))));
                continue;
            }
            let len = node.len() as isize;
            match node {
                Node::Strided { stride, .. } => words.extend([STRIDED, len, *stride]),
                Node::Indexed { offsets, .. } => words.extend([INDEXED, len].iter().chain(offsets)),
                Node::Sequence { .. } => words.extend([SEQUENCE, len]),
            }
            words.extend(node.children().iter().flat_map(|child| part(child, &numbers)));
            numbers.insert(node, numbers.len() as isize);
        }
        words.push(ROOT);
        words.extend(part(self, &numbers));
        words
    }

    /// The layout, with the offsets that its bytes lie between, unless the words make no sense.
    pub fn decode(words: impl Iterator<Item = isize>) -> Option<(Self, Range<isize>)> {
        let mut reader = Reader { words, nodes: Vec::new() };
        loop {
            let node = match reader.words.next()? {
                STRIDED => reader.strided()?,
                INDEXED => reader.indexed()?,
                SEQUENCE => reader.sequence()?,
                ROOT => return reader.part(),
                _ => return None,
            };
            reader.nodes.push(node);
        }
    }
}

/// A layout and the offsets that its bytes lie between.
type Measured = (Layout, Range<isize>);

struct Reader<W> {
    words: W,
    nodes: Vec<Measured>,
}

impl<W: Iterator<Item = isize>> Reader<W> {
    fn len(&mut self) -> Option<usize> {
        usize::try_from(self.words.next()?).ok().filter(|&len| len > 0)
    }

    fn part(&mut self) -> Option<Measured> {
        let (offset, what) = (self.words.next()?, self.words.next()?);
        let (layout, span) = if what > 0 {
            (Layout::run(what as usize), 0..what)
        } else {
            self.nodes.get(!what as usize)?.clone()
        };
        Some((Layout { offset, ..layout }, span.start.checked_add(offset)?..span.end.checked_add(offset)?))
    }

    fn strided(&mut self) -> Option<Measured> {
        let (count, stride) = (self.len()?, self.words.next()?);
        let last = stride.checked_mul(count as isize - 1)?;
        self.looped(count, (last.min(0), last.max(0)), |item| Node::Strided { count, stride, item })
    }

    fn indexed(&mut self) -> Option<Measured> {
        let count = self.len()?;
        let offsets: Box<[isize]> = self.words.by_ref().take(count).collect();
        let ends = (*offsets.iter().min()?, *offsets.iter().max()?);
        self.looped(count, ends, |item| Node::Indexed { offsets, item })
    }

    fn looped(
        &mut self,
        count: usize,
        (lowest, highest): (isize, isize),
        node: impl FnOnce(Layout) -> Node,
    ) -> Option<Measured> {
        let (item, span) = self.part().filter(|(item, _)| item.offset == 0)?;
        let size = item.size.checked_mul(count)?;
        let span = span.start.checked_add(lowest)?..span.end.checked_add(highest)?;
        Some((Layout { offset: 0, size, node: Some(Arc::new(node(item))) }, span))
    }

    fn sequence(&mut self) -> Option<Measured> {
        let (mut parts, mut ends) = (Vec::new(), Vec::new());
        let (mut size, mut low, mut high) = (0usize, isize::MAX, isize::MIN);
        for _ in 0..self.len()? {
            let (part, span) = self.part()?;
            (size, low, high) = (size.checked_add(part.size)?, low.min(span.start), high.max(span.end));
            parts.push(part);
            ends.push(size);
        }
        let node = Node::Sequence { parts, ends: ends.into() };
        Some((Layout { offset: 0, size, node: Some(Arc::new(node)) }, low..high))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mutants_that_are_layouts_keep_within_their_span() {
        // One byte stands for each word, so that an edit shifts whole words.
        let sample = [STRIDED, 3, 16, 0, 8, INDEXED, 2, 0, 64, 0, !0, SEQUENCE, 2, 4, !1, -8, 4, ROOT, 8, !2];
        assert!(Layout::decode(sample.into_iter()).is_some());
        for bytes in candor_fuzz::mutants(&[sample.map(|word| word as u8)]) {
            let words = bytes.iter().map(|&byte| if byte == b'0' { isize::MAX } else { byte as i8 as isize });
            if let Some((layout, span)) = Layout::decode(words) {
                let ends = [0, layout.size / 2, layout.size - 1].map(|position| layout.offset_of(position));
                assert!(ends.iter().all(|offset| span.contains(offset)), "{bytes:?}");
            }
        }
    }
}
