//! A rank's bounded pool of slots.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use candor_settings::StorePolicy;

use super::board::{Board, Member};
use super::wake::Waker;
use super::{Bell, Segment};
use crate::Peer;

/// Enough for every number that `CANDOR_SLOTS` allows.
const NUMBER_BITS: u32 = 10;

/// A slot that its owner has set aside for a communicator, and tells the other members about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// The owner's place on its host.
    owner: u32,
    number: u32,
    tenancy: u32,
}

impl Ticket {
    /// The length of an encoded ticket.
    pub const BYTES: usize = 8;

    /// Encodes a ticket, or the lack of one.
    pub fn encode(ticket: Option<Self>) -> [u8; Self::BYTES] {
        let bits = |Self { owner, number, tenancy }| {
            u64::from(tenancy) << 32 | u64::from(owner << NUMBER_BITS | (number + 1))
        };
        ticket.map_or(0, bits).to_le_bytes()
    }

    /// Undoes [`Ticket::encode`].
    pub fn decode(bytes: [u8; Self::BYTES]) -> Option<Self> {
        let bits = u64::from_le_bytes(bytes);
        let (owner, number) =
            (bits as u32 >> NUMBER_BITS, (bits as u32 % (1 << NUMBER_BITS)).checked_sub(1)?);
        Some(Self { owner, number, tenancy: (bits >> 32) as u32 })
    }
}

/// The slots that one rank can give to its communicators.
pub struct Slots {
    segment: Arc<Segment>,
    waker: Waker<Bell>,
    stores: StorePolicy,
    free: Vec<u32>,
    /// Boards that this rank has left, but whose posts others may still be reading.
    draining: Vec<(Ticket, Board)>,
}

impl Slots {
    pub(super) fn new(segment: Arc<Segment>, waker: Waker<Bell>, stores: StorePolicy) -> Self {
        let free = (0..segment.slots_per_rank() as u32).rev().collect();
        Self { segment, waker, stores, free, draining: Vec::new() }
    }

    /// Whether the host's ranks outnumber the CPUs that they may use.
    pub fn is_crowded(&self) -> bool {
        self.segment.is_crowded()
    }

    /// Sets a slot aside, if one is free.
    pub fn claim(&mut self) -> Option<Ticket> {
        let drained = self.draining.extract_if(.., |(_, board)| board.is_drained());
        self.free.extend(drained.map(|(ticket, _)| ticket.number));
        let number = self.free.pop()?;
        let slot = self.segment.slot(self.waker.me, number as usize);
        slot.clear();
        Some(Ticket { owner: self.waker.me, number, tenancy: slot.head.progress.0.tenancy.load(Relaxed) })
    }

    /// Takes back a slot that never became part of a board.
    pub fn give_back(&mut self, ticket: Ticket) {
        self.free.push(ticket.number);
    }

    /// Joins the slots that `members` claimed for one communicator. Each of them does so once.
    pub fn attach(&self, members: impl Iterator<Item = (Peer, Ticket)>) -> Board {
        let members: Vec<_> = members.collect();
        let me = members
            .iter()
            .position(|(_, ticket)| ticket.owner == self.waker.me)
            .expect("this rank is a member");
        let members = members
            .into_iter()
            .map(|(peer, Ticket { owner, number, tenancy })| Member {
                peer,
                slot: self.segment.slot(owner, number as usize),
                tenancy,
            })
            .collect();
        // SAFETY: a ticket comes only from `claim`, which cleared the slot and gives it to nobody else.
        unsafe { Board::new(members, me, self.waker.clone(), self.stores) }
    }

    /// Leaves a board whose operations are all finished here. `ticket` is this rank's.
    pub fn detach(&mut self, ticket: Ticket, mut board: Board) {
        board.leave();
        self.draining.push((ticket, board));
    }
}
