//! Handles as 32-bit integers.
//!
//! The ABI fixes the null and predefined ones. An object that the program made has bit 31 set, then four bits
//! for its kind, then its key.

use std::ffi::c_int;
use std::marker::PhantomData;

use candor_datatype::{Op, Predefined};
use candor_engine::Key;

use super::raw;
use crate::abi::*;

/// Kind 1 is not free: the ABI puts the pair datatypes there.
const FIRST_KIND: u32 = 2;
const COMPLETED: u32 = 0x6c00_0001;
/// Intel MPI's value for `MPIX_BFLOAT16`.
const INTEL_BFLOAT16: u32 = 0x4c00_0247;

/// The numbers of one kind of handle.
pub trait Numbering: Kind {
    const KIND: u32;
    const NULL: u32;
    /// The bits above the key of a made object.
    const PREFIX: u32 = 1 << (31 - Key::BITS) | (FIRST_KIND + Self::KIND);

    fn from_bits(bits: u32) -> Option<Self>;
    fn bits(self) -> u32;
}

/// Every handle but `MPI_File`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct IntHandle<P>(c_int, PhantomData<P>);

impl<P: Numbering + Eq> Handle for IntHandle<P> {
    type Predefined = P;
    const NULL: Self = Self(P::NULL as c_int, PhantomData);

    #[inline(always)]
    fn decode(self) -> Decoded<P> {
        let bits = self.0 as u32;
        match P::from_bits(bits) {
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
        self.0
    }

    #[inline(always)]
    fn from_int(int: c_int) -> Self {
        Self(int, PhantomData)
    }
}

/// `MPI_File`, which is as wide as a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct FileHandle(isize);

impl Handle for FileHandle {
    type Predefined = PredefinedFile;
    const NULL: Self = Self(raw::FILE_NULL as isize);

    #[inline]
    fn decode(self) -> Decoded<PredefinedFile> {
        c_int::try_from(self.0).map_or(Decoded::Invalid, |int| IntHandle::from_int(int).decode())
    }

    fn predefined(object: PredefinedFile) -> Self {
        match object {}
    }

    #[inline]
    fn object(key: Key) -> Self {
        Self::from_int(IntHandle::<PredefinedFile>::object(key).to_int())
    }

    #[inline]
    fn to_int(self) -> c_int {
        self.0 as c_int
    }

    #[inline]
    fn from_int(int: c_int) -> Self {
        Self(int as isize)
    }
}

macro_rules! numbering {
    ($($number:literal $kind:ident: $null:path $(, $object:ident = $bits:path)*;)*) => {$(
        impl Numbering for $kind {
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

numbering! {
    0 PredefinedComm: raw::COMM_NULL, World = raw::COMM_WORLD, Myself = raw::COMM_SELF;
    1 PredefinedErrhandler: raw::ERRHANDLER_NULL,
        Fatal = raw::ERRORS_ARE_FATAL, Abort = raw::ERRORS_ABORT, Return = raw::ERRORS_RETURN;
    2 PredefinedFile: raw::FILE_NULL;
    3 PredefinedGroup: raw::GROUP_NULL, Empty = raw::GROUP_EMPTY;
    4 PredefinedInfo: raw::INFO_NULL, Env = raw::INFO_ENV;
    5 PredefinedMessage: raw::MESSAGE_NULL, NoProc = raw::MESSAGE_NO_PROC;
    6 PredefinedRequest: raw::REQUEST_NULL, Completed = COMPLETED;
    7 PredefinedSession: raw::SESSION_NULL;
    8 PredefinedWin: raw::WIN_NULL;
}

/// The value that `table` gives `name`. Constant functions cannot compare strings with `==`.
const fn named(table: &[(&str, u32)], name: &str) -> u32 {
    let mut row = 0;
    while !table[row].0.eq_ignore_ascii_case(name) {
        row += 1;
    }
    table[row].1
}

/// A perfect hash of the predefined datatypes, and of the operations.
#[inline(always)]
const fn slot(bits: u32) -> usize {
    ((bits ^ bits >> 24) & 0xff) as usize
}

/// Numbers a kind with many predefined objects, through tables built at compile time from their names.
macro_rules! tabulated {
    ($number:literal $kind:ident: $null:path, $table:path $(, $alias:path = $name:literal)?) => {
        impl Numbering for $kind {
            const KIND: u32 = $number;
            const NULL: u32 = $null;

            #[inline(always)]
            fn from_bits(bits: u32) -> Option<Self> {
                // A spare slot repeats the first object, whose bits lead to another slot and so never match.
                const SLOTS: &[(u32, $kind); 256] = &{
                    let first = named($table, $kind::ALL[0].name());
                    let mut slots = [(first, $kind::ALL[0]); 256];
                    let mut index = 1;
                    while index < $kind::ALL.len() {
                        let bits = named($table, $kind::ALL[index].name());
                        assert!(slot(bits) != slot(first) && slots[slot(bits)].0 == first);
                        slots[slot(bits)] = (bits, $kind::ALL[index]);
                        index += 1;
                    }
                    slots
                };
                match SLOTS[slot(bits)] {
                    (expected, object) if bits == expected => Some(object),
                    $(_ if bits == $alias => Some(const { SLOTS[slot(named($table, $name))].1 }),)?
                    _ => None,
                }
            }

            #[inline]
            fn bits(self) -> u32 {
                const BITS: &[u32] = &{
                    let mut bits = [0; $kind::ALL.len()];
                    let mut index = 0;
                    while index < bits.len() {
                        bits[$kind::ALL[index] as usize] = named($table, $kind::ALL[index].name());
                        index += 1;
                    }
                    bits
                };
                BITS[self as usize]
            }
        }
    };
}

tabulated!(9 Predefined: raw::DATATYPE_NULL, raw::DATATYPES, INTEL_BFLOAT16 = "MPIX_BFLOAT16");
tabulated!(10 Op: raw::OP_NULL, raw::OPS);

#[cfg(test)]
mod tests {
    use super::*;

    fn check_table<P: Numbering + Eq>(table: &[(&str, u32)], name_of: fn(P) -> &'static str) {
        for &(name, bits) in table {
            let handle = IntHandle::<P>::from_int(bits as c_int);
            let Decoded::Predefined(object) = handle.decode() else { panic!("{name} is not predefined") };
            assert_eq!((name_of(object), object.bits()), (name, bits));
            assert!(IntHandle::<P>::from_int(handle.to_int() ^ 0x1_0000).decode() == Decoded::Invalid);
        }
    }

    #[test]
    fn every_datatype_and_operation_of_the_header_decodes_to_its_namesake() {
        check_table(raw::DATATYPES, Predefined::name);
        check_table(raw::OPS, Op::name);
        assert_eq!(Predefined::from_bits(INTEL_BFLOAT16).map(Predefined::name), Some("MPIX_BFLOAT16"));
    }

    #[test]
    fn a_made_object_is_valid_only_as_its_own_kind() {
        for key in [0, 1, u32::MAX].map(Key::from_bits) {
            let datatype = IntHandle::<Predefined>::object(key);
            assert_eq!(datatype.decode(), Decoded::Object(key));
            assert_eq!(IntHandle::<PredefinedComm>::from_int(datatype.to_int()).decode(), Decoded::Invalid);
            assert_eq!(FileHandle::from_int(FileHandle::object(key).to_int()).decode(), Decoded::Object(key));
        }
    }
}
