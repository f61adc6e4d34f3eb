//! Persistent collectives, those between two groups and across hosts, and ranks that disagree on one.

use candor_jobs::{Bed, Job, Program, peer};

#[test]
fn persistent_collectives() {
    let Some(program) = Program::compile("persistent_collectives.c") else { return };
    [1, 2, 5].into_iter().for_each(|ranks| program.on(ranks).passes());
}

#[test]
fn between_two_groups() {
    let Some(program) = Program::compile("between_groups.c") else { return };
    [2, 7].into_iter().for_each(|ranks| program.on(ranks).passes());
}

#[test]
fn across_hosts() {
    let Some(bed) = Bed::hosts(3) else { return };
    for source in ["collectives.c", "reductions.c", "persistent_collectives.c"] {
        let Some(program) = Program::compile(source) else { return };
        program.on(5).across(&bed).passes();
    }
}

/// Each mistake of `disagreement.c` that ends a job, with the topic and rank 1's side as the report gives them.
const MISTAKES: [(&str, &str, &str); 8] = [
    ("call", "call", "rank 1 calls MPI_Bcast(4 bytes, root=0)"),
    ("dup", "call", "rank 1 calls MPI_Comm_dup"),
    ("operation", "operation", "rank 1 calls MPI_Allreduce(4 bytes, op=MPI_MAX)"),
    ("root", "root", "rank 1 calls MPI_Bcast(4 bytes, root=1)"),
    ("count", "byte count", "rank 1 "),
    ("long-count", "byte count", "rank 1 calls MPI_Allreduce(4194304 bytes, op=MPI_SUM)"),
    ("pair", "byte count", "rank 1 sends 8 bytes, but rank 0 expects 4 in MPI_Gatherv(root=0)"),
    ("tested", "root", "rank 1 calls MPI_Ireduce(4 bytes, op=MPI_SUM, root=0)"),
];

fn each_mistake_is_named<'a>(barriers: u32, job: impl Fn() -> Job<'a>) {
    for (mistake, topic, side) in MISTAKES {
        let outcome = job().arguments(&format!("{mistake} {barriers}")).fails();
        let which = if side.contains("MPI_I") {
            "nonblocking collective 1".into()
        } else {
            format!("collective {}", barriers + 1)
        };
        let story = format!("the ranks of MPI_COMM_WORLD disagree on the {topic} in {which}: ");
        let is_named =
            |line: &str| line.starts_with("candor:") && line.contains(&story) && line.contains(side);
        assert!(outcome.stderr.lines().any(is_named), "no line says `{story}` and `{side}`: {outcome}");
    }
}

#[test]
fn a_disagreement_is_named_through_messages_and_slots() {
    let Some(program) = Program::compile("disagreement.c") else { return };
    [0, 9].into_iter().for_each(|barriers| each_mistake_is_named(barriers, || program.on(3)));
}

#[test]
fn a_disagreement_is_named_across_hosts() {
    let Some((program, bed)) = Program::compile("disagreement.c").zip(Bed::hosts(2)) else { return };
    each_mistake_is_named(9, || program.on(4).across(&bed));
}

#[test]
fn a_disagreement_on_a_window_or_a_file_is_named() {
    let Some(program) = Program::compile("disagreement.c") else { return };
    let outcome = program.on(2).arguments("fence 0").fails();
    assert!(
        outcome.stderr.contains("rank 0 calls MPI_Win_free, but rank 1 calls MPI_Win_fence"),
        "{outcome}"
    );
    // A file's errors are returned, and this program goes on.
    let outcome = program.on(2).arguments("file 0").succeeds();
    for phrase in [
        "warning: the ranks of the file \"data\" disagree",
        "rank 0 calls MPI_File_write_all, but rank 1 calls MPI_File_read_all",
    ] {
        assert!(outcome.stderr.contains(phrase), "{outcome}");
    }
}

#[test]
fn intel_benchmarks_of_nonblocking_collectives() {
    let Some(program) = peer("impi").and_then(|impi| Program::prebuilt(impi.join("bin/IMB-NBC"))) else {
        return;
    };
    let outcome = program.on(3).arguments("-npmin 3 -iter 3 -msglog 14:17").succeeds();
    assert_eq!(outcome.stdout.matches("# Benchmarking I").count(), 13, "{outcome}");
    assert!(outcome.stdout.contains("All processes entering MPI_Finalize"), "{outcome}");
}

#[test]
fn sloppy_code_gets_one_warning_and_correct_code_none() {
    let Some(program) = Program::compile("disagreement.c") else { return };
    for (mistake, warning) in [
        ("roomy", "rank 0 expects 8 in MPI_Scatter"),
        ("skipped", "the last an MPI_Bcast"),
        ("reordered", "MPI_COMM_WORLD disagree on the order"),
    ] {
        let outcome = program.on(3).arguments(&format!("{mistake} 9")).succeeds();
        let is_one_warning = outcome.stderr.lines().count() == 1 && outcome.stderr.contains("warning: ");
        assert!(is_one_warning && outcome.stderr.contains(warning), "{outcome}");
    }
    program.on(3).arguments("same-bytes 0").passes();
    program.on(4).arguments("returned 0").passes();
}
