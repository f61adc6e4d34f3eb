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
    /// Only programs that cancel pay for names.
    name: Option<u32>,
}

/// Each entry is in `N` lists. A pattern must always be at the same one of those `N` places.
pub(super) struct Lists<T, const N: usize> {
    nodes: slab::Slab<Node<T, N>>,
    ends: FxHashMap<Pattern, Link>,
    named: FxHashMap<(Pattern, u32), u32>,
}

impl<T, const N: usize> Default for Lists<T, N> {
    fn default() -> Self {
        Self { nodes: slab::Slab::new(), ends: FxHashMap::default(), named: FxHashMap::default() }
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
        self.nodes.insert(Node { value, patterns, links, name: None });
    }

    /// The oldest node of a list, and its value.
    pub fn oldest(&self, pattern: Pattern) -> Option<(u32, T)> {
        self.ends.get(&pattern).map(|ends| (ends.older, self.nodes[ends.older as usize].value))
    }

    /// Finds the node with `name` in a list at the first place. `name_of` is asked about each node at most once.
    pub fn find(&mut self, pattern: Pattern, name: u32, name_of: impl Fn(T) -> u32) -> Option<u32> {
        let mut at = self.ends.get(&pattern)?.newer;
        while let Some(node) = self.nodes.get_mut(at as usize).filter(|node| node.name.is_none()) {
            self.named.insert((pattern, *node.name.insert(name_of(node.value))), at);
            at = node.links[0].older;
        }
        self.named.get(&(pattern, name)).copied()
    }

    pub fn remove(&mut self, node: u32) -> T {
        let Node { value, patterns, links, name } = self.nodes.remove(node as usize);
        if let Some(name) = name {
            self.named.remove(&(patterns[0], name));
        }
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
