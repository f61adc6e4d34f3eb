//! The hardware that a process runs on, and splitting a communicator by it.

use candor_affinity::{Level, Machine};
use candor_datatype::Buffer;
use candor_engine::{Blocks, Collective, Group};
use candor_transport::{Peer, Transport};

use super::create::{comm_free, comm_split};
use super::enter;
use super::link::run;
use crate::Info;
use crate::api::info::write_info;
use crate::api::prelude::*;
use crate::api::session::sets::find_set;

const TYPE_KEY: &str = "mpi_hw_resource_type";
const PREFIX: &str = "hwloc://";

/// The kinds of resource, largest first: hwloc's name for each, and another that MPICH takes.
const RESOURCES: [(&str, &str, Level); 8] = [
    ("Machine", "mpi_shared_memory", Level::Machine),
    ("Package", "socket", Level::Socket),
    ("NUMANode", "numa", Level::Numa),
    ("L3Cache", "l3ucache", Level::Cache(3)),
    ("L2Cache", "l2ucache", Level::Cache(2)),
    ("L1Cache", "l1dcache", Level::Cache(1)),
    ("Core", "core", Level::Core),
    ("PU", "hwthread", Level::Thread),
];

/// The colour of the one resource of a kind that this process is confined to, among those of its host.
fn color<A: Abi>(level: Level) -> c_int {
    if level == Level::Machine { 0 } else { c_int::or_undefined::<A>(Machine::own().enclosing(level)) }
}

/// `MPI_Get_hw_resource_info`.
pub unsafe fn get_hw_resource_info<A: Abi>(hw_info: *mut A::Info) -> Result<()> {
    let mut info = Info::default();
    for (name, _, level) in RESOURCES {
        info.set(format!("{PREFIX}{name}"), (color::<A>(level) != A::UNDEFINED).to_string());
    }
    write_info::<A>("hw_info", hw_info, info)
}

/// All the processes of `comm`, of both groups if it has two.
fn members<A: Abi>(comm: A::Comm) -> Result<(candor_engine::Key, Group)> {
    let (mpi, key) = enter::<A>("comm", comm)?;
    let whole = mpi.engine.both_groups(key).unwrap_or(key);
    Ok((whole, mpi.engine.comm(whole).expect("it is usable").local().clone()))
}

/// A colour for the members that `is_with_me` picks: the rank of the first.
fn first_of(members: &Group, is_with_me: impl Fn(Peer) -> bool) -> c_int {
    members.peers().position(is_with_me).expect("this process is one") as c_int
}

/// Splits a communicator of one host by the `color` that is found for it, and frees it.
unsafe fn refine<A: Abi>(newcomm: *mut A::Comm, color: impl FnOnce(A::Comm) -> Result<c_int>) -> Result<()> {
    let mut host = arg::read("newcomm", newcomm)?;
    if host == Handle::NULL {
        return Ok(());
    }
    comm_split::<A>(host, color(host)?, 0, newcomm)?;
    comm_free::<A>(&mut host)
}

/// The largest kind of resource that the members of `comm`, which are on one host, do not all share.
fn first_dividing<A: Abi>(comm: A::Comm) -> Result<Option<(&'static str, Level)>> {
    let (whole, group) = members::<A>(comm)?;
    let own = RESOURCES.map(|(.., level)| color::<A>(level).to_le_bytes());
    let len = size_of_val(&own);
    let buffer = Buffer::scratch(group.size() as usize * len);
    let receive = Blocks::Even { buffer: buffer.clone(), len };
    run::<A>(whole, Collective::Allgather { send: Buffer::holding(own.as_flattened()), receive })?;
    let all = buffer.to_vec();
    let differs = |&kind: &usize| all.chunks(len).any(|other| other.as_chunks().0[kind] != own[kind]);
    Ok((0..RESOURCES.len()).find(differs).map(|kind| (RESOURCES[kind].0, RESOURCES[kind].2)))
}

/// `MPI_Comm_split_type`. Every rank first splits by host, whatever it asks for, so that they may differ.
pub unsafe fn comm_split_type<A: Abi>(
    comm: A::Comm,
    split_type: c_int,
    key: c_int,
    info: A::Info,
    newcomm: *mut A::Comm,
) -> Result<()> {
    let (hints, (_, group)) = (Info::from_handle::<A>(info)?, members::<A>(comm)?);
    let (mpi, parent) = enter::<A>("comm", comm)?;
    let host = |peer| mpi.engine.transport().host(peer);
    let own_host = host(group.peer(mpi.own_rank_in(&group).expect("this process is a member")));
    let by_host = first_of(&group, |peer| host(peer) == own_host);
    let is_spread = group.peers().any(|peer| host(peer) != own_host);
    let set = hints.get("mpi_pset_name").and_then(|name| find_set(&mpi, name));
    let by_set = set
        .filter(|_| mpi.comms[parent].session.is_some())
        .map(|set| first_of(&group, |peer| set.contains(peer)));
    drop(mpi);
    let split = |color| comm_split::<A>(comm, color, key, newcomm);

    if split_type == A::COMM_TYPE_SHARED {
        split(by_host)
    } else if let Some(by_set) = by_set.filter(|_| split_type == A::COMM_TYPE_RESOURCE_GUIDED) {
        split(by_set)
    } else if [A::COMM_TYPE_HW_GUIDED, A::COMM_TYPE_RESOURCE_GUIDED].contains(&split_type) {
        let asked = hints.parse::<String>(TYPE_KEY).unwrap_or_default();
        let is_asked = |name: &str| name.eq_ignore_ascii_case(asked.trim_start_matches(PREFIX));
        let Some(&(.., level)) = RESOURCES.iter().find(|(name, other, _)| is_asked(name) || is_asked(other))
        else {
            return split(A::UNDEFINED);
        };
        split(by_host)?;
        refine::<A>(newcomm, |_| Ok(color::<A>(level)))
    } else if split_type == A::COMM_TYPE_HW_UNGUIDED {
        split(by_host)?;
        let mut chosen = Some((RESOURCES[0].0, Level::Machine));
        if !is_spread {
            refine::<A>(newcomm, |host| {
                chosen = first_dividing::<A>(host)?;
                Ok(chosen.map_or(A::UNDEFINED, |(_, level)| color::<A>(level)))
            })?;
        }
        match chosen.filter(|_| info != Handle::NULL && *newcomm != Handle::NULL) {
            Some((name, _)) => Info::with::<A, _>(info, |info| info.set(TYPE_KEY, format!("{PREFIX}{name}"))),
            None => Ok(()),
        }
    } else {
        let is_known = [A::UNDEFINED, A::MPIX_COMM_TYPE_NEIGHBORHOOD].contains(&split_type);
        ensure!(is_known, Arg, "split_type is {split_type}, which is no way to split");
        split(A::UNDEFINED)
    }
}
