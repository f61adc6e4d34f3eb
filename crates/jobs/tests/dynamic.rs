//! Jobs that spawn others, and jobs that connect.

use candor_jobs::{Bed, Outcome, Program, Venue};

#[track_caller]
fn assert_prints(outcome: &Outcome, line: &str, times: usize) {
    assert_eq!(
        outcome.stdout.lines().filter(|printed| *printed == line).count(),
        times,
        "`{line}`: {outcome}"
    );
}

#[test]
fn spawned_jobs_talk_to_their_parents_and_to_each_other() {
    let Some(program) = Program::compile("spawn.c") else { return };
    [1, 3].into_iter().for_each(|ranks| program.on(ranks).passes());
}

#[test]
fn a_spawned_job_has_the_universe_of_its_parent() {
    let (Some(bed), Some(program)) = (Bed::hosts(1), Program::compile("universe.c")) else { return };
    assert_prints(&bed.run("mpiexec -usize 9 -n 1 $1", &[&program]), "the universe has 9", 2);
}

#[test]
fn connected_jobs_end_together() {
    let Some(program) = Program::compile("spawn.c") else { return };
    let outcome = program.on(2).arguments("crash").fails();
    assert!(outcome.stderr.contains("SIGKILL"), "{outcome}");
    let outcome = program.on(2).arguments("orphan").fails();
    assert!(outcome.stderr.contains("MPI_Abort"), "{outcome}");
}

#[test]
fn a_disconnected_job_runs_to_its_end_and_its_failure_counts() {
    let Some(program) = Program::compile("spawn.c") else { return };
    let outcome = program.on(2).arguments("late-failure").fails();
    assert_prints(&outcome, "the child outlived its parent's MPI", 3);
    assert_prints(&outcome, "rank 0 passed", 1);
}

#[test]
fn groups_of_one_job_connect() {
    let Some(program) = Program::compile("ports.c") else { return };
    [2, 5].into_iter().for_each(|ranks| program.on(ranks).settings("CANDOR_NAME_FOLDER=names").passes());
}

#[test]
fn a_singleton_spawns_and_children_take_the_next_slots() {
    let Some((program, bed)) = Program::compile("spawn.c").zip(Bed::hosts(3)) else { return };
    let outcome = bed.run("$1 && mpiexec -hosts node1:3,node2,node3 -n 2 $1 host && echo done", &[&program]);
    assert_prints(&outcome, "rank 0 passed", 2);
    for line in ["child 0 is on node1", "child 1 is on node2", "child 2 is on node3", "done"] {
        assert_prints(&outcome, line, 1);
    }
}

#[test]
fn a_singleton_that_aborts_takes_its_children_along() {
    let Some((program, bed)) = Program::compile("spawn.c").zip(Bed::hosts(1)) else { return };
    // The pipe stays open for as long as any of them lives.
    assert_prints(&bed.run("$1 orphan | cat; echo \"status $PIPESTATUS\"", &[&program]), "status 5", 1);
}

#[test]
fn jobs_on_different_hosts_connect() {
    let Some((program, bed)) = Program::compile("ports.c").zip(Bed::hosts(3)) else { return };
    let script = "export CANDOR_NAME_FOLDER=$PWD/names CANDOR_NAME_SCOPE=test
        mpiexec -hosts node1,node2 -n 2 $1 server &
        mpiexec -hosts node2,node3 -n 3 $1 client && wait $! && echo done";
    assert_prints(&bed.run(script, &[&program]), "done", 1);
}

#[test]
fn programs_that_a_wrapper_runs_are_different_clients() {
    let Some(program) = Program::compile("ports.c") else { return };
    let script = r#"export CANDOR_NAME_FOLDER=$PWD/names CANDOR_NAME_SCOPE=test
        mpiexec -n 1 "$program" server visit &
        mpiexec -n 1 sh -c '"$0" client visit && "$0" client visit' "$program"; wait"#;
    assert_prints(&Venue::Here.run(script, &program), "rank 0 passed", 3);
}
