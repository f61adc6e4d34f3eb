//! The collectives of an intercommunicator: ordinary ones within each group, and transfers between the two.

use candor_datatype::Buffer;

use super::Schedule;
use crate::collective::{Blocks, Collective, Groups, Place, ROOT, Reduction};
use crate::{Counter, Group, NOBODY, Rank};

/// One group's part, as it is being listed. Its rank 0 speaks for it.
pub(super) struct Sides<'a, 'b> {
    both: &'a mut Schedule<'b>,
    local: Group,
    remote: Group,
    rank: Rank,
}

impl<'a, 'b> Sides<'a, 'b> {
    pub fn new(both: &'a mut Schedule<'b>, Groups { local, remote }: Groups) -> Self {
        let rank = both.place.rank - local.start;
        let [local, remote] = [local, remote].map(|ranks| Group::range(ranks.start, ranks.len() as u32));
        Self { both, local, remote, rank }
    }

    pub fn add(&mut self, collective: Collective) {
        self.both.counters.count(Counter::BetweenGroups);
        let remote = 0..self.remote.size();
        match collective {
            Collective::Broadcast { root: NOBODY, .. } => {}
            Collective::Broadcast { data, root: ROOT } => self.across().send(0, data),
            Collective::Broadcast { data, root } => {
                if self.rank == 0 {
                    self.across().receive(root, data.clone());
                }
                self.locally(Collective::Broadcast { data, root: 0 });
            }
            Collective::Gather { receive: Some(blocks), .. } => {
                remote.for_each(|source| self.across().receive(source, blocks.block(source)));
            }
            Collective::Gather { send, root, .. } => self.across().send(root, send),
            Collective::Scatter { send: Some(blocks), .. } => {
                remote.for_each(|dest| self.across().send(dest, blocks.block(dest)));
            }
            Collective::Scatter { receive, root, .. } => self.across().receive(root, receive),
            Collective::Allgather { send, receive } => self.allgather(send, &receive),
            Collective::Alltoall { send: Some(send), receive } => {
                let mut across = self.across();
                across.pairwise(0..across.place.size, &send, &receive, !receive.is_even());
            }
            Collective::Reduce { receive: Some(receive), .. } => self.across().receive(0, receive),
            Collective::Reduce { send, root, reduction, .. } => {
                if let Some(sum) = self.reduce(send, reduction) {
                    self.across().send(root, sum);
                }
            }
            Collective::Allreduce { send, receive, reduction } => {
                if let Some(sum) = self.reduce(send, reduction) {
                    self.across().swap(0, sum, 0, receive.clone());
                }
                self.locally(Collective::Broadcast { data: receive, root: 0 });
            }
            Collective::ReduceScatter { send, receive, reduction } => {
                self.reduce_scatter(&send, receive, reduction)
            }
            _ => unreachable!("an intercommunicator has no such collective"),
        }
    }

    /// Steps whose ranks are the remote group's. Its ring is as long as the larger group.
    fn across(&mut self) -> Schedule<'_> {
        let place = Place { rank: self.rank, size: self.local.size().max(self.remote.size()) };
        Schedule { place, ..self.both.among(self.remote.clone(), 0) }
    }

    fn locally(&mut self, collective: Collective) {
        self.both.wait();
        self.both.among(self.local.clone(), self.rank).add(collective);
        self.both.wait();
    }

    /// Reduces this group's data, and gives rank 0 the memory that will hold the result.
    fn reduce(&mut self, send: Buffer, reduction: Reduction) -> Option<Buffer> {
        let receive = (self.rank == 0).then(|| Buffer::scratch(send.len()));
        self.locally(Collective::Reduce { send, receive: receive.clone(), root: 0, reduction });
        receive
    }

    /// A group need not know the lengths of its own blocks, so each goes straight to the other group.
    fn allgather(&mut self, send: Buffer, receive: &Blocks) {
        let remote = 0..self.remote.size();
        let (whole, parts) = match receive {
            Blocks::Even { buffer, .. } => (buffer.clone(), receive.clone()),
            Blocks::Uneven(_) => receive.packed_like(remote.end),
        };
        self.across().send(0, send);
        if self.rank == 0 {
            remote.clone().for_each(|source| self.across().receive(source, parts.block(source)));
        }
        self.locally(Collective::Broadcast { data: whole, root: 0 });
        if !receive.is_even() {
            remote.for_each(|source| self.both.copy(parts.block(source), receive.block(source)));
        }
    }

    fn reduce_scatter(&mut self, send: &Blocks, receive: Buffer, reduction: Reduction) {
        let (whole, parts) = send.packed_like(self.local.size());
        (0..self.local.size()).for_each(|rank| self.both.copy(send.block(rank), parts.block(rank)));
        if let Some(sum) = self.reduce(whole.clone(), reduction) {
            self.across().swap(0, sum, 0, whole);
        }
        self.locally(Collective::Scatter {
            send: (self.rank == 0).then_some(parts),
            receive,
            root: 0,
            even: false,
        });
    }
}
