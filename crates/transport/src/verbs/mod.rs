//! The transport over InfiniBand, RoCE and iWARP.
//!
//! It stands on TCP for all that is not speed. Two processes agree on a connection by [`Note`]s over their TCP link,
//! which has checked the job's secret, and which tells when the peer has finalized or is lost.

mod buffers;
mod card;
mod connection;
mod counters;
mod datagram;
mod health;
mod lane;
mod link;
mod poll;
mod rail;
mod remote;
mod send;
mod setup;
mod survey;
#[cfg(test)]
mod tests;
mod timer;

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;
use std::{fmt, io};

use candor_ibverbs::cm;
use candor_settings::{Adapters, Settings};
use rustc_hash::FxHashMap;

pub use card::Card;
use connection::OVERHEAD;
pub use counters::{Counter, Counters};
pub use lane::Lane;
use link::Link;
use poll::Delivery;
use rail::Needs;
pub use rail::Rail;
use remote::Remote;
pub use remote::lockable;
pub(crate) use send::Way;
use setup::Note;
pub use survey::{Survey, Usable, explain, survey};

use crate::tcp::{Identity, Timer, hash};
use crate::{Failure, Peer};

/// What the transport needs of its job.
pub struct Surroundings {
    /// Who this process is.
    pub me: Identity,
    /// Finds the card of a rank, if that has one.
    pub directory: Box<dyn FnMut(Peer) -> Option<Card> + Send>,
    /// Tells the user why the job is slower than it should be.
    pub warn: fn(Setback, String),
}

/// A way in which a job is slower than it should be.
#[derive(Clone, Copy)]
pub enum Setback {
    /// Messages go over TCP.
    Tcp,
    /// A path is not used.
    Path,
    /// Packets are smaller than the ports allow.
    Mtu,
    /// A port's datagrams have failed.
    Datagrams,
}

/// A descriptor that needs attention.
#[derive(Clone, Copy)]
enum Source {
    Timer,
    Manager,
    Retired,
    LostPages,
    Completions(usize),
    Events(usize),
}

impl Source {
    fn number(self) -> u8 {
        match self {
            Self::Timer => 0,
            Self::Manager => 1,
            Self::Retired => 2,
            Self::LostPages => 3,
            Self::Completions(rail) => 4 + 2 * rail as u8,
            Self::Events(rail) => 5 + 2 * rail as u8,
        }
    }
}

/// One process's adapters, and its links to the other ranks of its job. A link is known by its index.
pub struct Verbs {
    /// They come first, so that their queue pairs are dropped before the buffers of the rails.
    links: Vec<Link>,
    indices: FxHashMap<Peer, usize>,
    /// The last that was looked up there.
    recent: Option<(Peer, usize)>,
    rails: Vec<Rail>,
    remote: Remote,
    card: Card,
    job: Surroundings,
    settings: Settings,
    /// That of a packet, on any rail.
    longest_payload: usize,
    counters: Counters,
    /// The tokens of the requests that have completed.
    finished: VecDeque<u64>,
    /// What waits to go over TCP.
    letters: Vec<(Peer, Note)>,

    /// Counts the flushes.
    turn: u64,
    /// The links that may hold a batch.
    batches: Vec<usize>,
    /// The links that have something of the transport's own to send.
    due: Vec<usize>,
    /// The links whose peers write into a ring here.
    rings: Vec<usize>,
    /// The links whose datagrams have a deadline.
    timed: Vec<usize>,
    timer: Timer,
    timer_due: Option<Instant>,
    next_nudge: Option<Instant>,
    /// The packet that is being written, if it is to go in datagrams.
    draft: Vec<u8>,

    manager: Option<cm::Channel>,
    /// The link and the path of each identifier of the manager, by its key.
    calls: FxHashMap<usize, (usize, usize)>,
    /// How many links have a set-up under way, and how many a connection.
    setups: usize,
    connections: usize,
    /// Each with the time from which it is reported.
    failures: VecDeque<(Instant, Failure)>,
    /// The peers that have said goodbye in a datagram, of which TCP must be told.
    departed: Vec<Peer>,
    has_said_goodbye: bool,
}

/// Whether it is a failure, and not just slow, if adapters cannot be used.
pub fn is_required(settings: &Settings) -> bool {
    !settings.transports.tcp || settings.verbs_adapters != Adapters::Any
}

impl Verbs {
    /// Opens the best ports of a [`survey`]. If there is none, the error has the reasons; a host with no adapter has none.
    pub fn new(job: Surroundings, survey: Survey, settings: &Settings) -> Result<Self, Vec<String>> {
        let Survey { usable, mut troubles } = survey;
        let fail = |error| vec![explain(&error)];
        let manager =
            usable.iter().any(|port| port.is_managed).then(cm::Channel::new).transpose().map_err(fail)?;
        let peers = job.me.size as usize;
        let is_hybrid = settings.verbs_hybrid && peers >= settings.verbs_hybrid_from;
        let needs = Needs {
            rank: job.me.name.rank,
            peers,
            rails: usable.len().min(settings.verbs_rails),
            datagram_key: is_hybrid.then(|| datagram::key(&job.me)),
            manager: manager.as_ref(),
        };
        let open = |usable: Usable| {
            let name = usable.outlet.name.clone();
            let opened = Rail::open(usable, &needs, settings);
            opened
                .map_err(|error| troubles.push(format!("{name} cannot be opened: {}", explain(&error))))
                .ok()
        };
        let (mut rails, outlets): (Vec<_>, Vec<_>) =
            usable.into_iter().filter_map(open).take(settings.verbs_rails).unzip();
        let Some(first) = rails.first_mut() else { return Err(troubles) };
        first
            .stock_up()
            .map_err(|error| vec![format!("{} gets no buffers: {}", outlets[0].name, explain(&error))])?;
        Ok(Self {
            links: Vec::new(),
            indices: FxHashMap::default(),
            recent: None,
            remote: Remote::new(&rails, settings).map_err(fail)?,
            longest_payload: rails
                .iter()
                .map(|rail| rail.sizes.outgoing - OVERHEAD)
                .fold(settings.verbs_buffer_size, usize::min),
            rails,
            card: Card { host: job.me.host.clone(), outlets },
            job,
            settings: settings.clone(),
            counters: Counters::default(),
            finished: VecDeque::new(),
            letters: Vec::new(),
            turn: 0,
            batches: Vec::new(),
            due: Vec::new(),
            rings: Vec::new(),
            timed: Vec::new(),
            timer: Timer::new().map_err(fail)?,
            timer_due: None,
            next_nudge: None,
            draft: Vec::new(),
            manager,
            calls: FxHashMap::default(),
            setups: 0,
            connections: 0,
            failures: VecDeque::new(),
            departed: Vec::new(),
            has_said_goodbye: false,
        })
    }

    /// What other ranks must know in order to reach this one.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// What has run so far.
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    /// Shows `watch` each descriptor that can need attention, with its bit for [`Verbs::attend`].
    pub(crate) fn sources(&self, mut watch: impl FnMut(BorrowedFd, u8) -> io::Result<()>) -> io::Result<()> {
        watch(self.timer.as_fd(), Source::Timer.number())?;
        watch(self.remote.retired.as_fd(), Source::Retired.number())?;
        watch(candor_os::pages::bell()?, Source::LostPages.number())?;
        self.manager.iter().try_for_each(|manager| watch(manager.as_fd(), Source::Manager.number()))?;
        self.rails.iter().enumerate().try_for_each(|(index, rail)| {
            watch(rail.completions.as_fd(), Source::Completions(index).number())?;
            // The ports of one adapter have their events in common.
            match watch(rail.device.as_fd(), Source::Events(index).number()) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
                watched => watched,
            }
        })
    }

    /// A value that only the ranks of the job can work out, for one `purpose` and these `numbers`.
    fn password<const N: usize>(me: &Identity, purpose: &[u8], numbers: [u32; N]) -> u128 {
        let numbers = numbers.map(u32::to_le_bytes);
        u128::from_le_bytes(hash(&me.secret, &[b"verbs ", purpose, numbers.as_flattened()]))
    }
}

impl fmt::Display for Verbs {
    /// The ports, and what has run.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ports: Vec<_> = self.card.outlets.iter().map(ToString::to_string).collect();
        write!(f, "on {} uses {}:", self.card.host, ports.join(", "))?;
        let mut counted = Counter::ALL.iter().filter(|&&counter| self.counters[counter] > 0);
        counted.try_for_each(|&counter| write!(f, " {}={}", counter.name(), self.counters[counter]))
    }
}
