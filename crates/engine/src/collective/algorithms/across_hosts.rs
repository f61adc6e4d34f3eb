//! Collectives in stages: within each host, through its slots if it has them, and among the hosts' leaders.
//!
//! Each stage is an ordinary collective of fewer ranks. Only leaders use the network.

use candor_datatype::Buffer;

use super::Schedule;
use crate::collective::hosts::Hosts;
use crate::collective::slot_tree::Seating;
use crate::collective::{Blocks, Collective, Reduction};
use crate::{Counter, Rank};

/// The stages of one collective, as they are being listed.
pub(super) struct Stages<'a, 'b> {
    pub all: &'a mut Schedule<'b>,
    pub hosts: &'a Hosts,
    pub board: Option<Seating>,
    pub uses_board: bool,
}

/// A block for each rank, end to end and host by host.
struct Packed {
    whole: Buffer,
    /// Where each block starts, and where the last ends.
    bounds: Vec<usize>,
    /// Whether this is the program's own memory, which has that form already.
    is_original: bool,
}

impl Packed {
    fn like(blocks: &Blocks, hosts: &Hosts) -> Self {
        let mut bounds = vec![0];
        hosts.order().for_each(|rank| bounds.push(bounds[bounds.len() - 1] + blocks.locate(rank).2));
        match blocks {
            Blocks::Even { buffer, .. } if hosts.is_in_blocks => {
                Self { whole: buffer.clone(), bounds, is_original: true }
            }
            _ => Self { whole: Buffer::scratch(bounds[bounds.len() - 1]), bounds, is_original: false },
        }
    }

    fn part(&self, positions: std::ops::Range<usize>) -> Buffer {
        let start = self.bounds[positions.start];
        self.whole.slice(start, self.bounds[positions.end] - start)
    }

    fn block(&self, position: usize) -> Buffer {
        self.part(position..position + 1)
    }

    fn by_host(&self, hosts: &Hosts) -> Blocks {
        let parts: Vec<_> = (0..hosts.count()).map(|host| self.part(hosts.span(host))).collect();
        match parts[0].len() {
            len if parts.iter().all(|part| part.len() == len) => {
                Blocks::Even { buffer: self.whole.clone(), len }
            }
            _ => Blocks::Uneven(parts),
        }
    }

    /// The blocks of this host's ranks.
    fn here(&self, hosts: &Hosts, even: bool) -> Blocks {
        let span = hosts.span(hosts.own());
        match even {
            true => Blocks::Even { len: self.block(0).len(), buffer: self.part(span) },
            false => Blocks::Uneven(span.map(|position| self.block(position)).collect()),
        }
    }

    /// Each of the program's blocks with its place here, unless they are the same.
    fn pairs(&self, blocks: &Blocks, hosts: &Hosts) -> impl Iterator<Item = (Buffer, Buffer)> {
        let ranks = hosts.order().enumerate().take(if self.is_original { 0 } else { usize::MAX });
        ranks.map(|(position, rank)| (blocks.block(rank), self.block(position)))
    }
}

impl Stages<'_, '_> {
    /// Lists a collective that the hosts [suit](Hosts::suit).
    pub fn add(&mut self, collective: Collective) {
        self.all.counters.count(Counter::AcrossHosts);
        match collective {
            Collective::Barrier => self.barrier(),
            Collective::Broadcast { data, root } => self.broadcast(data, root),
            Collective::Allgather { send, receive } => self.allgather(send, &receive),
            Collective::Alltoall { send, receive } => {
                self.alltoall(send.as_ref().unwrap_or(&receive), &receive)
            }
            Collective::Reduce { send, receive, root, reduction } => {
                self.reduce(send, receive, root, reduction)
            }
            Collective::Allreduce { send, receive, reduction } => self.allreduce(send, receive, reduction),
            Collective::ReduceScatter { send, receive, reduction } => {
                self.reduce_scatter(&send, receive, reduction)
            }
            _ => unreachable!("the hosts do not suit this collective"),
        }
    }

    fn is_leader(&self) -> bool {
        self.hosts.here().1 == 0
    }

    fn within_host(&mut self, collective: Collective) {
        let (ranks, rank) = self.hosts.here();
        self.uses_board |= self.all.among(ranks, rank).add_on_host(collective, self.board);
        self.all.wait();
    }

    fn among_leaders(&mut self, collective: impl FnOnce() -> Collective) {
        if let Some((leaders, host)) = self.hosts.leaders() {
            self.all.among(leaders, host).add(collective());
            self.all.wait();
        }
    }

    fn spread_from_leader(&mut self, data: Buffer) {
        self.within_host(Collective::Broadcast { data, root: 0 });
    }

    /// Only the leader needs `room` for the result.
    fn reduce_to_leader(
        &mut self,
        send: Buffer,
        room: impl FnOnce() -> Buffer,
        reduction: &Reduction,
    ) -> Buffer {
        let receive = self.is_leader().then(room);
        self.within_host(Collective::Reduce {
            send,
            receive: receive.clone(),
            root: 0,
            reduction: reduction.clone(),
        });
        receive.unwrap_or(Buffer::EMPTY)
    }

    fn barrier(&mut self) {
        let receive = self.is_leader().then_some(Blocks::Even { buffer: Buffer::EMPTY, len: 0 });
        self.within_host(Collective::Gather { send: Buffer::EMPTY, receive, root: 0, even: true });
        self.among_leaders(|| Collective::Barrier);
        self.spread_from_leader(Buffer::EMPTY);
    }

    fn broadcast(&mut self, data: Buffer, root: Rank) {
        let (host, place) = self.hosts.locate(root);
        let is_source = host == self.hosts.own();
        // A root that leads its host sends to the other hosts first, since they have further to go.
        if is_source && place != 0 {
            self.within_host(Collective::Broadcast { data: data.clone(), root: place });
            return self.among_leaders(|| Collective::Broadcast { data, root: host });
        }
        self.among_leaders(|| Collective::Broadcast { data: data.clone(), root: host });
        self.spread_from_leader(data);
    }

    fn allgather(&mut self, send: Buffer, blocks: &Blocks) {
        let (hosts, packed) = (self.hosts, Packed::like(blocks, self.hosts));
        let span = hosts.span(hosts.own());
        let own = packed.block(span.start + hosts.here().1 as usize);
        self.all.copy(send, own.clone());
        let receive = self.is_leader().then(|| packed.here(hosts, blocks.is_even()));
        self.within_host(Collective::Gather { send: own, receive, root: 0, even: blocks.is_even() });
        self.among_leaders(|| Collective::Allgather {
            send: packed.part(span),
            receive: packed.by_host(hosts),
        });
        self.spread_from_leader(packed.whole.clone());
        packed.pairs(blocks, hosts).for_each(|(block, staged)| self.all.copy(staged, block));
    }

    /// Leaders trade what their hosts have for each other, and each rank picks its own out of all that came.
    fn alltoall(&mut self, send: &Blocks, receive: &Blocks) {
        let (hosts, len, place) = (self.hosts, send.longest(), self.hosts.here().1 as usize);
        let (row, here) = (Packed::like(send, hosts), hosts.span(hosts.own()).len());
        row.pairs(send, hosts).for_each(|(block, staged)| self.all.copy(block, staged));
        let row_len = row.whole.len();
        let rows =
            self.is_leader().then(|| Blocks::Even { buffer: Buffer::scratch(here * row_len), len: row_len });
        self.within_host(Collective::Gather { send: row.whole, receive: rows.clone(), root: 0, even: true });
        // Both are ordered by the other host, then by sender, then by receiver.
        let bounds: Vec<_> = row.bounds.iter().map(|bound| here * bound).collect();
        let packed =
            || Packed { whole: Buffer::scratch(here * row_len), bounds: bounds.clone(), is_original: false };
        let incoming = packed();
        if let Some(rows) = rows {
            let outgoing = packed();
            for (span, sender) in
                (0..hosts.count()).flat_map(|host| (0..here).map(move |sender| (hosts.span(host), sender)))
            {
                let piece = rows.block(sender as Rank).slice(span.start * len, span.len() * len);
                self.all.copy(piece.clone(), outgoing.part(span).slice(sender * piece.len(), piece.len()));
            }
            self.among_leaders(|| Collective::Alltoall {
                send: Some(outgoing.by_host(hosts)),
                receive: incoming.by_host(hosts),
            });
        }
        self.spread_from_leader(incoming.whole.clone());
        for (position, sender) in hosts.order().enumerate() {
            self.all.copy(incoming.block(position).slice(place * len, len), receive.block(sender));
        }
    }

    fn reduce(&mut self, send: Buffer, receive: Option<Buffer>, root: Rank, reduction: Reduction) {
        let (host, place) = self.hosts.locate(root);
        let (len, is_target) = (send.len(), host == self.hosts.own());
        let sum = self.reduce_to_leader(
            send,
            || receive.clone().unwrap_or_else(|| Buffer::scratch(len)),
            &reduction,
        );
        self.among_leaders(|| Collective::Reduce {
            send: sum.clone(),
            receive: is_target.then(|| sum.clone()),
            root: host,
            reduction,
        });
        match receive {
            Some(receive) if place != 0 => self.all.receive(self.hosts.leader(host), receive),
            None if is_target && self.is_leader() => self.all.send(root, sum),
            _ => {}
        }
    }

    fn allreduce(&mut self, send: Buffer, receive: Buffer, reduction: Reduction) {
        let sum = self.reduce_to_leader(send, || receive.clone(), &reduction);
        self.among_leaders(|| Collective::Allreduce { send: sum.clone(), receive: sum, reduction });
        self.spread_from_leader(receive);
    }

    fn reduce_scatter(&mut self, blocks: &Blocks, receive: Buffer, reduction: Reduction) {
        let (hosts, packed, even) = (self.hosts, Packed::like(blocks, self.hosts), blocks.is_even());
        packed.pairs(blocks, hosts).for_each(|(block, staged)| self.all.copy(block, staged));
        let len = packed.whole.len();
        let whole = self.reduce_to_leader(packed.whole, || Buffer::scratch(len), &reduction);
        let sums = Packed { whole, is_original: false, ..packed };
        self.among_leaders(|| Collective::ReduceScatter {
            send: sums.by_host(hosts),
            receive: sums.part(hosts.span(hosts.own())),
            reduction,
        });
        let send = self.is_leader().then(|| sums.here(hosts, even));
        self.within_host(Collective::Scatter { send, receive, root: 0, even });
    }
}
