//! Makes connections: finds a peer's card, and works the sockets that the [`Switchboard`] asks for.

mod dial;
pub(super) mod handshake;
#[cfg(test)]
mod simulation;
mod switchboard;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use candor_os::limits::room_for_strangers;
use candor_os::net::{Interface, interfaces};
use candor_settings::Settings;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

pub(super) use dial::Timeout;
use dial::{Dial, Setback};
pub use switchboard::Identity;
use switchboard::{Action, Switchboard};

use super::addresses::{candidates, offered};
use super::card::{Card, Secret};
use super::poller::{Poller, Source};
use super::socket::{self, in_words};
use crate::Peer;

/// A socket that carries no packets yet. No number is used twice.
pub(super) type Line = u64;

/// Finds the card of a rank of this process's own job, or says why it cannot.
pub type Directory = Box<dyn FnMut(Peer) -> Result<Card, String> + Send>;

/// From where a process can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Only from its own machine.
    Loopback,
    /// Through every interface.
    Network,
}

/// The end of a set-up.
pub(super) enum Outcome {
    Connected { peer: Peer, host: String, socket: OwnedFd },
    Failed { peer: Peer, cause: String },
}

pub(super) struct Setup {
    pub me: Identity,
    switchboard: Switchboard,
    poller: Arc<Poller>,
    timeout: Timeout,
    directory: Directory,
    guests: FxHashMap<Peer, (Card, Secret)>,
    listeners: Vec<(Reach, OwnedFd, Card)>,
    sockets: FxHashMap<Line, OwnedFd>,
    /// The host's, as they were when this process began to listen on them.
    interfaces: Vec<Interface>,
    worked: FxHashSet<IpAddr>,
}

impl Setup {
    pub fn new(me: Identity, directory: Directory, poller: Arc<Poller>, timeout: Timeout) -> Self {
        let mut switchboard = Switchboard::new(me.clone(), timeout);
        switchboard.most_callers = room_for_strangers(switchboard.most_callers);
        Self {
            switchboard,
            me,
            poller,
            timeout,
            directory,
            guests: FxHashMap::default(),
            listeners: Vec::new(),
            sockets: FxHashMap::default(),
            interfaces: Vec::new(),
            worked: FxHashSet::default(),
        }
    }

    /// Starts to listen, unless this process already does.
    pub fn listen(&mut self, reach: Reach, settings: &Settings) -> io::Result<Card> {
        if let Some((.., card)) = self.listeners.iter().find(|(known, ..)| *known == reach) {
            return Ok(card.clone());
        }
        let mut addresses = Vec::new();
        if reach == Reach::Network {
            self.interfaces = interfaces()?;
            addresses = offered(&self.interfaces, &settings.tcp_interface)?;
        }
        let (listener, port) = socket::listen(reach, settings.tcp_ports)?;
        self.poller.add(&listener, Source::Listener(self.listeners.len()))?;
        let card = Card { name: self.me.name, host: self.me.host.clone(), port, addresses };
        self.listeners.push((reach, listener, card.clone()));
        Ok(card)
    }

    pub fn admit(&mut self, peer: Peer, card: Card, secret: Secret) {
        self.switchboard.admit(peer, card.name);
        self.guests.insert(peer, (card, secret));
    }

    pub fn dismiss(&mut self, peer: Peer) {
        if let Some((card, _)) = self.guests.remove(&peer) {
            self.switchboard.dismiss(peer, card.name);
        }
    }

    /// Starts to call `peer`, and names its host.
    pub fn dial(&mut self, peer: Peer) -> Result<String, String> {
        let (card, secret) = match self.guests.get(&peer) {
            Some(guest) => guest.clone(),
            None if peer < self.me.size => ((self.directory)(peer)?, self.me.secret),
            None => return Err("it belongs to a job that this process is not connected to".into()),
        };
        let host = card.host.clone();
        let candidates =
            candidates(&card.addresses, &self.interfaces, |address| self.worked.contains(&address));
        self.switchboard.dial(peer, Dial::new(card, secret, candidates, Instant::now()));
        Ok(host)
    }

    /// How long `peer` has been called, and what came of each address.
    pub fn attempts(&self, peer: Peer) -> Option<(Duration, String)> {
        self.switchboard.dialing(peer).map(|dial| (dial.began.elapsed(), dial.tried()))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.switchboard.deadline()
    }

    pub fn tick(&mut self, now: Instant) {
        self.switchboard.tick(now);
    }

    /// Takes one call that waits at a listener.
    pub fn accept(&mut self, listener: usize) -> Result<(), Errno> {
        let Some(socket) = socket::accept(&self.listeners[listener].1)? else { return Ok(()) };
        let line = self.switchboard.answer();
        self.adopt(line, Ok(socket));
        Ok(())
    }

    /// Reads what has arrived on `line`.
    pub fn read(&mut self, line: Line) {
        let Some(socket) = self.sockets.get(&line) else { return };
        let mut bytes = vec![0; self.switchboard.wanted(line)];
        let setback = match net::recv(socket, &mut bytes, RecvFlags::empty()) {
            Ok((0, _)) => Setback::passing("the connection was closed"),
            Ok((count, _)) => return self.switchboard.hear(line, &bytes[..count], Instant::now()),
            Err(Errno::AGAIN | Errno::INTR) => return,
            Err(errno @ Errno::CONNREFUSED) => Setback::lasting(in_words(errno)),
            Err(errno) => Setback::passing(in_words(errno)),
        };
        self.switchboard.lose(line, setback, Instant::now());
    }

    /// Does what the switchboard wants, up to the next end of a set-up. Call it after each of the above.
    pub fn next_outcome(&mut self) -> Option<Outcome> {
        loop {
            match self.switchboard.poll()? {
                Action::Connect(line, address) => self.adopt(line, socket::connect(address, self.timeout)),
                Action::Send(line, bytes) => {
                    // A new socket has room for a handshake, and one that is broken says so when it is read.
                    if let Some(socket) = self.sockets.get(&line) {
                        socket::be_patient(socket, self.timeout);
                        let _ = net::send(socket, &bytes, SendFlags::NOSIGNAL);
                    }
                }
                Action::Close(line) => {
                    self.sockets.remove(&line).into_iter().for_each(|s| self.poller.close(s))
                }
                Action::Open { line, peer, host } => {
                    let socket = self.sockets.remove(&line).expect("the line was heard");
                    self.worked.extend(socket::other_end(&socket).as_ref().map(SocketAddr::ip));
                    return Some(Outcome::Connected { peer, host, socket });
                }
                Action::Fail { peer, tried } => {
                    return Some(Outcome::Failed { peer, cause: format!("no address works: {tried}") });
                }
            }
        }
    }

    fn adopt(&mut self, line: Line, socket: Result<OwnedFd, Errno>) {
        let setback = match socket.and_then(|s| self.poller.add(&s, Source::Line(line)).map(|()| s)) {
            Ok(socket) => return drop(self.sockets.insert(line, socket)),
            // A route that went with an interface may come back with it.
            Err(errno)
                if interfaces().is_ok_and(|now| self.interfaces.iter().any(|old| !now.contains(old))) =>
            {
                Setback::passing(in_words(errno))
            }
            Err(errno) => Setback::lasting(in_words(errno)),
        };
        self.switchboard.lose(line, setback, Instant::now());
    }
}
