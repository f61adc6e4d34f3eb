//! The thread that keeps the engine moving while the program computes.
//!
//! It sleeps until a peer that has waited too long for this rank knocks, so a job whose ranks keep calling
//! MPI pays nothing for it. It never runs user code.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use candor_os::Doorbell;
use candor_transport::shm::SharedMemory;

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
    pub fn start(transport: &SharedMemory) -> io::Result<Self> {
        let shared = Arc::new(Shared { bell: Doorbell::new()?, stop: AtomicBool::new(false) });
        transport.set_service_bell(shared.bell.address());
        let own = shared.clone();
        let thread = candor_os::thread::spawn_without_signals("candor-service", move || {
            while !own.stop.load(Relaxed) {
                own.bell.wait(None);
                // If the program is inside MPI it makes the progress itself; if it leaves, the peer knocks again.
                if let Some(mpi) = STATE.try_visit().and_then(Mpi::new) {
                    serve(mpi);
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

fn serve(mut mpi: Mpi) {
    if !mpi.progress() {
        return;
    }
    let mut last_moved = Instant::now();
    while !STATE.is_wanted() {
        if mpi.progress() {
            last_moved = Instant::now();
        } else if last_moved.elapsed() > STAY {
            // What held this rank up may in turn be a rank that computes.
            return mpi.knock();
        } else if mpi.is_crowded() {
            std::thread::yield_now();
        }
    }
}
