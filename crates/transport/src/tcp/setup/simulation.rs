//! Switchboards that call each other through a seeded network with slow, split and misdirected lines.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use super::Line;
use super::dial::{Dial, Setback, Timeout};
use super::handshake::Hello;
use super::switchboard::{Action, Identity, Switchboard};
use crate::Peer;
use crate::tcp::addresses::Candidates;
use crate::tcp::card::{Card, Name, Secret};

const SECRET: Secret = [7; 16];
const TIMEOUT: Timeout = Timeout(Duration::from_secs(120));

/// What lies at an address, which its last byte tells.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Peer,
    PeerAgain,
    Refusing,
    Silent,
    OtherRank,
    OtherProgram,
}

const PLACES: [Place; 6] =
    [Place::Peer, Place::PeerAgain, Place::Refusing, Place::Silent, Place::OtherRank, Place::OtherProgram];

type End = (Peer, Line);

/// What is on its way to one end of a line.
#[derive(Default)]
struct Inbound {
    other: Option<End>,
    bytes: VecDeque<u8>,
    end: Option<(Instant, Setback)>,
}

struct World {
    random: fastrand::Rng,
    now: Instant,
    cut_until: Instant,
    boards: Vec<Switchboard>,
    ends: BTreeMap<End, Inbound>,
    /// For each process and peer, the two ends of their connection.
    opened: BTreeMap<(Peer, Peer), (End, End)>,
    failures: Vec<String>,
}

fn name(rank: Peer) -> Name {
    Name { job: 1, rank }
}

impl World {
    fn new(size: u32, seed: u64) -> Self {
        let identity =
            |rank| Identity { name: name(rank), size, host: format!("host{rank}"), secret: SECRET };
        let (random, now) = (fastrand::Rng::with_seed(seed), Instant::now());
        let boards = (0..size).map(|rank| Switchboard::new(identity(rank), TIMEOUT)).collect();
        Self {
            random,
            now,
            cut_until: now,
            boards,
            ends: BTreeMap::new(),
            opened: BTreeMap::new(),
            failures: Vec::new(),
        }
    }

    fn dial(&mut self, from: Peer, to: Peer, places: &[Place], secret: Secret) {
        let usable = places.iter().map(|&place| IpAddr::from([10, 0, 0, place as u8])).collect();
        let card = Card { name: name(to), host: format!("host{to}"), port: to as u16, addresses: Vec::new() };
        let dial = Dial::new(card, secret, Candidates { usable, mirrored: Vec::new() }, self.now);
        self.boards[from as usize].dial(to, dial);
        self.act();
    }

    fn connect(&mut self, caller: End, address: SocketAddr) {
        let SocketAddr::V4(address) = address else { unreachable!() };
        let (place, to) = (PLACES[address.ip().octets()[3] as usize], Peer::from(address.port()));
        let mut inbound = Inbound::default();
        match if self.now < self.cut_until { Place::Silent } else { place } {
            Place::Refusing => inbound.end = Some((self.now, Setback::lasting("refused"))),
            Place::Silent => inbound.end = Some((self.now + TIMEOUT.step(), Setback::passing("timed out"))),
            Place::OtherProgram => inbound.bytes.extend(b"SSH-2.0\r\n"),
            place => {
                let listener = if place == Place::OtherRank { caller.0 } else { to };
                let end = (listener, self.boards[listener as usize].answer());
                self.ends.insert(end, Inbound { other: Some(caller), ..Inbound::default() });
                inbound.other = Some(end);
            }
        }
        self.ends.insert(caller, inbound);
    }

    fn act(&mut self) {
        while let Some((me, action)) =
            (0..).zip(&mut self.boards).find_map(|(me, board)| Some((me, board.poll()?)))
        {
            match action {
                Action::Connect(line, address) => self.connect((me, line), address),
                Action::Send(line, bytes) => {
                    let other = self.ends[&(me, line)].other.expect("strangers are told nothing");
                    self.ends.entry(other).and_modify(|other| other.bytes.extend(bytes));
                }
                Action::Close(line) => {
                    let closed = Some((self.now, Setback::passing("closed")));
                    if let Some(other) = self.ends.remove(&(me, line)).unwrap().other {
                        self.ends.entry(other).and_modify(|other| other.end = closed);
                    }
                }
                Action::Open { line, peer, host } => {
                    let ends = ((me, line), self.ends.remove(&(me, line)).unwrap().other.unwrap());
                    assert_eq!((ends.1.0, host), (peer, format!("host{peer}")));
                    assert!(self.opened.insert((me, peer), ends).is_none(), "a second connection");
                }
                Action::Fail { tried, .. } => self.failures.push(tried),
            }
        }
    }

    /// Delivers something or lets time pass, and says whether anything was left to happen.
    fn step(&mut self) -> bool {
        let is_due = |inbound: &Inbound| {
            !inbound.bytes.is_empty() || inbound.end.as_ref().is_some_and(|end| end.0 <= self.now)
        };
        let due: Vec<_> =
            self.ends.iter().filter(|(_, inbound)| is_due(inbound)).map(|(end, _)| *end).collect();
        if let Some((me, line)) = self.random.choice(due) {
            let (board, inbound) = (&mut self.boards[me as usize], self.ends.get_mut(&(me, line)).unwrap());
            match inbound.bytes.len().min(board.wanted(line)).min(self.random.usize(1..200)) {
                0 => board.lose(line, inbound.end.take().unwrap().1, self.now),
                count => board.hear(line, &inbound.bytes.drain(..count).collect::<Vec<_>>(), self.now),
            }
            self.now += Duration::from_millis(self.random.u64(..60));
        } else {
            let ends = self.ends.values().filter_map(|inbound| Some(inbound.end.as_ref()?.0));
            let Some(next) = self.boards.iter().filter_map(Switchboard::deadline).chain(ends).min() else {
                return false;
            };
            self.now = self.now.max(next);
        }
        self.boards.iter_mut().for_each(|board| board.tick(self.now));
        self.act();
        true
    }

    fn run(&mut self) -> Duration {
        let start = self.now;
        assert!((0..100_000).any(|_| !self.step()), "set-up never ends");
        self.now - start
    }
}

#[test]
fn every_pair_ends_up_with_one_connection() {
    for seed in 0..400 {
        let mut world = World::new(4, seed);
        let mut calls: Vec<_> =
            (0..4).flat_map(|a| (0..4).map(move |b| (a, b))).filter(|(a, b)| a != b).collect();
        world.random.shuffle(&mut calls);
        for &(from, to) in &calls {
            let mut places = world.random.choose_multiple(PLACES[1..].iter().copied(), seed as usize % 4);
            places.push(Place::Peer);
            world.random.shuffle(&mut places);
            if !world.opened.contains_key(&(from, to)) {
                world.dial(from, to, &places, SECRET);
            }
            (0..world.random.usize(..6)).for_each(|_| _ = world.step());
        }
        world.run();
        assert!(world.failures.is_empty() && world.ends.is_empty(), "seed {seed}: {:?}", world.failures);
        for (from, to) in calls {
            let (here, there) = world.opened[&(from, to)];
            assert_eq!(world.opened[&(to, from)], (there, here), "seed {seed}");
        }
    }
}

#[test]
fn a_call_outlasts_a_cut_but_not_the_time_limit() {
    for (seconds, connections) in [(100, 2), (140, 0)] {
        let mut world = World::new(2, seconds);
        world.cut_until = world.now + Duration::from_secs(seconds);
        world.dial(0, 1, &[Place::Peer], SECRET);
        let time = world.run();
        assert_eq!(world.opened.len(), connections);
        if connections == 0 {
            assert!(time >= TIMEOUT.0);
            assert_eq!(world.failures, ["10.0.0.0:1 (timed out)"]);
        }
    }
}

#[test]
fn suspended_time_does_not_count() {
    let mut world = World::new(2, 0);
    world.cut_until = world.now + Duration::from_secs(1);
    world.dial(0, 1, &[Place::Peer], SECRET);
    world.now += 10 * TIMEOUT.0;
    world.run();
    assert_eq!(world.opened.len(), 2);
}

#[test]
fn clear_refusals_fail_at_once_and_are_all_listed() {
    let mut world = World::new(2, 0);
    world.dial(0, 1, &[Place::Refusing, Place::OtherRank, Place::OtherProgram], SECRET);
    assert!(world.run() < Duration::from_secs(1));
    let tried = "10.0.0.2:1 (refused), 10.0.0.4:1 (another process listens there), \
                 10.0.0.5:1 (another program, or another version of Candor, listens there)";
    assert_eq!(world.failures, [tried]);
}

#[test]
fn a_caller_without_the_secret_gets_nowhere_and_harms_nothing() {
    let mut world = World::new(2, 0);
    world.dial(0, 1, &[Place::Peer], [8; 16]);
    world.run();
    assert!(world.opened.is_empty() && world.failures.len() == 1);
    world.dial(0, 1, &[Place::Peer], SECRET);
    world.run();
    assert_eq!(world.opened.len(), 2);
}

#[test]
fn silent_callers_are_bounded() {
    let board = &mut World::new(2, 0).boards[0];
    let lines: Vec<_> = (0..1000).map(|_| board.answer()).collect();
    let kept: Vec<_> = lines.iter().filter(|&&line| board.wanted(line) == Hello::BYTES).collect();
    assert!(kept.len() < 100 && kept.last() == lines.last().as_ref());
}
