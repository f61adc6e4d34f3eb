//! One call of a collective, with what the standard says that it gives.

mod between_groups;

use std::sync::Arc;

use candor_datatype::{Buffer, Kernel, Op, Predefined};
use candor_engine::{Blocks, Collective, Key, NOBODY, Rank, Reduction, Started, Status, UserOperation};
use fastrand::Rng;

use crate::job::pick;
use crate::member::Member;
use crate::memory::{BLANK, Memory, noise};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Barrier,
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Neighbors,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
}

use Kind::*;

pub const KINDS: [Kind; 12] = [
    Barrier,
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Neighbors,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Sum,
    /// On `MPI_DOUBLE_INT`, whose size divides no power of two.
    Maxloc,
    UserSum,
    /// Composes maps `x -> a * x + b`, which do not commute.
    Compose,
}

impl Operator {
    pub fn unit(self) -> usize {
        match self {
            Self::Sum | Self::UserSum => 4,
            Self::Maxloc => 12,
            Self::Compose => 8,
        }
    }

    pub fn reduction(self) -> Reduction {
        match self {
            Self::Sum => Reduction::BuiltIn(Kernel::find(Op::Sum, Predefined::Uint32).unwrap()),
            Self::Maxloc => Reduction::BuiltIn(Kernel::find(Op::Maxloc, Predefined::DoubleInt).unwrap()),
            Self::UserSum | Self::Compose => Reduction::User(Arc::new(self)),
        }
    }

    fn combine(self, left: &[u8], mut right: Vec<u8>) -> Vec<u8> {
        let word = |bytes: &[u8], at: usize| u32::from_ne_bytes(*bytes[at..].first_chunk().unwrap());
        let merit = |pair: &[u8]| {
            (f64::from_ne_bytes(*pair.first_chunk().unwrap()), -i64::from(word(pair, 8) as i32))
        };
        for (left, right) in left.chunks(self.unit()).zip(right.chunks_mut(self.unit())) {
            let (a, b) = (word(left, 0), word(right, 0));
            match self {
                Self::Sum | Self::UserSum => right.copy_from_slice(&a.wrapping_add(b).to_ne_bytes()),
                Self::Maxloc if merit(left) > merit(right) => right.copy_from_slice(left),
                Self::Maxloc => {}
                Self::Compose => {
                    let shift = a.wrapping_mul(word(right, 4)).wrapping_add(word(left, 4));
                    right[..4].copy_from_slice(&a.wrapping_mul(b).to_ne_bytes());
                    right[4..].copy_from_slice(&shift.to_ne_bytes());
                }
            }
        }
        right
    }

    fn elements(self, seed: u64, count: usize) -> Vec<u8> {
        let mut bytes = noise(seed, count * self.unit());
        let elements = bytes.chunks_mut(self.unit());
        match self {
            Self::Sum | Self::UserSum => {}
            Self::Maxloc => elements.for_each(|pair| {
                let value = f64::from(pair[0] % 8);
                pair[..8].copy_from_slice(&value.to_ne_bytes());
            }),
            // A product of even factors would soon forget its later operands.
            Self::Compose => elements.for_each(|map| map[0] |= 1),
        }
        bytes
    }
}

impl UserOperation for Operator {
    fn apply(&self, left: &Buffer, into: &Buffer) {
        assert!(left.address().and(into.address()).is_some() && left.len() == into.len());
        into.write(0, &self.combine(&left.to_vec(), into.to_vec()));
    }

    fn element_size(&self) -> usize {
        self.unit()
    }
}

/// What all ranks agree on. Each chooses for itself whether its memory is scattered.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub kind: Kind,
    pub seed: u64,
    pub root: Rank,
    /// The elements in a block, or the most in an uneven one.
    pub count: usize,
    pub even: bool,
    pub in_place: bool,
    pub operator: Operator,
}

/// A case that has started on one rank.
pub struct Running {
    case: Case,
    pub started: Started,
    /// Memory, and what it must start with in the end.
    checks: Vec<(Memory, Vec<u8>)>,
}

/// A case as a persistent request.
pub struct Standing {
    pub running: Running,
    pub request: Key,
    before: Vec<Vec<u8>>,
}

impl Standing {
    /// Puts its memory back as it was, and starts it.
    pub fn start(&self, me: &Member) {
        self.running
            .checks
            .iter()
            .zip(&self.before)
            .for_each(|((memory, _), bytes)| memory.buffer.write(0, bytes));
        me.engine().start(self.request);
    }
}

impl Running {
    pub async fn check(&self, me: &Member<'_>) {
        let case = self.case;
        assert_eq!(me.finish(self.started).await, Status::EMPTY, "{case:?}");
        for (memory, expected) in &self.checks {
            assert!(memory.contents().starts_with(expected), "wrong data at rank {} in {case:?}", me.rank);
        }
    }
}

impl Case {
    pub fn random(random: &mut Rng, kind: Kind, size: u32, most: usize) -> Self {
        let count = pick(random, &[0, 1, 2, 3, 5, 8, 9, 16, 17, 64, 65, 100, 257, 700]);
        Self {
            kind,
            seed: random.u64(..),
            root: random.u32(..size),
            count: if count > most { random.usize(1..=most) } else { count },
            even: random.bool(),
            in_place: random.bool(),
            operator: pick(
                random,
                &[Operator::Sum, Operator::Sum, Operator::Maxloc, Operator::UserSum, Operator::Compose],
            ),
        }
    }

    pub fn any(random: &mut Rng, size: u32) -> Self {
        let kind = pick(random, &KINDS);
        Self::random(random, kind, size, 300)
    }

    pub async fn run(self, me: &Member<'_>, comm: Key) {
        me.dawdle().await;
        self.start(me, comm).check(me).await;
    }

    pub fn start(self, me: &Member, comm: Key) -> Running {
        let (rank, size) = me.place(comm);
        let mut call = Call { case: self, rank, size, random: me.own_random(), checks: Vec::new() };
        let collective = call.collective_on(me, comm);
        let started = me.start_as(comm, self.call(), collective);
        Running { case: self, started, checks: call.checks }
    }

    /// Makes a persistent request, which is not started.
    pub fn prepare(self, me: &Member, comm: Key) -> Standing {
        let (rank, size) = me.place(comm);
        let mut call = Call { case: self, rank, size, random: me.own_random(), checks: Vec::new() };
        let collective = call.collective_on(me, comm);
        let request = me.engine().persistent_collective(comm, self.call(), collective).unwrap();
        let before = call.checks.iter().map(|(memory, _)| memory.buffer.to_vec()).collect();
        Standing {
            running: Running { case: self, started: Started::Request(request), checks: call.checks },
            before,
            request,
        }
    }

    fn call(self) -> candor_engine::Routine {
        let mut call = Call {
            case: Case { root: 0, count: 0, ..self },
            rank: 0,
            size: 1,
            random: Rng::with_seed(0),
            checks: Vec::new(),
        };
        call.collective().call()
    }
}

/// Builds one rank's arguments.
struct Call {
    case: Case,
    rank: Rank,
    size: u32,
    random: Rng,
    checks: Vec<(Memory, Vec<u8>)>,
}

impl Call {
    /// The block that `from` has for `to`, which is 0 where it has only one.
    fn block(&self, from: Rank, to: Rank) -> Vec<u8> {
        let Case { kind, seed, count, even, in_place, operator, .. } = self.case;
        let mix = |a: Rank, b: Rank| seed ^ u64::from(a) << 40 ^ u64::from(b) << 20;
        let shape = match kind {
            Gather | Scatter | Allgather | Neighbors => Some(mix(from, to)),
            Alltoall => Some(if in_place { mix(from.min(to), from.max(to)) } else { mix(from, to) }),
            ReduceScatter => Some(mix(0, to)),
            _ => None,
        };
        let count = match shape.filter(|_| !even).map(Rng::with_seed) {
            Some(mut random) => random.usize(..=count) * random.usize(..3).min(1),
            None => count,
        };
        operator.elements(mix(from, to), count)
    }

    fn each(&self, block: impl Fn(Rank) -> Vec<u8>) -> Vec<Vec<u8>> {
        (0..self.size).map(block).collect()
    }

    /// The reduction of the blocks that the first `ranks` ranks have for `to`.
    fn reduced(&self, ranks: u32, to: Rank) -> Vec<u8> {
        let blocks = (0..ranks).map(|from| self.block(from, to));
        blocks.reduce(|left, right| self.case.operator.combine(&left, right)).unwrap_or_default()
    }

    fn memory(&mut self, before: &[u8], after: Vec<u8>) -> Buffer {
        let memory = Memory::holding(before, self.case.operator.unit(), self.random.u8(..3) == 0);
        let buffer = memory.buffer.clone();
        self.checks.push((memory, after));
        buffer
    }

    fn input(&mut self, bytes: Vec<u8>) -> Buffer {
        self.memory(&bytes.clone(), bytes)
    }

    fn output(&mut self, expected: Vec<u8>) -> Buffer {
        self.memory(&vec![BLANK; expected.len()], expected)
    }

    fn cut(&self, buffer: Buffer, blocks: &[Vec<u8>]) -> Blocks {
        if self.case.even {
            return Blocks::Even { buffer, len: blocks[0].len() };
        }
        let mut end = 0;
        let slices = blocks.iter().map(|block| {
            end += block.len();
            buffer.slice(end - block.len(), block.len())
        });
        Blocks::Uneven(slices.collect())
    }

    fn inputs(&mut self, blocks: &[Vec<u8>]) -> Blocks {
        let buffer = self.input(blocks.concat());
        self.cut(buffer, blocks)
    }

    fn outputs(&mut self, blocks: &[Vec<u8>]) -> Blocks {
        let buffer = self.output(blocks.concat());
        self.cut(buffer, blocks)
    }

    fn gathering(&mut self) -> (Buffer, Blocks) {
        let own = self.block(self.rank, 0);
        let receive = self.outputs(&self.each(|from| self.block(from, 0)));
        if !self.case.in_place {
            return (self.input(own), receive);
        }
        receive.block(self.rank).write(0, &own);
        (receive.block(self.rank), receive)
    }

    /// The send and receive buffers of a reduction.
    fn reducing(&mut self, own: Vec<u8>, result: Vec<u8>) -> (Buffer, Buffer) {
        if !self.case.in_place {
            return (self.input(own), self.output(result));
        }
        let len = result.len();
        let both = self.memory(&own, result);
        (both.clone(), both.slice(0, len))
    }

    fn collective_on(&mut self, me: &Member, comm: Key) -> Collective {
        let found = me.engine().comm(comm).map(|comm| (comm.inter(), comm.remote().size())).unwrap();
        match found {
            (Some(inter), remote_size) => self.between_groups(inter, remote_size),
            (None, _) => self.collective(),
        }
    }

    fn collective(&mut self) -> Collective {
        let Case { kind, root, even, in_place, operator, .. } = self.case;
        let (rank, size, reduction) = (self.rank, self.size, operator.reduction());
        let own = self.block(rank, 0);
        match kind {
            Barrier => Collective::Barrier,
            Broadcast if rank == root => Collective::Broadcast { data: self.input(own), root },
            Broadcast => Collective::Broadcast { data: self.output(self.block(root, 0)), root },
            Gather if rank == root => {
                let (send, receive) = self.gathering();
                Collective::Gather { send, receive: Some(receive), root, even }
            }
            Gather => Collective::Gather { send: self.input(own), receive: None, root, even },
            Scatter => {
                let send = (rank == root).then(|| self.inputs(&self.each(|to| self.block(root, to))));
                let receive = match &send {
                    Some(send) if in_place => send.block(root),
                    _ => self.output(self.block(root, rank)),
                };
                Collective::Scatter { send, receive, root, even }
            }
            Allgather => {
                let (send, receive) = self.gathering();
                Collective::Allgather { send, receive }
            }
            Alltoall => {
                let sent = self.each(|to| self.block(rank, to));
                let receive = self.outputs(&self.each(|from| self.block(from, rank)));
                if in_place {
                    (0..).zip(&sent).for_each(|(to, block)| receive.block(to).write(0, block));
                }
                Collective::Alltoall { send: (!in_place).then(|| self.inputs(&sent)), receive }
            }
            Neighbors => {
                let (mut sends, mut receives) = (Vec::new(), Vec::new());
                for (edge, distance) in (0..).zip([1, size - 1, 1]) {
                    let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
                    sends.push((to, self.input(self.block(rank, edge))));
                    receives.push((from, self.output(self.block(from, edge))));
                }
                sends.push((NOBODY, self.input(own)));
                receives.push((NOBODY, self.input(vec![BLANK; operator.unit()])));
                Collective::Neighbors { sends, receives }
            }
            Reduce if rank == root => {
                let (send, receive) = self.reducing(own, self.reduced(size, 0));
                Collective::Reduce { send, receive: Some(receive), root, reduction }
            }
            Reduce => Collective::Reduce { send: self.input(own), receive: None, root, reduction },
            Allreduce => {
                let (send, receive) = self.reducing(own, self.reduced(size, 0));
                Collective::Allreduce { send, receive, reduction }
            }
            ReduceScatter => {
                let sent = self.each(|to| self.block(rank, to));
                let (send, receive) = self.reducing(sent.concat(), self.reduced(size, rank));
                Collective::ReduceScatter { send: self.cut(send, &sent), receive, reduction }
            }
            Scan | Exscan => {
                let inclusive = kind == Scan;
                let result = match rank + u32::from(inclusive) {
                    0 if in_place => own.clone(),
                    0 => vec![BLANK; own.len()],
                    ranks => self.reduced(ranks, 0),
                };
                let (send, receive) = self.reducing(own, result);
                Collective::Scan { send, receive, inclusive, reduction }
            }
        }
    }
}
