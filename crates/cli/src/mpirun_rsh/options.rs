//! `mpirun_rsh`'s options.

use std::ffi::OsString;

use anyhow::bail;
use candor_launcher::{Inherit, Job, Method};

use crate::flags::{Flag, Options, flag, set};
use crate::launch::{self, Launcher};

/// All that the options say.
#[derive(Default)]
pub struct Request {
    /// Without its programs and hosts.
    pub job: Job,
    pub ranks: Option<usize>,
    pub per_slot: Option<usize>,
    pub host_file: Option<OsString>,
    pub config_file: Option<OsString>,
    pub launcher: Option<Launcher>,
    pub inherit: Option<Inherit>,
    pub group: Option<OsString>,
    /// The words that put a rank in a window.
    pub window: &'static [&'static str],
    /// What to print in place of running a job.
    pub answer: Option<String>,
}

pub const OPTIONS: Options<Request> = Options {
    command: "mpirun_rsh",
    usage: &[
        "[OPTIONS] -np N (-hostfile FILE | HOST1 ... HOSTN) [NAME=VALUE]... PROGRAM [ARGUMENTS]",
        "[OPTIONS] -config FILE (-hostfile FILE | HOST1 ... HOSTN) [NAME=VALUE]...",
    ],
    sections: &[("Options, which may be abbreviated", FLAGS)],
    abbreviates: true,
};

const FLAGS: &[Flag<Request>] = &[
    flag("np n", "N", "run N ranks", |request, words| set(&mut request.ranks, Some(words.count()?))),
    flag(
        "hostfile machinefile",
        "FILE",
        "take the hosts from FILE, a HOST[:SLOTS] on each line",
        |request, words| set(&mut request.host_file, Some(words.operand()?)),
    ),
    flag("ppn", "COUNT", "put COUNT ranks on each slot", |request, words| {
        set(&mut request.per_slot, Some(words.count()?))
    }),
    flag(
        "config",
        "FILE",
        "run the programs of FILE, a `-n COUNT : PROGRAM [ARGUMENTS]` on each line",
        |request, words| set(&mut request.config_file, Some(words.operand()?)),
    ),
    flag("ssh", "", "reach the hosts by ssh (default, except in a Slurm allocation)", |request, _| {
        set(&mut request.launcher, Some((Method::Ssh, &[])))
    }),
    flag("rsh", "", "reach the hosts by rsh", |request, _| {
        set(&mut request.launcher, Some((Method::Rsh, &[])))
    }),
    flag("launcher", "NAME", "ssh, rsh or srun", |request, words| {
        set(&mut request.launcher, launch::launcher(words)?)
    }),
    flag("export", "", "pass all variables that the remote shell has not set", |request, _| {
        set(&mut request.inherit, Some(Inherit::Unset))
    }),
    flag("export-all", "", "pass all variables", |request, _| set(&mut request.inherit, Some(Inherit::All))),
    flag("sg", "GROUP", "run the ranks with this group id", |request, words| {
        set(&mut request.group, Some(words.operand()?))
    }),
    flag("xterm", "", "run each rank in an xterm", |request, _| set(&mut request.window, &["xterm", "-e"])),
    flag("debug", "", "run each rank under gdb in an xterm", |request, _| {
        set(&mut request.window, &["xterm", "-e", "gdb", "--args"])
    }),
    flag("tv", "", "refused: TotalView cannot attach through this launcher", |_, _| {
        bail!("TotalView cannot attach through Candor's launcher; -debug runs each rank under gdb")
    }),
    flag("show", "", "print what would run where, and run nothing", |request, _| {
        set(&mut request.job.show_only, true)
    }),
    flag("no-swap", "", "leave programs on the MPI library that they were built for", |request, _| {
        set(&mut request.job.swap_from, None)
    }),
    flag("fastssh legacy", "", "no effect: every launch is a tree, with one agent on each host", |_, _| {
        Ok(())
    }),
    flag("v version", "", "print Candor's version", |request, _| {
        set(&mut request.answer, Some(format!("Version: Candor {}", crate::VERSION)))
    }),
    flag("h help", "", "print this help", |request, _| set(&mut request.answer, Some(OPTIONS.help()))),
];
