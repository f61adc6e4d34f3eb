//! A program's buffers, with gaps and a margin that nothing may write to.
#![allow(unsafe_code, reason = "a typed buffer is made from a raw address")]

use std::sync::Arc;

use candor_datatype::{Buffer, Datatype, Plain, Predefined};
use fastrand::Rng;

/// What memory holds until it is written.
pub const BLANK: u8 = 0xa5;

const MARGIN: usize = 16;

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Lends `buffer` to a short cut, if it is one run of bytes.
pub fn with_plain<R>(buffer: &Buffer, short_cut: impl FnOnce(&Plain) -> R) -> Option<R> {
    // SAFETY: the bytes are those of `buffer`, and a short cut keeps nothing.
    buffer.address().map(|start| short_cut(&unsafe { Plain::new(start, buffer.len()) }))
}

/// Elements of `unit` bytes, with a gap after each if it is scattered.
pub struct Memory {
    raw: Buffer,
    unit: usize,
    extent: usize,
    pub buffer: Buffer,
}

impl Memory {
    pub fn blank(len: usize, unit: usize, scattered: bool) -> Self {
        let byte = Datatype::predefined(Predefined::Byte);
        let datatype = match (scattered, unit) {
            (false, _) => Arc::new(byte.contiguous(unit as i64).unwrap()),
            (true, 12) => Datatype::predefined(Predefined::DoubleInt).clone(),
            (true, _) => Arc::new(byte.contiguous(unit as i64).unwrap().resized(0, unit as i64 + 3).unwrap()),
        };
        let (count, extent) = (len / unit, datatype.extent() as usize);
        let raw = Buffer::holding(&vec![BLANK; count * extent + MARGIN]);
        // SAFETY: the elements lie inside `raw`, and tests keep this until its operations are complete.
        let buffer = unsafe { Buffer::typed(raw.address().unwrap(), count, &datatype) };
        Self { raw, unit, extent, buffer }
    }

    pub fn holding(bytes: &[u8], unit: usize, scattered: bool) -> Self {
        let memory = Self::blank(bytes.len(), unit, scattered);
        memory.buffer.write(0, bytes);
        memory
    }

    /// The elements, once everything around them is seen to be blank.
    pub fn contents(&self) -> Vec<u8> {
        let raw = self.raw.to_vec();
        let (elements, margin) = raw.split_at(raw.len() - MARGIN);
        assert_eq!(margin, [BLANK; MARGIN], "the margin was written");
        if self.extent == self.unit {
            return elements.to_vec();
        }
        let mut packed = Vec::new();
        for element in elements.chunks(self.extent) {
            assert_eq!(element[self.unit..], [BLANK; MARGIN][..self.extent - self.unit], "a gap was written");
            packed.extend_from_slice(&element[..self.unit]);
        }
        packed
    }
}

impl Drop for Memory {
    /// Spoils the data, so that a later read shows.
    fn drop(&mut self) {
        self.raw.write(0, &vec![!BLANK; self.raw.len()]);
    }
}
