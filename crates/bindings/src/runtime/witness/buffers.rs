//! Remembers the buffers of the latest call, with plain stores, in case one turns out not to be a buffer.
//!
//! Where threads call MPI at once, they may be those of another thread's call.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use candor_diagnose::Lent;

/// The start and length of a call's `recvbuf`, and of its other buffer.
struct Pair([[AtomicUsize; 2]; 2]);

static PLAIN: Pair = Pair::new();
/// Those of derived datatypes, and the blocks of a collective.
static TYPED: Pair = Pair::new();
static TYPED_BYTES: AtomicUsize = AtomicUsize::new(0);

impl Pair {
    const fn new() -> Self {
        Self([const { [const { AtomicUsize::new(0) }; 2] }; 2])
    }

    #[inline(always)]
    fn note(&self, is_recvbuf: bool, start: usize, len: usize) {
        self.0[usize::from(is_recvbuf)][0].store(start, Relaxed);
        self.0[usize::from(is_recvbuf)][1].store(len, Relaxed);
    }

    fn buffers(&self) -> impl Iterator<Item = Lent> {
        self.0
            .iter()
            .map(|[start, len]| Lent { start: start.load(Relaxed) as u64, len: len.load(Relaxed) as u64 })
    }
}

#[inline(always)]
pub(crate) fn note_buffer(is_recvbuf: bool, start: usize, len: usize) {
    if !cfg!(feature = "undiagnosed") {
        PLAIN.note(is_recvbuf, start, len);
    }
}

/// Notes `bytes` that are spread over `span`.
pub(crate) fn note_typed_buffer(is_recvbuf: bool, start: usize, span: usize, bytes: usize) {
    TYPED.note(is_recvbuf, start, span);
    TYPED_BYTES.store(TYPED_BYTES.load(Relaxed).wrapping_add(bytes), Relaxed);
}

pub(super) fn holding(address: u64) -> Option<Lent> {
    PLAIN.buffers().chain(TYPED.buffers()).find(|buffer| address.wrapping_sub(buffer.start) < buffer.len)
}

pub(super) fn forget() {
    [false, true].into_iter().for_each(|is_recvbuf| PLAIN.note(is_recvbuf, 0, 0));
    TYPED_BYTES.store(0, Relaxed);
}

/// How many bytes the buffers have that were noted since [`forget`].
pub(super) fn bytes() -> usize {
    PLAIN.buffers().map(|buffer| buffer.len as usize).sum::<usize>() + TYPED_BYTES.load(Relaxed)
}
