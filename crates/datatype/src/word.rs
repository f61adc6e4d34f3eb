//! Elements that the CPU can update atomically.
#![allow(unsafe_code, reason = "a word of a program's buffer is used as an atomic")]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::predefined::Class;
use crate::{Buffer, Kernel, Op, Predefined};

const _: () = assert!(cfg!(target_endian = "little"), "a short value is the start of a long one");

/// A table, since every atomic addition looks one up.
const IS_INTEGER: [bool; Predefined::ALL.len()] = {
    let (mut table, mut index) = ([false; _], 0);
    while index < table.len() {
        table[index] = matches!(Predefined::ALL[index].class(), Class::Integer(_));
        index += 1;
    }
    table
};

/// An aligned run of 1, 2, 4 or 8 bytes. Its values are the low bytes of a `u64`.
#[derive(Clone, Copy)]
pub struct Word<'a>(Width<'a>);

#[derive(Clone, Copy)]
enum Width<'a> {
    One(&'a AtomicU8),
    Two(&'a AtomicU16),
    Four(&'a AtomicU32),
    Eight(&'a AtomicU64),
}

/// Evaluates `$body` on the atomic, whatever its width.
macro_rules! any_width {
    ($word:expr, |$atomic:ident| $body:expr) => {
        match $word.0 {
            Width::Eight($atomic) => $body,
            Width::Four($atomic) => u64::from($body),
            Width::Two($atomic) => u64::from($body),
            Width::One($atomic) => u64::from($body),
        }
    };
}

impl Buffer {
    /// All of this buffer as a word, if it is one.
    #[inline(always)]
    pub fn word(&self) -> Option<Word<'_>> {
        let start = self.address().filter(|start| start.addr() & self.len().wrapping_sub(1) == 0)?;
        // SAFETY: the bytes are aligned, and valid for as long as the buffer is in use.
        Some(Word(unsafe {
            match self.len() {
                8 => Width::Eight(AtomicU64::from_ptr(start.cast())),
                4 => Width::Four(AtomicU32::from_ptr(start.cast())),
                2 => Width::Two(AtomicU16::from_ptr(start.cast())),
                1 => Width::One(AtomicU8::from_ptr(start)),
                _ => return None,
            }
        }))
    }

    /// The value of this buffer, which has at most eight bytes.
    #[inline(always)]
    pub fn value(&self) -> u64 {
        let mut bytes = [0; 8];
        // A load that is wider than the store before it stalls, so the commonest widths are read as they are.
        match self.len() {
            8 => self.read(0, &mut bytes),
            4 => self.read(0, &mut bytes[..4]),
            len => self.read(0, &mut bytes[..len]),
        }
        u64::from_le_bytes(bytes)
    }

    /// Fills this buffer, which has at most eight bytes, with `value`.
    #[inline(always)]
    pub fn set_value(&self, value: u64) {
        match self.len() {
            8 => self.write(0, &value.to_le_bytes()),
            4 => self.write(0, &value.to_le_bytes()[..4]),
            len => self.write(0, &value.to_le_bytes()[..len]),
        }
    }
}

impl Word<'_> {
    /// Sets the word, which is one `element`, to `operand op word` if that is defined, and returns what it held.
    #[inline(always)]
    pub fn update(self, op: Op, element: Predefined, operand: u64) -> Option<u64> {
        Some(if op == Op::Sum && IS_INTEGER[element as usize] {
            any_width!(self, |atomic| atomic.fetch_add(operand as _, SeqCst))
        } else if op == Op::Replace {
            any_width!(self, |atomic| atomic.swap(operand as _, SeqCst))
        } else if op == Op::NoOp {
            self.load()
        } else {
            self.combine(Kernel::find(op, element)?, operand)
        })
    }

    /// Stores `new` if the word holds `expected`, and returns what it held.
    #[inline(always)]
    pub fn compare_and_swap(self, expected: u64, new: u64) -> u64 {
        any_width!(self, |atomic| {
            atomic.compare_exchange(expected as _, new as _, SeqCst, SeqCst).unwrap_or_else(|held| held)
        })
    }

    #[inline(always)]
    fn load(self) -> u64 {
        any_width!(self, |atomic| atomic.load(SeqCst))
    }

    #[inline(always)]
    fn combine(self, kernel: Kernel, operand: u64) -> u64 {
        assert!(kernel.element_size() <= size_of::<u64>());
        let mut old = self.load();
        loop {
            let mut new = old;
            let out = (&raw mut new).cast();
            // SAFETY: both locals have room for the one element.
            unsafe { kernel.apply((&raw const operand).cast(), out, out, kernel.element_size()) };
            match self.compare_and_swap(old, new) {
                held if held == old => return old,
                held => old = held,
            }
        }
    }
}

impl Predefined {
    /// Whether two values are equal just if their bits are, as `MPI_Compare_and_swap` needs.
    #[inline]
    pub fn compares_bitwise(self) -> bool {
        IS_INTEGER[self as usize] || matches!(self.class(), Class::Logical(_) | Class::Bits)
    }
}
