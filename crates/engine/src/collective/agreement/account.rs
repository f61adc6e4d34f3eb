//! Ledgers as rank 0 gets them at the end of a job that does not balance, and their comparison.

use std::collections::BTreeMap;

use super::dispute::{Side, which, who};
use super::ledger::Entry;
use super::{Dispute, Ledger, Signature, Topic, Verdict};
use crate::collective::{Manner, Name, Routine};
use crate::comm::Channel;
use crate::engine::Core;
use crate::{ANY, Context, Key, Pattern, Rank};

/// A block that came for an all-to-all in which this rank expected none from its sender.
#[derive(Clone, Copy)]
struct Stray {
    source: Rank,
    len: u64,
    number: u64,
}

pub(super) struct Account {
    context: Context,
    rank: Rank,
    size: u32,
    second_group: Option<Rank>,
    count: u64,
    history: u64,
    empties: u64,
    order: u64,
    last_empty: Option<Routine>,
    stray: Option<Stray>,
    /// Latest first.
    entries: Vec<Entry>,
}

/// Stands for `None` among an account's words.
const NONE: u64 = u64::MAX;

fn encode(ledger: &Ledger, stray: Option<Stray>, out: &mut Vec<u8>) {
    let stray = stray.map_or([NONE; 3], |stray| [stray.source.into(), stray.len, stray.number]);
    let head = [
        ledger.context.creator,
        ledger.context.number,
        ledger.rank.into(),
        ledger.size.into(),
        ledger.second_group.map_or(NONE, u64::from),
        ledger.count,
        ledger.history,
        ledger.empties,
        ledger.order,
        ledger.last_empty.map_or(NONE, |call| call as u64),
        ledger.latest().count() as u64,
    ];
    out.extend(head.into_iter().chain(stray).flat_map(u64::to_le_bytes));
    for call in ledger.latest() {
        out.extend(call.entry.history.to_le_bytes().into_iter().chain(call.entry.signature.encode()));
    }
}

fn take<const BYTES: usize>(bytes: &mut &[u8]) -> [u8; BYTES] {
    let (first, rest) = bytes.split_first_chunk().expect("an account is whole");
    *bytes = rest;
    *first
}

impl Core {
    fn stray(&mut self, key: Key) -> Option<Stray> {
        let unexpected = &mut self.comms.all[key].channels[Channel::Collective as usize].unexpected;
        let message = unexpected.peek(Pattern { source: ANY, tag: ANY })?;
        let status = self.status_of(message);
        let call = self.comms.all[key].collectives.ledger.latest().find(|call| call.tag() == status.tag)?;
        Some(Stray { source: status.source, len: status.len as u64, number: call.number })
    }
}

impl Account {
    /// Every ledger of this process but that of `closing`, which is still in use.
    pub fn encode_all(core: &mut Core, closing: Key) -> Vec<u8> {
        let live: Vec<_> = core.comms.all.iter().map(|(key, _)| key).filter(|&key| key != closing).collect();
        let strays: Vec<_> = live.iter().map(|&key| core.stray(key)).collect();
        let live = live.iter().map(|&key| &core.comms.all[key].collectives.ledger).zip(strays);
        let retired = core.operations.agreement.retired.iter().map(|ledger| (ledger, None));
        let mut bytes = Vec::new();
        for (ledger, stray) in live.chain(retired).filter(|(ledger, _)| ledger.is_within_job) {
            encode(ledger, stray, &mut bytes);
        }
        bytes
    }

    pub fn decode_all(mut bytes: &[u8]) -> Vec<Self> {
        std::iter::from_fn(|| (!bytes.is_empty()).then(|| Self::decode(&mut bytes))).collect()
    }

    fn decode(bytes: &mut &[u8]) -> Self {
        let mut word = |_| u64::from_le_bytes(take(bytes));
        let [creator, number, rank, size, second_group, count, history, empties, order, last_empty, entries] =
            std::array::from_fn(&mut word);
        let stray: [u64; 3] = std::array::from_fn(&mut word);
        let entry =
            |_| Entry { history: u64::from_le_bytes(take(bytes)), signature: Signature::decode(take(bytes)) };
        Self {
            context: Context { creator, number },
            rank: rank as Rank,
            size: size as u32,
            second_group: second_group.try_into().ok(),
            count,
            history,
            empties,
            order,
            last_empty: Routine::ALL.get(last_empty as usize).copied(),
            stray: stray[0].try_into().ok().map(|source| Stray { source, len: stray[1], number: stray[2] }),
            entries: (0..entries).map(entry).collect(),
        }
    }

    /// That of a member of the same communicator that called no collective.
    fn blank(&self, rank: Rank) -> Self {
        Self {
            rank,
            count: 0,
            history: 0,
            empties: 0,
            order: 0,
            last_empty: None,
            stray: None,
            entries: Vec::new(),
            ..*self
        }
    }

    fn get(&self, number: u64) -> Option<Entry> {
        self.entries.get(self.count.checked_sub(number)? as usize).copied()
    }

    fn who(&self) -> String {
        who(self.rank, self.second_group)
    }

    fn differing_call(&self, other: &Self) -> Option<Dispute> {
        let (ahead, behind) = if self.count >= other.count { (self, other) } else { (other, self) };
        let number = behind.count + 1;
        if let Some(Entry { signature, .. }) =
            ahead.get(number).filter(|entry| entry.history == behind.history)
        {
            let (call, ahead, behind) = (which(number, signature.name()), ahead.who(), behind.who());
            let text = format!("the call in {call}: {ahead} calls {signature}, but {behind} never calls it");
            return Some(Dispute::new(Topic::Call, text));
        }
        let pairs =
            (1..number).rev().map_while(|number| Some((number, [self.get(number)?, other.get(number)?])));
        let differing =
            pairs.take_while(|(_, [a, b])| a.signature.extend(a.history) != b.signature.extend(b.history));
        let (number, [own, theirs]) = differing.last()?;
        let sides = [(self, own), (other, theirs)]
            .map(|(account, entry)| Side { rank: account.rank, signature: entry.signature });
        let number = if own.history == theirs.history { number } else { 0 };
        Some(Verdict { number, sides }.dispute(self.second_group.or(other.second_group)))
    }

    fn skipped_empty(&self, other: &Self) -> Option<Dispute> {
        let (more, fewer) = if self.empties >= other.empties { (self, other) } else { (other, self) };
        let last = Name(more.last_empty.filter(|_| more.empties > fewer.empties)?, Manner::Blocking);
        let text = format!(
            "whether to call collectives of 0 bytes: {} calls {}, the last an {last}, but {} calls {}",
            more.who(),
            more.empties,
            fewer.who(),
            fewer.empties
        );
        Some(Dispute::new(Topic::Harmless, text))
    }

    fn differing_order(&self, other: &Self) -> Option<Dispute> {
        let (one, another) = (self.who(), other.who());
        let text =
            format!("the order of blocking and nonblocking collectives: {one} has one and {another} another");
        (self.order != other.order).then(|| Dispute::new(Topic::Harmless, text))
    }

    fn stray_block(&self) -> Option<Dispute> {
        let Stray { source, len, number } = self.stray?;
        let name = self.get(number)?.signature.name();
        let (call, source, me) = (which(number, name), who(source, self.second_group), self.who());
        let text =
            format!("the byte count in {call}: {source} sends {len} bytes, but {me} expects 0 in {name}");
        Some(Dispute::new(Topic::Truncation, text))
    }
}

/// Names a disagreement on `topic`, if the accounts still show one. `world` has the contexts of `MPI_COMM_WORLD`.
pub(super) fn audit(
    accounts: Vec<Account>,
    topic: Topic,
    world: [Context; 2],
    any_forgot: bool,
) -> Option<Dispute> {
    let mut comms = BTreeMap::<_, BTreeMap<Rank, Account>>::new();
    for account in accounts {
        let context = (!world.contains(&account.context), account.context.encode());
        comms.entry(context).or_default().insert(account.rank, account);
    }
    let find = |members: &BTreeMap<Rank, Account>, blanks: bool| {
        let first = members.values().next()?;
        let absent = (0..first.size).find(|rank| !members.contains_key(rank)).filter(|_| blanks);
        let absent = absent.map(|rank| first.blank(rank));
        let dispute = members.values().chain(&absent).find_map(|other| match topic {
            Topic::Harmless => first.skipped_empty(other).or_else(|| first.differing_order(other)),
            Topic::Call => first.differing_call(other),
            _ => other.stray_block(),
        })?;
        let comm =
            (!world.contains(&first.context)).then(|| format!("a communicator of {} processes", first.size));
        Some(Dispute { comm, ..dispute })
    };
    // A member with no account called nothing, unless it has forgotten a freed communicator.
    comms.iter().find_map(|((is_other, _), members)| find(members, !(*is_other && any_forgot)))
}
