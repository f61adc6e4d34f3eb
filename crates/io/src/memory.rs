//! Bridges between the engine's buffers and the slices that system calls take.
#![allow(unsafe_code, reason = "a buffer is a raw address")]

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use candor_datatype::{Buffer, Datatype, Predefined, Runs};

/// Lends `visit` the packed bytes of `data`, which are copied only if they are scattered.
pub(crate) fn with_bytes<R>(data: &Buffer, visit: impl FnOnce(&[u8]) -> R) -> R {
    match data.address().filter(|_| !data.is_empty()) {
        // SAFETY: the buffer's maker left these bytes to the operation.
        Some(start) => visit(unsafe { slice::from_raw_parts(start, data.len()) }),
        None => visit(&data.to_vec()),
    }
}

/// Lets `fill` store the first packed bytes of `data` and say how many they are.
pub(crate) fn fill_bytes<E>(
    data: &Buffer,
    fill: impl FnOnce(&mut [u8]) -> Result<usize, E>,
) -> Result<usize, E> {
    match data.address().filter(|_| !data.is_empty()) {
        // SAFETY: the buffer's maker left these bytes to the operation, to be written.
        Some(start) => fill(unsafe { slice::from_raw_parts_mut(start, data.len()) }),
        None => {
            let mut staged = vec![0; data.len()];
            fill(&mut staged).inspect(|&len| data.write(0, &staged[..len]))
        }
    }
}

/// Memory that stands for a stretch of the file.
pub(crate) struct Window {
    memory: Buffer,
    /// The offset that its first byte stands for.
    start: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self { memory: Buffer::EMPTY, start: 0 }
    }
}

impl Window {
    /// Makes it stand for `span`. Its contents are then unknown.
    pub fn move_to(&mut self, span: Range<usize>) {
        if self.memory.len() < span.len() {
            self.memory = Buffer::scratch(span.len());
        }
        self.start = span.start;
    }

    /// The bytes for a range of offsets.
    pub fn at(&self, offsets: Range<usize>) -> Buffer {
        self.memory.slice(offsets.start - self.start, offsets.len())
    }

    /// The bytes for `runs`, which ascend, as one buffer that messages unpack into or pack out of.
    ///
    /// # Safety
    /// The window neither moves nor goes while the buffer is in use.
    pub unsafe fn select(&self, runs: &[Runs]) -> Buffer {
        let byte = Datatype::predefined(Predefined::Byte);
        let strided = |runs: &Runs| byte.hvector(runs.count as i64, runs.len as i64, runs.stride as i64);
        let vectors: Vec<_> = runs.iter().filter(|runs| runs.count > 1).map(strided).collect();
        let mut vectors = vectors.iter().map(|vector| vector.as_ref().expect("it fits the window"));
        let fields = runs.iter().map(|runs| {
            let offset = runs.offset as i64 - self.start as i64;
            match runs.count {
                1 => (runs.len as i64, offset, &**byte),
                _ => (1, offset, vectors.next().expect("there is one for each")),
            }
        });
        let datatype = Datatype::structure(fields).expect("it fits the window");
        let end = datatype.true_lb() + datatype.true_extent();
        assert!(datatype.true_lb() >= 0 && end as usize <= self.memory.len(), "the runs lie in the window");
        let base = self.memory.address().expect("scratch memory is one run");
        // SAFETY: the bounds were just checked, and the caller keeps the memory.
        unsafe { Buffer::typed(base, 1, &Arc::new(datatype)) }
    }
}
