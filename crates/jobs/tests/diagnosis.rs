//! What is said of hangs and crashes, on one host, across hosts and under `srun`.

use candor_jobs::{Bed, Outcome, Program, Venue, file};

/// Whether a job is to succeed.
const ENDS_WELL: bool = true;
const FAILS: bool = false;

/// Runs a case of `accidents.c` in every venue, and checks its status and that its errors have each phrase.
#[track_caller]
fn check(case: &str, settings: &str, ends_well: bool, phrases: &[&str]) -> Vec<Outcome> {
    let script = format!("{settings} launch {case} 2>errors; status=$?; cat errors >&2; exit $status");
    let outcomes = everywhere(Venue::all(), &script);
    for outcome in &outcomes {
        assert_eq!(outcome.status.success(), ends_well, "{outcome}");
        says(outcome, &outcome.stderr, phrases);
    }
    outcomes
}

fn everywhere(venues: Vec<Venue>, script: &str) -> Vec<Outcome> {
    let Some(program) = Program::compile("accidents.c") else { return Vec::new() };
    std::thread::scope(|scope| {
        let runs: Vec<_> = venues.iter().map(|venue| scope.spawn(|| venue.run(script, &program))).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    })
}

/// The columns of a report are as wide as their text, so runs of spaces count as one.
#[track_caller]
fn says(outcome: &Outcome, text: &str, phrases: &[&str]) {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "nothing says `{phrase}`: {outcome}"));
}

/// The place of the line of `accidents.c` that ends with this comment.
fn marked(comment: &str) -> String {
    let source = std::fs::read_to_string(file("programs/accidents.c")).unwrap();
    format!(
        "accidents.c:{}",
        1 + source.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap()
    )
}

#[track_caller]
fn deadlock(case: &str, phrases: &[&str]) -> Vec<Outcome> {
    let headline = "candor: deadlock: all 4 ranks are waiting and no message is in flight";
    let outcomes = check(case, "", FAILS, &[&[headline], phrases].concat());
    outcomes.iter().for_each(|outcome| assert_eq!(outcome.stderr.matches("candor:").count(), 1, "{outcome}"));
    outcomes
}

#[track_caller]
fn stall(case: &str, phrases: &[&str]) {
    for outcome in check(case, "CANDOR_STALL_REPORT=1", ENDS_WELL, phrases) {
        assert_eq!(outcome.stderr.matches("candor: stall: no rank has computed").count(), 1, "{outcome}");
    }
}

#[track_caller]
fn healthy(case: &str) -> Vec<Outcome> {
    let outcomes = check(case, "CANDOR_STALL_REPORT=1", ENDS_WELL, &[]);
    outcomes.iter().for_each(|outcome| assert_eq!(outcome.stderr, "", "{outcome}"));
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
fn a_session_that_starts_long_after_finalize_is_waited_for() {
    for outcome in everywhere(vec![Venue::Here], "launch late_session") {
        assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome}");
    }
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

#[test]
fn a_crash_is_reported_with_its_line_and_keeps_its_signal() {
    let line = format!("at null_pointer ({})", marked("null"));
    let phrases =
        ["candor: rank 3 (", "crashed with SIGSEGV", "0x8 comes of a null pointer", &line, "at main ("];
    for (venue, outcome) in check("null_pointer", "", FAILS, &phrases).iter().enumerate() {
        says(outcome, &outcome.stdout, &["rank 3 got this far"]);
        assert!(venue > 0 || outcome.status.code() == Some(128 + 11), "{outcome}");
    }
}

#[test]
fn a_fault_in_a_buffer_names_the_call_and_the_buffer() {
    let line = format!("at MPI_Send at short_buffer ({})", marked("short"));
    let phrases = [
        "(segmentation fault) in MPI_Send",
        "8192 bytes by its count and datatype): the buffer is shorter",
        &line,
    ];
    check("short_buffer", "", FAILS, &phrases);
}

#[test]
fn crashes_that_ruin_the_stack_or_the_heap_are_reported() {
    check("recursion", "ulimit -s 2048;", FAILS, &["its stack has overflowed", "at recursion (accidents.c:"]);
    check("null_function", "", FAILS, &["crashed with SIGSEGV", "0x0 comes of a null pointer"]);
    check("double_free", "", FAILS, &["crashed with SIGABRT", "at double_free (accidents.c:"]);
}

#[test]
fn the_programs_own_handler_is_left_alone() {
    for outcome in check("handled_fault", "", FAILS, &["without calling MPI_Finalize"]) {
        assert!(outcome.stdout.contains("own handler") && !outcome.stderr.contains("crashed"), "{outcome}");
    }
    healthy("chained_handler");
}

#[test]
fn a_rank_that_is_killed_ends_the_job_and_is_its_only_cause() {
    for outcome in check("killed", "", FAILS, &["candor: rank 3 ", "killed"]) {
        assert_eq!(outcome.stderr.matches("candor:").count(), 1, "{outcome}");
    }
}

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
fn a_summary_has_the_calls_their_bytes_and_the_rank_most_waited_for() {
    let phrases =
        ["candor: summary: 4 ranks ran for", "MPI_Recv 3 ", "% 12 MPI_", "most waited for: rank 2 ("];
    check("late_sender", "CANDOR_SUMMARY=1", ENDS_WELL, &phrases);
    for outcome in everywhere(vec![Venue::Here], "mpiexec --summary -n 4 \"$program\" late_sender") {
        says(&outcome, &outcome.stderr, &phrases);
    }
}

/// Starts a job in which ranks 1 to 3 wait for rank 0, and goes on once `candor status` shows that.
const WAITING_JOB: &str = r#"
    trap 'cat errors >&2' EXIT
    set -m; launch ${case-until_told} $$ 2>errors & set +m
    status() { if [[ ${SLURM_CONF-} ]]; then bed-on node1 candor status "$@"; else candor status "$@"; fi; }
    until job=$(status | sed -n "s/^job \([0-9a-f]*\): .*_told $$ .*/\1/p") && [[ $job ]] &&
        status "$job" | grep -q 'ranks 1-3 .* for '; do sleep 0.2; done
"#;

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

/// Sets `$all` to every process of that job.
const ALL_PROCESSES: &str = r"tree() { echo $1; for child in $(cat /proc/$1/task/*/children); do tree $child; done; }
    all=$(tree $!);";

#[test]
fn a_scheduler_that_signals_every_process_gets_the_picture() {
    // The shell around mpiexec is spared, since it would end the wait before the report is out.
    let signal =
        "kill -TERM $(for pid in $all; do grep -qx bash /proc/$pid/comm || echo $pid; done | tac); wait $!";
    let script = ["export PBS_JOBID=7", WAITING_JOB, ALL_PROCESSES, signal].concat();
    for outcome in everywhere(vec![Venue::Here], &script) {
        assert_eq!(outcome.status.code(), Some(128 + 15), "{outcome}");
        says(&outcome, &outcome.stderr, &["this is where the ranks are", "ranks 1-3", "MPI_Recv(source=0"]);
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
