//! Random programs under the shipped judge, against an oracle that knows only the standard's rules.
//!
//! Ranks claim to be at rest after one poll in vain, and words to and from the judge take any time, so the
//! verdict rests on the proof and on no timer.

use std::collections::VecDeque;
use std::time::Duration;

use candor_datatype::Buffer;
use candor_diagnose::{Activity, Depth, Finding, Judge, Limits, Order, Ruling, Snapshot, Survey, Testimony};
use candor_engine::{ANY, Collective, Engine, Key, Mode, Pattern, Started, WORLD, Waiting};
use candor_transport::sim::Conditions;
use fastrand::Rng;

use crate::job::{Fabric, Job, pick};

/// One byte more than the sends that programs may count on being buffered.
const LONG: usize = (64 << 10) + 1;
/// The judge's time for each turn. Its surveys are then some hundred turns apart, as slow packets are.
const TURN: Duration = Duration::from_millis(4);
const TURNS: u32 = 200_000;

#[derive(Clone, Copy, Debug)]
enum Step {
    Compute(u32),
    Send { dest: u32, tag: u32, len: usize, mode: Mode },
    Receive { source: u32, tag: u32 },
    Barrier,
}

/// Programs that would end if run in the order in which they were drawn, with up to two accidents.
fn programs(random: &mut Rng, size: u32) -> Vec<VecDeque<Step>> {
    let mut programs = vec![VecDeque::new(); size as usize];
    for _ in 0..random.u32(1..12) {
        let source = random.u32(..size);
        let (dest, tag) = ((source + random.u32(1..size)) % size, random.u32(..3));
        match random.u8(..8) {
            0 => programs.iter_mut().for_each(|program| program.push_back(Step::Barrier)),
            1 => programs[source as usize].push_back(Step::Compute(random.u32(..3000))),
            _ => {
                let len = pick(random, &[0, 8, 200, 200, LONG]);
                let mode = pick(random, &[Mode::Standard, Mode::Standard, Mode::Synchronous]);
                programs[source as usize].push_back(Step::Send { dest, tag, len, mode });
                programs[dest as usize]
                    .push_back(Step::Receive { source, tag: pick(random, &[tag, tag, ANY]) });
            }
        }
    }
    for _ in 0..random.u8(..3) {
        let program = &mut programs[random.usize(..size as usize)];
        match (program.len(), random.bool()) {
            (0, _) => {}
            (len, true) => program.swap(random.usize(..len), random.usize(..len)),
            (len, false) => _ = program.remove(random.usize(..len)),
        }
    }
    programs
}

/// Whether every rank can reach its end, when short standard sends are buffered and no others are.
fn can_finish(mut programs: Vec<VecDeque<Step>>) -> bool {
    let mut buffered: Vec<(usize, u32, u32)> = Vec::new();
    loop {
        let left: usize = programs.iter().map(VecDeque::len).sum();
        if programs.iter().all(|program| matches!(program.front(), Some(Step::Barrier))) {
            programs.iter_mut().for_each(|program| _ = program.pop_front());
        }
        for rank in 0..programs.len() {
            match programs[rank].front().copied() {
                Some(Step::Compute(_)) => {}
                Some(Step::Send { dest, tag, len: ..LONG, mode: Mode::Standard }) => {
                    buffered.push((rank, dest, tag))
                }
                Some(Step::Receive { source, tag: wanted }) => {
                    let (source, fits) =
                        (source as usize, |dest, tag| dest == rank as u32 && [ANY, tag].contains(&wanted));
                    if let Some(at) =
                        buffered.iter().position(|&(from, dest, tag)| from == source && fits(dest, tag))
                    {
                        buffered.remove(at);
                    } else if matches!(programs[source].front(), Some(&Step::Send { dest, tag, .. }) if fits(dest, tag))
                    {
                        programs[source].pop_front();
                    } else {
                        continue;
                    }
                }
                _ => continue,
            }
            programs[rank].pop_front();
        }
        if left == programs.iter().map(VecDeque::len).sum() {
            return left == 0;
        }
    }
}

struct Rank {
    engine: Engine<Fabric>,
    program: VecDeque<Step>,
    request: Option<Key>,
    moves: u64,
    /// Whether its last turn was a poll in vain.
    is_blocked: bool,
    has_claimed: bool,
    orders: VecDeque<Survey>,
    /// The survey that it is answering, and whether it has polled in vain since that came.
    asked: Option<(Survey, bool)>,
    testimony: VecDeque<Testimony>,
}

impl Rank {
    /// A rank that is at its end waits for the others, as in `MPI_Finalize`.
    fn take_turn(&mut self) {
        self.is_blocked = false;
        if let Some(request) = self.request.take_if(|request| self.engine.is_settled(*request)) {
            self.engine.reap(request);
            self.moves += 1;
        } else if let Some(step) = self.program.pop_front_if(|_| self.request.is_none()) {
            self.start(step);
            self.moves += 1;
        } else if self.engine.progress() {
            self.moves += 1;
        } else {
            self.is_blocked = true;
            self.asked.iter_mut().for_each(|(_, has_looked)| *has_looked = true);
            if !std::mem::replace(&mut self.has_claimed, true) {
                let never = Duration::from_secs(1_000_000);
                self.testimony.push_back(Testimony::Waiting(Limits {
                    stall: never,
                    long_wait: never,
                    ends_deadlocks: true,
                }));
            }
        }
    }

    fn start(&mut self, step: Step) {
        let started = match step {
            Step::Compute(0) => return,
            Step::Compute(turns) => return self.program.push_front(Step::Compute(turns - 1)),
            Step::Send { dest, tag, len, mode } => {
                self.engine.send(WORLD, dest, tag, Buffer::holding(&vec![0; len]), mode)
            }
            Step::Receive { source, tag } => self
                .engine
                .receive(WORLD, Pattern { source, tag }, Buffer::scratch(LONG))
                .map(Started::Request),
            Step::Barrier => self.engine.start_collective(WORLD, Collective::Barrier, Waiting::Later),
        };
        if let Started::Request(request) = started.unwrap() {
            self.request = Some(request);
        }
    }

    fn bear_witness(&mut self) {
        if let Some((survey, has_looked)) = self.asked.take() {
            self.has_claimed = self.is_blocked && has_looked;
            let activity = if self.has_claimed { Activity::Blocked } else { Activity::Computing };
            let snapshot = Snapshot {
                activity,
                moves: self.moves,
                traffic: self.engine.traffic(),
                ..Snapshot::default()
            };
            self.testimony.push_back(Testimony::Answer(survey.number, snapshot));
        } else if let Some(survey) = self.orders.pop_front() {
            self.moves += u64::from(survey.depth == Depth::Proof && self.engine.hold_past_the_bound());
            self.asked = Some((survey, false));
        }
    }
}

/// Runs the job until it ends or the judge ends it, and says whether the judge did.
fn is_judged_deadlocked(job: &Job, programs: Vec<VecDeque<Step>>, random: &mut Rng) -> bool {
    let rank = |(rank, (fabric, program))| Rank {
        engine: job.engine(rank, fabric),
        program,
        request: None,
        moves: 0,
        is_blocked: false,
        has_claimed: false,
        orders: VecDeque::new(),
        asked: None,
        testimony: VecDeque::new(),
    };
    let mut ranks: Vec<Rank> = (0..).zip(job.fabrics().into_iter().zip(programs)).map(rank).collect();
    let mut judge = Judge::new(job.size, true);
    for now in (0..TURNS).map(|turn| turn * TURN) {
        let number = random.u32(..job.size);
        let rank = &mut ranks[number as usize];
        match random.u8(..10) {
            0 => rank.bear_witness(),
            1 => rank
                .testimony
                .pop_front()
                .into_iter()
                .for_each(|testimony| judge.hear(number, testimony, now)),
            _ => rank.take_turn(),
        }
        judge.handle_time(now);
        while let Some(ruling) = judge.poll() {
            match ruling {
                Ruling::Order(Order::Survey(survey)) => {
                    ranks.iter_mut().for_each(|rank| rank.orders.push_back(survey))
                }
                Ruling::Found(Finding::Deadlock, _) => return true,
                other => panic!("the judge rules {other:?}"),
            }
        }
        if ranks.iter().all(|rank| rank.program.is_empty() && rank.request.is_none()) {
            return false;
        }
    }
    panic!("no end and no verdict in {job:?}")
}

#[test]
fn the_judge_ends_every_deadlock_and_no_other_job() {
    let mut verdicts = [0; 2];
    for seed in 0..3000 {
        let random = &mut Rng::with_seed(seed);
        let mut job = Job::cramped(seed, random.u32(2..6)).with(|settings| {
            (settings.fragment_size, settings.ring_size) = (8 << 10, 32 << 10);
        });
        if seed % 4 != 0 {
            let (link_packets, max_delay) = (pick(random, &[2, 50]), pick(random, &[0, 10, 300]));
            job.network = Some(Conditions { seed, max_payload: 32 << 10, link_packets, max_delay });
        }
        let programs = programs(random, job.size);
        let is_deadlocked = !can_finish(programs.clone());
        assert_eq!(
            is_judged_deadlocked(&job, programs.clone(), random),
            is_deadlocked,
            "{programs:?} in {job:?}"
        );
        verdicts[usize::from(is_deadlocked)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 500), "the programs are too much alike: {verdicts:?}");
}
