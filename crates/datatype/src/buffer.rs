//! Memory that an operation reads or writes, seen as its stream of packed bytes.
#![allow(unsafe_code, reason = "a program's buffer is a raw address that it lends for a time")]

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;

use crate::copy::{copy, copy_long, copy_part, finish_streaming};
use crate::layout::Layout;
use crate::{Datatype, Kernel, Room, Stores};

/// How much is staged on the stack between two buffers that are both scattered.
const STAGE: usize = 4096;

/// A cache line, which is also enough for any C type that a user's operation sees in scratch memory.
const ALIGNMENT: usize = 64;

pub(crate) enum Backing {
    Scratch(#[expect(dead_code, reason = "reached by address")] Room),
    /// The stream starts `skip` bytes into the elements at the buffer's address.
    Scattered {
        stream: Layout,
        skip: usize,
    },
}

impl Backing {
    fn scattered(stream: &Layout, skip: usize) -> Arc<Self> {
        Arc::new(Self::Scattered { stream: stream.clone(), skip })
    }
}

/// A view of a program's memory or of scratch memory. Clones and slices share the bytes.
#[derive(Clone)]
pub struct Buffer {
    start: *mut u8,
    len: usize,
    backing: Option<Arc<Backing>>,
}

// SAFETY: the bytes belong to one operation, whose steps run one at a time, on whichever thread.
unsafe impl Send for Backing {}
// SAFETY: as above.
unsafe impl Sync for Backing {}
// SAFETY: as above.
unsafe impl Send for Buffer {}

impl Buffer {
    /// No bytes.
    pub const EMPTY: Self = Self { start: NonNull::dangling().as_ptr(), len: 0, backing: None };

    /// The `len` bytes at `start`.
    ///
    /// # Safety
    /// They are valid for what the operation does with them, and left to it, until it completes.
    #[inline(always)]
    pub unsafe fn bytes(start: *mut u8, len: usize) -> Self {
        Self { start, len, backing: None }
    }

    /// The `count` elements at `base`, whose packed size must fit in a `usize`.
    ///
    /// # Safety
    /// As for [`Buffer::bytes`], for every byte of their type map.
    #[inline]
    pub unsafe fn typed(base: *mut u8, count: usize, datatype: &Datatype) -> Self {
        let len = count * datatype.size();
        match datatype.dense_offset(count) {
            Some(offset) => Self { start: base.wrapping_offset(offset), len, backing: None },
            None => {
                let backing = datatype.backing.get_or_init(|| Backing::scattered(datatype.stream(), 0));
                Self { start: base, len, backing: Some(backing.clone()) }
            }
        }
    }

    /// New memory, to be written before it is read.
    pub fn scratch(len: usize) -> Self {
        let mut room = Room::new(len.saturating_add(ALIGNMENT));
        let start = room.start().map_addr(|address| address.next_multiple_of(ALIGNMENT));
        Self { start, len, backing: Some(Arc::new(Backing::Scratch(room))) }
    }

    /// New memory that holds `bytes`.
    pub fn holding(bytes: &[u8]) -> Self {
        let buffer = Self::scratch(bytes.len());
        buffer.write(0, bytes);
        buffer
    }

    /// New memory that holds what this buffer does now.
    pub fn snapshot(&self) -> Self {
        let copy = Self::scratch(self.len);
        copy.copy_from(self);
        copy
    }

    /// The packed bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes);
        bytes
    }

    /// The packed length.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    fn layout(&self) -> Option<(&Layout, usize)> {
        match self.backing.as_deref() {
            Some(Backing::Scattered { stream, skip }) => Some((stream, *skip)),
            _ => None,
        }
    }

    /// Where the bytes are, if they are in one run.
    #[inline(always)]
    pub fn address(&self) -> Option<*mut u8> {
        self.layout().is_none().then_some(self.start)
    }

    /// Whether both start with the same byte and go on alike, as with `MPI_IN_PLACE`.
    #[inline(always)]
    pub fn is_alias_of(&self, other: &Self) -> bool {
        let identity =
            |buffer: &Self| (buffer.start, buffer.layout().map(|(stream, skip)| (stream.identity(), skip)));
        identity(self) == identity(other)
    }

    /// Whether both are runs of bytes with none in common.
    #[inline(always)]
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let before = |a: &Self, b: &Self| a.start.wrapping_add(a.len) <= b.start;
        self.address().and(other.address()).is_some() && (before(self, other) || before(other, self))
    }

    #[inline(always)]
    fn check(&self, offset: usize, len: usize) {
        assert!(offset <= self.len && len <= self.len - offset, "the range is inside the buffer");
    }

    /// A part of the stream.
    #[inline]
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        self.check(offset, len);
        match self.layout() {
            Some((stream, skip)) if offset > 0 => {
                Self { start: self.start, len, backing: Some(Backing::scattered(stream, skip + offset)) }
            }
            _ => Self { start: self.start.wrapping_add(offset), len, backing: self.backing.clone() },
        }
    }

    /// Packs the stream from `offset` on into `out`.
    #[inline(always)]
    pub fn read(&self, offset: usize, out: &mut [u8]) {
        self.check(offset, out.len());
        // SAFETY: the range is inside the buffer, which its maker vouched for.
        unsafe {
            match self.layout() {
                None => copy(self.start.wrapping_add(offset), out.as_mut_ptr(), out.len()),
                Some((stream, skip)) => stream.pack(self.start, skip + offset, out),
            }
        }
    }

    /// [`Buffer::read`], with a choice of stores.
    #[inline(always)]
    pub fn read_with(&self, stores: Stores, offset: usize, out: &mut [u8]) {
        match stores {
            Stores::Cached => self.read(offset, out),
            Stores::Streaming => self.stream(offset, out),
        }
    }

    fn stream(&self, offset: usize, out: &mut [u8]) {
        self.check(offset, out.len());
        // SAFETY: each range is inside its buffer, slice or stage, and the stores are finished below.
        unsafe {
            match self.layout() {
                None => {
                    copy_long(self.start.wrapping_add(offset), out.as_mut_ptr(), out.len(), Stores::Streaming)
                }
                Some(_) => {
                    let mut stage = [0; STAGE];
                    for (part, done) in out.chunks_mut(STAGE).zip((0..).step_by(STAGE)) {
                        self.read(offset + done, &mut stage[..part.len()]);
                        copy_long(stage.as_ptr(), part.as_mut_ptr(), part.len(), Stores::Streaming);
                    }
                }
            }
        }
        finish_streaming();
    }

    /// Unpacks `data` into the stream from `offset` on.
    #[inline(always)]
    pub fn write(&self, offset: usize, data: &[u8]) {
        self.check(offset, data.len());
        // SAFETY: the range is inside the buffer, which its maker vouched for.
        unsafe {
            match self.layout() {
                None => copy_part(data.as_ptr(), self.start.wrapping_add(offset), data.len(), self.len),
                Some((stream, skip)) => stream.unpack(self.start, skip + offset, data),
            }
        }
    }

    /// Copies all of `source` to the start of this buffer.
    pub fn copy_from(&self, source: &Self) {
        self.copy_range(0, source, 0, source.len);
    }

    /// Copies `len` bytes from `from` on in `source` to `to` on in this buffer.
    #[inline(always)]
    pub fn copy_range(&self, to: usize, source: &Self, from: usize, len: usize) {
        self.check(to, len);
        source.check(from, len);
        match (self.address(), source.address()) {
            (Some(target), Some(origin)) => {
                let (target, origin) = (target.wrapping_add(to), origin.wrapping_add(from));
                if target != origin {
                    // SAFETY: both ranges are inside their buffers, and an operation's are the same or apart.
                    unsafe { copy_part(origin, target, len, self.len) };
                }
            }
            _ if len == 0 => {}
            _ => self.copy_scattered(to, source, from, len),
        }
    }

    #[inline(never)]
    fn copy_scattered(&self, to: usize, source: &Self, from: usize, len: usize) {
        match (self.address(), source.address()) {
            (None, Some(origin)) => {
                // SAFETY: the range is inside the source, which no other buffer of the operation overlaps.
                self.write(to, unsafe { from_raw_parts(origin.add(from), len) })
            }
            (Some(target), None) => {
                // SAFETY: as above, for this buffer.
                source.read(from, unsafe { from_raw_parts_mut(target.add(to), len) })
            }
            _ => self.copy_staged(to, source, from, len),
        }
    }

    fn copy_staged(&self, to: usize, source: &Self, from: usize, len: usize) {
        if let Some(((stream, skip), (other, other_skip))) = self.layout().zip(source.layout())
            && (stream.identity(), skip + to) == (other.identity(), other_skip + from)
            // SAFETY: both ranges are inside their buffers, and an operation's are the same or apart.
            && (self.start == source.start || unsafe { stream.mirror(source.start, self.start, skip + to..skip + to + len) })
        {
            return;
        }
        // Clearing the whole stage would take longer than a short copy.
        let stage: &mut [u8] = if len <= STAGE / 16 { &mut [0; STAGE / 16] } else { &mut [0; STAGE] };
        for done in (0..len).step_by(STAGE) {
            let stage = &mut stage[..STAGE.min(len - done)];
            source.read(from + done, stage);
            self.write(to + done, stage);
        }
    }

    /// Sets each element to `left op self`. Both are runs of bytes, of one length.
    #[inline(always)]
    pub fn combine(&self, kernel: Kernel, left: &Self) {
        self.fold_run(0, self.len, kernel, [Operand::Buffer(left, 0), Operand::Buffer(self, 0)].into_iter());
    }

    /// Sets `len` bytes from `offset` on to the reduction of `operands`, in their order.
    ///
    /// An operand may be those same bytes only if it is one of the first two.
    #[inline]
    pub fn fold<'a>(
        &self,
        offset: usize,
        len: usize,
        kernel: Kernel,
        operands: impl Iterator<Item = Operand<'a>>,
    ) {
        if self.address().is_some() {
            return self.fold_run(offset, len, kernel, operands);
        }
        let staged = Self::scratch(len);
        staged.fold_run(0, len, kernel, operands);
        self.copy_range(offset, &staged, 0, len);
    }

    /// [`Buffer::fold`], for a buffer that is one run of bytes.
    #[inline(always)]
    pub fn fold_run<'a>(
        &self,
        offset: usize,
        len: usize,
        kernel: Kernel,
        mut operands: impl Iterator<Item = Operand<'a>>,
    ) {
        let out = Operand::Buffer(self, offset).address(len).cast_mut();
        let Some(first) = operands.next() else { return };
        let mut left = first.address(len);
        for operand in operands {
            // SAFETY: each range is inside its buffer or slice, and `out` is an operand or apart from it.
            unsafe { kernel.apply(left, operand.address(len), out, len) };
            left = out;
        }
        if left != out {
            // SAFETY: as above.
            unsafe { copy(left, out, len) };
        }
    }
}

/// A [`Buffer`] that is known to be one run of a program's bytes.
///
/// It has nothing to drop, so it stays in registers, and code that is inlined around it loses its other cases.
pub struct Plain(ManuallyDrop<Buffer>);

impl Plain {
    /// No bytes.
    pub const EMPTY: Self = Self(ManuallyDrop::new(Buffer::EMPTY));

    /// The `len` bytes at `start`.
    ///
    /// # Safety
    /// As for [`Buffer::bytes`].
    #[inline(always)]
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self(ManuallyDrop::new(Buffer { start, len, backing: None }))
    }

    #[inline(always)]
    pub(crate) fn start(&self) -> *mut u8 {
        self.0.start
    }
}

impl Clone for Plain {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self(ManuallyDrop::new(Buffer { backing: None, ..*self.0 }))
    }
}

impl Deref for Plain {
    type Target = Buffer;

    #[inline(always)]
    fn deref(&self) -> &Buffer {
        &self.0
    }
}

impl From<Plain> for Buffer {
    #[inline(always)]
    fn from(plain: Plain) -> Self {
        ManuallyDrop::into_inner(plain.0)
    }
}

/// Packed elements that go into a reduction.
pub enum Operand<'a> {
    /// The start of these bytes.
    Packed(&'a [u8]),
    /// A buffer that is one run of bytes, from an offset on.
    Buffer(&'a Buffer, usize),
}

impl Operand<'_> {
    /// The same without its first `bytes`.
    #[inline(always)]
    pub fn skip(&self, bytes: usize) -> Self {
        match *self {
            Self::Packed(packed) => Self::Packed(&packed[bytes..]),
            Self::Buffer(buffer, offset) => Self::Buffer(buffer, offset + bytes),
        }
    }

    #[inline(always)]
    fn address(&self, len: usize) -> *const u8 {
        match *self {
            Self::Packed(bytes) => bytes[..len].as_ptr(),
            Self::Buffer(buffer, offset) => {
                buffer.check(offset, len);
                buffer.address().expect("an operand is a run of bytes").wrapping_add(offset)
            }
        }
    }
}
