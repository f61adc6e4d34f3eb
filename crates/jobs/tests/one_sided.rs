//! One-sided communication in real jobs.

use candor_jobs::{Bed, Program, peer};

const PROGRAMS: [&str; 2] = ["one_sided.c", "window_objects.c"];

#[test]
fn on_one_host() {
    for source in PROGRAMS {
        let Some(program) = Program::compile(source) else { return };
        [1, 2, 5].into_iter().for_each(|ranks| program.on(ranks).passes());
    }
}

#[test]
fn over_tcp() {
    for source in PROGRAMS {
        let Some(program) = Program::compile(source) else { return };
        program.on(3).settings("CANDOR_TRANSPORT=tcp").passes();
    }
}

/// Here direct and served accesses meet in one allocated window.
#[test]
fn on_two_hosts() {
    let Some((program, bed)) = Program::compile("one_sided.c").zip(Bed::hosts(2)) else { return };
    program.on(5).across(&bed).passes();
}

#[test]
fn from_many_threads() {
    let Some(program) = Program::compile("window_threads.c") else { return };
    program.on(3).passes();
    program.on(2).settings("CANDOR_TRANSPORT=tcp").passes();
}

#[test]
fn with_low_limits() {
    let Some(program) = Program::compile("one_sided.c") else { return };
    program.on(3).settings("CANDOR_WINDOW_BACKLOG=2 CANDOR_RING_PACKETS=4 CANDOR_RING_SIZE=32K").passes();
}

#[test]
fn osu_benchmarks() {
    let Some(folder) = peer("mvapich").map(|it| it.join("libexec/osu-micro-benchmarks/mpi/one-sided")) else {
        return;
    };
    let windows = ["create", "allocate", "dynamic"].into_iter().cycle();
    let runs = [
        ("put_latency", "flush"),
        ("get_latency", "lock"),
        ("acc_latency", "fence"),
        ("get_acc_latency", "lock_all"),
        ("fop_latency", "flush_local"),
        ("cas_latency", "pscw"),
        ("put_bw", "lock"),
        ("get_bw", "fence"),
        ("put_bibw", "pscw"),
    ];
    for ((name, synchronisation), window) in runs.into_iter().zip(windows) {
        let Some(program) = Program::prebuilt(folder.join(format!("osu_{name}"))) else { return };
        let options = format!("-i 3 -x 1 -w {window} -s {synchronisation}");
        let sizes = if name.starts_with("fop") || name.starts_with("cas") { "" } else { "-m 4:65536" };
        let outcome = program.on(2).arguments(&options).arguments(sizes).succeeds();
        let last = outcome.stdout.lines().last().and_then(|row| row.split_whitespace().next()?.parse().ok());
        assert!(
            last.is_some_and(|size: usize| sizes.is_empty() || size == 65536),
            "rows are missing: {outcome}"
        );
    }
}

#[test]
fn intel_benchmarks() {
    let Some(program) = peer("impi").and_then(|impi| Program::prebuilt(impi.join("bin/IMB-RMA"))) else {
        return;
    };
    let outcome = program.on(3).arguments("-iter 3 -msglog 14:17").succeeds();
    assert!(outcome.stdout.contains("All processes entering MPI_Finalize"), "{outcome}");
}
