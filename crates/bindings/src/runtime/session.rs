//! Starts and stops the engine. Starting is counted, and waits for other ranks only if they must trade addresses.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use candor_engine::Process;
use candor_os::Doorbell;
use candor_os::handover::{self, Latch, Meeting};
use candor_os::limits::explain;
use candor_settings::Settings;
use candor_transport::shm::{Segment, SharedMemory};
use candor_transport::{Fabric, Neighbours};

use super::job::{self, Job};
use super::reminder::Reminder;
use super::service::Service;
use super::wait::Waiting;
use super::{Engine, STATE, State, network, witness};
use crate::error::report;
use crate::{Class, Error, Result, lock};

/// What a rank has yet to take when the shared memory is made: the stacks of its threads, and its heap.
const RANK_BYTES: usize = 6 << 20;

static SESSION: Mutex<Session> =
    Mutex::new(Session { users: 0, service: None, giver: None, resting: None, is_over: false });

struct Session {
    users: usize,
    service: Option<Service>,
    /// The thread that hands the host's memory to the other ranks, if this rank made it.
    giver: Option<(JoinHandle<()>, Latch)>,
    /// The state while nobody uses it. Peers hold places in its rings, so a later start must find it again.
    resting: Option<State>,
    /// Whether the process has said goodbye on the network, which cannot be taken back.
    is_over: bool,
}

pub(super) fn cannot(what: &str) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::new(Class::Other, format_args!("cannot {what}: {}", explain(&error)))
}

/// Starts the engine unless it is running, and counts one more user of it.
pub(crate) fn acquire() -> Result<()> {
    let mut session = lock(&SESSION);
    crate::ensure!(
        !session.is_over,
        Other,
        "it was called after MPI_Finalize closed the network, and no session was open then"
    );
    if session.users == 0 {
        candor_os::streams::fill_closed();
        STATE.favour_this_thread();
        let state = match session.resting.take() {
            Some(state) => state,
            None => session.first_start()?,
        };
        session.service = Some(Service::start(state.engine.transport()).map_err(cannot("start a thread"))?);
        crate::api::tool::attach(STATE.lock().insert(state));
    }
    session.users += 1;
    Ok(())
}

/// Counts one user fewer, and stops the engine after the last.
pub(crate) fn release() {
    let mut session = lock(&SESSION);
    session.users -= 1;
    if session.users == 0 {
        session.service = None;
        session.resting = STATE.lock().take().inspect(crate::api::tool::refresh_gauges);
        candor_datatype::Room::free_spares();
    }
}

/// Waits until every rank of the job has started its engine.
pub(crate) fn meet_job() -> Result<()> {
    job::meet()?;
    if let Some((giver, latch)) = lock(&SESSION).giver.take() {
        // Another launcher's barrier came before the ranks looked for the giver.
        let _reminder = match job::join()?.is_under_candor {
            true => {
                latch.close();
                None
            }
            false => Reminder::of(format!(
                "ranks of this host have not taken its shared memory; perhaps {}",
                handover::ELSEWHERE
            )),
        };
        giver.join().expect("a panic ends the process");
    }
    Ok(())
}

/// Takes the stopped engine off the network, and tells the launcher that this process may exit.
pub(crate) fn leave_job() -> Result<()> {
    let mut session = lock(&SESSION);
    witness::begin_leaving();
    if let Some(state) = session.resting.take_if(|state| state.engine.transport().network().is_some()) {
        *STATE.lock() = Some(state);
        network::leave()?;
        *STATE.lock() = None;
        session.is_over = true;
    }
    witness::finish();
    job::leave()
}

/// Frees the stopped engine as the process ends. Valgrind would count its hash tables as possibly lost.
pub(crate) fn discard() {
    if let Ok(mut session) = SESSION.try_lock() {
        session.is_over |= session.resting.take().is_some();
    }
}

/// Leaves room for the ranks themselves, since glibc would end them with no word of the cause.
fn create_segment(ranks: usize, settings: &Settings) -> io::Result<(Arc<Segment>, OwnedFd)> {
    let made = Segment::create(ranks, settings);
    made.and_then(|made| candor_os::ensure_room(ranks * RANK_BYTES).map(|()| made)).map_err(|error| {
        match error.kind() {
            io::ErrorKind::OutOfMemory => io::Error::other(format!(
                "{}; a lower CANDOR_PRIVATE_RINGS or CANDOR_RING_SIZE needs less",
                explain(&error)
            )),
            _ => error,
        }
    })
}

impl Session {
    fn first_start(&mut self) -> Result<State> {
        let job = job::join()?;
        let settings = super::settings::read(job)?;
        let segment =
            self.share_memory(job, &settings).map_err(cannot("share memory with the other ranks"))?;
        let doorbell = Arc::new(Doorbell::new().map_err(cannot("open a socket"))?);
        let (ranks, host_of) = (job.layout.ranks_on(job.host()).collect(), |rank| job.layout.host_of(rank));
        let neighbours = Neighbours::new(job.rank, ranks, settings.transports.shm, job.size, host_of);
        let memory = SharedMemory::new(segment, neighbours.own_place(), Some(doorbell.clone()), &settings)
            .map_err(cannot("join the job"))?;
        candor_os::cpus::cache_size().into_iter().for_each(candor_datatype::set_cache_size);
        let process = Process { job: job.name as u32, rank: job.rank };
        let fabric = Fabric::new(memory, neighbours, doorbell.clone());
        let mut state = State::new(Engine::new(fabric, process, job.size, settings), Waiting::new(doorbell));
        let arrangement = witness::Arrangement::publish(job, state.engine.settings())?;
        state.connect_job(job)?;
        witness::start(arrangement, state.engine.settings())?;
        Ok(state)
    }

    fn share_memory(&mut self, job: &Job, settings: &Settings) -> io::Result<Arc<Segment>> {
        let ranks = job.layout.count_on(job.host()) as usize;
        if ranks == 1 {
            return Ok(create_segment(ranks, settings)?.0);
        }
        match handover::meet(&job.meeting_place())? {
            Meeting::Given(file) => Segment::open(file, ranks, settings),
            Meeting::First(giver) => {
                let (segment, file) = create_segment(ranks, settings)?;
                let latch = giver.latch();
                let thread = candor_os::thread::spawn_without_signals("candor-giver", move || {
                    if let Err(error) = giver.give(file.as_fd(), ranks - 1) {
                        report(format_args!(
                            "cannot hand shared memory to the other ranks: {}",
                            explain(&error)
                        ));
                        job::abort(1);
                    }
                })?;
                self.giver = Some((thread, latch));
                Ok(segment)
            }
        }
    }
}
