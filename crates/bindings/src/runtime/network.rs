//! Starts and ends the network, and lets the processes of other jobs onto it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use candor_transport::Peer;
use candor_transport::shm::fingerprint;
use candor_transport::tcp::{Card, Identity, Name, Reach, Secret, Tcp};

use super::job::{self, Job};
use super::session::cannot;
use super::{STATE, State, enter};
use crate::{Class, Error, Result, ensure};

/// The key under which each rank publishes the fingerprint of its settings, and its card.
const CARD: &str = "tcp";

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
        let card = self.listen(
            if hosts == 1 { Reach::Loopback } else { Reach::Network },
            "the job is on several hosts",
        )?;
        job::put(CARD, &[&fingerprint(self.engine.settings()).to_le_bytes()[..], &card.encode()].concat())?;
        job::fence()
    }

    fn listen(&mut self, reach: Reach, why: &str) -> Result<Card> {
        let settings = self.engine.settings().clone();
        ensure!(settings.transports.tcp, Other, "{why}, but CANDOR_TRANSPORT leaves out tcp");
        let fabric = self.engine.transport_mut();
        if fabric.network().is_none() {
            let own = fingerprint(&settings);
            Tcp::new(identity()?, Box::new(move |rank| find_card(rank, own)), &settings)
                .and_then(|network| fabric.attach(network))
                .map_err(cannot("start the network"))?;
            HAS_STARTED.store(true, Relaxed);
        }
        let network = fabric.network_mut().expect("it was just started");
        network.listen(reach, &settings).map_err(|error| {
            Error::new(
                Class::Other,
                format_args!("cannot listen on {}: {error}", candor_os::net::host_name()),
            )
        })
    }

    /// What a process of another job needs for [`State::add_peer`]. It holds this job's secret.
    pub fn card(&mut self) -> Result<Vec<u8>> {
        let card = self.listen(Reach::Network, "other jobs are reached over TCP")?;
        Ok([&secret()?[..], &card.encode()].concat())
    }

    /// Makes the process of another job that gave out `card` the peer of this number, unless it already is.
    pub fn add_peer(&mut self, peer: Peer, card: &[u8]) -> Result<()> {
        let decoded =
            card.split_first_chunk().and_then(|(secret, card)| Some((*secret, Card::decode(card)?)));
        let (secret, card) =
            decoded.ok_or_else(|| Error::new(Class::Other, "a peer's address is garbled"))?;
        self.listen(Reach::Network, "other jobs are reached over TCP")?;
        self.engine.transport_mut().add_peer(peer, card, secret);
        Ok(())
    }

    /// From now on it is no failure if `peer`, of another job, ends. It can be added again.
    pub fn forget_peer(&mut self, peer: Peer) {
        if let Some(network) = self.engine.transport_mut().network_mut() {
            network.forget_peer(peer);
        }
    }

    /// Whether the kernel has all that was sent to the network.
    pub fn is_network_drained(&mut self) -> bool {
        // A poll would send the batches too, but not count that as a reason to ask again.
        self.engine.transport_mut().flush();
        self.engine.transport().network().is_none_or(Tcp::is_drained)
    }
}

fn secret() -> Result<Secret> {
    Ok(*job::secret()?.first_chunk().expect("the job's secret is longer"))
}

fn identity() -> Result<Identity> {
    let job = job::join()?;
    let name = Name { job: job.identity, rank: job.rank };
    Ok(Identity { name, size: job.size, host: candor_os::net::host_name(), secret: secret()? })
}

fn find_card(rank: Peer, own_fingerprint: u64) -> std::result::Result<Card, String> {
    let bytes = job::get(rank, CARD).map_err(|error| format!("its address is not known: {error:?}"))?;
    let card = bytes.strip_prefix(&own_fingerprint.to_le_bytes()).and_then(Card::decode);
    card.ok_or_else(|| "the two have different CANDOR_* settings or versions of Candor".to_owned())
}

/// Waits until the kernel has all that this process has sent.
pub(crate) fn drain() -> Result<()> {
    enter()?.wait(|state| state.is_network_drained().then_some(())).map(drop)
}

/// Says goodbye to every peer, and waits until nothing can be lost by exiting.
pub(super) fn leave() -> Result<()> {
    let mut mpi = enter()?;
    mpi.engine.transport_mut().network_mut().map(Tcp::leave);
    mpi.wait(|state| state.engine.transport().network().is_none_or(Tcp::has_left).then_some(())).map(drop)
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
