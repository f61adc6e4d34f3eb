//! Programs that were built for the standard ABI.

use std::path::PathBuf;

use candor_jobs::{Program, candor, peer};

fn pass(prefix: Option<PathBuf>, sources: &str) -> Option<()> {
    let prefix = prefix?;
    sources.split(' ').try_for_each(|source| {
        Program::compile_for_standard_abi(&prefix, source).map(|program| program.on(3).passes())
    })
}

/// Between them these use every kind of handle, constant, special address and callback.
#[test]
fn built_by_candor() {
    pass(candor(), "attributes.c bad_arguments.c collectives.c error_handlers.c matching.c operations.c");
    pass(candor(), "generalized.c neighbours.c requests.c sessions.c tools.c type_objects.c");
    pass(candor(), "buffers.c file_accesses.c one_sided.c partitioned.c");
}

#[test]
fn built_by_mpich() {
    pass(peer("mpich"), "environment.c requests.c datatypes.c");
}
