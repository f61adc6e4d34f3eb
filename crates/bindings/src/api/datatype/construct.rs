//! The constructors of derived datatypes.

use std::iter::zip;
use std::sync::Arc;

use candor_datatype::{Datatype, DistributedDimension, Distribution, Order, SubarrayDimension};
use smallvec::SmallVec;

use crate::Attributes;
use crate::api::prelude::*;
use crate::objects::{DerivedType, Parameter, Recipe};

type Refusal = candor_datatype::Error;

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Negative(argument) | Refusal::Overflow(argument) if argument.name == "count" => {
                Self::new(Class::Count, refusal)
            }
            _ => Self::new(Class::Arg, refusal),
        }
    }
}

fn wide(number: impl Count) -> i64 {
    number.wide() as i64
}

fn widened(numbers: &[impl Count]) -> impl Iterator<Item = i64> + Clone {
    numbers.iter().copied().map(wide)
}

/// Gives the program a handle to `datatype`, which `recipe` made of the valid `components`.
#[inline(always)]
fn register<A: Abi>(
    state: &mut State,
    datatype: Datatype,
    mut recipe: Recipe,
    components: &[A::Datatype],
) -> Result<A::Datatype> {
    let datatypes = &mut state.datatypes;
    components.iter().for_each(|handle| recipe.components.push(datatypes.component(handle.decode())));
    datatypes.insert(DerivedType::new(Arc::new(datatype), Arc::new(recipe), false)).map(Handle::object)
}

/// Makes `newtype` of `oldtype` alone.
#[inline(always)]
unsafe fn derive<A: Abi>(
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
    recipe: Recipe,
    build: impl FnOnce(&Datatype) -> std::result::Result<Datatype, Refusal>,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let datatype = build(mpi.datatype::<A>("oldtype", oldtype)?)?;
    arg::out("newtype", newtype)?.set(register::<A>(&mut mpi, datatype, recipe, &[oldtype])?);
    Ok(())
}

/// The arguments of a constructor that lists its blocks.
struct Blocks<'a, C, D> {
    count: C,
    lengths: &'a [C],
    displacements: &'a [D],
}

unsafe fn displacements<'a, D>(count: impl Count, array: *const D) -> Result<&'a [D]> {
    arg::slice("array_of_displacements", array, count.count("count")?)
}

impl<C: Parameter, D: Parameter> Blocks<'_, C, D> {
    unsafe fn read(count: C, lengths: *const C, places: *const D) -> Result<Self> {
        let lengths = arg::slice("array_of_blocklengths", lengths, count.count("count")?)?;
        Ok(Self { count, lengths, displacements: displacements(count, places)? })
    }

    fn recipe(&self, combiner: c_int) -> Recipe {
        Recipe::new(combiner).with(&[self.count]).with(self.lengths).with(self.displacements)
    }

    fn iter(&self) -> impl Iterator<Item = (i64, i64)> + Clone {
        zip(widened(self.lengths), widened(self.displacements))
    }
}

/// `MPI_Type_dup`.
pub unsafe fn type_dup<A: Abi>(oldtype: A::Datatype, newtype: *mut A::Datatype) -> Result<()> {
    derive::<A>(oldtype, newtype, Recipe::new(A::COMBINER_DUP), |old| Ok(old.clone()))?;
    let duplicate = arg::read("newtype", newtype)?;
    let mut mpi = runtime::enter()?;
    if mpi.datatypes.derived(oldtype.decode()).is_none_or(|old| old.committed) {
        mpi.datatypes.commit(duplicate.decode());
    }
    drop(mpi);
    Attributes::<A, _>::of(oldtype)
        .copy_to(duplicate)
        .or_else(|error| super::type_free::<A>(newtype).and(Err(error)))
}

/// `MPI_Type_contiguous`.
pub unsafe fn type_contiguous<A: Abi, C: Parameter>(
    count: C,
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let recipe = Recipe::new(A::COMBINER_CONTIGUOUS).with(&[count]);
    derive::<A>(oldtype, newtype, recipe, |old| old.contiguous(wide(count)))
}

/// `MPI_Type_vector`.
pub unsafe fn type_vector<A: Abi, C: Parameter>(
    count: C,
    blocklength: C,
    stride: C,
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let recipe = Recipe::new(A::COMBINER_VECTOR).with(&[count, blocklength, stride]);
    derive::<A>(oldtype, newtype, recipe, |old| old.vector(wide(count), wide(blocklength), wide(stride)))
}

/// `MPI_Type_create_hvector`.
pub unsafe fn type_create_hvector<A: Abi, C: Parameter, D: Parameter>(
    count: C,
    blocklength: C,
    stride: D,
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let recipe = Recipe::new(A::COMBINER_HVECTOR).with(&[count, blocklength]).with(&[stride]);
    derive::<A>(oldtype, newtype, recipe, |old| old.hvector(wide(count), wide(blocklength), wide(stride)))
}

/// `MPI_Type_indexed`.
pub unsafe fn type_indexed<A: Abi, C: Parameter>(
    count: C,
    array_of_blocklengths: *const C,
    array_of_displacements: *const C,
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let blocks = Blocks::read(count, array_of_blocklengths, array_of_displacements)?;
    derive::<A>(oldtype, newtype, blocks.recipe(A::COMBINER_INDEXED), |old| old.indexed(blocks.iter()))
}

/// `MPI_Type_create_hindexed`.
pub unsafe fn type_create_hindexed<A: Abi, C: Parameter, D: Parameter>(
    count: C,
    array_of_blocklengths: *const C,
    array_of_displacements: *const D,
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let blocks = Blocks::read(count, array_of_blocklengths, array_of_displacements)?;
    derive::<A>(oldtype, newtype, blocks.recipe(A::COMBINER_HINDEXED), |old| old.hindexed(blocks.iter()))
}

/// `MPI_Type_create_indexed_block`.
pub unsafe fn type_create_indexed_block<A: Abi, C: Parameter>(
    count: C,
    blocklength: C,
    array_of_displacements: *const C,
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let places = displacements(count, array_of_displacements)?;
    let recipe = Recipe::new(A::COMBINER_INDEXED_BLOCK).with(&[count, blocklength]).with(places);
    derive::<A>(oldtype, newtype, recipe, |old| old.indexed_block(wide(blocklength), widened(places)))
}

/// `MPI_Type_create_hindexed_block`.
pub unsafe fn type_create_hindexed_block<A: Abi, C: Parameter, D: Parameter>(
    count: C,
    blocklength: C,
    array_of_displacements: *const D,
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let places = displacements(count, array_of_displacements)?;
    let recipe = Recipe::new(A::COMBINER_HINDEXED_BLOCK).with(&[count, blocklength]).with(places);
    derive::<A>(oldtype, newtype, recipe, |old| old.hindexed_block(wide(blocklength), widened(places)))
}

/// `MPI_Type_create_struct`.
pub unsafe fn type_create_struct<A: Abi, C: Parameter, D: Parameter>(
    count: C,
    array_of_blocklengths: *const C,
    array_of_displacements: *const D,
    array_of_types: *const A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let blocks = Blocks::read(count, array_of_blocklengths, array_of_displacements)?;
    let types = arg::slice("array_of_types", array_of_types, blocks.lengths.len())?;
    let fields = zip(blocks.iter(), types).enumerate().map(|(index, ((length, displacement), &handle))| {
        let field = mpi
            .datatype::<A>("", handle)
            .map_err(|_| handle.invalid(format_args!("array_of_types[{index}]")))?;
        Ok((length, displacement, &**field))
    });
    let datatype = Datatype::structure(fields.collect::<Result<SmallVec<[_; 8]>>>()?)?;
    let recipe = blocks.recipe(A::COMBINER_STRUCT);
    arg::out("newtype", newtype)?.set(register::<A>(&mut mpi, datatype, recipe, types)?);
    Ok(())
}

/// `MPI_Type_create_resized`.
pub unsafe fn type_create_resized<A: Abi, D: Parameter>(
    oldtype: A::Datatype,
    lb: D,
    extent: D,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let recipe = Recipe::new(A::COMBINER_RESIZED).with(&[lb, extent]);
    derive::<A>(oldtype, newtype, recipe, |old| old.resized(wide(lb), wide(extent)))
}

pub(crate) fn storage_order<A: Abi>(order: c_int) -> Result<Order> {
    match order {
        _ if order == A::ORDER_C => Ok(Order::C),
        _ if order == A::ORDER_FORTRAN => Ok(Order::Fortran),
        _ => bail!(Arg, "order is {order}, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN"),
    }
}

/// `MPI_Type_create_subarray`.
pub unsafe fn type_create_subarray<A: Abi, C: Parameter>(
    ndims: c_int,
    array_of_sizes: *const C,
    array_of_subsizes: *const C,
    array_of_starts: *const C,
    order: c_int,
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let length = ndims.non_negative("ndims", Class::Dims)?;
    let sizes = arg::slice("array_of_sizes", array_of_sizes, length)?;
    let subsizes = arg::slice("array_of_subsizes", array_of_subsizes, length)?;
    let starts = arg::slice("array_of_starts", array_of_starts, length)?;
    let dimensions: SmallVec<[_; 4]> = zip(widened(sizes), zip(widened(subsizes), widened(starts)))
        .map(|(size, (subsize, start))| SubarrayDimension { size, subsize, start })
        .collect();
    let recipe = Recipe::new(A::COMBINER_SUBARRAY)
        .with(&[ndims])
        .with(sizes)
        .with(subsizes)
        .with(starts)
        .with(&[order]);
    let order = storage_order::<A>(order)?;
    derive::<A>(oldtype, newtype, recipe, |old| old.subarray(&dimensions, order))
}

pub(crate) fn distribution<A: Abi>(index: usize, distrib: c_int, darg: c_int) -> Result<Distribution> {
    let block = (darg != A::DISTRIBUTE_DFLT_DARG).then_some(darg.into());
    match distrib {
        _ if distrib == A::DISTRIBUTE_BLOCK => Ok(Distribution::Block(block)),
        _ if distrib == A::DISTRIBUTE_CYCLIC => Ok(Distribution::Cyclic(block)),
        _ if distrib == A::DISTRIBUTE_NONE => Ok(Distribution::None),
        _ => bail!(Arg, "array_of_distribs[{index}] is {distrib}, which is no MPI_DISTRIBUTE_ constant"),
    }
}

/// `MPI_Type_create_darray`.
pub unsafe fn type_create_darray<A: Abi, C: Parameter>(
    size: c_int,
    rank: c_int,
    ndims: c_int,
    array_of_gsizes: *const C,
    array_of_distribs: *const c_int,
    array_of_dargs: *const c_int,
    array_of_psizes: *const c_int,
    order: c_int,
    oldtype: A::Datatype,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let length = ndims.non_negative("ndims", Class::Dims)?;
    let gsizes = arg::slice("array_of_gsizes", array_of_gsizes, length)?;
    let distribs = arg::slice("array_of_distribs", array_of_distribs, length)?;
    let dargs = arg::slice("array_of_dargs", array_of_dargs, length)?;
    let psizes = arg::slice("array_of_psizes", array_of_psizes, length)?;
    let dimension = |index: usize| {
        let distribution = distribution::<A>(index, distribs[index], dargs[index])?;
        Ok(DistributedDimension { gsize: wide(gsizes[index]), distribution, psize: psizes[index].into() })
    };
    let dimensions = (0..length).map(dimension).collect::<Result<Vec<_>>>()?;
    let recipe = Recipe::new(A::COMBINER_DARRAY).with(&[size, rank, ndims]).with(gsizes);
    let recipe = recipe.with(distribs).with(dargs).with(psizes).with(&[order]);
    let order = storage_order::<A>(order)?;
    derive::<A>(oldtype, newtype, recipe, |old| old.darray(size.into(), rank.into(), &dimensions, order))
}
