//! Chooses the way for a packet, and decides when it is posted.
//!
//! The first few packets to a peer since the last wait or test go at once. Those that follow are a stream, and
//! share a message until it is full, the program waits or tests, or the service thread's alarm rings.
#![allow(unsafe_code, reason = "lends memory to the adapter")]

use candor_ibverbs::Work;

use super::lane::{Lane, Release};
use super::link::Course;
use super::{Counter, Verbs};
use crate::tcp::frame::{self, HEAD};
use crate::{Blocked, Header, Peer};

/// How many packets in a row are not yet a stream.
const BURST: u32 = 3;

/// Where a packet that has been admitted goes.
#[derive(Clone, Copy)]
pub enum Way {
    Tcp,
    Connection { link: usize, len: usize },
    Datagrams { link: usize },
}

impl Verbs {
    /// The longest payload of a packet to `peer`, unless it is known to go over TCP.
    #[inline]
    pub(crate) fn max_payload(&self, peer: Peer) -> Option<usize> {
        let is_on_tcp = |&index: &usize| matches!(self.links[index].course, Course::Tcp(_));
        let is_carried = peer < self.job.me.size && !self.indices.get(&peer).is_some_and(is_on_tcp);
        is_carried.then_some(self.longest_payload)
    }

    /// Finds room for a packet. Unless that is TCP's, [`Verbs::reserve`] and [`Verbs::commit`] must follow.
    #[inline(always)]
    pub(crate) fn admit(&mut self, peer: Peer, len: usize) -> Result<Way, Blocked> {
        if peer >= self.job.me.size {
            return Ok(Way::Tcp);
        }
        let index = self.link_to(peer);
        let link = &mut self.links[index];
        let is_quiet = link.datagrams.as_ref().is_none_or(|datagrams| datagrams.stream.unconfirmed() == 0);
        let Some(connection) = link.open().filter(|_| is_quiet) else {
            return self.admit_otherwise(index);
        };
        let rail = &mut self.rails[connection.rail()];
        if connection.can_join(rail, len) {
            self.counters.count(Counter::BatchedPacket);
        } else if let Err(error) = connection.flush(rail, &mut self.counters) {
            self.break_link(index, 0, &error);
            return Err(Blocked::Lost);
        } else {
            connection.begin(rail, &mut self.counters)?;
        }
        Ok(Way::Connection { link: index, len })
    }

    #[inline(never)]
    fn admit_otherwise(&mut self, index: usize) -> Result<Way, Blocked> {
        let link = &mut self.links[index];
        let is_open = link.open().is_some();
        match (&link.course, &link.datagrams) {
            (Course::Lost(_), _) => Err(Blocked::Lost),
            (Course::Verbs, Some(datagrams)) if !is_open && datagrams.stream.has_room() => {
                Ok(Way::Datagrams { link: index })
            }
            // Packets take a new way only once those on the old one have been delivered.
            (_, Some(datagrams)) if datagrams.stream.unconfirmed() > 0 => Err(Blocked::Full),
            (Course::Tcp(_) | Course::Left, _) => Ok(Way::Tcp),
            (Course::Verbs, _) if link.setup.is_some() => Err(Blocked::Connecting),
            (Course::Verbs, _) => {
                self.call(index);
                self.admit_otherwise(index)
            }
        }
    }

    /// The room for the payload of a packet that has been admitted.
    #[inline(always)]
    pub(crate) fn reserve(&mut self, way: Way, header: Header, len: usize) -> &mut [u8] {
        if let Way::Connection { link, .. } = way {
            let connection = self.links[link].connection.as_mut().expect("the packet was admitted");
            return connection.push(&mut self.rails[connection.rail()], header, len);
        }
        self.reserve_draft(header, len)
    }

    #[inline(never)]
    fn reserve_draft(&mut self, header: Header, len: usize) -> &mut [u8] {
        self.draft.clear();
        self.draft.extend(frame::encode(header, len));
        self.draft.resize(HEAD + len, 0);
        &mut self.draft[HEAD..]
    }

    /// Sends the packet, or says that it has started a batch.
    #[inline]
    pub(crate) fn commit(&mut self, way: Way) -> bool {
        let (index, len) = match way {
            Way::Connection { link, len } => (link, len),
            Way::Datagrams { link } => {
                self.mail_draft(link);
                return false;
            }
            Way::Tcp => unreachable!("it is TCP's to commit"),
        };
        let link = &mut self.links[index];
        link.sent += 1;
        // The pieces of a long message are no stream, so its last does not wait for company.
        let is_short = 2 * len <= self.longest_payload;
        let before = if link.burst.0 == self.turn { link.burst.1 } else { 0 };
        link.burst = (self.turn, before.saturating_add(is_short.into()));
        let connection = link.connection.as_mut().expect("the packet was admitted");
        let rail = &mut self.rails[connection.rail()];
        if link.burst.1 <= BURST || !is_short || !self.settings.verbs_batch || !connection.can_join(rail, len)
        {
            if let Err(error) = connection.flush(rail, &mut self.counters) {
                self.break_link(index, 0, &error);
            }
            return false;
        }
        let is_new = !std::mem::replace(&mut link.is_batched, true);
        self.batches.extend(is_new.then_some(index));
        is_new
    }

    #[inline(always)]
    pub(crate) fn has_batches(&self) -> bool {
        !self.batches.is_empty()
    }

    /// Posts every batch.
    #[inline(always)]
    pub(crate) fn flush(&mut self) {
        self.turn += 1;
        if self.has_batches() {
            self.post_batches();
        }
    }

    #[inline(never)]
    fn post_batches(&mut self) {
        while let Some(index) = self.batches.pop() {
            self.links[index].is_batched = false;
            if let Some(connection) = self.links[index].open()
                && let Err(error) = connection.flush(&mut self.rails[connection.rail()], &mut self.counters)
            {
                self.break_link(index, 0, &error);
            }
        }
    }

    /// Notes that a link may have something of the transport's own to send.
    #[inline]
    pub(super) fn mark_due(&mut self, index: usize) {
        if !std::mem::replace(&mut self.links[index].is_due, true) {
            self.due.push(index);
        }
    }

    /// Sends what is due. A link that finds no room stays due, and a completion will make some.
    #[inline(never)]
    pub(super) fn serve_due(&mut self) {
        let mut due = std::mem::take(&mut self.due);
        due.retain(|&index| {
            let is_due = self.serve_connection(index) | self.clear_lanes(index) | self.mail(index);
            self.links[index].is_due = is_due;
            is_due
        });
        due.append(&mut self.due);
        self.due = due;
    }

    /// Says whether something is left.
    fn serve_connection(&mut self, index: usize) -> bool {
        let link = &mut self.links[index];
        let wants_echo = link.wants_echo;
        let Some(connection) = link.open() else { return false };
        let (rail, counters) = (&mut self.rails[connection.rail()], &mut self.counters);
        let mut served = Ok(());
        if connection.owes_notice() {
            served = connection.give_notice(rail, counters);
        }
        if wants_echo {
            served = served.and_then(|()| connection.ask_echo(rail, counters));
        }
        let (owes_notice, needs_echo) = (connection.owes_notice(), connection.needs_echo());
        link.wants_echo &= needs_echo;
        let is_due = owes_notice || link.wants_echo;
        served.map_err(|error| self.break_link(index, 0, &error)).is_ok() && is_due
    }

    /// The lanes to `peer`. There are none until it has a connection, and then they never change.
    pub fn lanes(&self, peer: Peer) -> &[Lane] {
        let link =
            self.indices.get(&peer).map(|&index| &self.links[index]).filter(|link| link.setup.is_none());
        link.and_then(|link| link.connection.as_ref()).map_or(&[], |connection| &connection.lanes)
    }

    /// Posts to one of the [lanes](Self::lanes) to `peer`. When it has completed, `token` is among the finished.
    /// If there is no room, this or other work must be offered again after each poll, since packets may wait for it.
    ///
    /// # Safety
    /// The bytes are valid, and left to the adapter until then.
    pub unsafe fn post(&mut self, peer: Peer, lane: usize, work: Work, token: u64) -> Result<(), Blocked> {
        let index = self.indices[&peer];
        let connection = self.links[index].open().ok_or(Blocked::Lost)?;
        let flushed = connection.flush(&mut self.rails[connection.rail()], &mut self.counters);
        let own = &mut connection.lanes[lane];
        let rail = &mut self.rails[own.rail];
        let is_endangered = own.endangers(rail, &work);
        connection.yields_to_read = is_endangered && lane == 0;
        let posted = flushed.and_then(|()| {
            if is_endangered {
                self.counters.count(Counter::ReadStall);
                own.signal(rail).map(|()| false)
            } else if own.has_room(rail) {
                // SAFETY: the caller's promise.
                unsafe { own.post(rail, work, Release::Token(token)) }.map(|_| true)
            } else {
                Ok(false)
            }
        });
        match posted {
            Ok(true) => Ok(()),
            Ok(false) => Err(Blocked::Full),
            Err(error) => {
                self.break_link(index, lane, &error);
                Err(Blocked::Lost)
            }
        }
    }
}
