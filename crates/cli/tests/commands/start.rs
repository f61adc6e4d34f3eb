//! What ranks are given, and what stops them from starting.

use crate::shell::run;

#[test]
fn ranks_know_their_place() {
    run("ranks 2 'echo $PMI_RANK/$PMI_SIZE $MPI_LOCALRANKID/$MPI_LOCALNRANKS' | sort")
        .prints("0/2 0/2\n1/2 1/2\n");
}

#[test]
fn several_programs_form_one_job() {
    run(r#"mkdir sub
           show='mpi_init; pmi get_appnum; echo $PMI_RANK ${REPLY##* } $A $B $(pwd -P); mpi_finalize'
           A=outer mpirun -genv B=all -np 2 bash -c "$show" : -env B own -wdir sub bash -c "$show" | sort"#)
    .prints("0 appnum=0 outer all $HERE\n1 appnum=0 outer all $HERE\n2 appnum=1 outer own $HERE/sub\n");
}

#[test]
fn arguments_stay_text() {
    run(r#"mpiexec printf '[%s]' '' 'a b' '$(x)' -n $'\xff' | tr '\377' F"#).prints("[][a b][$(x)][-n][F]");
}

#[test]
fn a_program_is_found_beside_the_user_or_the_ranks() {
    run("mkdir sub; echo 'echo here' >a; echo 'echo there' >sub/b; chmod +x a sub/b
         mpiexec a; mpiexec -wdir sub ./a; mpiexec -wdir sub ./b")
    .prints("here\nhere\nthere\n");
}

#[test]
fn ranks_inherit_what_a_shell_would_give() {
    run(r#"ulimit -Sn 100; trap '' HUP
           show='grep -E "SigBlk|SigIgn" /proc/self/status; ulimit -Sn; cat <&3; ls /proc/self/fd | wc -l'
           bash -c "$show" 3<<<kept 4<&0 >alone
           trap '' CHLD; ranks 1 "exec 4<&0 {PMI_FD}<&-; $show" 3<<<kept 4<&0 >launched
           diff alone launched"#)
    .prints("");
}

#[test]
fn a_thousand_ranks_trade_values_under_a_low_file_limit() {
    run(r#"ulimit -Sn 1024
           ranks 1024 'pmi init pmi_version=1; pmi put kvsname=j key=k$PMI_RANK value=$PMI_RANK; pmi barrier_in
                       pmi get kvsname=j key=k$((1023 - PMI_RANK)); echo $((${REPLY##*=} + PMI_RANK)); mpi_finalize' |
               uniq -c"#)
    .prints("   1024 1023\n");
}

#[test]
fn a_job_that_cannot_start_says_why() {
    run("mpiexec touch ran : ./absent || { status=$?; ls ran 2>/dev/null; exit $status; }")
        .fails(127, r#"cannot run "./absent": no such program"#);
    run("touch data; mpiexec -n 3 ./data").fails(126, r#"cannot run "./data": it is not executable"#);
    run("mpiexec ./prefix").fails(126, r#"cannot run "./prefix": it is a directory"#);
    run("echo '#!/absent' >s; chmod +x s; mpiexec sleep 1000 : ./s")
        .fails(126, r#"cannot run "$HERE/s": the interpreter that it names is missing"#);
    run("touch f; mpiexec -wdir f true")
        .fails(1, r#"cannot use "f" as the working directory: Not a directory (os error 20)"#);
    run("ulimit -n 64; mpiexec -n 100 true")
        .fails(1, "100 ranks need about 432 open files, but the hard limit (ulimit -Hn) is 64");
    run("mpiexec -nope true").fails(2, r#"unknown option "-nope"; mpiexec -help lists the options"#);
}

#[test]
fn help_and_version_run_nothing() {
    run("mpiexec --version false; candor mpirun -h | grep -c -- -no-swap").prints(concat!(
        "Candor ",
        env!("CARGO_PKG_VERSION"),
        "\n1\n"
    ));
}

#[test]
fn an_idle_launcher_never_wakes() {
    run(r#"mpiexec -n 2 bash -c 'mpi_init; exec 2>&-; echo $PPID; exec sleep 1000' >agent &
           await has_lines 2 agent
           activity() { cat /proc/{$!,$(head -1 agent)}/task/*/status | grep -E 'State|ctxt'; }
           is_idle() { activity >before; sleep 1; activity | cmp -s - before && ! grep -q running before; }
           await is_idle; kill -KILL $!; echo idle; disown"#)
    .prints("idle\n");
}
