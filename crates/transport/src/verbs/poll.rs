//! Takes what has arrived and completed, and gets ready for sleep.
//!
//! A completion queue is armed again only when this process is about to stop polling. Until then its one event
//! stays unread, so a busy process takes no interrupts, and its descriptor calls the service thread if it leaves MPI.
#![allow(unsafe_code, reason = "reads the buffers that the adapter has filled")]

use std::io;
use std::mem::MaybeUninit;

use candor_ibverbs::{Completion, Fault};

use super::buffers::Purpose;
use super::lane::Release;
use super::setup::Note;
use super::{Counter, Source, Verbs};
use crate::tcp::frame;
use crate::{Appetite, Peer, Receiver};

/// How many completions are taken at once.
const HANDFUL: usize = 16;

/// Hands one peer's packets to the engine.
pub struct Delivery<'a> {
    peer: Peer,
    receiver: &'a mut dyn Receiver,
    pub packets: u64,
    is_sated: bool,
}

impl<'a> Delivery<'a> {
    #[inline(always)]
    pub fn new(peer: Peer, receiver: &'a mut dyn Receiver) -> Self {
        Self { peer, receiver, packets: 0, is_sated: false }
    }

    #[cold]
    pub fn garbled() -> io::Error {
        io::Error::other("a message arrived garbled")
    }

    #[inline]
    pub fn deliver(&mut self, mut packets: &[u8]) -> io::Result<()> {
        while let Some((header, len)) = frame::take_head(&mut packets) {
            let payload = packets.split_off(..len).ok_or_else(Self::garbled)?;
            self.packets += 1;
            self.is_sated |= self.receiver.receive(self.peer, header, payload) == Appetite::Enough;
        }
        Ok(())
    }
}

impl Verbs {
    /// Does a bounded amount of work with no system call, and says whether there was any.
    #[inline]
    pub(crate) fn poll(&mut self, receiver: &mut dyn Receiver) -> bool {
        let mut moved = false;
        for ring in 0..self.rings.len() {
            moved |= self.read_ring(self.rings[ring], receiver);
        }
        for rail in 0..self.rails.len() {
            moved |= self.rails[rail].is_in_use() && self.take_completions(rail, receiver).1;
        }
        if !self.due.is_empty() {
            self.serve_due();
        }
        moved
    }

    /// Serves the descriptors that are `ready`, one bit for each, and says whether anything moved.
    ///
    /// If `is_resting`, they afterwards show whenever there is more to do.
    pub(crate) fn attend(&mut self, ready: u64, is_resting: bool, receiver: &mut dyn Receiver) -> bool {
        let is_ready = |source: Source| ready >> source.number() & 1 != 0;
        let mut moved = is_ready(Source::Manager) && self.serve_manager();
        for rail in 0..self.rails.len() {
            if is_ready(Source::Events(rail)) {
                self.take_events(rail);
            }
            if is_resting && is_ready(Source::Completions(rail)) {
                moved |= self.rearm(rail, receiver);
            }
        }
        if is_ready(Source::Retired) {
            self.withdraw_retired();
        }
        if is_ready(Source::LostPages) {
            // The sweep that ends this poll unpins them.
            candor_os::pages::silence_bell();
        }
        if is_ready(Source::Timer) {
            moved |= self.tick();
        }
        for ring in (0..self.rings.len()).filter(|_| is_resting) {
            let index = self.rings[ring];
            moved |= self.read_ring(index, receiver);
            self.links[index].connection.iter_mut().for_each(|connection| connection.doze());
            self.mark_due(index);
        }
        self.serve_due();
        if is_resting {
            self.plan_nudges();
        }
        moved
    }

    fn rearm(&mut self, rail: usize, receiver: &mut dyn Receiver) -> bool {
        if let Err(error) = self.rails[rail].completions.rearm() {
            self.break_rail(rail, &error.to_string());
        }
        // What the queue held before raises no event, so all of that is taken.
        let mut moved = false;
        for _ in 0..=self.rails[rail].sizes.completions / HANDFUL {
            let (count, has_moved) = self.take_completions(rail, receiver);
            moved |= has_moved;
            if count == 0 {
                break;
            }
        }
        moved
    }

    #[inline]
    fn read_ring(&mut self, index: usize, receiver: &mut dyn Receiver) -> bool {
        let link = &mut self.links[index];
        let Some(connection) = &mut link.connection else { return false };
        let (mut delivery, mut read) = (Delivery::new(link.peer, receiver), Ok(true));
        // The peer's credit bounds this.
        while matches!(read, Ok(true)) && !delivery.is_sated {
            read = connection.read_ring(&mut delivery);
        }
        let packets = delivery.packets;
        if packets > 0 || read.is_err() {
            self.note_arrival(index, packets, read.map(drop));
        }
        packets > 0
    }

    /// Says how many there were, and whether that may end a wait.
    #[inline]
    fn take_completions(&mut self, rail: usize, receiver: &mut dyn Receiver) -> (usize, bool) {
        let mut room = [MaybeUninit::uninit(); HANDFUL];
        match self.rails[rail].completions.poll(&mut room) {
            Ok(all) => {
                (all.len(), all.iter().fold(false, |moved, one| self.complete(rail, one, receiver) | moved))
            }
            Err(error) => {
                self.break_rail(rail, &error.to_string());
                (0, false)
            }
        }
    }

    #[inline]
    fn complete(&mut self, rail: usize, completion: &Completion, receiver: &mut dyn Receiver) -> bool {
        let (purpose, outcome) = (Purpose::decode(completion.id()), completion.outcome());
        match purpose {
            Purpose::DatagramReceive(buffer) => {
                return self.take_datagram(rail, buffer, outcome, receiver);
            }
            Purpose::DatagramSend(buffer) => {
                self.rails[rail].stock().free.push(buffer);
                outcome.err().into_iter().for_each(|fault| self.mourn_mailbox(rail, fault));
                return false;
            }
            _ => {}
        }
        // A queue pair that failed its trial is gone.
        if let Some(&index) = self.rails[rail].owners.get(&completion.pair()) {
            match (purpose, outcome) {
                (Purpose::SharedReceive(_) | Purpose::OwnReceive(_), Ok(len)) => {
                    self.receive(index, purpose, len, receiver)
                }
                _ => self.finish(index, rail, purpose, outcome.err()),
            }
        }
        if let Purpose::SharedReceive(buffer) = purpose
            && let Err(error) = self.rails[rail].offer(buffer)
        {
            self.break_rail(rail, &error.to_string());
        }
        true
    }

    #[inline]
    fn receive(&mut self, index: usize, purpose: Purpose, len: usize, receiver: &mut dyn Receiver) {
        if self.links[index].setup.is_some() {
            self.hear_opened(index);
        }
        let link = &mut self.links[index];
        let Some(connection) = &mut link.connection else { return };
        let mut delivery = Delivery::new(link.peer, receiver);
        let received = match (purpose, &mut self.rails[connection.rail()].stock().receives) {
            (Purpose::SharedReceive(buffer), Some(buffers)) => {
                self.counters.count(Counter::SharedReceive);
                // SAFETY: the buffer's completion has come.
                connection.receive(&unsafe { buffers.bytes(buffer) }[..len], &mut delivery)
            }
            (Purpose::OwnReceive(buffer), _) => {
                self.counters.count(Counter::OwnReceive);
                connection.receive_own(buffer, len, &mut delivery)
            }
            _ => unreachable!("it is a receive, of a queue that exists"),
        };
        let packets = delivery.packets;
        self.note_arrival(index, packets, received);
    }

    #[inline(always)]
    fn note_arrival(&mut self, index: usize, packets: u64, outcome: io::Result<()>) {
        let link = &mut self.links[index];
        link.received += packets;
        if let Err(error) = outcome {
            return self.break_link(index, 0, &error);
        }
        if !link.was_judged_for_ring && link.received >= self.settings.verbs_ring_after as u64 {
            self.offer_ring(index);
        }
        if self.links[index].open().is_some_and(|connection| connection.owes_notice()) {
            self.mark_due(index);
        }
    }

    /// Gives a busy peer a ring, if one is left and the adapter fills memory in order.
    #[cold]
    fn offer_ring(&mut self, index: usize) {
        let (link, settings) = (&mut self.links[index], &self.settings);
        link.was_judged_for_ring = true;
        let peer = link.peer;
        if let Some(connection) = link.open().filter(|_| self.rings.len() < settings.verbs_rings)
            && (settings.verbs_in_order || connection.lanes[0].pair.places_writes_in_order())
            && let Ok(start) = connection.make_ring(&self.rails[connection.rail()])
        {
            self.rings.push(index);
            self.letters.push((peer, Note::Ring(start.into())));
        }
    }

    /// Takes the completion of something other than a message that has arrived.
    #[inline]
    fn finish(&mut self, index: usize, rail: usize, purpose: Purpose, fault: Option<Fault>) {
        let Some(connection) = &mut self.links[index].connection else {
            return self.finish_trial(index, rail, fault);
        };
        let number =
            connection.lanes.iter().position(|lane| lane.rail == rail).expect("the lane has an owner");
        if let Purpose::Signalled(request) = purpose {
            match connection.lanes[number].complete(&mut self.rails[rail], request) {
                Some(Release::Buffer(buffer)) => self.rails[rail].stock().free.push(buffer),
                Some(Release::Token(token)) if fault.is_none() => self.finished.push_back(token),
                Some(Release::Clearance) if fault.is_none() => self.note_clear_lane(index),
                None if fault.is_none() => self.break_link(index, number, &"a request completed twice"),
                _ => {}
            }
        }
        if let Some(fault) = fault {
            self.break_link(index, number, &self.explain_fault(fault));
        }
    }
}
