//! Runs one program on every rank, in an order that a seed decides.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Waker};

use candor_datatype::{Buffer, Stores};
use candor_engine::{Counter, Counters, Engine, Process};
use candor_settings::{Algorithms, Cpus, Settings};
use candor_transport::remote::{RemoteAddress, RemoteMemory};
use candor_transport::shm::{Segment, SharedMemory, Slots};
use candor_transport::sim::{Conditions, Endpoint, Network};
use candor_transport::{Appetite, Blocked, Failure, Header, Peer, Receiver, Transport};
use fastrand::Rng;

use crate::member::Member;

/// A job has hung when each rank has had about this many turns with nothing moving.
const IDLE_TURNS: u64 = 3000;
/// Or when it has kept moving for this many turns in all.
const TURNS: u64 = 20_000_000;

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

#[derive(Clone, Debug)]
pub struct Job {
    pub seed: u64,
    pub size: u32,
    pub settings: Settings,
    /// With none, the ranks share memory.
    pub network: Option<Conditions>,
    /// The host of each rank on a network. With any, the ranks of a host have slots.
    pub hosts: Vec<u32>,
}

impl Job {
    /// Shared memory, with the default settings, and as many CPUs as the seed says.
    pub fn standard(seed: u64, size: u32) -> Self {
        let cpus = if seed % 4 == 3 { Cpus::Crowded } else { Cpus::Dedicated };
        Self {
            seed,
            size,
            // A seed must mean the same on every machine, whatever its caches.
            settings: Settings { cpus, fragment_size: 32 << 10, ..Settings::default() },
            network: None,
            hosts: Vec::new(),
        }
    }

    /// Shared memory, with limits so low that short data reaches them.
    pub fn cramped(seed: u64, size: u32) -> Self {
        let random = &mut Rng::with_seed(seed);
        let settings = Settings {
            eager_limit: pick(random, &[0, 40, 300, 64 << 10]),
            unexpected_limit: pick(random, &[0, 500, 8 << 10, 64 << 20]),
            fragment_size: pick(random, &[64, 256, 32 << 10]),
            ring_packets: pick(random, &[4, 8, 64]),
            ring_size: pick(random, &[256, 1 << 10, 32 << 10]),
            private_rings: pick(random, &[0, 1, 16]),
            private_ring_after: pick(random, &[0, 1, 20]),
            slots: pick(random, &[0, 1, 4]),
            slot_size: pick(random, &[1 << 10, 4 << 10, 16 << 10]),
            slot_after: pick(random, &[0, 1, 4]),
            algorithms: pick(random, &[Algorithms::Auto, Algorithms::Short, Algorithms::Long]),
            slot_rows_from: pick(random, &[2, 5, 32]),
            tree_from: pick(random, &[3, 256]),
            segment_size: pick(random, &[64, 200, 256 << 10]),
            cpus: Cpus::Dedicated,
            ..Settings::default()
        };
        Self { settings, ..Self::standard(seed, size) }
    }

    /// A slow network with short links, under low limits.
    pub fn networked(seed: u64, size: u32) -> Self {
        let random = &mut Rng::with_seed(!seed);
        let network = Conditions {
            seed,
            max_payload: pick(random, &[32, 100, 8 << 10]),
            link_packets: pick(random, &[1, 3, 50]),
            max_delay: pick(random, &[0, 2, 12]),
        };
        Self { network: Some(network), ..Self::cramped(seed, size) }
    }

    /// Up to five hosts on such a network, with ranks placed in blocks, in turns or at random.
    pub fn spread(seed: u64, size: u32) -> Self {
        let mut random = Rng::with_seed(seed ^ 0x5eed);
        let count = random.u32(2..=5);
        let mut hosts: Vec<_> = (0..size).map(|_| random.u32(..count)).collect();
        match random.u8(..4) {
            0 => hosts.sort_unstable_by(|a, b| b.cmp(a)),
            1 => hosts = (0..size).map(|rank| rank * count / size).collect(),
            2 => hosts = (0..size).map(|rank| rank % count).collect(),
            _ => {}
        }
        Self { hosts, ..Self::networked(seed, size) }
    }

    /// Each kind of job, for each of so many seeds.
    pub fn variety(seeds: u64, size: u32) -> impl Iterator<Item = Self> {
        (0..seeds).flat_map(move |seed| {
            [Self::standard, Self::cramped, Self::networked]
                .map(|job| job(seed << 16 | u64::from(size), size))
        })
    }

    pub fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Runs `program` to its end on every rank, and checks that nothing is left over.
    pub fn run<R>(&self, program: impl AsyncFn(&Member) -> R) -> Ended<R> {
        self.run_until(program, |member| member.is_at_rest())
    }

    /// [`Job::run`] for an erroneous program, which may leave messages that nobody receives.
    pub fn run_untidily<R>(&self, program: impl AsyncFn(&Member) -> R) -> Ended<R> {
        self.run_until(program, |_| true)
    }

    fn run_until<R>(&self, program: impl AsyncFn(&Member) -> R, is_tidy: fn(&Member) -> bool) -> Ended<R> {
        let blame = Blame(self.clone());
        let moves = Cell::new(0);
        let engines = (0..).zip(self.fabrics()).map(|(rank, fabric)| self.engine(rank, fabric));
        let members: Vec<_> = engines.map(|engine| Member::new(engine, self.seed, &moves)).collect();
        let results: Vec<_> = members.iter().map(|_| Cell::new(None)).collect();
        let running = Cell::new(self.size);
        let lives = members.iter().zip(&results).map(|(member, result)| {
            Box::pin(async {
                result.set(Some(program(member).await));
                running.set(running.get() - 1);
                member.until(|_| None::<()>).await;
            })
        });
        let is_over = || running.get() == 0 && members.iter().all(is_tidy);
        if !self.take_turns(lives.collect(), &moves, is_over) {
            for (member, _) in members.iter().zip(&results).filter(|(_, result)| result.take().is_none()) {
                eprintln!("rank {} awaits {:?}", member.rank, member.engine().awaited());
            }
            panic!("the job hangs, with {} ranks running", running.get());
        }
        Ended {
            results: results.iter().filter_map(Cell::take).collect(),
            counters: members.iter().map(|member| member.engine().counters().clone()).collect(),
            _blame: blame,
        }
    }

    pub fn fabrics(&self) -> Vec<Fabric> {
        let size = self.size as usize;
        match self.network {
            Some(conditions) => {
                let network = Network::new(size, conditions);
                let has_adapters =
                    conditions.max_payload >= 64 && Rng::with_seed(self.seed ^ 0xada).u8(..3) != 0;
                let endpoints = (0..self.size)
                    .map(|rank| network.endpoint(rank))
                    .map(|end| if has_adapters { end.with_adapter() } else { end });
                if self.hosts.is_empty() {
                    return endpoints.map(Fabric::Network).collect();
                }
                network.place(self.hosts.iter().copied());
                endpoints
                    .zip(self.memories())
                    .map(|(end, memory)| Fabric::Network(end.with_slots(memory)))
                    .collect()
            }
            None => self.memories().map(|memory| Fabric::Memory(Box::new(memory))).collect(),
        }
    }

    fn memories(&self) -> impl Iterator<Item = SharedMemory> {
        let (segment, _) = Segment::create(self.size as usize, &self.settings).unwrap();
        (0..self.size)
            .map(move |rank| SharedMemory::new(segment.clone(), rank, None, &self.settings).unwrap())
    }

    pub fn engine<T: Transport>(&self, rank: u32, transport: T) -> Engine<T> {
        Engine::new(transport, Process { job: 1, rank }, self.size, self.settings.clone())
    }

    /// Says whether the job ended. Now and then a rank misses many turns, or takes many in a row.
    fn take_turns(
        &self,
        mut lives: Vec<Pin<Box<impl Future>>>,
        moves: &Cell<u64>,
        is_over: impl Fn() -> bool,
    ) -> bool {
        let (mut random, size) = (Rng::with_seed(self.seed), u64::from(self.size));
        let (mut laggard, mut last_move) = (0, (0, 0));
        for turn in 0..TURNS {
            if turn % (40 * size) == 0 {
                laggard = random.u64(..2 * size);
            }
            let rank = random.u64(..size);
            let steps = if random.u8(..) == 0 { 100 } else { 1 };
            for _ in 0..if rank == laggard { 0 } else { steps } {
                let life = lives[rank as usize].as_mut();
                assert!(life.poll(&mut Context::from_waker(Waker::noop())).is_pending());
            }
            if moves.get() != last_move.0 {
                last_move = (moves.get(), turn);
            } else if is_over() {
                return true;
            } else if turn - last_move.1 > IDLE_TURNS * size {
                break;
            }
        }
        false
    }
}

/// What a job leaves. A panic while this lives names the job.
pub struct Ended<R> {
    pub results: Vec<R>,
    counters: Vec<Counters>,
    _blame: Blame,
}

impl<R> Ended<R> {
    /// The sum over all ranks.
    pub fn count(&self, counter: Counter) -> u64 {
        self.counters.iter().map(|counters| counters[counter]).sum()
    }

    pub fn counted(&self) -> impl Iterator<Item = Counter> {
        Counter::ALL.iter().copied().filter(|&counter| self.count(counter) > 0)
    }
}

struct Blame(Job);

impl Drop for Blame {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in {:?}", self.0);
        }
    }
}

/// Either transport, so that programs need not be generic.
pub enum Fabric {
    Network(Endpoint),
    Memory(Box<SharedMemory>),
}

macro_rules! either {
    ($fabric:expr, $method:ident($($argument:expr),*)) => {
        match $fabric {
            Fabric::Network(transport) => transport.$method($($argument),*),
            Fabric::Memory(transport) => transport.$method($($argument),*),
        }
    };
}

impl Transport for Fabric {
    fn max_payload(&self, peer: Peer) -> usize {
        either!(self, max_payload(peer))
    }

    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), Blocked> {
        either!(self, send(peer, header, len, fill))
    }

    fn send_bulk(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(Stores, &mut [u8]),
    ) -> Result<(), Blocked> {
        either!(self, send_bulk(peer, header, len, fill))
    }

    fn has_arrivals(&self, expected: Option<Peer>) -> bool {
        either!(self, has_arrivals(expected))
    }

    fn take_lone<R>(&mut self, take: impl FnOnce(Header, &[u8]) -> Option<R>) -> Option<R> {
        either!(self, take_lone(take))
    }

    fn caught_up(&mut self) {
        either!(self, caught_up())
    }

    fn poll(&mut self, receive: impl FnMut(Peer, Header, &[u8]) -> Appetite) -> bool {
        either!(self, poll(receive))
    }

    fn poll_into(&mut self, receiver: &mut impl Receiver) -> bool {
        either!(self, poll_into(receiver))
    }

    fn remote_memory(&mut self, peer: Peer) -> Option<&mut dyn RemoteMemory> {
        either!(self, remote_memory(peer))
    }

    fn shortest_piece(&self, peer: Peer) -> usize {
        either!(self, shortest_piece(peer))
    }

    fn outruns(&self, peer: Peer) -> bool {
        either!(self, outruns(peer))
    }

    fn shares_memory(&self, _: Peer) -> bool {
        matches!(self, Self::Memory(_))
    }

    fn lend(&mut self, peer: Peer, data: &Buffer) -> Option<RemoteAddress> {
        either!(self, lend(peer, data))
    }

    fn fetch(&mut self, peer: Peer, source: RemoteAddress, room: &Buffer) -> bool {
        either!(self, fetch(peer, source, room))
    }

    fn take_failure(&mut self) -> Option<Failure> {
        either!(self, take_failure())
    }

    fn traffic(&self) -> (u64, u64) {
        either!(self, traffic())
    }

    fn host(&self, peer: Peer) -> u32 {
        either!(self, host(peer))
    }

    fn slots(&mut self, members: impl Iterator<Item = Peer>) -> Option<&mut Slots> {
        either!(self, slots(members))
    }
}
