//! Where the ranks are and where their time went, when a user or a signal asks.

use super::*;

#[test]
fn under_srun_a_signal_to_a_rank_shows_where_all_are() {
    let venues = Venue::all().into_iter().filter(|venue| matches!(venue, Venue::Slurm(_))).collect();
    let phrases =
        ["rank 0 received SIGTERM; this is where the ranks are", "ranks 1-3", "MPI_Recv(source=0, tag=0"];
    everywhere(venues, "launch terminated")
        .iter()
        .for_each(|outcome| says(outcome, &outcome.stderr, &phrases));
}

#[test]
fn a_summary_has_the_calls_their_bytes_and_the_rank_most_waited_for() {
    let phrases =
        ["candor: summary: 4 ranks ran for", "MPI_Recv 3 ", "% 12 MPI_", "most waited for: rank 2 ("];
    check("late_sender", "CANDOR_SUMMARY=1", ENDS_WELL, &phrases);
    for outcome in everywhere(vec![Venue::Here], "mpiexec --summary -n 4 \"$program\" late_sender") {
        says(&outcome, &outcome.stderr, &phrases);
    }
}

#[test]
fn status_shows_a_running_job_in_every_form() {
    let script = r#"status $job --stacks; status --json $job; status --dot $job; touch go; wait $!"#;
    for outcome in everywhere(Venue::all(), &[WAITING_JOB, script].concat()) {
        assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome}");
        let text = [
            "(4 ranks on",
            "outside MPI",
            "MPI_Recv(source=0, tag=0, MPI_COMM_WORLD) accidents.c:",
            "at main (",
        ];
        let json = [r#""call": "MPI_Recv""#, r#""state": "computing""#, r#""waits_for": [ 0 ]"#];
        says(&outcome, &outcome.stdout, &[&text[..], &json, &["digraph", "3 -> 0;"]].concat());
    }
}

#[test]
fn the_stack_of_a_computing_rank_is_shown_and_a_look_never_harms_it() {
    for (case, phrase) in
        [("compute_until_told", "at compute_until_told ("), ("spin_until_told", "outside MPI")]
    {
        let script =
            format!("case={case}{WAITING_JOB} status $job --stacks; status $job --stacks; touch go; wait $!");
        for outcome in everywhere(vec![Venue::Here], &script) {
            assert!(outcome.status.success(), "{outcome}");
            says(&outcome, &outcome.stdout, &[phrase]);
        }
    }
}

#[test]
fn only_the_owner_sees_a_job() {
    let Some(bed) = Bed::hosts(2) else { return };
    let script = r#"cp "$(command -v candor)" /tmp/candor
        setpriv --reuid nobody /tmp/candor status --stacks; touch go; wait $!"#;
    for outcome in everywhere(vec![Venue::Hosts(bed)], &[WAITING_JOB, script].concat()) {
        assert_eq!(outcome.stdout, "You have no job running on this host.\n", "{outcome}");
    }
}

#[test]
fn an_interrupt_or_the_time_limit_shows_where_the_ranks_are() {
    let venues = || Venue::all().into_iter().filter(|venue| !matches!(venue, Venue::Slurm(_))).collect();
    for outcome in everywhere(venues(), &[WAITING_JOB, "kill -INT -$!; wait $!"].concat()) {
        says(
            &outcome,
            &outcome.stderr,
            &["the job received signal 2 (SIGINT); this is where", "MPI_Recv(source=0"],
        );
    }
    for outcome in everywhere(venues(), "MPIEXEC_TIMEOUT=5 launch until_told") {
        says(
            &outcome,
            &outcome.stderr,
            &["the job's time is up; this is where", "MPI_Recv(source=0", "timed out"],
        );
    }
}

#[test]
fn a_scheduler_that_signals_every_process_gets_the_picture() {
    // The shell around mpiexec is spared, since it would end the wait before the report is out.
    let signal =
        "kill -TERM $(for pid in $all; do grep -qx bash /proc/$pid/comm || echo $pid; done | tac); wait $!";
    // A rank leaves the signal alone at first. Its bit in the mask of those that are caught is 0x4000.
    let until_caught = r"for pid in $all; do
        while grep -qx accidents /proc/$pid/comm && ! grep -q '^SigCgt:.*[4-7c-f]...$' /proc/$pid/status; do sleep 0.1; done
    done;";
    let script = [IN_GRID_ENGINE, WAITING_JOB, ALL_PROCESSES, until_caught, signal].concat();
    for outcome in everywhere(vec![Venue::Here], &script) {
        assert_eq!(outcome.status.code(), Some(128 + 15), "{outcome}");
        says(&outcome, &outcome.stderr, &["this is where the ranks are", "ranks 1-3", "MPI_Recv(source=0"]);
    }
}
