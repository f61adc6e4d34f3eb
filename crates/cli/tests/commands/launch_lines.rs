//! Whole launch lines, with the ranks of all hosts on this one.

use crate::shell::run;

#[test]
fn a_host_file_places_the_ranks() {
    run(r"printf '\xef\xbb\xbf# mine\r\na:2:mlx5_0\r\n\r\nb slots=1' >hosts
          mpirun -launcher fork -f hosts -prepend-pattern '%h ' -np 4 printenv MV2_COMM_WORLD_RANK | sort")
    .prints("a 0\na 1\na 3\nb 2\n");
    run("printf 'a\nb c\n' >hosts; mpirun_rsh -np 2 -hostfile hosts true").fails(
        2,
        "hosts:2: \"b c\" has a word too many; \
         expected HOST[:COUNT][:ADAPTER[:PORT]] [slots=COUNT] [user=NAME] [binding=WHAT]",
    );
}

#[test]
fn mpirun_rsh_s_ppn_multiplies_and_hydra_s_replaces() {
    run("printf 'a:2\nb\n' >hosts
         for launcher in mpirun_rsh mpiexec; do
             $launcher -launcher fork -np 6 -ppn 2 -hostfile hosts sh -c 'echo $PMI_RANK $MV2_NODE_ID' |
                 sort | cut -c3 | paste -sd ''
         done")
    .prints("000011\n001100\n");
}

#[test]
fn mpirun_rsh_finds_hosts_and_a_program_without_being_told() {
    run("echo 'echo $MV2_NUM_NODES_IN_JOB $@' >true; chmod +x true; printf 'a\nb\n' >.mpirun_hosts
         mpirun_rsh -launcher fork -np 2 true -m 256
         SLURM_JOB_NODELIST='n[1-3]' SLURM_TASKS_PER_NODE='1(x3)' mpirun_rsh -launcher fork -np 3 ./true | uniq")
    .prints("2 -m 256\n2 -m 256\n3\n");
    run("mpirun_rsh -np 3 a b ./app")
        .fails(2, "no hosts; give -hostfile FILE, or a host for each of the 3 ranks before the program");
}

#[test]
fn variables_are_passed_as_the_options_say() {
    run(r#"export A=a B=b MV2_X=m; show='echo ${A-.}${B-.}${MV2_X-.}'
           mpiexec -genvlist A sh -c "$show"
           mpiexec -genvnone -x B -genv A g -env A e sh -c "$show"
           HYDRA_ENV=none mpiexec sh -c "$show" : -envall sh -c "$show" | sort
           mpirun_rsh -np 1 localhost B=word sh -c "$show"
           mpirun_rsh -export -np 1 localhost sh -c "$show""#)
    .prints("a..\neb.\n...\nabm\nawordm\nabm\n");
}

#[test]
fn programs_and_defaults_come_from_files() {
    run(r#"echo '-l -genv WHO default' >.mpiexec.hydra.conf
           printf '# two programs\r\n-genv A "a b"\r\n-n 2 \\\r\n printenv A :\r\nprintenv WHO' >programs
           mpiexec -genv WHO line -configfile programs | sort
           printf -- '-n 1 : printenv A\n-n 1 : echo "b c"' | mpirun_rsh -config - localhost localhost A=a | sort"#)
    .prints("[0] a b\n[1] a b\n[2] line\na\nb c\n");
    run("printf 'true\n-n x true' >programs; mpiexec -configfile programs")
        .fails(2, "programs:2: -n COUNT: \"x\" is not a number from 1 to 2147483647");
}

#[test]
fn mpirun_rsh_wraps_ranks_without_changing_their_arguments() {
    run(r#"printf '#!/bin/sh\necho "$DISPLAY $*"' >prefix/bin/xterm; printf '#!/bin/sh\nsh -c "$3"' >prefix/bin/sg
           echo 'printf "[%s]" "$@"' >app; chmod +x app prefix/bin/{xterm,sg}
           DISPLAY=:7 mpirun_rsh -debug -np 1 localhost app x
           mpirun_rsh -sg staff -np 1 localhost app "a'b" '$(c)"' ''"#)
    .prints(":7 -e gdb --args ./app x\n[a'b][$(c)\"][]");
}

#[test]
fn a_mistake_in_the_settings_is_told_once() {
    run("CANDOR_SLOT=1 MV2_UNHEARD_OF=1 mpiexec -n 3 true : mpiexec true").is(
        0,
        "",
        "candor: warning: CANDOR_SLOT is not a setting; did you mean CANDOR_SLOTS?\n",
    );
    run("mpiexec -n 3 true : -env CANDOR_SLOTS many true")
        .fails(2, "CANDOR_SLOTS is \"many\", but must be a number from 0 to 256");
    run("MPIEXEC_TIMEOUT=soon mpiexec true").fails(2, "MPIEXEC_TIMEOUT: \"soon\" is not a number of seconds");
}

#[test]
fn the_user_s_settings_file_reaches_the_ranks_and_candor_info() {
    run("echo 'MV2_SMP_EAGERSIZE = 2k' >.mvapich2.conf; mpiexec -genvnone printenv MV2_SMP_EAGERSIZE
         MV2_USE_MCAST=0 candor info | grep -E 'EAGER_LIMIT  |MCAST' | tr -s ' '")
    .prints(
        "2k\n CANDOR_EAGER_LIMIT 2k (from MV2_SMP_EAGERSIZE in $HERE/.mvapich2.conf)\n \
         MV2_USE_MCAST is \"0\", and has no effect: collectives do not use the switches\n",
    );
}

/// Confines the script to one CPU or two, `$A` and `$B`. `masks` prints those of a job's ranks, in order.
const CPUS: &str = r#"
    own() { grep Cpus_allowed_list /proc/self/status | cut -f2; }; export -f own
    A=$(own | grep -o '^[0-9]*'); B=$(own | grep -o '[0-9]*$'); taskset -cp $A,$B $$ >/dev/null; BOTH=$(own)
    masks() { mpiexec -l "$@" bash -c own | sort | cut -d' ' -f2 | paste -sd' '; }
    expect() { [ "$1" = "$2" ] && echo right || echo "$1, not $2"; }
"#;

#[test]
fn ranks_are_bound_before_they_start() {
    run(&format!(
        r#"{CPUS}
           expect "$(masks -n 2 | tr ' ' '\n' | sort -n | paste -sd' ')" "$A $B"
           expect "$(masks -n 3)" "$BOTH $BOTH $BOTH"
           expect "$(OMP_NUM_THREADS=2 masks -n 2)" "$BOTH $BOTH"
           expect "$(MV2_ENABLE_AFFINITY=0 masks -n 2)" "$BOTH $BOTH"
           expect "$(MV2_CPU_MAPPING=$B:$A masks -n 2)" "$B $A"
           echo "localhost:2 binding=user:$B" >hosts; expect "$(masks -f hosts)" "$B $B"
           expect "$(MV2_SHOW_CPU_BINDING=1 mpiexec -launcher fork -hosts a,b -bind-to user:$B true 2>&1)" \
               "candor: rank 0: runs on CPU $B of a""#
    ))
    .prints(&"right\n".repeat(7));
    run("MV2_CPU_MAPPING=0 mpiexec -n 2 true").fails(
        1,
        "cannot bind the ranks: MV2_CPU_MAPPING (CANDOR_CPU_MAPPING) has CPUs for 1 of the host's 2 ranks",
    );
}

#[test]
fn hydra_s_variables_act_as_its_options() {
    run("export HYDRA_BINDING=none HYDRA_MAPPING=core HYDRA_IFACE=lo
         mpiexec -genvnone printenv CANDOR_BIND_TO CANDOR_MAP_BY CANDOR_TCP_INTERFACE
         mpiexec -iface option printenv CANDOR_TCP_INTERFACE
         CANDOR_TCP_INTERFACE=own HYDRA_ENV=ALL mpiexec printenv CANDOR_TCP_INTERFACE")
    .prints("none\ncore\nlo\noption\nown\n");
}

#[test]
fn a_line_of_a_file_may_start_with_a_colon() {
    run(r"printf -- '-wdir / pwd\n: -n 1 pwd' >programs; mpiexec -l -configfile programs | sort")
        .prints("[0] /\n[1] $HERE\n");
}

#[test]
fn ssh_s_options_are_kept() {
    run("for x in -enable-x -disable-x; do mpiexec -show $x -hosts a true 2>&1 | grep -o 'ssh.* -T'; done")
        .prints("ssh -X -T\nssh -x -T\n");
    run(r#"mpiexec -launcher fork -hosts a -launcher-args "-o 'ServerAliveInterval 5'" \
               mpiexec -launcher ssh -show -hosts b true 2>&1 | grep -o 'ssh.* -x'"#)
    .prints("ssh -o 'ServerAliveInterval 5' -x\n");
}
