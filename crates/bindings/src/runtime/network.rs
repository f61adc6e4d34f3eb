//! Starts and ends the network, and lets the processes of other jobs onto it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use candor_settings::{Adapters, Settings};
use candor_transport::shm::fingerprint;
use candor_transport::tcp::{Card, Identity, Name, Reach, Secret, Tcp};
use candor_transport::verbs::{self, Surroundings, Verbs};
use candor_transport::{Network, Peer};

use super::job::{self, Job};
use super::session::cannot;
use super::witness::warn_once;
use super::{STATE, State, enter};
use crate::error::report;
use crate::{Class, Error, Result, ensure};

/// The key under which each rank publishes its version, the fingerprint of its settings, and its cards for verbs and for TCP.
const CARDS: &str = "net";

/// Starts what a process tells others of itself, so that any version can read it.
const VERSION: &[u8] = concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes();

/// How long a process that exits without finalizing stays to send what it has queued.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

impl State {
    /// Starts to listen if some ranks of `job` can be reached in no other way, and then waits until all do.
    pub(super) fn connect_job(&mut self, job: &Job) -> Result<()> {
        let (transports, hosts) = (self.engine.settings().transports, job.layout.hosts());
        if job.size == 1 || (hosts == 1 && transports.shm) {
            return Ok(());
        }
        let settings = self.engine.settings().clone();
        ensure!(
            transports.tcp || transports.verbs,
            Other,
            "the job is on several hosts, but CANDOR_TRANSPORT leaves out tcp and verbs"
        );
        let verbs = if transports.verbs { open_adapters(&settings)? } else { None };
        let for_verbs = verbs.as_ref().map_or(Vec::new(), |verbs| verbs.card().encode());
        self.start_network(verbs)?;
        let for_tcp = self.listen(if hosts == 1 { Reach::Loopback } else { Reach::Network })?.encode();
        let (mark, len) = (mark(&settings).to_le_bytes(), (for_verbs.len() as u16).to_le_bytes());
        job::put(CARDS, &[VERSION, &mark, &len, &for_verbs, &for_tcp].concat())?;
        job::fence()
    }

    fn start_network(&mut self, verbs: Option<Verbs>) -> Result<()> {
        let (settings, own) = (self.engine.settings(), mark(self.engine.settings()));
        let directory = Box::new(move |rank| find_cards(rank, own).map(|(card, _)| card));
        Tcp::new(identity()?, directory, settings)
            .and_then(|tcp| self.engine.transport_mut().attach(Network::new(tcp, verbs)?))
            .map_err(cannot("start the network"))?;
        HAS_STARTED.store(true, Relaxed);
        Ok(())
    }

    fn listen(&mut self, reach: Reach) -> Result<Card> {
        let settings = self.engine.settings().clone();
        let network = self.engine.transport_mut().network_mut().expect("the network has started");
        network.tcp_mut().listen(reach, &settings).map_err(|error| {
            Error::new(
                Class::Other,
                format_args!("cannot listen on {}: {error}", candor_os::net::host_name()),
            )
        })
    }

    /// Other jobs are reached over TCP, which a job that has verbs uses anyway.
    fn listen_for_guests(&mut self) -> Result<Card> {
        let transports = self.engine.settings().transports;
        ensure!(
            transports.tcp || transports.verbs,
            Other,
            "other jobs are reached over TCP, but CANDOR_TRANSPORT leaves out tcp"
        );
        if self.engine.transport().network().is_none() {
            self.start_network(None)?;
        }
        self.listen(Reach::Network)
    }

    /// What a process of another job needs for [`State::add_peer`]. It holds this job's secret.
    pub fn card(&mut self) -> Result<Vec<u8>> {
        let card = self.listen_for_guests()?;
        Ok([VERSION, &secret()?, &card.encode()].concat())
    }

    /// Makes the process of another job that gave out `card` the peer of this number, unless it already is.
    pub fn add_peer(&mut self, peer: Peer, card: &[u8]) -> Result<()> {
        let card = past_version(card).map_err(|cause| {
            Error::new(Class::Other, format_args!("the other job cannot be joined: {cause}"))
        })?;
        let decoded =
            card.split_first_chunk().and_then(|(secret, card)| Some((*secret, Card::decode(card)?)));
        let (secret, card) =
            decoded.ok_or_else(|| Error::new(Class::Other, "a peer's address is garbled"))?;
        self.listen_for_guests()?;
        self.engine.transport_mut().add_peer(peer, card, secret);
        Ok(())
    }

    /// From now on it is no failure if `peer`, of another job, ends. It can be added again.
    pub fn forget_peer(&mut self, peer: Peer) {
        if let Some(network) = self.engine.transport_mut().network_mut() {
            network.tcp_mut().forget_peer(peer);
        }
    }

    /// Whether all that was sent to the network has left this process.
    pub fn is_network_drained(&mut self) -> bool {
        self.engine.transport_mut().network_mut().is_none_or(Network::drain)
    }
}

fn secret() -> Result<Secret> {
    Ok(*job::secret()?.first_chunk().expect("the job's secret is longer"))
}

fn identity() -> Result<Identity> {
    let job = job::join()?;
    let name = Name { job: job.public_name(), rank: job.rank };
    Ok(Identity { name, size: job.size, host: candor_os::net::host_name(), secret: secret()? })
}

/// Opens this host's adapters. Those that cannot be used are a failure if they were asked for, and else a warning.
fn open_adapters(settings: &Settings) -> Result<Option<Verbs>> {
    let own = mark(settings);
    let directory = Box::new(move |rank| find_cards(rank, own).ok()?.1);
    let job = Surroundings { me: identity()?, directory, warn: warn_once };
    let troubles = match Verbs::new(job, verbs::survey(settings), settings) {
        Ok(verbs) => return Ok(Some(verbs)),
        Err(troubles) => troubles.join("; "),
    };
    let (host, has_none) = (candor_os::net::host_name(), troubles.is_empty());
    let cause =
        if has_none { format!("{host} has no RDMA adapter") } else { format!("on {host}, {troubles}") };
    // A script that names its adapters also runs on machines that have none.
    let is_required = if has_none { !settings.transports.tcp } else { verbs::is_required(settings) };
    ensure!(!is_required, Other, "verbs was asked for, but {cause}");
    if !has_none || settings.verbs_adapters != Adapters::Any {
        warn_once(verbs::Setback::Tcp, format!("messages between hosts go over TCP: {cause}"));
    }
    Ok(None)
}

/// Sums up what two ranks must agree on in order to talk.
fn mark(settings: &Settings) -> u64 {
    fingerprint(settings) ^ settings.verbs_buffer_size as u64
}

fn find_cards(rank: Peer, own_mark: u64) -> std::result::Result<(Card, Option<verbs::Card>), String> {
    let bytes = job::get(rank, CARDS).map_err(|error| format!("its address is not known: {error:?}"))?;
    let cards = past_version(&bytes)?.strip_prefix(&own_mark.to_le_bytes()).and_then(|bytes| {
        let (&len, bytes) = bytes.split_first_chunk()?;
        let (for_verbs, for_tcp) = bytes.split_at_checked(u16::from_le_bytes(len).into())?;
        Some((Card::decode(for_tcp)?, verbs::Card::decode(for_verbs)))
    });
    cards.ok_or_else(|| "the two have different CANDOR_* settings".to_owned())
}

fn past_version(bytes: &[u8]) -> std::result::Result<&[u8], String> {
    bytes.strip_prefix(VERSION).ok_or_else(|| {
        let theirs = bytes.split(|&byte| byte == 0).next().unwrap_or_default().escape_ascii();
        format!("it has Candor {theirs}, but this process has Candor {}", env!("CARGO_PKG_VERSION"))
    })
}

/// Waits until all that this process has sent has left it.
pub(crate) fn drain() -> Result<()> {
    enter()?.wait(|state| state.is_network_drained().then_some(())).map(drop)
}

/// Says goodbye to every peer, and waits until nothing can be lost by exiting.
pub(super) fn leave() -> Result<()> {
    let mut mpi = enter()?;
    mpi.engine.transport_mut().network_mut().map(Network::leave);
    let (mpi, ()) =
        mpi.wait(|state| state.engine.transport().network().is_none_or(Network::has_left).then_some(()))?;
    let verbs = mpi.engine.transport().network().and_then(Network::verbs);
    if let Some(verbs) = verbs.filter(|_| mpi.engine.settings().verbs_report) {
        report(format_args!("{verbs}"));
    }
    Ok(())
}

/// Gives the last sends of a program that forgets to finalize a moment to leave.
///
/// It never waits for the lock, since the exit may come from a signal handler that interrupted an MPI call.
pub(crate) fn drain_before_exit() {
    let mut attempts = 0..EXIT_PATIENCE.as_millis();
    while HAS_STARTED.load(Relaxed) && attempts.next().is_some() {
        if let Some(Some(state)) = STATE.try_visit().as_deref_mut() {
            state.progress();
            if state.is_network_drained() {
                return;
            }
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
