//! The portable `external32` representation: big-endian, with sizes fixed by the standard.
#![allow(unsafe_code, reason = "packs from and into raw user buffers")]

use crate::predefined::{Class, Scalar};
use crate::wide_float::{LongDouble, Quad, candor_long_double_to_quad, candor_quad_to_long_double};
use crate::{Datatype, Predefined};

const _: () = assert!(cfg!(target_endian = "little"));

/// Native bytes staged at a time.
const STAGE: usize = 4096;

/// One number within a predefined type.
#[derive(Clone, Copy)]
struct Field {
    scalar: Scalar,
    external_size: usize,
}

impl Field {
    /// An integer that is wider here keeps its low bytes, as the standard advises.
    fn encode(self, native: &[u8], external: &mut [u8]) {
        external.copy_from_slice(&native[..self.external_size]);
        if let (Scalar::Extended, Some(bits)) = (self.scalar, external.first_chunk_mut()) {
            *bits = candor_long_double_to_quad(LongDouble(*bits)).0;
        }
        external.reverse();
    }

    fn decode(self, native: &mut [u8], external: &[u8]) {
        let (low, high) = native.split_at_mut(self.external_size);
        low.copy_from_slice(external);
        low.reverse();
        high.fill(if self.scalar == Scalar::I64 && external[0] >= 0x80 { 0xff } else { 0 });
        if let (Scalar::Extended, Some(bits)) = (self.scalar, native.first_chunk_mut()) {
            *bits = candor_quad_to_long_double(Quad(*bits)).0;
        }
    }
}

impl Predefined {
    fn fields(self) -> impl Iterator<Item = Field> + Clone {
        let (names, count) = match self.class() {
            Class::Marker => ([self; 2], 0),
            Class::Complex(_) => ([self; 2], 2),
            Class::Pair(value, location) => ([value, location], 2),
            _ => ([self; 2], 1),
        };
        names.into_iter().take(count).map(|name| {
            let scalar = name.class().scalar();
            let external_size = match name {
                Self::Long | Self::UnsignedLong => 4,
                Self::Wchar => 2,
                _ => scalar.size(),
            };
            Field { scalar, external_size }
        })
    }

    pub(crate) fn external32_size(self) -> usize {
        self.fields().map(|field| field.external_size).sum()
    }
}

impl Datatype {
    /// The bytes that one element takes in `external32`; never more than [`Self::size`].
    pub fn external32_size(&self) -> usize {
        self.map.signature.external32_size_of(self.size()).expect("a type holds whole elements")
    }

    /// Encodes `count` elements at `base` into the first `count * external32_size()` bytes of `out`.
    ///
    /// # Safety
    /// As for [`Self::pack`], over `count` elements.
    ///
    /// # Panics
    /// If `out` is too short.
    pub unsafe fn pack_external32(&self, base: *const u8, count: usize, mut out: &mut [u8]) {
        self.for_each_stage(count, |runs, offset, mut stage| {
            // SAFETY: the stage lies within the `count` elements that the caller vouches for.
            unsafe { self.pack(base, offset, stage) };
            for field in fields(runs) {
                let native = stage.split_off_mut(..field.scalar.size()).expect("the runs fill the stage");
                field.encode(
                    native,
                    out.split_off_mut(..field.external_size).expect("room for every element"),
                );
            }
        });
    }

    /// Decodes the first `count * external32_size()` bytes of `data` into `count` elements at `base`.
    ///
    /// # Safety
    /// As for [`Self::unpack`], over `count` elements.
    ///
    /// # Panics
    /// If `data` is too short.
    pub unsafe fn unpack_external32(&self, base: *mut u8, count: usize, mut data: &[u8]) {
        self.for_each_stage(count, |runs, offset, stage| {
            let mut rest = &mut *stage;
            for field in fields(runs) {
                let native = rest.split_off_mut(..field.scalar.size()).expect("the runs fill the stage");
                field.decode(native, data.split_off(..field.external_size).expect("data for every element"));
            }
            // SAFETY: the stage lies within the `count` elements that the caller vouches for.
            unsafe { self.unpack(base, offset, stage) };
        });
    }

    /// Cuts the packed stream into pieces, and gives each one's runs, its offset and a buffer of its size.
    ///
    /// Finding an offset takes as long as the type is deep, so a piece has as many runs as fit.
    fn for_each_stage(&self, count: usize, mut visit: impl FnMut(&[Run], usize, &mut [u8])) {
        let (mut stage, mut runs, mut offset, mut len) = ([0; STAGE], Vec::new(), 0, 0);
        self.for_each_type(count, |name, mut repeats| {
            while len + repeats * name.size() > STAGE {
                let fitting = (STAGE - len) / name.size();
                runs.push((name, fitting));
                len += fitting * name.size();
                visit(&runs, offset, &mut stage[..len]);
                runs.clear();
                (offset, len, repeats) = (offset + len, 0, repeats - fitting);
            }
            runs.push((name, repeats));
            len += repeats * name.size();
        });
        visit(&runs, offset, &mut stage[..len]);
    }
}

/// A type, and how often it repeats.
type Run = (Predefined, usize);

fn fields(runs: &[Run]) -> impl Iterator<Item = Field> {
    runs.iter().flat_map(|&(name, repeats)| std::iter::repeat_n(name.fields(), repeats).flatten())
}
