//! Groups.

use std::collections::HashSet;

use candor_engine::{Group, Key, Rank};

use super::prelude::*;

/// Hands the program the group that `make` makes, with the session that it derives from.
pub(crate) unsafe fn write_group<A: Abi>(
    name: &str,
    pointer: *mut A::Group,
    make: impl FnOnce(&State) -> Result<(Group, Option<Key>)>,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let ((group, session), out) = (make(&mpi)?, arg::out(name, pointer)?);
    out.set(mpi.add_group::<A>(group)?);
    if let (Decoded::Object(key), Some(session)) = (out.get().decode(), session) {
        mpi.group_sessions.insert(key, session);
    }
    Ok(())
}

/// How two groups compare: `same` if they have the same members in the same order.
pub(crate) fn likeness<A: Abi>(first: &Group, second: &Group, same: c_int) -> c_int {
    if first == second {
        same
    } else if first.size() == second.size() && first.is_within(second) {
        A::SIMILAR
    } else {
        A::UNEQUAL
    }
}

/// `MPI_Group_size`.
pub unsafe fn group_size<A: Abi>(group: A::Group, size: *mut c_int) -> Result<()> {
    arg::write("size", size, runtime::enter()?.group::<A>("group", group)?.size() as c_int)
}

/// `MPI_Group_rank`.
pub unsafe fn group_rank<A: Abi>(group: A::Group, rank: *mut c_int) -> Result<()> {
    let mpi = runtime::enter()?;
    arg::write("rank", rank, c_int::or_undefined::<A>(mpi.own_rank_in(mpi.group::<A>("group", group)?)))
}

/// `MPI_Group_compare`.
pub unsafe fn group_compare<A: Abi>(group1: A::Group, group2: A::Group, result: *mut c_int) -> Result<()> {
    let mpi = runtime::enter()?;
    let (first, second) = (mpi.group::<A>("group1", group1)?, mpi.group::<A>("group2", group2)?);
    arg::write("result", result, likeness::<A>(first, second, A::IDENT))
}

/// Element `index` of the argument `name`, as a rank in `group`.
fn member(group: &Group, name: &str, index: usize, rank: c_int) -> Result<Rank> {
    let size = group.size();
    ensure!((rank as Rank) < size, Rank, "{name}[{index}] is {rank}, but the group has {size} members");
    Ok(rank as Rank)
}

/// `MPI_Group_translate_ranks`.
pub unsafe fn group_translate_ranks<A: Abi>(
    group1: A::Group,
    n: c_int,
    ranks1: *const c_int,
    group2: A::Group,
    ranks2: *mut c_int,
) -> Result<()> {
    let mpi = runtime::enter()?;
    let (from, to) = (mpi.group::<A>("group1", group1)?, mpi.group::<A>("group2", group2)?);
    // Copied, since programs translate in place.
    let mut ranks = arg::slice("ranks1", ranks1, n.non_negative("n", Class::Arg)?)?.to_vec();
    for (index, rank) in ranks.iter_mut().enumerate().filter(|(_, rank)| **rank != A::PROC_NULL) {
        *rank = c_int::or_undefined::<A>(to.rank_of(from.peer(member(from, "ranks1", index, *rank)?)));
    }
    arg::slice_mut("ranks2", ranks2, ranks.len())?.copy_from_slice(&ranks);
    Ok(())
}

unsafe fn combine<A: Abi>(
    (group1, group2): (A::Group, A::Group),
    operation: fn(&Group, &Group) -> Group,
    newgroup: *mut A::Group,
) -> Result<()> {
    write_group::<A>("newgroup", newgroup, |state| {
        let group = operation(state.group::<A>("group1", group1)?, state.group::<A>("group2", group2)?);
        Ok((group, state.session_of_group::<A>(group1).or(state.session_of_group::<A>(group2))))
    })
}

/// `MPI_Group_union`.
pub unsafe fn group_union<A: Abi>(group1: A::Group, group2: A::Group, newgroup: *mut A::Group) -> Result<()> {
    combine::<A>((group1, group2), Group::union, newgroup)
}

/// `MPI_Group_intersection`.
pub unsafe fn group_intersection<A: Abi>(
    group1: A::Group,
    group2: A::Group,
    newgroup: *mut A::Group,
) -> Result<()> {
    combine::<A>((group1, group2), Group::intersection, newgroup)
}

/// `MPI_Group_difference`.
pub unsafe fn group_difference<A: Abi>(
    group1: A::Group,
    group2: A::Group,
    newgroup: *mut A::Group,
) -> Result<()> {
    combine::<A>((group1, group2), Group::difference, newgroup)
}

/// The members of `group` that the argument `ranks` lists.
unsafe fn listed(group: &Group, n: c_int, ranks: *const c_int) -> Result<Group> {
    let ranks = arg::slice("ranks", ranks, n.non_negative("n", Class::Arg)?)?;
    let mut seen = HashSet::new();
    for (index, &rank) in ranks.iter().enumerate() {
        let is_new = seen.insert(member(group, "ranks", index, rank)?);
        ensure!(is_new, Rank, "ranks[{index}] is {rank}, which is in the list already");
    }
    Ok(group.select(ranks.iter().map(|&rank| rank as Rank)))
}

/// The members of `group` that the argument `ranges` covers.
unsafe fn covered(group: &Group, n: c_int, ranges: *const [c_int; 3]) -> Result<Group> {
    let (mut ranks, mut seen, size) = (Vec::new(), HashSet::new(), group.size());
    for (index, range) in arg::slice("ranges", ranges, n.non_negative("n", Class::Arg)?)?.iter().enumerate() {
        let [first, last, stride] = range.map(i64::from);
        let given = format_args!("ranges[{index}] is ({first}, {last}, {stride})");
        ensure!(stride != 0, Arg, "{given}, but a stride must not be 0");
        ensure!((last - first) * stride.signum() >= 0, Arg, "{given}, whose stride leads away from its end");
        for rank in (0..=(last - first) / stride).map(|step| first + step * stride) {
            let is_member = (0..size.into()).contains(&rank);
            ensure!(is_member, Arg, "{given}, which covers rank {rank}, but the group has {size} members");
            ensure!(seen.insert(rank), Arg, "{given}, which covers rank {rank} as an earlier range does");
            ranks.push(rank as Rank);
        }
    }
    Ok(group.select(ranks))
}

unsafe fn derive<A: Abi>(
    group: A::Group,
    newgroup: *mut A::Group,
    make: impl FnOnce(&Group) -> Result<Group>,
) -> Result<()> {
    write_group::<A>("newgroup", newgroup, |state| {
        Ok((make(state.group::<A>("group", group)?)?, state.session_of_group::<A>(group)))
    })
}

/// `MPI_Group_incl`.
pub unsafe fn group_incl<A: Abi>(
    group: A::Group,
    n: c_int,
    ranks: *const c_int,
    newgroup: *mut A::Group,
) -> Result<()> {
    derive::<A>(group, newgroup, |group| listed(group, n, ranks))
}

/// `MPI_Group_excl`.
pub unsafe fn group_excl<A: Abi>(
    group: A::Group,
    n: c_int,
    ranks: *const c_int,
    newgroup: *mut A::Group,
) -> Result<()> {
    derive::<A>(group, newgroup, |group| Ok(group.difference(&listed(group, n, ranks)?)))
}

/// `MPI_Group_range_incl`.
pub unsafe fn group_range_incl<A: Abi>(
    group: A::Group,
    n: c_int,
    ranges: *mut [c_int; 3],
    newgroup: *mut A::Group,
) -> Result<()> {
    derive::<A>(group, newgroup, |group| covered(group, n, ranges))
}

/// `MPI_Group_range_excl`.
pub unsafe fn group_range_excl<A: Abi>(
    group: A::Group,
    n: c_int,
    ranges: *mut [c_int; 3],
    newgroup: *mut A::Group,
) -> Result<()> {
    derive::<A>(group, newgroup, |group| Ok(group.difference(&covered(group, n, ranges)?)))
}

/// `MPI_Group_free`. It takes `MPI_GROUP_EMPTY`, since any constructor may have returned that.
pub unsafe fn group_free<A: Abi>(group: *mut A::Group) -> Result<()> {
    let (mut mpi, group) = (runtime::enter()?, arg::out("group", group)?);
    mpi.group::<A>("group", group.get())?;
    if let Decoded::Object(key) = group.replace(Handle::NULL).decode() {
        mpi.groups.remove(key);
        mpi.group_sessions.remove(&key);
    }
    Ok(())
}
