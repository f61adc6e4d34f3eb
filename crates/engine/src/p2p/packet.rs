//! What the protocols say to each other, and its form in a transport's packets.

use candor_transport::remote::RemoteAddress;
use candor_transport::{Blocked, Header, Peer, Transport};

use super::SendId;
use crate::collective::Letter;
use crate::comm::Channel;
use crate::engine::Core;
use crate::{Context, Key, Pattern};

/// What a receive matches on.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    pub context: Context,
    pub channel: Channel,
    pub pattern: Pattern,
}

impl Envelope {
    #[inline(always)]
    fn words(self) -> [u64; 3] {
        let Pattern { source, tag } = self.pattern;
        [
            self.context.creator,
            self.context.number << 1 | self.channel as u64,
            u64::from(tag) << 32 | u64::from(source),
        ]
    }

    #[inline(always)]
    fn from_words([creator, number, pattern]: [u64; 3]) -> Self {
        Self {
            context: Context { creator, number: number >> 1 },
            channel: if number & 1 == 0 { Channel::Program } else { Channel::Collective },
            pattern: Pattern { source: pattern as u32, tag: (pattern >> 32) as u32 },
        }
    }
}

/// The start of a message that is not [`Packet::Whole`].
#[derive(Clone, Copy)]
pub(crate) struct Announcement {
    pub len: usize,
    /// Whether the data follows without being asked for.
    pub eager: bool,
    /// The send, if it waits for a [`Packet::Accept`].
    pub reply_to: Option<SendId>,
    /// Where the data can be read until then.
    pub source: Option<RemoteAddress>,
}

#[derive(Clone, Copy)]
pub(crate) enum Packet {
    /// A message, with all of its data as the payload.
    Whole(Envelope),
    /// A message whose send waits for a [`Packet::Accept`]. The payload is [`REPLY_BYTES`], and then all of its data.
    Synchronous(Envelope, SendId),
    Announce(Envelope, Announcement),
    /// The next data of the sender's last eager announcement.
    Eager {
        offset: usize,
    },
    /// A receive has matched the send, and wants data sent from `start` up to `wanted`. It has read the rest.
    Accept {
        send: SendId,
        receive: Key,
        start: usize,
        wanted: usize,
    },
    /// Data for a receive that asked for it.
    Data {
        receive: Key,
        offset: usize,
    },
    /// Asks for an announcement back, unless it is matched.
    Revoke(Envelope, SendId),
    Revoked(SendId),
    /// Send no more payload that was not asked for.
    Pause,
    Resume,
    /// About a collective that ranks may disagree on.
    Inquiry(Letter),
}

const WHOLE: u8 = 0;
const ANNOUNCE: u8 = 1;
const EAGER: u8 = 2;
const ACCEPT: u8 = 3;
const DATA: u8 = 4;
const REVOKE: u8 = 5;
const REVOKED: u8 = 6;
const PAUSE: u8 = 7;
const RESUME: u8 = 8;
const SYNCHRONOUS: u8 = 9;

/// What it takes to name a send.
pub(super) const REPLY_BYTES: usize = size_of::<u64>();

const NO_REPLY: u64 = u64::MAX;

impl Packet {
    #[inline(always)]
    pub fn header(self) -> Header {
        let (kind, words) = match self {
            Self::Whole(envelope) => (WHOLE, envelope.words()),
            Self::Synchronous(envelope, _) => (SYNCHRONOUS, envelope.words()),
            Self::Announce(envelope, _) => (ANNOUNCE, envelope.words()),
            Self::Eager { offset } => (EAGER, [offset as u64, 0, 0]),
            Self::Accept { send, receive, wanted, .. } => {
                (ACCEPT, [send as u64, receive.bits().into(), wanted as u64])
            }
            Self::Data { receive, offset } => (DATA, [offset as u64, receive.bits().into(), 0]),
            Self::Revoke(envelope, _) => (REVOKE, envelope.words()),
            Self::Revoked(send) => (REVOKED, [send as u64, 0, 0]),
            Self::Pause => (PAUSE, [0; 3]),
            Self::Resume => (RESUME, [0; 3]),
            Self::Inquiry(letter) => return letter.header,
        };
        Header { kind, words }
    }

    /// Sends a packet that carries no data. Fields that the header has no room for go as its payload.
    pub fn send(self, transport: &mut impl Transport, peer: Peer) -> Result<(), Blocked> {
        let extra = match self {
            Self::Announce(_, Announcement { len, eager, reply_to, source }) => {
                let fields = [len as u64, eager.into(), reply_to.map_or(NO_REPLY, |send| send as u64)];
                if let Some(source) = source {
                    return self.send_with(transport, peer, [fields, source.words()]);
                }
                fields
            }
            Self::Accept { start, .. } => [start as u64, 0, 0],
            Self::Revoke(_, send) => [send as u64, 0, 0],
            Self::Inquiry(Letter { header, payload }) => {
                return transport.send(peer, header, payload.len(), |room| room.copy_from_slice(&payload));
            }
            _ => [0; 3],
        };
        self.send_with(transport, peer, [extra])
    }

    #[inline(always)]
    fn send_with<const N: usize>(
        self,
        transport: &mut impl Transport,
        peer: Peer,
        extra: [[u64; 3]; N],
    ) -> Result<(), Blocked> {
        let extra = extra.map(|words| words.map(u64::to_le_bytes));
        transport.send(peer, self.header(), size_of_val(&extra), |payload| {
            payload.copy_from_slice(extra.as_flattened().as_flattened())
        })
    }

    /// The envelope, if this is the commonest kind of packet.
    #[inline(always)]
    pub fn whole(header: Header) -> Option<Envelope> {
        (header.kind == WHOLE).then(|| Envelope::from_words(header.words))
    }

    /// The receive and the offset, if this is a [`Packet::Data`].
    pub fn data(header: Header) -> Option<(Key, usize)> {
        match (header.kind == DATA).then(|| Self::decode(header, &[]))? {
            Some(Self::Data { receive, offset }) => Some((receive, offset)),
            _ => None,
        }
    }

    /// Gives nothing if the kind is unknown, or the payload too short for it.
    #[inline(always)]
    pub fn decode(Header { kind, words }: Header, payload: &[u8]) -> Option<Self> {
        let extra = |field: usize| payload.as_chunks().0.get(field).copied().map(u64::from_le_bytes);
        let (first, receive) = (words[0] as usize, Key::from_bits(words[1] as u32));
        Some(match kind {
            WHOLE => Self::Whole(Envelope::from_words(words)),
            SYNCHRONOUS => Self::Synchronous(Envelope::from_words(words), extra(0)? as SendId),
            ANNOUNCE => {
                let reply_to = Some(extra(2)?).filter(|&send| send != NO_REPLY).map(|send| send as SendId);
                let source = match extra(3) {
                    Some(first) => Some(RemoteAddress::from_words([first, extra(4)?, extra(5)?])),
                    None => None,
                };
                let announcement =
                    Announcement { len: extra(0)? as usize, eager: extra(1)? != 0, reply_to, source };
                Self::Announce(Envelope::from_words(words), announcement)
            }
            EAGER => Self::Eager { offset: first },
            ACCEPT => {
                Self::Accept { send: first, receive, start: extra(0)? as usize, wanted: words[2] as usize }
            }
            DATA => Self::Data { receive, offset: first },
            REVOKE => Self::Revoke(Envelope::from_words(words), extra(0)? as SendId),
            REVOKED => Self::Revoked(first),
            PAUSE => Self::Pause,
            RESUME => Self::Resume,
            _ if Letter::KINDS.contains(&kind) => {
                Self::Inquiry(Letter { header: Header { kind, words }, payload: *payload.first_chunk()? })
            }
            _ => return None,
        })
    }
}

/// Every peer has proved that it has this version, so its memory or the network is at fault.
#[cold]
pub(crate) fn garbled(kind: u8) -> ! {
    panic!("a packet of kind {kind} arrived garbled")
}

impl Core {
    pub(crate) fn send_letter(&mut self, peer: Peer, letter: Letter) {
        self.outbox.push_control(peer, Packet::Inquiry(letter));
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Headers and payloads that are a few edits away from packets of these kinds.
    pub(crate) fn mutant_packets(kinds: std::ops::Range<u8>) -> Vec<(Header, Vec<u8>)> {
        let samples: Vec<_> = kinds.map(|kind| [&[kind][..], &[0; 24], &[1; 48]].concat()).collect();
        let packet = |bytes: Vec<u8>| {
            let (&[kind, ref words @ ..], payload) = bytes.split_first_chunk::<25>()?;
            let words = std::array::from_fn(|word| u64::from_le_bytes(words.as_chunks().0[word]));
            Some((Header { kind, words }, payload.to_vec()))
        };
        candor_fuzz::mutants(&samples).filter_map(packet).collect()
    }

    #[test]
    fn mutants_that_are_packets_read_back_alike() {
        for (header, payload) in mutant_packets(0..crate::window::KINDS.start) {
            for payload in [&payload[..], &payload[..payload.len() / 4]] {
                if let Some(own) = Packet::decode(header, payload).map(Packet::header) {
                    assert_eq!(own.kind, header.kind);
                    assert_eq!(Packet::decode(own, payload).map(Packet::header), Some(own));
                }
            }
        }
    }
}
