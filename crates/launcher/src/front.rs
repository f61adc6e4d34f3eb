//! The process that the user or a remote shell started. It stays in the shell's job, and stands in for the ranks there.
#![allow(unsafe_code, reason = "the agent is forked, which costs far less than starting a program")]

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::AsFd;

use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::agent::Role;
use crate::cause::Exit;
use crate::plan::Plan;
use crate::signals::Signals;
use crate::{Error, Job, agent, input, orphans, remote, report, wait};

/// Runs `job` to its end, reports any failure, and exits with the job's status.
///
/// This takes over the process, which must have no other thread.
pub fn launch(job: &Job) -> ! {
    exit(Plan::new(job).and_then(|plan| {
        if job.show_only {
            return io::stdout()
                .write_all(remote::describe(&plan).as_bytes())
                .map(|()| 0)
                .map_err(Error::Output);
        }
        let is_relayed = !job.no_input && (plan.local != Some(0) || io::stdin().is_terminal());
        let (input, relay) = is_relayed.then(io::pipe).transpose()?.unzip();
        run(Role::Root(plan.into(), input), relay)
    }))
}

/// If another host's launcher has started this program as its agent, serves that and exits.
///
/// A program that calls [`launch`] must call this before it does anything else.
pub fn serve_if_agent() {
    match std::env::args_os().nth(1) {
        Some(word) if word == remote::AGENT => exit(run(Role::Piped, None)),
        Some(word) if word == remote::slurm::AGENT => exit(run(Role::Invited, None)),
        _ => {}
    }
}

fn exit(result: Result<u8, Error>) -> ! {
    std::process::exit(result.unwrap_or_else(|error| error.report()).into())
}

/// Copies standard input to `relay`, if there is one. Returns twice: in the agent, and then in the front.
fn run(role: Role, relay: Option<PipeWriter>) -> Result<u8, Error> {
    let signals = Signals::capture()?;
    orphans::adopt()?;
    // Children from before the launcher's exec, such as a shell's `>(tee log)`, are not the job's.
    let has_strangers = orphans::exist();
    let front = process::getpid();
    // SAFETY: the process has one thread, so the child finds no lock held.
    let agent = match unsafe { libc::fork() } {
        ..0 => return Err(io::Error::last_os_error().into()),
        pid => Pid::from_raw(pid),
    };
    let Some(agent) = agent else {
        drop(relay);
        return agent::run(role, front, &signals);
    };
    drop(role);
    if let Some(relay) = relay {
        // However the relay ends, rank 0 then sees the end of its input.
        std::thread::Builder::new().spawn(|| input::relay(relay))?;
    }
    let exit = pass_on_signals(agent, &signals)?;
    if let Exit::Signal(_) = exit {
        orphans::kill(|pid| !has_strangers || process::getsid(Some(pid)) == Ok(agent))?;
        report(format_args!("the launcher's agent {exit}, which ended the job"));
    }
    Ok(exit.status())
}

fn pass_on_signals(agent: Pid, signals: &Signals) -> io::Result<Exit> {
    loop {
        wait::for_input([signals.as_fd()], None)?;
        while let Some((signal, _)) = signals.take()? {
            if signal != Signal::CHILD {
                process::kill_process(agent, signal)?;
            } else if let Some((_, status)) = process::waitpid(Some(agent), WaitOptions::NOHANG)? {
                return Ok(status.into());
            }
            if signal == Signal::TSTP {
                process::kill_process(process::getpid(), Signal::STOP)?;
            }
        }
    }
}
