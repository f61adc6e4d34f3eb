//! `candor doctor`: tries what a job would do on each host, and says how to mend what fails.
//!
//! It runs itself as the ranks of real jobs: one job on each host, so that no failure hides another, and then one
//! across the hosts that passed.

mod library;
mod survey;

use std::ffi::OsString;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use self::survey::PROBLEM;
use crate::flags::{Options, Words, flag, set};
use crate::hosts::{self, Entry, batch};
use crate::print;

/// The arguments with which the doctor runs as a rank.
const SURVEY: &str = "--as-survey";
const EXCHANGE: &str = "--as-exchange";
/// Marks the library's warning that adapters do not reach each other, which has its own remedy.
const FALLBACK: &str = " go over TCP: ";
/// How many hosts are tried at once.
const AT_ONCE: usize = 32;
/// Seconds, so that a dead host or a firewall does not take the usual minutes to show.
const LIMITS: [(&str, &str); 3] =
    [("CANDOR_START_TIMEOUT", "15"), ("CANDOR_TCP_TIMEOUT", "10"), ("MPIEXEC_TIMEOUT", "60")];

/// What a failed launch may say, and how to mend it. The first that fits counts.
const REMEDIES: [(&[&str], &str); 7] = [
    (
        &["Host key verification"],
        "ssh to it once by hand, or add its key with ssh-keyscan HOST >> ~/.ssh/known_hosts",
    ),
    (&["Could not resolve"], "correct the name, or add it to /etc/hosts"),
    (&["working directory"], "start jobs from a folder that all hosts have, or give -wdir"),
    (
        &["status 126", "status 127", "has Candor", "another build", "libmpi", "libcandor"],
        "install this Candor there, at the same path",
    ),
    (&["Permission denied"], "let ssh log in with no password: ssh-keygen, then ssh-copy-id HOST"),
    (&["Connection refused"], "start sshd on it"),
    (&[""], "check that the host is up, and that `ssh HOST true` works and asks nothing"),
];
const NETWORK_REMEDY: &str = "name a network that all hosts share in CANDOR_TCP_INTERFACE, or open a range of ports in the \
                              firewalls and name it in CANDOR_TCP_PORTS";

#[derive(Default)]
pub struct Visit {
    hosts: Vec<Entry>,
    /// More options for `mpiexec`.
    options: Vec<OsString>,
}

pub const OPTIONS: Options<Visit> = Options {
    command: "candor doctor",
    usage: &["[-f FILE | -hosts A,B] [-launcher NAME]"],
    sections: &[(
        "Checks the login, version, limits, RDMA ports and connections of each host.\n\nOptions",
        &[
            flag(
                "f hostfile",
                "FILE",
                "check the hosts of FILE (default: the batch job's, or this one)",
                |visit, words| set(&mut visit.hosts, hosts::from_file(words.operand()?)?),
            ),
            flag("hosts host", "A,B", "check these", |visit, words| {
                set(&mut visit.hosts, hosts::from_list(&words.text()?)?)
            }),
            flag("launcher", "NAME", "reach them as mpiexec would with this option", |visit, words| {
                set(&mut visit.options, vec!["-launcher".into(), words.operand()?])
            }),
        ],
    )],
    abbreviates: false,
};

pub fn main(words: Vec<OsString>) -> Result<()> {
    if words == [SURVEY] {
        return survey::main();
    }
    if words == [EXCHANGE] {
        return library::exchange();
    }
    let (mut visit, mut words) = (Visit::default(), Words::from_iter(words));
    OPTIONS.read(&mut visit, &mut words)?;
    ensure!(words.0.is_empty(), "{:?} is no option; -f names a host file", words.0[0]);
    if visit.hosts.is_empty() {
        visit.hosts = batch::hosts(None)?.unwrap_or_else(|| vec![Entry::new(hosts::own_name(), 1)]);
    }
    let mut seen = std::collections::HashSet::new();
    visit.hosts.retain(|entry| seen.insert(entry.name.clone()));
    match visit.examine()? {
        0 => print("No problem was found."),
        problems => {
            print(format!("{problems} problem{} found.", if problems == 1 { " was" } else { "s were" }))?;
            std::process::exit(1)
        }
    }
}

impl Visit {
    /// Prints the findings, and counts the problems.
    fn examine(&self) -> Result<usize> {
        let (mut reached, mut problems) = (Vec::new(), 0);
        for batch in self.hosts.chunks(AT_ONCE) {
            let outcomes: Vec<_> = std::thread::scope(|scope| {
                let jobs: Vec<_> =
                    batch.iter().map(|host| scope.spawn(move || self.run(&[host], SURVEY))).collect();
                jobs.into_iter().map(|job| job.join().expect("running a job does not panic")).collect()
            });
            for (host, outcome) in batch.iter().zip(outcomes) {
                let findings = match outcome? {
                    Ok(findings) => {
                        reached.push(host);
                        findings
                    }
                    Err(report) => {
                        let fits =
                            |(signs, _): &&(&[&str], _)| signs.iter().any(|sign| report.contains(sign));
                        survey::problem(&report, REMEDIES.iter().find(fits).map_or("", |(_, remedy)| remedy))
                    }
                };
                problems += show(&host.name, &findings)?;
            }
        }
        if reached.len() > 1 {
            let findings = match self.run(&reached, EXCHANGE)? {
                Ok(output) => match output.lines().find(|line| line.contains(FALLBACK)) {
                    Some(warning) => warning.replacen("candor: warning: ", PROBLEM, 1),
                    None => "each has exchanged messages with every other".into(),
                },
                Err(report) => survey::problem(&report, NETWORK_REMEDY),
            };
            problems += show(&format!("The {} hosts that were reached", reached.len()), &findings)?;
        }
        Ok(problems)
    }

    /// Runs the doctor as one rank on each of `hosts`, and gives the job's output or else its report.
    fn run(&self, hosts: &[&Entry], role: &str) -> Result<Result<String, String>> {
        let candor = std::env::current_exe().context("cannot find where Candor is installed")?;
        let mut command = Command::new(&candor);
        command.arg("mpiexec").args(&self.options).args(["-n", &hosts.len().to_string()]);
        for Entry { name, user, .. } in hosts {
            command.arg("-host").arg(user.as_ref().map_or(name.clone(), |user| format!("{user}@{name}")));
        }
        command.arg(&candor).args(["doctor", role]).stdin(Stdio::null());
        command.envs(LIMITS.into_iter().filter(|(name, _)| crate::variable(name).is_none()));
        let output = command.output().context("cannot run mpiexec")?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(if output.status.success() {
            Ok(text(&output.stdout) + &text(&output.stderr))
        } else {
            Err(text(&output.stderr))
        })
    }
}

/// Prints findings under a heading, and counts their problems.
fn show(heading: &str, findings: &str) -> Result<usize> {
    print(format!("{heading}:{}", String::from_iter(findings.lines().map(|line| format!("\n  {line}")))))?;
    Ok(findings.lines().filter(|line| line.starts_with(survey::PROBLEM)).count())
}
