//! The thread that keeps the engine moving while the program computes.
//!
//! It sleeps until a peer that has waited too long for this rank knocks, or until the network has work that the
//! program is not there to do. It never runs user code.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use candor_os::Doorbell;
use candor_transport::Fabric;
use candor_transport::tcp::Call;

use super::{Mpi, STATE};

/// How long it stays with nothing happening, which covers a peer's waking up to answer.
const STAY: Duration = Duration::from_micros(200);

/// The running thread. Dropping this stops it.
pub(super) struct Service {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    bell: Doorbell,
    stop: AtomicBool,
}

impl Service {
    pub fn start(fabric: &Fabric) -> io::Result<Self> {
        let shared = Arc::new(Shared { bell: Doorbell::new()?, stop: AtomicBool::new(false) });
        fabric.memory().set_service_bell(shared.bell.address());
        let (own, mut lookout, is_crowded) = (shared.clone(), fabric.lookout(), fabric.memory().crowding());
        let thread = candor_os::thread::spawn_without_signals("candor-service", move || {
            while !own.stop.load(Relaxed) {
                let call = lookout.wait(&own.bell);
                // If the program is inside MPI it makes the progress itself; if it leaves, the peer knocks again.
                match STATE.try_visit().and_then(Mpi::new) {
                    Some(mut mpi) => {
                        serve(&mut mpi, call);
                        lookout.note_visit(STATE.is_wanted());
                    }
                    None => lookout.note_refusal(is_crowded()),
                }
            }
        })?;
        Ok(Self { shared, thread: Some(thread) })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
        while !self.shared.bell.ring(self.shared.bell.address())
            && !self.thread.as_ref().is_some_and(JoinHandle::is_finished)
        {
            std::thread::yield_now();
        }
        if let Some(thread) = self.thread.take() {
            thread.join().expect("a panic ends the process");
        }
    }
}

fn serve(mpi: &mut Mpi, call: Call) {
    if !mpi.progress() {
        return;
    }
    // A thread that sleeps in a wait did not see this, and may be waiting for no request: for a link to drain, say.
    mpi.engine.note_event();
    let mut last_moved = Instant::now();
    while !STATE.is_wanted() {
        if mpi.progress() {
            last_moved = Instant::now();
        } else if call == Call::Network || last_moved.elapsed() > STAY {
            // What held this rank up may in turn be a rank that computes.
            return mpi.knock();
        } else if mpi.is_crowded() {
            std::thread::yield_now();
        }
    }
}
