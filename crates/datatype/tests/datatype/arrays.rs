//! Subarrays and distributed arrays against a test of every index.

use candor_datatype::{Datatype, DistributedDimension, Distribution, Order, Predefined, SubarrayDimension};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::model::{Model, check_data, seeded};
use crate::named;

const ORDERS: &[Order] = &[Order::C, Order::Fortran];

/// An element with and without gaps around it.
fn elements() -> impl Strategy<Value = Datatype> {
    select(vec![named(Predefined::Int).clone(), named(Predefined::Int).resized(-2, 7).unwrap()])
}

/// Checks that `array` holds the elements whose every (dimension, index) is `chosen`, in storage order.
fn check(
    array: &Datatype,
    element: &Datatype,
    sizes: &[i64],
    order: Order,
    chosen: impl Fn(usize, i64) -> bool,
) {
    let (total, extent) = (sizes.iter().product::<i64>(), element.extent() as i64);
    let index = |cell: i64, dimension: usize| {
        let faster = if order == Order::C { &sizes[dimension + 1..] } else { &sizes[..dimension] };
        cell / faster.iter().product::<i64>() % sizes[dimension]
    };
    let cells = (0..total).filter(|&cell| (0..sizes.len()).all(|d| chosen(d, index(cell, d))));
    assert_eq!((array.lb(), array.extent() as i64), (0, total * extent));
    assert_eq!(array.uniform(), Some(Predefined::Int));
    check_data(
        array,
        &Model::named(Predefined::Int).copies_at(cells.map(|cell| cell * extent)),
        2,
        total as u64,
    );
}

fn subarray_dimensions() -> impl Strategy<Value = SubarrayDimension> {
    (0..3i64, 0..5i64, 0..2i64).prop_map(|(start, subsize, after)| SubarrayDimension {
        size: start + subsize + after,
        subsize,
        start,
    })
}

fn distributed_dimensions() -> impl Strategy<Value = DistributedDimension> {
    (1..12i64, 1..4i64, 0..3, option::of(1..4i64)).prop_map(|(gsize, psize, kind, darg)| {
        let (distribution, psize) = match kind {
            0 => (Distribution::None, 1),
            1 => (Distribution::Cyclic(darg), psize),
            _ => (Distribution::Block(darg.map(|spare| (gsize - 1) / psize + spare)), psize),
        };
        DistributedDimension { gsize, distribution, psize }
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_subarray_is_a_box(dimensions in vec(subarray_dimensions(), 1..5), element in elements(), order in select(ORDERS)) {
        let sizes: Vec<_> = dimensions.iter().map(|dimension| dimension.size).collect();
        check(&element.subarray(&dimensions, order).unwrap(), &element, &sizes, order, |d, index| {
            (0..dimensions[d].subsize).contains(&(index - dimensions[d].start))
        });
    }

    #[test]
    fn a_darray_is_what_its_rank_owns(dimensions in vec(distributed_dimensions(), 1..4), element in elements(), order in select(ORDERS)) {
        let sizes: Vec<_> = dimensions.iter().map(|dimension| dimension.gsize).collect();
        let processes = |from: usize| dimensions[from..].iter().map(|dimension| dimension.psize).product::<i64>();
        for rank in 0..processes(0) {
            let array = element.darray(processes(0), rank, &dimensions, order).unwrap();
            check(&array, &element, &sizes, order, |d, index| {
                let DistributedDimension { gsize, distribution, psize } = dimensions[d];
                let owner = match distribution {
                    Distribution::None => 0,
                    Distribution::Block(darg) => index / darg.unwrap_or((gsize + psize - 1) / psize),
                    Distribution::Cyclic(darg) => index / darg.unwrap_or(1) % psize,
                };
                owner == rank / processes(d + 1) % psize
            });
        }
    }
}
