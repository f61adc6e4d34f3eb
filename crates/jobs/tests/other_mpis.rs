//! Programs that were built for another MPI run on Candor unchanged.

use candor_jobs::{Outcome, Program, file, peer, skip};

fn built_against(peer: &str) {
    for source in ["environment.c", "requests.c"] {
        let Some(program) = Program::compile_against(peer, source) else { return };
        program.on(3).passes();
    }
}

#[test]
fn built_against_mpich() {
    built_against("mpich");
}

#[test]
fn built_against_mvapich() {
    built_against("mvapich");
}

#[test]
fn built_against_intel_mpi() {
    built_against("impi");
}

/// Validates a few iterations at sizes from 4 bytes to 256 KiB.
const OSU_OPTIONS: &str = "-c -i 3 -x 1 -u 1 -m 4:262144:16";

/// The collectives that also have a neighbourhood form, and the others that carry data.
const EXCHANGES: &str = "allgather allgatherv alltoall alltoallv alltoallw";
const OTHER_COLLECTIVES: &str =
    "allreduce bcast gather gatherv reduce reduce_scatter reduce_scatter_block scatter scatterv";

fn osu(name: &str) -> Option<Program> {
    Program::prebuilt(peer("mvapich")?.join("libexec/osu-micro-benchmarks/mpi").join(name))
}

/// The rows of a benchmark's table, which are the lines that start with a number.
fn rows(outcome: &Outcome) -> Vec<&str> {
    let lines = outcome.stdout.lines().map(str::trim);
    lines.filter(|line| line.starts_with(|first: char| first.is_ascii_digit())).collect()
}

fn validate(name: &str, ranks: &[usize], options: &str) -> Option<()> {
    let program = osu(name)?;
    for &ranks in ranks {
        let job = program.on(ranks).input(&file("inputs/pair.graph"), "pair.graph");
        let outcome = job.arguments(OSU_OPTIONS).arguments(options).succeeds();
        let rows = rows(&outcome);
        assert!(rows.last().is_some_and(|row| row.starts_with("262144 ")), "rows are missing: {outcome}");
        assert!(rows.iter().all(|row| row.ends_with("Pass")), "validation failed: {outcome}");
    }
    Some(())
}

fn validate_collectives(prefix: &str, lists: &[&str], ranks: &[usize], options: &str) -> Option<()> {
    let mut names = lists.iter().flat_map(|list| list.split(' '));
    names.try_for_each(|name| validate(&format!("collective/osu_{prefix}{name}"), ranks, options))
}

#[test]
fn osu_point_to_point() {
    let benchmarks: [(&str, &[usize], &str); _] = [
        ("osu_latency", &[2], ""),
        ("osu_bw", &[2], ""),
        ("osu_bibw", &[2], ""),
        ("osu_latency_mp", &[2], ""),
        // Its receiver doubles the size at each step, whatever step is asked for.
        ("osu_latency_mt", &[2], "-t 2:2 -m 4:262144:2"),
        ("osu_mbw_mr", &[2, 6], ""),
        ("osu_multi_lat", &[2, 6], ""),
        ("persistent/osu_latency_persistent", &[2], ""),
        ("persistent/osu_bw_persistent", &[2], ""),
        ("persistent/osu_bibw_persistent", &[2], ""),
    ];
    benchmarks
        .iter()
        .try_for_each(|(name, ranks, options)| validate(&format!("pt2pt/{name}"), ranks, options));
}

#[test]
fn osu_blocking_collectives() {
    validate_collectives("", &[EXCHANGES, OTHER_COLLECTIVES], &[2, 5], "");
}

#[test]
fn osu_nonblocking_collectives() {
    validate_collectives("i", &[EXCHANGES, OTHER_COLLECTIVES], &[2, 5], "");
}

/// The benchmarks refuse their default ring on two ranks, so those get a graph.
#[test]
fn osu_neighbourhood_collectives() {
    ["neighbor_", "ineighbor_"].iter().try_for_each(|prefix| {
        validate_collectives(prefix, &[EXCHANGES], &[2], "-N graph:pair.graph")?;
        validate_collectives(prefix, &[EXCHANGES], &[5], "")
    });
}

#[test]
fn osu_barriers() {
    for name in ["collective/osu_barrier", "collective/osu_ibarrier"] {
        let Some(program) = osu(name) else { return };
        for ranks in [2, 5] {
            let outcome = program.on(ranks).arguments("-i 50 -x 5").succeeds();
            assert_eq!(rows(&outcome).len(), 1, "{outcome}");
        }
    }
}

#[test]
fn intel_mpi_benchmarks() {
    let Some(program) = peer("impi").and_then(|impi| Program::prebuilt(impi.join("bin/IMB-MPI1"))) else {
        return;
    };
    for ranks in [2, 5] {
        let outcome = program.on(ranks).arguments("-iter 5 -msglog 0:18").succeeds();
        assert!(outcome.stdout.contains("All processes entering MPI_Finalize"), "{outcome}");
    }
}

/// HPL comes in no package, so this runs only if `CANDOR_TEST_HPL` names a built `xhpl`.
#[test]
fn hpl() {
    let Some(path) = std::env::var_os("CANDOR_TEST_HPL") else {
        return skip("CANDOR_TEST_HPL names no xhpl");
    };
    let Some(program) = Program::prebuilt(path.into()) else { return };
    for (input, ranks, solves) in [("inputs/HPL.dat", 2, 24), ("inputs/HPL-4ranks.dat", 4, 36)] {
        let job = program.on(ranks).input(&file(input), "HPL.dat");
        let outcome = job.settings("OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1").succeeds();
        let verdict = format!(" {solves} tests completed and passed residual checks");
        assert!(outcome.stdout.contains(&verdict), "{outcome}");
    }
}
