//! The accounts of buffered sends: how much of each attached buffer is in use, and who waits for it to drain.

use std::collections::{BTreeSet, VecDeque};

use candor_transport::Transport;
use rustc_hash::FxHashMap;

use super::SendId;
use crate::engine::Core;
use crate::request::{Owner, Phase};
use crate::{Engine, Error, Key, Started, Status};

/// Stands for one attached buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Account(u64);

#[derive(Default)]
pub(crate) struct Accounts {
    /// Only those with a send that has yet to leave.
    in_use: FxHashMap<Account, Ledger>,
    /// Each such send's account and serial number.
    sends: FxHashMap<SendId, (Account, u64)>,
    charged: Account,
    /// The last number given to an account or a send.
    serial: u64,
}

#[derive(Default)]
struct Ledger {
    bytes: usize,
    sends: BTreeSet<u64>,
    /// Each request is complete when no send up to its number is left.
    flushes: VecDeque<(u64, Key)>,
}

impl Accounts {
    pub(super) fn charge(&mut self, send: SendId, len: usize) {
        self.serial += 1;
        self.sends.insert(send, (self.charged, self.serial));
        let ledger = self.in_use.entry(self.charged).or_default();
        ledger.bytes += len;
        ledger.sends.insert(self.serial);
    }
}

impl Core {
    /// Notes that a buffered send of `len` bytes has left.
    pub(super) fn refund(&mut self, send: SendId, len: usize) {
        let accounts = &mut self.outbox.accounts;
        let (account, serial) = accounts.sends.remove(&send).expect("it was charged");
        let ledger = accounts.in_use.get_mut(&account).expect("it was charged");
        ledger.bytes -= len;
        ledger.sends.remove(&serial);
        let oldest = ledger.sends.first().copied().unwrap_or(u64::MAX);
        let flushed: Vec<_> =
            std::iter::from_fn(|| ledger.flushes.pop_front_if(|(last, _)| *last < oldest)).collect();
        if ledger.sends.is_empty() {
            accounts.in_use.remove(&account);
        }
        flushed.into_iter().for_each(|(_, request)| self.complete_with(request, Status::EMPTY));
    }
}

impl<T: Transport> Engine<T> {
    /// An account that nothing has been charged to. It needs no closing.
    pub fn open_account(&mut self) -> Account {
        self.core.outbox.accounts.serial += 1;
        Account(self.core.outbox.accounts.serial)
    }

    /// Charges the buffered sends that start from now on to `account`, in place of the default one.
    pub fn charge_to(&mut self, account: Account) {
        self.core.outbox.accounts.charged = account;
    }

    /// How much the sends of `account` that have not left yet take, if there are any.
    pub fn buffered_bytes(&self, account: Account) -> Option<usize> {
        Some(self.core.outbox.accounts.in_use.get(&account)?.bytes)
    }

    /// Starts an operation on `comm` that ends when the sends that `account` has now have left.
    pub fn flush_account(&mut self, comm: Key, account: Account) -> Result<Started, Error> {
        if self.buffered_bytes(account).is_none() {
            return Ok(Started::Done);
        }
        let request = self.core.plain_request(comm, Owner::Program, Phase::Open)?;
        let accounts = &mut self.core.outbox.accounts;
        accounts.in_use.entry(account).or_default().flushes.push_back((accounts.serial, request));
        Ok(Started::Request(request))
    }
}
