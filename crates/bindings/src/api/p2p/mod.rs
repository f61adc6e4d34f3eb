//! Point-to-point calls.

pub mod buffer;
pub mod probe;
pub mod receive;
pub mod send;

use candor_engine::{ANY, Comm, NOBODY, Pattern, Rank};

use super::prelude::*;

/// The argument `name` as a rank of the remote group, or `MPI_PROC_NULL`.
#[inline(always)]
fn rank<A: Abi>(name: &str, rank: c_int, comm: &Comm) -> Result<Rank> {
    let size = comm.remote().size();
    match rank {
        _ if rank.cast_unsigned() < size => Ok(rank as Rank),
        _ if rank == A::PROC_NULL => Ok(NOBODY),
        _ => Err(no_such_rank(Class::Rank, name, rank, size)),
    }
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

/// What a receive or a probe asks for.
#[inline(always)]
fn pattern<A: Abi>(source: c_int, (tag_name, wanted): (&str, c_int), comm: &Comm) -> Result<Pattern> {
    Ok(Pattern {
        source: if source == A::ANY_SOURCE { ANY } else { rank::<A>("source", source, comm)? },
        tag: if wanted == A::ANY_TAG { ANY } else { tag(tag_name, wanted)? },
    })
}
