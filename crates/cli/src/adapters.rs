//! What a rank on this host would find of RDMA, for `candor info` and `candor doctor`.

use candor_settings::{Caching, Settings};
use candor_transport::verbs::{self, Survey};

use crate::doctor::PROBLEM;

/// What a rank's queues take with the default settings, and then some.
const LEAST_LOCKABLE: usize = 8 << 20;
/// Below this, the buffers of long messages and windows soon find no room.
const AMPLE_LOCKABLE: usize = 1 << 30;

/// A line for each port, and for each thing that is amiss.
pub fn findings(settings: &Settings) -> String {
    if !settings.transports.verbs {
        return "RDMA ports: not used, since CANDOR_TRANSPORT leaves out verbs".into();
    }
    let Survey { usable, troubles } = verbs::survey(settings);
    let mut lines: Vec<_> = usable.iter().map(|port| format!("RDMA port: {port}")).collect();
    // Many an adapter has a second port with no cable.
    let label = if usable.is_empty() { PROBLEM } else { "note: " };
    lines.extend(troubles.iter().map(|trouble| format!("{label}{trouble}")));
    if lines.is_empty() {
        lines.push("RDMA ports: none".into());
    } else if !usable.is_empty() {
        lines.extend(about_locking().into_iter().chain(about_registering(settings)));
    }
    lines.join("\n")
}

fn about_locking() -> Option<String> {
    let limit = verbs::lockable().filter(|&limit| limit < AMPLE_LOCKABLE)?;
    let (label, effect) = match limit {
        ..LEAST_LOCKABLE => (PROBLEM, "which may be too little for an adapter's queues"),
        _ => ("note: ", "so long messages may have to be copied"),
    };
    Some(format!(
        "{label}a rank may lock only {} KiB of memory, {effect}: set memlock to unlimited in \
         /etc/security/limits.conf, or LimitMEMLOCK in the unit of sshd or the batch daemon",
        limit >> 10
    ))
}

fn about_registering(settings: &Settings) -> Option<String> {
    if !settings.verbs_remote_memory {
        return None;
    }
    if !candor_ibverbs::fork_copies_pinned_pages() {
        let remedy = "update Linux and rdma-core";
        return Some(format!(
            "note: every message is copied, since pinned pages are not known to be safe across fork: {remedy}"
        ));
    }
    let error = (settings.verbs_caching == Caching::Watch).then(candor_os::pages::check_watch)?.err()?;
    Some(format!(
        "note: only memory from MPI_Alloc_mem and MPI_Win_allocate stays registered, since userfaultfd fails: {error}; \
         it needs Linux 5.13, or 6.10 on aarch64, and a container must allow it"
    ))
}
