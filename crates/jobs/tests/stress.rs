//! Every kind of operation at once, with threads, tiny queues and disturbances. `rdma.rs` does the same over verbs.

use candor_jobs::{Program, stress_seeds};

const SHORT_RUN: usize = 4;
const STEPS: usize = 1000;

const TINY: &str =
    "CANDOR_EAGER_LIMIT=100 CANDOR_UNEXPECTED_LIMIT=4k CANDOR_FRAGMENT_SIZE=1k CANDOR_RING_PACKETS=4
    CANDOR_RING_SIZE=4k CANDOR_PRIVATE_RINGS=1 CANDOR_SLOTS=2 CANDOR_SLOT_SIZE=2k CANDOR_SLOT_AFTER=1
    CANDOR_WINDOW_BACKLOG=1 CANDOR_TCP_BATCH=100";

/// Ranks that take turns on CPUs get no private rings, so some jobs are told that they do not.
const DEDICATED: &str = "CANDOR_CPUS=dedicated CANDOR_SLEEP_AFTER=0";

fn stress(transport: &str) {
    let Some(program) = Program::compile("stress.c") else { return };
    for seed in stress_seeds(SHORT_RUN) {
        let (ranks, threads, queues) = (2 + seed % 5, 1 + seed % 3, ["", TINY][seed % 2]);
        let job =
            program.on(ranks).settings(transport).settings(queues).settings(["", DEDICATED][seed / 2 % 2]);
        job.arguments(&format!("{seed} {STEPS} {threads}")).passes();
    }
}

#[test]
fn stress_over_shared_memory() {
    stress("CANDOR_TRANSPORT=shm");
}

#[test]
fn stress_over_tcp() {
    stress("CANDOR_TRANSPORT=tcp");
}
