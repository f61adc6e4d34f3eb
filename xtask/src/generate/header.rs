//! Fills in the template of an ABI's header.

use super::constants::{self, Section};
use super::standard::Interface;
use super::{Abi, NOTICE};

pub fn text(interface: &Interface, constants: &[Section], abi: Abi) -> String {
    let callbacks: Vec<_> = interface.callbacks.iter().map(|it| format!("typedef {}", it.c(""))).collect();
    let declared = || interface.calls.iter().filter(|call| call.is_declared);
    let calls = |prefix| declared().map(|call| call.c(prefix)).collect::<Vec<_>>().join("\n");
    [include_str!("mpi.h.in"), include_str!("mpi_abi.h.in")][abi as usize]
        .replace("@NOTICE@", NOTICE)
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CONSTANTS@", constants::c(constants, abi).trim_end())
        .replace("@CALLBACKS@", &callbacks.join("\n"))
        .replace("@CALLS@", &calls(""))
        .replace("@PROFILING_CALLS@", &calls("P"))
}
