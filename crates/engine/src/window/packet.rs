//! What origins and targets say to each other, and its form in a transport's packets.

use std::ops::Range;

use candor_datatype::{Op, Predefined};
use candor_transport::Header;

use super::{Action, Call, LockType, WindowId};

/// The kinds of header that are one-sided packets.
pub(crate) const KINDS: Range<u8> = ACCESS..NUDGE + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packet {
    /// Starts an access to `len` bytes, with the first of its data.
    Access {
        window: WindowId,
        action: Action,
        displacement: isize,
        len: usize,
        receipt: Receipt,
        is_scattered: bool,
    },
    /// The next data of that access.
    Data,
    /// The next piece of the description of the next access's placement. With none, a scattered one is like the last.
    Description,
    /// The next data for the oldest access that fetches.
    Fetched,
    /// All of that data, if it is one word.
    FetchedWord(u64),
    /// An access was outside the window. The payload is the ends of its span.
    Refused { window: WindowId, call: Call, size: Option<usize> },
    /// So many accesses are complete. One that fetches is complete with its data, and needs no receipt.
    Receipt(u64),
    /// The answer to [`Notice::AskForPass`], which is the payload.
    Pass(WindowId),
    /// Something about a window that is no access.
    Notice(WindowId, Notice),
}

/// When an origin wants to hear that an access is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Receipt {
    /// No earlier access is under way, so a flush may well come next.
    AtOnce,
    AfterBatch,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notice {
    Lock(LockType),
    Granted,
    Unlock(LockType),
    Post,
    Complete,
    AskForPass,
    /// A lock that the receiver waits for has been left. If `counted`, this gets a receipt as an access does.
    Nudge {
        counted: bool,
    },
}

const ACCESS: u8 = 64;
const DATA: u8 = 65;
const DESCRIPTION: u8 = 66;
const FETCHED: u8 = 67;
const FETCHED_WORD: u8 = 68;
const REFUSED: u8 = 69;
const RECEIPT: u8 = 70;
const LOCK: u8 = 71;
const GRANTED: u8 = 72;
const UNLOCK: u8 = 73;
const POST: u8 = 74;
const COMPLETE: u8 = 75;
const ASK_FOR_PASS: u8 = 76;
const PASS: u8 = 77;
const NUDGE: u8 = 78;

/// An access's length shares a word with its action.
const ACTION_BITS: u32 = 18;
/// A target forgets a placement with a longer description than this.
pub(super) const LONGEST_KEPT: usize = 4096;
/// No process has more memory than this.
pub(super) const LONGEST_ACCESS: usize = usize::MAX >> ACTION_BITS;
const DYNAMIC: u64 = u64::MAX;

const _: () = assert!(Call::ALL.len() <= 16 && Op::ALL.len() <= 16 && Predefined::ALL.len() <= 128);

impl Packet {
    #[inline(always)]
    pub fn header(self) -> Header {
        let (kind, words) = match self {
            Self::Access {
                window,
                action: Action { call, op, element },
                displacement,
                len,
                receipt,
                is_scattered,
            } => {
                let manner = u64::from(is_scattered) << 17 | (receipt as u64) << 15;
                let action = manner | (element as u64) << 8 | (op as u64) << 4 | call as u64;
                (ACCESS, [window.0, displacement as u64, (len as u64) << ACTION_BITS | action])
            }
            Self::Data => (DATA, [0; 3]),
            Self::Description => (DESCRIPTION, [0; 3]),
            Self::Fetched => (FETCHED, [0; 3]),
            Self::FetchedWord(value) => (FETCHED_WORD, [value, 0, 0]),
            Self::Refused { window, call, size } => {
                (REFUSED, [window.0, call as u64, size.map_or(DYNAMIC, |size| size as u64)])
            }
            Self::Receipt(count) => (RECEIPT, [count, 0, 0]),
            Self::Pass(window) => (PASS, [window.0, 0, 0]),
            Self::Notice(window, notice) => {
                let (kind, detail) = match notice {
                    Notice::Lock(lock) => (LOCK, lock as u64),
                    Notice::Granted => (GRANTED, 0),
                    Notice::Unlock(lock) => (UNLOCK, lock as u64),
                    Notice::Post => (POST, 0),
                    Notice::Complete => (COMPLETE, 0),
                    Notice::AskForPass => (ASK_FOR_PASS, 0),
                    Notice::Nudge { counted } => (NUDGE, counted.into()),
                };
                (kind, [window.0, detail, 0])
            }
        };
        Header { kind, words }
    }

    /// Gives nothing if the header makes no sense.
    #[inline(always)]
    pub fn decode(Header { kind, words: [first, second, third] }: Header) -> Option<Self> {
        let window = WindowId(first);
        let notice = |notice| Self::Notice(window, notice);
        Some(match kind {
            ACCESS => {
                const OPS: &[Op] = &Op::ALL;
                const ELEMENTS: &[Predefined] = &Predefined::ALL;
                let bits = third as usize;
                let action = Action {
                    call: *Call::ALL.get(bits & 15)?,
                    op: *OPS.get(bits >> 4 & 15)?,
                    element: *ELEMENTS.get(bits >> 8 & 127)?,
                };
                let receipt = match bits >> 15 & 3 {
                    0 => Receipt::AtOnce,
                    1 => Receipt::AfterBatch,
                    _ => Receipt::None,
                };
                Self::Access {
                    window,
                    action,
                    displacement: second as isize,
                    len: bits >> ACTION_BITS,
                    receipt,
                    is_scattered: bits >> 17 & 1 != 0,
                }
            }
            DATA => Self::Data,
            DESCRIPTION => Self::Description,
            FETCHED => Self::Fetched,
            FETCHED_WORD => Self::FetchedWord(first),
            REFUSED => {
                let size = (third != DYNAMIC).then_some(third as usize);
                Self::Refused { window, call: *Call::ALL.get(second as usize)?, size }
            }
            RECEIPT => Self::Receipt(first),
            LOCK => notice(Notice::Lock(*LockType::ALL.get(second as usize)?)),
            GRANTED => notice(Notice::Granted),
            UNLOCK => notice(Notice::Unlock(*LockType::ALL.get(second as usize)?)),
            POST => notice(Notice::Post),
            COMPLETE => notice(Notice::Complete),
            ASK_FOR_PASS => notice(Notice::AskForPass),
            PASS => Self::Pass(window),
            NUDGE => notice(Notice::Nudge { counted: second != 0 }),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mutants_that_are_packets_read_back_alike() {
        for (header, _) in crate::p2p::mutant_packets(KINDS) {
            if let Some(packet) = Packet::decode(header) {
                assert_eq!(Packet::decode(packet.header()), Some(packet));
            }
        }
    }
}
