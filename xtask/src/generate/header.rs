//! Fills in `mpi.h.in`.

use super::NOTICE;
use super::constants::{self, Section};
use super::standard::Interface;

pub fn text(interface: &Interface, constants: &[Section]) -> String {
    let callbacks: Vec<_> = interface.callbacks.iter().map(|it| format!("typedef {}", it.c(""))).collect();
    let calls = |prefix| interface.calls.iter().map(|call| call.c(prefix)).collect::<Vec<_>>().join("\n");
    include_str!("mpi.h.in")
        .replace("@NOTICE@", NOTICE)
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", constants::c(constants).trim_end())
        .replace("@CALLBACKS@", &callbacks.join("\n"))
        .replace("@CALLS@", &calls(""))
        .replace("@PROFILING_CALLS@", &calls("P"))
}
