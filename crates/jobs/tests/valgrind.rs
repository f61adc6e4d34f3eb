//! Under Valgrind's memcheck, Candor causes no report and hides none.

use candor_jobs::{Outcome, Program, Venue, has_program};

/// With the options that users pass, which count a block that is only possibly lost as an error.
const VALGRIND: &str = "valgrind -q --fair-sched=try --leak-check=full --error-exitcode=9";

/// Runs two ranks.
fn memcheck(source: &str, transport: &str, arguments: &str) -> Option<Outcome> {
    let program = Program::compile(source).filter(|_| has_program("valgrind"))?;
    let script = format!(
        "CANDOR_START_REPORT=0 CANDOR_STALL_REPORT=900 CANDOR_TRANSPORT={transport} mpiexec -n 2 {VALGRIND} $program {arguments}"
    );
    Some(Venue::Here.run(&script, &program))
}

#[track_caller]
fn is_clean(source: &str, transport: &str, arguments: &str) {
    let Some(outcome) = memcheck(source, transport, arguments) else { return };
    assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome}");
    assert_eq!(outcome.stdout.matches(" passed\n").count(), 2, "{outcome}");
}

#[test]
fn every_kind_of_operation_over_shared_memory() {
    is_clean("stress.c", "shm", "1 60 2");
}

#[test]
fn every_kind_of_operation_over_tcp() {
    is_clean("stress.c", "tcp", "2 60 2");
}

#[test]
fn every_kind_of_request() {
    is_clean("volume.c", "shm", "256");
}

#[test]
fn every_kind_of_object() {
    is_clean("many_objects.c", "shm", "256");
}

#[test]
fn a_fault_of_the_program_s_is_traced_through_the_library() {
    let Some(outcome) = memcheck("short_buffer.c", "shm", "") else { return };
    let (access, _) = outcome.stderr.split_once("Address").unwrap_or_default();
    assert!(access.contains("Invalid read") && access.contains("main (short_buffer.c:"), "{outcome}");
}

#[test]
fn a_process_with_no_launcher() {
    let Some(program) = Program::compile("whereabouts.c").filter(|_| has_program("valgrind")) else { return };
    let outcome = Venue::Here.run(&format!("{VALGRIND} $program"), &program);
    assert!(outcome.status.success() && outcome.stderr.is_empty(), "{outcome}");
}
