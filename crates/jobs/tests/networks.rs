//! Jobs across the hosts of a bed: shared memory and TCP together, awkward addresses, strangers and cuts.

use candor_jobs::{Bed, Outcome, Program};

/// `job CASE` runs a case of `network.c` on two hosts, and `on NODE LINE...` gives the lines to `ip` there.
const PRELUDE: &str = r#"
    program=$1
    job() { mpiexec -hosts node1,node2 -n 2 "$program" "$1"; }
    on() { printf '%s\n' "${@:2}" | bed-on "$1" ip -batch - || exit; }
    ready() { until [[ -e ready ]]; do sleep 0.02; done; }
"#;

/// The launcher forks its agents, so that they stay in touch whatever happens to the network.
const WITHOUT_SSH: &str = r#"
    printf '%s\n' '#!/bin/sh' 'node=$1; shift; exec bed-on "$node" sh -c "$*"' >enter
    chmod +x enter
    export HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=$PWD/enter
"#;

fn run(script: &str) -> Option<Outcome> {
    let (bed, program) = (Bed::hosts(2)?, Program::compile("network.c")?);
    Some(bed.run(&[PRELUDE, WITHOUT_SSH, script].concat(), &[&program]))
}

#[track_caller]
fn passes(script: &str) {
    let Some(outcome) = run(script) else { return };
    assert!(outcome.status.success() && outcome.stdout.contains("rank 1 passed"), "{outcome}");
}

#[track_caller]
fn fails(script: &str, phrases: &[&str]) {
    let Some(outcome) = run(script) else { return };
    let says_all =
        |line: &str| line.starts_with("candor:") && phrases.iter().all(|phrase| line.contains(phrase));
    assert!(
        !outcome.status.success() && outcome.stderr.lines().any(says_all),
        "no report says {phrases:?}: {outcome}"
    );
}

#[test]
fn programs_run_on_shared_memory_and_tcp_together() {
    let Some(bed) = Bed::hosts(2) else { return };
    for source in ["matching.c", "progress.c", "outstanding.c"] {
        let Some(program) = Program::compile(source) else { return };
        program.on(3).across(&bed).passes();
    }
}

#[test]
fn ranks_know_their_hosts_however_they_are_placed() {
    passes(
        r#"mpiexec -hosts node1:2,node2:3 -n 5 "$1" hosts && mpiexec -hosts node1:1,node2:2 -n 7 "$1" hosts"#,
    );
}

#[test]
fn bridges_with_equal_addresses_and_dead_networks_are_passed_over() {
    passes(
        r#"for n in 1 2; do
               on node$n 'link add docker0 type veth peer name inner' 'addr add 172.17.0.1/16 dev docker0' \
                   "addr add 192.168.9.$n/24 dev docker0" 'link set inner up' 'link set docker0 up'
           done
           CANDOR_TCP_INTERFACE=docker0,eth0 job hosts && job hosts"#,
    );
}

#[test]
fn a_name_that_maps_to_loopback_does_no_harm() {
    passes(
        r#"for n in 1 2; do
               echo "127.0.1.1 node$n" >hosts$n
               bed-on node$n mount --bind "$PWD/hosts$n" /etc/hosts || exit
           done
           job hosts"#,
    );
}

#[test]
fn ipv6_alone_is_enough() {
    passes(
        r#"for n in 1 2; do on node$n 'addr flush dev eth0' "addr add fd78::$n/64 dev eth0 nodad"; done
           job hosts"#,
    );
}

#[test]
fn with_no_route_the_report_lists_each_address() {
    fails(
        "on node2 'addr flush dev eth0' 'addr add 10.99.0.2/24 dev eth0' 'addr add fd99::2/64 dev eth0 nodad'
         job hosts",
        &["cannot be reached", "node1", "node2", "no address works", "(network is unreachable)"],
    );
}

#[test]
fn a_firewall_that_refuses_is_reported() {
    fails(
        r#"for n in 1 2; do
               bed-on node$n nft 'table inet wall {
                   chain i { type filter hook input priority 0; tcp dport 50000-50009 reject with tcp reset; }; }'
           done
           CANDOR_TCP_PORTS=50000:50009 job hosts"#,
        &["node1", "node2", ":50000 (connection refused)"],
    );
}

#[test]
fn a_range_of_ports_gets_through_a_firewall_and_must_have_one_for_each_rank() {
    passes(
        r#"for n in 1 2; do
               bed-on node$n nft 'table inet wall { chain i { type filter hook input priority 0
                   tcp flags == syn tcp dport != 50000-50001 reject with tcp reset; }; }' || exit
           done
           MPIEXEC_PORT_RANGE=50000:50001 mpiexec -hosts node1:2,node2:2 "$1" hosts"#,
    );
    fails(
        r#"CANDOR_TCP_PORTS=50000:50000 mpiexec -hosts node1:2,node2 "$1" hosts"#,
        &["no port is free", "CANDOR_TCP_PORTS"],
    );
}

#[test]
fn settings_that_cannot_work_are_named() {
    fails("CANDOR_TRANSPORT=shm job hosts", &["several hosts", "CANDOR_TRANSPORT"]);
    let unlike =
        r#"mpiexec -hosts node1,node2 -n 1 "$1" hosts : -n 1 -env CANDOR_ALGORITHMS long "$1" hosts"#;
    fails(unlike, &["cannot be reached", "different CANDOR_* settings"]);
    fails("CANDOR_TCP_INTERFACE=ib0 job hosts", &["CANDOR_TCP_INTERFACE", "eth0 (10.78.0."]);
}

#[test]
fn callers_without_the_secret_are_refused_and_harm_nothing() {
    passes(
        r#"CANDOR_TCP_PORTS=50000:50000 job unconnected_pause & ready
           for _ in {1..200}; do exec {silent}<>/dev/tcp/node1/50000 || exit; done
           exec {wrong}<>/dev/tcp/node1/50000 {brief}<>/dev/tcp/node1/50000
           printf 'GET /' >&$brief; exec {brief}>&-
           head -c 108 /dev/zero >&$wrong
           # It gets the greeting, and then the end.
           [[ $(wc -c <&$wrong) == 36 ]] || exit
           mkdir go; wait $!"#,
    );
}

#[test]
fn a_job_outlives_a_cut_that_heals() {
    for case in ["connected_pause", "unconnected_pause"] {
        passes(&format!("job {case} & ready; bed-cut node2; mkdir go; sleep 1.5; bed-heal node2; wait $!"));
    }
}

#[test]
fn a_job_outlives_an_interface_that_is_down_for_a_while() {
    passes(
        "job unconnected_pause & ready; on node2 'link set eth0 down'; mkdir go; sleep 1.5
         on node2 'link set eth0 up'; wait $!",
    );
}

const CUT_FOR_GOOD: &str = "& ready; bed-cut node2;";

#[test]
fn a_host_that_is_lost_during_a_transfer_ends_the_job() {
    let script = format!("CANDOR_TCP_TIMEOUT=2 job connected_pause {CUT_FOR_GOOD} mkdir go; wait $!");
    fails(&script, &["node1", "node2", "has not answered for 2 s"]);
}

#[test]
fn a_host_that_is_lost_during_a_quiet_wait_ends_the_job() {
    let script = format!("CANDOR_TCP_TIMEOUT=2 job quiet_wait {CUT_FOR_GOOD} wait $!");
    fails(&script, &["from node1 to node2", "has not answered for 2 s"]);
}

#[test]
fn a_host_that_is_lost_before_the_first_message_ends_the_job() {
    let script = format!("CANDOR_TCP_TIMEOUT=1 job unconnected_pause {CUT_FOR_GOOD} mkdir go; wait $!");
    fails(&script, &["node1", "node2", "no address works: 10.78.0."]);
}
