//! Random views, each with the offset of every byte of its stream.

use std::sync::Arc;

use candor_datatype::{Datatype, Predefined};
use candor_io::View;
use fastrand::Rng;

pub fn byte() -> &'static Datatype {
    Datatype::predefined(Predefined::Byte)
}

/// A filetype, and the offsets of its bytes, which ascend and lie within its extent.
fn filetype(rng: &mut Rng, depth: usize) -> (Datatype, Vec<usize>) {
    if depth == 0 {
        let len = rng.usize(1..6);
        return (byte().contiguous(len as i64).unwrap(), (0..len).collect());
    }
    let (mut fields, mut offsets, mut end) = (Vec::new(), Vec::new(), 0);
    for _ in 0..rng.usize(1..4) {
        let (part, inner) = filetype(rng, depth - 1);
        let (start, count, stride) =
            (end + rng.usize(..3), rng.usize(1..6), part.extent() as usize + rng.usize(..4));
        offsets.extend((0..count).flat_map(|copy| inner.iter().map(move |at| start + copy * stride + at)));
        fields.push((start as i64, part.hvector(count as i64, 1, stride as i64).unwrap()));
        end = start + count * stride;
    }
    let whole = Datatype::structure(fields.iter().map(|(start, field)| (1, *start, field))).unwrap();
    (whole.resized(0, end as i64).unwrap(), offsets)
}

/// A view, and the offsets of some copies of its filetype.
pub fn view(rng: &mut Rng) -> (View, Vec<usize>) {
    let (depth, displacement) = (rng.usize(..3), rng.usize(..40));
    let (filetype, offsets) = filetype(rng, depth);
    let extent = filetype.extent() as usize;
    let copies = (0..600usize.div_ceil(extent))
        .flat_map(|copy| offsets.iter().map(move |at| displacement + copy * extent + at));
    (View::new(displacement, byte(), Arc::new(filetype), true).unwrap(), copies.collect())
}

/// Some of `0..len`.
pub fn range(rng: &mut Rng, len: usize) -> std::ops::Range<usize> {
    let start = rng.usize(..=len / 2);
    start..rng.usize(start..=len)
}
