//! A rank that has waited long in a collective asks those that it waits for whether they made the same call.
//!
//! One that did, or has not got there, keeps the question and says nothing. If their histories differ, the
//! two ask each other about ever earlier calls until they reach the first difference. The verdict then spreads
//! to the ranks that asked before, since those are the ones that would wait for ever.

use std::collections::VecDeque;

use candor_transport::{Header, INLINE_BYTES, Peer, Transport};

use super::dispute::Side;
use super::ledger::Entry;
use super::{Ledger, Signature, Stamped, Verdict};
use crate::engine::Core;
use crate::{Context, Counter, Engine, Outcome};

/// How many unanswered questions are kept. A peer's new one replaces its last on the same communicator.
const KEPT: usize = 4096;

const QUESTION: u8 = 200;
/// A question about the call before one that differed.
const RETORT: u8 = 201;
const VERDICT: u8 = 202;
/// Answers a question about an all-to-all whose empty blocks have no message. It follows every block for the asker.
const ALL_SENT: u8 = 203;
/// Likewise follows every message for the asker, of a collective that is forgotten. It gives the oldest that is not.
const LONG_PAST: u8 = 204;

/// A packet of an inquiry. Its header has the context and the collective's number.
#[derive(Clone, Copy)]
pub(crate) struct Letter {
    pub header: Header,
    pub payload: [u8; INLINE_BYTES],
}

impl Letter {
    pub const KINDS: std::ops::RangeInclusive<u8> = QUESTION..=LONG_PAST;

    fn new(kind: u8, context: Context, number: u64, halves: [[u8; 16]; 2]) -> Self {
        let payload = halves.as_flattened().try_into().expect("two halves fill it");
        Self { header: Header { kind, words: [context.creator, context.number, number] }, payload }
    }

    fn about(kind: u8, ledger: &Ledger, Stamped { number, entry }: Stamped) -> Self {
        let side = Side { rank: ledger.rank, signature: entry.signature };
        Self::new(kind, ledger.context, number, [side.encode(), u128::from(entry.history).to_le_bytes()])
    }

    fn verdict(context: Context, verdict: Verdict) -> Self {
        Self::new(VERDICT, context, verdict.number, verdict.sides.map(Side::encode))
    }

    fn context(&self) -> Context {
        Context { creator: self.header.words[0], number: self.header.words[1] }
    }

    fn number(&self) -> u64 {
        self.header.words[2]
    }

    fn half(&self, index: usize) -> [u8; 16] {
        self.payload.as_chunks().0[index]
    }
}

impl Side {
    fn encode(self) -> [u8; 16] {
        let mut bytes = [0; 16];
        bytes[..Signature::BYTES].copy_from_slice(&self.signature.encode());
        bytes[Signature::BYTES..].copy_from_slice(&self.rank.to_le_bytes());
        bytes
    }

    fn decode([signature @ .., a, b, c, d]: [u8; 16]) -> Self {
        Self { rank: u32::from_le_bytes([a, b, c, d]), signature: Signature::decode(signature) }
    }
}

#[derive(Default)]
pub(super) struct Mail {
    unread: Vec<(Peer, Letter)>,
    unanswered: VecDeque<(Peer, Letter)>,
}

impl Mail {
    pub fn has_unread(&self) -> bool {
        !self.unread.is_empty()
    }
}

enum Answer {
    None,
    /// Only the asker can tell if anything is wrong, once it has every message of that collective.
    AfterSending(Letter),
    Retort(Letter),
    Verdict(Verdict),
}

fn compare(ledger: &Ledger, question: &Letter) -> Answer {
    let asker = Side::decode(question.half(0));
    let theirs = Entry { history: u128::from_le_bytes(question.half(1)) as u64, signature: asker.signature };
    let verdict = |number, own: Stamped| {
        Answer::Verdict(Verdict {
            number,
            sides: [asker, Side { rank: ledger.rank, signature: own.entry.signature }],
        })
    };
    match ledger.get(question.number()) {
        None if question.header.kind == RETORT => {
            ledger.get(ledger.count).map_or(Answer::None, |own| verdict(0, own))
        }
        None if question.number() > ledger.count => Answer::None,
        None => ledger.latest().last().map_or(Answer::None, |oldest| {
            Answer::AfterSending(Letter::about(
                LONG_PAST,
                ledger,
                Stamped { number: question.number(), ..oldest },
            ))
        }),
        Some(own) if own.entry.hash() == theirs.hash() => match own.entry.signature.name().0.is_sparse() {
            true => Answer::AfterSending(Letter::about(ALL_SENT, ledger, own)),
            false => Answer::None,
        },
        Some(own) if own.entry.history == theirs.history => verdict(own.number, own),
        Some(own) => match ledger.get(own.number - 1) {
            Some(earlier) => Answer::Retort(Letter::about(RETORT, ledger, earlier)),
            None => verdict(0, own),
        },
    }
}

impl Core {
    pub(crate) fn receive_letter(&mut self, peer: Peer, letter: Letter) {
        self.operations.agreement.mail.unread.push((peer, letter));
        self.operations.note_work();
    }

    pub(in crate::collective) fn read_mail(&mut self) {
        for (peer, letter) in std::mem::take(&mut self.operations.agreement.mail.unread) {
            match letter.header.kind {
                VERDICT => {
                    let sides = [0, 1].map(|half| Side::decode(letter.half(half)));
                    self.uphold(letter.context(), Verdict { number: letter.number(), sides });
                }
                ALL_SENT | LONG_PAST => self.expect_no_more(&letter),
                _ => self.answer_or_keep(peer, letter),
            }
        }
    }

    /// Ends any wait for a message that the letter's sender would have sent by now.
    fn expect_no_more(&mut self, letter: &Letter) {
        let (sender, context) = (Side::decode(letter.half(0)), letter.context());
        let Some(key) = self.comms.find(context) else { return };
        let Some((receive, call)) = self.unmatched_receive(key, letter.number(), sender.rank) else { return };
        if letter.header.kind == ALL_SENT {
            return self.withdraw(receive, Outcome::Done);
        }
        let own = Side { rank: self.comms.all[key].rank(), signature: call.entry.signature };
        self.uphold(context, Verdict { number: 0, sides: [own, sender] });
    }

    fn answer_or_keep(&mut self, peer: Peer, question: Letter) {
        // Most programs end at the first error. So the others that ask are told only if this rank lives to idle.
        let is_judged = self.ledger_of(question.context()).is_some_and(|ledger| ledger.verdict.is_some());
        if is_judged || !self.answer(peer, &question) {
            let unanswered = &mut self.operations.agreement.mail.unanswered;
            unanswered.retain(|(asker, old)| (*asker, old.context()) != (peer, question.context()));
            unanswered.drain(..unanswered.len().saturating_sub(KEPT - 1));
            unanswered.push_back((peer, question));
        }
    }

    /// Says whether there was anything to answer.
    fn answer(&mut self, peer: Peer, question: &Letter) -> bool {
        let context = question.context();
        let Some(ledger) = self.ledger_of(context) else { return false };
        // A collective that all agree on runs to its end, even if a later one fails.
        let known = ledger.verdict.as_deref().filter(|verdict| verdict.number <= question.number());
        let reply = match known.map_or_else(|| compare(ledger, question), |verdict| Answer::Verdict(*verdict))
        {
            Answer::None => return false,
            Answer::AfterSending(letter) if self.has_sent_all(context, question.number()) => letter,
            Answer::AfterSending(_) => return false,
            Answer::Retort(retort) => retort,
            Answer::Verdict(verdict) => {
                self.uphold(context, verdict);
                Letter::verdict(context, verdict)
            }
        };
        self.send_letter(peer, reply);
        true
    }

    fn ledger_of(&mut self, context: Context) -> Option<&mut Ledger> {
        match self.comms.find(context) {
            Some(key) => Some(&mut self.comms.all[key].collectives.ledger),
            None => self.operations.agreement.retired.iter_mut().find(|ledger| ledger.context == context),
        }
    }

    fn uphold(&mut self, context: Context, verdict: Verdict) {
        let Some(ledger) = self.ledger_of(context) else { return };
        if ledger.verdict.as_ref().is_none_or(|known| verdict.number < known.number) {
            ledger.verdict = Some(Box::new(verdict));
            self.counters.count(Counter::Disagreement);
            if let Some(key) = self.comms.find(context) {
                self.abandon_from(key, verdict.number);
            }
        }
    }
}

impl<T: Transport> Engine<T> {
    /// Looks for a disagreement behind each collective that is under way, and says whether it sent anything.
    ///
    /// Call it whenever this rank has waited for a while in vain. Each peer is asked once about a collective.
    pub fn question_peers(&mut self) -> bool {
        let core = &mut self.core;
        let mut unanswered = std::mem::take(&mut core.operations.agreement.mail.unanswered);
        let held = unanswered.len();
        unanswered.retain(|(peer, question)| !core.answer(*peer, question));
        let has_answered = unanswered.len() < held;
        core.operations.agreement.mail.unanswered = unanswered;
        let questions = core.unasked();
        for &(peer, comm, call) in &questions {
            core.counters.count(Counter::Question);
            core.send_letter(peer, Letter::about(QUESTION, &core.comms.all[comm].collectives.ledger, call));
        }
        let has_sent = has_answered || !questions.is_empty();
        if has_sent {
            self.flush();
        }
        has_sent
    }
}
