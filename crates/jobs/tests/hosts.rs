//! The launcher across hosts, over real ssh. Each script runs on the head of a bed.

use candor_jobs::{Bed, Outcome, Program, peer};

/// Shell functions for the scripts. All nodes share the bed's process ids, so the head sees what is left on them.
const PRELUDE: &str = r#"
    export LC_ALL=C HYDRA_HOST_FILE=$BED_HOSTFILE
    await() { until "$@"; do sleep 0.02; done; }
    has_lines() { [ -e "$2" ] && [ "$(wc -l <"$2")" -ge "$1" ]; }
    is_clean() { ! grep -qaE 'candor-[a]gent|^sleep.100[0]|^mpiexe[c]' /proc/[0-9]*/cmdline 2>/dev/null; }
    # Starts a rank on each of three nodes, each with an orphan in a session of its own.
    family() {
        mpiexec -n 3 bash -c '(setsid sleep 1000 &); echo $PPID >agent$PMI_RANK; echo >>up; exec sleep 1000' &
        await has_lines 3 up
    }
"#;

fn run(nodes: usize, script: &str, programs: &[&Program]) -> Option<Outcome> {
    Some(Bed::hosts(nodes)?.run(&format!("{PRELUDE}{script}"), programs))
}

/// Runs a script that prints exactly `expected`, on its two streams together.
#[track_caller]
fn prints(nodes: usize, script: &str, expected: &str) {
    if let Some(outcome) = run(nodes, &format!("exec 2>&1; {script}"), &[]) {
        assert!(outcome.stdout == expected, "it should print\n{expected}\n{outcome}");
    }
}

#[test]
fn ranks_know_their_place_in_a_tree_of_any_width() {
    let script = r#"
        show='echo $(hostname) $PMI_RANK/$PMI_SIZE $MPI_LOCALRANKID/$MPI_LOCALNRANKS $MV2_COMM_WORLD_RANK/$MV2_COMM_WORLD_SIZE \
                   $MV2_COMM_WORLD_LOCAL_RANK/$MV2_COMM_WORLD_LOCAL_SIZE $MV2_NODE_ID/$MV2_NUM_NODES_IN_JOB'
        for width in 1 2 64; do
            CANDOR_TREE_WIDTH=$width mpiexec -hosts node3,head,node1:2,node2 -n 6 sh -c "$show"
        done | sort | uniq -c | tr -s ' '"#;
    let expected = " 3 head 1/6 0/1 1/6 0/1 1/4\n 3 node1 2/6 0/2 2/6 0/2 2/4\n 3 node1 3/6 1/2 3/6 1/2 2/4\n \
                    3 node2 4/6 0/1 4/6 0/1 3/4\n 3 node3 0/6 0/2 0/6 0/2 0/4\n 3 node3 5/6 1/2 5/6 1/2 0/4\n";
    prints(3, script, expected);
}

#[test]
fn words_arrive_exactly_through_a_noisy_login() {
    let script = r#"
        word=$'a b\'"$HOME `id` \\!\n\xff*'; mkdir "$word"; cd "$word"
        cp -r "$(dirname "$(command -v mpiexec)")/.." "../it's \$here!"; PATH="$PWD/../it's \$here!/bin:$PATH"
        echo 'echo Welcome; printf "no newline"; echo careful >&2' >"$BED_DIR/.bashrc"
        show='printf "[%s]" "$1" "$2" "$INHERITED" "$GIVEN" "$(pwd -P)"'
        INHERITED=$word GIVEN=$word sh -c "$show" - "$word" '' >here
        INHERITED=$word mpiexec -genv GIVEN "$word" -n 1 sh -c "$show" - "$word" '' >there
        echo '(until [ -e ~/late ]; do sleep 0.02; done; echo late; rm ~/late) &' >"$BED_DIR/.bashrc"
        cmp here there && mpiexec -n 1 sh -c 'touch $BED_DIR/late; while [ -e $BED_DIR/late ]; do sleep 0.02; done; echo same'"#;
    prints(1, script, "same\n");
}

#[test]
fn inheritance_follows_the_rules() {
    let script = r#"
        echo 'export B=remote' >"$BED_DIR/.bashrc"; export A=local B=local HOSTNAME=head PMIX_RANK=9
        show='echo ${A-} ${B-} ${HOSTNAME-} ${PMIX_RANK-}'
        mpiexec -n 1 sh -c "$show"; mpiexec -genvnone -n 1 sh -c "$show"; mpiexec -genvlist B -n 1 sh -c "$show"
        mpirun_rsh -np 1 node1 sh -c "$show"; mpirun_rsh -np 1 head sh -c 'echo $A'
        mpirun_rsh -export -np 1 node1 sh -c "$show"; mpiexec -hosts head -genvlist A sh -c "$show""#;
    prints(1, script, "local local\nremote\nlocal\nremote\nlocal\nlocal remote\nlocal\n");
}

#[test]
fn streams_cross_the_tree_whole() {
    let script = r#"
        export CANDOR_TREE_WIDTH=1
        head -c 5000000 /dev/urandom >in; mpiexec -n 2 cat <in | cmp - in && echo same
        mpiexec -n 4 seq 100000 | { sleep 1; sort -n; } | uniq -c | grep -c '^ *4 '
        mpiexec -n 2 sh -c 'head -c 2000000 /dev/zero | tr "\0" $PMI_RANK; echo' | tr -s 01 | sort
        mpiexec -n 2 sh -c 'echo out; echo err >&2' 2>err; cat err
        yes | mpiexec -n 2 true
        mpiexec -n 2 yes 2>err | head -1; grep -c SIGPIPE err"#;
    prints(2, script, "same\n100000\n0\n1\nout\nout\nerr\nerr\ny\n1\n");
}

#[test]
fn a_hundred_megabytes_of_input_wait_outside_the_launcher() {
    // Under this limit on their data, no process could keep it for a rank that reads late or never.
    let script = r#"
        ulimit -d 80000; echo 'ulimit -d 80000' >"$BED_DIR/.bashrc"
        head -c 100000000 /dev/zero | mpiexec -n 1 sh -c 'sleep 2; wc -c'
        head -c 100000000 /dev/zero | mpiexec -n 1 sleep 1; echo ${PIPESTATUS[*]}"#;
    prints(1, script, "100000000\n141 0\n");
}

#[test]
fn a_stuck_reader_holds_back_the_ranks_and_not_the_end() {
    let script = r#"
        mkfifo stuck; exec 3<>stuck
        mpiexec -n 2 sh -c 'echo >>up; head -c 20000000 /dev/zero; touch through' >stuck 2>err &
        await has_lines 2 up; sleep 1; kill $!; wait $!; echo $?; grep -c 'passed on' err; ls through; await is_clean"#;
    prints(2, script, "143\n1\nls: cannot access 'through': No such file or directory\n");
}

#[test]
fn output_is_labelled_and_filed() {
    let script = r#"
        mpiexec -n 2 -prepend-pattern '%r@%h/%p%%: ' printf 'a\nb\n' | sort
        mpiexec -n 3 -l -outfile-pattern out.%h -errfile-pattern err sh -c 'echo o; echo e >&2'
        sort out.node1; sort out.node2; sort err"#;
    let expected = "0@node1/0%: a\n0@node1/0%: b\n1@node2/1%: a\n1@node2/1%: b\n\
                    [0] o\n[2] o\n[1] o\n[0] e\n[1] e\n[2] e\n";
    prints(2, script, expected);
}

#[test]
fn a_failure_names_its_host() {
    let script = r#"
        mpiexec -n 2 bash -c '[ $PMI_RANK = 1 ] && exit 7; echo cmd=init pmi_version=1 >&$PMI_FD; exec sleep 1000'; echo $?
        bed-on node1 cp /bin/true /tmp/only; mpiexec -n 2 /tmp/only; echo $?
        MPIEXEC_TIMEOUT=1 mpiexec -hosts head,node2 sleep 1000 2>&1 | grep -c 'timed out after 1 s'; await is_clean"#;
    let expected = "candor: rank 1 (node2) exited with status 7\n7\n\
                    candor: node2: cannot run \"/tmp/only\": no such program\n127\n1\n";
    prints(2, script, expected);
}

#[test]
fn a_host_that_cannot_be_reached_is_named_with_the_reason() {
    let script = r#"
        mpiexec -hosts node1,nowhere sleep 1000 2>&1 | cut -c-58
        fake() { printf '#!/bin/sh\n%s\n' "$1" >fake; chmod +x fake; mpiexec -launcher-exec ./fake -n 1 true; }
        fake 'printf "\0candor agent 0.0.0\n"; exec sleep 1000' 2>&1 | cut -d, -f1
        fake 'echo no such file >&2; exit 127'
        mpiexec -launcher-exec ./absent -n 1 true
        bed-cut node2; CANDOR_START_TIMEOUT=1 mpiexec -hosts node2 true; echo $?; await is_clean"#;
    let expected = "\
candor: cannot start on nowhere: ssh exited with status 25
  > ssh: Could not resolve hostname nowhere: Name or servi
candor: cannot start on node1: it has Candor 0.0.0
candor: cannot start on node1: ./fake exited with status 127
  > no such file
  Candor must be installed at the same path on every host
candor: cannot start on node1: cannot run ./absent: No such file or directory (os error 2)
candor: cannot start on node2: ssh brought no answer in 1 s (CANDOR_START_TIMEOUT)
1
";
    prints(2, script, expected);
}

#[test]
fn nothing_outlives_a_killed_launcher_or_agent() {
    let script = r#"
        export CANDOR_TREE_WIDTH=1
        family; disown; kill -KILL $!; await is_clean; rm up
        family 2>err; kill -KILL $(cat agent1); wait $!; echo $?; grep -o 'lost node2' err; await is_clean; rm up
        family 2>err; kill -KILL $(cut -d' ' -f4 /proc/$(cat agent2)/stat); wait $!; grep -o 'lost node3' err
        await is_clean"#;
    prints(3, script, "1\nlost node2\nlost node3\n");
}

#[test]
fn no_process_or_file_of_an_mpi_job_outlives_a_killed_rank() {
    let Some(program) = Program::compile("besieged.c") else { return };
    let script = r#"
        files() { for node in node1 node2; do bed-on $node find /dev/shm /tmp -xdev -mindepth 1 -maxdepth 1; done; }
        files >before; touch init
        mpiexec -ppn 2 -n 4 sh -c 'echo $$ >pid$PMI_RANK; exec $0' $1 >out &
        await has_lines 4 out; kill -KILL $(cat pid3); wait $!; echo $?; await is_clean
        for pid in $(cat pid?); do await test ! -e /proc/$pid/exe; done; files | diff before -"#;
    let Some(outcome) = run(2, script, &[&program]) else { return };
    assert!(outcome.status.success() && outcome.stdout == "137\n", "{outcome}");
}

#[test]
fn a_job_under_nohup_outlives_a_hang_up() {
    let script = r#"
        nohup mpiexec -hosts head,node1 bash -c 'trap "echo caught; exit" USR1; echo >>up; sleep 1000 & wait' &
        await has_lines 2 up; kill -HUP $!; kill -USR1 $!; wait $!; echo $?"#;
    prints(1, script, "caught\ncaught\n0\n");
}

#[test]
fn a_host_that_stays_silent_ends_the_job_on_both_sides() {
    let script = r#"
        CANDOR_HOST_TIMEOUT=6 family 2>err; bed-cut node2; wait $!; echo $?; tail -1 err; await is_clean"#;
    prints(3, script, "1\ncandor: lost node2: it has not answered for 6 s\n");
}

#[test]
fn signals_reach_every_host_and_idle_agents_sleep() {
    let script = r#"
        mpiexec -n 2 bash -c 'trap "echo caught; exit" USR1; echo $PPID >>agents; sleep 1000 & wait' &
        await has_lines 2 agents
        activity() { sed 's|.*|/proc/&/task|' agents | xargs grep -rh --include=status -E 'State|ctxt' 2>/dev/null; }
        is_idle() { activity >before; sleep 1; activity | cmp -s - before && ! grep -q running before; }
        await is_idle; kill -USR1 $!; wait $!"#;
    prints(2, script, "caught\ncaught\n");
}

#[test]
fn a_kill_is_put_down_to_memory_only_when_the_cgroup_counts_it() {
    // The node gets a folder of plain files in place of its cgroups.
    let script = r#"
        cat >count <<'END'
for path in $(cut -d: -f3 /proc/self/cgroup); do
    mkdir -p /sys/fs/cgroup{,/memory}$path
    echo oom_kill $1 | tee /sys/fs/cgroup$path/memory.events >/sys/fs/cgroup/memory$path/memory.oom_control
done
END
        bed-on node1 mount -t tmpfs mock /sys/fs/cgroup && bed-on node1 bash count 3 || exit
        mpiexec -n 1 sh -c 'kill -KILL $$'; mpiexec -n 1 sh -c 'bash count 4; kill -KILL $$'"#;
    let killed = "candor: rank 0 (node1) was killed by signal 9 (SIGKILL)";
    prints(1, script, &format!("{killed}\n{killed}: out of memory\n"));
}

#[test]
fn a_slow_start_is_reported_and_goes_on() {
    let Some(program) = Program::compile("hosts.c") else { return };
    let script = r#"
        export -f await
        CANDOR_START_REPORT=1 mpiexec -n 2 bash -c '[ $PMI_RANK = 0 ] || await grep -q "MPI_Init: *rank 1 (node2)" err
                                                    exec $0' $1 2>err"#;
    let Some(outcome) = run(2, script, &[&program]) else { return };
    assert_ran(&outcome, 2, 2);
}

#[test]
fn ranks_run_under_gdb_and_valgrind() {
    let Some(program) = Program::compile("hosts.c") else { return };
    let script = "mpiexec -n 1 gdb -q -batch -ex run $1 : -n 1 valgrind -q $1";
    let Some(outcome) = run(2, script, &[&program]) else { return };
    assert!(!outcome.stderr.contains("Invalid"), "{outcome}");
    assert_ran(&outcome, 2, 2);
}

#[test]
fn the_library_is_swapped_on_every_host() {
    let Some(program) = peer("mpich").and_then(|_| Program::compile_against("mpich", "hosts.c")) else {
        return;
    };
    let Some(bed) = Bed::hosts(2) else { return };
    program.on(4).across(&bed).passes();
}

#[test]
fn hydra_s_command_line_runs_on_32_hosts_with_a_trace() {
    let Some(program) = Program::compile("hosts.c") else { return };
    let script = "unset HYDRA_HOST_FILE; cp $BED_HOSTFILE hosts.txt; cp $1 xhpl
                  HYDRA_DEBUG=1 mpirun -f hosts.txt -np 64 -ppn 2 ./xhpl";
    let Some(outcome) = run(32, script, &[&program]) else { return };
    assert_ran(&outcome, 64, 32);
    for step in [
        "the agent on node32 has answered",
        "node32: rank 63 is in the barrier",
        "all ranks are in the barrier",
    ] {
        assert!(outcome.stderr.contains(step), "the trace lacks `{step}`: {outcome}");
    }
}

#[test]
fn mpirun_rsh_s_command_lines_run_on_two_hosts() {
    let Some(program) = Program::compile("hosts.c") else { return };
    for (ranks, line) in [
        (18, "-ssh -np 18 -hostfile ./ma ./app"),
        (32, "-ssh -np 32 -hostfile ./ma ./app"),
        (
            2,
            "-rsh -np 2 node1 node2 MV2_ENABLE_AFFINITY=0 OMP_NUM_THREADS=2 MV2_DEBUG_SHOW_BACKTRACE=1 ./app",
        ),
    ] {
        let script = format!("unset HYDRA_HOST_FILE; cp $BED_HOSTFILE ma; cp $1 app; mpirun_rsh {line}");
        let Some(outcome) = run(2, &script, &[&program]) else { return };
        assert_ran(&outcome, ranks, 2);
    }
}

/// Every rank of `hosts.c` passed, on so many hosts.
#[track_caller]
fn assert_ran(outcome: &Outcome, ranks: usize, hosts: usize) {
    let passed = outcome.stdout.lines().filter(|line| line.ends_with(" passed")).count();
    let summary = format!("{ranks} ranks on {hosts} hosts");
    assert!(outcome.status.success() && passed == ranks && outcome.stdout.contains(&summary), "{outcome}");
}
