//! Turns a connection's bytes back into packets.
//!
//! Short packets are read many at a time into a stage that all links share. The rest of a payload that has not
//! all arrived is read straight into its receive's buffer, if it has one.
#![allow(unsafe_code, reason = "lets the kernel write into a buffer that an operation has lent")]

use std::io::IoSliceMut;
use std::os::fd::OwnedFd;

use candor_datatype::Buffer;
use rustix::io::Errno;
use rustix::net::{self, RecvAncillaryBuffer, RecvFlags};

use super::frame::{self, MAX_PAYLOAD, Note, PADDED_HEAD};
use crate::{Appetite, Header, Peer, Receiver};

/// Enough for a whole batch, or for the longest message that is sent eagerly by default.
const STAGE: usize = 72 << 10;
/// How many reads one link gets in a row, so that no sender starves the others.
const BURST: usize = 4;

/// The memory that all of a transport's readers share.
pub struct Stage(Box<[u8]>);

impl Stage {
    pub fn new() -> Self {
        Self(vec![0; STAGE].into())
    }
}

/// A payload that has begun to arrive.
struct Landing {
    header: Header,
    len: usize,
    arrived: usize,
    /// One run of `len` bytes.
    room: Buffer,
    is_in_place: bool,
}

impl Landing {
    fn payload(&mut self) -> &mut [u8] {
        let start = self.room.address().expect("a room is one run of bytes");
        // SAFETY: the room is long enough, and is left to this landing until its packet is delivered.
        unsafe { std::slice::from_raw_parts_mut(start, self.len) }
    }
}

/// What came of reading.
#[derive(Default)]
pub struct Harvest {
    /// Whether any part of a packet for the engine arrived.
    pub moved: bool,
    pub notes: Vec<Note>,
    /// Set once the stream is over, and an error unless it was closed in the ordinary way.
    pub end: Option<Result<(), Errno>>,
    is_sated: bool,
}

#[derive(Default)]
pub struct Reader {
    /// The start of a head.
    partial: Vec<u8>,
    landing: Option<Landing>,
    /// How many have been handed to the engine.
    pub packets: u64,
}

impl Reader {
    /// Reads for a while, and delivers every packet that this completes.
    ///
    /// None is kept back for a later call, since the socket would not show that it is waiting.
    pub fn read(
        &mut self,
        socket: &OwnedFd,
        peer: Peer,
        stage: &mut Stage,
        to: &mut dyn Receiver,
    ) -> Harvest {
        let mut harvest = Harvest::default();
        for _ in 0..BURST {
            match self.read_once(socket, peer, stage, to, &mut harvest) {
                Ok(true) if !harvest.is_sated => continue,
                Ok(_) | Err(Errno::AGAIN | Errno::INTR) => {}
                Err(errno) => harvest.end = Some(Err(errno)),
            }
            break;
        }
        harvest
    }

    /// Says whether more may be waiting.
    fn read_once(
        &mut self,
        socket: &OwnedFd,
        peer: Peer,
        Stage(bytes): &mut Stage,
        to: &mut dyn Receiver,
        harvest: &mut Harvest,
    ) -> Result<bool, Errno> {
        let kept = self.partial.len();
        let (count, asked, staged) = match &mut self.landing {
            None => {
                let (count, _) = net::recv(socket, &mut bytes[kept..], RecvFlags::empty())?;
                bytes[..kept].copy_from_slice(&self.partial);
                (count, STAGE - kept, kept + count)
            }
            Some(landing) => {
                // The next payload may well have a place too, so only its head is staged.
                let (beyond, arrived) =
                    (if landing.is_in_place { PADDED_HEAD } else { STAGE }, landing.arrived);
                let missing = landing.len - arrived;
                let mut parts =
                    [&mut landing.payload()[arrived..], &mut bytes[..beyond]].map(IoSliceMut::new);
                let no_control = &mut RecvAncillaryBuffer::default();
                let count = net::recvmsg(socket, &mut parts, no_control, RecvFlags::empty())?.bytes;
                landing.arrived += count.min(missing);
                harvest.moved = true;
                (count, missing + beyond, count.saturating_sub(missing))
            }
        };
        if count == 0 {
            harvest.end = Some(Ok(()));
            return Ok(false);
        }
        if let Some(mut landing) = self.landing.take_if(|landing| landing.arrived == landing.len) {
            self.packets += 1;
            harvest.is_sated |= to.receive(peer, landing.header, landing.payload()) == Appetite::Enough;
        }
        self.deliver(&bytes[..staged], peer, to, harvest)?;
        Ok(count == asked)
    }

    fn deliver(
        &mut self,
        mut bytes: &[u8],
        peer: Peer,
        to: &mut dyn Receiver,
        harvest: &mut Harvest,
    ) -> Result<(), Errno> {
        self.partial.clear();
        while let Some((header, len)) = frame::take_head(&mut bytes) {
            if len > MAX_PAYLOAD {
                return Err(Errno::PROTO);
            }
            if let Some(note) = Note::of(header) {
                harvest.notes.push(note);
                continue;
            }
            harvest.moved = true;
            let Some(payload) = bytes.split_off(..len) else {
                let place =
                    to.room_for(header, len).filter(|room| room.address().is_some() && room.len() == len);
                let is_in_place = place.is_some();
                let room = place.unwrap_or_else(|| Buffer::scratch(len));
                room.write(0, bytes);
                self.landing = Some(Landing { header, len, arrived: bytes.len(), room, is_in_place });
                return Ok(());
            };
            self.packets += 1;
            harvest.is_sated |= to.receive(peer, header, payload) == Appetite::Enough;
        }
        self.partial.extend(bytes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::frame::HEAD;
    use super::*;

    /// Counts the bytes of the packets that it gets.
    struct Meter(usize);

    impl Receiver for Meter {
        fn receive(&mut self, _: Peer, _: Header, payload: &[u8]) -> Appetite {
            self.0 += HEAD + payload.len();
            Appetite::More
        }

        fn room_for(&mut self, _: Header, _: usize) -> Option<Buffer> {
            None
        }
    }

    #[test]
    fn mutants_of_a_stream_lose_no_byte_unless_they_are_refused() {
        let (header, note) = (Header { kind: 1, words: [1, 2, 3] }, Note::Idle.header());
        let sample =
            [&frame::encode(header, 3)[..], b"abc", &frame::encode(note, 0), &frame::encode(header, 0)];
        for bytes in candor_fuzz::mutants(&[sample.concat()]) {
            let (mut reader, mut meter, mut harvest) = (Reader::default(), Meter(0), Harvest::default());
            if reader.deliver(&bytes, 0, &mut meter, &mut harvest).is_ok() {
                let landing = reader.landing.as_ref().map_or(0, |landing| HEAD + landing.arrived);
                assert_eq!(
                    meter.0 + HEAD * harvest.notes.len() + reader.partial.len() + landing,
                    bytes.len()
                );
            }
        }
    }
}
