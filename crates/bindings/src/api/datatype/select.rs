//! Finding a predefined datatype by its properties.

use std::sync::Arc;

use candor_datatype::Predefined::{self, *};

use crate::api::prelude::*;
use crate::objects::{DerivedType, Recipe};

/// Fortran's kinds of real number: decimal precision, decimal range, and the real and complex types.
const REALS: [(c_int, c_int, Predefined, Predefined); 4] = [
    (6, 37, Real4, Complex8),
    (15, 307, Real8, Complex16),
    (18, 4931, LongDouble, CLongDoubleComplex),
    (33, 4931, Real16, Complex32),
];
/// Fortran's kinds of integer, with their decimal range.
const INTEGERS: [(c_int, Predefined); 5] =
    [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];

/// The one handle for `combiner` with `arguments`, which mean `element`.
unsafe fn parameterized<A: Abi>(
    combiner: c_int,
    arguments: &[c_int],
    element: Predefined,
    newtype: *mut A::Datatype,
) -> Result<()> {
    let datatypes = &mut runtime::enter()?.datatypes;
    let identity = [combiner, arguments[0], arguments[arguments.len() - 1]];
    if !datatypes.parameterized.contains_key(&identity) {
        let datatype = candor_datatype::Datatype::predefined(element).clone();
        let recipe = Arc::new(Recipe::new(combiner).with(arguments));
        let key = datatypes.insert(DerivedType::new(datatype, recipe, true))?;
        datatypes.parameterized.insert(identity, key);
    }
    arg::write("newtype", newtype, Handle::object(datatypes.parameterized[&identity]))
}

/// The smallest real and complex types with precision `p` and range `r`.
fn real_kind<A: Abi>(p: c_int, r: c_int) -> Result<(Predefined, Predefined)> {
    ensure!(p != A::UNDEFINED || r != A::UNDEFINED, Arg, "p and r are both MPI_UNDEFINED");
    match REALS.into_iter().find(|&(precision, range, ..)| p <= precision && r <= range) {
        Some((.., real, complex)) => Ok((real, complex)),
        None => bail!(Arg, "p is {p} and r is {r}, but no real type has that precision and range"),
    }
}

/// `MPI_Type_create_f90_real`.
pub unsafe fn type_create_f90_real<A: Abi>(p: c_int, r: c_int, newtype: *mut A::Datatype) -> Result<()> {
    parameterized::<A>(A::COMBINER_F90_REAL, &[p, r], real_kind::<A>(p, r)?.0, newtype)
}

/// `MPI_Type_create_f90_complex`.
pub unsafe fn type_create_f90_complex<A: Abi>(p: c_int, r: c_int, newtype: *mut A::Datatype) -> Result<()> {
    parameterized::<A>(A::COMBINER_F90_COMPLEX, &[p, r], real_kind::<A>(p, r)?.1, newtype)
}

/// `MPI_Type_create_f90_integer`.
pub unsafe fn type_create_f90_integer<A: Abi>(r: c_int, newtype: *mut A::Datatype) -> Result<()> {
    let Some((_, element)) = INTEGERS.into_iter().find(|&(range, _)| r <= range) else {
        bail!(Arg, "r is {r}, but no integer type has that range");
    };
    parameterized::<A>(A::COMBINER_F90_INTEGER, &[r], element, newtype)
}

/// `MPI_Type_match_size`.
pub unsafe fn type_match_size<A: Abi>(
    typeclass: c_int,
    size: c_int,
    datatype: *mut A::Datatype,
) -> Result<()> {
    let candidates: &[Predefined] = match typeclass {
        _ if typeclass == A::TYPECLASS_INTEGER => &INTEGERS.map(|(_, integer)| integer),
        _ if typeclass == A::TYPECLASS_REAL => &[Real2, Real4, Real8, Real16],
        _ if typeclass == A::TYPECLASS_COMPLEX => &[Complex4, Complex8, Complex16, Complex32],
        _ => bail!(Arg, "typeclass is {typeclass}, which is no MPI_TYPECLASS_ constant"),
    };
    let Some(&found) = candidates.iter().find(|candidate| candidate.size() as c_int == size) else {
        bail!(Arg, "size is {size}, but no type of that class has so many bytes");
    };
    arg::write("datatype", datatype, Handle::predefined(found))
}

/// `MPI_Type_get_value_index`. The answer is null for a pair that `MPI_MINLOC` and `MPI_MAXLOC` do not take.
pub unsafe fn type_get_value_index<A: Abi>(
    value_type: A::Datatype,
    index_type: A::Datatype,
    pair_type: *mut A::Datatype,
) -> Result<()> {
    let mpi = runtime::enter()?;
    mpi.datatype::<A>("value_type", value_type)?;
    mpi.datatype::<A>("index_type", index_type)?;
    let is_wanted = |pair: &Predefined| {
        pair.parts().is_some_and(|parts| parts.map(A::Datatype::predefined) == [value_type, index_type])
    };
    let pair = Predefined::ALL.into_iter().find(is_wanted);
    arg::write("pair_type", pair_type, pair.map_or(Handle::NULL, Handle::predefined))
}
