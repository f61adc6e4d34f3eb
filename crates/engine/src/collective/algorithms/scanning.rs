//! Scans, in which each rank gets the reduction of the ranks up to it.

use candor_datatype::Buffer;

use super::partial::part;
use super::{Schedule, long_from};
use crate::Counter;
use crate::collective::{Place, Reduction};

const SHORTEST_SEGMENT: usize = 32 << 10;

impl Schedule<'_> {
    pub(super) fn scan(&mut self, send: Buffer, receive: Buffer, inclusive: bool, reduction: &Reduction) {
        let Place { rank, size } = self.place;
        // Of three ranks, a chain has as few rounds as doubling does, and fewer messages.
        let is_chain =
            (2..=3).contains(&size) || self.is_long(send.len(), long_from::CHAIN_SHARE * size as usize);
        if !is_chain || !reduction.is_built_in() {
            return self.doubling_scan(send, receive, inclusive, reduction);
        }
        self.counters.count(Counter::ChainScan);
        // The chain is full once there is a segment for each link.
        let link = if size > 2 { (send.len() / size as usize).max(SHORTEST_SEGMENT) } else { usize::MAX };
        self.in_segments(
            send.len(),
            (link.min(self.settings.segment_size), 3),
            reduction.common_unit(),
            |this, bytes| {
                let receive = (inclusive || rank > 0).then(|| part(&receive, &bytes));
                this.pass_on(part(&send, &bytes), receive, inclusive, reduction);
            },
        );
    }

    /// Adds this rank's data to what the rank before it has, for the rank after it. Segments make that a pipeline.
    fn pass_on(&mut self, send: Buffer, receive: Option<Buffer>, inclusive: bool, reduction: &Reduction) {
        let Place { rank, size } = self.place;
        let (mut sum, mut before, has_next) = (send, None, rank + 1 < size);
        if let Some(receive) = receive.as_ref().filter(|_| rank > 0) {
            let len = sum.len();
            let arrived = if receive.is_apart_from(&sum) { receive.clone() } else { self.scratch(len) };
            self.receive(rank - 1, arrived.clone());
            self.wait();
            if inclusive || has_next {
                let own = self.operand(sum, reduction);
                sum = if inclusive && reduction.works_in(receive) {
                    receive.clone()
                } else {
                    self.scratch(len)
                };
                self.combine([&arrived, &own, &sum], reduction);
            }
            before = Some(arrived);
        }
        if has_next {
            self.send(rank + 1, sum.clone());
        }
        if let Some((result, receive)) = if inclusive { Some(sum) } else { before }.zip(receive) {
            self.copy(result, receive);
        }
    }

    fn doubling_scan(&mut self, send: Buffer, receive: Buffer, inclusive: bool, reduction: &Reduction) {
        self.counters.count(Counter::DoublingScan);
        let Place { rank, size } = self.place;
        // The partial result covers a run of ranks that ends with this one, and doubles each round.
        let mut partial = self.partial(send, inclusive.then_some(&receive), reduction);
        let mut exclusive = None;
        for distance in self.place.doublings() {
            if distance < size - rank {
                self.send(rank + distance, partial.sum.clone());
            }
            let arrived = (rank >= distance).then(|| self.receive_operand(rank - distance, &mut partial));
            self.wait();
            let Some(arrived) = arrived else { continue };
            match &exclusive {
                Some(exclusive) => self.combine([&arrived, exclusive, exclusive], reduction),
                None if !inclusive => exclusive = Some(self.copy_of(arrived.clone())),
                None => {}
            }
            if inclusive || u64::from(distance) * 2 < u64::from(size - rank) {
                self.absorb(&mut partial, &arrived, true);
            }
        }
        if let Some(result) = if inclusive { Some(partial.sum) } else { exclusive } {
            self.copy(result, receive);
        }
    }
}
