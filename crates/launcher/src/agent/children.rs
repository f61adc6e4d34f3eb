//! An agent's links to its children, and the commands that start them.

use std::io::{self, PipeReader, Read};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Instant;

use mio::{Interest, Poll};
use rustix::process::{self, Pid, Signal};

use super::Source;
use crate::cause::Exit;
use crate::link::{End, Frame, Link};
use crate::plan::Plan;
use crate::remote::slurm::Reception;
use crate::spawn::Spawner;
use crate::tree::{ChildEvent, Node, Peer};
use crate::{Method, remote, text};

#[derive(Default)]
pub struct Children {
    pub links: Vec<Link>,
    starters: Vec<Starter>,
    reception: Option<Reception>,
}

/// A running ssh, or whatever else starts agents.
struct Starter {
    /// `None` once it has been reaped.
    pid: Option<Pid>,
    stderr: PipeReader,
    children: Range<usize>,
}

impl Children {
    /// Starts the agents that `node` is to have as children.
    pub fn start(plan: &Plan, node: &mut Node, spawner: &Spawner, poll: &Poll) -> Self {
        let hosts = node.children();
        let mut this = Self { links: hosts.iter().map(|_| Link::to_child()).collect(), ..Self::default() };
        let step = if plan.job.remote.method == Method::Srun { hosts.len().max(1) } else { 1 };
        for children in (0..hosts.len()).step_by(step).map(|first| first..first + step) {
            let hosts = &hosts[children.clone()];
            let mut command = remote::command(plan, hosts);
            node.trace(|| text::command(command.get_program(), command.get_args()), Instant::now());
            let started = io::pipe().and_then(|(stderr, their_stderr)| {
                Source::Starter(this.starters.len()).watch(poll).add(&stderr, Interest::READABLE)?;
                let is_slurm = plan.job.remote.method == Method::Srun;
                command.stdin(Stdio::piped()).stdout(if is_slurm { Stdio::null() } else { Stdio::piped() });
                let mut started = spawner.start_helper(command.stderr(their_stderr))?;
                this.starters.push(Starter {
                    pid: Some(Pid::from_child(&started)),
                    stderr,
                    children: children.clone(),
                });
                let stdin = started.stdin.take().expect("it is piped");
                match started.stdout.take() {
                    Some(stdout) => this.attach(children.start, stdout.into(), stdin.into(), poll),
                    None => Reception::open(plan, hosts, stdin, Source::Reception.watch(poll))
                        .map(|reception| this.reception = Some(reception)),
                }
            });
            if let Err(error) = started {
                let reason = format!("cannot run {}: {error}", command.get_program().display());
                children.for_each(|child| {
                    node.handle_child(child, ChildEvent::Broken(reason.clone()), Instant::now())
                });
            }
        }
        this
    }

    fn attach(&mut self, child: usize, reader: OwnedFd, writer: OwnedFd, poll: &Poll) -> io::Result<()> {
        self.links[child].attach(reader, writer, Source::Child(child).watch(poll))
    }

    /// Takes the calls of agents that `srun` started. The port closes after the last.
    pub fn admit(&mut self, poll: &Poll) -> io::Result<()> {
        let Some(mut reception) = self.reception.take() else { return Ok(()) };
        for (child, connection) in reception.admit(Source::Reception.watch(poll))? {
            self.attach(child, connection.try_clone()?.into(), connection.into(), poll)?;
        }
        self.reception = Some(reception).filter(Reception::awaits_any);
        Ok(())
    }

    /// Tells `node` all that has come from `child`.
    pub fn read(&mut self, child: usize, node: &mut Node) {
        while let Some(frame) = self.links[child].receive().transpose() {
            let event = match frame {
                Ok(Frame::Message(message)) => {
                    node.handle_message(Peer::Child(child), message, Instant::now());
                    continue;
                }
                Ok(Frame::Printed(text)) => ChildEvent::Printed(text),
                Ok(Frame::Greeting) => ChildEvent::Greeted,
                Err(End::Closed) => ChildEvent::Closed,
                Err(End::Garbled(reason)) => ChildEvent::Broken(reason),
            };
            node.handle_child(child, event, Instant::now());
        }
    }

    /// Tells `node` what a starter has printed.
    pub fn read_starter(&mut self, index: usize, node: &mut Node) {
        let Starter { stderr, children, .. } = &mut self.starters[index];
        let mut chunk = [0; 4096];
        while let Ok(count @ 1..) = stderr.read(&mut chunk) {
            for child in children.clone() {
                node.handle_child(child, ChildEvent::Printed(chunk[..count].into()), Instant::now());
            }
        }
    }

    /// Takes the end of a process, which may be a starter.
    pub fn reaped(&mut self, pid: Pid, exit: Exit, node: &mut Node) {
        let Some(index) = self.starters.iter().position(|starter| starter.pid == Some(pid)) else { return };
        self.starters[index].pid = None;
        self.read_starter(index, node);
        for child in self.starters[index].children.clone() {
            node.handle_child(child, ChildEvent::Exited(exit), Instant::now());
            if !self.links[child].is_attached() {
                node.handle_child(child, ChildEvent::Closed, Instant::now());
            }
        }
    }

    /// Gives up a child. If its agent lives, it ends its part of the job on seeing the link close.
    pub fn drop(&mut self, child: usize) {
        self.links[child].close();
        let own = self.starters.iter().find(|starter| starter.children == (child..child + 1));
        if let Some(pid) = own.and_then(|starter| starter.pid) {
            let _ = process::kill_process_group(pid, Signal::KILL);
        }
    }
}
