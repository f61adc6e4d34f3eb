//! The thread that answers for this rank when the job hangs, and tells of its crash.
//!
//! It sleeps until the program has waited for a while or the judge asks, so a healthy job pays nothing for it.

mod buffers;
mod calls;
mod contact;
mod crash;
mod requests;
mod snapshot;
pub(super) mod tally;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use candor_diagnose::wire::{Decoder, encode};
use candor_diagnose::{Depth, Limits, Order, Testimony, report, text};
use candor_os::{Doorbell, fatal};
use candor_settings::Settings;
use candor_transport::verbs::Setback;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(crate) use buffers::{note_buffer, note_typed_buffer};
pub use calls::Call;
pub(crate) use calls::call_site;
pub(super) use contact::Arrangement;
use contact::Contact;
use requests::Requests;
pub(crate) use snapshot::allow_threads;

use super::job;
use super::session::cannot;
use crate::{Result, lock};

/// How long the other ranks leave it to one to end the job.
const HEAD_START: Duration = Duration::from_secs(2);
/// How often a rank at rest checks that the judge still asks about it.
const TICK: Duration = Duration::from_secs(1);

static BELL: OnceLock<Doorbell> = OnceLock::new();
static HAS_STARTED: OnceLock<()> = OnceLock::new();
static THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
/// Whether the program has come to rest since the judge last heard that it had not.
static IS_AT_REST: AtomicBool = AtomicBool::new(false);
static IS_LEAVING: AtomicBool = AtomicBool::new(false);
static WARNINGS: Mutex<BTreeMap<u8, String>> = Mutex::new(BTreeMap::new());
static IS_FINISHED: AtomicBool = AtomicBool::new(false);

/// Starts the thread, once the ranks have traded what `arrangement` published.
pub(super) fn start(arrangement: Arrangement, settings: &Settings) -> Result<()> {
    if cfg!(feature = "undiagnosed") {
        return Ok(());
    }
    let bell = Doorbell::new().map_err(cannot("open a socket"))?;
    let bell = BELL.get_or_init(|| bell);
    let limits = Limits {
        stall: Duration::from_secs(settings.stall_report as u64),
        long_wait: Duration::from_secs(settings.wait_report as u64),
        ends_deadlocks: settings.end_deadlocks,
    };
    fatal::catch_faults(bell);
    let mut witness = Witness {
        contact: arrangement.complete()?,
        requests: Requests::new(job::join()?),
        link: None,
        orders: Decoder::default(),
        limits,
        claim: None,
        has_told_death: false,
    };
    if settings.summary {
        tally::open();
    }
    let thread = candor_os::thread::spawn_without_signals("candor-witness", move || {
        witness.link = (!witness.contact.is_lone()).then(|| witness.contact.connect()).flatten();
        HAS_STARTED.get_or_init(|| ());
        witness.run(bell)
    });
    *lock(&THREAD) = Some(thread.map_err(cannot("start a thread"))?);
    // The end of its link may be all that tells of a rank's death, and a thread cannot start on a ruined heap.
    HAS_STARTED.wait();
    Ok(())
}

/// Notes that no wait proves anything from now on: it may be for the network, or for a rank that has finished and
/// starts a session.
pub(crate) fn begin_leaving() {
    IS_LEAVING.store(true, Relaxed);
}

/// Tells the judge that this rank is done with MPI, and stops the thread.
pub(super) fn finish() {
    IS_FINISHED.store(true, Relaxed);
    if let Some(thread) = lock(&THREAD).take() {
        ring();
        thread.join().expect("a panic ends the process");
    }
}

/// Notes that a thread has waited for long, with nothing happening.
pub(super) fn note_rest() {
    if !IS_AT_REST.swap(true, Relaxed) {
        ring();
    }
}

/// Has the judge print a warning, unless it has printed one on that topic.
pub(super) fn warn_once(topic: Setback, text: String) {
    lock(&WARNINGS).entry(topic as u8).or_insert(text);
    ring();
}

fn ring() {
    BELL.get().map(|bell| bell.ring(bell.address()));
}

struct Witness {
    contact: Contact,
    requests: Requests,
    link: Option<UnixStream>,
    orders: Decoder,
    limits: Limits,
    /// If the judge has been told that this rank is at rest: how many ticks have passed with no word from it.
    claim: Option<u32>,
    has_told_death: bool,
}

impl Witness {
    fn run(mut self, bell: &Doorbell) {
        while !IS_FINISHED.load(Relaxed) {
            if let Some(death) = fatal::pending().filter(|_| !self.has_told_death) {
                self.has_told_death = true;
                self.say(&crash::testimony(&death));
            } else if self.claim.is_none() && IS_AT_REST.load(Relaxed) {
                self.claim = Some(0);
                self.say(&Testimony::Waiting(self.limits));
            }
            self.requests.catch_when_due();
            self.pass_on_warnings();
            if self.has_told_death && self.link.is_none() {
                fatal::release();
            }
            if self.listen(bell).is_err() {
                self.link = None;
            }
        }
        fatal::release();
        self.pass_on_warnings();
        tally::close().into_iter().for_each(|summary| self.say(&Testimony::Summary(summary.into())));
        self.link.inspect(|link| _ = send(link, &Testimony::Finished));
    }

    fn pass_on_warnings(&mut self) {
        let warnings = std::mem::take(&mut *lock(&WARNINGS));
        for (topic, text) in warnings {
            self.say(&Testimony::Warning { topic, text: text.clone() });
            if self.link.is_none() {
                crate::error::report(format_args!("warning: {text}"));
            }
        }
    }

    fn say(&mut self, testimony: &Testimony) {
        let link = self.link.take().or_else(|| self.contact.connect());
        self.link = link.filter(|link| send(link, testimony).is_ok());
    }

    /// Sleeps until the bell rings or orders come, and carries those out.
    fn listen(&mut self, bell: &Doorbell) -> io::Result<()> {
        let mut sources = vec![PollFd::new(bell, PollFlags::IN)];
        sources.extend(self.link.iter().map(|link| PollFd::new(link, PollFlags::IN)));
        let tick = self.claim.map(|_| TICK).or_else(|| self.requests.time_left());
        let tick = tick.and_then(|tick| Timespec::try_from(tick).ok());
        let start = Instant::now();
        let is_ready = rustix::io::retry_on_intr(|| poll(&mut sources, tick.as_ref()))? > 0;
        let has_orders = sources.get(1).is_some_and(|link| !link.revents().is_empty());
        bell.wait(Some(Duration::ZERO));
        if !is_ready && start.elapsed() < 2 * TICK {
            self.note_silence();
        }
        let Some(mut link) = self.link.as_ref().filter(|_| has_orders) else { return Ok(()) };
        let mut chunk = [0; 256];
        match link.read(&mut chunk)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => self.orders.push(&chunk[..len]),
        }
        while let Some(order) = self.orders.pop()? {
            self.obey(order);
        }
        Ok(())
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Survey(survey) => {
                let snapshot = snapshot::take(survey.depth);
                let is_at_rest = snapshot.activity.is_at_rest();
                self.claim = self.claim.filter(|_| is_at_rest).map(|_| 0);
                IS_AT_REST.store(is_at_rest, Relaxed);
                self.say(&Testimony::Answer(survey.number, snapshot));
            }
            Order::Spread(rumour) => {
                snapshot::visit().flatten().into_iter().for_each(|mut mpi| mpi.spread(rumour))
            }
            Order::Heard if self.has_told_death => fatal::release(),
            Order::Heard => {}
            Order::End { by } => {
                fatal::release();
                job::flush_output();
                if job::world_rank() != Some(by) {
                    std::thread::sleep(HEAD_START);
                }
                job::abort(1)
            }
        }
    }

    /// A rank that the judge has not asked about for long reports alone, once.
    fn note_silence(&mut self) {
        let Some(ticks) = self.claim.as_mut() else { return };
        *ticks += 1;
        // With no judge to be had, a wait may be as healthy as any.
        let limit =
            if self.link.is_some() { 3 * self.limits.stall + 10 * TICK } else { self.limits.long_wait };
        if *ticks != limit.as_secs() as u32 || !self.limits.ends_deadlocks {
            return;
        }
        let snapshot = snapshot::take(Depth::Detail);
        let Some(detail) =
            snapshot.detail.filter(|_| snapshot.activity.is_waiting() && snapshot.quiet >= limit)
        else {
            self.claim = None;
            return IS_AT_REST.store(false, Relaxed);
        };
        let call = detail.stacks.first().and_then(|stack| stack.call()).unwrap_or("MPI");
        let operation =
            detail.pending.first().map(|operation| format!(" for {}", report::describe(operation)));
        crate::error::report(format_args!(
            "it has waited {} in {call}{}, and cannot ask the other ranks why; the job goes on",
            text::time(snapshot.quiet),
            operation.unwrap_or_default()
        ));
    }
}

/// This thread has every signal blocked, so a closed link raises none.
fn send(mut link: &UnixStream, message: &Testimony) -> io::Result<()> {
    link.write_all(&encode(message))
}
