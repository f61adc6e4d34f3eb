//! The self-checking programs in `programs/`, built with Candor's own compiler wrappers.

use candor_jobs::{Program, programs};

/// Rank counts: alone, a pair, and more than a pair but no power of two.
const RANKS: &[usize] = &[1, 2, 5];

/// Settings under which small jobs take the paths of large and busy ones.
const SMALL_RINGS: &str =
    "CANDOR_RING_PACKETS=4 CANDOR_RING_SIZE=8K CANDOR_FRAGMENT_SIZE=1K CANDOR_PRIVATE_RINGS=1";
const SMALL_SLOTS: &str = "CANDOR_SLOTS=2 CANDOR_SLOT_SIZE=16K CANDOR_SLOT_AFTER=0";

programs! {
    environment: "environment.c" on RANKS;
    info: "info.c" on &[1, 2];
    large_counts: "large_counts.c" on &[1, 3];

    send_modes: "send_modes.c" on RANKS;
    send_modes_with_streaming_stores: "send_modes.c" on &[2], settings "CANDOR_STORES=streaming";
    head_to_head: "head_to_head.c" on RANKS;
    matching: "matching.c" on RANKS;
    matching_with_small_rings: "matching.c" on &[3], settings SMALL_RINGS;
    cancel: "cancel.c" on RANKS;
    requests: "requests.c" on RANKS;
    generalized_requests: "generalized.c" on &[1, 2];
    partitioned: "partitioned.c" on RANKS;
    partitioned_with_small_rings: "partitioned.c" on &[3], settings SMALL_RINGS;
    buffers: "buffers.c" on &[1, 2];
    datatypes: "datatypes.c" on &[1, 2, 3];
    type_objects: "type_objects.c" on &[1, 2, 3];
    freed_in_use: "freed_in_use.c" on RANKS;
    progress: "progress.c" on &[2, 3];
    slow_polling: "slow_polling.c" on &[2], settings "CANDOR_UNEXPECTED_LIMIT=1M";

    groups: "groups.c" on &[1, 4, 9];
    communicators: "communicators.c" on RANKS;
    intercommunicators: "intercommunicators.c" on &[2, 5];
    sessions: "sessions.c" on RANKS;
    sessions_around_the_world: "sessions.c" on &[1, 3], arguments "around";
    sessions_after_the_world: "sessions.c" on &[3], arguments "after";
    sessions_over_tcp: "sessions.c" on &[3], arguments "around", settings "CANDOR_TRANSPORT=tcp";
    hardware: "hardware.c" on &[4], settings "CANDOR_BIND_TO=none";
    attributes: "attributes.c" on RANKS;
    topologies: "topologies.c" on &[1, 2, 5, 6];

    collectives: "collectives.c" on &[1, 2, 3, 4, 7];
    collectives_with_streaming_stores: "collectives.c" on &[3], settings "CANDOR_STORES=streaming";
    reductions: "reductions.c" on &[1, 2, 3, 4, 7];
    operations: "operations.c" on RANKS;
    neighbours: "neighbours.c" on &[1, 2, 5, 6];
    outstanding: "outstanding.c" on RANKS;
    outstanding_with_small_slots: "outstanding.c" on &[3], settings SMALL_SLOTS;

    thread_single: "threads.c" on &[2], arguments "single";
    thread_funneled: "threads.c" on &[2], arguments "funneled";
    thread_serialized: "threads.c" on RANKS, arguments "serialized";
    thread_multiple: "threads.c" on RANKS, arguments "multiple";

    error_handlers: "error_handlers.c" on &[1, 3];
    bad_arguments: "bad_arguments.c" on &[1, 3];
    throwing_handler: "throwing_handler.cpp" on &[1, 3];

    many_ranks: "many_ranks.c" on &[65, 130, 256];
    past_four_gibibytes: "past_four_gibibytes.c" on &[2];
    past_four_gibibytes_over_tcp: "past_four_gibibytes.c" on &[2], settings "CANDOR_TRANSPORT=tcp";
    flood_of_tiny_messages: "flood.c" on &[2], arguments "send 3000000 8";
    flood_of_small_messages: "flood.c" on &[2], arguments "isend 2000000 1024";
    flood_of_large_messages: "flood.c" on &[2], arguments "isend 40000 65536";
    flood_of_blocking_sends_past_the_bound: "flood.c" on &[2], arguments "send 2000 65536";
}

#[test]
fn default_handler_ends_the_job_and_says_why() {
    let Some(program) = Program::compile("fatal_error.c") else { return };
    for (mistake, message) in [
        ("count", "MPI_Send: count is -1, but must not be negative"),
        ("rank", "MPI_Send: dest is 99"),
        ("truncation", "MPI_Recv: "),
        ("before-init", "MPI_Barrier: "),
    ] {
        let outcome = program.on(3).arguments(mistake).fails();
        let reported =
            outcome.stderr.lines().any(|line| line.starts_with("candor:") && line.contains(message));
        assert!(reported, "no report says `{message}`: {outcome}");
        assert!(outcome.stdout.is_empty(), "a rank got past the error: {outcome}");
    }
}
