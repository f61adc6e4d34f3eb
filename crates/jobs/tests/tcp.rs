//! Jobs whose messages all go over TCP, on one host.

use candor_jobs::{Program, programs};

const TCP: &str = "CANDOR_TRANSPORT=tcp";

programs! {
    with TCP;

    send_modes: "send_modes.c" on &[2, 3];
    head_to_head: "head_to_head.c" on &[2];
    matching: "matching.c" on &[3];
    matching_unbatched: "matching.c" on &[2], settings "CANDOR_TCP_BATCH=0";
    cancel: "cancel.c" on &[3];
    requests: "requests.c" on &[2];
    datatypes: "datatypes.c" on &[2];
    freed_in_use: "freed_in_use.c" on &[2];
    progress: "progress.c" on &[3];
    slow_polling: "slow_polling.c" on &[2], settings "CANDOR_UNEXPECTED_LIMIT=1M";
    communicators: "communicators.c" on &[5];
    collectives: "collectives.c" on &[3];
    reductions: "reductions.c" on &[2];
    outstanding: "outstanding.c" on &[3];
    threads: "threads.c" on &[2], arguments "multiple";
    many_ranks: "many_ranks.c" on &[17];
    flood_of_small_messages: "flood.c" on &[2], arguments "isend 3000 1024",
        settings "CANDOR_UNEXPECTED_LIMIT=1M";
    flood_of_blocking_sends_past_the_bound: "flood.c" on &[2], arguments "send 200 65536",
        settings "CANDOR_UNEXPECTED_LIMIT=1M";

    connections_and_batches_leave_while_the_program_computes: "network.c" on &[2], arguments "computing";
    an_idle_rank_is_not_woken: "network.c" on &[2], arguments "idle";
    sends_that_nobody_receives_do_not_spoil_finalizing: "network.c" on &[7], arguments "forgotten";
    finalizing_ends_when_the_service_thread_makes_the_connection: "network.c" on &[8, 8, 8], arguments "answered_late";
    a_stopped_rank_is_not_a_lost_host: "network.c" on &[2], arguments "stopped", settings "CANDOR_TCP_TIMEOUT=1";
    a_message_over_two_gibibytes: "network.c" on &[2], arguments "huge";
}

#[test]
fn a_job_on_one_host_opens_no_network_socket_by_default() {
    let Some(program) = Program::compile("network.c") else { return };
    program.on(3).arguments("no_sockets").passes();
}

#[test]
fn a_rank_that_forgets_to_finalize_still_sends_its_batch() {
    let Some(program) = Program::compile("network.c") else { return };
    let outcome = program.on(2).arguments("unfinalized").settings(TCP).succeeds();
    assert!(outcome.stdout.contains("rank 1 passed"), "{outcome}");
}
