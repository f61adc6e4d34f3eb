//! All that the transport keeps for one peer, from the first word either way.

use super::Verbs;
use super::card::{self, Card, Outlet, Path};
use super::connection::Connection;
use super::datagram::Correspondence;
use super::remote::Withdrawals;
use super::setup::Setup;
use crate::Peer;

/// Which way packets to a peer go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Course {
    /// On the connection if there is one, and until then in datagrams or not at all.
    Verbs,
    /// The adapters cannot serve the two, for this cause.
    Tcp(String),
    /// The peer has finalized.
    Left,
    Lost(String),
}

pub struct Link {
    pub peer: Peer,
    pub card: Card,
    pub paths: Vec<Path>,
    /// Which [choice](card::paths) they are, and at the leader why the first has failed.
    pub choice: usize,
    pub first_failure: Option<String>,
    pub course: Course,
    pub setup: Option<Setup>,
    /// How many offers the leader has made.
    pub round: u32,
    /// It is kept whatever the course becomes, since what has arrived on it must still be taken.
    pub connection: Option<Connection>,
    pub datagrams: Option<Box<Correspondence>>,
    pub withdrawals: Withdrawals,
    /// How many packets the engine has handed over, and been handed.
    pub sent: u64,
    pub received: u64,
    /// The transport's turn at the last packet, and how many there have been in it.
    pub burst: (u64, u32),
    /// Whether it is on the transport's list of that name.
    pub is_batched: bool,
    pub is_due: bool,
    /// Whether somebody waits to hear that all that was sent has arrived.
    pub wants_echo: bool,
    pub was_judged_for_ring: bool,
}

impl Link {
    /// The connection, if it takes requests.
    #[inline(always)]
    pub fn open(&mut self) -> Option<&mut Connection> {
        self.connection.as_mut().filter(|_| matches!(self.course, Course::Verbs) && self.setup.is_none())
    }

    /// Whether a datagram is due.
    pub fn has_mail(&self) -> bool {
        self.datagrams.as_ref().is_some_and(|datagrams| datagrams.stream.wants_to_send())
    }

    /// The ports at the two ends of a path.
    pub fn outlets<'a>(&'a self, own: &'a Card, path: usize) -> (&'a Outlet, &'a Outlet) {
        let path = &self.paths[path];
        (&own.outlets[path.own.rail], &self.card.outlets[path.peer.rail])
    }

    /// A path in words.
    pub fn describe(&self, own: &Card, path: usize) -> String {
        let ((here, there), path) = (self.outlets(own, path), &self.paths[path]);
        format!("{} to {}", here.at(&path.own.address), there.at(&path.peer.address))
    }
}

impl Verbs {
    /// The index of the link to a rank of the job.
    #[inline(always)]
    pub(super) fn link_to(&mut self, peer: Peer) -> usize {
        match self.recent {
            Some((recent, index)) if recent == peer => index,
            _ => self.look_up(peer),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, peer: Peer) -> usize {
        let index = self.indices.get(&peer).copied().unwrap_or_else(|| self.add_link(peer));
        self.recent = Some((peer, index));
        index
    }

    /// Gives a link the paths of that choice if there are any, and says whether there are.
    pub(super) fn choose_paths(&mut self, index: usize, choice: usize) -> bool {
        let (own, link) = ((self.job.me.name.rank, &self.card.outlets[..]), &mut self.links[index]);
        let paths = card::paths(own, (link.peer, &link.card.outlets), choice);
        let is_any = !paths.is_empty();
        if is_any {
            (link.paths, link.choice) = (paths, choice);
        }
        is_any
    }

    #[cold]
    fn add_link(&mut self, peer: Peer) -> usize {
        let index = self.links.len();
        let card = (self.job.directory)(peer).unwrap_or(Card { host: String::new(), outlets: Vec::new() });
        self.indices.insert(peer, index);
        self.links.push(Link {
            peer,
            card,
            paths: Vec::new(),
            choice: 0,
            first_failure: None,
            course: Course::Verbs,
            setup: None,
            round: 0,
            connection: None,
            datagrams: None,
            withdrawals: Withdrawals::default(),
            sent: 0,
            received: 0,
            burst: (0, 0),
            is_batched: false,
            is_due: false,
            wants_echo: false,
            was_judged_for_ring: false,
        });
        self.choose_paths(index, 0);
        let link = &mut self.links[index];
        if link.card.outlets.is_empty() {
            // If that is a fault, the peer has said so.
            self.leave_to_tcp(index, "it has no usable adapter".into());
        } else if link.paths.is_empty() {
            let [own, theirs] = [&self.card, &link.card]
                .map(|card| card.outlets.iter().map(Outlet::to_string).collect::<Vec<_>>().join(", "));
            let remedy = "check CANDOR_VERBS_DEVICES and CANDOR_VERBS_GID, and the ports' addresses";
            self.fall_back(index, format!("none of {own} can reach any of {theirs}: {remedy}"));
        } else {
            link.datagrams = Correspondence::between(link, &self.card, &self.job.me);
        }
        index
    }
}
