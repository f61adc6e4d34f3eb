//! Agrees on a connection with a peer, by notes over TCP.
//!
//! The lower rank leads, whoever asked, so calls that cross need no settling. It offers a queue pair for each path,
//! and the other answers with its own. The leader tries each path, and names those that work. The other opens them
//! and says so, since on iWARP nothing may be sent before its receive is posted. Either may decline at any step.
//! The leader offers again if a path takes only short packets, if the other was too slow for a call, or if no path
//! works and other ports are left.

mod attempt;
mod dead_ends;
mod managed;
mod note;

use std::fmt;
use std::time::Instant;

use super::connection::Connection;
use super::link::{Course, Link};
use super::{Counter, Setback, Verbs, explain};
use crate::{Peer, Receiver};
use attempt::Attempt;
pub use dead_ends::DeadEnds;
pub use note::Note;
use note::{Plug, Plugs};

/// What a set-up waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaited {
    Offer,
    Answer,
    Trials,
    Verdict,
    Opened,
}

pub struct Setup {
    began: Instant,
    awaited: Awaited,
    /// When the trials that are under way have failed.
    deadline: Option<Instant>,
    /// One for each path.
    attempts: Vec<Attempt>,
    /// Whether it is to begin again, since a path that failed may then work.
    must_repeat: bool,
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let step = match self.awaited {
            Awaited::Offer | Awaited::Answer | Awaited::Opened => "the peer has not answered over TCP",
            Awaited::Trials | Awaited::Verdict => "the path is being tried",
        };
        write!(f, "connecting for {} s: {step}", self.began.elapsed().as_secs())
    }
}

impl Verbs {
    #[inline(always)]
    pub(crate) fn is_connecting(&self) -> bool {
        self.setups > 0
    }

    #[inline(always)]
    pub(crate) fn has_letters(&self) -> bool {
        !self.letters.is_empty()
    }

    /// The notes that must now be sent, in order.
    pub(crate) fn take_letters(&mut self) -> impl Iterator<Item = (Peer, Vec<u8>)> {
        let encode = |note| postcard::to_extend(&note, Vec::new()).expect("every note has a form");
        self.letters.drain(..).map(move |(peer, note)| (peer, encode(note)))
    }

    pub(super) fn tell(&mut self, index: usize, note: Note) {
        self.letters.push((self.links[index].peer, note));
    }

    /// Asks for a connection, unless the link has one or is getting one.
    pub(super) fn call(&mut self, index: usize) {
        let link = &self.links[index];
        if link.course != Course::Verbs || link.setup.is_some() || link.connection.is_some() {
            return;
        }
        if self.has_said_goodbye {
            // Nothing is owed to a peer after the goodbye, and the peer may have gone.
            return self.end_link(index, Course::Left);
        }
        let is_urgent = self.is_urgent(index);
        if !is_urgent && self.is_at_bound() {
            self.hear_refusal(index, None);
        } else if self.job.me.name.rank < link.peer {
            self.offer(index, is_urgent);
        } else {
            self.begin_setup(index, Awaited::Offer);
            self.tell(index, Note::Invitation { is_urgent });
        }
    }

    fn is_urgent(&self, index: usize) -> bool {
        self.links[index].datagrams.as_ref().is_none_or(|datagrams| datagrams.is_detoured())
    }

    fn is_at_bound(&self) -> bool {
        self.setups + self.connections >= self.settings.verbs_connections
    }

    /// Takes a note from `peer`.
    pub(crate) fn hear(&mut self, peer: Peer, note: &[u8], receiver: &mut dyn Receiver) {
        let note = postcard::from_bytes(note).expect("a rank of the job has the same version");
        let (index, is_at_bound) = (self.link_to(peer), self.is_at_bound());
        let link = &mut self.links[index];
        let awaited = link.setup.as_ref().map(|setup| setup.awaited);
        let is_idle = awaited.is_none() && link.connection.is_none();
        match (note, &link.course, awaited) {
            (Note::Datagram(bytes), ..) => self.take_detoured(index, &bytes, receiver),
            (Note::Withdrawal, ..) => self.hear_withdrawal(index),
            (Note::Clearance, ..) => self.hear_clearance(index),
            (Note::Ring(start), ..) => {
                link.connection.iter_mut().for_each(|open| open.gain_ring(start.into()))
            }
            (Note::DeadEnd((theirs, own), cause), ..) => {
                self.rails[own].dead_ends.note_failure(&link.card.host, theirs, cause)
            }
            (Note::Refusal(cause), _, Some(_)) => self.hear_refusal(index, cause),
            (Note::Invitation { .. } | Note::Offer { .. }, Course::Tcp(cause) | Course::Lost(cause), _) => {
                let refusal = Note::Refusal(Some(cause.clone()));
                self.tell(index, refusal);
            }
            // The peer will get a goodbye, or has sent one.
            (Note::Invitation { .. } | Note::Offer { .. }, course, _)
                if self.has_said_goodbye || *course == Course::Left => {}
            (Note::Invitation { is_urgent: false } | Note::Offer { is_urgent: false, .. }, ..)
                if is_idle && is_at_bound =>
            {
                self.tell(index, Note::Refusal(None))
            }
            (Note::Invitation { .. }, ..) if is_idle => self.offer(index, true),
            (Note::Offer { round, choice, plugs, .. }, ..) if is_idle || awaited == Some(Awaited::Offer) => {
                self.answer(index, (round, choice), plugs)
            }
            (Note::Offer { round, choice, plugs, .. }, _, Some(Awaited::Verdict)) => {
                self.drop_setup(index);
                self.answer(index, (round, choice), plugs)
            }
            (Note::Answer(plugs), _, Some(Awaited::Answer)) => self.start_trials(index, plugs),
            (Note::Accepted(path), _, Some(Awaited::Trials)) => {
                self.note_acceptance(index, path);
                self.judge_trials(index);
            }
            (Note::Verdict(paths), _, Some(Awaited::Verdict)) => match self.open_connection(index, &paths) {
                Ok(()) => {
                    self.end_setup(index);
                    self.tell(index, Note::Opened);
                }
                Err(cause) => self.refuse(index, cause),
            },
            (Note::Opened, ..) => self.hear_opened(index),
            // It crossed a note of this process, which answers it.
            _ => {}
        }
    }

    fn begin_setup(&mut self, index: usize, awaited: Awaited) {
        self.setups += usize::from(self.links[index].setup.is_none());
        let new = || Setup {
            began: Instant::now(),
            awaited,
            deadline: None,
            attempts: Vec::new(),
            must_repeat: false,
        };
        self.links[index].setup.get_or_insert_with(new).awaited = awaited;
    }

    fn setup(&mut self, index: usize) -> &mut Setup {
        self.links[index].setup.as_mut().expect("a set-up is under way")
    }

    fn offer(&mut self, index: usize, is_urgent: bool) {
        self.begin_setup(index, Awaited::Answer);
        self.prepare_attempts(index);
        self.links[index].round += 1;
        let Link { round, choice, .. } = self.links[index];
        self.tell(index, Note::Offer { is_urgent, round, choice, plugs: self.plugs(index) });
    }

    fn answer(&mut self, index: usize, (round, choice): (u32, usize), theirs: Plugs) {
        self.choose_paths(index, choice);
        self.links[index].round = round;
        self.begin_setup(index, Awaited::Verdict);
        self.prepare_attempts(index);
        theirs.into_iter().enumerate().for_each(|(path, plug)| self.join(index, path, plug));
        let plugs = self.plugs(index);
        self.tell(index, Note::Answer(plugs));
    }

    fn start_trials(&mut self, index: usize, theirs: Plugs) {
        self.setup(index).awaited = Awaited::Trials;
        for (path, plug) in theirs.into_iter().enumerate() {
            self.join(index, path, plug);
            self.start_trial(index, path);
        }
        self.judge_trials(index);
    }

    /// Gives the verdict if every trial is over.
    fn judge_trials(&mut self, index: usize) {
        let Setup { awaited: Awaited::Trials, attempts, must_repeat, .. } = self.setup(index) else { return };
        let (mut paths, mut causes) = (Vec::new(), Vec::new());
        for (path, attempt) in attempts.iter().enumerate() {
            match attempt {
                Attempt::Proved(_) => paths.push(path),
                Attempt::Failed(cause) => causes.push(cause.clone()),
                _ => return,
            }
        }
        let causes = causes.join("; and ");
        if *must_repeat {
            self.drop_setup(index);
            return self.offer(index, true);
        }
        if paths.is_empty() {
            return self.offer_other_paths(index, causes);
        }
        let causes = self.links[index].first_failure.take().unwrap_or(causes);
        if !causes.is_empty() {
            let (own, host) = (&self.card.host, &self.links[index].card.host);
            (self.job.warn)(Setback::Path, format!("not every rail from {own} to {host} is used: {causes}"));
        }
        match self.open_connection(index, &paths) {
            Ok(()) => {
                self.setup(index).awaited = Awaited::Opened;
                self.tell(index, Note::Verdict(paths));
            }
            Err(cause) => self.refuse(index, cause),
        }
    }

    /// Datagrams that arrive need no other path.
    fn offer_other_paths(&mut self, index: usize, causes: String) {
        let first = self.links[index].first_failure.take().unwrap_or(causes);
        if !self.is_urgent(index) || !self.choose_paths(index, self.links[index].choice + 1) {
            return self.refuse(index, first);
        }
        self.links[index].first_failure = Some(first);
        self.counters.count(Counter::OtherPorts);
        self.drop_setup(index);
        self.offer(index, true);
    }

    fn open_connection(&mut self, index: usize, paths: &[usize]) -> Result<(), String> {
        let lanes = self.take_lanes(index, paths)?;
        let (own, peer) = self.links[index].outlets(&self.card, paths[0]);
        let (window, rail) = (own.window.min(peer.window), lanes[0].rail);
        let opened = Connection::open(lanes, &mut self.rails[rail], window);
        let explain = |error| {
            self.explain_path(index, paths[0], &format!("on {}, {}", self.card.host, explain(&error)))
        };
        self.links[index].connection = Some(opened.map_err(explain)?);
        Ok(())
    }

    /// The peer's first message says as much as its note, and can come sooner.
    pub(super) fn hear_opened(&mut self, index: usize) {
        if self.links[index].setup.as_ref().is_some_and(|setup| setup.awaited == Awaited::Opened) {
            self.end_setup(index);
        }
    }

    fn end_setup(&mut self, index: usize) {
        let link = &mut self.links[index];
        link.setup = None;
        (self.setups, self.connections) = (self.setups - 1, self.connections + 1);
        self.counters.count(Counter::Connection);
        let lanes = link.connection.iter().flat_map(|connection| &connection.lanes);
        lanes.clone().for_each(|lane| self.rails[lane.rail].dead_ends.note_success());
        lanes.skip(1).for_each(|_| self.counters.count(Counter::ExtraRail));
    }

    /// Undoes a set-up, if one is under way.
    pub(super) fn drop_setup(&mut self, index: usize) {
        let link = &mut self.links[index];
        if let Some(setup) = link.setup.take() {
            self.setups -= 1;
            link.connection = None;
            setup.attempts.into_iter().for_each(|attempt| self.discard(attempt));
            self.rails.iter_mut().for_each(|rail| rail.owners.retain(|_, owner| *owner != index));
        }
    }

    fn refuse(&mut self, index: usize, cause: String) {
        self.tell(index, Note::Refusal(Some(cause.clone())));
        self.hear_refusal(index, Some(cause));
    }

    fn hear_refusal(&mut self, index: usize, cause: Option<String>) {
        self.drop_setup(index);
        match cause {
            Some(cause) => self.fall_back(index, cause),
            None if self.is_urgent(index) => self.call(index),
            None => {
                self.counters.count(Counter::RefusedConnection);
                self.links[index].datagrams.iter_mut().for_each(|datagrams| datagrams.was_refused = true);
            }
        }
    }
}
