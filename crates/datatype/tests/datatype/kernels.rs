//! Every kernel against arithmetic on plain integers.

use candor_datatype::Predefined::{self, *};
use candor_datatype::{Kernel, Op};

use crate::external32::decode;

/// One number within an element.
#[derive(Clone, Copy)]
enum Number {
    Signed(usize),
    Unsigned(usize),
    /// Holds only small integers here, on which every format is exact.
    Floating(Predefined),
}

impl Number {
    fn random(self, rng: &mut fastrand::Rng) -> i128 {
        match self {
            Self::Signed(size) if rng.bool() => rng.i128(..) >> (128 - 8 * size),
            Self::Unsigned(size) if rng.bool() => (rng.u128(..) >> (128 - 8 * size)) as i128,
            Self::Unsigned(_) => rng.i128(0..3),
            // Zero is left out, since its sign would depend on the order of a product's terms.
            Self::Floating(_) => [-7, -3, 2, 5][rng.usize(..4)],
            Self::Signed(_) => rng.i128(-2..3),
        }
    }

    fn encode(self, value: i128) -> Vec<u8> {
        let float = value as f32;
        // These values need no more than the top 52 bits of binary128's fraction.
        let double = u128::from(f64::from(float).to_bits());
        let quad =
            if value == 0 { 0 } else { (double >> 63 << 127) | (((double << 65) >> 5) + (15360 << 112)) };
        match self {
            Self::Signed(size) | Self::Unsigned(size) => value.to_le_bytes()[..size].to_vec(),
            Self::Floating(Float16) => half::f16::from_f32(float).to_ne_bytes().to_vec(),
            Self::Floating(Bfloat16) => half::bf16::from_f32(float).to_ne_bytes().to_vec(),
            Self::Floating(Float) => float.to_ne_bytes().to_vec(),
            Self::Floating(Double) => f64::from(float).to_ne_bytes().to_vec(),
            Self::Floating(wide) => decode(wide, &quad.to_be_bytes())[..16].to_vec(),
        }
    }
}

const ARITHMETIC: &[Op] = &[Op::Sum, Op::Prod];
const REAL: &[Op] = &[Op::Max, Op::Min, Op::Sum, Op::Prod];
const LOGICAL: &[Op] = &[Op::Land, Op::Lor, Op::Lxor];
const BITWISE: &[Op] = &[Op::Band, Op::Bor, Op::Bxor];
const LOCATING: &[Op] = &[Op::Minloc, Op::Maxloc];

/// The numbers in an element, and the operations on it besides replacing and keeping.
fn describe(name: Predefined) -> (Vec<Number>, Vec<Op>) {
    let real = |format| (vec![Number::Floating(format)], REAL.to_vec());
    let complex = |format| (vec![Number::Floating(format); 2], ARITHMETIC.to_vec());
    let pair = |value, location| ([describe(value).0, describe(location).0].concat(), LOCATING.to_vec());
    let integer = |number| (vec![number], [REAL, LOGICAL, BITWISE].concat());
    let unsigned = Number::Unsigned(name.size());
    match name {
        Float | Real | Real4 => real(Float),
        Double | DoublePrecision | Real8 => real(Double),
        Float16 | Real2 => real(Float16),
        Bfloat16 | LongDouble | Real16 => real(name),
        Complex4 => complex(Float16),
        CFloatComplex | CxxFloatComplex | Complex | Complex8 => complex(Float),
        CDoubleComplex | CxxDoubleComplex | DoubleComplex | Complex16 => complex(Double),
        CLongDoubleComplex | CxxLongDoubleComplex => complex(LongDouble),
        Complex32 => complex(Real16),
        FloatInt => pair(Float, Int),
        DoubleInt => pair(Double, Int),
        LongInt => pair(Long, Int),
        ShortInt => pair(Short, Int),
        LongDoubleInt => pair(LongDouble, Int),
        TwoInt | TwoInteger => pair(Int, Int),
        TwoReal => pair(Float, Float),
        TwoDoublePrecision => pair(Double, Double),
        CBool | CxxBool | Logical | Logical1 | Logical2 | Logical4 | Logical8 | Logical16 => {
            (vec![Number::Signed(name.size())], LOGICAL.to_vec())
        }
        Byte => (vec![unsigned], BITWISE.to_vec()),
        Wchar | Packed | Lb | Ub => (vec![unsigned], Vec::new()),
        Char | Character if std::ffi::c_char::MIN == 0 => integer(unsigned),
        _ if name.name().starts_with("MPI_U") => integer(unsigned),
        _ => integer(Number::Signed(name.size())),
    }
}

fn reference(op: Op, left: &[i128], right: &[i128]) -> Vec<i128> {
    match (op, left, right) {
        (Op::Replace, ..) => left.to_vec(),
        (Op::NoOp, ..) => right.to_vec(),
        (Op::Sum, [a, b], [c, d]) => vec![a + c, b + d],
        (Op::Prod, [a, b], [c, d]) => vec![a * c - b * d, a * d + b * c],
        (Op::Minloc, ..) => left.min(right).to_vec(),
        (Op::Maxloc, [a, i], [b, j]) => if (a, j) > (b, i) { left } else { right }.to_vec(),
        (_, &[a], &[b]) => vec![match op {
            Op::Max => a.max(b),
            Op::Min => a.min(b),
            Op::Sum => a.wrapping_add(b),
            Op::Prod => a.wrapping_mul(b),
            Op::Land => i128::from(a != 0 && b != 0),
            Op::Lor => i128::from(a != 0 || b != 0),
            Op::Lxor => i128::from((a != 0) != (b != 0)),
            Op::Band => a & b,
            Op::Bor => a | b,
            _ => a ^ b,
        }],
        _ => unreachable!("{op:?} on two numbers"),
    }
}

fn check(kernel: Kernel, op: Op, name: Predefined, count: usize, rng: &mut fastrand::Rng) {
    let numbers = describe(name).0;
    let mut streams = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..count {
        let [left, right] = [(); 2].map(|()| Vec::from_iter(numbers.iter().map(|number| number.random(rng))));
        let result = reference(op, &left, &right);
        for (stream, element) in streams.iter_mut().zip([left, right, result]) {
            stream.extend(numbers.iter().zip(element).flat_map(|(number, value)| number.encode(value)));
        }
    }
    let [left, right, result] = streams;
    let bytes = count * kernel.element_size();

    // Left, right and a third buffer share one allocation, at odd addresses and with gaps between them.
    let gap = vec![0xaa; rng.usize(..16) | 1];
    let start = |buffer: usize| gap.len() + buffer * (bytes + gap.len());
    for out in 0..3 {
        let mut memory = [&[][..], &left, &right, &vec![0; bytes], &[]].join(&gap[..]);
        let mut expected = memory.clone();
        expected[start(out)..][..bytes].copy_from_slice(&result);
        let base = memory.as_mut_ptr();
        // SAFETY: each buffer has `bytes`, and any two are the same or apart.
        unsafe { kernel.apply(base.add(start(0)), base.add(start(1)), base.add(start(out)), bytes) };
        assert_eq!(memory, expected, "{op:?} on {count} of {name:?} into buffer {out}");
    }
}

#[test]
fn kernels_exist_where_they_should_and_match_the_reference() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in Predefined::ALL {
        for op in Op::ALL {
            let allowed =
                describe(name).1.contains(&op) || (matches!(op, Op::Replace | Op::NoOp) && name.size() > 0);
            let kernel = Kernel::find(op, name);
            assert_eq!(kernel.is_some(), allowed, "{op:?} on {name:?}");
            let Some(kernel) = kernel else { continue };
            for count in [0, 1, 3, 128, 301] {
                check(kernel, op, name, count, &mut rng);
            }
        }
    }
}

#[test]
fn wide_sums_keep_bits_that_a_double_would_lose() {
    let one = 0x3fff_u128 << 112;
    for (name, bits) in [(LongDouble, 63), (Real16, 112)] {
        let [mut sum, tiny, expected] =
            [one, one - (bits << 112), one | 1 << (112 - bits)].map(|quad| decode(name, &quad.to_be_bytes()));
        let out = sum.as_mut_ptr();
        // SAFETY: each buffer holds an element.
        unsafe { Kernel::find(Op::Sum, name).unwrap().apply(tiny.as_ptr(), out, out, 16) };
        assert_eq!(sum, expected, "{name:?}");
    }
}
