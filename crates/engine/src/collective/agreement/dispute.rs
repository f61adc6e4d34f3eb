//! Disagreements, in words.

use std::collections::VecDeque;

use candor_transport::Transport;

use super::{Ledger, Signature, Stamped};
use crate::collective::{Manner, Name, Routine};
use crate::{Engine, Outcome, Rank, Status};

/// How many disputes are kept for requests that have not been looked at.
const KEPT: usize = 256;

/// What ranks disagree on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// Which call to make.
    Call,
    /// The root.
    Root,
    /// The operation.
    Operation,
    /// A length.
    Length,
    /// A length, with more sent than there is room for.
    Truncation,
    /// Something that does not change the result, so that a warning will do.
    Harmless,
}

/// A disagreement between two ranks.
#[derive(Clone, Debug)]
pub struct Dispute {
    /// What it is about.
    pub topic: Topic,
    /// The communicator, if it is not that of the call that fails.
    pub(super) comm: Option<String>,
    pub(super) text: String,
}

impl Dispute {
    pub(super) fn new(topic: Topic, text: String) -> Self {
        Self { topic, comm: None, text }
    }

    /// The whole story, given the name of the communicator of the call that fails.
    pub fn describe(&self, comm: &str) -> String {
        format!("the ranks of {} disagree on {}", self.comm.as_deref().unwrap_or(comm), self.text)
    }
}

/// A rank and what it called.
#[derive(Clone, Copy, Debug)]
pub(super) struct Side {
    pub rank: Rank,
    pub signature: Signature,
}

/// The first collective of a communicator that two ranks called differently.
#[derive(Clone, Copy, Debug)]
pub(in crate::collective) struct Verdict {
    /// 0 if that one is forgotten, and these are later calls.
    pub number: u64,
    pub(super) sides: [Side; 2],
}

pub(super) fn who(rank: Rank, second_group: Option<Rank>) -> String {
    match second_group {
        None => format!("rank {rank}"),
        Some(start) if rank < start => format!("rank {rank} of the first group"),
        Some(start) => format!("rank {} of the second group", rank - start),
    }
}

/// Names a collective by its place among the communicator's.
pub(super) fn which(number: u64, name: Name) -> String {
    match name.1 {
        // Its making and its starts are counted apart, and an ordinal would mislead.
        Manner::Persistent => "a persistent collective".into(),
        Manner::Nonblocking => format!("nonblocking collective {number}"),
        Manner::Blocking | Manner::Internal => format!("collective {number}"),
    }
}

impl Verdict {
    pub fn dispute(mut self, second_group: Option<Rank>) -> Dispute {
        self.sides.sort_by_key(|side| side.rank);
        let [first, second] = self.sides.map(|side| side.signature);
        let [one, other] = self.sides.map(|Side { rank, signature }| {
            let empty = signature.empty_before().map_or(String::new(), |call| {
                format!(" right after an {} of 0 bytes", Name(call, Manner::Blocking))
            });
            format!("{} calls {signature}{empty}", who(rank, second_group))
        });
        if self.number == 0 {
            let text = format!("a collective too long ago to name; since then, {one} and {other}");
            return Dispute::new(Topic::Call, text);
        }
        let (topic, what) = if first.name() != second.name() || first.name().1 == Manner::Internal {
            (Topic::Call, "the call")
        } else if !first.has_same_root(second) {
            (Topic::Root, "the root")
        } else if first.operation() != second.operation() {
            (Topic::Operation, "the operation")
        } else if first.bytes().is_some() {
            (Topic::Length, "the byte count")
        } else {
            (Topic::Length, "the byte counts")
        };
        Dispute::new(topic, format!("{what} in {}: {one}, but {other}", which(self.number, first.name())))
    }
}

/// The disputes that statuses refer to.
#[derive(Default)]
pub(in crate::collective) struct Disputes {
    latest: VecDeque<Dispute>,
    forgotten: usize,
    pub(super) has_warning: bool,
    pub(super) has_failed: bool,
}

impl Disputes {
    /// The status of a collective that ends in `dispute`.
    pub fn file(&mut self, dispute: Dispute) -> Status {
        match dispute.topic {
            Topic::Harmless => self.has_warning = true,
            _ => self.has_failed = true,
        }
        if self.latest.len() == KEPT {
            self.latest.pop_front();
            self.forgotten += 1;
        }
        self.latest.push_back(dispute);
        Status { outcome: Outcome::Disputed(self.forgotten + self.latest.len() - 1), ..Status::EMPTY }
    }

    /// The status of a collective in which a block had the wrong length, as `fault` tells.
    #[cold]
    pub fn judge(&mut self, ledger: &Ledger, call: Stamped, fault: Status) -> Status {
        let Outcome::WrongLength(sent) = fault.outcome else { return fault };
        let (signature, room) = (call.entry.signature, fault.len);
        let name @ Name(kind, manner) = signature.name();
        // As in MPICH, only blocks that go from one rank to one other may fall short of their room.
        let must_fill = signature.operation().is_some()
            || (kind.is_sparse() && sent == 0)
            || (kind == Routine::Bcast && manner != Manner::Internal);
        let topic = match (sent > room, must_fill) {
            (true, _) => Topic::Truncation,
            (false, true) => Topic::Length,
            (false, false) if self.has_warning || manner == Manner::Internal => return Status::EMPTY,
            (false, false) => Topic::Harmless,
        };
        let [source, me] = [fault.source, ledger.rank].map(|rank| who(rank, ledger.second_group));
        let text = format!(
            "the byte count in {}: {source} sends {sent} bytes, but {me} expects {room} in {signature}",
            which(call.number, name)
        );
        self.file(Dispute::new(topic, text))
    }
}

impl<T: Transport> Engine<T> {
    /// What an [`Outcome::Disputed`] refers to.
    pub fn dispute(&self, index: usize) -> Dispute {
        let Disputes { latest, forgotten, .. } = &self.core.operations.agreement.disputes;
        match index.checked_sub(*forgotten) {
            Some(at) => latest[at].clone(),
            None => Dispute::new(Topic::Call, format!("this collective, and on at least {KEPT} since")),
        }
    }
}
