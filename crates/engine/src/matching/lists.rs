//! First-in, first-out lists found by pattern, where one entry can be in several.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Pattern;

const NONE: u32 = u32::MAX;

/// A node's neighbours, or a list's last and first nodes.
#[derive(Clone, Copy)]
struct Link {
    older: u32,
    newer: u32,
}

struct Node<T, const N: usize> {
    value: T,
    patterns: [Pattern; N],
    links: [Link; N],
}

/// Each entry is in `N` lists. A pattern must always be at the same one of those `N` places.
pub(super) struct Lists<T, const N: usize> {
    nodes: slab::Slab<Node<T, N>>,
    ends: FxHashMap<Pattern, Link>,
}

impl<T, const N: usize> Default for Lists<T, N> {
    fn default() -> Self {
        Self { nodes: slab::Slab::new(), ends: FxHashMap::default() }
    }
}

impl<T: Copy, const N: usize> Lists<T, N> {
    pub fn push(&mut self, patterns: [Pattern; N], value: T) {
        let node = self.nodes.vacant_key() as u32;
        let links = std::array::from_fn(|place| {
            let ends = self.ends.entry(patterns[place]).or_insert(Link { older: node, newer: NONE });
            let older = std::mem::replace(&mut ends.newer, node);
            if older != NONE {
                self.nodes[older as usize].links[place].newer = node;
            }
            Link { older, newer: NONE }
        });
        self.nodes.insert(Node { value, patterns, links });
    }

    /// The oldest node of a list, and its value.
    pub fn oldest(&self, pattern: Pattern) -> Option<(u32, T)> {
        self.ends.get(&pattern).map(|ends| (ends.older, self.nodes[ends.older as usize].value))
    }

    /// Searches a list at the first place from both ends, since programs cancel in order or in reverse.
    pub fn find(&self, pattern: Pattern, wanted: impl Fn(T) -> bool) -> Option<u32> {
        let ends = self.ends.get(&pattern)?;
        let walk = |from: u32, step: fn(Link) -> u32| {
            std::iter::successors(Some(from), move |&node| {
                Some(step(self.nodes[node as usize].links[0])).filter(|&next| next != NONE)
            })
        };
        let both = walk(ends.older, |link| link.newer).zip(walk(ends.newer, |link| link.older));
        both.flat_map(<[u32; 2]>::from).find(|&node| wanted(self.nodes[node as usize].value))
    }

    pub fn remove(&mut self, node: u32) -> T {
        let Node { value, patterns, links } = self.nodes.remove(node as usize);
        for (place, Link { older, newer }) in links.into_iter().enumerate() {
            if older != NONE {
                self.nodes[older as usize].links[place].newer = newer;
            }
            if newer != NONE {
                self.nodes[newer as usize].links[place].older = older;
            }
            if let Entry::Occupied(mut ends) = self.ends.entry(patterns[place]) {
                match (older, newer) {
                    (NONE, NONE) => drop(ends.remove()),
                    (NONE, _) => ends.get_mut().older = newer,
                    (_, NONE) => ends.get_mut().newer = older,
                    _ => {}
                }
            }
        }
        value
    }
}
