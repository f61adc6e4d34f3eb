//! How an agent begins: it learns its part, starts its children, then its ranks, and connects their streams.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::{Events, Interest, Poll};
use rustix::process::{self, Pid, Signal};

use super::{Agent, Children, Source};
use crate::link::{self, Frame, Link};
use crate::memory::Kills;
use crate::message::{Message, Stream};
use crate::output::{Pumps, Routes};
use crate::plan::{HostId, Plan};
use crate::remote::slurm;
use crate::signals::Signals;
use crate::spawn::{Input, Spawner};
use crate::tree::Node;
use crate::{Error, binding, locate, orphans, text, wait};

/// How long an agent waits to be told its part. It cannot know the job's own limits yet.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// Where an agent's part comes from.
pub enum Role {
    /// It runs the whole job. The pipe carries standard input, if rank 0 cannot have that as it is.
    Root(Arc<Plan>, Option<PipeReader>),
    /// Its parent is at its standard input and output.
    Piped,
    /// Its parent has invited it through `srun`.
    Invited,
}

/// Runs an agent for the `front` process, and gives its exit status.
pub fn run(role: Role, front: Pid, signals: &Signals) -> Result<u8, Error> {
    // In a session of its own, the agent outlives a kill of the front's whole process group.
    process::setsid()?;
    process::set_parent_process_death_signal(Some(Signal::CHILD))?;
    orphans::adopt()?;
    let spawner = Spawner::new(signals.original_mask)?;
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(256));
    let (plan, node, parent, input) = match role {
        Role::Root(plan, input) => (plan.clone(), Node::root(plan, Instant::now()), None, input),
        Role::Piped | Role::Invited => {
            let mut parent = Link::to_parent();
            let (reader, writer) = channel(&role)?;
            parent.attach(reader, writer, Source::Above.watch(&poll))?;
            let Some((plan, host, below)) = await_part(&mut parent, &mut poll, &mut events)? else {
                return Ok(1);
            };
            (plan.clone(), Node::branch(plan, host, &below, Instant::now()), Some(parent), None)
        }
    };
    Source::Signals.watch(&poll).add(signals, Interest::READABLE)?;
    let hub = super::watch::open_hub(&plan, &node)?;
    Source::Hub.watch(&poll).add(&hub, Interest::READABLE)?;
    let desk = candor_pmi::Desk::new()?;
    Source::Desk.watch(&poll).add(&desk, Interest::READABLE)?;
    let mut agent = Agent {
        front,
        signals,
        plan,
        node,
        hub,
        poll,
        events,
        parent,
        children: Children::default(),
        notes: None,
        ranks: Vec::new(),
        place_of: Default::default(),
        desk,
        on_spares: Default::default(),
        kills: None,
        stirred: Default::default(),
    };
    let served = agent.start(&spawner, input).and_then(|pumps| Ok((pumps, agent.serve_to_the_end()?)));
    orphans::kill(|_| true)?;
    let (pumps, deadline) = served?;
    if agent.parent.is_some() { agent.take_leave(pumps) } else { agent.conclude(pumps, deadline) }
}

fn channel(role: &Role) -> io::Result<(OwnedFd, OwnedFd)> {
    if let Role::Invited = role {
        let connection = slurm::call_back()?;
        return Ok((connection.try_clone()?.into(), connection.into()));
    }
    Ok((io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?))
}

/// What a [`Message::Start`] holds.
type Part = (Arc<Plan>, HostId, Vec<HostId>);

/// `None` if the parent gives up first.
fn await_part(parent: &mut Link, poll: &mut Poll, events: &mut Events) -> io::Result<Option<Part>> {
    let deadline = Instant::now() + LONGEST_SILENCE;
    loop {
        parent.flush();
        match parent.receive() {
            Ok(Some(Frame::Message(Message::Start { plan, host, below }))) => {
                return Ok(Some((plan, host, below)));
            }
            Ok(None) if Instant::now() < deadline => wait::for_events(poll, events, Some(deadline))?,
            Err(link::End::Garbled(_)) => return Err(io::Error::other("mpiexec is another build of Candor")),
            _ => return Ok(None),
        }
    }
}

impl Agent<'_> {
    fn start(&mut self, spawner: &Spawner, mut input: Option<PipeReader>) -> Result<Pumps, Error> {
        let plan = self.plan.clone();
        let host = self.node.host();
        spawner.make_room(
            host.map_or(0, |host| plan.layout.count_on(host) as usize),
            self.node.children().len(),
        )?;
        let mut routes = Routes::new(&plan, self.parent.is_none())?;
        if self.parent.is_none() {
            let (size, hosts) = (
                text::count(plan.layout.size() as usize, "rank"),
                text::count(plan.layout.hosts() as usize, "host"),
            );
            self.node.trace(|| format!("starting {size} on {hosts}"), Instant::now());
            let (pipe, notes) = link::feed(Source::Above.watch(&self.poll))?;
            routes.add_notes(pipe);
            self.notes = Some(notes);
        }
        self.children = Children::start(&plan, &mut self.node, spawner, &self.poll);
        for (child, link) in self.children.links.iter_mut().enumerate() {
            for stream in routes.carried() {
                routes.add_child(child, stream, link.feed(stream, Source::Child(child).watch(&self.poll))?);
            }
        }
        // Rank 0's host is the first, so its agent is the root or the root's first child.
        if let Some(pipe) = input.take_if(|_| host != Some(0)) {
            self.children.links[0].tap(Stream::Input, pipe, Source::Child(0).watch(&self.poll))?;
        }
        let input = match (&mut self.parent, input) {
            _ if plan.job.no_input || host != Some(0) => Input::Nothing,
            (Some(parent), _) => Input::Pipe(parent.feed(Stream::Input, Source::Above.watch(&self.poll))?),
            (None, pipe) => pipe.map_or(Input::Inherited, Input::Pipe),
        };
        if let Some(Err(error)) = host.map(|host| self.start_ranks(host, spawner, &input, &mut routes)) {
            self.place_of.drain().for_each(|(pid, _)| _ = process::kill_process_group(pid, Signal::KILL));
            self.node.handle_failure(&error, Instant::now());
        }
        // This can wait until the ranks are on their way.
        self.kills = Kills::watch();
        // Threads come last: with them, each growth of the descriptor table would sleep for milliseconds.
        let (pumps, upward) = routes.start()?;
        if let Some(parent) = &mut self.parent {
            for (stream, pipe) in upward {
                parent.tap(stream, pipe, Source::Above.watch(&self.poll))?;
            }
        }
        // More may have come together with this agent's part.
        self.read_parent();
        Ok(pumps)
    }

    fn start_ranks(
        &mut self,
        host: HostId,
        spawner: &Spawner,
        input: &Input,
        routes: &mut Routes,
    ) -> Result<(), Error> {
        let mut programs = locate::programs(&self.plan, host)?;
        let binding = binding::plan(&mut programs, &self.plan.host(host).name)?;
        binding.notes.into_iter().for_each(|note| self.node.note(note, Instant::now()));
        routes.open_files(programs.iter().flat_map(|located| &located.ranks))?;
        let (name, desk) = self.desk.variable();
        for located in &mut programs {
            located.environment.insert(name.into(), desk.clone().into());
            let image = spawner.image(located)?;
            for &rank in &located.ranks {
                let place = self.ranks.len();
                let input = if rank == 0 { input } else { &Input::Nothing };
                let started =
                    spawner.start(&image, rank, place as u32, input, binding.cpus[place].as_ref())?;
                self.place_of.insert(started.pid, place);
                Source::Rank(place).watch(&self.poll).add(&started.pmi, Interest::READABLE)?;
                self.ranks.push((started.pid, started.pmi));
                routes.add_rank(rank, started.stdout, started.stderr);
                let line = || {
                    format!(
                        "{} is process {}: {}",
                        text::ranks(&[rank]),
                        started.pid,
                        located.program.command_line()
                    )
                };
                self.node.trace(line, Instant::now());
            }
        }
        Ok(())
    }
}
