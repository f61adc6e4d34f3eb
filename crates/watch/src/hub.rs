//! Links the ranks of one host to the judge. Testimony goes up unread, and every order goes down to all.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::time::{Duration, Instant};

use candor_diagnose::wire::encode;
use candor_diagnose::{Charter, Gate, Hello, Order, Snapshot, Testimony, hub_name};
use candor_os::handover::is_own_user;
use candor_os::limits::room_for_strangers;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::net::{SocketFlags, accept_with};
use slab::Slab;

use crate::court::{Act, Court};
use crate::link::{Link, Role};
use crate::owner::Job;

const LOCAL: Token = Token(usize::MAX - 1);
const GATE: Token = Token(usize::MAX - 2);
/// Past this many connections that have not shown the key, the oldest is closed.
const STRANGERS: usize = 128;
/// How many events one round of serving takes, how many calls at each listener, and how many rounds there are.
const EVENTS: usize = 64;
const CALLS: usize = 16;
const ROUNDS: usize = 16;

/// Something for whoever holds a hub to pass on.
#[derive(Debug)]
pub enum Event {
    /// To the root's [`Hub::hear`].
    Up(u32, Testimony),
    /// To every other hub's [`Hub::obey`].
    Down(Order),
    /// To the user.
    Say(String),
}

/// The hub of one host. Its descriptor becomes readable when [`Hub::serve`] has work.
pub struct Hub {
    charter: Charter,
    born: Instant,
    poll: Poll,
    listener: OwnedFd,
    /// Where the hubs below connect, and the key that they must show.
    gate: Option<(OwnedFd, [u8; 16])>,
    links: Slab<Link>,
    strangers: VecDeque<usize>,
    /// The ranks of this host that have not linked up.
    absent: BTreeSet<u32>,
    /// Those that have, and have not finished.
    present: BTreeSet<u32>,
    court: Option<Court>,
    /// The key of a parent that is being called, and what it is to be told.
    calling: Option<([u8; 16], Vec<u8>)>,
    events: VecDeque<Event>,
}

impl Hub {
    /// A hub that passes testimony up.
    pub fn branch(charter: Charter) -> io::Result<Self> {
        let listener =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(hub_name(charter.job, charter.host))?)?;
        let poll = Poll::new()?;
        Ok(Self {
            listener: listen(&poll, listener.into(), LOCAL)?,
            absent: charter.ranks.iter().copied().collect(),
            charter,
            born: Instant::now(),
            poll,
            gate: None,
            links: Slab::new(),
            strangers: VecDeque::new(),
            present: BTreeSet::new(),
            court: None,
            calling: None,
            events: VecDeque::new(),
        })
    }

    /// The hub that has the judge. If Candor's launcher supervises the ranks, it explains those that vanish.
    pub fn root(charter: Charter, is_supervised: bool) -> io::Result<Self> {
        Ok(Self { court: Some(Court::new(charter.size, is_supervised)), ..Self::branch(charter)? })
    }

    /// Lets in the hubs that connect to `listener` with `key`.
    pub(crate) fn open_gate(&mut self, listener: OwnedFd, key: [u8; 16]) -> io::Result<()> {
        self.gate = Some((listen(&self.poll, listener, GATE)?, key));
        Ok(())
    }

    /// Tries all of the parent's addresses at once, and passes testimony up the first that proves right.
    pub(crate) fn call(&mut self, parent: &Gate) {
        self.calling = Some((parent.key, Vec::new()));
        for stream in parent.addresses.iter().flat_map(|&address| mio::net::TcpStream::connect(address)) {
            if let Some(link) = self.add(stream.into(), Role::Candidate) {
                self.links[link].send(&encode(&Hello::Hub(parent.key)));
            }
        }
    }

    /// Whether a rank or a hub below is linked to it.
    pub(crate) fn is_needed(&self) -> bool {
        self.links.iter().any(|(_, link)| matches!(link.role, Role::Rank(_) | Role::Child))
    }

    /// Whether it holds testimony for a parent that may yet answer.
    pub(crate) fn is_calling(&self) -> bool {
        self.links.iter().any(|(_, link)| link.role == Role::Candidate)
    }

    /// Does what can be done now. If callers keep coming it stops all the same, and its descriptor says so anew.
    pub fn serve(&mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(EVENTS);
        for round in 1.. {
            self.poll.poll(&mut events, Some(Duration::ZERO))?;
            for event in &events {
                match event.token() {
                    token @ (LOCAL | GATE) => self.admit(token)?,
                    Token(link) => self.tend(link),
                }
            }
            if events.is_empty() || round >= ROUNDS && events.iter().count() < EVENTS {
                break;
            }
        }
        self.with_court(|court, now| court.judge.handle_time(now));
        Ok(())
    }

    /// When [`Hub::serve`] is due, whatever the descriptor says.
    pub fn deadline(&self) -> Option<Instant> {
        self.court.as_ref()?.deadline()
    }

    /// The next thing to pass on.
    pub fn poll(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Takes what a rank here or below says.
    pub fn hear(&mut self, rank: u32, testimony: Testimony) {
        if self.court.is_some() {
            self.with_court(|court, now| court.judge.hear(rank, testimony, now));
        } else if let Some((_, untold)) = &mut self.calling {
            untold.extend(encode(&(rank, testimony)));
        } else if let Some((_, parent)) = self.links.iter_mut().find(|(_, link)| link.role == Role::Parent) {
            parent.send(&encode(&(rank, testimony)));
        } else {
            self.events.push_back(Event::Up(rank, testimony));
        }
    }

    /// Takes an order from above.
    pub fn obey(&mut self, order: Order) {
        self.tell(|role| matches!(role, Role::Rank(_) | Role::Child), &encode(&order));
        if let Order::Survey(survey) = order {
            for rank in self.absent.clone() {
                self.hear(rank, Testimony::Answer(survey.number, Snapshot::default()));
            }
        }
    }

    /// Has the judge report where the ranks are, since `cause` is ending the job. [`Order::Heard`] follows.
    pub fn interrupt(&mut self, cause: String) {
        self.with_court(|court, now| court.judge.interrupt(cause, now));
    }

    /// Tells the judge that the job is ending for a cause that the launcher reports.
    pub fn adjourn(&mut self) {
        self.court.iter_mut().for_each(|court| court.judge.adjourn());
    }

    fn with_court(&mut self, act: impl FnOnce(&mut Court, Duration)) {
        let Some(court) = &mut self.court else { return };
        let now = court.now();
        act(court, now);
        while let Some(act) = self.court.as_mut().and_then(Court::poll) {
            match act {
                Act::Say(report) => self.events.push_back(Event::Say(report)),
                Act::Order(order) => {
                    self.events.push_back(Event::Down(order));
                    self.obey(order);
                }
                Act::Show(picture) => {
                    self.tell(|role| role == Role::Owner(true), &encode(&picture));
                    let owners = self.links.iter_mut().filter(|(_, link)| link.role == Role::Owner(true));
                    owners.for_each(|(_, link)| link.role = Role::Owner(false));
                }
            }
        }
    }

    fn tell(&mut self, whom: impl Fn(Role) -> bool, message: &[u8]) {
        self.links.iter_mut().filter(|(_, link)| whom(link.role)).for_each(|(_, link)| link.send(message));
    }

    fn add(&mut self, socket: OwnedFd, role: Role) -> Option<usize> {
        let link = Link::new(socket, role, self.poll.registry(), self.links.vacant_key()).ok()?;
        Some(self.links.insert(link))
    }

    fn listener(&self, token: Token) -> &OwnedFd {
        self.gate.as_ref().filter(|_| token == GATE).map_or(&self.listener, |(gate, _)| gate)
    }

    fn admit(&mut self, token: Token) -> io::Result<()> {
        for _ in 0..CALLS {
            let Ok(socket) = accept_with(self.listener(token), SocketFlags::CLOEXEC | SocketFlags::NONBLOCK)
            else {
                return Ok(());
            };
            if token == GATE {
                let stranger = self.add(socket, Role::Stranger);
                self.strangers.retain(|&link| Some(link) != stranger);
                self.strangers
                    .retain(|&link| self.links.get(link).is_some_and(|link| link.role == Role::Stranger));
                self.strangers.extend(stranger);
                if self.strangers.len() > room_for_strangers(STRANGERS) {
                    self.strangers.pop_front().map(|oldest| self.links.remove(oldest));
                }
            } else if is_own_user(&socket).is_ok_and(|is_own| is_own) {
                self.add(socket, Role::Neighbour);
            }
        }
        // This makes a new event of the calls that are left.
        self.poll.registry().reregister(
            &mut SourceFd(&self.listener(token).as_raw_fd()),
            token,
            Interest::READABLE,
        )
    }

    fn tend(&mut self, link: usize) {
        if !self.links.contains(link) {
            return;
        }
        self.links[link].flush();
        if self.read(link).is_err()
            && let Role::Rank(rank) = self.links.remove(link).role
            && self.present.remove(&rank)
        {
            self.hear(rank, Testimony::Vanished(candor_os::net::host_name()));
        }
    }

    fn read(&mut self, link: usize) -> io::Result<()> {
        while self.links[link].read()? {
            while self.take_message(link)? {}
        }
        Ok(())
    }

    /// Acts on the next whole message of a link, and says whether there was one.
    fn take_message(&mut self, index: usize) -> io::Result<bool> {
        let Link { role, input, .. } = &mut self.links[index];
        let taken = match *role {
            Role::Rank(rank) => input.pop()?.map(|testimony| {
                if matches!(testimony, Testimony::Finished) {
                    self.present.remove(&rank);
                }
                self.hear(rank, testimony);
            }),
            Role::Child => input.pop()?.map(|(rank, testimony)| self.hear(rank, testimony)),
            Role::Parent => input.pop()?.map(|order| self.obey(order)),
            _ => input.pop()?.map(|hello| self.greet(index, hello)).transpose()?,
        };
        Ok(taken.is_some())
    }

    fn greet(&mut self, index: usize, hello: Hello) -> io::Result<()> {
        let link = &mut self.links[index];
        match (link.role, hello) {
            (Role::Neighbour, Hello::Rank(rank))
                if self.charter.ranks.contains(&rank) && self.present.insert(rank) =>
            {
                link.role = Role::Rank(rank);
                if !self.absent.remove(&rank) {
                    self.hear(rank, Testimony::Rejoined);
                }
            }
            (Role::Neighbour, Hello::Owner(depth)) if self.court.is_some() => {
                link.role = Role::Owner(depth.is_some());
                let Charter { job, command, size, hosts, .. } = self.charter.clone();
                link.send(&encode(&Job { identity: job, command, size, hosts, age: self.born.elapsed() }));
                depth.inspect(|&depth| self.with_court(|court, now| court.judge.inquire(depth, now)));
            }
            (Role::Stranger, Hello::Hub(key)) if self.gate.as_ref().is_some_and(|(_, own)| *own == key) => {
                link.role = Role::Child;
                link.send(&encode(&Hello::Hub(key)));
            }
            (Role::Candidate, Hello::Hub(key))
                if let Some((_, untold)) = self.calling.take_if(|(wanted, _)| *wanted == key) =>
            {
                link.role = Role::Parent;
                link.send(&untold);
                self.links.retain(|_, link| link.role != Role::Candidate);
            }
            _ => return Err(io::ErrorKind::PermissionDenied.into()),
        }
        Ok(())
    }
}

impl AsFd for Hub {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poll.registry().as_fd()
    }
}

fn listen(poll: &Poll, listener: OwnedFd, token: Token) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&listener, true)?;
    poll.registry().register(&mut SourceFd(&listener.as_raw_fd()), token, Interest::READABLE)?;
    Ok(listener)
}
