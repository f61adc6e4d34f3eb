//! Process topologies: who a rank's neighbours are.

mod balance;
mod graph;
mod grid;

pub use balance::balanced_factors;
pub use graph::{Adjacency, Edge, Graph};
pub use grid::{Dimension, Grid};

use crate::{Blocks, Collective, Rank};

/// How a communicator's ranks are laid out.
pub enum Topology {
    /// A Cartesian topology.
    Grid(Grid),
    /// A graph that every rank holds whole.
    Graph(Graph),
    /// This rank's part of a distributed graph.
    Distributed(Adjacency),
}

impl Topology {
    /// Who `rank`, which is this process, hears from and sends to in a neighbourhood collective.
    pub fn neighborhood(&self, rank: Rank) -> Neighborhood {
        let both_ways = |ranks: Vec<Rank>| (ranks.clone(), ranks);
        let (sources, destinations) = match self {
            Self::Grid(grid) => both_ways(grid.neighbors(rank).collect()),
            Self::Graph(graph) => both_ways(graph.neighbors(rank).to_vec()),
            Self::Distributed(own) => (
                own.incoming.iter().map(|edge| edge.source).collect(),
                own.outgoing.iter().map(|edge| edge.destination).collect(),
            ),
        };
        Neighborhood { sources, destinations, is_grid: matches!(self, Self::Grid(_)) }
    }
}

/// A rank's neighbours, in the order of a collective's blocks.
pub struct Neighborhood {
    /// Who fills each block that is received.
    pub sources: Vec<Rank>,
    /// Who gets each block that is sent.
    pub destinations: Vec<Rank>,
    is_grid: bool,
}

impl Neighborhood {
    /// The collective that sends a block to each destination, and receives one from each source.
    pub fn exchange(&self, sent: &Blocks, received: &Blocks) -> Collective {
        let pair = |ranks: &[Rank], blocks: &Blocks| -> Vec<_> {
            ranks.iter().enumerate().map(|(index, &rank)| (rank, blocks.block(index as Rank))).collect()
        };
        let mut receives = pair(&self.sources, received);
        if self.is_grid {
            // One rank may be on both sides. What it sends first goes downwards, and so arrives from above.
            receives.chunks_exact_mut(2).for_each(<[_]>::reverse);
        }
        Collective::Neighbors { sends: pair(&self.destinations, sent), receives }
    }
}

#[cfg(test)]
mod tests {
    use candor_datatype::Buffer;

    use super::*;

    #[test]
    fn a_block_sent_downwards_pairs_with_the_slot_for_above() {
        let ring = Topology::Grid(Grid { dimensions: vec![Dimension { size: 2, is_periodic: true }] });
        let blocks = Blocks::Even { buffer: Buffer::holding(b"belowabove"), len: 5 };
        let Collective::Neighbors { sends, receives } = ring.neighborhood(0).exchange(&blocks, &blocks)
        else {
            panic!("it is a neighbourhood collective")
        };
        let first = |list: &[(Rank, Buffer)]| (list[0].0, list[0].1.to_vec());
        assert_eq!((first(&sends), first(&receives)), ((1, b"below".into()), (1, b"above".into())));
    }
}
