//! Short blocks of one length, which other ranks pass on. So no rank deals with more than a logarithm of the peers.

use candor_datatype::Buffer;

use super::Schedule;
use crate::collective::{Blocks, Place};
use crate::{Counter, Rank};

/// The blocks of the ranks in one's subtree, its own first.
struct Subtree {
    place: Place,
    blocks: Buffer,
    len: usize,
}

impl Subtree {
    fn new(place: Place, len: usize) -> Self {
        Self { place, blocks: Buffer::scratch(place.subtree_size() as usize * len), len }
    }

    fn run(&self, first: Rank, count: u32) -> Buffer {
        self.blocks.slice((first - self.place.rank) as usize * self.len, count as usize * self.len)
    }

    fn below(&self, child: Rank) -> Buffer {
        self.run(child, Place { rank: child, ..self.place }.subtree_size())
    }
}

impl Schedule<'_> {
    pub(super) fn tree_gather(&mut self, send: Buffer, receive: Option<&Blocks>, root: Rank) {
        self.counters.count(Counter::TreeTransfer);
        let (place, actual) = self.place.rooted_at(root);
        let subtree = Subtree::new(place, send.len());
        place.children().for_each(|child| self.receive(actual(child), subtree.below(child)));
        self.copy(send, subtree.run(place.rank, 1));
        self.wait();
        match receive {
            Some(blocks) => {
                (0..place.size).for_each(|rank| self.copy(subtree.run(rank, 1), blocks.block(actual(rank))))
            }
            None => self.send(actual(place.parent().expect("only the root has none")), subtree.blocks),
        }
    }

    pub(super) fn tree_scatter(&mut self, send: Option<&Blocks>, receive: Buffer, root: Rank) {
        self.counters.count(Counter::TreeTransfer);
        let (place, actual) = self.place.rooted_at(root);
        let subtree = Subtree::new(place, send.map_or(receive.len(), Blocks::longest));
        match send {
            Some(blocks) => {
                (0..place.size).for_each(|rank| self.copy(blocks.block(actual(rank)), subtree.run(rank, 1)))
            }
            None => {
                self.receive(actual(place.parent().expect("only the root has none")), subtree.blocks.clone())
            }
        }
        self.wait();
        place.children().rev().for_each(|child| self.send(actual(child), subtree.below(child)));
        self.copy(subtree.run(place.rank, 1), receive);
    }

    /// Bruck's algorithm: a block that has `d` ranks to go moves on in the round of each bit of `d`.
    pub(super) fn doubling_alltoall(&mut self, send: &Blocks, receive: &Blocks) {
        self.counters.count(Counter::DoublingAlltoall);
        let (place, len) = (self.place, send.longest());
        let size = place.size as usize;
        let held = Buffer::scratch(size * len);
        let [outgoing, incoming] = [(); 2].map(|()| Buffer::scratch(size / 2 * len));
        let block = |distance: u32| held.slice(distance as usize * len, len);
        (0..place.size).for_each(|distance| self.copy(send.block(place.after(distance)), block(distance)));
        for distance in place.doublings() {
            let width = distance as usize;
            let moving = (width..size).step_by(2 * width).map(|first| {
                (held.slice(first * len, width.min(size - first) * len), (first - width) / 2 * len)
            });
            let mut end = 0;
            for (run, start) in moving.clone() {
                end = start + run.len();
                self.copy(run, outgoing.slice(start, end - start));
            }
            self.swap(
                place.after(distance),
                outgoing.slice(0, end),
                place.before(distance),
                incoming.slice(0, end),
            );
            moving.for_each(|(run, start)| self.copy(incoming.slice(start, run.len()), run));
        }
        (0..place.size)
            .for_each(|distance| self.copy(block(distance), receive.block(place.before(distance))));
    }
}
