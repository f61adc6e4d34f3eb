//! Which operations apply to which types. Types with the same representation share their code.

use std::num::Wrapping;
use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use half::{bf16, f16};

use super::arithmetic::*;
use super::elementwise::{apply, keep, widened};
use super::{Function, Op};
use crate::Predefined;
use crate::predefined::{Class, Scalar};
use crate::wide_float::{LongDouble, Quad};

pub(super) static FUNCTIONS: [[Option<Function>; Op::ALL.len()]; Predefined::ALL.len()] = {
    let mut table = [[None; Op::ALL.len()]; Predefined::ALL.len()];
    let mut cell = 0;
    while cell < Predefined::ALL.len() * Op::ALL.len() {
        let (row, column) = (cell / Op::ALL.len(), cell % Op::ALL.len());
        table[row][column] = function(Op::ALL[column], Predefined::ALL[row].class());
        cell += 1;
    }
    table
};

const fn function(op: Op, class: Class) -> Option<Function> {
    match (op, class) {
        (_, Class::Marker) => None,
        (Op::Replace, _) => Some(keep::<true>),
        (Op::NoOp, _) => Some(keep::<false>),
        (_, Class::Pair(value, location)) => match (value.class().scalar(), location.class().scalar()) {
            (Scalar::I16, Scalar::I32) => pair::<i16, i32>(op),
            (Scalar::I32, Scalar::I32) => pair::<i32, i32>(op),
            (Scalar::I64, Scalar::I32) => pair::<i64, i32>(op),
            (Scalar::F32, Scalar::I32) => pair::<f32, i32>(op),
            (Scalar::F64, Scalar::I32) => pair::<f64, i32>(op),
            (Scalar::Extended, Scalar::I32) => pair::<LongDouble, i32>(op),
            (Scalar::F32, Scalar::F32) => pair::<f32, f32>(op),
            (Scalar::F64, Scalar::F64) => pair::<f64, f64>(op),
            _ => panic!("a pair type has no kernel"),
        },
        (_, Class::Integer(scalar) | Class::Real(scalar))
        | (Op::Land | Op::Lor | Op::Lxor, Class::Logical(scalar)) => number(op, scalar),
        (Op::Band | Op::Bor | Op::Bxor, Class::Bits) => number(op, Scalar::U8),
        (_, Class::Complex(part)) => match part {
            Scalar::F16 => complex::<f16>(op),
            Scalar::F32 => complex::<f32>(op),
            Scalar::F64 => complex::<f64>(op),
            Scalar::F128 => complex::<Quad>(op),
            Scalar::Extended => complex::<LongDouble>(op),
            _ => panic!("a complex type has no kernel"),
        },
        _ => None,
    }
}

const fn number(op: Op, scalar: Scalar) -> Option<Function> {
    match scalar {
        Scalar::I8 => integer::<i8, u8>(op),
        Scalar::I16 => integer::<i16, u16>(op),
        Scalar::I32 => integer::<i32, u32>(op),
        Scalar::I64 => integer::<i64, u64>(op),
        Scalar::I128 => integer::<i128, u128>(op),
        Scalar::U8 => integer::<u8, u8>(op),
        Scalar::U16 => integer::<u16, u16>(op),
        Scalar::U32 => integer::<u32, u32>(op),
        Scalar::U64 => integer::<u64, u64>(op),
        Scalar::F16 => half(op),
        Scalar::Bf16 => real::<bf16>(op),
        Scalar::F32 => real::<f32>(op),
        Scalar::F64 => real::<f64>(op),
        Scalar::F128 => real::<Quad>(op),
        Scalar::Extended => real::<LongDouble>(op),
    }
}

trait Ring: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Ring for T {}

/// Only ordering depends on the sign; all else is done on the unsigned type `U`.
const fn integer<T: Copy + PartialOrd, U>(op: Op) -> Option<Function>
where
    U: Copy + Truth + BitAnd<Output = U> + BitOr<Output = U> + BitXor<Output = U>,
    Wrapping<U>: Ring,
{
    match op {
        Op::Max | Op::Min => ordered::<T>(op),
        Op::Land => Some(apply::<Land, U>),
        Op::Lor => Some(apply::<Lor, U>),
        Op::Lxor => Some(apply::<Lxor, U>),
        Op::Band => Some(apply::<Band, U>),
        Op::Bor => Some(apply::<Bor, U>),
        Op::Bxor => Some(apply::<Bxor, U>),
        _ => arithmetic::<Wrapping<U>>(op),
    }
}

const fn real<T: Ring + PartialOrd>(op: Op) -> Option<Function> {
    match op {
        Op::Max | Op::Min => ordered::<T>(op),
        _ => arithmetic::<T>(op),
    }
}

const fn complex<T: Ring>(op: Op) -> Option<Function> {
    arithmetic::<Complex<T>>(op)
}

const fn ordered<T: Copy + PartialOrd>(op: Op) -> Option<Function> {
    Some(if matches!(op, Op::Max) { apply::<Max, T> } else { apply::<Min, T> })
}

const fn arithmetic<T: Copy + Add<Output = T> + Mul<Output = T>>(op: Op) -> Option<Function> {
    match op {
        Op::Sum => Some(apply::<Sum, T>),
        Op::Prod => Some(apply::<Prod, T>),
        _ => None,
    }
}

const fn pair<V: Copy + PartialOrd, L: Copy + PartialOrd>(op: Op) -> Option<Function> {
    match op {
        Op::Minloc => Some(apply::<Locate<false>, Located<V, L>>),
        Op::Maxloc => Some(apply::<Locate<true>, Located<V, L>>),
        _ => None,
    }
}

const fn half(op: Op) -> Option<Function> {
    match op {
        Op::Max => Some(widened::<Max>),
        Op::Min => Some(widened::<Min>),
        Op::Sum => Some(widened::<Sum>),
        Op::Prod => Some(widened::<Prod>),
        _ => None,
    }
}
