//! The two 16-byte floating-point formats, computed by `wide_float.c`.
#![allow(unsafe_code, reason = "declares C functions")]

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

macro_rules! wide_float {
    ($(#[$doc:meta])* $name:ident: $add:ident $sub:ident $mul:ident $less:ident $equal:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(C)]
        pub(crate) struct $name(pub [u8; 16]);

        // SAFETY: these match `wide_float.c`, take values only, and accept any bits.
        unsafe extern "C" {
            safe fn $add(a: $name, b: $name) -> $name;
            safe fn $sub(a: $name, b: $name) -> $name;
            safe fn $mul(a: $name, b: $name) -> $name;
            safe fn $less(a: $name, b: $name) -> bool;
            safe fn $equal(a: $name, b: $name) -> bool;
        }

        wide_float!(@operator $name Add add $add);
        wide_float!(@operator $name Sub sub $sub);
        wide_float!(@operator $name Mul mul $mul);

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                $equal(*self, *other)
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                if $less(*self, *other) {
                    Some(Ordering::Less)
                } else if $less(*other, *self) {
                    Some(Ordering::Greater)
                } else {
                    (self == other).then_some(Ordering::Equal)
                }
            }
        }
    };
    (@operator $name:ident $operator:ident $method:ident $function:ident) => {
        impl $operator for $name {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                $function(self, other)
            }
        }
    };
}

wide_float! {
    /// C's `long double`: x87 extended precision on x86-64, binary128 on aarch64.
    LongDouble: candor_long_double_add candor_long_double_sub candor_long_double_mul
        candor_long_double_less candor_long_double_equal
}
wide_float! {
    /// IEEE binary128.
    Quad: candor_quad_add candor_quad_sub candor_quad_mul candor_quad_less candor_quad_equal
}

// SAFETY: these match `wide_float.c`, take values only, and accept any bits.
unsafe extern "C" {
    pub(crate) safe fn candor_long_double_to_quad(value: LongDouble) -> Quad;
    pub(crate) safe fn candor_quad_to_long_double(value: Quad) -> LongDouble;
}
