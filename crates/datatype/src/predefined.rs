//! The named datatypes, and how each is represented.

/// How the machine stores one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    F128,
    /// C's `long double`.
    Extended,
}

impl Scalar {
    /// The size, which is also the alignment.
    pub const fn size(self) -> usize {
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            I128 | F128 | Extended => 16,
        }
    }
}

/// What a predefined type holds, which decides the operations on it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Class {
    Integer(Scalar),
    Real(Scalar),
    Complex(Scalar),
    Logical(Scalar),
    /// Only bitwise operations apply.
    Bits,
    /// No arithmetic applies.
    Opaque(Scalar),
    /// A value and its location, laid out as a C struct.
    Pair(Predefined, Predefined),
    Marker,
}

use Class::*;
use Scalar::*;

const C_CHAR: Scalar = if std::ffi::c_char::MIN == 0 { U8 } else { I8 };

macro_rules! predefined {
    ($($variant:ident $name:literal $class:expr;)*) => {
        /// A named datatype. Synonyms (`MPI_LONG_LONG`, `MPI_C_COMPLEX`) have no variant of their own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Predefined {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Predefined {
            /// Every type, in the order of the discriminants.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The name in `mpi.h`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub(crate) const fn class(self) -> Class {
                match self { $(Self::$variant => $class,)* }
            }
        }
    };
}

predefined! {
    Char "MPI_CHAR" Integer(C_CHAR);
    SignedChar "MPI_SIGNED_CHAR" Integer(I8);
    UnsignedChar "MPI_UNSIGNED_CHAR" Integer(U8);
    Short "MPI_SHORT" Integer(I16);
    UnsignedShort "MPI_UNSIGNED_SHORT" Integer(U16);
    Int "MPI_INT" Integer(I32);
    Unsigned "MPI_UNSIGNED" Integer(U32);
    Long "MPI_LONG" Integer(I64);
    UnsignedLong "MPI_UNSIGNED_LONG" Integer(U64);
    LongLongInt "MPI_LONG_LONG_INT" Integer(I64);
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Integer(U64);
    Float "MPI_FLOAT" Real(F32);
    Double "MPI_DOUBLE" Real(F64);
    LongDouble "MPI_LONG_DOUBLE" Real(Extended);
    Wchar "MPI_WCHAR" Opaque(U32);
    Byte "MPI_BYTE" Bits;
    Packed "MPI_PACKED" Opaque(U8);
    Int8 "MPI_INT8_T" Integer(I8);
    Int16 "MPI_INT16_T" Integer(I16);
    Int32 "MPI_INT32_T" Integer(I32);
    Int64 "MPI_INT64_T" Integer(I64);
    Uint8 "MPI_UINT8_T" Integer(U8);
    Uint16 "MPI_UINT16_T" Integer(U16);
    Uint32 "MPI_UINT32_T" Integer(U32);
    Uint64 "MPI_UINT64_T" Integer(U64);
    CBool "MPI_C_BOOL" Logical(I8);
    CFloatComplex "MPI_C_FLOAT_COMPLEX" Complex(F32);
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(F64);
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(Extended);
    Aint "MPI_AINT" Integer(I64);
    Offset "MPI_OFFSET" Integer(I64);
    Count "MPI_COUNT" Integer(I64);

    CxxBool "MPI_CXX_BOOL" Logical(I8);
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(F32);
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(F64);
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(Extended);

    Character "MPI_CHARACTER" Integer(C_CHAR);
    Integer "MPI_INTEGER" Integer(I32);
    Real "MPI_REAL" Real(F32);
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(F64);
    Complex "MPI_COMPLEX" Complex(F32);
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex(F64);
    Logical "MPI_LOGICAL" Logical(I32);
    Integer1 "MPI_INTEGER1" Integer(I8);
    Integer2 "MPI_INTEGER2" Integer(I16);
    Integer4 "MPI_INTEGER4" Integer(I32);
    Integer8 "MPI_INTEGER8" Integer(I64);
    Integer16 "MPI_INTEGER16" Integer(I128);
    Real2 "MPI_REAL2" Real(F16);
    Real4 "MPI_REAL4" Real(F32);
    Real8 "MPI_REAL8" Real(F64);
    Real16 "MPI_REAL16" Real(F128);
    Complex4 "MPI_COMPLEX4" Complex(F16);
    Complex8 "MPI_COMPLEX8" Complex(F32);
    Complex16 "MPI_COMPLEX16" Complex(F64);
    Complex32 "MPI_COMPLEX32" Complex(F128);
    Logical1 "MPI_LOGICAL1" Logical(I8);
    Logical2 "MPI_LOGICAL2" Logical(I16);
    Logical4 "MPI_LOGICAL4" Logical(I32);
    Logical8 "MPI_LOGICAL8" Logical(I64);
    Logical16 "MPI_LOGICAL16" Logical(I128);

    FloatInt "MPI_FLOAT_INT" Pair(Self::Float, Self::Int);
    DoubleInt "MPI_DOUBLE_INT" Pair(Self::Double, Self::Int);
    LongInt "MPI_LONG_INT" Pair(Self::Long, Self::Int);
    ShortInt "MPI_SHORT_INT" Pair(Self::Short, Self::Int);
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Self::LongDouble, Self::Int);
    TwoInt "MPI_2INT" Pair(Self::Int, Self::Int);
    TwoInteger "MPI_2INTEGER" Pair(Self::Integer, Self::Integer);
    TwoReal "MPI_2REAL" Pair(Self::Real, Self::Real);
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Self::DoublePrecision, Self::DoublePrecision);

    Lb "MPI_LB" Marker;
    Ub "MPI_UB" Marker;
    Float16 "MPIX_C_FLOAT16" Real(F16);
    Bfloat16 "MPIX_BFLOAT16" Real(Bf16);
}

/// Sizes as a table, since every message looks one up.
const SIZES: [u8; Predefined::ALL.len()] = {
    let mut sizes = [0; _];
    let mut index = 0;
    while index < sizes.len() {
        sizes[index] = Predefined::ALL[index].class().size() as u8;
        index += 1;
    }
    sizes
};

impl Class {
    /// The representation of the first number in the type.
    pub const fn scalar(self) -> Scalar {
        match self {
            Integer(scalar) | Real(scalar) | Complex(scalar) | Logical(scalar) | Opaque(scalar) => scalar,
            Bits | Marker => U8,
            Pair(value, _) => value.class().scalar(),
        }
    }

    const fn size(self) -> usize {
        match self {
            Marker => 0,
            Complex(part) => 2 * part.size(),
            Pair(value, location) => value.class().size() + location.class().size(),
            _ => self.scalar().size(),
        }
    }
}

impl Predefined {
    /// The bytes of data in one element, without padding.
    #[inline]
    pub const fn size(self) -> usize {
        SIZES[self as usize] as usize
    }

    /// The types of the value and of its location, if this is a pair.
    pub const fn parts(self) -> Option<[Self; 2]> {
        if let Pair(value, location) = self.class() { Some([value, location]) } else { None }
    }

    /// Whether an array of this type is free of padding, and so is its own packed form.
    #[inline]
    pub const fn is_dense(self) -> bool {
        !matches!(self, Self::DoubleInt | Self::LongInt | Self::ShortInt | Self::LongDoubleInt)
    }
}
