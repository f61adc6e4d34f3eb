//! The process that the user started. It stays in the shell's job, and stands in for the ranks there.
#![allow(unsafe_code, reason = "the agent is forked, which costs far less than starting a program")]

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::cause::Exit;
use crate::signals::Signals;
use crate::{Error, Job, agent, orphans, report, terminal, wait};

/// Runs `job` to its end, reports any failure, and exits with the job's status.
///
/// This takes over the process, which must have no other thread.
pub fn launch(job: &Job) -> ! {
    std::process::exit(run(job).unwrap_or_else(|error| error.report()).into())
}

/// Returns twice: in the agent, and then in the front.
fn run(job: &Job) -> Result<u8, Error> {
    let signals = Signals::capture()?;
    orphans::adopt()?;
    let (typed, keyboard) = io::stdin().is_terminal().then(io::pipe).transpose()?.unzip();
    let front = process::getpid();
    // SAFETY: the process has one thread, so the child finds no lock held.
    let agent = match unsafe { libc::fork() } {
        ..0 => return Err(io::Error::last_os_error().into()),
        pid => Pid::from_raw(pid),
    };
    let Some(agent) = agent else {
        drop(keyboard);
        return agent::run(job, front, &signals, typed);
    };
    drop(typed);
    if let Some(keyboard) = keyboard {
        // However the relay ends, rank 0 then sees the end of its input.
        std::thread::Builder::new().spawn(|| terminal::relay(keyboard))?;
    }
    let exit = pass_on_signals(agent, &signals)?;
    if let Exit::Signal(_) = exit {
        // Children from before the launcher's exec, such as a shell's `>(tee log)`, are not the job's.
        orphans::kill(|pid| process::getsid(Some(pid)) == Ok(agent))?;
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
