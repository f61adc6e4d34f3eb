//! Random nests of constructors against their flattened type maps.

use std::sync::Arc;

use candor_datatype::Predefined::{self, *};
use candor_datatype::{Datatype, Placement};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::model::{Memory, Model, check_data, seeded};
use crate::named;

#[derive(Clone, Debug)]
enum Recipe {
    Named(Predefined),
    Derived(Constructor, Box<Recipe>),
    Struct(Vec<(i64, i64, Recipe)>),
}

#[derive(Clone, Debug)]
enum Constructor {
    Contiguous(i64),
    Vector(i64, i64, i64),
    Hvector(i64, i64, i64),
    Indexed(Vec<(i64, i64)>),
    Hindexed(Vec<(i64, i64)>),
    IndexedBlock(i64, Vec<i64>),
    HindexedBlock(i64, Vec<i64>),
    Resized(i64, i64),
}

fn recipes() -> impl Strategy<Value = Recipe> {
    use Constructor::*;
    let length = || prop_oneof![1 => Just(0), 8 => Just(1), 6 => 2..4i64];
    let count = move || prop_oneof![4 => length(), 1 => 4..14i64];
    let steps = || -3..8i64;
    // Multiples of four often make blocks touch, which is what normalising acts on.
    let bytes = || prop_oneof![-40..90i64, (-2..7i64).prop_map(|n| 4 * n)];
    let names =
        select(&[Char, Short, Int, Double, CDoubleComplex, ShortInt, TwoInt, Int, Double, Lb, Ub][..]);
    names.prop_map(Recipe::Named).prop_recursive(4, 16, 2, move |old| {
        let constructor = prop_oneof![
            count().prop_map(Contiguous),
            (count(), length(), steps()).prop_map(|(count, length, stride)| Vector(count, length, stride)),
            (count(), length(), bytes()).prop_map(|(count, length, stride)| Hvector(count, length, stride)),
            vec((length(), steps()), 0..6).prop_map(Indexed),
            vec((length(), bytes()), 0..6).prop_map(Hindexed),
            (length(), vec(steps(), 0..12)).prop_map(|(length, at)| IndexedBlock(length, at)),
            (length(), vec(bytes(), 0..6)).prop_map(|(length, at)| HindexedBlock(length, at)),
            (bytes(), bytes()).prop_map(|(lb, extent)| Resized(lb, extent)),
        ];
        prop_oneof![
            2 => (constructor, old.clone()).prop_map(|(how, old)| Recipe::Derived(how, Box::new(old))),
            1 => vec((length(), bytes(), old), 0..5).prop_map(Recipe::Struct),
        ]
    })
}

/// A datatype and what it should be.
struct Built {
    datatype: Datatype,
    model: Model,
    /// Where the padding of each struct within ends.
    padded_ends: Vec<i64>,
}

impl Built {
    fn new(recipe: &Recipe) -> Self {
        match recipe {
            Recipe::Named(name) => Self::of(named(*name).clone(), Model::named(*name)),
            Recipe::Derived(constructor, old) => Self::new(old).derive(constructor),
            Recipe::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(length, at, old)| (*length, *at, Self::new(old))).collect();
                let datatype =
                    Datatype::structure(fields.iter().map(|(length, at, old)| (*length, *at, &old.datatype)));
                let mut new = Self::of(datatype.unwrap(), Model::default());
                fields.iter().for_each(|(length, at, old)| new.add_block(old, *length, *at));
                new.pad();
                new
            }
        }
    }

    fn of(datatype: Datatype, model: Model) -> Self {
        Self { datatype, model, padded_ends: Vec::new() }
    }

    fn derive(&self, constructor: &Constructor) -> Self {
        let (old, extent) = (&self.datatype, self.extent());
        let strided = |count, length, stride| (0..count).map(|n| (length, n * stride)).collect::<Vec<_>>();
        let even = |length, places: &[i64]| places.iter().map(|&at| (length, at)).collect();
        let (datatype, blocks, unit) = match *constructor {
            Constructor::Contiguous(count) => (old.contiguous(count), vec![(count, 0)], 1),
            Constructor::Vector(n, length, by) => (old.vector(n, length, by), strided(n, length, by), extent),
            Constructor::Hvector(n, length, by) => (old.hvector(n, length, by), strided(n, length, by), 1),
            Constructor::Indexed(ref blocks) => (old.indexed(blocks.clone()), blocks.clone(), extent),
            Constructor::Hindexed(ref blocks) => (old.hindexed(blocks.clone()), blocks.clone(), 1),
            Constructor::IndexedBlock(n, ref at) => (old.indexed_block(n, at.clone()), even(n, at), extent),
            Constructor::HindexedBlock(n, ref at) => (old.hindexed_block(n, at.clone()), even(n, at), 1),
            Constructor::Resized(lb, extent) => {
                return Self::of(old.resized(lb, extent).unwrap(), self.model.resized(lb, extent));
            }
        };
        let mut new = Self::of(datatype.unwrap(), Model::default());
        blocks.into_iter().for_each(|(length, at)| new.add_block(self, length, at * unit));
        new
    }

    fn add_block(&mut self, old: &Self, length: i64, at: i64) {
        let extent = old.extent();
        for at in (0..length).map(|n| at + n * extent) {
            self.model.0.extend(old.model.copies_at([at]).0);
            self.padded_ends.extend(old.padded_ends.iter().map(|end| end + at));
        }
    }

    fn pad(&mut self) {
        let alignments = self.model.data().map(|(name, _)| name.size().min(8) as u64);
        if let Some(alignment) = alignments.max()
            && self.markers(Lb).chain(self.markers(Ub)).next().is_none()
        {
            self.padded_ends.push(self.lb() + (self.extent() as u64).next_multiple_of(alignment) as i64);
        }
    }

    fn markers(&self, marker: Predefined) -> impl Iterator<Item = i64> {
        self.model.0.iter().filter(move |entry| entry.0 == marker).map(|entry| entry.1)
    }

    fn lb(&self) -> i64 {
        self.markers(Lb).min().or(self.model.0.iter().map(|entry| entry.1).min()).unwrap_or(0)
    }

    fn extent(&self) -> i64 {
        let ends =
            self.model.0.iter().map(|(name, at)| at + name.size() as i64).chain(self.padded_ends.clone());
        self.markers(Ub).max().or(ends.max()).unwrap_or(0) - self.lb()
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn bounds_and_packing_follow_the_type_map(recipe in recipes(), count in 0..5usize, seed: u64) {
        let built = Built::new(&recipe);
        prop_assert_eq!((built.datatype.lb() as i64, built.datatype.extent() as i64), (built.lb(), built.extent()));
        check_data(&built.datatype, &built.model, count, seed);
    }

    #[test]
    fn a_described_placement_has_the_same_bytes(recipe in recipes(), count in 1..4usize, seed: u64) {
        let built = Built::new(&recipe);
        let model = built.model.copies_at((0..count as i64).map(|n| n * built.extent()));
        let placement = Placement::of(count, &Arc::new(built.datatype)).unwrap();
        let mut addresses = Vec::new();
        placement.all_runs(0, |run| {
            addresses.extend(run.map(|at| at as i64));
            true
        });
        prop_assert_eq!(addresses, model.addresses());
        let description = placement.describe();
        match Placement::described(&description) {
            Some(Placement::Scattered(datatype)) => {
                check_data(&datatype, &model, 1, seed);
                prop_assert!(Placement::described(&description[..description.len() - 8]).is_none());
            }
            _ => prop_assert!(matches!(placement, Placement::Run(_))),
        }
    }

    #[test]
    fn elements_are_counted_along_the_signature(recipe in recipes()) {
        let Built { datatype, model, .. } = Built::new(&recipe);
        let mut bytes = 0;
        for (elements, (name, _)) in model.data().chain(model.data()).enumerate() {
            prop_assert_eq!(datatype.elements_in(bytes), Some(elements));
            prop_assert_eq!(datatype.bytes_of_elements(elements), Some(bytes));
            if name.size() > 1 {
                prop_assert_eq!(datatype.elements_in(bytes + name.size() / 2), None);
            }
            bytes += name.size();
        }
        if let Some(only) = datatype.uniform() {
            let period = Model::named(only).0.into_iter().cycle();
            prop_assert!(model.data().zip(period).all(|(found, expected)| found.0 == expected.0));
        }
    }

    #[test]
    fn external32_reverses_each_number_and_round_trips(recipe in recipes(), count in 0..3usize, seed: u64) {
        let Built { datatype, model, .. } = Built::new(&recipe);
        let all = model.copies_at((0..count as i64).map(|n| n * datatype.extent() as i64));
        let (addresses, mut rng) = (all.addresses(), fastrand::Rng::with_seed(seed));
        let [mut source, mut target] = [(); 2].map(|()| Memory::around(&addresses, &mut rng));
        let mut external = vec![0; count * datatype.external32_size()];
        // SAFETY: both memories cover every address of the stream.
        unsafe {
            datatype.pack_external32(source.base(), count, &mut external);
            datatype.unpack_external32(target.base(), count, &external);
        }
        let mut big_endian = Vec::new();
        for entry in all.data() {
            big_endian.extend(Model(vec![entry]).addresses().chunks(8).flat_map(|number| number.iter().rev()));
        }
        prop_assert_eq!(external, source.gather(&big_endian));
        prop_assert_eq!(target.gather(&addresses), source.gather(&addresses));
    }
}

#[test]
fn every_block_size_is_copied_exactly() {
    for size in 1..300 {
        let block = Model::named(Byte).copies_at(0..size);
        let stride = size + 5;
        let strided = named(Byte).vector(70, size, stride).unwrap();
        check_data(&strided, &block.copies_at((0..70).map(|n| n * stride)), 1, size as u64);

        let places = (0..23).map(|n| n * 7 % 23 * stride);
        let indexed = named(Byte).indexed_block(size, places.clone()).unwrap();
        check_data(&indexed, &block.copies_at(places), 2, size as u64);
    }
}

#[test]
fn long_arrays_of_small_structs_are_copied_exactly() {
    let particle =
        Datatype::structure([(1, 0, named(Char)), (2, 8, named(Double)), (1, 26, named(Short))]).unwrap();
    let model = Model(vec![(Char, 0), (Double, 8), (Double, 16), (Short, 26)]);
    assert_eq!((particle.extent(), particle.uniform()), (32, None));
    (0..20).for_each(|seed| check_data(&particle, &model, 300, seed));
}

#[test]
fn pairs_are_laid_out_as_c_structs() {
    for name in Predefined::ALL {
        let datatype = named(name);
        assert_eq!(datatype.size(), name.size());
        assert_eq!(datatype.dense_offset(2).is_some(), name.is_dense(), "{name:?}");
        assert_eq!(datatype.vector(2, 1, 3).unwrap().uniform(), (name.size() > 0).then_some(name));
    }
    for (name, size, true_extent, extent) in
        [(FloatInt, 8, 8, 8), (DoubleInt, 12, 12, 16), (ShortInt, 6, 8, 8), (LongDoubleInt, 20, 20, 32)]
    {
        assert_eq!(
            (name.size(), named(name).true_extent(), named(name).extent()),
            (size, true_extent, extent)
        );
    }
}
