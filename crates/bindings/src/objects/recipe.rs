//! How a datatype was made, for `MPI_Type_get_contents`.

use std::ffi::c_int;
use std::sync::Arc;

use candor_datatype::{Datatype, Predefined};
use smallvec::SmallVec;

use crate::Count;
use crate::abi::{Aint, Decoded};

/// A constructor and its arguments. The standard's tables list each argument, in order, in the array of its C type.
#[derive(Default)]
pub struct Recipe {
    pub(crate) combiner: c_int,
    pub(crate) integers: SmallVec<[c_int; 12]>,
    pub(crate) addresses: SmallVec<[Aint; 2]>,
    pub(crate) large_counts: Vec<i64>,
    pub(crate) components: SmallVec<[Component; 1]>,
}

/// A datatype that went into another.
pub(crate) enum Component {
    /// One whose handle is never freed.
    Predefined(Decoded<Predefined>),
    /// One whose handle may be gone.
    Derived(Arc<Datatype>, Arc<Recipe>),
}

/// A number that a datatype's constructor takes.
pub trait Parameter: Count {
    /// Adds to the array that holds numbers of this type.
    fn add(recipe: &mut Recipe, arguments: &[Self]);
}

macro_rules! parameters {
    ($($number:ty: $array:ident),*) => {$(
        impl Parameter for $number {
            #[inline(always)]
            fn add(recipe: &mut Recipe, arguments: &[Self]) {
                match *arguments {
                    // These fit in place, where a call to copy them would cost more than all else.
                    [] | [_] | [_, _] | [_, _, _] => arguments.iter().for_each(|&it| recipe.$array.push(it)),
                    _ => recipe.$array.extend_from_slice(arguments),
                }
            }
        }
    )*};
}

parameters!(c_int: integers, Aint: addresses, i64: large_counts);

impl Recipe {
    pub(crate) fn new(combiner: c_int) -> Self {
        let mut recipe = Self::default();
        recipe.combiner = combiner;
        recipe
    }

    /// Adds the next arguments.
    #[inline(always)]
    pub(crate) fn with<P: Parameter>(mut self, arguments: &[P]) -> Self {
        P::add(&mut self, arguments);
        self
    }
}

/// Frees without recursion, since types nest to any depth.
impl Drop for Recipe {
    fn drop(&mut self) {
        while let Some(component) = self.components.pop() {
            if let Component::Derived(_, recipe) = component
                && let Some(mut recipe) = Arc::into_inner(recipe)
            {
                self.components.append(&mut recipe.components);
            }
        }
    }
}
