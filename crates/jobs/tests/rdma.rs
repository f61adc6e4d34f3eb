//! Jobs over the kernel's Soft-RoCE and Soft-iWARP, in two emulated guests that all tests share.
//!
//! Emulation is slow, so by default only the shorter programs run. `CANDOR_TEST_RDMA=all` adds the others.

use std::path::Path;
use std::sync::LazyLock;

use candor_jobs::{Guests, Outcome, Program, file, skip, stress_seeds};

static GUESTS: LazyLock<Option<Guests>> =
    LazyLock::new(|| Guests::boot(Path::new(env!("CARGO_TARGET_TMPDIR"))));

/// No rank spins, and nothing is ever late. `job N COMMAND` spreads ranks over both guests. Until the script
/// ends, `impair HOW LINK...` gives links to netem, and `lose P LINK...` drops that share of their packets.
const PRELUDE: &str = r#"
    export CANDOR_TRANSPORT=shm,verbs CANDOR_VERBS_REPORT=1 CANDOR_SLEEP_AFTER=0 CANDOR_CPUS=crowded
    export CANDOR_START_TIMEOUT=0 CANDOR_START_REPORT=0 CANDOR_HOST_TIMEOUT=0 CANDOR_STALL_REPORT=900
    export CANDOR_TCP_TIMEOUT=900 CANDOR_VERBS_TIMEOUT=21 CANDOR_VERBS_RETRIES=7
    job() { mpiexec -launcher rsh -launcher-exec /run/bed/bed-rsh -hosts h1,h2,h3,h4 -n "$@"; }
    shape() { bed-all sh -c "for link in ${*:3}; do tc qdisc $1 dev \$link root $2; done"; }
    impair() { links=${*:2}; trap 'shape del "" $links' EXIT; shape add "netem $1" $links; }
    lose() { impair "loss $1" "${@:2}"; }
"#;

const ROCE: &str = "MV2_USE_RoCE=1";
const IWARP: &str = "MV2_USE_IWARP_MODE=1";
const TINY: &str = "CANDOR_EAGER_LIMIT=3K CANDOR_UNEXPECTED_LIMIT=256K CANDOR_WINDOW_BACKLOG=2 \
    CANDOR_VERBS_SENDS=1 CANDOR_VERBS_RECEIVES=2 CANDOR_VERBS_WINDOW=2 CANDOR_VERBS_QUEUE=2 CANDOR_VERBS_BUFFER_SIZE=2K \
    CANDOR_VERBS_IN_ORDER=1 CANDOR_VERBS_RING_AFTER=3 \
    CANDOR_VERBS_REGISTER_FROM=4K CANDOR_VERBS_STRIPE_SIZE=16K CANDOR_VERBS_CACHE_SIZE=512K";
const HYBRID: &str = "CANDOR_VERBS_HYBRID_FROM=0 CANDOR_VERBS_CONNECTIONS=1 CANDOR_VERBS_CONNECT_AFTER=5";
/// So short that packets which were only late are repeated too.
const HASTY: &str = "CANDOR_VERBS_TIMEOUT=12";
const LOSSY_ROCE: &str = "lose 5% eth0 eth1";
const LOSSY_IWARP: &str = "lose 5% eth2 eth3";
/// Makes the messages of `registration.c` long ones.
const LOW_THRESHOLDS: &str = "CANDOR_EAGER_LIMIT=16K CANDOR_VERBS_REGISTER_FROM=4K";

/// A program of `programs/`, its ranks and its arguments.
type Run<'a> = (&'a str, usize, &'a str);

const TOUR: Run = ("many_ranks.c", 3, "");
/// Four threads, which take turns under the program's own mutex.
const STRESS: Run = ("polled_traffic.c", 2, "4");
const CANCEL: Run = ("cancel.c", 2, "");
const MATCHING: Run = ("matching.c", 2, "");
const ONE_SIDED: Run = ("one_sided.c", 2, "");
const REGISTRATION: Run = ("registration.c", 2, "");
const OTHERS: &[Run] = &[
    ("stress.c", 3, "1 150 1"),
    ("send_modes.c", 2, ""),
    ("requests.c", 2, ""),
    ("partitioned.c", 2, ""),
    ("freed_in_use.c", 2, ""),
    ("datatypes.c", 2, ""),
    ("collectives.c", 2, ""),
    ("threads.c", 2, "multiple"),
    ("window_threads.c", 2, ""),
];

fn run(settings: &str, script: &str, programs: &[&Program]) -> Option<Outcome> {
    Some(GUESTS.as_ref()?.run(&format!("{PRELUDE}\nexport {settings}\n{script}"), programs))
}

fn is_thorough() -> bool {
    std::env::var_os("CANDOR_TEST_RDMA").is_some_and(|value| value == "all")
}

/// So many ranks passed, each used an adapter, nothing else was reported, and each of `counters` counted.
#[track_caller]
fn assert_passed(outcome: &Outcome, ranks: usize, counters: &str) {
    let passed = outcome.stdout.lines().filter(|line| line.ends_with(" passed")).count();
    let reports: Vec<_> = outcome.stderr.lines().collect();
    assert!(outcome.status.success() && passed == ranks, "{outcome}");
    assert!(reports.len() == ranks && reports.iter().all(|line| line.contains(" uses ")), "{outcome}");
    for counter in counters.split_whitespace() {
        assert!(outcome.stderr.contains(&format!(" {counter}=")), "{counter} never counted: {outcome}");
    }
}

/// Runs the programs one after another, after `preparation`.
#[track_caller]
fn all_pass(settings: &[&str], preparation: &str, runs: &[Run], counters: &str) -> Option<()> {
    GUESTS.as_ref()?;
    let programs: Vec<_> = runs.iter().map(|(source, ..)| Program::compile(source)).collect::<Option<_>>()?;
    let jobs = (1..)
        .zip(runs)
        .map(|(number, (_, ranks, words))| format!("\njob {ranks} \"${{{number}}}\" {words} || exit"));
    let outcome = run(
        &settings.join(" "),
        &(preparation.to_owned() + &String::from_iter(jobs)),
        &Vec::from_iter(&programs),
    )?;
    assert_passed(&outcome, runs.iter().map(|run| run.1).sum(), counters);
    Some(())
}

/// [`all_pass`] with `runs`, and if the test is to be thorough with every other program too.
#[track_caller]
fn conforms(settings: &[&str], preparation: &str, runs: &[Run], counters: &str) {
    all_pass(settings, preparation, runs, counters);
    let others =
        [CANCEL, MATCHING, ONE_SIDED].iter().chain(OTHERS).filter(|run| is_thorough() && !runs.contains(run));
    others.for_each(|&run| _ = all_pass(settings, preparation, &[run], ""));
}

#[track_caller]
fn assert_says(outcome: &Outcome, phrases: &[&str]) {
    let says_all =
        |line: &str| line.starts_with("candor:") && phrases.iter().all(|phrase| line.contains(phrase));
    assert!(outcome.stderr.lines().any(says_all), "no report says {phrases:?}: {outcome}");
}

#[test]
fn roce_with_the_defaults() {
    let counters = "connection extra_rail inline_send buffered_send unsignalled_send shared_receive \
                    remote_read remote_write stripe staged_access reused_registration";
    conforms(&[ROCE], "", &[TOUR, STRESS, MATCHING, ONE_SIDED], counters);
}

#[test]
fn iwarp_with_the_defaults() {
    let counters =
        "managed_pair extra_rail inline_send buffered_send unsignalled_send own_receive remote_read stripe";
    conforms(&[IWARP], "", &[TOUR, STRESS, CANCEL], counters);
}

#[test]
fn roce_with_everything_tiny() {
    let counters = "credit_stall queue_stall ring_write remote_read stripe evicted_registration";
    conforms(&[ROCE, TINY], "", &[TOUR, STRESS, CANCEL], counters);
}

#[test]
fn iwarp_with_everything_tiny() {
    conforms(&[IWARP, TINY], "", &[TOUR, STRESS], "credit_stall queue_stall ring_write remote_read stripe");
}

#[test]
fn roce_with_packet_loss() {
    conforms(&[ROCE, HASTY], LOSSY_ROCE, &[STRESS], "remote_read");
}

#[test]
fn roce_with_packet_loss_and_the_default_timeout() {
    all_pass(&[ROCE, "CANDOR_VERBS_TIMEOUT=18"], LOSSY_ROCE, &[("whereabouts.c", 2, "")], "connection");
}

/// Reads on the slow rail are repeated, and their keys would be gone by the time that they arrive.
#[test]
fn roce_with_a_rail_that_is_slower_than_the_timeout() {
    let settings = [ROCE, HASTY, "CANDOR_VERBS_CACHE=own CANDOR_VERBS_REGISTER_FROM=4K"];
    all_pass(&settings, "impair 'delay 50ms' eth0", &[STRESS], "stripe uncached_registration");
}

#[test]
fn iwarp_with_packet_loss() {
    conforms(&[IWARP], LOSSY_IWARP, &[STRESS], "remote_read");
}

#[test]
fn datagrams_for_quiet_peers_and_connections_for_busy_ones() {
    all_pass(&[ROCE, HYBRID], "", &[("many_ranks.c", 4, "")], "datagram connection refused_connection");
    if is_thorough() {
        conforms(&[ROCE, HYBRID, TINY], "", &[TOUR], "datagram connection credit_stall");
    }
}

#[test]
fn datagrams_with_packet_loss() {
    all_pass(&["MV2_IBA_HCA=rxe1 MV2_USE_ONLY_UD=1"], "lose 5% eth1", &[STRESS], "datagram retransmission");
}

#[test]
fn roce_through_rdma_cm() {
    all_pass(
        &[ROCE, "MV2_USE_RDMA_CM=1 MV2_USE_SRQ=0"],
        "",
        &[("polled_traffic.c", 2, "1")],
        "managed_pair own_receive",
    );
}

#[test]
fn stress_over_verbs() {
    let ways: [(&[&str], _); 7] = [
        (&[ROCE], ""),
        (&[IWARP], ""),
        (&[ROCE, TINY], ""),
        (&[IWARP, TINY], ""),
        (&[ROCE, HYBRID], ""),
        (&[ROCE, HASTY], LOSSY_ROCE),
        (&[IWARP], LOSSY_IWARP),
    ];
    for (seed, (settings, preparation)) in stress_seeds(2).zip(ways.into_iter().cycle()) {
        let (ranks, arguments) = (2 + seed % 3, format!("{seed} 150 {}", 1 + seed % 2));
        println!("{ranks} ranks, stress {arguments}");
        let Some(()) = all_pass(settings, preparation, &[("stress.c", ranks, &arguments)], "") else {
            return;
        };
    }
}

/// The call is held up until its callee has been stopped, for longer than Soft-iWARP waits.
#[test]
fn an_iwarp_call_that_a_stopped_peer_has_missed_is_repeated() {
    let script = r#"ip neigh replace 10.77.2.2 lladdr 52:54:00:00:02:02 dev eth2; lose 100% eth2
                    job 2 sh -c 'echo $$ >pid$PMI_RANK; exec "$0"' "$1" &
                    until ss -Htn state syn-sent | grep -qF 10.77.2.2 || ! kill -0 $!; do :; done
                    bed-rsh node2 kill -STOP "$(<pid1)"; shape change 'netem loss 0%' eth2
                    until ss -Htn state established | grep -qF 10.77.2.2 || ! kill -0 $!; do :; done
                    sleep 15; bed-rsh node2 kill -CONT "$(<pid1)"; wait $!"#;
    repeats_its_call(script);
}

/// At this rate TCP's handshake gets through, but the request follows later than the callee's kernel waits.
#[test]
fn an_iwarp_call_whose_request_comes_late_is_repeated() {
    let script = r#"lose 0% eth2; tc qdisc change dev eth2 root netem limit 1 rate 96bit -42
                    job 2 "$1" &
                    until ss -Htn state established | grep -qF 10.77.2.2 || ! kill -0 $!; do :; done
                    sleep 9; shape change 'netem rate 1gbit' eth2; wait $!"#;
    repeats_its_call(script);
}

#[track_caller]
fn repeats_its_call(script: &str) {
    let Some(program) = Program::compile("whereabouts.c") else { return };
    let Some(outcome) = run("MV2_IBA_HCA=siw0 CANDOR_TCP_INTERFACE=eth0", script, &[&program]) else {
        return;
    };
    assert_passed(&outcome, 2, "repeated_call managed_pair");
}

#[test]
fn no_stale_page_is_sent_by_a_library_that_was_opened_late() {
    let Some([loader, library]) = Program::compile_for_dlopen("registration.c") else { return };
    let Some(outcome) = run(&format!("{ROCE} {LOW_THRESHOLDS}"), r#"job 2 "$1" "$2""#, &[&loader, &library])
    else {
        return;
    };
    let counters =
        "cached_registration reused_registration stale_registration uncached_registration remote_atomic";
    assert_passed(&outcome, 2, counters);
}

#[test]
fn without_the_kernels_reports_only_candors_own_memory_stays_registered() {
    let counters =
        "reused_registration stale_registration uncached_registration remote_write confirmed_write";
    all_pass(&[IWARP, LOW_THRESHOLDS, "CANDOR_VERBS_CACHE=own"], "", &[REGISTRATION], counters);
}

/// Job scripts often set this, and other libraries call `ibv_fork_init`, which does the same.
#[test]
fn a_child_has_its_memory_though_rdma_core_is_told_to_guard_against_fork() {
    all_pass(&[ROCE, LOW_THRESHOLDS, "RDMAV_FORK_SAFE=1"], "", &[REGISTRATION], "cached_registration");
}

/// The launch lines with which MVAPICH2 hung or crashed. One rail, with few buffers, saves time.
fn launches(program: Option<Program>, ranks: usize, script: &str) -> Option<()> {
    let program = program?;
    for (adapters, device) in [(ROCE, "rxe")].into_iter().chain(is_thorough().then_some((IWARP, "siw"))) {
        let settings = format!("{adapters} MV2_NUM_HCAS=1 CANDOR_VERBS_SENDS=8 CANDOR_VERBS_RECEIVES=16");
        let outcome = run(&settings, script, &[&program])?;
        let passed = outcome.stdout.lines().filter(|line| line.ends_with(" passed")).count();
        let reports = outcome.stderr.lines().filter(|line| line.contains(&format!(" uses {device}"))).count();
        assert!(outcome.status.success() && [passed, reports] == [ranks; 2], "{outcome}");
        assert!(outcome.stderr.contains(" connection="), "{outcome}");
    }
    Some(())
}

#[test]
fn hydra_s_command_line_runs_64_ranks_at_two_a_host() {
    let script = r#"printf 'h%s\n' {1..32} >hosts.txt; export HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=/run/bed/bed-rsh
                    HYDRA_DEBUG=1 mpirun -f hosts.txt -np 64 -ppn 2 "$1""#;
    launches(Program::compile("whereabouts.c"), 64, script);
}

#[test]
fn mpirun_rsh_s_command_line_runs_18_and_32_ranks() {
    for ranks in [18, 32] {
        launches(
            Program::compile("whereabouts.c"),
            ranks,
            &format!("printf 'node1\\nnode2\\n' >ma; mpirun_rsh -ssh -np {ranks} -hostfile ./ma \"$1\""),
        );
    }
}

#[test]
fn mpirun_rsh_s_command_line_runs_polled_traffic_from_two_threads() {
    let script = r#"ln -sf /run/bed/bed-rsh rsh; PATH=$PWD:$PATH
                    mpirun_rsh -rsh -np 2 h1 h2 MV2_ENABLE_AFFINITY=0 OMP_NUM_THREADS=2 MV2_DEBUG_SHOW_BACKTRACE=1 "$1" 2"#;
    launches(Program::compile("polled_traffic.c"), 2, script);
}

#[test]
fn the_first_broadcast_of_65_fortran_ranks_or_more_connects_them() {
    for ranks in [65].into_iter().chain(is_thorough().then_some(130)) {
        let program = Program::compile_fortran("gfortran", "fortran/old_style.f");
        launches(program, ranks, &format!(r#"mpiexec -hosts node1,node2 -n {ranks} "$1""#));
    }
}

#[test]
fn a_flood_of_unexpected_messages_takes_bounded_memory() {
    all_pass(&[ROCE], "", &[("volume.c", 2, "5000 unexpected_messages")], "credit_stall");
    for adapters in [ROCE, IWARP].into_iter().filter(|_| is_thorough()) {
        all_pass(&[adapters], "", &[("flood.c", 2, "isend 16000 8192")], "buffered_send");
    }
}

#[test]
fn a_port_that_cannot_be_used_is_named() {
    let Some(program) = Program::compile("whereabouts.c") else { return };
    let Some(outcome) = run("MV2_IBA_HCA=rxe0 MV2_DEFAULT_GID_INDEX=9", r#"job 2 "$1""#, &[&program]) else {
        return;
    };
    assert!(!outcome.status.success(), "{outcome}");
    assert_says(&outcome, &["verbs was asked for", "on h", "rxe0:1 has no GID 9", "MV2_DEFAULT_GID_INDEX"]);

    let script = r#"bed-all sh -c 'ip link add unplugged type dummy && rdma link add rxe9 type rxe netdev unplugged'
                    unset CANDOR_TRANSPORT; job 2 "$1" && candor doctor -hosts node1"#;
    let Some(outcome) = run("MV2_IBA_HCA=rxe9", script, &[&program]) else { return };
    assert_says(&outcome, &["warning", "go over TCP", "rxe9:1 is down", "cable"]);
    assert!(
        outcome.stdout.contains("rank 1 passed") && outcome.stdout.contains("problem: rxe9:1 is down"),
        "{outcome}"
    );
}

#[test]
fn a_small_limit_on_locked_memory_is_reported_or_borne() {
    let Some(program) = Program::compile("polled_traffic.c") else { return };
    let limited = |kib| {
        let script =
            format!(r#"job 2 sh -c 'ulimit -l {kib}; exec setpriv --bounding-set -ipc_lock "$0" 1' "$1""#);
        run(
            "MV2_IBA_HCA=rxe0 CANDOR_VERBS_SENDS=8 CANDOR_VERBS_RECEIVES=16 CANDOR_VERBS_BUFFER_SIZE=8K",
            &script,
            &[&program],
        )
    };
    let Some((starved, cramped)) = limited(64).zip(limited(512)) else { return };
    assert!(!starved.status.success(), "{starved}");
    assert_says(&starved, &["on h", "rxe0:1", "may lock only 64 KiB", "ulimit -l"]);
    assert_passed(&cramped, 2, "refused_registration");
}

#[test]
fn exhausted_retries_name_both_ends() {
    let script = r#"job 2 "$1" connected_pause &
                    until [[ -e ready ]] || ! kill -0 $!; do sleep 0.2; done
                    lose 100% eth1; mkdir go; wait $!"#;
    let Some(program) = Program::compile("network.c") else { return };
    let settings = "MV2_IBA_HCA=rxe1 CANDOR_VERBS_TIMEOUT=18 CANDOR_VERBS_RETRIES=4";
    let Some(outcome) = run(settings, script, &[&program]) else { return };
    assert!(!outcome.status.success(), "{outcome}");
    assert_says(
        &outcome,
        &["cannot be reached", "h1", "h2", "rxe1:1", "nothing answered", "check the cables"],
    );
}

#[test]
fn the_doctor_lists_the_ports_and_tries_them() {
    let Some(outcome) = run("MV2_IBA_HCA=rxe0,siw0", "candor doctor -hosts node1,node2", &[]) else { return };
    for finding in
        ["RDMA port: rxe0:1 (RoCE v2", "RDMA port: siw0:1 (iWARP", "10.77.2.2", "No problem was found"]
    {
        assert!(outcome.stdout.contains(finding), "nothing says `{finding}`: {outcome}");
    }
}

/// HPL comes in no package, so this runs only if `CANDOR_TEST_HPL` names a built `xhpl`.
#[test]
fn hpl() {
    let Some(path) = std::env::var_os("CANDOR_TEST_HPL") else {
        return skip("CANDOR_TEST_HPL names no xhpl");
    };
    let Some((program, input)) =
        Program::prebuilt(path.into()).zip(Program::prebuilt(file("inputs/HPL.dat")))
    else {
        return;
    };
    for adapters in [ROCE, IWARP] {
        let settings = format!("{adapters} {LOW_THRESHOLDS} OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1");
        let script = r#"sed 's/^1000 /300 /' "$2" >HPL.dat; job 2 "$1""#;
        let Some(outcome) = run(&settings, script, &[&program, &input]) else { return };
        let has_passed = outcome.stdout.contains(" 24 tests completed and passed residual checks");
        assert!(has_passed && outcome.stderr.contains(" remote_read="), "{outcome}");
    }
}
