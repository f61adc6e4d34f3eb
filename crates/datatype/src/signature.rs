//! Type signatures: which predefined types a packed stream holds, wherever they lie in memory.

use std::sync::Arc;

use crate::Predefined;
use crate::predefined::Class;

/// An endless sequence of predefined types. A datatype's signature is a whole number of its periods,
/// so repeating a type leaves this unchanged.
#[derive(Clone)]
pub(crate) enum Signature {
    Uniform(Predefined),
    Mixed(Arc<Period>),
}

/// Unlike terms, one after another.
pub(crate) struct Period {
    terms: Vec<Term>,
    length: Length,
}

struct Term {
    signature: Signature,
    start: Length,
    bytes: usize,
}

/// A stretch of a stream, in three units.
#[derive(Clone, Copy, Default)]
struct Length {
    bytes: usize,
    elements: usize,
    external32: usize,
}

impl Length {
    /// Adds `times` of `other`. No unit counts higher than bytes do, so only they can overflow.
    fn plus(self, times: usize, other: Self) -> Option<Self> {
        Some(Self {
            bytes: self.bytes.checked_add(times.checked_mul(other.bytes)?)?,
            elements: self.elements + times * other.elements,
            external32: self.external32 + times * other.external32,
        })
    }
}

impl Signature {
    #[inline]
    pub fn uniform(&self) -> Option<Predefined> {
        match *self {
            Self::Uniform(name) if name.size() > 0 => Some(name),
            _ => None,
        }
    }

    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.prefix(bytes, |length| length.bytes).map(|length| length.elements)
    }

    pub fn bytes_of(&self, elements: usize) -> Option<usize> {
        self.prefix(elements, |length| length.elements).map(|length| length.bytes)
    }

    pub fn external32_size_of(&self, bytes: usize) -> Option<usize> {
        self.prefix(bytes, |length| length.bytes).map(|length| length.external32)
    }

    /// Measures the first `amount` of the stream in `unit`s; `None` if that splits an element or overflows.
    fn prefix(&self, amount: usize, unit: fn(Length) -> usize) -> Option<Length> {
        let (mut signature, mut done) = (self, Length::default());
        while unit(done) < amount {
            let period = signature.period();
            done = done.plus((amount - unit(done)).checked_div(unit(period))?, period)?;
            let rest = amount - unit(done);
            match signature {
                Self::Mixed(period) => {
                    let term =
                        &period.terms[period.terms.partition_point(|term| unit(term.start) <= rest) - 1];
                    (signature, done) = (&term.signature, done.plus(1, term.start)?);
                }
                Self::Uniform(_) if rest == 0 => {}
                Self::Uniform(name) => {
                    let Class::Pair(value, _) = name.class() else { return None };
                    let value = Self::Uniform(value).period();
                    return done.plus(1, value).filter(|_| unit(value) == rest);
                }
            }
        }
        Some(done)
    }

    fn period(&self) -> Length {
        match self {
            Self::Mixed(period) => period.length,
            Self::Uniform(name) => Length {
                bytes: name.size(),
                elements: if matches!(name.class(), Class::Pair(..)) { 2 } else { 1 },
                external32: name.external32_size(),
            },
        }
    }

    /// Calls `visit` with each type in the first `bytes`, a whole number of periods, and its number of repeats.
    pub fn for_each_run(&self, bytes: usize, mut visit: impl FnMut(Predefined, usize)) {
        // Each entry is a signature, the bytes left of it, and its next term.
        let mut stack = vec![(self, bytes, 0)];
        while let Some((signature, bytes, next)) = stack.pop() {
            match signature {
                _ if bytes == 0 => {}
                Self::Uniform(name) => visit(*name, bytes / name.size()),
                Self::Mixed(period) => {
                    let term = &period.terms[next];
                    stack.push((signature, bytes - term.bytes, (next + 1) % period.terms.len()));
                    stack.push((&term.signature, term.bytes, 0));
                }
            }
        }
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Uniform(a), Self::Uniform(b)) => a == b,
            (Self::Mixed(a), Self::Mixed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

/// Frees without recursion, since types nest to any depth.
impl Drop for Period {
    fn drop(&mut self) {
        while let Some(term) = self.terms.pop() {
            if let Signature::Mixed(period) = term.signature
                && let Some(mut period) = Arc::into_inner(period)
            {
                self.terms.append(&mut period.terms);
            }
        }
    }
}

/// Concatenates signatures whose total size is known to fit.
#[derive(Default)]
pub(crate) struct SignatureBuilder(Vec<Term>);

impl SignatureBuilder {
    pub fn push(&mut self, signature: &Signature, bytes: usize) {
        match self.0.last_mut() {
            _ if bytes == 0 => {}
            Some(last) if last.signature.is(signature) => last.bytes += bytes,
            _ => self.0.push(Term { signature: signature.clone(), start: self.length(), bytes }),
        }
    }

    fn length(&self) -> Length {
        self.0.last().map_or_else(Length::default, |last| {
            let period = last.signature.period();
            last.start.plus(last.bytes / period.bytes, period).expect("the size was checked")
        })
    }

    pub fn finish(self) -> Signature {
        match &self.0[..] {
            // A marker stands for no data at all.
            [] => Signature::Uniform(Predefined::Lb),
            [only] => only.signature.clone(),
            _ => Signature::Mixed(Arc::new(Period { length: self.length(), terms: self.0 })),
        }
    }
}
