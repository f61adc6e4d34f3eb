//! The whole transport on simulated adapters, which refuse what hardware would and software forgives.

mod job;
mod remote;

use super::Counter::{self, *};
use job::{DOWN, ETHERNET, INFINIBAND, JUMBO, Job, PLAIN, Rank, WARNINGS, can_run, set_adapter};

const TINY: &str = "SENDS=1 RECEIVES=1 WINDOW=2 QUEUE=2 BUFFER_SIZE=2k RING_AFTER=5 RINGS=1";
/// Datagrams get an hour before they go round by TCP.
const HYBRID: &str = "HYBRID_FROM=0 TIMEOUT=27";

/// Runs a job to its end with each seed. Between them, the runs must show each counter of `ran` and none of `not`.
fn passes(seeds: u64, hosts: &[&[(i32, i32)]], loss: u32, variables: &str, ran: &[Counter], not: &[Counter]) {
    let mut missing = ran.to_vec();
    for seed in 0..seeds {
        let mut job = Job::new(seed, hosts, loss, variables);
        job.plan(if seed % 2 == 0 { 200 } else { 10 });
        assert_eq!(job.run(true), Ok(()), "seed {seed}");
        missing.retain(|&counter| job.count(counter) == 0);
        assert_eq!(not.iter().find(|&&counter| job.count(counter) > 0), None, "seed {seed}");
    }
    assert_eq!(missing, []);
}

fn is_warned(words: &[&str]) -> bool {
    WARNINGS.with_borrow(|all| all.iter().any(|text| words.iter().all(|word| text.contains(word))))
}

#[test]
fn connections_keep_order_within_the_adapters_limits() {
    if can_run() {
        let (band, roce) = ([&[(INFINIBAND, 0)][..]; 3], [&[(ETHERNET, 0), (ETHERNET, 1)][..]; 3]);
        let usual = [InlineSend, BufferedSend, UnsignalledSend, BatchedPacket, SharedReceive, RingWrite];
        passes(8, &band, 0, "PKEY=0x42 RING_AFTER=20", &usual, &[TcpFallback, Datagram, OwnReceive]);
        passes(
            8,
            &roce,
            0,
            "WINDOW=4096 QUEUE=9999 SENDS=9999 RECEIVES=9999 BATCH=0",
            &[ExtraRail],
            &[BatchedPacket],
        );
        passes(16, &roce, 0, TINY, &[CreditStall, QueueStall, Notice, RingWrite, RingWake], &[TcpFallback]);
        passes(8, &band, 0, &format!("INLINE=0 {TINY}"), &[BufferedSend], &[InlineSend]);
    }
}

#[test]
fn credit_keeps_a_receive_posted_for_every_message() {
    for window in [1, 2, 3, 16].into_iter().filter(|_| can_run()) {
        let hosts = [&[(ETHERNET | PLAIN, 0)][..], &[(ETHERNET | PLAIN, 0)], &[(ETHERNET, 0)]];
        let variables = format!("WINDOW={window} RING_AFTER=20 BUFFER_SIZE=2k");
        passes(6, &hosts, 0, &variables, &[OwnReceive, CreditStall, RingWrite], &[TcpFallback]);
    }
}

#[test]
fn hybrid_mode_keeps_order_through_loss_and_changes_of_way() {
    if can_run() {
        let hosts = [&[(INFINIBAND, 0)][..]; 4];
        let ran = [Datagram, Retransmission, Connection, RefusedConnection];
        passes(8, &hosts, 5, &format!("{HYBRID} CONNECTIONS=1 CONNECT_AFTER=8"), &ran, &[Detour]);
        passes(4, &hosts, 5, &format!("{HYBRID} CONNECTIONS=0"), &[Retransmission], &[Connection]);
        passes(
            4,
            &hosts,
            0,
            &format!("{HYBRID} CONNECT_AFTER=1 RECEIVES=8 {TINY}"),
            &[Connection],
            &[Detour],
        );
    }
}

#[test]
fn datagrams_that_never_arrive_go_round_and_lead_to_a_connection_or_to_tcp() {
    if can_run() {
        let (variables, one_wire) = ("HYBRID_FROM=0 CONNECTIONS=0 TIMEOUT=8", [&[(ETHERNET, 0)][..]; 3]);
        passes(6, &one_wire, 100, variables, &[Detour, Connection], &[TcpFallback]);
        passes(6, &one_wire, 20, variables, &[Detour, Connection], &[TcpFallback]);
        passes(6, &[&[(ETHERNET, 0)], &[(ETHERNET, 1)]], 0, variables, &[Detour, TcpFallback], &[Connection]);
    }
}

#[test]
fn each_pair_of_hosts_uses_what_works_between_them() {
    if can_run() {
        let (band, roce) = ((INFINIBAND, 0), (ETHERNET, 1));
        passes(4, &[&[band, roce], &[roce], &[band], &[]], 0, "", &[Connection, TcpFallback], &[FailedRail]);
        assert!(is_warned(&["go over TCP", "none of sim2:1 (RoCE v2", "sim3:1 (InfiniBand, LID 4"]));
        passes(
            4,
            &[&[band, band], &[band, (INFINIBAND, 2)]],
            0,
            "",
            &[Connection, FailedRail],
            &[ExtraRail, TcpFallback],
        );
        assert!(is_warned(&["not every rail from host0 to host1", "sim1:1", "sim3:1"]));
        passes(4, &[&[roce], &[(ETHERNET, 2)]], 0, "", &[FailedRail, TcpFallback], &[Connection]);
        assert!(is_warned(&[
            "from host0 to rank 1 on host1 go over TCP",
            "GID 0, 192.0.2.2",
            "nothing answered"
        ]));
    }
}

#[test]
fn when_the_likeliest_ports_are_on_different_fabrics_the_others_are_tried() {
    let (storage, compute, roce) = ((INFINIBAND, 1), (INFINIBAND, 0), (ETHERNET, 2));
    for variables in ["", "HYBRID_FROM=0 TIMEOUT=8"].into_iter().filter(|_| can_run()) {
        let ran = [FailedRail, OtherPorts, Connection];
        passes(
            4,
            &[&[storage, compute], &[compute], &[compute, storage]],
            0,
            variables,
            &ran,
            &[TcpFallback],
        );
        passes(4, &[&[storage, roce], &[compute, roce]], 0, variables, &ran, &[TcpFallback]);
        assert!(is_warned(&["not every rail from host0 to host1", "sim0:1", "sim2:1"]));
    }
}

#[test]
fn a_process_that_drains_confirms_datagrams_at_once() {
    if can_run() {
        let mut job = Job::new(0, &[&[(INFINIBAND, 0)][..]; 2], 0, &format!("{HYBRID} CONNECTIONS=0"));
        job.goals[0][1] = 1;
        assert_eq!(job.run(false), Ok(()));
        assert!(job.ranks[1].network.as_mut().unwrap().drain());
        // As when its last session has ended, the receiver polls no more.
        let _stopped = job.ranks[1].network.take();
        let is_confirmed = |job: &Job| job.ranks[0].network.as_ref().unwrap().hindrances().next().is_none();
        assert_eq!(job.run_until(false, is_confirmed), Ok(()));
    }
}

#[test]
fn a_path_that_loses_full_sized_packets_gets_smaller_ones() {
    if can_run() {
        let hosts = [&[(ETHERNET | JUMBO, 0), (ETHERNET, 1)][..]; 3];
        passes(6, &hosts, 0, "", &[SmallerMtu, ExtraRail], &[FailedRail, TcpFallback]);
        assert!(is_warned(&["are cut to 1024 bytes", "sim0:1", "none of 4096 bytes", "switches"]));
        let hosts = [&[(ETHERNET | JUMBO, 0)][..]; 3];
        passes(6, &hosts, 0, "HYBRID_FROM=0 TIMEOUT=8", &[Datagram, Detour, SmallerMtu], &[TcpFallback]);
    }
}

#[test]
fn a_path_that_was_asked_for_or_in_use_ends_the_job_when_it_fails() {
    for (wire, variables) in [(1, "ADAPTERS=roce"), (0, "")].into_iter().filter(|_| can_run()) {
        let mut job = Job::new(0, &[&[(ETHERNET, 0)], &[(ETHERNET, wire)]], 0, variables);
        job.plan(10);
        if wire == 0 {
            assert_eq!(job.run(false), Ok(()));
            assert_eq!(job.ranks[0].verbs().census(), [1, 0, 0]);
            set_adapter(0, ETHERNET | DOWN, 1);
            set_adapter(1, ETHERNET | DOWN, 2);
            job.plan(10);
        }
        let failure = job.run(true).unwrap_err();
        let words = [
            "cannot be reached",
            "host0",
            "host1",
            "sim0:1",
            "sim1:1",
            "nothing answered",
            "check the cables",
        ];
        assert!(words.iter().all(|word| failure.contains(word)), "{failure}");
        assert_eq!(failure.contains(":1 has gone down"), wire == 0, "{failure}");
    }
}

#[test]
fn a_dead_end_is_known_at_both_ends_and_spares_a_new_peer_the_wait() {
    if can_run() {
        let mut job = Job::new(0, &[&[(ETHERNET, 0)], &[(ETHERNET, 1)]], 0, "");
        job.plan(1);
        assert_eq!(job.run(false), Ok(()));
        assert!(job.ranks.iter_mut().all(|rank| rank.verbs().dead_end(0, 0).is_some()));

        let mut job = Job::new(0, &[&[(ETHERNET, 0)], &[(ETHERNET, 1)]], 0, HYBRID);
        job.ranks[1].verbs().rails[0].dead_ends.note_failure("host0", 0, "it was tried".into());
        job.plan(10);
        assert_eq!(job.run(true), Ok(()));
        assert!(is_warned(&["go over TCP", "it was tried"]));
    }
}

#[test]
fn a_port_that_cannot_be_used_is_named_with_the_remedy() {
    let cases = [
        (DOWN, "", "sim0:1 is down: check its cable"),
        (ETHERNET, "GID=3", "sim0:1 has no GID 3, only 0 (192.0.2.1)"),
        (INFINIBAND, "PKEY=0x8043", "sim0:1 is not in partition 0x0043"),
        (INFINIBAND, "PORT=2", "no port of sim0 fits"),
    ];
    for (traits, variables, words) in cases.into_iter().filter(|_| can_run()) {
        let troubles = Job::new(0, &[&[(traits, 0)]], 0, variables).troubles;
        assert!(troubles.len() == 1 && troubles[0].contains(words), "{troubles:?}");
    }
}

#[test]
fn the_last_packets_before_a_rest_are_followed_by_a_read() {
    if can_run() {
        let mut job = Job::new(0, &[&[(ETHERNET, 0)][..]; 2], 0, "");
        job.plan(1);
        let nudges = |rank: &Rank| rank.network.as_ref().unwrap().verbs().unwrap().counters()[Nudge];
        assert_eq!(job.run_until(false, |job| job.ranks.iter().all(|rank| nudges(rank) > 0)), Ok(()));
    }
}

#[test]
fn a_datagram_without_its_password_is_dropped() {
    if can_run() {
        let mut job = Job::new(0, &[&[(INFINIBAND, 0)][..]; 2], 0, &format!("{HYBRID} CONNECTIONS=0"));
        // It claims to be rank 1's first datagram, with a whole packet in it, and has all but the password right.
        let (sender, head) = ([1, 0, 0].map(u32::to_le_bytes), [0, 0, 3].map(u32::to_le_bytes));
        job.forge_datagram(0, &[sender.as_flattened(), head.as_flattened(), &[0; 32]].concat());
        job.plan(10);
        assert_eq!(job.run(true), Ok(()));
    }
}

/// The judge of deadlocks relies on this.
#[test]
fn a_send_that_waits_for_its_connection_counts_as_under_way() {
    if can_run() {
        let mut job = Job::new(0, &[&[(INFINIBAND, 0)][..]; 2], 0, "");
        let network = job.ranks[1].network.as_mut().unwrap();
        let reserved = network.reserve(0, crate::Header { kind: 0, words: [0; 3] }, 0);
        assert_eq!(reserved.err(), Some(crate::Blocked::Connecting));
        assert_eq!(network.verbs().unwrap().traffic(), (1, 0));
        assert!(
            network
                .hindrances()
                .any(|(peer, state)| peer == 0 && state.contains("sim1:1") && state.contains("connecting"))
        );
    }
}
