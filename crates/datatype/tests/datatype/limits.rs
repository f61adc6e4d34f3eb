//! Huge types, absolute addresses and bad arguments.

use std::{ptr, thread};

use candor_datatype::Predefined::{Byte, Char, Double, Int, Short};
use candor_datatype::{Datatype, DistributedDimension, Distribution, Error, Order, SubarrayDimension};

use crate::{named, packed};

#[test]
fn deep_nesting_needs_no_deep_stack() {
    const DEPTH: usize = 30_000;
    let nest = || {
        // Each level adds a byte after a gap, and alternates types so that nothing can be merged.
        let mut datatype = named(Byte).clone();
        for level in 1..=DEPTH {
            let leaf = named([Byte, Char][level % 2]);
            datatype = Datatype::structure([(1, 0, &datatype), (1, 2 * level as i64, leaf)]).unwrap();
        }
        let memory: Vec<u8> = (0..=2 * DEPTH).map(|at| (at % 251) as u8).collect();
        assert!(packed(&datatype, &memory, 1).iter().eq(memory.iter().step_by(2)));
        assert_eq!(datatype.elements_in(1), Some(1));
        assert_eq!(datatype.external32_size(), DEPTH + 1);
    };
    thread::Builder::new().stack_size(128 << 10).spawn(nest).unwrap().join().unwrap();
}

#[test]
fn a_million_irregular_blocks_are_handled() {
    let blocks = (0..1_000_000).map(|n| (1 + n % 2, 3 * n));
    let memory: Vec<u8> = (0..3_000_000).map(|at| (at % 251) as u8).collect();
    let expected = blocks.clone().flat_map(|(length, at)| &memory[at as usize..][..length as usize]);
    assert!(packed(&named(Byte).indexed(blocks).unwrap(), &memory, 1).iter().eq(expected));
}

#[test]
fn any_part_of_a_trillion_blocks_is_reached_at_once() {
    const BLOCKS: usize = 1 << 40;
    let datatype = named(Short).vector(BLOCKS as i64, 1, 2).unwrap();
    let (tail, mut out) = ([1u8, 2, 3, 4, 5, 6], [0; 3]);
    // SAFETY: the base puts the last two blocks, and no others are read, within `tail`.
    unsafe { datatype.pack(tail.as_ptr().wrapping_sub(4 * (BLOCKS - 2)), 2 * BLOCKS - 3, &mut out) };
    assert_eq!(out, [2, 5, 6]);
    assert_eq!(datatype.elements_in(datatype.size()), Some(BLOCKS));
    assert_eq!(datatype.bytes_of_elements(usize::MAX), None);
}

#[test]
fn absolute_addresses_work_from_a_null_base() {
    let (near, far, mut out) = (7u8, Box::new(9u8), [0; 2]);
    let addresses = [&near, &*far].map(|byte| ptr::from_ref(byte).expose_provenance() as i64);
    // SAFETY: the type maps to the two live bytes.
    unsafe { named(Byte).hindexed_block(1, addresses).unwrap().pack(ptr::null(), 0, &mut out) };
    assert_eq!(out, [7, 9]);
}

#[test]
fn bad_arguments_are_named() {
    let int = named(Int);
    let subarray =
        |size, subsize, start| int.subarray(&[SubarrayDimension { size, subsize, start }], Order::C);
    let darray = |size, rank, distribution, psize| {
        int.darray(size, rank, &[DistributedDimension { gsize: 10, distribution, psize }], Order::C)
    };
    for (result, message) in [
        (int.contiguous(-1), "count is -1, but must not be negative"),
        (int.vector(0, -2, 1), "blocklength is -2, but must not be negative"),
        (int.indexed([(1, 0), (-3, 0)]), "array_of_blocklengths[1] is -3, but must not be negative"),
        (int.indexed_block(-4, []), "blocklength is -4, but must not be negative"),
        (int.subarray(&[], Order::C), "ndims is 0, but must be at least 1"),
        (subarray(4, 5, 0), "array_of_subsizes[0] is 5, but must be between 0 and 4"),
        (subarray(4, 4, 1), "array_of_starts[0] is 1, but must be 0"),
        (darray(2, 2, Distribution::Block(None), 2), "rank is 2, but must be between 0 and 1"),
        (darray(2, 0, Distribution::Block(Some(4)), 2), "array_of_dargs[0] is 4, but must be at least 5"),
        (darray(2, 0, Distribution::None, 2), "array_of_psizes[0] is 2, but must be 1"),
        (
            darray(3, 0, Distribution::Cyclic(None), 2),
            "size is 3, but must be the product of array_of_psizes",
        ),
    ] {
        assert_eq!(result.unwrap_err().to_string(), message);
    }
}

#[test]
fn overflow_is_an_error() {
    let (double, half) = (named(Double), i64::MAX / 2);
    let huge = named(Byte).contiguous(i64::MAX).unwrap();
    for (result, name) in [
        (double.contiguous(half), "count"),
        (double.vector(2, 1, half), "stride"),
        (double.hvector(4, 1, half), "count"),
        (double.hvector(half, 1, 0), "count"),
        (double.indexed([(1, half)]), "array_of_displacements"),
        (double.hindexed([(1, -half - 9), (1, half)]), "array_of_displacements"),
        (huge.hindexed([(1, 0), (1, 0)]), "array_of_displacements"),
        (double.resized(1, i64::MAX), "extent"),
        (
            double.subarray(&[SubarrayDimension { size: half, subsize: 1, start: 0 }], Order::C),
            "array_of_sizes",
        ),
    ] {
        assert!(
            matches!(result, Err(Error::Overflow(argument)) if argument.name == name),
            "{name}: {result:?}"
        );
    }
}
