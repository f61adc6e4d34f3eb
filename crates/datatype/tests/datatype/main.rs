//! Datatypes and kernels against plain references.
#![allow(unsafe_code, reason = "packing and reducing take raw buffers")]

mod arrays;
mod external32;
mod kernels;
mod limits;
mod model;
mod nested;

use candor_datatype::{Datatype, Predefined};

fn named(name: Predefined) -> &'static Datatype {
    Datatype::predefined(name)
}

/// The packed stream of `count` elements that lie within `memory` and start at its beginning.
fn packed<T>(datatype: &Datatype, memory: &[T], count: usize) -> Vec<u8> {
    let end = (count as isize - 1) * datatype.extent() + datatype.true_lb() + datatype.true_extent();
    assert!(datatype.true_lb() >= 0 && datatype.extent() >= 0 && end as usize <= size_of_val(memory));
    let mut out = vec![0; count * datatype.size()];
    // SAFETY: the bounds were just checked.
    unsafe { datatype.pack(memory.as_ptr().cast(), 0, &mut out) };
    out
}
