//! Connection set-up, as a state machine with no sockets or clock in it.
//!
//! A pair of processes ends up with exactly one connection. When both call at once, and both have sent their
//! hello, the call of the lower name wins.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Line;
use super::dial::{Dial, Setback, Timeout};
use super::handshake::{self, Greeting, Hello, Nonce, Verdict};
use crate::Peer;
use crate::tcp::card::{Name, Secret};

/// How many callers may be waiting to prove themselves, beyond one for each peer.
const SPARE_CALLERS: usize = 64;

/// Who a process is.
#[derive(Clone)]
pub struct Identity {
    /// Its name.
    pub name: Name,
    /// How many ranks its job has. They are the first peers.
    pub size: u32,
    /// Its host's name.
    pub host: String,
    /// Its job's secret.
    pub secret: Secret,
}

/// What a switchboard wants done.
#[derive(Debug)]
pub enum Action {
    Connect(Line, SocketAddr),
    Send(Line, Vec<u8>),
    Close(Line),
    /// The line now carries packets, and is no longer the switchboard's.
    Open {
        line: Line,
        peer: Peer,
        host: String,
    },
    Fail {
        peer: Peer,
        tried: String,
    },
}

/// What a line is waiting for.
#[derive(Clone, Copy)]
enum Awaited {
    Greeting(Peer),
    Hello,
    Verdict(Peer),
}

pub struct Switchboard {
    me: Identity,
    timeout: Timeout,
    /// The peers from other jobs.
    guests: FxHashMap<Name, Peer>,
    connected: FxHashSet<Peer>,
    dials: BTreeMap<Peer, Dial>,
    /// Each with the part of its next message that has arrived. The oldest is first.
    lines: BTreeMap<Line, (Awaited, Vec<u8>)>,
    callers: usize,
    /// For how many of those the process has descriptors to spare.
    pub most_callers: usize,
    next_line: Line,
    actions: VecDeque<Action>,
}

impl Switchboard {
    pub fn new(me: Identity, timeout: Timeout) -> Self {
        Self {
            me,
            timeout,
            guests: FxHashMap::default(),
            connected: FxHashSet::default(),
            dials: BTreeMap::new(),
            lines: BTreeMap::new(),
            callers: 0,
            most_callers: usize::MAX,
            next_line: 0,
            actions: VecDeque::new(),
        }
    }

    /// The next thing to do.
    pub fn poll(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Lets a process of another job call.
    pub fn admit(&mut self, peer: Peer, name: Name) {
        self.guests.insert(name, peer);
    }

    /// Undoes [`Switchboard::admit`], for a peer with no connection and no dial.
    pub fn dismiss(&mut self, peer: Peer, name: Name) {
        self.guests.remove(&name);
        self.connected.remove(&peer);
    }

    /// Starts to call a peer that has no connection.
    pub fn dial(&mut self, peer: Peer, dial: Dial) {
        let now = dial.began;
        self.dials.insert(peer, dial);
        self.advance(peer, now);
    }

    pub fn dialing(&self, peer: Peer) -> Option<&Dial> {
        self.dials.get(&peer)
    }

    /// When [`Switchboard::tick`] is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.dials.values().filter_map(Dial::deadline).min()
    }

    pub fn tick(&mut self, now: Instant) {
        for peer in self.dials.keys().copied().collect::<Vec<_>>() {
            self.advance(peer, now);
        }
    }

    /// Takes a call, and names its line. Strangers that say nothing cannot use up the descriptors.
    pub fn answer(&mut self) -> Line {
        if self.callers >= self.most_callers.min(self.me.size as usize + self.guests.len() + SPARE_CALLERS) {
            let oldest = self.lines.iter().find(|(_, (awaited, _))| matches!(awaited, Awaited::Hello));
            self.close(*oldest.expect("callers are counted").0);
        }
        let line = self.add_line(Awaited::Hello);
        self.callers += 1;
        self.actions.push_back(Action::Send(line, self.greeting(line).encode()));
        line
    }

    /// How much to read from `line` at most. What follows the handshake must stay in the socket.
    pub fn wanted(&self, line: Line) -> usize {
        self.lines.get(&line).map_or(0, |(awaited, heard)| match awaited {
            Awaited::Greeting(_) => Greeting::BYTES - heard.len(),
            Awaited::Hello => Hello::BYTES - heard.len(),
            Awaited::Verdict(_) => Verdict::BYTES - heard.len(),
        })
    }

    pub fn hear(&mut self, line: Line, bytes: &[u8], now: Instant) {
        let is_whole = bytes.len() == self.wanted(line);
        let Some((awaited, heard)) = self.lines.get_mut(&line) else { return };
        heard.extend(bytes);
        if matches!(awaited, Awaited::Greeting(_)) && !Greeting::may_start_with(heard) {
            let cause = "another program, or another version of Candor, listens there";
            return self.lose(line, Setback::lasting(cause), now);
        }
        if is_whole {
            match (*awaited, std::mem::take(heard)) {
                (Awaited::Greeting(peer), message) => self.hear_greeting(line, peer, &message, now),
                (Awaited::Hello, message) => self.hear_hello(line, &message),
                (Awaited::Verdict(peer), message) => self.hear_verdict(line, peer, &message, now),
            }
        }
    }

    /// Gives up a line that could not be made, or has broken.
    pub fn lose(&mut self, line: Line, setback: Setback, now: Instant) {
        if let Some(Awaited::Greeting(peer) | Awaited::Verdict(peer)) = self.close(line) {
            let timeout = self.timeout;
            self.dial_mut(peer).set_back(line, setback, timeout, now);
            self.advance(peer, now);
        }
    }

    fn hear_greeting(&mut self, line: Line, peer: Peer, message: &[u8], now: Instant) {
        let hello = Hello { name: self.me.name, nonce: self.nonce(line), host: self.me.host.clone() };
        let dial = self.dial_mut(peer);
        let Some(greeting) = Greeting::decode(message).filter(|greeting| greeting.name == dial.name) else {
            return self.lose(line, Setback::lasting("another process listens there"), now);
        };
        let hello = hello.encode(&dial.secret, &greeting);
        for other in dial.commit(line, now) {
            self.close(other);
        }
        self.lines.insert(line, (Awaited::Verdict(peer), Vec::new()));
        self.actions.push_back(Action::Send(line, hello));
    }

    fn hear_hello(&mut self, line: Line, message: &[u8]) {
        if let Some(Hello { name, nonce, host }) =
            Hello::decode(message, &self.me.secret, &self.greeting(line))
        {
            let is_own = name.job == self.me.name.job && name.rank < self.me.size;
            let peer = if is_own { Some(name.rank) } else { self.guests.get(&name).copied() };
            let verdict = peer.map_or(Verdict::Unknown, |peer| self.judge(peer, name));
            self.actions.push_back(Action::Send(line, verdict.encode(&self.me.secret, &nonce).to_vec()));
            if let (Verdict::Accepted, Some(peer)) = (verdict, peer) {
                return self.open(line, peer, host);
            }
        }
        self.close(line);
    }

    fn judge(&self, peer: Peer, name: Name) -> Verdict {
        let own_call_wins = self.dials.get(&peer).is_some_and(Dial::is_committed) && self.me.name < name;
        if own_call_wins || self.connected.contains(&peer) { Verdict::Crossed } else { Verdict::Accepted }
    }

    fn hear_verdict(&mut self, line: Line, peer: Peer, message: &[u8], now: Instant) {
        let dial = &self.dials[&peer];
        let setback = match Verdict::decode(message, &dial.secret, &self.nonce(line)) {
            Some(Verdict::Accepted) => return self.open(line, peer, dial.host.clone()),
            Some(Verdict::Crossed) => Setback::passing("it is making a connection of its own"),
            Some(Verdict::Unknown) => Setback::lasting("it has disconnected from this process"),
            None => Setback::lasting("what listens there does not know the job's secret"),
        };
        self.lose(line, setback, now);
    }

    fn open(&mut self, line: Line, peer: Peer, host: String) {
        self.remove_line(line);
        if let Some(dial) = self.dials.remove(&peer) {
            for other in dial.lines() {
                self.close(other);
            }
        }
        self.connected.insert(peer);
        self.actions.push_back(Action::Open { line, peer, host });
    }

    /// Starts the attempts that are due, or gives the peer up.
    fn advance(&mut self, peer: Peer, now: Instant) {
        loop {
            let line = self.next_line;
            let Some(address) = self.dial_mut(peer).attempt(line, now) else { break };
            self.add_line(Awaited::Greeting(peer));
            self.actions.push_back(Action::Connect(line, address));
        }
        if self.dials[&peer].is_hopeless() {
            self.actions.push_back(Action::Fail { peer, tried: self.dials[&peer].tried() });
            self.dials.remove(&peer);
        }
    }

    fn add_line(&mut self, awaited: Awaited) -> Line {
        self.lines.insert(self.next_line, (awaited, Vec::new()));
        self.next_line += 1;
        self.next_line - 1
    }

    fn remove_line(&mut self, line: Line) -> Option<Awaited> {
        let (awaited, _) = self.lines.remove(&line)?;
        self.callers -= usize::from(matches!(awaited, Awaited::Hello));
        Some(awaited)
    }

    fn close(&mut self, line: Line) -> Option<Awaited> {
        self.remove_line(line).inspect(|_| self.actions.push_back(Action::Close(line)))
    }

    fn dial_mut(&mut self, peer: Peer) -> &mut Dial {
        self.dials.get_mut(&peer).expect("a dial outlives its lines")
    }

    fn nonce(&self, line: Line) -> Nonce {
        handshake::nonce(&self.me.secret, self.me.name, line)
    }

    fn greeting(&self, line: Line) -> Greeting {
        Greeting { name: self.me.name, nonce: self.nonce(line) }
    }
}
