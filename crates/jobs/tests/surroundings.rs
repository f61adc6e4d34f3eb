//! In containers, under limits and behind wrappers, a job works, or fails at once with the cause and the remedy.

use candor_jobs::{Bed, Outcome, Program, Venue, file, has_program, skip};

/// Runs a script on this host, in which `$program` makes traffic of every kind.
fn run(script: &str) -> Option<Outcome> {
    Some(Venue::Here.run(script, &Program::compile("surroundings.c")?))
}

/// The same, for a script that needs root. In it `nobody` starts a command as that user, who can read Candor and the program.
fn run_as_root(script: &str) -> Option<Outcome> {
    Bed::hosts(1)?;
    run(&format!(
        "chmod 755 .; cp -a $(dirname $0) $program .; program=$PWD/surroundings; PATH=$PWD/$(basename $(dirname $0))/bin:$PATH
         nobody='setpriv --reuid nobody --regid nogroup --clear-groups'; {script}"
    ))
}

#[track_caller]
fn assert_passed(outcome: Option<Outcome>, ranks: usize) {
    let Some(outcome) = outcome else { return };
    assert_eq!(outcome.stdout.matches(" passed\n").count(), ranks, "{outcome}");
    assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome}");
}

#[track_caller]
fn assert_refused(outcome: Option<Outcome>, words: &str) {
    let Some(outcome) = outcome else { return };
    assert!(!outcome.status.success() && outcome.stderr.contains(words), "no `{words}`: {outcome}");
}

#[test]
fn a_rank_may_fork_take_signals_and_lose_process_vm_readv() {
    let Some(program) = Program::compile("surroundings.c") else { return };
    for settings in ["", "CANDOR_TRANSPORT=tcp"] {
        for deed in ["children", "alarms", "deny"] {
            let script = format!("{settings} mpiexec -n 3 $program {deed}");
            assert_passed(Some(Venue::Here.run(&script, &program)), 3);
        }
    }
}

/// With cached stores, a sender always lends its long messages.
#[test]
fn a_message_that_its_receiver_may_not_read_still_arrives() {
    assert_passed(run("CANDOR_STORES=cached mpiexec -n 3 $program forbid"), 3);
    assert_passed(run_as_root("CANDOR_STORES=cached $nobody mpiexec -n 3 $program hide"), 3);
}

#[test]
fn a_disk_that_fills_under_a_mapping_is_an_error() {
    let script = "mkdir small; unshare --mount sh -ec 'mount -t tmpfs -o size=100k none small
                  mpiexec -n 2 $0 overfill small/file' $program";
    assert_passed(run_as_root(script), 2);
}

#[test]
fn a_rank_may_start_mpiexec_but_no_mpi_program_without_it() {
    assert_passed(run(r#"mpiexec -n 2 $program run "mpiexec -n 2 $program""#), 6);
    assert_refused(run("mpiexec -n 2 $program run $program"), "a rank started this program");
}

#[test]
fn a_wrapper_may_close_descriptors() {
    let closed = "$program {PMI_FD}<&-";
    // Once, and again, and then with the first socket, which the agent has let go.
    assert_passed(run(&format!("export program; mpiexec -n 2 bash -ec '{closed}; {closed}; $program'")), 6);
}

#[test]
fn a_wrapper_may_close_the_standard_streams() {
    for settings in ["", "CANDOR_TRANSPORT=tcp"] {
        let script =
            format!("{settings} mpiexec -n 2 sh -c '$0 stray <&- >&- 2>&- && echo it passed' $program");
        assert_passed(run(&script), 2);
    }
}

#[test]
fn python_may_load_the_library_late_and_with_a_socket_in_the_launcher_s_place() {
    if !has_program("python3") {
        return;
    }
    let script = format!(
        "mpicc -shared -fPIC -Dmain=entry {} -o late.so; cat >late.py <<END
import ctypes, os, socket, threading
own, other = socket.socketpair()
os.dup2(own.fileno(), int(os.environ['PMI_FD']))
threading.Thread(target=lambda: ctypes.CDLL('./late.so').entry(0, None)).start()
END
         mpiexec -n 2 python3 late.py",
        file("programs/surroundings.c").display()
    );
    assert_passed(run(&script), 2);
}

#[test]
fn many_jobs_run_at_once() {
    assert_passed(run("for job in $(seq 16); do mpiexec -n 2 $program & done; wait"), 32);
}

#[test]
fn low_limits_are_enough_or_are_named() {
    let under = |limit| run(&format!("mpiexec -n 3 sh -c 'ulimit {limit}; exec $0' $program"));
    ["-n 24", "-s 256"].into_iter().for_each(|limit| assert_passed(under(limit), 3));
    assert_refused(under("-n 8"), "raise ulimit -n");
    assert_refused(under("-f 100"), "raise ulimit -f");
    let vast = "CANDOR_RING_SIZE=16M CANDOR_SLOT_SIZE=16M mpiexec -n 8";
    assert_refused(run(&format!("{vast} sh -c 'ulimit -v 500000; exec $0' $program")), "raise ulimit -v");
    assert_refused(
        run_as_root("$nobody mpiexec -n 2 bash -c 'ulimit -u 1; exec $0' $program"),
        "raise ulimit -u",
    );
}

#[test]
fn a_process_that_is_bound_to_one_cpu_sees_the_quota_of_all() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("a quota of one CPU limits nothing here");
    }
    // Plain files stand for the cgroups, of both versions.
    let script = r#"unshare --mount --net bash -c 'mount -t tmpfs mock /sys/fs/cgroup; cd /sys/fs/cgroup
        for path in $(cut -d: -f3 /proc/self/cgroup); do
            mkdir -p {.,cpu}$path; echo cpu >.$path/cgroup.controllers; echo 1000 1000 >.$path/cpu.max
            echo 1000 | tee cpu$path/cpu.cfs_{quota,period}_us
        done
        taskset -c $(grep Cpus_allowed_list /proc/self/status | grep -o "[0-9]*$") candor doctor; mpiexec -n 2 $0' $program"#;
    let Some(outcome) = run_as_root(script) else { return };
    assert!(outcome.stdout.contains("quota pays for 1 CPUs"), "{outcome}");
    assert_eq!(outcome.stdout.matches(" passed\n").count(), 2, "{outcome}");
}

#[test]
fn a_host_that_does_not_overcommit_gives_shared_memory_at_once_or_refuses_it() {
    // A plain file stands for the kernel's setting, and a limit on data for the memory that can be committed.
    let strictly = |job| {
        run_as_root(&format!(
            "echo 2 >mode; unshare --mount sh -c 'mount --bind mode /proc/sys/vm/overcommit_memory && {job} $0' $program"
        ))
    };
    assert_passed(strictly("mpiexec -n 3"), 3);
    assert_refused(
        strictly("CANDOR_RING_SIZE=16M mpiexec -n 3 prlimit --data=100000000"),
        "vm.overcommit_memory is 2; a lower CANDOR_PRIVATE_RINGS",
    );
}

#[test]
fn no_folder_need_be_writable() {
    let script = "unshare --mount sh -ec 'for folder in /dev/shm /var/tmp /run; do mount -t tmpfs -o ro,size=4k none $folder; done
                  mount --bind -o ro /tmp /tmp; cd $PWD; HOME=/var/tmp mpiexec -n 3 $0' $program";
    assert_passed(run_as_root(script), 3);
}

#[test]
fn dev_shm_may_be_missing_and_the_temporary_folder_full() {
    let script = "unshare --mount sh -ec 'mount -t tmpfs none /dev; mknod /dev/null c 1 3
                  mount -t tmpfs -o size=4k none /var/tmp; head -c 4k $0 >/var/tmp/full
                  TMPDIR=/var/tmp HOME=/var/tmp mpiexec -n 3 $0' $program";
    assert_passed(run_as_root(script), 3);
}

#[test]
fn a_rank_of_another_user_gets_no_memory() {
    assert_refused(run_as_root("mpiexec -n 1 $program : -n 1 $nobody $program"), "belongs to another user");
}

#[test]
fn ranks_may_have_namespaces_of_their_own() {
    let script = "$nobody mpiexec -n 3 $program
                  mpiexec -n 3 unshare --pid --fork --mount-proc --ipc --uts $program
                  $nobody mpiexec -n 3 unshare --map-root-user --pid --fork --mount-proc $program
                  mpiexec -n 3 unshare --mount sh -c 'mount -t tmpfs none /proc; mount -t tmpfs none /sys; $0' $program";
    assert_passed(run_as_root(script), 12);
}

#[test]
fn ranks_of_one_host_on_separate_networks_are_told_so() {
    assert_refused(run_as_root("mpiexec -n 2 unshare --net $program"), "must share their network");
}

#[test]
fn a_host_needs_no_network_and_no_name_that_resolves() {
    let script = "unshare --net --uts sh -ec 'hostname nowhere.invalid; mpiexec -n 3 $0
                  mpirun_rsh -np 2 nowhere.invalid localhost $0' $program";
    assert_passed(run_as_root(script), 5);
}

#[test]
fn spawning_with_the_loopback_interface_down_names_the_remedy() {
    assert_refused(run_as_root("unshare --net $program spawn"), "ip link set lo up");
}

#[test]
fn no_process_is_left_where_proc_belongs_to_an_outer_namespace() {
    // The numbers start high, where no process of the outer namespace is likely to have them too.
    let script = r#"unshare --pid --fork bash -ec 'echo 30000 >/proc/sys/kernel/ns_last_pid
        mpiexec -n 2 sh -c "setsid sleep 1000 >/dev/null 2>&1 & echo \$! >>left"
        for pid in $(<left); do kill -0 $pid 2>/dev/null || echo it passed; done'"#;
    assert_passed(run_as_root(script), 2);
}
