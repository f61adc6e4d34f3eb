//! Random traffic of every kind, judged afterwards by the standard's rules of order.

use candor_engine::{
    ANY, Claimed, Counter, Key, Mode, Outcome, Pattern, Persistent, Rank, Started, Status, WORLD,
};
use fastrand::Rng;

use crate::job::{Ended, Fabric, Job, pick};
use crate::member::Member;
use crate::memory::{BLANK, Memory, noise};

const TAGS: u32 = 3;
const LENGTHS: [usize; 12] = [0, 1, 8, 32, 33, 40, 41, 64, 65, 301, 1000, 4097];

pub struct Sent {
    dest: Rank,
    tag: u32,
    bytes: Vec<u8>,
    cancelled: bool,
}

pub struct Received {
    pattern: Pattern,
    status: Status,
    contents: Vec<u8>,
    /// Whether it was still posted when every envelope had arrived.
    outlasted: bool,
}

/// A rank's sends and receives, each in the order of starting.
#[derive(Default)]
pub struct Log {
    sent: Vec<Sent>,
    received: Vec<Received>,
}

struct Open {
    request: Key,
    memory: Memory,
    entry: usize,
    is_send: bool,
}

struct Traffic<'a> {
    me: &'a Member<'a>,
    random: Rng,
    log: Log,
    open: Vec<Open>,
    claimed: Vec<(Claimed, usize)>,
    /// The memory of freed sends.
    abandoned: Vec<Memory>,
}

impl Traffic<'_> {
    fn length(&mut self) -> usize {
        let is_roomy = self.me.engine().settings().ring_size > 64 << 10;
        match self.random.u8(..30) {
            0 if is_roomy => pick(&mut self.random, &[32 << 10, 64 << 10, (64 << 10) + 1, 300_000]),
            _ => pick(&mut self.random, &LENGTHS),
        }
    }

    fn memory(&mut self, bytes: &[u8]) -> Memory {
        Memory::holding(bytes, 1, bytes.len() < 2000 && self.random.bool())
    }

    fn room(&mut self) -> Memory {
        let len = self.length().max(self.length());
        self.memory(&vec![BLANK; len])
    }

    fn send(&mut self) {
        let (dest, tag) = (self.random.u32(..self.me.size), self.random.u32(..TAGS));
        let mode =
            pick(&mut self.random, &[Mode::Standard, Mode::Standard, Mode::Synchronous, Mode::Buffered]);
        let bytes = noise(self.random.u64(..), self.length());
        let (memory, entry) = (self.memory(&bytes), self.log.sent.len());
        self.log.sent.push(Sent { dest, tag, bytes, cancelled: false });
        let data = memory.buffer.clone();
        let started = if self.random.u8(..4) == 0 {
            let mut engine = self.me.engine();
            let request = engine.persistent(WORLD, Persistent::Send { dest, tag, mode }, data).unwrap();
            engine.start(request);
            Started::Request(request)
        } else {
            self.me.start_sending(WORLD, dest, tag, data, mode)
        };
        match started {
            Started::Done => assert_ne!(mode, Mode::Synchronous),
            Started::Request(request) if self.random.u8(..8) == 0 => {
                self.me.engine().free_request(request);
                self.abandoned.push(memory);
            }
            Started::Request(request) => self.open.push(Open { request, memory, entry, is_send: true }),
        }
    }

    fn pattern(&mut self) -> Pattern {
        let mut or_any = |values| if self.random.u8(..4) == 0 { ANY } else { self.random.u32(..values) };
        Pattern { source: or_any(self.me.size), tag: or_any(TAGS) }
    }

    fn log_receive(&mut self, pattern: Pattern) -> usize {
        let received = Received { pattern, status: Status::EMPTY, contents: Vec::new(), outlasted: false };
        self.log.received.push(received);
        self.log.received.len() - 1
    }

    fn receive(&mut self) {
        let (pattern, memory) = (self.pattern(), self.room());
        let room = memory.buffer.clone();
        let request = if self.random.u8(..4) == 0 {
            let mut engine = self.me.engine();
            engine
                .persistent(WORLD, Persistent::Receive(pattern), room)
                .inspect(|&key| engine.start(key))
                .unwrap()
        } else {
            self.me.start_receive(WORLD, pattern, room)
        };
        let entry = self.log_receive(pattern);
        self.open.push(Open { request, memory, entry, is_send: false });
    }

    fn claim(&mut self, pattern: Pattern) -> bool {
        let probed = self.me.engine().probe(WORLD, pattern);
        let (claimed, status) = self.me.engine().claim(WORLD, pattern).unzip();
        assert_eq!(probed, status);
        let Some(claimed) = claimed else { return false };
        let entry = self.log_receive(pattern);
        self.claimed.push((claimed, entry));
        true
    }

    fn receive_claimed(&mut self) -> bool {
        let Some((claimed, entry)) = self.claimed.pop() else { return false };
        let memory = self.room();
        let request = self.me.engine().receive_claimed(claimed, memory.buffer.clone()).unwrap();
        self.open.push(Open { request, memory, entry, is_send: false });
        true
    }

    async fn close(&mut self, at: usize) {
        let Open { request, memory, entry, is_send } = self.open.remove(at);
        let status = self.me.wait(request).await;
        if is_send {
            self.log.sent[entry].cancelled = status.outcome == Outcome::Cancelled;
        } else {
            let received = &mut self.log.received[entry];
            (received.status, received.contents) = (status, memory.contents());
        }
    }

    async fn act(&mut self, send_share: u8) {
        let recent = self.open.len().checked_sub(self.random.usize(1..6));
        match (self.random.u8(..12), recent) {
            (0, Some(at)) => self.me.engine().cancel(self.open[at].request),
            (1 | 2, Some(at)) if self.me.is_complete(self.open[at].request) => self.close(at).await,
            (3, _) => {
                let pattern = self.pattern();
                self.claim(pattern);
            }
            (4, _) => {
                self.receive_claimed();
            }
            _ if self.random.u8(..) < send_share => self.send(),
            _ => self.receive(),
        }
    }
}

async fn random_traffic(me: &Member<'_>) -> Log {
    let aside = me.duplicate(WORLD).await;
    let (random, log) = (me.own_random(), Log::default());
    let mut traffic =
        Traffic { me, random, log, open: Vec::new(), claimed: Vec::new(), abandoned: Vec::new() };
    for _ in 0..3 {
        // Runs of mostly sends or mostly receives make deep queues.
        let send_share = pick(&mut traffic.random, &[30, 128, 230]);
        for _ in 0..40 {
            traffic.act(send_share).await;
            me.dawdle().await;
        }
    }
    // Envelopes stay in order between two ranks, so these come after all others.
    for other in 0..me.size {
        me.send(aside, other, 0, &[]).await;
    }
    for other in 0..me.size {
        me.expect(aside, other, 0, &[]).await;
    }
    for open in traffic.open.iter().filter(|open| !open.is_send) {
        traffic.log.received[open.entry].outlasted = !me.is_complete(open.request);
        me.engine().cancel(open.request);
    }
    while traffic.claim(Pattern { source: ANY, tag: ANY }) || traffic.receive_claimed() {}
    while let Some(last) = traffic.open.len().checked_sub(1) {
        traffic.close(last).await;
    }
    me.barrier(aside).await;
    traffic.log
}

/// Taken in the order of posting, each receive gets its source's oldest message that it accepts.
fn judge(logs: &[Log], dest: Rank) {
    let mut left: Vec<Vec<&Sent>> = logs
        .iter()
        .map(|log| log.sent.iter().filter(|sent| sent.dest == dest && !sent.cancelled).collect())
        .collect();
    for Received { pattern, status, contents, outlasted } in &logs[dest as usize].received {
        let oldest = |source: Rank| {
            let accepts = |sent: &&Sent| {
                [ANY, source].contains(&pattern.source) && [ANY, sent.tag].contains(&pattern.tag)
            };
            left[source as usize].iter().position(accepts)
        };
        let mut expected = vec![BLANK; contents.len()];
        if status.outcome == Outcome::Cancelled {
            let missed = (0..logs.len() as Rank).find_map(oldest);
            assert!(!outlasted || missed.is_none(), "{pattern:?} passed a message over");
        } else {
            let at = oldest(status.source).expect("a message was received that was cancelled or never sent");
            let Sent { tag, bytes, .. } = left[status.source as usize].remove(at);
            let len = bytes.len().min(contents.len());
            let outcome = if len < bytes.len() { Outcome::WrongLength(bytes.len()) } else { Outcome::Done };
            assert_eq!(*status, Status { source: status.source, tag: *tag, len, outcome });
            expected[..len].copy_from_slice(&bytes[..len]);
        }
        assert!(*contents == expected, "wrong data for {status:?}");
    }
    assert!(left.iter().all(Vec::is_empty), "a message was neither cancelled nor received");
}

pub fn run_traffic(job: &Job) -> Ended<Log> {
    let ended = job.run(random_traffic);
    (0..job.size).for_each(|dest| judge(&ended.results, dest));
    ended
}

#[test]
fn every_message_is_cancelled_or_received_in_order() {
    let (mut cancelled, mut revoked, mut counted) = (0, 0, Vec::new());
    for job in [1, 2, 3, 5].into_iter().flat_map(|size| Job::variety(30, size)) {
        let ended = run_traffic(&job);
        cancelled += ended.results.iter().flat_map(|log| &log.sent).filter(|sent| sent.cancelled).count();
        revoked += ended.count(Counter::RevokedSend) as usize;
        counted.extend(ended.counted());
    }
    assert!(counted.contains(&Counter::ZeroCopyReceive) && counted.contains(&Counter::ZeroCopyDeclined));
    assert!(0 < revoked && revoked < cancelled, "sends are cancelled both before and after they leave");
}

#[test]
fn order_survives_the_move_to_a_private_ring() {
    for seed in 0..60 {
        let job = Job::cramped(seed, 5).with(|settings| settings.private_ring_after = seed as usize / 2);
        let ended = job.run(async |me| {
            for number in 0..40 {
                let bytes = noise(number, number as usize * 3);
                if me.rank != 0 {
                    me.send(WORLD, 0, 0, &bytes).await;
                }
                for source in (1..me.size).filter(|_| me.rank == 0) {
                    me.expect(WORLD, source, 0, &bytes).await;
                }
            }
            let engine = me.engine();
            let Fabric::Memory(memory) = engine.transport() else { unreachable!() };
            memory.private_rings()
        });
        assert_eq!(ended.results[0], job.settings.private_rings.min(4));
    }
}
