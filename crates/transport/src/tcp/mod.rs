//! The transport between hosts: one TCP connection for each pair of processes, made on first use.

mod addresses;
mod card;
pub(crate) mod frame;
mod guests;
mod health;
mod link;
mod lookout;
mod poller;
pub mod port;
mod reader;
mod rhythm;
mod send;
mod setup;
mod socket;
mod tenant;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use candor_settings::Settings;
use rustc_hash::{FxHashMap, FxHashSet};

pub use addresses::addresses;
pub(crate) use addresses::share_prefix;
pub(crate) use card::take;
pub use card::{Card, Name, Secret};
pub(crate) use frame::MAX_PAYLOAD;
use frame::Note;
pub use guests::Dealings;
pub(crate) use health::GRACE;
use link::{Idleness, Link, Wire};
pub use link::{LinkState, Phase};
pub(crate) use lookout::Signals;
pub use lookout::{Call, Lookout};
pub(crate) use poller::Timer;
use poller::{Events, Ready, Source};
use reader::Stage;
pub(crate) use setup::handshake::hash;
pub use setup::{Directory, Identity, Reach};
use setup::{Outcome, Setup, Timeout};
pub use socket::listen;
pub(crate) use tenant::FOR_TENANT;
use writer::Spare;

use crate::{Failure, Peer, Receiver};

/// How long a peer is left alone after it said that it is idle.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(50);

/// How many polls in a row may look no further than the likely sender, because it had something.
const MOST_LUCKY_POLLS: u8 = 16;

const NO_EVENTS: Events = [const { MaybeUninit::uninit() }; _];

/// One process's end of the network.
pub struct Tcp {
    setup: Setup,
    links: FxHashMap<Peer, Link>,
    /// The peers from other jobs that are forgotten and have no connection. A late answer to one is dropped.
    dismissed: FxHashSet<Peer>,
    signals: Arc<Signals>,
    /// The peer that was last heard from. Reading its socket unasked saves a system call when it speaks next.
    likely: Option<Peer>,
    lucky_polls: u8,
    stage: Stage,
    spare: Spare,
    /// The links that hold a batch.
    batches: Vec<Peer>,
    batch_size: usize,
    /// Counts the flushes. A link writes at once only once in a turn.
    turn: u64,
    timer: Timer,
    timer_due: Option<Instant>,
    timeout: Timeout,
    /// When the links that have been written to are next checked.
    next_check: Option<Instant>,
    /// Each with the time from which it is reported.
    failures: VecDeque<(Instant, Failure)>,
    /// The peers that want to hear when this host is idle.
    curious: Vec<Peer>,
    is_leaving: bool,
    /// A bit for each descriptor of a tenant that was found ready.
    ready_tenants: u64,
    /// The ranks whose links have ended, for a tenant.
    ended: Vec<Peer>,
}

impl Tcp {
    /// A transport that does not listen yet.
    pub fn new(me: Identity, directory: Directory, settings: &Settings) -> io::Result<Self> {
        let (signals, timer) = (Arc::new(Signals::new()?), Timer::new()?);
        signals.poller.add(&timer, Source::Timer)?;
        let timeout = Timeout(Duration::from_secs(settings.tcp_timeout as u64));
        Ok(Self {
            setup: Setup::new(me, directory, signals.poller.clone(), timeout),
            links: FxHashMap::default(),
            dismissed: FxHashSet::default(),
            signals,
            likely: None,
            lucky_polls: 0,
            stage: Stage::new(),
            spare: Spare::default(),
            batches: Vec::new(),
            batch_size: settings.tcp_batch,
            turn: 1,
            timer,
            timer_due: None,
            timeout,
            next_check: None,
            failures: VecDeque::new(),
            curious: Vec::new(),
            is_leaving: false,
            ready_tenants: 0,
            ended: Vec::new(),
        })
    }

    /// Starts to listen, unless this process already does, and says where.
    pub fn listen(&mut self, reach: Reach, settings: &Settings) -> io::Result<Card> {
        self.setup.listen(reach, settings)
    }

    /// Makes a process of another job, whose secret is given, the peer of this number.
    pub fn add_peer(&mut self, peer: Peer, card: Card, secret: Secret) {
        self.setup.admit(peer, card, secret);
        if self.dismissed.remove(&peer) {
            self.links.remove(&peer);
        }
        self.links.entry(peer).and_modify(|link| link.is_forgotten = false);
    }

    /// Stops caring what becomes of a peer from another job. What is queued for it still goes.
    pub fn forget_peer(&mut self, peer: Peer) {
        self.failures.retain(|(_, failure)| failure.peer != peer);
        match self.links.get_mut(&peer) {
            Some(link @ Link { wire: Wire::Connecting | Wire::Open(_), .. }) => link.is_forgotten = true,
            _ => self.dismiss(peer),
        }
    }

    fn dismiss(&mut self, peer: Peer) {
        self.links.remove(&peer);
        self.setup.dismiss(peer);
        self.dismissed.insert(peer);
    }

    pub(crate) fn signals(&self) -> Arc<Signals> {
        self.signals.clone()
    }

    /// Whether a poll is due, as far as is known without a system call.
    #[inline(always)]
    pub(crate) fn is_pressing(&self) -> bool {
        !self.batches.is_empty() || self.signals.is_neglected()
    }

    /// Whether a poll would find anything.
    pub(crate) fn is_ready(&self) -> bool {
        self.signals.poller.look(&mut { NO_EVENTS }).next().is_some()
    }

    /// Sends the batches, does what the sockets allow, and says whether anything moved.
    pub(crate) fn poll(&mut self, receiver: &mut dyn Receiver) -> bool {
        self.flush();
        self.signals.note_poll();
        let mut moved = self.likely.is_some_and(|peer| self.read(peer, receiver));
        if moved && self.lucky_polls < MOST_LUCKY_POLLS {
            self.lucky_polls += 1;
            return true;
        }
        self.lucky_polls = 0;
        for Ready { source, can_read, can_write } in self.signals.poller.look(&mut { NO_EVENTS }) {
            match source {
                Source::Link(peer) => {
                    moved |= can_read && self.read(peer, receiver);
                    moved |= can_write && self.write(peer);
                    continue;
                }
                Source::Tenant(number) => {
                    self.ready_tenants |= 1 << number;
                    continue;
                }
                Source::Line(line) => self.setup.read(line),
                Source::Listener(number) => self.accept(number),
                Source::Timer => moved |= self.tick(),
            }
            moved |= self.advance_setup();
        }
        moved
    }

    fn read(&mut self, peer: Peer, receiver: &mut dyn Receiver) -> bool {
        let Some(Link { wire: Wire::Open(socket), reader, idleness, rumour_heard, .. }) =
            self.links.get_mut(&peer)
        else {
            return false;
        };
        let harvest = reader.read(socket, peer, &mut self.stage, receiver);
        if harvest.moved {
            self.likely = Some(peer);
        }
        for note in harvest.notes {
            match note {
                Note::SayWhenIdle => self.curious.push(peer),
                Note::Idle => *idleness = Idleness::Idle,
                Note::Rumour(rumour) => *rumour_heard = Some(rumour),
                Note::Filler => {}
                Note::Goodbye => {
                    self.end_link(peer, Wire::Left);
                    return true;
                }
            }
        }
        if let Some(end) = harvest.end {
            self.note_end(peer, end);
        }
        harvest.moved || harvest.end.is_some()
    }

    /// Acts on the set-ups that are over, and says whether there was any.
    fn advance_setup(&mut self) -> bool {
        let mut any = false;
        while let Some(outcome) = self.setup.next_outcome() {
            any = true;
            match outcome {
                Outcome::Failed { peer, cause } => self.lose(peer, &cause),
                Outcome::Connected { peer, host, socket } => {
                    let settled = socket::settle(&socket, self.timeout);
                    self.signals.poller.watch_link(&socket, peer, false);
                    let link = self.links.entry(peer).or_insert_with(|| Link::new(peer, host));
                    link.wire = Wire::Open(socket);
                    // The call may have come just after this process's own had failed.
                    self.failures.retain(|(_, failure)| failure.peer != peer);
                    match settled {
                        Err(errno) => self.note_end(peer, Err(errno)),
                        Ok(()) if self.is_leaving => self.send_note(peer, Note::Goodbye),
                        Ok(()) => drop(self.write(peer)),
                    }
                }
            }
        }
        self.setup.deadline().into_iter().for_each(|deadline| self.wake_at(deadline));
        any
    }

    fn wake_at(&mut self, time: Instant) {
        if self.timer_due.is_none_or(|due| time < due) {
            self.timer_due = Some(time);
            self.timer.set(time.saturating_duration_since(Instant::now()));
        }
    }

    /// Tells the peers that have asked that this host is idle.
    pub(crate) fn declare_idle(&mut self) {
        while let Some(peer) = self.curious.pop() {
            self.send_note(peer, Note::Idle);
        }
    }

    /// Whether the host of each of `peers` has said that it is idle. Those that have not are asked to.
    pub(crate) fn are_idle(&mut self, peers: &[Peer]) -> bool {
        let (now, mut all) = (Instant::now(), true);
        for peer in peers {
            let Some(link) = self.links.get_mut(peer) else { continue };
            all &= link.idleness == Idleness::Idle;
            if matches!(link.idleness, Idleness::Unknown(time) if time <= now) {
                link.idleness = Idleness::Asked;
                self.send_note(*peer, Note::SayWhenIdle);
            }
        }
        for peer in peers.iter().filter(|_| all) {
            self.links
                .entry(*peer)
                .and_modify(|link| link.idleness = Idleness::Unknown(now + ASK_AGAIN_AFTER));
        }
        all
    }
}

impl AsFd for Tcp {
    /// Readable whenever a poll would find something.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.poller.as_fd()
    }
}
