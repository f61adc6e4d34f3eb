//! Waiting: spin briefly, then yield, then sleep. With more ranks than CPUs there is no spinning.

mod polling;
mod turns;

use std::sync::Arc;
use std::time::{Duration, Instant};

use candor_engine::{Focus, Key, Slab, Status};
use candor_os::Doorbell;

use self::polling::Polling;
use super::sleep::Dormitory;
use super::vigil::{RECORD_AFTER, Vigil};
use super::witness::tally;
use super::{Mpi, STATE, State, abort};
use crate::Result;
use crate::error::report;

/// How many polls make one spin, of some microseconds. The CPU pauses between them: a reader that asks again at
/// once takes the line back before its writer has finished with it.
const SPIN: u32 = 256;
/// The same where a poll is two system calls, and the rank is soon to sleep.
const NETWORK_SPIN: u32 = 4;
/// How many turns a crowded rank gives away before its wait counts as long.
const YIELDS: u32 = 8;
/// How long a rank with a CPU of its own waits before it suspects that a peer is computing.
const KNOCK_AFTER: Duration = Duration::from_micros(150);
/// About what sleeping and being woken takes. A rank with a CPU of its own first polls for as long.
const COST_OF_SLEEP: Duration = Duration::from_micros(30);
/// To knock or to sleep, a rank looks through its collectives. It first waits so long for each, which costs more.
const WAIT_PER_ENTRY: Duration = Duration::from_nanos(200);
/// A wake-up can cross with going to sleep, so the first sleep is short.
const FIRST_NAP: Duration = Duration::from_millis(1);
const LONGEST_NAP: Duration = Duration::from_millis(256);
/// How long a rank waits in vain before it suspects that ranks disagree on a collective.
const SUSPECT_AFTER: Duration = Duration::from_millis(32);
/// How long after its last sign of idleness a rank still counts as idle.
const IDLE_GRACE: Duration = Duration::from_millis(20);

/// What the waiting threads share.
pub(super) struct Waiting {
    dormitory: Arc<Dormitory>,
    sleepers: usize,
    /// The engine's count of events when the sleepers last looked.
    events_seen: u64,
    tests_in_vain: u32,
    polling: Polling,
    /// Of the threads that have been blocked for a while.
    pub vigils: Slab<Box<Vigil>>,
    /// Grows with each of those, and whenever the engine moves other than in a spin.
    pub moves: u64,
}

impl Waiting {
    pub fn new(bell: Arc<Doorbell>) -> Self {
        Self {
            dormitory: Arc::new(Dormitory::new(bell)),
            sleepers: 0,
            events_seen: 0,
            tests_in_vain: 0,
            polling: Polling::new(),
            vigils: Slab::new(),
            moves: 0,
        }
    }

    /// Makes the threads that sleep look again.
    pub fn wake_sleepers(&self) {
        if self.sleepers > 0 {
            self.dormitory.wake();
        }
    }
}

/// The first, short part of a wait, in which a rank keeps the lock and does no more than look again.
pub(crate) struct Patience {
    spins: u32,
    yields: u32,
}

impl Patience {
    /// Lets a moment pass, unless the short wait is over.
    #[inline(always)]
    pub fn linger(&mut self) -> bool {
        if STATE.is_wanted() {
            return false;
        } else if self.spins > 0 {
            self.spins -= 1;
            std::hint::spin_loop();
        } else if self.yields > 0 && !turns::prefers_sleep() {
            self.yields -= 1;
            rustix::thread::sched_yield();
        } else {
            return false;
        }
        true
    }
}

/// A time during which a waiting thread has seen nothing happen.
struct Lull {
    since: Instant,
    knock_after: Duration,
    nap: Duration,
}

/// Says what a thread waits for. It is called only once the wait is long.
type Reason<'a> = &'a dyn Fn(&State) -> Focus;

impl Mpi {
    /// Makes progress until `done` has a result.
    #[inline(always)]
    pub fn wait<R>(self, done: impl FnMut(&mut State) -> Option<R>) -> Result<(Self, R)> {
        self.wait_for(|_| Focus::Anything, done)
    }

    /// The same, where `focus` can say what the wait is for, should it hang.
    #[inline(always)]
    pub fn wait_for<R>(
        mut self,
        focus: impl Fn(&State) -> Focus,
        mut done: impl FnMut(&mut State) -> Option<R>,
    ) -> Result<(Self, R)> {
        loop {
            if let Some(result) = done(&mut self) {
                self.engine.transport_mut().flush();
                return Ok((self, result));
            }
            if !self.spin() {
                self = self.wait_for_anything(&focus)?;
            } else if STATE.is_overdue() {
                self = self.step_aside()?;
            }
        }
    }

    #[cold]
    fn run_callbacks(mut self) -> Result<Self> {
        while let Some(callback) = self.engine.take_callback() {
            self = self.unlocked(|| callback.run())?;
            self.engine.finish_callback(callback);
            self.progress();
        }
        self.run_due_tasks()
    }

    /// Returns once the engine has moved, on this thread or another.
    #[inline(never)]
    fn wait_for_anything(mut self, reason: Reason) -> Result<Self> {
        if self.has_chores() {
            return self.run_callbacks();
        }
        let mut vigil = None;
        let blamed = tally::is_tallying().then(|| (Instant::now(), self.engine.awaited_for(&reason(&self))));
        self = self.sit_out_lull(reason, &mut vigil)?;
        turns::note_wait();
        if let Some((start, Some(ranks))) = blamed {
            tally::note_wait(&ranks, start.elapsed());
        }
        vigil.map(|vigil| self.waiting.vigils.remove(vigil));
        Ok(self)
    }

    fn sit_out_lull(mut self, reason: Reason, vigil: &mut Option<Key>) -> Result<Self> {
        let (events, crowded) = (self.engine.events(), self.is_crowded());
        let sleep_after = Duration::from_micros(self.engine.settings().sleep_after as u64);
        let (mut lull, mut is_sleepy) = (None, false);
        loop {
            // Nobody else can get in while the lock is held, so it is let go only for a thread that wants it.
            if STATE.is_wanted() {
                self = self.step_aside()?
            } else if !is_sleepy && !turns::prefers_sleep() {
                // Where the job's own ranks share a CPU, a slow yield may be no more than their turns.
                if crowded { std::thread::yield_now() } else { turns::give() }
            }
            if self.engine.events() != events || self.progress() {
                return Ok(self);
            }
            let lull = lull.get_or_insert_with(|| Lull {
                since: Instant::now(),
                knock_after: KNOCK_AFTER,
                nap: FIRST_NAP,
            });
            let waited = lull.since.elapsed();
            if waited < self.shortest_lull() {
                continue;
            }
            let would_rather_sleep = turns::prefers_sleep() && (crowded || waited >= COST_OF_SLEEP);
            is_sleepy |= waited >= sleep_after || would_rather_sleep;
            if is_sleepy {
                if waited >= RECORD_AFTER {
                    self.keep_vigil(reason, vigil);
                }
                let moved;
                (self, moved) = self.sleep(lull.nap)?;
                if moved {
                    return Ok(self);
                }
                lull.nap = LONGEST_NAP.min(2 * lull.nap);
            } else if !crowded && waited >= lull.knock_after {
                self.knock();
                lull.knock_after *= 4;
            }
        }
    }

    /// Notes that this thread has looked, and must go on waiting.
    fn keep_vigil(&mut self, reason: Reason, key: &mut Option<Key>) {
        let is_alone = self.0.is_biased();
        if key.is_none() {
            self.waiting.moves += 1;
            let vigil = Vigil::begin(reason(self), self.waiting.moves, 0);
            *key = self.waiting.vigils.insert(vigil);
        }
        let Waiting { vigils, moves, .. } = &mut self.waiting;
        if let Some(vigil) = key.and_then(|key| vigils.get_mut(key)) {
            vigil.is_alone = is_alone;
            vigil.look(*moves, 0);
        }
    }

    /// Sleeps for up to `nap`, unless the last look finds something to do, which it then says.
    fn sleep(mut self, nap: Duration) -> Result<(Self, bool)> {
        let dormitory = self.waiting.dormitory.clone();
        let night = dormitory.night();
        self.engine.transport().announce_sleep(self.engine.awaited().into_iter().map(|awaited| awaited.peer));
        if self.progress() || self.stand_still(nap) || nap >= SUSPECT_AFTER && self.engine.question_peers() {
            return Ok((self, true));
        }
        self.knock();
        self.wake_other_threads();
        self.waiting.events_seen = self.engine.events();
        self.waiting.sleepers += 1;
        self = self.unlocked(|| dormitory.sleep(night, nap))?;
        self.waiting.sleepers -= 1;
        self.go_home();
        Ok((self, false))
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn is_crowded(&self) -> bool {
        self.engine.transport().is_crowded()
    }

    #[inline(always)]
    pub(crate) fn patience(&self) -> Patience {
        if self.is_crowded() {
            Patience { spins: 0, yields: YIELDS }
        } else if self.engine.transport().network().is_some() && turns::prefers_sleep() {
            Patience { spins: NETWORK_SPIN, yields: 0 }
        } else {
            Patience { spins: SPIN, yields: 0 }
        }
    }

    #[inline(never)]
    pub(crate) fn progress(&mut self) -> bool {
        let has_moved = self.engine.progress();
        self.waiting.moves += u64::from(has_moved);
        has_moved
    }

    /// Reaps a request that succeeds with no more than spinning. Any other is left as it is.
    #[inline(always)]
    pub(crate) fn await_success(&mut self, request: Key) -> Option<Status> {
        loop {
            match self.engine.reap_success(request) {
                Ok(status) => return Some(status),
                Err(is_pending) if is_pending && !STATE.is_overdue() && self.spin() => {}
                Err(_) => return None,
            }
        }
    }

    /// Polls until the engine moves, and says whether it did so soon and left no user code to run.
    #[inline(never)]
    fn spin(&mut self) -> bool {
        if self.has_chores() {
            return false;
        }
        let mut patience = self.patience();
        while !self.engine.progress() {
            if !patience.linger() {
                return false;
            }
        }
        true
    }

    /// Spreads crowded ranks evenly over the CPUs, with neighbours apart. Waking up leaves them anywhere.
    pub(crate) fn go_home(&self) {
        if let Some(rank) = super::world_rank().filter(|_| self.is_crowded()) {
            candor_os::cpus::move_to(rank as usize);
        }
    }

    /// How long a wait lasts before it is worth finding out whom it is for.
    fn shortest_lull(&self) -> Duration {
        WAIT_PER_ENTRY * self.engine.cost_of_awaited() as u32
    }

    /// Wakes the service thread of each peer that holds this rank up and may be computing.
    pub(super) fn knock(&self) {
        let transport = self.engine.transport();
        let awaited = self.engine.awaited().into_iter().filter(|awaited| awaited.in_background);
        awaited
            .map(|awaited| awaited.peer)
            .chain(transport.blocked_senders())
            .for_each(|peer| transport.knock(peer));
    }

    /// Declares this rank idle for `period`, and says whether it found a way to move a job that is.
    fn stand_still(&mut self, period: Duration) -> bool {
        if let Some(failure) = self.engine.take_failure() {
            report(format_args!("{failure}"));
            abort(1);
        }
        self.engine.transport_mut().declare_idle(period + IDLE_GRACE);
        if !self.engine.has_unaccepted_sends() {
            return false;
        }
        let awaited: Vec<_> = self.engine.awaited().iter().map(|awaited| awaited.peer).collect();
        self.engine.transport_mut().all_idle(&awaited) && self.engine.hold_past_the_bound()
    }

    /// Tells sleeping threads of what this one has done, which no peer would wake them for.
    #[inline(never)]
    pub(super) fn wake_other_threads(&mut self) {
        let waiting = &mut self.waiting;
        if waiting.sleepers > 0 && waiting.events_seen != self.engine.events() {
            waiting.events_seen = self.engine.events();
            waiting.dormitory.wake();
        }
    }
}
