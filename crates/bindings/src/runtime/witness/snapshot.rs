//! Finds out what this rank is doing, from outside the program's threads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use candor_diagnose::{Activity, Depth, Detail, Snapshot};
use candor_engine::{Focus, Key, SELF, WORLD};

use super::super::vigil::Vigil;
use super::super::{Mpi, STATE, State};
use super::{IS_LEAVING, calls};

/// The engine is tried so many times, with so long between, before the program counts as busy in it.
const VISITS: (usize, Duration) = (200, Duration::from_micros(100));
/// The same, for the waiting threads to look again. Each pause is longer by so much, since they may lack a CPU.
const LOOKS: (u32, Duration) = (20, Duration::from_millis(5));
/// How many threads and links a snapshot lists.
const LISTED: usize = 4;

static ALLOWS_THREADS: AtomicBool = AtomicBool::new(false);

/// Notes that any thread may call MPI while another waits in it.
pub(crate) fn allow_threads() {
    ALLOWS_THREADS.store(true, Relaxed);
}

/// Takes the engine without holding the program up. `Some(None)` if it is not running.
pub(super) fn visit() -> Option<Option<Mpi>> {
    (0..VISITS.0).find_map(|attempt| {
        if attempt > 0 {
            std::thread::sleep(VISITS.1);
        }
        STATE.try_visit().map(Mpi::new)
    })
}

pub(super) fn take(depth: Depth) -> Snapshot {
    let has_looked = depth > Depth::Proof || have_waiters_looked_again(depth);
    let mut snapshot = match visit() {
        Some(Some(mut mpi)) => mpi.snapshot(depth, has_looked),
        Some(None) => Snapshot::default(),
        None => Snapshot { activity: Activity::Communicating, ..Snapshot::default() },
    };
    if depth > Depth::Brief {
        let detail = snapshot.detail.get_or_insert_default();
        (detail.host, detail.pid) = (candor_os::net::host_name(), std::process::id());
        if depth >= Depth::Places && detail.stacks.is_empty() {
            let trace = candor_os::sample::main_thread(depth == Depth::Stacks);
            detail.stacks.extend(trace.as_ref().map(calls::stack));
        }
    }
    snapshot
}

/// Wakes the waiting threads, and says whether each has then found by itself that it must go on waiting.
fn have_waiters_looked_again(depth: Depth) -> bool {
    let looks = |mpi: &Mpi| -> Vec<_> {
        mpi.waiting.wake_sleepers();
        mpi.waiting.vigils.iter().map(|(key, vigil)| (key, vigil.looks)).collect()
    };
    let Some(Some(mut mpi)) = visit() else { return false };
    if depth == Depth::Proof && mpi.engine.hold_past_the_bound() {
        mpi.waiting.moves += 1;
    }
    let before = looks(&mpi);
    drop(mpi);
    before.is_empty()
        || (1..=LOOKS.0).any(|attempt| {
            std::thread::sleep(attempt * LOOKS.1);
            visit().flatten().is_some_and(|mpi| looks(&mpi).iter().all(|now| !before.contains(now)))
        })
}

impl State {
    fn snapshot(&mut self, depth: Depth, has_looked: bool) -> Snapshot {
        let focus = match self.long_waits()[..] {
            [only] => only.focus.clone(),
            _ => Focus::Anything,
        };
        let activity = self.activity(has_looked);
        Snapshot {
            quiet: self.long_waits().iter().map(|vigil| vigil.quiet).min().unwrap_or_default(),
            moves: self.waiting.moves,
            traffic: self.engine.traffic(),
            awaits: activity.is_waiting().then(|| self.engine.awaited_for(&focus)).flatten(),
            ties: self.ties(),
            activity,
            detail: (depth > Depth::Brief).then(|| Box::new(self.detail(&focus))),
        }
    }

    /// Those of the threads that are blocked, or else that of a program that polls.
    fn long_waits(&self) -> Vec<&Vigil> {
        let polling = self.waiting.polling_vigil().filter(|_| self.waiting.vigils.is_empty());
        self.waiting.vigils.iter().map(|(_, vigil)| &**vigil).chain(polling).collect()
    }

    fn activity(&self, has_looked: bool) -> Activity {
        let (waits, blocked) = (self.long_waits(), self.waiting.vigils.len());
        let is_busy = waits.iter().any(|vigil| vigil.is_busy);
        if waits.is_empty() && self.dynamic.is_on_errand() {
            return Activity::Depending("it waits for another job".into());
        }
        if waits.is_empty() || blocked == 0 && is_busy {
            return Activity::Computing;
        }
        if !has_looked || IS_LEAVING.load(Relaxed) || !waits.iter().all(|vigil| vigil.is_at_rest()) {
            return Activity::Communicating;
        }
        // A program that has let two threads call MPI may do so again, whatever level it asked for.
        let has_one_caller = !ALLOWS_THREADS.load(Relaxed) && self.sessions.is_empty() && waits[0].is_alone;
        match self.outside_influence() {
            Some(influence) => Activity::Depending(influence.into()),
            None if blocked == 0 => Activity::Polling,
            None if has_one_caller || candor_os::thread::program_threads() == Some(blocked) => {
                Activity::Blocked
            }
            None if is_busy => Activity::Computing,
            None => Activity::Threaded,
        }
    }

    fn detail(&mut self, focus: &Focus) -> Detail {
        let name = |key: Key| match (self.comms.name(key), key) {
            (Some(name), _) => String::from_utf8_lossy(name).into_owned(),
            (None, WORLD) => "MPI_COMM_WORLD".into(),
            (None, SELF) => "MPI_COMM_SELF".into(),
            (None, _) => format!("communicator {}", key.index()),
        };
        let mut detail = self.engine.describe(focus, &name);
        detail.stacks =
            self.long_waits().iter().take(LISTED).map(|vigil| calls::stack(&vigil.trace)).collect();
        let links = self.engine.transport().network().into_iter().flat_map(|network| network.hindrances());
        detail.links = links.take(LISTED).collect();
        detail.adapters =
            self.engine.transport().network().and_then(|network| network.verbs()).map(|verbs| {
                let [connected, on_datagrams, on_tcp] = verbs.census();
                candor_diagnose::Adapters { ports: verbs.ports(), connected, on_datagrams, on_tcp }
            });
        detail
    }
}
