//! Registered buffers of one size, and the names of the requests that use them.
#![allow(unsafe_code, reason = "lends memory that is shared with the adapter")]

use std::io;

use candor_ibverbs::{Access, Device, Local, Pinned};

const CACHE_LINE: usize = 64;

pub struct Buffers {
    memory: Pinned,
    size: usize,
}

impl Buffers {
    pub fn new(device: &Device, count: usize, size: usize) -> io::Result<Self> {
        let size = size.next_multiple_of(CACHE_LINE);
        Ok(Self { memory: Pinned::new(device, count * size, Access::LOCAL_WRITE)?, size })
    }

    /// Names the first `len` bytes of a buffer.
    #[inline]
    pub fn local(&self, buffer: u32, len: usize) -> Local {
        self.memory.local(buffer as usize * self.size, len)
    }

    #[inline]
    pub fn room(&self, buffer: u32) -> Local {
        self.local(buffer, self.size)
    }

    /// # Safety
    /// The buffer is not posted.
    #[inline]
    pub unsafe fn bytes(&mut self, buffer: u32) -> &mut [u8] {
        // SAFETY: the caller's promise leaves the buffer to this process.
        unsafe { &mut *self.memory.bytes(buffer as usize * self.size, self.size) }
    }
}

/// What a completion is for. That of a failed request tells nothing else of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Unsignalled,
    /// With its number in its lane.
    Signalled(u32),
    SharedReceive(u32),
    OwnReceive(u32),
    DatagramSend(u32),
    DatagramReceive(u32),
}

impl Purpose {
    #[inline]
    pub fn encode(self) -> u64 {
        let (kind, buffer) = match self {
            Self::Unsignalled => (0, 0),
            Self::Signalled(number) => (1, number),
            Self::SharedReceive(buffer) => (2, buffer),
            Self::OwnReceive(buffer) => (3, buffer),
            Self::DatagramSend(buffer) => (4, buffer),
            Self::DatagramReceive(buffer) => (5, buffer),
        };
        kind << 32 | u64::from(buffer)
    }

    #[inline]
    pub fn decode(id: u64) -> Self {
        match (id >> 32, id as u32) {
            (0, _) => Self::Unsignalled,
            (1, number) => Self::Signalled(number),
            (2, buffer) => Self::SharedReceive(buffer),
            (3, buffer) => Self::OwnReceive(buffer),
            (4, buffer) => Self::DatagramSend(buffer),
            (_, buffer) => Self::DatagramReceive(buffer),
        }
    }
}
