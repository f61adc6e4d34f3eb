//! The settings of `mpiexec` and `mpirun_rsh`.

use crate::table::settings;
use crate::value::{Choice, Form, Number};

/// When a program that was built for another MPI is put on Candor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swap {
    /// If Candor has every MPI symbol that it imports.
    Auto,
    /// Whatever it imports.
    Always,
    /// Not at all.
    Never,
}

settings! {
    /// How the launcher reaches and watches the hosts.
    pub struct Launch;

    /// When a program that was built for another MPI is put on Candor. `auto` does so if Candor has every MPI
    /// symbol that it imports.
    "CANDOR_SWAP" => swap: Swap = Swap::Auto,
        Choice(&[("auto", Swap::Auto), ("always", Swap::Always), ("never", Swap::Never)]);
    /// How many hosts the launcher, and each host's agent, starts itself.
    "CANDOR_TREE_WIDTH" => tree_width: usize = 64, Number(1..=65536);
    /// How many seconds a host may take to answer at the start of a job. 0 is no limit.
    "CANDOR_START_TIMEOUT" => start_timeout: usize = 60, Number(0..=1_000_000);
    /// How many seconds a host may be silent before it counts as lost. 0 is no limit.
    "CANDOR_HOST_TIMEOUT" => host_timeout: usize = 120, Number(0..=1_000_000);
    /// After how many seconds of start-up to report which ranks hold it up. 0 is never.
    "CANDOR_START_REPORT" => start_report: usize = 30, Number(0..=1_000_000);
}
