//! The tool interface.

use candor_jobs::Program;

#[test]
fn variables_and_events() {
    let Some(program) = Program::compile("tools.c") else { return };
    program.on(3).passes();
}
