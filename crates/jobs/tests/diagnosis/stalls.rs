//! Jobs that stand still or are slow, and must not be ended for it.

use super::*;

#[track_caller]
fn stall(case: &str, phrases: &[&str]) {
    for outcome in check(case, "CANDOR_STALL_REPORT=1", ENDS_WELL, phrases) {
        assert_eq!(outcome.stderr.matches("candor: stall: no rank has computed").count(), 1, "{outcome}");
    }
}

#[test]
fn a_session_that_starts_long_after_finalize_is_waited_for() {
    for outcome in everywhere(vec![Venue::Here], "launch late_session") {
        assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome}");
    }
}

#[test]
fn under_srun_ranks_say_that_the_start_is_slow() {
    let venues = Venue::all().into_iter().filter(|venue| matches!(venue, Venue::Slurm(_))).collect();
    let script = r#"CANDOR_START_REPORT=1 srun --quiet --mpi=pmi2 -N 2 --ntasks-per-node=2 sh -c '
        until [ $PMI_RANK = 2 ] || [ -s errors ]; do sleep 0.1; done; exec $0 long_message' "$program" 2>errors"#;
    for outcome in everywhere(venues, &format!("{script}; status=$?; cat errors; exit $status")) {
        assert!(outcome.status.success(), "{outcome}");
        let report = "start-up is not over after 1 s; still waiting: rank 2 (node2) is in MPI_Init";
        says(&outcome, &outcome.stdout, &[report, "some of the 4 ranks have not reached"]);
    }
}

#[test]
fn a_job_on_a_slow_link_is_not_ended() {
    let venues = Venue::all().into_iter().filter(|venue| !matches!(venue, Venue::Here)).collect();
    let script = "/usr/sbin/tc qdisc add dev to2 root tbf rate 1mbit burst 4k latency 5s &&
        CANDOR_STALL_REPORT=1 launch long_message && ((SECONDS >= 3))";
    everywhere(venues, script).iter().for_each(|outcome| assert!(outcome.status.success(), "{outcome}"));
}

#[test]
fn loops_of_tests_are_reported_with_both_ends_of_each_message() {
    let ends = "dest=1, tag=2, MPI_COMM_WORLD) is announced and not accepted; at the other end, it has arrived and matches no receive";
    stall("polling", &["since a loop of tests may give up", "MPI_Test in a loop", ends]);
    stall("tight_probing", &["MPI_Iprobe(source=1, tag=6, MPI_COMM_WORLD) in a loop"]);
}

#[test]
fn a_job_with_a_thread_that_sends_late_is_not_ended() {
    stall("late_thread", &["since another thread may call MPI"]);
}

#[test]
fn a_stopped_rank_is_named_and_not_ended() {
    stall("stopped_rank", &["rank 0 does not answer: it is stopped, held in a debugger or cut off"]);
}

#[test]
fn a_cycle_is_reported_while_other_ranks_work() {
    check(
        "knot",
        "CANDOR_STALL_REPORT=1",
        FAILS,
        &["stall: ranks 0,3 wait only for each other", "0 -> 3 -> 0"],
    );
}

#[test]
fn a_very_long_wait_says_where_the_awaited_rank_is() {
    check(
        "computing_rank",
        "CANDOR_WAIT_REPORT=1",
        ENDS_WELL,
        &["for rank 0; the job goes on", "outside MPI accidents.c:"],
    );
}

#[test]
fn nothing_is_said_of_ranks_that_sleep_compute_fork_or_work_on() {
    healthy("slow_ranks");
    healthy("dying_children");
    healthy("work_after_finalize").iter().for_each(|outcome| says(outcome, &outcome.stdout, &["worked on"]));
}

#[test]
fn a_rank_that_is_held_in_a_debugger_is_named_and_not_ended() {
    // The bed is where the tests may count on the right to trace, and on gdb.
    let Some(bed) = Bed::hosts(2) else { return };
    let script = r#"pid=$(status --json $job | sed -n 's/.*"pid": \([0-9]*\).*/\1/p' | head -1)
        gdb -batch -nx -readnever -p $pid -ex 'shell until grep -q stall errors; do sleep 0.2; done'; touch go; wait $!"#;
    for outcome in
        everywhere(vec![Venue::Hosts(bed)], &["export CANDOR_STALL_REPORT=1", WAITING_JOB, script].concat())
    {
        assert!(outcome.status.success(), "{outcome}");
        says(&outcome, &outcome.stderr, &["rank 0 does not answer: it is stopped, held in a debugger"]);
    }
}

#[test]
fn a_cut_link_is_reported_with_both_hosts_and_the_job_outlives_it() {
    let script = "bed-cut node2; touch go; until grep -q 'the link' errors; do sleep 0.2; done; bed-heal node2; wait $!";
    let venues = Venue::all().into_iter().filter(|venue| !matches!(venue, Venue::Here)).collect();
    let settings = "export CANDOR_STALL_REPORT=5 case=barrier_when_told";
    for outcome in everywhere(venues, &[settings, WAITING_JOB, script].concat()) {
        assert!(outcome.status.success(), "{outcome}");
        says(
            &outcome,
            &outcome.stderr,
            &["ranks 2-3 do not answer", "the link from rank 0 (node1)", "node2"],
        );
    }
}

#[test]
fn a_job_that_is_suspended_and_resumed_hears_nothing() {
    let script = "kill -STOP $all; sleep 6; kill -CONT $all; sleep 1; touch go; wait -f $!";
    for outcome in everywhere(
        vec![Venue::Here],
        &["export CANDOR_STALL_REPORT=2", WAITING_JOB, ALL_PROCESSES, script].concat(),
    ) {
        assert!(outcome.status.success() && !outcome.stderr.contains("candor:"), "{outcome}");
    }
}
