//! Partitioned communication.

use candor_engine::{Key, Partitioning, RequestState};

use crate::Info;
use crate::api::prelude::*;
use crate::api::request::{live, refuse};

unsafe fn prepare<A: Abi>(
    sends: bool,
    partitions: c_int,
    (buf, count, datatype, other, tag, comm): super::Arguments<A, impl Count>,
    info: A::Info,
    request: *mut A::Request,
) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let (key, comm) = mpi.comm::<A>("comm", comm)?;
    let other = super::rank::<A>(if sends { "dest" } else { "source" }, other, comm)?;
    let (tag, partitions) =
        (super::tag("tag", tag)?, partitions.non_negative("partitions", Class::Arg)? as u32);
    let Some(total) = (count.count("count")? as i64).checked_mul(partitions.into()) else {
        bail!(Count, "count is {count}, which is too many for each of {partitions} partitions");
    };
    let data = mpi.buffer::<A>(BufferNames::PLAIN, buf, total, datatype)?;
    Info::from_handle::<A>(info)?;
    let request = arg::out("request", request)?;
    request.set(Handle::object(mpi.engine.partitioned(
        key,
        Partitioning { sends, other, tag, partitions },
        data,
    )?));
    Ok(())
}

/// `MPI_Psend_init`.
pub unsafe fn psend_init<A: Abi, C: Count>(
    buf: *const c_void,
    partitions: c_int,
    count: C,
    datatype: A::Datatype,
    dest: c_int,
    tag: c_int,
    comm: A::Comm,
    info: A::Info,
    request: *mut A::Request,
) -> Result<()> {
    prepare::<A>(true, partitions, (buf, count, datatype, dest, tag, comm), info, request)
}

/// `MPI_Precv_init`.
pub unsafe fn precv_init<A: Abi, C: Count>(
    buf: *mut c_void,
    partitions: c_int,
    count: C,
    datatype: A::Datatype,
    source: c_int,
    tag: c_int,
    comm: A::Comm,
    info: A::Info,
    request: *mut A::Request,
) -> Result<()> {
    prepare::<A>(false, partitions, (buf.cast_const(), count, datatype, source, tag, comm), info, request)
}

/// The argument `request`, if it is this end of a partitioned transfer and has the partition given.
fn find<A: Abi>(state: &State, request: A::Request, sends: bool, partition: c_int) -> Result<Key> {
    let key = live::<A>(state, "request", request)?.map(|(key, _)| key);
    let own = key.and_then(|key| state.engine.partitioning(key)).filter(|own| own.sends == sends);
    let Some((key, Partitioning { partitions, .. })) = key.zip(own) else {
        let why = if sends { "which is no partitioned send" } else { "which is no partitioned receive" };
        return Err(refuse::<A>(state, key, "request", request, why));
    };
    if partition.cast_unsigned() >= partitions {
        let error = Error::new(
            Class::Arg,
            format_args!("there is no partition {partition} among the request's {partitions}"),
        );
        return Err(state.blame(state.engine.inspect(key).comm, error));
    }
    Ok(key)
}

/// Why a partition could not be made ready.
#[cold]
fn not_ready<A: Abi>(state: &State, request: A::Request, partition: c_int) -> Result<()> {
    let key = find::<A>(state, request, true, partition)?;
    let why = match state.engine.request_state(key) {
        Some(RequestState::Inactive) => "which has not been started".into(),
        _ => format!("whose partition {partition} is already marked ready"),
    };
    Err(refuse::<A>(state, Some(key), "request", request, &why))
}

#[inline(always)]
fn make_ready<A: Abi>(request: A::Request, partitions: impl IntoIterator<Item = c_int>) -> Result<()> {
    let mut mpi = runtime::enter()?;
    for partition in partitions {
        match request.decode() {
            Decoded::Object(key) if mpi.engine.ready(key, partition as u32)? => {}
            _ => return not_ready::<A>(&mpi, request, partition),
        }
    }
    // Partitions that found the way full must not wait for the last one.
    if mpi.engine.has_unsent() {
        mpi.progress();
    }
    Ok(())
}

/// `MPI_Pready`.
pub fn pready<A: Abi>(partition: c_int, request: A::Request) -> Result<()> {
    make_ready::<A>(request, [partition])
}

/// `MPI_Pready_range`.
pub fn pready_range<A: Abi>(partition_low: c_int, partition_high: c_int, request: A::Request) -> Result<()> {
    make_ready::<A>(request, partition_low..=partition_high)
}

/// `MPI_Pready_list`.
pub unsafe fn pready_list<A: Abi>(
    length: c_int,
    array_of_partitions: *const c_int,
    request: A::Request,
) -> Result<()> {
    let partitions = arg::slice("array_of_partitions", array_of_partitions, length.count("length")?)?;
    make_ready::<A>(request, partitions.iter().copied())
}

/// `MPI_Parrived`.
pub unsafe fn parrived<A: Abi>(request: A::Request, partition: c_int, flag: *mut c_int) -> Result<()> {
    let (mpi, flag) = (runtime::enter()?.poll()?, arg::out("flag", flag)?);
    let has_arrived = request == Handle::NULL
        || mpi.engine.has_arrived(find::<A>(&mpi, request, false, partition)?, partition as u32);
    flag.set(has_arrived.into());
    if !has_arrived {
        mpi.missed(|_| candor_engine::Focus::Anything);
    }
    Ok(())
}
