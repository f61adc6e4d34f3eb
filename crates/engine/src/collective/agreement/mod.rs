//! Finds ranks that disagree on a collective, with no message and no wait that a healthy job would not have.
//!
//! Each rank enters the `signature` of each collective in its communicator's `ledger`, which hashes them
//! all into a stamp. Messages and slot notices carry the stamp, so ranks that disagree never take each other's
//! data. If that leaves one waiting, its `inquiry` compares the ledgers. If it leaves none waiting,
//! `closing` finds that they do not balance. Lengths that only concern a pair of ranks are compared on arrival.

mod account;
mod closing;
mod dispute;
mod inquiry;
mod ledger;
mod signature;

use std::collections::VecDeque;

pub use closing::Closing;
pub use dispute::{Dispute, Topic};
pub(super) use dispute::{Disputes, Verdict};
pub(crate) use inquiry::Letter;
pub(super) use ledger::{Ledger, Stamped};
pub use signature::Signature;

/// How many freed communicators can still be explained.
const RETIRED: usize = 32;

/// What a process keeps for all of its communicators.
#[derive(Default)]
pub(super) struct Agreement {
    pub disputes: Disputes,
    mail: inquiry::Mail,
    retired: VecDeque<Ledger>,
    has_forgotten: bool,
    /// Of every freed communicator.
    balance: closing::Balance,
}

impl Agreement {
    pub fn retire(&mut self, ledger: Ledger) {
        self.balance.add(&ledger);
        if self.retired.len() == RETIRED {
            self.retired.pop_front();
            self.has_forgotten = true;
        }
        self.retired.push_back(ledger);
    }

    pub fn has_mail(&self) -> bool {
        self.mail.has_unread()
    }
}

/// Hashes `value` into `hash`. It loses no single difference, and its high bits are the best.
#[inline(always)]
pub(super) fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(26) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
