//! A datatype as it lies in a file whose representation is not the native one.
//!
//! The standard defines that as what the same constructors make of predefined types that have their sizes in the file.

use std::iter::zip;
use std::slice::Iter;
use std::sync::Arc;

use candor_datatype::{Datatype, DistributedDimension, Predefined, SubarrayDimension};

use super::representation::Representation;
use crate::api::datatype::construct::{distribution, storage_order};
use crate::api::prelude::*;
use crate::objects::{Component, Recipe};

/// Rebuilding recurses, on a stack that the program chose.
const DEEPEST: usize = 100;

/// The type with the sizes and extents that `component` has in a file.
pub(super) fn in_file<A: Abi>(
    component: &Component,
    representation: &Representation,
) -> Result<Arc<Datatype>> {
    rebuild::<A>(component, representation, 0)
}

fn rebuild<A: Abi>(
    component: &Component,
    representation: &Representation,
    depth: usize,
) -> Result<Arc<Datatype>> {
    let native = match component {
        Component::Derived(datatype, _) => datatype.clone(),
        Component::Predefined(handle) => {
            runtime::enter()?.datatype::<A>("datatype", Handle::encode(*handle))?.clone()
        }
    };
    match component {
        _ if representation.is_native() => Ok(native),
        Component::Predefined(_) => {
            // The markers have no data, and mean the same everywhere.
            let Some(name) = native.uniform() else { return Ok(native) };
            Ok(Arc::new(
                Datatype::predefined(Predefined::Byte)
                    .contiguous(representation.size_of::<A>(name)? as i64)?,
            ))
        }
        Component::Derived(_, recipe) => {
            ensure!(depth < DEEPEST, Type, "a datatype that is converted can nest at most {DEEPEST} deep");
            let parts = recipe.components.iter().map(|part| rebuild::<A>(part, representation, depth + 1));
            construct::<A>(recipe, &parts.collect::<Result<Vec<_>>>()?).map(Arc::new)
        }
    }
}

/// A constructor's arguments, in the order that it takes them.
struct Arguments<'a> {
    integers: Iter<'a, c_int>,
    addresses: Iter<'a, Aint>,
    /// In a `_c` form, these stand for all counts and addresses.
    large_counts: Option<Iter<'a, i64>>,
}

impl Arguments<'_> {
    fn integers(&mut self, len: i64) -> Vec<c_int> {
        self.integers.by_ref().take(len as usize).copied().collect()
    }

    fn counts(&mut self, len: i64) -> Vec<i64> {
        match &mut self.large_counts {
            Some(large) => large.take(len as usize).copied().collect(),
            None => self.integers(len).into_iter().map(i64::from).collect(),
        }
    }

    fn addresses(&mut self, len: i64) -> Vec<i64> {
        match self.large_counts {
            Some(_) => self.counts(len),
            None => self.addresses.by_ref().take(len as usize).map(|&address| address as i64).collect(),
        }
    }

    fn integer(&mut self) -> c_int {
        self.integers(1)[0]
    }

    fn count(&mut self) -> i64 {
        self.counts(1)[0]
    }

    fn address(&mut self) -> i64 {
        self.addresses(1)[0]
    }
}

/// What `recipe` makes of `parts`, in place of its own components.
fn construct<A: Abi>(recipe: &Recipe, parts: &[Arc<Datatype>]) -> Result<Datatype> {
    let large_counts = (!recipe.large_counts.is_empty()).then(|| recipe.large_counts.iter());
    let mut next =
        Arguments { integers: recipe.integers.iter(), addresses: recipe.addresses.iter(), large_counts };
    let is = |combiner| recipe.combiner == combiner;
    let made = if is(A::COMBINER_DUP) {
        Ok((*parts[0]).clone())
    } else if is(A::COMBINER_RESIZED) {
        parts[0].resized(next.address(), next.address())
    } else if is(A::COMBINER_SUBARRAY) {
        let ndims = next.integer().into();
        let dimensions = zip(next.counts(ndims), zip(next.counts(ndims), next.counts(ndims)));
        let dimensions =
            dimensions.map(|(size, (subsize, start))| SubarrayDimension { size, subsize, start });
        parts[0].subarray(&dimensions.collect::<Vec<_>>(), storage_order::<A>(next.integer())?)
    } else if is(A::COMBINER_DARRAY) {
        let [size, rank, ndims] = [(); 3].map(|()| next.integer().into());
        let (gsizes, [distribs, dargs, psizes]) =
            (next.counts(ndims), [(); 3].map(|()| next.integers(ndims)));
        let dimension = |index: usize| {
            let distribution = distribution::<A>(index, distribs[index], dargs[index])?;
            Ok(DistributedDimension { gsize: gsizes[index], distribution, psize: psizes[index].into() })
        };
        let dimensions = (0..gsizes.len()).map(dimension).collect::<Result<Vec<_>>>()?;
        parts[0].darray(size, rank, &dimensions, storage_order::<A>(next.integer())?)
    } else {
        let count = next.count();
        match () {
            () if is(A::COMBINER_CONTIGUOUS) => parts[0].contiguous(count),
            () if is(A::COMBINER_VECTOR) => parts[0].vector(count, next.count(), next.count()),
            () if is(A::COMBINER_HVECTOR) => parts[0].hvector(count, next.count(), next.address()),
            () if is(A::COMBINER_INDEXED) => parts[0].indexed(zip(next.counts(count), next.counts(count))),
            () if is(A::COMBINER_HINDEXED) => {
                parts[0].hindexed(zip(next.counts(count), next.addresses(count)))
            }
            () if is(A::COMBINER_INDEXED_BLOCK) => parts[0].indexed_block(next.count(), next.counts(count)),
            () if is(A::COMBINER_HINDEXED_BLOCK) => {
                parts[0].hindexed_block(next.count(), next.addresses(count))
            }
            () => {
                assert!(is(A::COMBINER_STRUCT), "every other combiner makes a predefined type");
                let blocks = zip(next.counts(count), next.addresses(count));
                Datatype::structure(zip(blocks, parts).map(|((length, at), part)| (length, at, &**part)))
            }
        }
    };
    Ok(made?)
}
