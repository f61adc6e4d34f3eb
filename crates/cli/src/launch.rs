//! What `mpiexec` and `mpirun_rsh` share: the settings, the time limits and the way to the hosts.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};
use candor_affinity::Rule;
use candor_launcher::{Inherit, Job, Method, Program, report};
use candor_settings::{CHECKED, IN_BATCH_JOB, Sources, switch};

use crate::flags::Words;
use crate::hosts::batch::{self, System};
use crate::{info, prefix, variable};

/// A way to start agents: the method, and the words of a command that stands in for its own.
pub type Launcher = (Method, &'static [&'static str]);

/// Reads the name of a launcher.
pub fn launcher(words: &mut Words) -> Result<Option<Launcher>> {
    let launchers: [(_, Launcher); _] = [
        ("ssh", (Method::Ssh, &[])),
        ("rsh", (Method::Rsh, &[])),
        ("fork", (Method::Fork, &[])),
        ("slurm", (Method::Srun, &[])),
        ("srun", (Method::Srun, &[])),
        ("pbs", (Method::Ssh, &[])),
        ("lsf", (Method::Rsh, &["blaunch"])),
        ("sge", (Method::Rsh, &["qrsh", "-inherit", "-V"])),
    ];
    words.choice(&launchers).map(Some)
}

/// Reads a time limit, where 0 and Hydra's -1 are none.
pub fn time_limit(text: &str) -> Result<Option<Duration>> {
    let seconds: i32 =
        text.trim().parse().ok().with_context(|| format!("{text:?} is not a number of seconds"))?;
    Ok(u64::try_from(seconds).ok().and_then(limit))
}

fn limit(seconds: u64) -> Option<Duration> {
    (seconds > 0).then(|| Duration::from_secs(seconds))
}

/// A job with what the environment says, for a command line to change.
pub fn new_job() -> Result<Job> {
    let text = |name| variable(name).map(|value| value.to_string_lossy().into_owned());
    let timeout =
        text("MPIEXEC_TIMEOUT").map_or(Ok(None), |text| time_limit(&text)).context("MPIEXEC_TIMEOUT")?;
    let debug = text("HYDRA_DEBUG").unwrap_or("0".into());
    let trace = switch(&debug).with_context(|| format!("HYDRA_DEBUG is {debug:?}, but must be 0 or 1"))?;
    Ok(Job { swap_from: Some(prefix()?.join("lib")), timeout, trace, ..Job::default() })
}

/// Checks the job's settings and runs it. Returns only if it cannot start.
pub fn run(mut job: Job, launcher: Option<Launcher>) -> Result<()> {
    let (method, command) = launcher.unwrap_or_else(|| (default_method(&job), &[]));
    job.remote.method = method;
    if let [executable, arguments @ ..] = command {
        job.remote.executable.get_or_insert(executable.into());
        job.remote.arguments.splice(..0, arguments.iter().map(Into::into));
    }
    job.environment.extend(batch::is_allocated().then(|| (IN_BATCH_JOB.into(), "1".into())));
    settle(&mut job)?;
    candor_launcher::launch(&job)
}

/// `srun` serves only the hosts of its allocation, under the names that Slurm has for them.
fn default_method(job: &Job) -> Method {
    let allocated = variable("SLURM_JOB_ID").and_then(|_| batch::hosts(Some(System::Slurm)).ok()?);
    let allocated: HashSet<_> = allocated.iter().flatten().map(|entry| &entry.name).collect();
    let mut used = job.hosts.iter().filter(|host| !host.ranks.is_empty());
    let by_slurm = !allocated.is_empty() && used.all(|host| allocated.contains(&host.name));
    if by_slurm && job.remote.executable.is_none() { Method::Srun } else { Method::Ssh }
}

/// Reads the settings once for all ranks, so that each mistake is told once and no rank opens the files.
fn settle(job: &mut Job) -> Result<()> {
    let own = Sources::new(std::env::vars_os().chain(job.environment.iter().cloned()));
    let launch = own.launch()?;
    job.remote.tree_width = launch.tree_width;
    job.remote.start_timeout =
        limit(launch.start_timeout as u64).unwrap_or(Duration::from_secs(u32::MAX.into()));
    job.remote.host_timeout = limit(launch.host_timeout as u64);
    job.start_report = limit(launch.start_report as u64);

    let mut checked = own.variable(CHECKED).unwrap_or(",").to_owned();
    let (mut warnings, mut first_rank) = (BTreeMap::new(), 0);
    for program in &mut job.programs {
        let sources = Sources::new(
            inherited(program).chain(job.environment.iter().chain(&program.environment).cloned()),
        );
        let ports = sources.settings()?.tcp_ports;
        job.remote.ports = ports.first..=ports.last;
        Rule::new(&sources.affinity()?)?;
        warnings.extend(sources.warnings().into_iter().map(|warning| (warning.text, warning.name)));
        if first_rank == 0 && sources.is_on("MV2_SHOW_ENV_INFO") {
            report(format_args!("the settings in effect\n{}", info::settings(&sources)));
        }
        program.environment.extend(sources.of_files().map(|(name, value)| (name.into(), value.into())));
        // That rank tells, for all of the program's, if it cannot be put on Candor.
        program.environment.push(("CANDOR_JOB_FIRST_RANK".into(), first_rank.to_string().into()));
        first_rank += program.ranks;
    }
    for (text, name) in warnings {
        report(format_args!("warning: {text}"));
        checked += &format!("{name},");
    }
    job.environment.push((CHECKED.into(), checked.into()));
    Ok(())
}

/// The launcher's variables that the ranks of `program` get. A login gives them `HOME`.
fn inherited(program: &Program) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| match &program.inherit {
        Inherit::Only(names) | Inherit::Login(names) => name == "HOME" || names.contains(name),
        Inherit::All | Inherit::Unset => true,
    })
}
