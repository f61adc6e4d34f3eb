//! The collectives that are under way, each a list of steps.

use std::collections::VecDeque;
use std::sync::Arc;

use candor_datatype::{Buffer, Kernel};
use candor_transport::Peer;
use rustc_hash::FxHashSet;

use super::agreement::{Agreement, Stamped};
use super::algorithms::Decision;
use super::attach::Attached;
use super::create::Naming;
use super::exchange::Exchange;
use super::persistent::Standing;
use super::{Callback, UserOperation};
use crate::{Key, NOBODY, Outcome, Rank, Status};

pub(super) type OperationId = usize;

pub(super) enum Step {
    /// Starts a send, and goes on.
    Send(Rank, Buffer),
    /// Starts a receive, and goes on.
    Receive(Rank, Buffer),
    /// Waits for everything that has been started. The last step is always followed by one.
    Wait,
    Copy {
        from: Buffer,
        to: Buffer,
    },
    /// Sets `into` to `left op right`, and may be either.
    Combine {
        left: Buffer,
        right: Buffer,
        into: Buffer,
        kernel: Kernel,
    },
    /// Sets `into` to `operand op into` for each operand in `left`, from the last to the first.
    Apply {
        left: Buffer,
        into: Buffer,
        user: Arc<dyn UserOperation>,
    },
    /// Comes after a wait, and lists the steps that depend on what has arrived. None is an exchange.
    Decide(Decision),
    /// Comes after a wait. An operation has the board from its start to the end of its last exchange.
    Exchange(Box<Exchange>),
}

/// What follows a collective's last step.
pub(super) enum Sequel {
    None,
    /// It gathered these answers to a request for slots.
    SettleSlots(Buffer),
    Name(Box<Naming>),
}

pub(super) struct Operation {
    pub comm: Key,
    pub request: Key,
    /// Its entry in the communicator's ledger.
    pub call: Option<Stamped>,
    pub tag: u32,
    /// Whether the program may be computing, here and so at the other ranks.
    pub in_background: bool,
    pub is_abandoned: bool,
    pub steps: VecDeque<Step>,
    /// How many sends, receives and callbacks are under way.
    pub pending: usize,
    /// The senders of the receives since the last wait, or the member that holds up the exchange.
    pub awaited: Vec<Peer>,
    /// Who has been asked whether it agrees.
    pub asked: FxHashSet<Peer>,
    pub status: Status,
    pub sequel: Sequel,
}

#[derive(Default)]
pub(crate) struct Operations {
    pub(super) all: slab::Slab<Operation>,
    /// Those whose next step can be taken.
    pub(super) ready: VecDeque<OperationId>,
    /// Those whose next step is an exchange, which must be polled.
    pub(super) on_boards: Vec<OperationId>,
    pub(super) callbacks: VecDeque<Callback>,
    pub(super) retired: Vec<Attached>,
    /// Emptied lists, whose memory the next operation takes.
    pub(super) spare: Option<(VecDeque<Step>, Vec<Peer>)>,
    pub(super) has_work: bool,
    pub(super) standing: slab::Slab<Standing>,
    pub(super) agreement: Agreement,
}

impl Operations {
    #[inline(always)]
    pub fn have_work(&self) -> bool {
        self.has_work
    }

    /// How many operations the table has room for. Going through it takes time in proportion.
    pub fn room(&self) -> usize {
        self.all.capacity()
    }

    #[inline(always)]
    pub(super) fn shrink_after_burst(&mut self) {
        const KEPT: usize = 1024;
        if self.room() > KEPT && self.all.is_empty() {
            self.all = slab::Slab::new();
        }
    }

    pub(super) fn note_work(&mut self) {
        self.has_work = true;
    }

    #[inline(always)]
    pub(super) fn add(
        &mut self,
        comm: Key,
        request: Key,
        call: Option<Stamped>,
        in_background: bool,
        sequel: Sequel,
    ) -> OperationId {
        let (steps, awaited) = self.spare.take().unwrap_or_default();
        self.all.insert(Operation {
            comm,
            request,
            call,
            tag: call.map_or(0, Stamped::tag),
            in_background,
            is_abandoned: false,
            steps,
            pending: 0,
            awaited,
            asked: FxHashSet::default(),
            status: Status::EMPTY,
            sequel,
        })
    }

    pub(super) fn steps(&mut self, id: OperationId) -> &mut VecDeque<Step> {
        &mut self.all[id].steps
    }

    /// Lets an operation run that is in no ledger.
    pub(super) fn begin(&mut self, id: OperationId, tag: u32) {
        self.all[id].tag = tag;
        self.let_run(id);
    }

    /// Lets an operation take its next step. If it has any exchange, it has the board.
    #[inline(always)]
    pub(super) fn let_run(&mut self, id: OperationId) {
        match self.all[id].steps.front() {
            Some(Step::Exchange(_)) => self.on_boards.push(id),
            _ => self.ready.push_back(id),
        }
        self.has_work = true;
    }

    pub(super) fn retire(&mut self, attached: Attached) {
        self.retired.push(attached);
        self.has_work = true;
    }

    /// Drops the steps that have not started, so that the operation ends with `status`.
    pub(super) fn abandon(&mut self, id: OperationId, status: Status) {
        let operation = &mut self.all[id];
        (operation.is_abandoned, operation.status, operation.sequel) = (true, status, Sequel::None);
        operation.steps.clear();
        self.on_boards.retain(|&other| other != id);
        if operation.pending == 0 && !self.ready.contains(&id) {
            self.let_run(id);
        }
    }

    /// `room` is the length of a receive's buffer, and 0 for any other step.
    pub fn step_done(&mut self, id: OperationId, status: Status, room: usize) {
        let operation = &mut self.all[id];
        if status.source != NOBODY {
            operation.note(status, room);
        }
        operation.pending -= 1;
        if operation.pending == 0 {
            self.let_run(id);
        }
    }
}

impl Operation {
    /// Keeps the first block that overflows its `room`, or else the first that falls short of it. The operation
    /// goes on, since other ranks depend on it.
    #[inline(always)]
    pub fn note(&mut self, status: Status, room: usize) {
        let fault = match status.outcome {
            Outcome::WrongLength(_) => status,
            Outcome::Done if status.len < room => {
                Status { len: room, outcome: Outcome::WrongLength(status.len), ..status }
            }
            _ => return,
        };
        super::exchange::keep_worse(&mut self.status, fault);
    }
}
