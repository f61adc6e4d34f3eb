//! The commands that start agents on other hosts.

pub mod slurm;

use std::ffi::OsStr;
use std::process::Command;

use crate::plan::{HostId, Plan};
use crate::{Method, text};

/// The first argument of a program that is to be an agent, with its parent at its standard input and output.
pub const AGENT: &str = "--candor-agent";

/// The command that starts the agents of `hosts`, of which there is one unless the method is Slurm's.
///
/// All that the user gave travels over the link, so a remote shell sees only Candor's own path.
pub fn command(plan: &Plan, hosts: &[HostId]) -> Command {
    let (remote, host) = (&plan.job.remote, plan.host(hosts[0]));
    let executable = &plan.origin.executable;
    let mut command = Command::new(if remote.method == Method::Fork { executable } else { remote.command() });
    match remote.method {
        Method::Fork => _ = command.arg(AGENT),
        Method::Srun => slurm::arrange(&mut command, plan, hosts),
        Method::Ssh | Method::Rsh => {
            command.args(&remote.arguments);
            if remote.method == Method::Ssh && remote.executable.as_deref().is_none_or(is_ssh) {
                let forwards_x = remote.arguments.iter().any(|word| word == "-X" || word == "-Y");
                command.args((!forwards_x).then_some("-x"));
                // No terminal; and no new shared connection, which would be ended with the job.
                command.args(["-T", "-oControlMaster=no"]);
            }
            command.args(host.user.iter().flat_map(|user| ["-l", user]));
            command.arg(&host.name).arg(text::quote(executable)).arg(AGENT);
        }
    }
    command
}

/// Sites put wrappers in ssh's place, which need not know its options.
fn is_ssh(executable: &OsStr) -> bool {
    std::path::Path::new(executable).ends_with("ssh")
}

/// How each host would be reached and what it would run.
pub fn describe(plan: &Plan) -> String {
    let line = |hosts: &[HostId]| {
        let command = command(plan, hosts);
        text::command(command.get_program(), command.get_args()) + "\n"
    };
    let is_slurm = plan.job.remote.method == Method::Srun;
    let mut text = if is_slurm && plan.is_spread() { line(&plan.remote_hosts()) } else { String::new() };
    for host in 0..plan.layout.hosts() {
        if !is_slurm && plan.local != Some(host) {
            text += &line(&[host]);
        }
        for (program, ranks) in plan.programs_on(host) {
            text +=
                &format!("  {}: {}: {}\n", plan.host(host).name, text::ranks(&ranks), program.command_line());
        }
    }
    text
}
