//! What the standard says that each collective gives on an intercommunicator.

use std::ops::Range;

use candor_datatype::Buffer;
use candor_engine::{Collective, Inter, ROOT, Rank};

use super::Kind::*;
use super::{Call, Case};

impl Call {
    /// Blocks are named by ranks that count through both groups, and so is the case's root.
    pub(super) fn between_groups(&mut self, inter: Inter, remote_size: u32) -> Collective {
        self.case.in_place = false;
        let Case { kind, even, operator, .. } = self.case;
        let (me, reduction) = (inter.local_first + self.rank, operator.reduction());
        let local = inter.local_first..inter.local_first + self.size;
        let remote = inter.remote_first..inter.remote_first + remote_size;
        let (own, head) = (self.block(me, 0), self.case.root);
        let root = if head == me { ROOT } else { head.wrapping_sub(remote.start) };
        let from_each = |call: &Self, to| remote.clone().map(|from| call.block(from, to)).collect::<Vec<_>>();
        let for_each = |call: &Self| remote.clone().map(|to| call.block(me, to)).collect::<Vec<_>>();
        match kind {
            Barrier => Collective::Barrier,
            Broadcast | Gather | Scatter | Reduce if head != me && local.contains(&head) => {
                Collective::BYSTANDER
            }
            Broadcast if head == me => Collective::Broadcast { data: self.input(own), root },
            Broadcast => Collective::Broadcast { data: self.output(self.block(head, 0)), root },
            Gather if head == me => {
                let receive = Some(self.outputs(&from_each(self, 0)));
                Collective::Gather { send: Buffer::EMPTY, receive, root, even }
            }
            Gather => Collective::Gather { send: self.input(own), receive: None, root, even },
            Scatter if head == me => Collective::Scatter {
                send: Some(self.inputs(&for_each(self))),
                receive: Buffer::EMPTY,
                root,
                even,
            },
            Scatter => {
                Collective::Scatter { send: None, receive: self.output(self.block(head, me)), root, even }
            }
            Allgather => {
                Collective::Allgather { send: self.input(own), receive: self.outputs(&from_each(self, 0)) }
            }
            Alltoall => {
                let send = Some(self.inputs(&for_each(self)));
                Collective::Alltoall { send, receive: self.outputs(&from_each(self, me)) }
            }
            Reduce if head == me => {
                let receive = Some(self.output(self.folded(remote, |from| self.block(from, 0))));
                Collective::Reduce { send: Buffer::EMPTY, receive, root, reduction }
            }
            Reduce => Collective::Reduce { send: self.input(own), receive: None, root, reduction },
            Allreduce => {
                let receive = self.output(self.folded(remote, |from| self.block(from, 0)));
                Collective::Allreduce { send: self.input(own), receive, reduction }
            }
            ReduceScatter => {
                // Both groups have vectors of one length, which each cuts by its own size.
                let count = self.case.count * remote.len() * local.len();
                let vector = |from: Rank| operator.elements(self.case.seed ^ u64::from(from), count);
                let len = self.case.count * remote.len() * operator.unit();
                let cut = |bytes: Vec<u8>| {
                    (0..local.len()).map(|at| bytes[at * len..][..len].to_vec()).collect::<Vec<_>>()
                };
                let (sent, mut sums) = (cut(vector(me)), cut(self.folded(remote.clone(), vector)));
                let receive = self.output(sums.swap_remove(self.rank as usize));
                Collective::ReduceScatter { send: self.inputs(&sent), receive, reduction }
            }
            Neighbors | Scan | Exscan => unreachable!("the standard has none"),
        }
    }

    fn folded(&self, ranks: Range<Rank>, block: impl Fn(Rank) -> Vec<u8>) -> Vec<u8> {
        ranks.map(block).reduce(|left, right| self.case.operator.combine(&left, right)).unwrap()
    }
}
