//! What each operation does to one pair of elements.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

/// A built-in operation on elements of type `T`.
pub(super) trait Combine<T> {
    fn combine(left: T, right: T) -> T;
}

macro_rules! combine {
    ($($name:ident [$($bounds:tt)*] |$left:ident, $right:ident| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: $($bounds)*> Combine<T> for $name {
            #[inline(always)]
            fn combine($left: T, $right: T) -> T {
                $result
            }
        }
    )*};
}

combine! {
    Max [PartialOrd] |left, right| if left > right { left } else { right };
    Min [PartialOrd] |left, right| if left < right { left } else { right };
    Sum [Add<Output = T>] |left, right| left + right;
    Prod [Mul<Output = T>] |left, right| left * right;
    Band [BitAnd<Output = T>] |left, right| left & right;
    Bor [BitOr<Output = T>] |left, right| left | right;
    Bxor [BitXor<Output = T>] |left, right| left ^ right;
    Land [Truth] |left, right| T::from(left.is_true() & right.is_true());
    Lor [Truth] |left, right| T::from(left.is_true() | right.is_true());
    Lxor [Truth] |left, right| T::from(left.is_true() ^ right.is_true());
}

/// A number as a logical value: all but zero is true, and true is stored as one.
pub(super) trait Truth: PartialEq + From<bool> {
    #[inline(always)]
    fn is_true(&self) -> bool {
        *self != Self::from(false)
    }
}

impl<T: PartialEq + From<bool>> Truth for T {}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T> {
    re: T,
    im: T,
}

impl<T: Add<Output = T>> Add for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<T: Copy + Add<Output = T> + Sub<Output = T> + Mul<Output = T>> Mul for Complex<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self { re: self.re * other.re - self.im * other.im, im: self.re * other.im + self.im * other.re }
    }
}

/// A pair as it is packed, without padding.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Located<V, L> {
    value: V,
    location: L,
}

/// `MPI_MAXLOC` or `MPI_MINLOC`. Of equal values, the one at the lower location wins.
pub(super) struct Locate<const MAX: bool>;

impl<const MAX: bool, V: Copy + PartialOrd, L: Copy + PartialOrd> Combine<Located<V, L>> for Locate<MAX> {
    #[inline(always)]
    fn combine(left: Located<V, L>, right: Located<V, L>) -> Located<V, L> {
        let (a, b) = (left.value, right.value);
        let better = if MAX { a > b } else { a < b };
        let wins = better | ((a == b) & ({ left.location } < { right.location }));
        std::hint::select_unpredictable(wins, left, right)
    }
}
