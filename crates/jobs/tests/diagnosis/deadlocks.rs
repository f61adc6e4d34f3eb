//! Jobs that can never go on, and the mistakes that their reports name.

use super::*;

#[track_caller]
fn deadlock(case: &str, phrases: &[&str]) -> Vec<Outcome> {
    let headline = "candor: deadlock: all 4 ranks are waiting and no message is in flight";
    let outcomes = check(case, "", FAILS, &[&[headline], phrases].concat());
    outcomes.iter().for_each(|outcome| assert_eq!(outcome.stderr.matches("candor:").count(), 1, "{outcome}"));
    outcomes
}

#[test]
fn receives_that_face_each_other_are_a_deadlock_that_loses_no_output() {
    let row = format!("MPI_Recv(source=3, tag=5, MPI_COMM_WORLD) {}", marked("facing"));
    let cause = "each rank waits for a message that the next has not sent: 0 -> 3 -> 0";
    for outcome in deadlock("facing_receives", &[cause, &row, "ranks 1-2", "MPI_Finalize"]) {
        says(
            &outcome,
            &outcome.stdout,
            &["rank 0 got this far", "rank 2 got this far", "rank 3 got this far"],
        );
    }
}

#[test]
fn a_ring_of_long_sends_is_said_to_depend_on_their_size() {
    let cause = "each rank sends before it receives: 0 -> 1 -> 2 -> 3 -> 0 this depends on message size";
    deadlock("ring_of_sends", &[cause, "MPI_Send(1048576 bytes, dest=0, tag=0, MPI_COMM_WORLD)"]);
}

#[test]
fn the_message_that_nearly_matched_is_shown() {
    deadlock("wrong_tag", &["rank 3 asks for tag 8, but the message that it has from rank 0 has tag 7"]);
    let cause =
        "rank 3 receives on MPI_COMM_WORLD, but the message that it has from rank 0 with tag 7 came on rows";
    deadlock("wrong_communicator", &[cause, "MPI_Probe(source=0, tag=7, MPI_COMM_WORLD)"]);
}

#[test]
fn a_rank_that_skips_a_collective_or_finalizes_early_is_named() {
    let row = "MPI_Allreduce(4 bytes, op=MPI_SUM, MPI_COMM_WORLD)";
    deadlock(
        "skipped_collective",
        &["rank 2 is in MPI_Recv, and not in the MPI_Allreduce on MPI_COMM_WORLD", row],
    );
    let cause = "rank 3 sends to rank 0, which has called MPI_Finalize without receiving it";
    deadlock(
        "early_finalize",
        &[cause, "MPI_Waitall", "synchronous send(4 bytes, dest=0, tag=4, MPI_COMM_WORLD)"],
    );
}

#[test]
fn ranks_that_disagree_on_a_collective_are_both_named() {
    check(
        "wrong_root",
        "",
        FAILS,
        &["disagree on the root", "rank 3 calls MPI_Bcast(4 bytes, root=1)", "root=0)"],
    );
}

#[test]
fn a_wait_on_a_window_says_what_it_needs() {
    deadlock("unposted_window", &["MPI_Win_wait, for MPI_Win_complete by rank 3", "MPI_Win_free"]);
}

#[test]
fn a_partition_that_is_never_made_ready_is_named() {
    deadlock("unready_partition", &["send to rank 3 (tag 9) with 1 of 2 partitions not given to MPI_Pready"]);
}

#[test]
fn connected_jobs_are_judged_together() {
    let row = "MPI_Recv(source=1 [of another job], tag=3, communicator";
    let headline = "all 4 ranks are waiting and no message is in flight; the jobs that this one is connected to wait too";
    check("facing_jobs", "", FAILS, &[headline, row, &marked("abroad")]);
    let hint =
        "to rank 0 [of another job], which does not receive it if that rank is sending too, this depends on";
    check("sending_jobs", "", FAILS, &[hint]);
    check(
        "finished_children",
        "",
        FAILS,
        &["every job that this one is connected to has called MPI_Finalize"],
    );
    check(
        "polling_for_children",
        "CANDOR_STALL_REPORT=1",
        ENDS_WELL,
        &["candor: stall: no rank has computed"],
    );
    healthy("jobs_that_take_turns");
}

#[test]
fn each_program_that_a_wrapper_runs_is_diagnosed() {
    let script = r#"mpiexec -n 4 sh -c '"$0" late_sender; "$0" wrong_tag' "$program""#;
    everywhere(vec![Venue::Here], script)
        .iter()
        .for_each(|outcome| says(outcome, &outcome.stderr, &["asks for tag 8"]));
}

#[test]
fn a_program_with_no_launcher_is_diagnosed_too() {
    let script = "\"$program\" lone_receive; echo status $?; \"$program\" null_pointer; echo status $?";
    for outcome in everywhere(vec![Venue::Here], script) {
        says(&outcome, &outcome.stdout, &["status 1 ", "status 139"]);
        let row = "MPI_Recv(source=MPI_ANY_SOURCE, tag=MPI_ANY_TAG, MPI_COMM_WORLD)";
        says(&outcome, &outcome.stderr, &["deadlock: the only rank is waiting", row, &marked("null")]);
    }
}
