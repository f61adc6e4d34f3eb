//! Very many things at once take time and memory in proportion.

use candor_jobs::programs;

const TCP: &str = "CANDOR_TRANSPORT=tcp";

programs! {
    every_case: "volume.c" on &[2], arguments "50000";
    every_case_over_tcp: "volume.c" on &[2], arguments "4000", settings TCP;
    a_million_communicators: "volume.c" on &[2], arguments "1000000 communicators";
    a_million_requests: "volume.c" on &[2], arguments "1000000 posted_receives requests_taken_one_by_one";
    a_flood_of_unexpected_messages_over_tcp: "volume.c" on &[2], arguments "400000 unexpected_messages", settings TCP;
    cancelling_in_any_order: "volume.c" on &[1], arguments "500000 cancelled_receives cancelled_sends";
    a_datatype_of_millions_of_blocks: "volume.c" on &[2], arguments "2000000 blocks_of_a_datatype";
    objects: "many_objects.c" on &[1], arguments "250000";
    objects_past_the_limit_are_refused: "too_many.c" on &[1];
}
