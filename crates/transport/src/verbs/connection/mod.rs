//! Packets on a reliable connection. A message is some packets, each with its head, and then a trailer.
#![allow(unsafe_code, reason = "lends buffers to the adapter")]

mod flow;
mod ring;

use std::io;

use candor_ibverbs::{Action, Remote, Work};

pub use flow::MOST_NOTICES;
use flow::{Flow, Trailer};
use ring::Ring;

use super::buffers::{Buffers, Purpose};
use super::lane::{Lane, Release};
use super::rail::Rail;
use super::{Counter, Counters, Delivery};
use crate::tcp::frame::{self, HEAD};
use crate::{Blocked, Header};

/// What a buffer holds beside the longest payload.
pub const OVERHEAD: usize = HEAD + Trailer::BYTES;

/// The packets in a buffer that has not been posted. Credit and a place in the send queue are kept for it.
#[derive(Clone, Copy)]
struct Batch {
    buffer: u32,
    len: usize,
}

pub struct Connection {
    /// The first carries the packets. Methods that take a rail want that one's.
    pub lanes: Vec<Lane>,
    flow: Flow,
    batch: Option<Batch>,
    /// Absent if the rail has a shared queue.
    receives: Option<Buffers>,
    ring: Option<Ring>,
    peer_ring: Remote,
    /// Whether packets were posted after the last echo.
    needs_echo: bool,
    /// Whether packets are held back, since a read waits for the acknowledgement of those before it.
    pub yields_to_read: bool,
}

impl Connection {
    pub fn open(lanes: Vec<Lane>, rail: &mut Rail, window: u16) -> io::Result<Self> {
        rail.stock_up()?;
        let count = rail.sizes.own_receives;
        let receives =
            (count > 0).then(|| Buffers::new(&rail.device, count, rail.sizes.buffer)).transpose()?;
        let open = Self {
            lanes,
            flow: Flow::new(window),
            batch: None,
            receives,
            ring: None,
            peer_ring: Remote::default(),
            needs_echo: false,
            yields_to_read: false,
        };
        (0..count as u32).try_for_each(|buffer| open.offer(buffer)).map(|()| open)
    }

    #[inline(always)]
    pub fn rail(&self) -> usize {
        self.lanes[0].rail
    }

    fn offer(&self, buffer: u32) -> io::Result<()> {
        let room = self.receives.as_ref().expect("it has a queue of its own").room(buffer);
        // SAFETY: the buffer is not used again until its completion, and outlives the queue pair.
        unsafe { self.lanes[0].pair.receive(Purpose::OwnReceive(buffer).encode(), room) }
    }

    /// Whether the batch has room for a payload of `len` bytes.
    #[inline]
    pub fn can_join(&self, rail: &Rail, len: usize) -> bool {
        self.batch
            .is_some_and(|batch| batch.len + len + OVERHEAD <= rail.sizes.buffer.min(rail.sizes.outgoing))
    }

    pub fn has_batch(&self) -> bool {
        self.batch.is_some()
    }

    pub fn has_credit(&self) -> bool {
        self.flow.has_credit()
    }

    /// Starts a batch, when there is none.
    #[inline]
    pub fn begin(&mut self, rail: &mut Rail, counters: &mut Counters) -> Result<(), Blocked> {
        if !self.flow.has_credit() {
            counters.count(Counter::CreditStall);
            return Err(Blocked::Full);
        }
        self.batch = self.take_buffer(rail).map(|buffer| Batch { buffer, len: 0 });
        if self.batch.is_none() {
            counters.count(Counter::QueueStall);
            return Err(Blocked::Full);
        }
        Ok(())
    }

    #[inline]
    fn take_buffer(&self, rail: &mut Rail) -> Option<u32> {
        (self.lanes[0].has_room(rail) && !self.yields_to_read).then(|| rail.stock().free.pop())?
    }

    /// Adds a packet to the batch, and gives the room for its payload.
    #[inline]
    pub fn push<'a>(&mut self, rail: &'a mut Rail, header: Header, len: usize) -> &'a mut [u8] {
        let batch = self.batch.as_mut().expect("the packet was admitted");
        // SAFETY: a batch's buffer is not posted.
        let bytes = unsafe { rail.stock().sends.bytes(batch.buffer) };
        let (head, payload) = bytes[batch.len..][..HEAD + len].split_at_mut(HEAD);
        head.copy_from_slice(&frame::encode(header, len));
        batch.len += HEAD + len;
        payload
    }

    /// Posts the batch, if there is one.
    #[inline(always)]
    pub fn flush(&mut self, rail: &mut Rail, counters: &mut Counters) -> io::Result<()> {
        self.batch.take().map_or(Ok(()), |batch| self.seal(batch, rail, counters))
    }

    #[inline(never)]
    fn seal(&mut self, batch: Batch, rail: &mut Rail, counters: &mut Counters) -> io::Result<()> {
        let whole = batch.len + Trailer::BYTES;
        let (trailer, slot) = self.flow.seal((whole <= ring::SLOT).then_some(batch.len as u16));
        let action = slot.map_or(Action::Send, |slot| {
            counters.count(Counter::RingWrite);
            Action::Write(self.peer_ring.at(ring::offset(slot, whole)))
        });
        self.needs_echo = true;
        self.post(rail, batch, trailer, action, counters)
    }

    #[inline(always)]
    fn post(
        &mut self,
        rail: &mut Rail,
        Batch { buffer, len }: Batch,
        trailer: Trailer,
        action: Action,
        counters: &mut Counters,
    ) -> io::Result<()> {
        let (lane, sends) = (&mut self.lanes[0], &mut rail.stock().sends);
        // SAFETY: the buffer is not posted yet.
        unsafe { sends.bytes(buffer)[len..][..Trailer::BYTES].copy_from_slice(&trailer.encode()) };
        let local = sends.local(buffer, len + Trailer::BYTES);
        let is_inline = local.len as usize <= lane.pair.inline_limit();
        counters.count(if is_inline { Counter::InlineSend } else { Counter::BufferedSend });
        let release = if is_inline { Release::Nothing } else { Release::Buffer(buffer) };
        // SAFETY: unless the bytes go inline, their buffer is freed only by the completion.
        let posted = unsafe { lane.post(rail, Work { local, action }, release) };
        if is_inline || posted.is_err() {
            rail.stock().free.push(buffer);
        }
        if !posted? {
            counters.count(Counter::UnsignalledSend);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn owes_notice(&self) -> bool {
        self.flow.owes_notice()
    }

    /// Sends the notice that is owed, if there is room.
    pub fn give_notice(&mut self, rail: &mut Rail, counters: &mut Counters) -> io::Result<()> {
        self.flush(rail, counters)?;
        let Some(buffer) = self.owes_notice().then(|| self.take_buffer(rail)).flatten() else {
            return Ok(());
        };
        counters.count(Counter::Notice);
        if self.flow.is_wake_overdue() {
            counters.count(Counter::RingWake);
        }
        let trailer = self.flow.notice();
        self.post(rail, Batch { buffer, len: 0 }, trailer, Action::Send, counters)
    }

    /// Whether packets have been taken that are not known to be in the peer's memory, and no echo will show it.
    pub fn needs_echo(&self) -> bool {
        self.needs_echo || self.batch.is_some()
    }

    /// Asks for the echo that is needed, if there is room.
    pub fn ask_echo(&mut self, rail: &mut Rail, counters: &mut Counters) -> io::Result<()> {
        self.flush(rail, counters)?;
        if self.needs_echo && self.lanes[0].has_room(rail) {
            self.needs_echo = false;
            self.lanes[0].echo(rail, Release::Echo)?;
        }
        Ok(())
    }

    /// Gives up all that is unsent. What has arrived can still be taken.
    pub fn abandon(&mut self, rail: &mut Rail) {
        rail.stock().free.extend(self.batch.take().map(|batch| batch.buffer));
        self.lanes.iter().for_each(|lane| lane.pair.abandon());
    }

    /// Takes a message from the connection's own queue.
    pub fn receive_own(&mut self, buffer: u32, len: usize, to: &mut Delivery) -> io::Result<()> {
        let mut buffers = self.receives.take().expect("it has a queue of its own");
        // SAFETY: the buffer's completion has come.
        let received = self.receive(&unsafe { buffers.bytes(buffer) }[..len], to);
        self.receives = Some(buffers);
        received.and_then(|()| self.offer(buffer))
    }

    /// Takes a message that was sent.
    #[inline(always)]
    pub fn receive(&mut self, message: &[u8], to: &mut Delivery) -> io::Result<()> {
        let (packets, &trailer) = message.split_last_chunk().ok_or_else(Delivery::garbled)?;
        let trailer = Trailer::decode(trailer);
        // A send completes only after the writes that came before it.
        while !self.flow.is_next(trailer) {
            self.read_ring(to)?.then_some(()).ok_or_else(Delivery::garbled)?;
        }
        self.flow.receive(trailer, !packets.is_empty());
        to.deliver(packets)
    }

    /// Takes the next message if it is in the ring, and says whether it was.
    #[inline]
    pub fn read_ring(&mut self, to: &mut Delivery) -> io::Result<bool> {
        match self.ring.as_ref().and_then(|ring| ring.peek(self.flow.reading())) {
            Some((packets, trailer)) if self.flow.is_next(trailer) => {
                self.flow.read(trailer);
                to.deliver(packets).map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Makes a ring for the peer to write into, and says where.
    pub fn make_ring(&mut self, rail: &Rail) -> io::Result<Remote> {
        Ok(self.ring.insert(Ring::new(&rail.device, self.flow.window())?).start())
    }

    pub fn gain_ring(&mut self, start: Remote) {
        self.peer_ring = start;
        self.flow.gain_ring();
    }

    /// Notes that the ring may not be watched until a send arrives.
    pub fn doze(&mut self) {
        self.flow.doze();
    }
}
