//! Runs a job across the hosts of `scripts/beds/hosts`, and times it without the bed's own set-up.

use std::path::Path;
use std::process::Command;

use crate::root;

/// Runs its arguments as a job with two ranks on each host, and prints the time as a sample.
const STOPWATCH: &str = r#"
    start=${EPOCHREALTIME//[.,]}
    "$0" -f "$BED_HOSTFILE" -ppn 2 "$@" || exit
    echo "job $((${EPOCHREALTIME//[.,]} - start)) us""#;

pub fn is_available() -> bool {
    rustix::process::geteuid().is_root() && Path::new("/usr/sbin/sshd").exists()
}

/// A command that runs `launcher` on the head of a bed for `ranks`, whose nodes see the `shared` folders.
pub fn command(launcher: &Path, ranks: u32, shared: [&Path; 2]) -> Command {
    let mut command = Command::new(root().join("scripts/beds/hosts"));
    command.arg("-n").arg(ranks.div_ceil(2).to_string());
    for folder in shared {
        command.arg("-w").arg(folder);
    }
    command.args(["--", "bash", "-c", STOPWATCH]).arg(launcher);
    command
}
