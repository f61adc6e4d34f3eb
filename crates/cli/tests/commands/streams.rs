//! Standard input, output and error.

use crate::shell::run;

#[test]
fn lines_written_in_pieces_stay_whole() {
    run(r#"ranks 4 'for i in {1..500}; do printf a$PMI_RANK; printf b; echo $PMI_RANK; done' |
               sort | uniq -c | tr -d ' '"#)
    .prints("500a0b0\n500a1b1\n500a2b2\n500a3b3\n");
}

#[test]
fn buffered_output_is_neither_cut_nor_lost() {
    run("ranks 4 'seq 100000 >&$((1 + PMI_RANK % 2))' 2>&1 | sort -n | uniq -c | grep -c '^ *4 '")
        .prints("100000\n");
}

#[test]
fn very_long_lines_stay_whole() {
    run(r#"ranks 3 'head -c 5000000 /dev/zero | tr "\0" $PMI_RANK; echo' >out; wc -c <out; tr -s 012 <out | sort"#)
        .prints("15000003\n0\n1\n2\n");
}

#[test]
fn one_rank_s_bytes_pass_unchanged() {
    run("head -c 20000000 /dev/urandom >in; cat in | mpiexec -n 3 cat | cmp - in && echo same")
        .prints("same\n");
}

#[test]
fn the_streams_stay_apart() {
    run("ranks 1 'echo out; echo err >&2'").is(0, "out\n", "err\n");
}

#[test]
fn a_prompt_appears_and_does_not_block_other_ranks() {
    run(r#"touch out
           ranks 2 'if on_rank 0; then printf "n? "; await grep -q other out; echo 5
                    else await grep -q n out; echo other; fi' >out; cat out"#)
    .prints("n? \nother\n5\n");
}

#[test]
fn a_report_follows_the_output_on_its_own_line() {
    run("ranks 1 'printf oops >&2; exit 4'").is(4, "", "oops\ncandor: rank 0 exited with status 4\n");
}

#[test]
fn a_slow_reader_loses_nothing() {
    run("mpiexec -n 3 seq 20000 | { sleep 3; wc -l; }").prints("60000\n");
}

#[test]
fn a_stuck_reader_does_not_keep_the_job_from_ending() {
    run("mkfifo stuck; exec 3<>stuck
         mpiexec bash -c 'head -c 100000 /dev/zero; touch full; exec yes' >stuck 2>err &
         await test -e full; kill -TERM $!; wait $!; echo $?; head -1 err")
    .prints("143\ncandor: rank 0 was killed by signal 15 (SIGTERM), which mpiexec received and passed on\n");
}

#[test]
fn a_reader_that_leaves_ends_the_writers() {
    run("set -o pipefail; mpiexec yes | head -1").is(
        141,
        "y\n",
        "candor: rank 0 was killed by signal 13 (SIGPIPE)\n",
    );
    run("ranks 2 'echo unread' >&-").prints("");
}

#[test]
fn a_full_disk_is_a_failure() {
    run("mpiexec echo lost >/dev/full")
        .fails(1, "cannot write the job's output: No space left on device (os error 28)");
}

#[test]
fn only_rank_0_has_input() {
    run(r#"seq 300000 | ranks 3 'sleep 0.2; echo $PMI_RANK $(wc -l)' | sort"#).prints("0 300000\n1 0\n2 0\n");
}

#[test]
fn a_hundred_megabytes_of_input_are_read_late_or_never() {
    run("head -c 100000000 /dev/zero | ranks 2 'sleep 0.5; wc -c' | sort; head -c 100000000 /dev/zero | mpiexec -n 2 echo ends")
        .prints("0\n100000000\nends\nends\n");
}

#[test]
fn any_stream_may_be_closed() {
    run("ranks 2 'cat; echo out; echo err >&2' <&- 2>&-").prints("out\nout\n");
    run("ranks 2 'mpi_init; seq 100000; seq 100000 >&2; mpi_finalize; exit $((5 * PMI_RANK))' <&- >&- 2>&-")
        .is(5, "", "");
}

#[test]
fn unread_input_is_left_for_the_next_command() {
    run("echo kept | { mpiexec -n 2 true; cat; }; yes | mpiexec true").prints("kept\n");
}

#[test]
fn a_terminal_is_read_only_from_the_foreground() {
    run(r#"cat >session <<'END'
           set -m
           mpiexec bash -c 'touch started; cat >rank; touch done' &
           await test -e typed; sleep 0.3; read -r line; echo "$line" >shell; state $! >>shell
           fg
END
           { await test -e started; echo first; touch typed; await has_lines 2 shell; sleep 0.3
             printf 'second\n\4'; await test -e done; } | script -qec 'bash session' /dev/null >/dev/null
           cat shell rank"#)
    .prints("first\nS\nsecond\n");
}
