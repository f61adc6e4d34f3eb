//! A packet's form on a connection: a head of fixed length, then the payload.

use super::card::take;
use crate::Header;

pub const HEAD: usize = 32;

/// The longest payload. A longer message is cut, so that no other waits long behind it; but each cut costs
/// a system call and a short segment.
pub const MAX_PAYLOAD: usize = 512 << 10;

pub fn encode(Header { kind, words: [a, b, c] }: Header, len: usize) -> [u8; HEAD] {
    let words = [(len as u64) << 8 | u64::from(kind), a, b, c].map(u64::to_le_bytes);
    *words.as_flattened().as_array().expect("a head is four words")
}

/// The length of a long payload's head, with the [fillers](Note::Filler) before it.
///
/// The kernel starts a write at the front of a page, and some CPUs copy six times slower if the destination is
/// up to 31 bytes further into its page than the source. Long buffers from `malloc` start 16 bytes into theirs.
pub const PADDED_HEAD: usize = 256;

pub fn encode_padded(header: Header, len: usize) -> [[u8; HEAD]; PADDED_HEAD / HEAD] {
    let mut heads = [encode(Note::Filler.header(), 0); _];
    heads[heads.len() - 1] = encode(header, len);
    heads
}

/// Takes a head from the front of `bytes`, if all of it is there, and gives the length of its payload too.
pub fn take_head(bytes: &mut &[u8]) -> Option<(Header, usize)> {
    let head: [u8; HEAD] = take(bytes)?;
    let [first, a, b, c] = std::array::from_fn(|word| u64::from_le_bytes(head.as_chunks().0[word]));
    Some((Header { kind: first as u8, words: [a, b, c] }, (first >> 8) as usize))
}

/// What the two ends of a link tell each other, unseen by the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// The sender has finalized, so the end of the connection is no failure.
    Goodbye,
    /// Asks for [`Note::Idle`], whenever that becomes true.
    SayWhenIdle,
    /// Every rank of the sender's host is waiting with nothing happening.
    Idle,
    /// From the judge of the sender's job to that of the receiver's.
    Rumour([u64; 2]),
    /// Only takes up room.
    Filler,
}

impl Note {
    const KIND: u8 = u8::MAX;

    pub fn header(self) -> Header {
        let words = match self {
            Self::Goodbye => [0; 3],
            Self::SayWhenIdle => [1, 0, 0],
            Self::Idle => [2, 0, 0],
            Self::Rumour([first, second]) => [3, first, second],
            Self::Filler => [4, 0, 0],
        };
        Header { kind: Self::KIND, words }
    }

    pub fn of(header: Header) -> Option<Self> {
        let [number, rumour @ ..] = header.words;
        let all = [Self::Goodbye, Self::SayWhenIdle, Self::Idle, Self::Rumour(rumour), Self::Filler];
        all.get(number as usize).copied().filter(|_| header.kind == Self::KIND)
    }
}
