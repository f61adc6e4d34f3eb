//! Reduce and allreduce.
//!
//! All put the lower ranks' data on the left, so ranks that compute the same result get the same bits.

use candor_datatype::Buffer;

use super::partial::{Partial, part};
use super::{Schedule, long_from, shares_user_allreduce};
use crate::collective::{Blocks, Place, Reduction};
use crate::{Counter, Rank};

/// A power of two of the ranks, which is what doubling and halving need. The lowest ranks pair up to make it one.
struct Players {
    place: Place,
    pairs: u32,
}

impl Players {
    /// Nothing for the higher rank of a pair.
    fn among(Place { rank, size }: Place) -> Option<Self> {
        let players = 1 << size.ilog2();
        let pairs = size - players;
        let player = if rank < 2 * pairs { (rank % 2 == 0).then_some(rank / 2)? } else { rank - pairs };
        Some(Self { place: Place { rank: player, size: players }, pairs })
    }

    /// The rank that this one stands in for.
    fn passenger(&self) -> Option<Rank> {
        (self.place.rank < self.pairs).then(|| 2 * self.place.rank + 1)
    }

    /// The partner of each round, and whether that is the lower of the two.
    fn rounds(&self) -> impl Iterator<Item = (Rank, bool)> {
        let others = self.place.doublings().map(|distance| self.place.rank ^ distance);
        others.map(|other| (other + other.min(self.pairs), other < self.place.rank))
    }
}

/// One round of halving, as it is later undone.
struct Halves {
    partner: Rank,
    is_partner_lower: bool,
    own: Buffer,
    partners: Buffer,
}

impl Schedule<'_> {
    /// Segments that give each rank `CANDOR_SEGMENT_SIZE` to reduce.
    fn whole_segments(&self) -> (usize, usize) {
        (self.settings.segment_size * self.place.size as usize, 3)
    }

    pub(super) fn reduce(
        &mut self,
        send: Buffer,
        receive: Option<Buffer>,
        root: Rank,
        reduction: &Reduction,
    ) {
        self.in_segments(send.len(), self.whole_segments(), reduction.common_unit(), |this, bytes| {
            let (send, receive) =
                (part(&send, &bytes), receive.as_ref().map(|receive| part(receive, &bytes)));
            if reduction.is_built_in() && this.is_long(send.len(), long_from::REDUCE) {
                this.halving_reduce(send, receive, root, reduction)
            } else {
                this.tree_reduce(send, receive, root, reduction)
            }
        });
    }

    fn tree_reduce(&mut self, send: Buffer, receive: Option<Buffer>, root: Rank, reduction: &Reduction) {
        self.counters.count(Counter::TreeReduce);
        let top = if reduction.is_built_in() { root } else { 0 };
        let (place, actual) = self.place.rooted_at(top);
        let mut sum = send;
        if place.children().next().is_some() {
            let mut partial = self.partial(sum, receive.as_ref(), reduction);
            place.children().for_each(|child| self.receive_and_absorb(actual(child), &mut partial));
            sum = partial.sum;
        }
        match (place.parent(), receive) {
            (None, Some(receive)) => self.copy(sum, receive),
            (None, None) => self.send(root, sum),
            (Some(parent), receive) => {
                self.send(actual(parent), sum);
                if let Some(receive) = receive {
                    self.wait();
                    self.receive(top, receive);
                }
            }
        }
    }

    fn halving_reduce(&mut self, send: Buffer, receive: Option<Buffer>, root: Rank, reduction: &Reduction) {
        let (place, actual) = self.place.rooted_at(root);
        let Some(players) = Players::among(place) else { return self.send(actual(place.rank - 1), send) };
        let mut partial = self.partial(send, receive.as_ref(), reduction);
        players.passenger().into_iter().for_each(|rank| self.receive_and_absorb(actual(rank), &mut partial));
        let whole = partial.home.clone();
        for halves in self.halve(partial, &players, actual).into_iter().rev() {
            if halves.is_partner_lower {
                self.wait();
                return self.send(halves.partner, halves.own);
            }
            self.receive(halves.partner, halves.partners);
        }
        self.wait();
        self.copy(whole, receive.expect("the lowest player is the root"));
    }

    /// Leaves each player with the result for its share. In each round it gives away half of what it has left.
    fn halve(
        &mut self,
        mut partial: Partial,
        players: &Players,
        actual: impl Fn(Rank) -> Rank,
    ) -> Vec<Halves> {
        self.counters.count(Counter::HalvingReduction);
        let unit = partial.reduction.element_size();
        let round = |(partner, is_partner_lower)| {
            let (partner, len) = (actual(partner), partial.sum.len());
            let (low, high) = (0..len / unit / 2 * unit, len / unit / 2 * unit..len);
            let (kept, given) = if is_partner_lower { (high, low) } else { (low, high) };
            let (data, partners) = (part(&partial.sum, &given), part(&partial.home, &given));
            partial.narrow(&kept);
            self.send(partner, data);
            let arrived = self.receive_operand(partner, &mut partial);
            self.wait();
            self.absorb(&mut partial, &arrived, is_partner_lower);
            Halves { partner, is_partner_lower, own: partial.sum.clone(), partners }
        };
        players.rounds().map(round).collect()
    }

    pub(super) fn allreduce(&mut self, send: Buffer, receive: Buffer, reduction: &Reduction) {
        let size = self.place.size;
        if !reduction.is_built_in() && size > 1 && shares_user_allreduce(send.len(), size, self.settings) {
            return self.shared_user_allreduce(send, receive, reduction.clone());
        }
        self.in_segments(send.len(), self.whole_segments(), reduction.common_unit(), |this, bytes| {
            let (send, receive) = (part(&send, &bytes), part(&receive, &bytes));
            let is_long = |from| reduction.is_built_in() && this.is_long(bytes.len(), from);
            // Ranks that pair up move twice as much as the others.
            if !size.is_power_of_two() && is_long(long_from::PAIRWISE_SHARE * size as usize) {
                let [send, receive] =
                    [send, receive].map(|whole| Blocks::share_out(&whole, size, reduction.element_size()));
                let share = receive.block(this.place.rank);
                this.pairwise_reduce_scatter(&send, share.clone(), reduction);
                this.allgather(share, &receive);
            } else {
                this.allreduce_among_players(send, receive, is_long(long_from::ALLREDUCE), reduction);
            }
        });
    }

    pub(super) fn allreduce_among_players(
        &mut self,
        send: Buffer,
        receive: Buffer,
        is_long: bool,
        reduction: &Reduction,
    ) {
        let Some(players) = Players::among(self.place) else {
            self.send(self.place.rank - 1, send);
            self.wait();
            return self.receive(self.place.rank - 1, receive);
        };
        let mut partial = self.partial(send, Some(&receive), reduction);
        players.passenger().into_iter().for_each(|rank| self.receive_and_absorb(rank, &mut partial));
        let sum = if is_long {
            let whole = partial.home.clone();
            for halves in self.halve(partial, &players, |rank| rank).into_iter().rev() {
                self.swap(halves.partner, halves.own, halves.partner, halves.partners);
            }
            whole
        } else {
            self.counters.count(Counter::DoublingAllreduce);
            for (partner, is_partner_lower) in players.rounds() {
                self.send(partner, partial.sum.clone());
                let arrived = self.receive_operand(partner, &mut partial);
                self.wait();
                self.absorb(&mut partial, &arrived, is_partner_lower);
            }
            partial.sum
        };
        players.passenger().into_iter().for_each(|rank| self.send(rank, sum.clone()));
        self.copy(sum, receive);
    }
}
