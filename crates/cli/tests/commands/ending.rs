//! Failures, signals and what is left afterwards.

use crate::shell::run;

#[test]
fn the_first_failure_gives_the_status() {
    run("ranks 3 'mpi_init; on_rank 1 && exit 7; trap \"exit 9\" TERM; sleep 1000 & wait'")
        .fails(7, "rank 1 exited with status 7 without calling MPI_Finalize");
    run("ranks 3 'mpi_init; on_rank 2 && kill -KILL $$; exec sleep 1000'")
        .fails(137, "rank 2 was killed by signal 9 (SIGKILL)");
}

#[test]
fn the_status_is_right_a_thousand_times() {
    run(r#"for run in {0..999}; do
               mpiexec -n 2 sh -c "exit \$((PMI_RANK == $run % 2 ? $run % 200 : 0))" 2>/dev/null; echo $(($? - run % 200))
           done | uniq -c"#)
    .prints("   1000 0\n");
}

#[test]
fn deaths_that_are_seen_together_keep_their_order() {
    run(r#"ranks 2 'mpi_init; echo $$ >pid$PMI_RANK; echo $PPID >agent; await test -e go$PMI_RANK; exit $((5 + PMI_RANK))' &
           await test -s pid0 -a -s pid1 -a -s agent; agent=$(cat agent); echo $agent >stopped
           kill -STOP $agent; await all_in_state T stopped
           for rank in 1 0; do touch go$rank; await all_in_state Z pid$rank; done
           kill -CONT $agent; wait $!"#)
    .fails(6, "rank 1 exited with status 6 without calling MPI_Finalize");
}

#[test]
fn a_rank_that_ignores_sigterm_is_killed() {
    run("ranks 2 'trap \"\" TERM; mpi_init; on_rank 0 && exit; exec sleep 1000'")
        .fails(1, "rank 0 exited with status 0 without calling MPI_Finalize");
}

#[test]
fn ranks_that_all_skip_finalize_get_a_warning() {
    run("ranks 3 'mpi_init; on_rank 1 || sleep 1'").is(
        0,
        "",
        "candor: warning: rank 1 exited without calling MPI_Finalize\n",
    );
}

#[test]
fn a_rank_that_never_joins_is_no_hang() {
    for script in ["on_rank 1 && exec sleep 0.3; mpi_init", "on_rank 1 && exit; sleep 0.3; mpi_init"] {
        run(&format!("ranks 3 '{script}' 2>&1 | grep candor; exit ${{PIPESTATUS[0]}}")).is(
            1,
            "candor: rank 1 exited without calling MPI_Init, where other ranks wait for it\n",
            "",
        );
    }
}

#[test]
fn a_failure_after_finalize_lets_the_others_work() {
    run("ranks 2 'mpi_init; on_rank 0 && mpi_finalize && exit 3; sleep 1; mpi_finalize; echo saved'").is(
        3,
        "saved\n",
        "candor: rank 0 exited with status 3 after MPI_Finalize\n",
    );
}

#[test]
fn a_script_may_run_one_program_after_another() {
    run("ranks 2 'for program in a b; do mpi_init && mpi_finalize && echo $program; done' | sort")
        .prints("a\na\nb\nb\n");
}

#[test]
fn abort_gives_its_code() {
    for (code, status) in [(42, 42), (0, 0), (-1, 255), (256, 1)] {
        let abort = format!("echo cmd=abort exitcode={code} >&$PMI_FD; exit 99");
        run(&format!("ranks 2 'mpi_init; on_rank 0 && exec sleep 1000; {abort}'")).is(status, "", "");
    }
}

#[test]
fn nonsense_on_the_pmi_socket_ends_the_job() {
    run("ranks 1 'pmi nonsense'").fails(1, r#"rank 0 sent an unexpected PMI message "cmd=nonsense""#);
}

#[test]
fn signals_reach_every_rank() {
    for signal in ["HUP", "INT", "TERM", "USR1", "USR2"] {
        run(&format!(
            r#"set -m
               mpiexec -n 2 bash -c 'trap "echo caught; exit 0" {signal}; echo >>ready; await read -rt 0.05 <&$PMI_FD' 2>err &
               set +m; await has_lines 2 ready; kill -{signal} $!; wait $!"#
        ))
        .prints("caught\ncaught\n");
    }
}

#[test]
fn a_job_can_be_suspended_and_resumed() {
    run(r#"mpiexec -n 2 bash -c 'echo $$ >>pids; exec sleep 1000' 2>/dev/null &
           await has_lines 2 pids; echo $! >>pids
           kill -TSTP $!; await all_in_state T pids
           kill -CONT $!; await all_in_state S pids
           kill -TERM $!; wait $!"#)
    .is(143, "", "");
}

/// Starts a job in the background, whose ranks each have a child, and an orphan in its own session.
const FAMILY: &str = r#"
    set -m
    mpiexec -n 2 bash -c 'echo $PPID >agent; sleep 1000 & echo $! >>pids
                          ($DETACH sleep 1000 & echo $! >>pids); echo $$ >>pids; await test -e finish' &
    set +m; await has_lines 6 pids"#;

#[test]
fn nothing_outlives_a_job() {
    run(&format!("export DETACH=setsid {FAMILY}; touch finish; wait $! && all_in_state Z pids"))
        .is(0, "", "");
}

#[test]
fn nothing_outlives_a_killed_mpiexec() {
    for target in ["$!", "-$!"] {
        run(&format!(
            "export DETACH=setsid {FAMILY}; disown; kill -KILL -- {target}
             await all_in_state Z pids; await all_in_state Z agent; echo gone"
        ))
        .prints("gone\n");
    }
}

#[test]
fn nothing_outlives_a_killed_agent() {
    run(&format!(
        "{FAMILY}; kill -KILL $(cat agent); wait $!; status=$?; all_in_state Z pids && exit $status"
    ))
    .fails(137, "the launcher's agent was killed by signal 9 (SIGKILL), which ended the job");
}

#[test]
fn nothing_outlives_a_killed_rank() {
    run(&format!(
        "exec 2>/dev/null; export DETACH=setsid {FAMILY}; kill -KILL $(tail -1 pids); touch finish; wait $!; echo $?
         all_in_state Z pids && all_in_state Z agent && ls -A"
    ))
    .prints("137\nagent\nfinish\npids\nprefix\n");
}

#[test]
fn a_filter_on_a_rank_s_output_may_finish() {
    run("ranks 1 'exec > >(sleep 0.1; tr a b); echo a'").prints("b\n");
}

#[test]
fn a_failed_task_ends_the_others_only_if_they_use_mpi() {
    run("ranks 2 'on_rank 1 && exit 7; sleep 1; echo done'").is(
        7,
        "done\n",
        "candor: rank 1 exited with status 7\n",
    );
    run("ranks 2 'on_rank 1 && exit 7; sleep 0.3; pmi init pmi_version=1; exec sleep 1000'")
        .fails(7, "rank 1 exited with status 7");
}
