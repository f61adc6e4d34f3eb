//! Another user of a job's host learns nothing and harms nothing, and another version of Candor is named.

use candor_jobs::{Bed, Program, Venue};

/// `visit NAME` sends a stranger to every socket that the job has on `node1`, and leaves them there.
const PRELUDE: &str = r#"
    export CANDOR_START_REPORT=0 CANDOR_STALL_REPORT=900
    trap 'touch leave' EXIT; chmod 755 .; cp "$2" stranger
    await() { until "$@"; do sleep 0.02; done; }
    as_stranger() { bed-on node1 setpriv --reuid 54321 --regid 54321 --clear-groups "$@"; }
    listed() { bed-on node1 ss -Hlnptx | grep -E '\("(besieged|candor|mpiexec)",'; }
    sockets() { listed | while read -r kind _ _ _ address _; do echo "$kind ${address##*:}"; done | grep -vF '*'; }
    visit() { as_stranger ./stranger $(sockets | tee -a visited) >$1 & await grep -qs called $1; }
    have_started() { [[ $(grep -cs started out) == "$1" ]]; }
    has_socket() { sockets | grep -q "$1"; }
"#;

/// Once the job has started. Its owner does get the answer that the stranger must not.
const SIEGE: &str = r#"
    await have_started 4; await has_socket candor-hub; visit late
    for process in $(listed | grep -o 'pid=[0-9]*' | cut -c5- | sort -u); do
        for file in /proc/$process/{mem,environ,fd/*}; do as_stranger test -r $file && echo $file is readable; done
    done
    bed-on node1 find /dev/shm -type f
    touch go; wait $job; echo status $?; touch leave
    grep -c passed out; cat early late 2>/dev/null | grep -v '^called'; cut -d' ' -f1 visited | sort -u"#;

fn besiege(bed: Option<Bed>, start: &str) {
    let (Some(bed), Some(job)) = (bed, Program::compile("besieged.c")) else { return };
    let Some(stranger) = Program::compile_without_mpi("stranger.c") else { return };
    let outcome = bed.run(&[PRELUDE, start, SIEGE].concat(), &[&job, &stranger]);
    assert!(outcome.stdout == "status 0\n4\ntcp\nu_dgr\nu_str\n" && outcome.stderr.is_empty(), "{outcome}");
}

#[test]
fn a_job_of_mpiexec_ignores_a_stranger() {
    // With so few descriptors, idle connections could take them all.
    let start = r#"bed-on node1 mpiexec -hosts node1:2,node2:2 prlimit --nofile=64 "$1" >out & job=$!
                   await has_socket '@candor-[0-9a-f]*$'; visit early; touch init"#;
    besiege(Bed::hosts(2), start);
}

#[test]
fn a_job_of_srun_ignores_a_stranger() {
    let start = r#"touch init; srun --quiet --mpi=pmi2 -N 2 --ntasks-per-node=2 prlimit --nofile=64: "$1" >out & job=$!"#;
    besiege(Bed::new("slurm", 2, "/usr/sbin/slurmd"), start);
}

#[test]
fn the_stranger_s_question_is_one_that_the_owner_has_answered() {
    let (Some(bed), Some(job)) = (Bed::hosts(1), Program::compile("besieged.c")) else { return };
    let Some(stranger) = Program::compile_without_mpi("stranger.c") else { return };
    let script = r#"touch init leave; bed-on node1 mpiexec -n 2 "$1" >out &
                    await have_started 2; bed-on node1 ./stranger $(sockets | grep candor-hub); touch go; wait $!"#;
    let outcome = bed.run(&[PRELUDE, script].concat(), &[&job, &stranger]);
    assert!(outcome.status.success() && outcome.stdout.contains(" answered\n"), "{outcome}");
}

#[test]
fn ranks_name_another_version_on_another_host() {
    let Some(program) = Program::compile("many_ranks.c") else { return };
    // The ranks of the second host are scripts, which publish an address as version 0.0.0 would begin it.
    let script = r#"cat >mixed <<END; chmod +x mixed; program=./mixed
#!/bin/bash
((PMI_RANK < 2)) && exec $program
pmi() { echo "cmd=\$*" >&\$PMI_FD; read -r <&\$PMI_FD; }
pmi init pmi_version=1 pmi_subversion=1; pmi get_my_kvsname
pmi put kvsname=\${REPLY##*kvsname=} key=net.\$PMI_RANK.0 value=x302e302e3000
pmi barrier_in; [[ -z \$SLURM_JOB_ID ]] || pmi barrier_in
exec sleep 1000
END
        launch"#;
    for venue in Venue::all().into_iter().filter(|venue| !matches!(venue, Venue::Here)) {
        let outcome = venue.run(script, &program);
        let words = concat!("it has Candor 0.0.0, but this process has Candor ", env!("CARGO_PKG_VERSION"));
        assert!(!outcome.status.success() && outcome.stderr.contains(words), "{outcome}");
    }
}

#[test]
fn jobs_of_different_versions_refuse_to_join_and_go_on() {
    let Some(program) = Program::compile("other_version.c") else { return };
    let version = env!("CARGO_PKG_VERSION");
    let outcome = Venue::Here.run(&format!(r#""$program" {version}"#), &program);
    let words = format!("it has Candor X{}, but this process has Candor {version}", &version[1..]);
    assert_eq!([&words, "passed"].map(|words| outcome.stdout.matches(words).count()), [2, 2], "{outcome}");
}
