//! Point-to-point calls.

pub mod buffer;
pub mod partitioned;
pub mod probe;
pub mod receive;
pub mod send;

use candor_engine::{ANY, Comm, NOBODY, Pattern, Rank};

use super::prelude::*;

/// What every send and receive starts with: `buf`, `count`, `datatype`, `dest` or `source`, `tag` and `comm`.
type Arguments<A, C> = (*const c_void, C, <A as Abi>::Datatype, c_int, c_int, <A as Abi>::Comm);

/// `rank` as a rank of the remote group, or `MPI_PROC_NULL`.
#[inline(always)]
fn valid_rank<A: Abi>(rank: c_int, comm: &Comm) -> Option<Rank> {
    if rank.cast_unsigned() < comm.remote().size() {
        Some(rank as Rank)
    } else {
        (rank == A::PROC_NULL).then_some(NOBODY)
    }
}

/// The argument `name` as a [valid rank](valid_rank).
#[inline(always)]
fn rank<A: Abi>(name: &str, rank: c_int, comm: &Comm) -> Result<Rank> {
    valid_rank::<A>(rank, comm).ok_or_else(|| no_such_rank(Class::Rank, name, rank, comm.remote().size()))
}

#[cold]
pub(crate) fn no_such_rank(class: Class, name: &str, rank: c_int, size: u32) -> Error {
    Error::new(class, format_args!("{name} is {rank}, but the communicator's ranks are 0 to {}", size - 1))
}

/// The argument `name` as a tag. `MPI_TAG_UB` is the largest `int`.
#[inline(always)]
pub(crate) fn tag(name: &str, tag: c_int) -> Result<u32> {
    tag.non_negative(name, Class::Tag).map(|tag| tag as u32)
}

/// What a receive or a probe asks for, if that is valid.
#[inline(always)]
fn valid_pattern<A: Abi>(source: c_int, tag: c_int, comm: &Comm) -> Option<Pattern> {
    Some(Pattern {
        source: if source == A::ANY_SOURCE { ANY } else { valid_rank::<A>(source, comm)? },
        tag: if tag == A::ANY_TAG { ANY } else { tag.try_into().ok()? },
    })
}

/// The arguments `source` and `tag_name` as a [valid pattern](valid_pattern).
#[inline(always)]
fn pattern<A: Abi>(source: c_int, (tag_name, wanted): (&str, c_int), comm: &Comm) -> Result<Pattern> {
    valid_pattern::<A>(source, wanted, comm).ok_or_else(|| match tag(tag_name, wanted) {
        Err(error) if wanted != A::ANY_TAG => error,
        _ => no_such_rank(Class::Rank, "source", source, comm.remote().size()),
    })
}
