//! Tells a rank's service thread when the network needs it.
//!
//! A thread that slept on the sockets would be woken by every message, and slow each one down. So the service
//! thread watches them only once the program has not polled for a while, and otherwise just comes back later.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use candor_os::{Doorbell, host_clock};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::poller::{Poller, Timer};

/// How long a batch waits at most for a program that has gone on to compute.
const LONGEST_BATCH_WAIT: Duration = Duration::from_micros(200);
/// How long after its last poll a program counts as computing.
const ABSENCE: Duration = Duration::from_millis(1);
/// What that grows to while the program keeps turning out to be inside MPI, as one that waits for a CPU is.
const LONGEST_ABSENCE: Duration = Duration::from_millis(8);
/// With hundreds of ranks to a CPU, service threads that came back sooner would leave the programs none.
const LONGEST_CROWDED_ABSENCE: Duration = Duration::from_millis(256);

/// What the transport and the service thread share without the engine's lock.
pub(crate) struct Signals {
    pub(super) poller: Arc<Poller>,
    alarm: Timer,
    alarm_is_set: AtomicBool,
    has_batch: AtomicBool,
    /// In nanoseconds of the host's clock.
    last_poll: AtomicU64,
    is_neglected: AtomicBool,
    /// Whether the next poll must leave the descriptors so that they show all later work.
    is_resting: AtomicBool,
}

impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            poller: Arc::new(Poller::new()?),
            alarm: Timer::new()?,
            alarm_is_set: AtomicBool::new(false),
            has_batch: AtomicBool::new(false),
            last_poll: AtomicU64::new(0),
            is_neglected: AtomicBool::new(false),
            is_resting: AtomicBool::new(false),
        })
    }

    /// The alarm is never taken back, so however many batches there are, it is set at most once in its period.
    pub(super) fn note_batch(&self) {
        self.has_batch.store(true, SeqCst);
        self.set_alarm();
    }

    fn set_alarm(&self) {
        if !self.alarm_is_set.swap(true, SeqCst) {
            self.alarm.set(LONGEST_BATCH_WAIT);
        }
    }

    pub(super) fn note_flush(&self) {
        self.has_batch.store(false, Relaxed);
    }

    pub(super) fn note_poll(&self) {
        self.last_poll.store(host_clock().as_nanos() as u64, Relaxed);
        self.is_neglected.store(false, Relaxed);
    }

    pub(super) fn announce_rest(&self) {
        self.is_resting.store(true, Relaxed);
    }

    #[inline(always)]
    pub(super) fn take_rest(&self) -> bool {
        self.is_resting.load(Relaxed) && self.is_resting.swap(false, Relaxed)
    }

    /// Whether the service thread saw work, but found the program inside MPI and not polling the network.
    #[inline(always)]
    pub(super) fn is_neglected(&self) -> bool {
        self.is_neglected.load(Relaxed)
    }
}

/// Why the service thread was woken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Its bell was rung.
    Bell,
    /// A socket or a batch needs it. If they need it again, it is woken again.
    Network,
}

/// The service thread's view of a network, which may start at any time.
pub struct Lookout {
    signals: Arc<OnceLock<Arc<Signals>>>,
    absence: Duration,
}

impl Lookout {
    pub(crate) fn new(signals: Arc<OnceLock<Arc<Signals>>>) -> Self {
        Self { signals, absence: ABSENCE }
    }

    /// Sleeps until there is work. With no traffic, nothing wakes it.
    pub fn wait(&self, bell: &Doorbell) -> Call {
        let Some(signals) = self.signals.get() else {
            bell.wait(None);
            return Call::Bell;
        };
        let until_absent = || {
            (Duration::from_nanos(signals.last_poll.load(Relaxed)) + self.absence).checked_sub(host_clock())
        };
        loop {
            let rest = until_absent().and_then(|rest| Timespec::try_from(rest).ok());
            let mut files = [bell.as_fd(), signals.alarm.as_fd(), signals.poller.as_fd()]
                .map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
            // An interruption leaves every file unready.
            let _ = poll(&mut files[..if rest.is_some() { 2 } else { 3 }], rest.as_ref());
            let [is_rung, is_time, has_work] = files.map(|file| !file.revents().is_empty());
            if is_rung {
                bell.wait(Some(Duration::ZERO));
                return Call::Bell;
            }
            if is_time {
                signals.alarm.silence();
                signals.alarm_is_set.store(false, SeqCst);
            }
            if (is_time && signals.has_batch.load(SeqCst)) || (has_work && until_absent().is_none()) {
                signals.announce_rest();
                return Call::Network;
            }
        }
    }

    /// Notes a visit to the engine. The service thread's own polls say nothing of the program.
    pub fn note_visit(&mut self, program_came_back: bool) {
        self.absence = ABSENCE;
        if let Some(signals) = self.signals.get().filter(|_| !program_came_back) {
            signals.last_poll.store(0, Relaxed);
        }
    }

    /// Notes that the program was inside MPI, which leaves the work to it for now.
    pub fn note_refusal(&mut self, is_crowded: bool) {
        let Some(signals) = self.signals.get() else { return };
        signals.last_poll.store(host_clock().as_nanos() as u64, Relaxed);
        signals.is_neglected.store(true, Relaxed);
        if signals.has_batch.load(SeqCst) {
            signals.set_alarm();
        } else {
            let longest = if is_crowded { LONGEST_CROWDED_ABSENCE } else { LONGEST_ABSENCE };
            self.absence = longest.min(2 * self.absence);
        }
    }
}
