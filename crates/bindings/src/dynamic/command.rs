//! The `mpiexec` command that starts a spawned job.

#![allow(
    unsafe_code,
    reason = "asks the loader where this library is, and takes a variable out of the environment"
)]

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use candor_transport::tcp::port::PortName;

use super::names;
use crate::{Info, Result};

/// Tells a spawned job where its parents wait. Unlike a command line, the environment keeps the key private.
const PARENT: &str = "CANDOR_JOB_PARENT";

/// How many processes this one has spawned.
static SPAWNED: AtomicUsize = AtomicUsize::new(0);

/// One of the programs of a job.
#[derive(Clone)]
pub(crate) struct Program {
    /// Its name, and then its arguments.
    pub words: Vec<OsString>,
    pub count: usize,
    pub info: Info,
}

/// The command that runs `programs`, which connect to `parents`. The spawning job has `own_size` ranks.
pub(crate) fn launcher(programs: &[Program], parents: &PortName, own_size: usize) -> Result<Command> {
    let mut command = Command::new(mpiexec());
    command.env(PARENT, parents.to_string()).env(names::FAMILY, names::family()?).stdin(Stdio::null());
    // The binding was meant for the parents, and would put the children on their cores.
    command.env("CANDOR_AFFINITY", "0").env("CANDOR_BIND_TO", "none");
    if let Some(universe) = crate::runtime::universe_size()?.filter(|&universe| universe > own_size) {
        command.args(["-usize", &universe.to_string()]);
    }
    let job_hosts = std::env::var(candor_settings::JOB_HOSTS).ok();
    let names_hosts =
        |program: &Program| ["host", "hosts", "hostfile"].iter().any(|key| program.info.get(key).is_some());
    for (index, Program { words, count, info }) in programs.iter().enumerate() {
        let hint = |key| info.get(key).map(OsStr::from_bytes);
        let taken = own_size + SPAWNED.fetch_add(*count, Relaxed);
        command.args((index > 0).then_some(":")).args(["-n", &count.to_string()]);
        command.arg("-wdir").arg(hint("wdir").unwrap_or(".".as_ref()));
        // Hosts that are left out would default to the first program's.
        match (hint("host").or(hint("hosts")), hint("hostfile"), &job_hosts) {
            (Some(hosts), ..) => command.arg("-hosts").arg(hosts),
            (None, Some(file), _) => command.arg("-f").arg(file),
            (None, None, Some(hosts)) => command.args(["-hosts", &slots_after(hosts, taken)]),
            (None, None, None) if programs.iter().any(names_hosts) => command.args(["-hosts", "localhost"]),
            (None, None, None) => &mut command,
        };
        if let Some(path) = hint("path") {
            command.arg("-path").arg(path);
        }
        command.args(["-words", &words.len().to_string(), "--"]).args(words);
    }
    Ok(command)
}

/// A list such as `a:4,b:4`, turned so that it starts after its first `taken` slots.
fn slots_after(hosts: &str, taken: usize) -> String {
    let parse =
        |entry| str::rsplit_once(entry, ':').and_then(|(host, slots)| Some((host, slots.parse().ok()?)));
    let entries: Vec<(&str, usize)> = hosts.split(',').filter_map(parse).collect();
    let mut skipped = taken % entries.iter().map(|(_, slots)| slots).sum::<usize>().max(1);
    let (mut free, mut used) = (Vec::new(), Vec::new());
    for (host, slots) in entries {
        let skip = skipped.min(slots);
        skipped -= skip;
        used.extend((skip > 0).then(|| format!("{host}:{skip}")));
        free.extend((skip < slots).then(|| format!("{host}:{}", slots - skip)));
    }
    [free, used].concat().join(",")
}

/// The launcher that was installed with this library.
fn mpiexec() -> PathBuf {
    candor_os::stack::installed_command("mpiexec").unwrap_or("mpiexec".into())
}

/// The port at which this job's parents wait, if it was spawned. Programs that it runs do not inherit that.
pub(crate) fn take_parents_port() -> Option<OsString> {
    // SAFETY: glibc frees nothing here, so a thread that reads the environment meanwhile is safe.
    std::env::var_os(PARENT).inspect(|_| unsafe { std::env::remove_var(PARENT) })
}

#[cfg(test)]
mod tests {
    use super::slots_after;

    #[test]
    fn spawned_processes_take_the_slots_after_those_in_use() {
        for (taken, expected) in
            [(0, "a:2,[::1]:3"), (1, "a:1,[::1]:3,a:1"), (2, "[::1]:3,a:2"), (9, "[::1]:1,a:2,[::1]:2")]
        {
            assert_eq!(slots_after("a:2,[::1]:3", taken), expected);
        }
    }
}
