//! Ranks that crash or are killed, and the signal handlers of programs.

use super::*;

#[test]
fn a_crash_is_reported_with_its_line_and_keeps_its_signal() {
    let line = format!("at null_pointer ({})", marked("null"));
    let phrases =
        ["candor: rank 3 (", "crashed with SIGSEGV", "0x8 comes of a null pointer", &line, "at main ("];
    for (venue, outcome) in check("null_pointer", "", FAILS, &phrases).iter().enumerate() {
        says(outcome, &outcome.stdout, &["rank 3 got this far"]);
        assert!(venue > 0 || outcome.status.code() == Some(128 + 11), "{outcome}");
    }
}

#[test]
fn a_fault_in_a_buffer_names_the_call_and_the_buffer() {
    let line = format!("at MPI_Send at short_buffer ({})", marked("short"));
    let phrases = [
        "(segmentation fault) in MPI_Send",
        "8192 bytes by its count and datatype): the buffer is shorter",
        &line,
    ];
    check("short_buffer", "", FAILS, &phrases);
}

#[test]
fn crashes_that_ruin_the_stack_or_the_heap_are_reported() {
    check("recursion", "ulimit -s 2048;", FAILS, &["its stack has overflowed", "at recursion (accidents.c:"]);
    check("null_function", "", FAILS, &["crashed with SIGSEGV", "0x0 comes of a null pointer"]);
    check("double_free", "", FAILS, &["crashed with SIGABRT", "at double_free (accidents.c:"]);
}

#[test]
fn the_programs_own_handler_is_left_alone() {
    for outcome in check("handled_fault", "", FAILS, &["without calling MPI_Finalize"]) {
        assert!(outcome.stdout.contains("own handler") && !outcome.stderr.contains("crashed"), "{outcome}");
    }
}

#[test]
fn a_handler_that_passes_a_signal_on_does_as_it_would_without_candor() {
    healthy("chained_handler");
    for outcome in everywhere(vec![Venue::Here], &format!("{IN_GRID_ENGINE} launch chained_handler")) {
        assert!(outcome.status.success(), "{outcome}");
    }
    // One rank that saw no handler before its own is enough to end the job.
    for outcome in everywhere(vec![Venue::Here], &format!("{IN_GRID_ENGINE} launch dying_handler")) {
        assert_eq!(outcome.status.code(), Some(128 + 15), "{outcome}");
    }
}

#[test]
fn a_rank_that_is_killed_ends_the_job_and_is_its_only_cause() {
    for outcome in check("killed", "", FAILS, &["candor: rank 3 ", "killed"]) {
        assert_eq!(outcome.stderr.matches("candor:").count(), 1, "{outcome}");
    }
}
