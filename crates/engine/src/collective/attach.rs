//! Moves the ranks that a communicator has on this host from messages to slots, once it is in real use.
//!
//! All ranks start a communicator's collectives in one order, so those of a host all ask for slots at the
//! same one. Collectives that start while the answer is awaited queue behind it.

use std::collections::VecDeque;

use candor_datatype::Buffer;
use candor_transport::Transport;
use candor_transport::shm::{Board, Ticket};

use super::algorithms::Schedule;
use super::hosts::Hosts;
use super::operation::{OperationId, Sequel};
use super::slot_plan::Planner;
use super::slot_tree::Seating;
use super::{Blocks, Collective, Place};
use crate::engine::Core;
use crate::request::{Owner, Phase};
use crate::{Comm, Counter, Engine, Group, Key, Rank};

/// Asking for slots makes ranks wait for each other. So it is put off, for up to this many collectives,
/// until one comes in which they do so anyway.
const PATIENCE: u64 = 32;

/// A rank's answer is its ticket, and whether it takes turns on a CPU.
const ANSWER_BYTES: usize = Ticket::BYTES + 1;

/// When to ask for slots.
#[derive(Default)]
pub(super) struct Patience {
    /// How many collectives slots would have suited.
    suited: u64,
    /// How many of those must pass before slots are asked for again.
    retry_at: u64,
}

#[derive(Default)]
pub(super) enum Slots {
    #[default]
    None,
    Asking(Vec<(OperationId, Collective)>),
    Attached(Box<Attached>),
}

pub(crate) struct Attached {
    ticket: Ticket,
    pub(super) board: Board,
    pub(super) seating: Seating,
    /// Whether every rank is on the board, and none is known to disagree.
    pub(super) serves_all: bool,
    /// Operations take the board in the order in which they started.
    pub(super) queue: VecDeque<OperationId>,
}

impl Slots {
    pub fn attached(&mut self) -> &mut Attached {
        match self {
            Self::Attached(attached) => attached,
            _ => unreachable!("the communicator has slots"),
        }
    }

    pub fn seating(&self) -> Option<Seating> {
        match self {
            Self::Attached(attached) => Some(attached.seating),
            _ => None,
        }
    }

    /// The board, if a whole collective can run on it now.
    #[inline(always)]
    pub fn free_board(&mut self) -> Option<(&mut Board, Seating)> {
        match self {
            Self::Attached(attached) if attached.serves_all && attached.queue.is_empty() => {
                Some((&mut attached.board, attached.seating))
            }
            _ => None,
        }
    }
}

/// The ranks that would share a board with this one, and its place among them.
fn neighbours(comm: &Comm) -> (Group, Rank) {
    comm.collectives.hosts.as_deref().map_or((Group::range(0, comm.size()), comm.rank()), Hosts::here)
}

impl<T: Transport> Engine<T> {
    /// Gives an operation its steps, or queues it until the communicator knows whether it has slots.
    pub(super) fn route(&mut self, key: Key, operation: OperationId, collective: Collective) {
        let Core { comms, settings, .. } = &mut self.core;
        let comm = &mut comms.all[key];
        let (ranks, rank) = neighbours(comm);
        let suits = match &comm.collectives.hosts {
            Some(hosts) => hosts.suit(&collective),
            None => Planner { place: Place { rank, size: ranks.size() }, settings, flow: collective.flow() }
                .suits(&collective),
        };
        let state = &mut comm.collectives;
        match &mut state.slots {
            _ if ranks.size() == 1 || settings.slots == 0 || !suits => {}
            Slots::Attached(_) => {}
            Slots::Asking(queued) => return queued.push((operation, collective)),
            Slots::None => {
                let due = state.patience.retry_at.max(settings.slot_after as u64);
                let is_due =
                    state.patience.suited >= if collective.synchronises() { due } else { due + PATIENCE };
                state.patience.suited += 1;
                let peers = ranks.peers().map(|rank| comm.local().peer(rank));
                if let Some(pool) = is_due.then(|| self.transport.slots(peers)).flatten() {
                    let is_crowded = pool.is_crowded();
                    let answer =
                        Buffer::holding(&[&Ticket::encode(pool.claim())[..], &[is_crowded.into()]].concat());
                    comm.collectives.slots = Slots::Asking(vec![(operation, collective)]);
                    return self.core.ask_for_slots(key, operation, answer);
                }
            }
        }
        self.core.schedule(key, operation, collective);
    }

    /// Acts on every neighbour's answer: slots are used only if all have one.
    pub(super) fn settle_slots(&mut self, key: Key, answers: &Buffer) {
        let comm = &mut self.core.comms.all[key];
        let (ranks, rank) = neighbours(comm);
        let peers = ranks.peers().map(|rank| comm.local().peer(rank));
        let answers = answers.to_vec();
        let answers = answers.as_chunks::<ANSWER_BYTES>().0;
        let tickets: Vec<_> = answers.iter().map(|&[ticket @ .., _]| Ticket::decode(ticket)).collect();
        let seating = if answers.iter().any(|&[.., is_crowded]| is_crowded != 0) {
            Seating::InTurns
        } else if answers.len() >= self.core.settings.slot_rows_from {
            Seating::InRows
        } else {
            Seating::Flat
        };
        let own = tickets[rank as usize];
        let pool = self.transport.slots(peers.clone()).expect("the members share memory");
        let slots = match own.zip(tickets.into_iter().collect::<Option<Vec<_>>>()) {
            Some((ticket, tickets)) => {
                self.core.counters.count(Counter::SlotsAttached);
                let board = pool.attach(peers.zip(tickets));
                let serves_all = ranks.size() == comm.size() && comm.collectives.ledger.verdict.is_none();
                Slots::Attached(Box::new(Attached {
                    ticket,
                    board,
                    seating,
                    serves_all,
                    queue: VecDeque::new(),
                }))
            }
            None => {
                self.core.counters.count(Counter::SlotsRefused);
                own.into_iter().for_each(|ticket| pool.give_back(ticket));
                drop(peers);
                comm.collectives.patience.retry_at = 2 * comm.collectives.patience.suited + PATIENCE;
                Slots::None
            }
        };
        let Slots::Asking(queued) = std::mem::replace(&mut comm.collectives.slots, slots) else {
            unreachable!("slots were asked for")
        };
        for (operation, collective) in queued {
            self.route(key, operation, collective);
        }
    }

    /// Returns the slots of communicators that are gone.
    pub(super) fn return_slots(&mut self) {
        for Attached { ticket, board, .. } in std::mem::take(&mut self.core.operations.retired) {
            self.transport.slots(std::iter::empty()).expect("it lent the slot").detach(ticket, board);
        }
    }
}

impl Core {
    pub(super) fn queue_for_board(&mut self, key: Key, operation: OperationId) {
        let queue = &mut self.comms.all[key].collectives.slots.attached().queue;
        queue.push_back(operation);
        if queue.len() == 1 {
            self.operations.let_run(operation);
        }
    }

    /// The tickets travel as the first part of the collective `ahead_of`, with its tag.
    fn ask_for_slots(&mut self, key: Key, ahead_of: OperationId, send: Buffer) {
        let (ranks, rank) = neighbours(&self.comms.all[key]);
        let answers = Buffer::scratch(ranks.size() as usize * ANSWER_BYTES);
        let receive = Blocks::Even { buffer: answers.clone(), len: ANSWER_BYTES };
        let collective = Collective::Allgather { send, receive };
        let request = match self.plain_request(key, Owner::Nobody, Phase::Collective) {
            Ok(request) => request,
            Err(error) => return self.fault = Some(error),
        };
        let call = self.operations.all[ahead_of].call;
        let operation = self.operations.add(key, request, call, true, Sequel::SettleSlots(answers));
        let steps = self.operations.steps(operation);
        Schedule::new(Place::ALONE, &self.settings, &mut self.counters, steps)
            .among(ranks, rank)
            .add(collective);
        self.operations.let_run(operation);
    }
}
