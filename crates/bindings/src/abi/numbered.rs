//! Handles as 32-bit integers, which an ABI may extend to the width of a pointer.
//!
//! Each ABI fixes the null and predefined ones. An object that the program made has bit 31 set, then four bits
//! for its kind, then its key.

use std::ffi::c_int;
use std::marker::PhantomData;

use candor_datatype::{Op, Predefined};
use candor_engine::Key;

use super::generated::{mpich, standard};
use super::*;

/// Kind 1 is not free: MPICH puts the pair datatypes there.
const FIRST_KIND: u32 = 2;
const COMPLETED: u32 = 0x6c00_0001;
/// Intel MPI's value for `MPIX_BFLOAT16`.
const INTEL_BFLOAT16: u32 = 0x4c00_0247;

/// The numbers of one kind of handle in the ABI `A`.
pub trait Numbering<A>: Kind + Eq {
    const KIND: u32;
    const NULL: u32;
    /// The bits above the key of a made object.
    const PREFIX: u32 = 1 << (31 - Key::BITS) | (FIRST_KIND + Self::KIND);

    fn from_bits(bits: u32) -> Option<Self>;
    fn bits(self) -> u32;
}

/// A handle of the kind `P` in the ABI `A`, held in the integer `I`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Numbered<A, P, I>(I, PhantomData<(A, P)>);

/// An integer that holds a handle.
pub trait Word: Copy + Eq + Send + Sync + 'static {
    fn extend(int: c_int) -> Self;
    fn truncate(self) -> c_int;
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {
            #[inline(always)]
            fn extend(int: c_int) -> Self {
                int as Self
            }

            #[inline(always)]
            fn truncate(self) -> c_int {
                self as c_int
            }
        }
    )*};
}

words!(c_int, isize);

/// The null handle as a word. A constant cannot call [`Word::extend`].
pub trait Null<I> {
    const WORD: I;
}

impl<A, P: Numbering<A>> Null<c_int> for (A, P) {
    const WORD: c_int = P::NULL as c_int;
}

impl<A, P: Numbering<A>> Null<isize> for (A, P) {
    const WORD: isize = P::NULL as isize;
}

impl<A: Copy + Eq + Send + Sync + 'static, P: Numbering<A>, I: Word> Handle for Numbered<A, P, I>
where
    (A, P): Null<I>,
{
    type Predefined = P;
    const NULL: Self = Self(<(A, P)>::WORD, PhantomData);

    #[inline(always)]
    fn decode(self) -> Decoded<P> {
        let bits = self.to_int() as u32;
        match P::from_bits(bits) {
            _ if self != Self::from_int(self.to_int()) => Decoded::Invalid,
            Some(object) => Decoded::Predefined(object),
            None if bits >> Key::BITS == P::PREFIX => Decoded::Object(Key::from_bits(bits)),
            None if bits == P::NULL => Decoded::Null,
            None => Decoded::Invalid,
        }
    }

    #[inline(always)]
    fn predefined(object: P) -> Self {
        Self::from_int(object.bits() as c_int)
    }

    #[inline(always)]
    fn object(key: Key) -> Self {
        Self::from_int((P::PREFIX << Key::BITS | key.bits()) as c_int)
    }

    #[inline(always)]
    fn to_int(self) -> c_int {
        self.0.truncate()
    }

    #[inline(always)]
    fn from_int(int: c_int) -> Self {
        Self(I::extend(int), PhantomData)
    }
}

macro_rules! numbering {
    ($abi:ty; $($number:literal $kind:ident: $null:path $(, $object:ident = $bits:path)*;)*) => {$(
        impl Numbering<$abi> for $kind {
            const KIND: u32 = $number;
            const NULL: u32 = $null;

            #[inline(always)]
            fn from_bits(bits: u32) -> Option<Self> {
                match bits {
                    $($bits => Some(Self::$object),)*
                    _ => None,
                }
            }

            #[inline(always)]
            fn bits(self) -> u32 {
                match self {
                    $(Self::$object => $bits,)*
                }
            }
        }
    )*};
}

/// The value that `table` gives `name`, if any. Constant functions cannot compare strings with `==`.
const fn named(table: &[(&str, u32)], name: &str) -> Option<u32> {
    let mut row = 0;
    while row < table.len() {
        if table[row].0.eq_ignore_ascii_case(name) {
            return Some(table[row].1);
        }
        row += 1;
    }
    None
}

/// A perfect hash of the predefined datatypes, and of the operations.
#[inline(always)]
const fn slot(bits: u32) -> usize {
    ((bits ^ bits >> 24) & 0xff) as usize
}

/// Numbers a kind with many predefined objects, through tables built at compile time from their names.
///
/// An object that the ABI lacks is null. No call can come to give it out.
macro_rules! tabulated {
    ($abi:ty; $number:literal $kind:ident: $null:path, $table:path $(, $alias:path = $name:literal)?) => {
        impl Numbering<$abi> for $kind {
            const KIND: u32 = $number;
            const NULL: u32 = $null;

            #[inline(always)]
            fn from_bits(bits: u32) -> Option<Self> {
                // A spare slot repeats the first object, whose bits lead to another slot and so never match.
                const SLOTS: &[(u32, $kind); 256] = &{
                    let first = named($table, $kind::ALL[0].name()).unwrap();
                    let mut slots = [(first, $kind::ALL[0]); 256];
                    let mut index = 1;
                    while index < $kind::ALL.len() {
                        if let Some(bits) = named($table, $kind::ALL[index].name()) {
                            assert!(slot(bits) != slot(first) && slots[slot(bits)].0 == first);
                            slots[slot(bits)] = (bits, $kind::ALL[index]);
                        }
                        index += 1;
                    }
                    slots
                };
                match SLOTS[slot(bits)] {
                    (expected, object) if bits == expected => Some(object),
                    $(_ if bits == $alias => Some(const { SLOTS[slot(named($table, $name).unwrap())].1 }),)?
                    _ => None,
                }
            }

            #[inline]
            fn bits(self) -> u32 {
                const BITS: &[u32] = &{
                    let mut bits = [$null; $kind::ALL.len()];
                    let mut index = 0;
                    while index < bits.len() {
                        if let Some(own) = named($table, $kind::ALL[index].name()) {
                            bits[$kind::ALL[index] as usize] = own;
                        }
                        index += 1;
                    }
                    bits
                };
                BITS[self as usize]
            }
        }
    };
}

/// Numbers every kind for an ABI, whose values are in the module `$raw`.
macro_rules! abi {
    ($abi:ty, $raw:ident $(, $alias:path = $name:literal)?) => {
        numbering! {
            $abi;
            0 PredefinedComm: $raw::COMM_NULL, World = $raw::COMM_WORLD, Myself = $raw::COMM_SELF;
            1 PredefinedErrhandler: $raw::ERRHANDLER_NULL,
                Fatal = $raw::ERRORS_ARE_FATAL, Abort = $raw::ERRORS_ABORT, Return = $raw::ERRORS_RETURN;
            2 PredefinedFile: $raw::FILE_NULL;
            3 PredefinedGroup: $raw::GROUP_NULL, Empty = $raw::GROUP_EMPTY;
            4 PredefinedInfo: $raw::INFO_NULL, Env = $raw::INFO_ENV;
            5 PredefinedMessage: $raw::MESSAGE_NULL, NoProc = $raw::MESSAGE_NO_PROC;
            6 PredefinedRequest: $raw::REQUEST_NULL, Completed = COMPLETED;
            7 PredefinedSession: $raw::SESSION_NULL;
            8 PredefinedWin: $raw::WIN_NULL;
        }
        tabulated!($abi; 9 Predefined: $raw::DATATYPE_NULL, $raw::DATATYPES $(, $alias = $name)?);
        tabulated!($abi; 10 Op: $raw::OP_NULL, $raw::OPS);
    };
}

abi!(Mpich, mpich, INTEL_BFLOAT16 = "MPIX_BFLOAT16");
abi!(Standard, standard);

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    fn check_table<H: Handle<Predefined: Eq + Debug>>(
        table: &[(&str, u32)],
        name_of: fn(H::Predefined) -> &'static str,
    ) {
        for &(name, bits) in table {
            let handle = H::from_int(bits as c_int);
            let Decoded::Predefined(object) = handle.decode() else { panic!("{name} is not predefined") };
            assert_eq!((name_of(object), H::predefined(object).to_int() as u32), (name, bits));
            assert_eq!(H::from_int(handle.to_int() ^ 0x1_0000).decode(), Decoded::Invalid);
        }
    }

    fn check<A: Abi>(datatypes: &[(&str, u32)], ops: &[(&str, u32)]) {
        check_table::<A::Datatype>(datatypes, Predefined::name);
        check_table::<A::Op>(ops, Op::name);
        for key in [0, 1, u32::MAX].map(Key::from_bits) {
            let datatype = A::Datatype::object(key);
            assert_eq!(datatype.decode(), Decoded::Object(key));
            assert_eq!(A::Comm::from_int(datatype.to_int()).decode(), Decoded::Invalid);
            assert_eq!(A::File::from_int(A::File::object(key).to_int()).decode(), Decoded::Object(key));
        }
    }

    #[test]
    fn every_handle_decodes_to_its_namesake_and_only_as_its_own_kind() {
        check::<Mpich>(mpich::DATATYPES, mpich::OPS);
        check::<Standard>(standard::DATATYPES, standard::OPS);
        let intel = <Predefined as Numbering<Mpich>>::from_bits(INTEL_BFLOAT16);
        assert_eq!(intel.map(Predefined::name), Some("MPIX_BFLOAT16"));
    }

    #[test]
    fn a_stray_pointer_is_no_handle() {
        let stray: <Standard as Abi>::Comm = Numbered(1 << 32 | standard::COMM_WORLD as isize, PhantomData);
        assert_eq!(stray.decode(), Decoded::Invalid);
    }
}
