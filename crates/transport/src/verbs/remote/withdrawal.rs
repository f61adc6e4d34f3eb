//! Takes a key from the adapter only when no peer's adapter can still present it.
//!
//! An adapter that has sent a read again may complete it with the first answer, while the repetition is still on its
//! way. If that finds its key gone, Soft-RoCE ends the connection. Only a later request on the same lane proves that it
//! has passed. So each peer that had the key is asked to send an echo down each lane, and to say when all are back.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::registry::Pins;
use crate::Peer;
use crate::tcp::Timer;
use crate::verbs::lane::Release;
use crate::verbs::setup::Note;
use crate::verbs::{Counter, Verbs};

/// For how long keys are gathered, so that one question serves many.
const GATHERING: Duration = Duration::from_millis(1);

/// The keys that this process is done with, by the peers that had them. It becomes readable when there are some.
pub struct Retired {
    pins: Mutex<FxHashMap<Peer, Vec<Arc<Pins>>>>,
    timer: Timer,
}

impl Retired {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { pins: Mutex::default(), timer: Timer::new()? })
    }

    pub(super) fn add(&self, peer: Peer, pins: Arc<Pins>) {
        let mut all = self.pins.lock().expect("nothing panics with it");
        if all.is_empty() {
            self.timer.set(GATHERING);
        }
        all.entry(peer).or_default().push(pins);
    }

    fn take(&self) -> FxHashMap<Peer, Vec<Arc<Pins>>> {
        self.timer.silence();
        std::mem::take(&mut self.pins.lock().expect("nothing panics with it"))
    }
}

impl AsFd for Retired {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}

/// How far a link is with that, both ways. Each end asks one question at a time.
#[derive(Default)]
pub struct Withdrawals {
    /// What the peer's next answer frees, and the one after.
    asked: Vec<Arc<Pins>>,
    waiting: Vec<Arc<Pins>>,
    /// For the peer's question, how many lanes have yet to get their echo, and to give it back.
    unposted: usize,
    unclear: usize,
}

impl Verbs {
    #[cold]
    pub(in crate::verbs) fn withdraw_retired(&mut self) {
        for (peer, pins) in self.remote.retired.take() {
            let index = self.indices[&peer];
            if self.links[index].open().is_some() {
                self.links[index].withdrawals.waiting.extend(pins);
                self.ask_for_clearance(index);
            }
        }
    }

    fn ask_for_clearance(&mut self, index: usize) {
        let Withdrawals { asked, waiting, .. } = &mut self.links[index].withdrawals;
        if asked.is_empty() && !waiting.is_empty() && !self.has_said_goodbye {
            std::mem::swap(asked, waiting);
            self.tell(index, Note::Withdrawal);
        }
    }

    pub(in crate::verbs) fn hear_clearance(&mut self, index: usize) {
        self.counters.count(Counter::Withdrawal);
        self.links[index].withdrawals.asked.clear();
        self.ask_for_clearance(index);
    }

    /// A goodbye is an answer too.
    pub(in crate::verbs) fn hear_withdrawal(&mut self, index: usize) {
        let link = &mut self.links[index];
        if let Some(lanes) = link.open().filter(|_| !self.has_said_goodbye).map(|open| open.lanes.len()) {
            (link.withdrawals.unposted, link.withdrawals.unclear) = (lanes, lanes);
            self.mark_due(index);
        }
    }

    /// Posts the echoes that the peer has asked for, and says whether some found no room.
    pub(in crate::verbs) fn clear_lanes(&mut self, index: usize) -> bool {
        while let Some(number) = self.links[index].withdrawals.unposted.checked_sub(1)
            && let Some(connection) = self.links[index].open().filter(|_| !self.has_said_goodbye)
        {
            let is_taken = number == 0 && connection.has_batch();
            let lane = &mut connection.lanes[number];
            let rail = &mut self.rails[lane.rail];
            if is_taken || !lane.has_room(rail) {
                return true;
            }
            match lane.echo(rail, Release::Clearance) {
                Ok(()) => self.links[index].withdrawals.unposted = number,
                Err(error) => self.break_link(index, number, &error),
            }
        }
        false
    }

    #[cold]
    pub(in crate::verbs) fn note_clear_lane(&mut self, index: usize) {
        let link = &mut self.links[index];
        if link.open().is_some() {
            link.withdrawals.unclear -= 1;
            if link.withdrawals.unclear == 0 {
                self.tell(index, Note::Clearance);
            }
        }
    }
}
