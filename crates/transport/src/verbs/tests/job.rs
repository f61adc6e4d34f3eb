//! Ranks in one thread, with the shipped network, real TCP on loopback, and the adapters of `adapters.c`.
#![allow(unsafe_code, reason = "loads and drives the stand-in for libibverbs")]

use std::cell::RefCell;
use std::ffi::{c_int, c_uint};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use candor_datatype::Buffer;
use candor_ibverbs::{Action, CompletionQueue, Depths, Destination, Local, Manner, QueuePair, Route, Work};
use candor_settings::Settings;
use libloading::Library;
use rustix::event::{PollFd, PollFlags, poll};

use crate::remote::Ticket;
use crate::tcp::{self, Identity, Name, Reach, Tcp};
use crate::verbs::{Card, Counter, Surroundings, Survey, Verbs, datagram};
use crate::{Appetite, Header, Network, Peer, Receiver};

/// The traits of an adapter. A plain one has no shared queue, and allows no send without a receive.
pub const INFINIBAND: c_int = 0;
pub const ETHERNET: c_int = 1;
pub const PLAIN: c_int = 2;
pub const DOWN: c_int = 4;
/// It has the faults of Soft-RoCE.
pub const SOFT: c_int = 8;
pub const PAGING: c_int = 16;
/// Its MTU is larger than any wire's.
pub const JUMBO: c_int = 32;

type Cards = (tcp::Card, Option<Card>);

const LIMIT: Duration = Duration::from_secs(120);

/// It has the real library's name, so once it is loaded the wrappers find it.
static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let (source, file) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/src/verbs/tests/adapters.c"), folder.path().join("lib"));
    let flags = ["-shared", "-fPIC", "-Wall", "-Wl,-soname,libibverbs.so.1", source, "-o"];
    assert!(Command::new("cc").args(flags).arg(&file).status().unwrap().success());
    // SAFETY: it has no code that runs when it is loaded.
    unsafe { Library::new(&file) }.unwrap()
});

thread_local! {
    pub static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

pub fn can_run() -> bool {
    let can = Path::new("/usr/include/infiniband/verbs.h").exists();
    if !can {
        assert!(std::env::var_os("CI").is_none(), "libibverbs-dev is not installed");
        eprintln!("not run: libibverbs-dev is not installed");
    }
    can
}

/// Makes or changes an adapter. It reaches those on the same wire.
pub fn set_adapter(index: usize, traits: c_int, wire: c_int) {
    // SAFETY: that is its type.
    unsafe {
        LIBRARY.get::<extern "C" fn(c_uint, c_int, c_int)>("fabric_set").unwrap()(
            index as c_uint,
            traits,
            wire,
        )
    }
}

/// Whether an adapter has a region with this key.
pub fn has_key(key: u32) -> bool {
    // SAFETY: that is its type.
    unsafe { LIBRARY.get::<extern "C" fn(c_uint) -> c_int>("fabric_has_key").unwrap()(key) != 0 }
}

/// Carries out some requests, and says whether there were any.
fn step_fabric() -> bool {
    // SAFETY: that is its type.
    static STEP: LazyLock<extern "C" fn() -> c_int> =
        LazyLock::new(|| *unsafe { LIBRARY.get("fabric_step") }.unwrap());
    STEP() != 0
}

/// The packet of this number from one rank to another, with at most `limit` bytes.
fn packet(from: Peer, to: Peer, number: u64, limit: usize) -> (Header, Vec<u8>) {
    let words = [from.into(), to.into(), number];
    let random = &mut fastrand::Rng::with_seed(number << 16 | words[0] << 8 | words[1]);
    let longest = [0, 24, 24, 24, 200, 2048][random.usize(..6)].min(limit);
    let mut payload = vec![0; random.usize(longest / 2..=longest)];
    random.fill(&mut payload);
    (Header { kind: random.u8(..u8::MAX), words }, payload)
}

/// Checks that each sender's packets come whole, once and in order.
struct Inbox {
    rank: Peer,
    counts: Vec<u64>,
    finished: usize,
    /// The longest payload, which is the same for all ranks.
    limit: usize,
}

impl Receiver for Inbox {
    fn receive(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Appetite {
        let count = &mut self.counts[peer as usize];
        assert!(
            (header, payload.to_vec()) == packet(peer, self.rank, *count, self.limit),
            "{header:?} is not number {count}"
        );
        *count += 1;
        if header.kind < 32 { Appetite::Enough } else { Appetite::More }
    }

    fn room_for(&mut self, _: Header, _: usize) -> Option<Buffer> {
        None
    }

    fn finished(&mut self, _: Ticket) {
        self.finished += 1;
    }
}

pub struct Rank {
    /// Absent once the rank has exited.
    pub network: Option<Network>,
    inbox: Inbox,
    sent: Vec<u64>,
    is_asleep: bool,
    is_leaving: bool,
}

impl Rank {
    pub fn verbs(&mut self) -> &mut Verbs {
        self.network.as_mut().and_then(Network::verbs_mut).unwrap()
    }

    /// How many operations on remote memory have finished.
    pub fn finished(&self) -> usize {
        self.inbox.finished
    }
}

pub struct Job {
    pub ranks: Vec<Rank>,
    /// Why each rank has no adapter.
    pub troubles: Vec<String>,
    /// How many packets each rank is to have sent to each.
    pub goals: Vec<Vec<u64>>,
    /// Those of the ranks that have exited.
    counts: Vec<u64>,
    random: fastrand::Rng,
}

impl Job {
    /// Each rank is given its adapters, with their traits and wires. `loss` is the percentage of lost datagrams.
    pub fn new(seed: u64, hosts: &[&[(c_int, c_int)]], loss: u32, variables: &str) -> Self {
        // SAFETY: that is its type.
        unsafe {
            LIBRARY.get::<extern "C" fn(c_uint, c_uint)>("fabric_reset").unwrap()(seed as c_uint, loss)
        };
        WARNINGS.take();
        let value =
            |name: &str| variables.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        let mut settings =
            Settings::read(|name| value(name.trim_start_matches("CANDOR_VERBS_")).map(Into::into)).unwrap();
        let (size, mut adapters, mut troubles) = (hosts.len(), 0.., Vec::new());
        let cards: Arc<[OnceLock<Cards>]> = hosts.iter().map(|_| OnceLock::new()).collect();
        let start = |(rank, own): (Peer, &&[_])| {
            let add = |(&(traits, wire), index)| {
                set_adapter(index, traits, wire);
                format!("sim{index}")
            };
            settings.verbs_devices = own.iter().zip(&mut adapters).map(add).collect::<Vec<_>>().join(",");
            let survey = if own.is_empty() { Survey::default() } else { Survey::of_library(&settings) };
            let me = Identity {
                name: Name { job: 1, rank },
                size: size as u32,
                host: format!("host{rank}"),
                secret: [1; 16],
            };
            let (for_tcp, for_verbs) = (cards.clone(), cards.clone());
            let directory = Box::new(move |rank| Ok(for_tcp[rank as usize].get().unwrap().0.clone()));
            let mut tcp = Tcp::new(me.clone(), directory, &settings).unwrap();
            let directory = Box::new(move |rank| for_verbs[rank as usize].get().unwrap().1.clone());
            let job = Surroundings {
                me,
                directory,
                warn: |_, text| WARNINGS.with_borrow_mut(|all| all.push(text)),
            };
            let verbs = Verbs::new(job, survey, &settings).map_err(|own| troubles.extend(own)).ok();
            let own = (
                tcp.listen(Reach::Loopback, &settings).unwrap(),
                verbs.as_ref().map(|verbs| verbs.card().clone()),
            );
            cards[rank as usize].set(own).unwrap();
            let limit = verbs.as_ref().map_or(usize::MAX, |verbs| verbs.longest_payload);
            let (network, inbox) =
                (Network::new(tcp, verbs).ok(), Inbox { rank, counts: vec![0; size], finished: 0, limit });
            Rank { network, inbox, sent: vec![0; size], is_asleep: false, is_leaving: false }
        };
        let ranks = (0..).zip(hosts).map(start).collect();
        let (goals, counts) = (vec![vec![0; size]; size], vec![0; Counter::ALL.len()]);
        Self { ranks, troubles, goals, counts, random: fastrand::Rng::with_seed(seed) }
    }

    /// Has every rank send from 1 to `most` more packets to each other.
    pub fn plan(&mut self, most: u64) {
        for (from, goals) in self.goals.iter_mut().enumerate() {
            let others = goals.iter_mut().enumerate().filter(|(to, _)| *to != from);
            others.for_each(|(_, goal)| *goal += self.random.u64(1..=most));
        }
        self.ranks.iter_mut().for_each(|rank| rank.is_asleep = false);
    }

    /// Has a stranger on the adapter of an InfiniBand rank send it a datagram, with the right key.
    pub fn forge_datagram(&self, rank: usize, bytes: &[u8]) {
        let verbs = self.ranks[rank].network.as_ref().and_then(Network::verbs).unwrap();
        let (device, outlet, key) =
            (&verbs.rails[0].device, &verbs.card.outlets[0], datagram::key(&verbs.job.me));
        let completions = &CompletionQueue::new(device, 1, 0).unwrap();
        let depths = Depths { completions, sends: 1, receives: 1, shared: None, inline: bytes.len() };
        let pair = QueuePair::for_datagrams(depths, 1, 0, key).unwrap();
        let route = Route { port: 1, lid: outlet.lid, gids: None, service_level: 0, traffic_class: 0 };
        let destination = &Destination::new(device, &route).unwrap();
        let work = Work {
            local: Local {
                address: bytes.as_ptr().expose_provenance() as u64,
                len: bytes.len() as u32,
                key: 0,
            },
            action: Action::SendTo { destination, pair: outlet.datagrams.unwrap(), key },
        };
        // SAFETY: the bytes go inline, and the datagram is delivered before its destination is dropped.
        unsafe { pair.post(0, work, Manner { is_signalled: false, is_inline: true }) }.unwrap();
        while step_fabric() {}
    }

    /// The sum over the ranks that have exited.
    pub fn count(&self, counter: Counter) -> u64 {
        self.counts[counter as usize]
    }

    fn is_done(&self, rank: usize) -> bool {
        let own = &self.ranks[rank];
        own.sent == self.goals[rank] && self.goals.iter().map(|goals| &goals[rank]).eq(&own.inbox.counts)
    }

    /// Runs until every packet has arrived and, if `leaves`, each rank has exited as soon as it could.
    pub fn run(&mut self, leaves: bool) -> Result<(), String> {
        let is_over = |job: &Self, rank: usize| {
            if leaves { job.ranks[rank].network.is_none() } else { job.is_done(rank) }
        };
        self.run_until(leaves, |job| (0..job.ranks.len()).all(|rank| is_over(job, rank)))
    }

    /// A rank with nothing to do sleeps until its descriptor is readable, so a lost wake-up is a hang.
    pub fn run_until(&mut self, leaves: bool, is_over: impl Fn(&Self) -> bool) -> Result<(), String> {
        let start = Instant::now();
        while !is_over(self) {
            let rank = self.random.usize(..self.ranks.len());
            self.step(rank, leaves);
            if !step_fabric() && self.ranks.iter().all(|rank| rank.is_asleep || rank.network.is_none()) {
                let networks = self.ranks.iter().flat_map(|rank| &rank.network);
                is_readable(networks, Duration::from_millis(20));
            }
            for network in self.ranks.iter_mut().flat_map(|rank| &mut rank.network) {
                network.take_failure().map_or(Ok(()), |failure| Err(failure.to_string()))?;
                assert!(start.elapsed() < LIMIT, "stuck: {:?}", network.hindrances().collect::<Vec<_>>());
            }
        }
        Ok(())
    }

    fn step(&mut self, index: usize, leaves: bool) {
        let is_done = self.is_done(index);
        let (rank, goals, random) = (&mut self.ranks[index], &self.goals[index], &mut self.random);
        let Some(network) = &mut rank.network else { return };
        if rank.is_asleep && !is_readable([&*network], Duration::ZERO) {
            return;
        }
        let may_sleep = random.u8(..4) == 0;
        if may_sleep {
            network.tcp().announce_rest();
        }
        let mut moved = network.poll(&mut rank.inbox);
        for (to, (sent, &goal)) in (0..).zip(rank.sent.iter_mut().zip(goals)) {
            for number in (*sent..goal).take(random.usize(1..12)) {
                let (header, payload) = packet(index as Peer, to, number, rank.inbox.limit);
                if network.send_from(to, header, &Buffer::holding(&payload), 0, payload.len()).is_err() {
                    break;
                }
                (*sent, moved) = (number + 1, true);
            }
        }
        if leaves && is_done && !std::mem::replace(&mut rank.is_leaving, true) {
            network.leave();
            moved = true;
        }
        rank.is_asleep = may_sleep && !moved;
        // As in a real wait, the question is asked again only after something has moved.
        if moved && rank.is_leaving && network.has_left() {
            for (sum, &counter) in self.counts.iter_mut().zip(Counter::ALL) {
                *sum += network.verbs().map_or(0, |verbs| verbs.counters()[counter]);
            }
            rank.network = None;
        }
    }
}

fn is_readable<'a>(networks: impl IntoIterator<Item = &'a Network>, limit: Duration) -> bool {
    let watch = |network: &'a Network| PollFd::from_borrowed_fd(network.tcp().as_fd(), PollFlags::IN);
    let mut files: Vec<_> = networks.into_iter().map(watch).collect();
    poll(&mut files, Some(&limit.try_into().unwrap())).is_ok_and(|count| count > 0)
}
