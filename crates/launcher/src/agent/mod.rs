//! The event loop of an agent: tells its [`Node`] what happens, and does what that says.

mod children;
mod ending;
mod spares;
mod start;
mod watch;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Instant;

use mio::{Events, Poll, Token};
use rustix::net::{RecvFlags, SendFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};

use children::Children;
pub use start::{Role, run};

use crate::link::{Feed, Frame, Link};
use crate::memory::Kills;
use crate::plan::Plan;
use crate::signals::Signals;
use crate::tree::{Action, Node, Peer};
use crate::wait::{self, Watch};

struct Agent<'a> {
    front: Pid,
    signals: &'a Signals,
    plan: Arc<Plan>,
    node: Node,
    hub: candor_watch::Hub,
    poll: Poll,
    events: Events,
    parent: Option<Link>,
    children: Children,
    /// The root's way to standard error while the job runs, which keeps its lines apart from the ranks'.
    notes: Option<Feed>,
    /// Each rank's process group and PMI socket, by place.
    ranks: Vec<(Pid, UnixStream)>,
    /// The places of the ranks that have not been reaped.
    place_of: HashMap<Pid, usize>,
    desk: candor_pmi::Desk,
    /// The places of the ranks whose PMI sockets came through the desk.
    on_spares: BTreeSet<usize>,
    kills: Option<Kills>,
    /// The children whose links may have something to write.
    stirred: BTreeSet<usize>,
}

/// What can wake an agent.
#[derive(Clone, Copy)]
enum Source {
    Signals,
    /// The link to the parent, or the root's notes.
    Above,
    Reception,
    Hub,
    Desk,
    Rank(usize),
    Child(usize),
    Starter(usize),
}

impl Source {
    const KINDS: usize = 8;

    fn watch(self, poll: &Poll) -> Watch<'_> {
        let (kind, index) = match self {
            Self::Signals => (0, 0),
            Self::Above => (1, 0),
            Self::Reception => (2, 0),
            Self::Rank(place) => (3, place),
            Self::Child(child) => (4, child),
            Self::Starter(index) => (5, index),
            Self::Hub => (6, 0),
            Self::Desk => (7, 0),
        };
        Watch::new(poll, Token(index * Self::KINDS + kind))
    }

    fn of(Token(token): Token) -> Self {
        let index = token / Self::KINDS;
        [
            Self::Signals,
            Self::Above,
            Self::Reception,
            Self::Rank(index),
            Self::Child(index),
            Self::Starter(index),
            Self::Hub,
            Self::Desk,
        ][token % Self::KINDS]
    }
}

impl Agent<'_> {
    /// Serves the job until `is_done`, or until `deadline`, or until nobody wants it any more.
    fn serve(&mut self, deadline: Option<Instant>, is_done: impl Fn(&Self) -> bool) -> io::Result<()> {
        loop {
            self.act();
            if is_done(self)
                || !self.is_wanted()
                || deadline.is_some_and(|deadline| deadline <= Instant::now())
            {
                return Ok(());
            }
            let wake = self.node.deadline().into_iter().chain(self.hub.deadline()).chain(deadline).min();
            wait::for_events(&mut self.poll, &mut self.events, wake)?;
            let sources: Vec<Source> = self.events.iter().map(|event| Source::of(event.token())).collect();
            for source in sources {
                self.read(source)?;
            }
            self.node.handle_time(Instant::now());
            if self.hub.deadline().is_some_and(|due| due <= Instant::now()) {
                self.serve_hub()?;
            }
        }
    }

    fn is_wanted(&self) -> bool {
        self.has_front() && self.parent.as_ref().is_none_or(Link::is_attached) && !self.node.is_forsaken()
    }

    /// The front's death comes as a `SIGCHLD`, which wakes every wait.
    fn has_front(&self) -> bool {
        process::getppid() == Some(self.front)
    }

    fn read(&mut self, source: Source) -> io::Result<()> {
        match source {
            Source::Signals => {
                self.read_signals()?;
                // A rank that has ended may have left its last words.
                self.serve_hub()?;
            }
            Source::Above => self.read_parent(),
            Source::Reception => self.children.admit(&self.poll)?,
            Source::Hub => self.serve_hub()?,
            Source::Desk => self.take_spares()?,
            Source::Rank(place) => self.read_pmi(place),
            Source::Child(child) => {
                self.children.read(child, &mut self.node);
                self.stirred.insert(child);
            }
            Source::Starter(index) => self.children.read_starter(index, &mut self.node),
        }
        Ok(())
    }

    fn read_parent(&mut self) {
        while let Some(Ok(Some(Frame::Message(message)))) = self.parent.as_mut().map(Link::receive) {
            self.node.handle_message(Peer::Parent, message, Instant::now());
        }
    }

    fn read_signals(&mut self) -> io::Result<()> {
        while let Some((signal, sender)) = self.signals.take()? {
            if signal == Signal::CHILD {
                // Deaths share one signal, which names the first of them; `wait` would go by age.
                self.reap(process::waitpid(sender, WaitOptions::NOHANG));
                while self.reap(process::wait(WaitOptions::NOHANG)) {}
            } else {
                self.node.handle_signal(signal, Instant::now());
            }
        }
        Ok(())
    }

    /// Takes the result of a wait, and tells whether it found a child.
    fn reap(&mut self, result: rustix::io::Result<Option<(Pid, process::WaitStatus)>>) -> bool {
        let Ok(Some((pid, status))) = result else { return false };
        match self.place_of.remove(&pid) {
            Some(place) => {
                self.read_pmi(place);
                let exit = self.kills.as_mut().map_or(status.into(), |kills| kills.explain(status.into()));
                self.node.handle_exit(place, exit, Instant::now());
            }
            None => self.children.reaped(pid, status.into(), &mut self.node),
        }
        true
    }

    fn read_pmi(&mut self, place: usize) {
        let mut chunk = [0; 2048];
        while let Ok((count @ 1.., _)) =
            rustix::net::recv(&self.ranks[place].1, &mut chunk, RecvFlags::DONTWAIT)
        {
            self.node.handle_pmi(place, &chunk[..count], Instant::now());
        }
    }

    /// An action on a rank fails only if that has gone or does not read its replies, and its exit will tell.
    fn act(&mut self) {
        while let Some(action) = self.node.poll(Instant::now()) {
            match action {
                Action::Send(Peer::Parent, message) => {
                    self.parent.iter_mut().for_each(|link| link.send(&message))
                }
                Action::Send(Peer::Child(child), message) => self.stir(child).links[child].send(&message),
                Action::Dismiss(child) => self.stir(child).links[child].close(),
                Action::Drop(child) => self.stir(child).drop(child),
                Action::Answer { place, line } => {
                    let _ = rustix::net::send(&self.ranks[place].1, line.as_bytes(), SendFlags::DONTWAIT);
                }
                Action::Signal { place, signal } => {
                    _ = process::kill_process_group(self.ranks[place].0, signal)
                }
                Action::Watch(duty) => self.instruct_hub(duty),
                Action::Say(note) => {
                    self.notes.iter_mut().for_each(|feed| feed.push(crate::line(&note).as_bytes()))
                }
            }
        }
        std::mem::take(&mut self.stirred).into_iter().for_each(|child| self.children.links[child].flush());
        self.parent.iter_mut().for_each(Link::flush);
        self.notes.iter_mut().for_each(|feed| _ = feed.write());
    }

    fn stir(&mut self, child: usize) -> &mut Children {
        self.stirred.insert(child);
        &mut self.children
    }
}
