//! Runs every rank of a job in one thread, on real engines over the simulated network.

use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use candor_engine::{Collective, Engine, Outcome, Process, Rank, Started, WORLD, Waiting};
use candor_io::Team;
use candor_settings::Settings;
use candor_transport::sim::{Conditions, Endpoint, Network};

const MOST_TURNS: usize = 1_000_000;

pub struct Member {
    engine: RefCell<Engine<Endpoint>>,
    rank: Rank,
    size: u32,
}

impl Team for Member {
    fn rank(&self) -> Rank {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    async fn run(&self, collective: Collective) -> candor_io::Result<()> {
        let started = self.engine.borrow_mut().start_collective(WORLD, collective, Waiting::Later).unwrap();
        if let Started::Request(request) = started {
            poll_fn(
                |_| if self.engine.borrow().is_settled(request) { Poll::Ready(()) } else { Poll::Pending },
            )
            .await;
            assert_eq!(self.engine.borrow_mut().reap(request).status.outcome, Outcome::Done);
        }
        Ok(())
    }
}

/// Runs `program` on `size` ranks, which take turns in an order that `seed` decides.
pub fn run(size: u32, seed: u64, program: impl AsyncFn(&Member)) {
    let network =
        Network::new(size as usize, Conditions { seed, max_payload: 256, link_packets: 4, max_delay: 3 });
    let member = |rank| {
        let engine = Engine::new(network.endpoint(rank), Process { job: 1, rank }, size, Settings::default());
        Member { engine: RefCell::new(engine), rank, size }
    };
    let members: Vec<_> = (0..size).map(member).collect();
    let mut running: Vec<_> = members.iter().map(|member| Box::pin(program(member))).collect();
    let mut rng = fastrand::Rng::with_seed(seed);
    for _ in 0..MOST_TURNS {
        if running.is_empty() {
            return;
        }
        members[rng.usize(..members.len())].engine.borrow_mut().progress();
        let turn = rng.usize(..running.len());
        if running[turn].as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            drop(running.swap_remove(turn));
        }
    }
    panic!("seed {seed}: the job hangs");
}
