//! What one rank has called on one communicator.

use super::{Signature, Verdict, mix};
use crate::collective::Routine;
use crate::{Context, Rank};

/// How many calls are remembered. The hash covers all, so a disagreement before these is found but not named.
const REMEMBERED: usize = 512;

/// How many of a tag's bits count the collectives. They keep apart those that are under way at once.
const NUMBER_BITS: u32 = 20;

/// A call, with the hash of all before it.
#[derive(Clone, Copy, Debug)]
pub(in crate::collective) struct Entry {
    pub history: u64,
    pub signature: Signature,
}

impl Entry {
    #[inline(always)]
    pub fn hash(self) -> u64 {
        self.signature.stamp(self.history)
    }

    /// What its notices in a slot carry.
    #[inline(always)]
    pub fn stamp(self) -> u32 {
        (self.hash() >> 32) as u32
    }
}

/// An entry and its number, which counts from 1.
#[derive(Clone, Copy, Debug)]
pub(in crate::collective) struct Stamped {
    pub number: u64,
    pub entry: Entry,
}

impl Stamped {
    /// The tag of its messages. Tags without the top bit are left to `MPI_Comm_create_group`, and all bits are `ANY`.
    pub fn tag(self) -> u32 {
        let stamp = (self.entry.stamp() >> (NUMBER_BITS + 1)).min((1 << (31 - NUMBER_BITS)) - 2);
        1 << 31 | stamp << NUMBER_BITS | (self.number % (1 << NUMBER_BITS)) as u32
    }
}

pub(in crate::collective) struct Ledger {
    pub context: Context,
    pub rank: Rank,
    pub size: u32,
    /// Whether all members finalize together.
    pub is_within_job: bool,
    /// On an intercommunicator, where the second group starts.
    pub second_group: Option<Rank>,
    pub count: u64,
    pub history: u64,
    /// The last entries, each at its number less one, modulo `REMEMBERED`.
    entries: Vec<Entry>,
    /// Empty collectives have no entry, since a rank that skips one gets the intended result.
    pub empties: u64,
    pub last_empty: Option<Routine>,
    follows_empty: bool,
    /// Hashes where the communicator's nonblocking collectives, which have a ledger of their own, fall among these.
    pub order: u64,
    /// Blocks sent less blocks received, in the calls that send no message for an empty one.
    pub unpaired: u64,
    /// Once there is one, every later collective fails.
    pub verdict: Option<Box<Verdict>>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            context: Context::PENDING,
            rank: 0,
            size: 0,
            is_within_job: false,
            second_group: None,
            count: 0,
            history: 0,
            entries: Vec::new(),
            empties: 0,
            last_empty: None,
            follows_empty: false,
            order: 0,
            unpaired: 0,
            verdict: None,
        }
    }
}

impl Ledger {
    /// Whether it knows its communicator, which it learns at the first collective.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.size != 0
    }

    pub fn open(&mut self, context: Context, rank: Rank, size: u32, is_within_job: bool) {
        (self.context, self.rank, self.size, self.is_within_job) = (context, rank, size, is_within_job);
    }

    /// The entry that `signature` would get next.
    #[inline(always)]
    pub fn draft(&self, signature: Signature) -> Entry {
        Entry { history: self.history, signature }
    }

    #[inline(always)]
    pub fn enter(&mut self, signature: Signature) -> Stamped {
        let history = self.history;
        self.history = signature.extend(history);
        let empty = self.last_empty.filter(|_| std::mem::take(&mut self.follows_empty));
        let entry = Entry { history, signature: signature.after(empty) };
        match self.entries.get_mut(self.count as usize % REMEMBERED) {
            Some(oldest) => *oldest = entry,
            None => self.grow(entry),
        }
        self.count += 1;
        Stamped { number: self.count, entry }
    }

    #[inline(never)]
    fn grow(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    #[inline(always)]
    pub fn note_nonblocking(&mut self) {
        self.order = mix(self.order, self.count + 1);
    }

    pub fn pass_over(&mut self, empty: Routine) {
        self.empties += 1;
        (self.last_empty, self.follows_empty) = (Some(empty), true);
    }

    /// The call of this number, if it has been made and is remembered.
    pub fn get(&self, number: u64) -> Option<Stamped> {
        let is_known = number <= self.count && self.count - number < self.entries.len() as u64;
        is_known.then(|| Stamped { number, entry: self.entries[(number - 1) as usize % REMEMBERED] })
    }

    /// The remembered calls, latest first.
    pub fn latest(&self) -> impl Iterator<Item = Stamped> {
        (1..=self.count).rev().map_while(|number| self.get(number))
    }
}
