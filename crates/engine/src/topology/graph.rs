//! Graph topologies, whole and distributed.

use crate::Rank;

/// Every node's neighbours.
pub struct Graph {
    /// Where each node's neighbours end in `edges`.
    pub ends: Vec<u32>,
    /// The neighbours of each node in turn.
    pub edges: Vec<Rank>,
}

impl Graph {
    /// The neighbours of `node`.
    pub fn neighbors(&self, node: Rank) -> &[Rank] {
        let start = node.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
        &self.edges[start as usize..self.ends[node as usize] as usize]
    }
}

/// An edge of a distributed graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The rank that it leaves.
    pub source: Rank,
    /// The rank that it enters.
    pub destination: Rank,
    /// Meaningful only in a weighted graph.
    pub weight: u32,
}

impl Edge {
    /// What to send each of `size` ranks, so that both ends of every edge know of it.
    pub fn announce(edges: &[Self], size: u32) -> Vec<Vec<u8>> {
        let mut announcements = vec![Vec::new(); size as usize];
        for &Self { source, destination, weight } in edges {
            let words = [source, destination, weight].map(u32::to_le_bytes);
            announcements[source as usize].extend(words.as_flattened());
            if destination != source {
                announcements[destination as usize].extend(words.as_flattened());
            }
        }
        announcements
    }
}

/// The edges at one rank of a distributed graph.
pub struct Adjacency {
    /// Those that enter it.
    pub incoming: Vec<Edge>,
    /// Those that leave it.
    pub outgoing: Vec<Edge>,
    /// Whether they were given weights.
    pub is_weighted: bool,
}

impl Adjacency {
    /// The edges that were [announced](Edge::announce) to `rank`.
    ///
    /// With the announcements in their senders' order, both ends list repeated edges alike.
    pub fn from_announcements(announcements: &[u8], rank: Rank, is_weighted: bool) -> Self {
        let edges = announcements.as_chunks().0.as_chunks().0.iter().map(|words| {
            let [source, destination, weight] = words.map(u32::from_le_bytes);
            Edge { source, destination, weight }
        });
        Self {
            incoming: edges.clone().filter(|edge| edge.destination == rank).collect(),
            outgoing: edges.filter(|edge| edge.source == rank).collect(),
            is_weighted,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_may_have_no_neighbours_or_the_same_one_twice() {
        let graph = Graph { ends: vec![2, 2, 3], edges: vec![2, 2, 0] };
        assert_eq!([0, 1, 2].map(|node| graph.neighbors(node)), [&[2, 2][..], &[], &[0]]);
    }

    #[test]
    fn both_ends_learn_of_each_edge_once_and_in_order() {
        let edges = [(0, 1, 7), (1, 1, 8), (0, 1, 9)].map(|(source, destination, weight)| Edge {
            source,
            destination,
            weight,
        });
        let announcements = Edge::announce(&edges, 3);
        let [first, second, third] =
            [0, 1, 2].map(|rank| Adjacency::from_announcements(&announcements[rank as usize], rank, true));
        assert_eq!((first.incoming, first.outgoing), (vec![], vec![edges[0], edges[2]]));
        assert_eq!((second.incoming, second.outgoing), (edges.to_vec(), vec![edges[1]]));
        assert!(third.incoming.is_empty() && third.outgoing.is_empty());
    }
}
