//! Making and freeing windows, and attaching memory to them.

use std::hash::{BuildHasher, RandomState};

use candor_datatype::{Buffer, Kernel, Op, Plain, Predefined};
use candor_engine::{Blocks, Collective, Key, Neighbour, Rank, Reach, Reduction, Routine, Shape};
use candor_transport::Transport;

use super::memory::{Loan, Share, allocate, share_locks};
use super::properties::{NONCONTIGUOUS, take_hints};
use super::{collective, found, meet, with_window};
use crate::api::comm;
use crate::api::memory::alignment;
use crate::api::prelude::*;
use crate::objects::{WindowAttributes, WindowData};
use crate::{Attributes, ErrorHandler, Info};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flavor {
    Create(*mut c_void),
    Allocate,
    Shared,
    Dynamic,
}

/// What stands for "no rank failed" when the members agree on that.
const NONE_FAILED: u32 = u32::MAX;

fn shape(size: Aint, disp_unit: impl Count) -> Result<Shape> {
    let size = size.non_negative("size", Class::Size)?;
    ensure!(disp_unit.wide() > 0, Disp, "disp_unit is {disp_unit}, but must be positive");
    Ok(Shape { size, unit: disp_unit.wide() })
}

/// Makes a window, and returns its base.
unsafe fn make<A: Abi>(
    flavor: Flavor,
    shape: Shape,
    info: A::Info,
    comm: A::Comm,
    win: *mut A::Win,
) -> Result<*mut c_void> {
    let (mut mpi, parent) = comm::enter_intra::<A>("comm", comm)?;
    let (win, info) = (arg::new_handle("win", win)?, Info::from_handle::<A>(info)?);
    let members = mpi.comm::<A>("comm", comm)?.1;
    let (rank, group) = (members.rank(), members.local().clone());
    let transport = mpi.engine.transport();
    let is_neighbour = |&other: &Rank| match flavor {
        Flavor::Shared => transport.host(group.peer(other)) == transport.host(group.peer(rank)),
        _ => transport.shares_memory(group.peer(other)),
    };
    let neighbours: Vec<Rank> = (0..group.size()).filter(is_neighbour).collect();
    ensure!(
        flavor != Flavor::Shared || neighbours.len() == group.size() as usize,
        RmaShared,
        "the ranks of comm are not all on one host: split it with MPI_COMM_TYPE_SHARED first"
    );

    let is_created = matches!(flavor, Flavor::Create(_));
    let loan = if is_created && neighbours.len() > 1 { Loan::new(transport) } else { None };

    let creation = mpi.engine.duplicate(parent, false)?;
    let own_comm = creation.comm.expect("no rank is left out");
    comm::create::complete::<A>(mpi, parent, creation, None)?;
    let share = Share {
        shape,
        alignment: alignment(&info),
        apart: flavor == Flavor::Allocate || info.parse(NONCONTIGUOUS) == Some(true),
        token: if is_created { Loan::token(loan.as_ref()) } else { RandomState::new().hash_one(()) },
    };
    let made = join::<A>(flavor, share, own_comm, rank, &neighbours);
    let mut mpi = runtime::enter()?;
    let key = made.inspect_err(|_| mpi.engine.free_comm(own_comm))?;

    let own = found(&mut mpi, key).neighbour(rank).and_then(|own| own.memory.address());
    let (flavor, base) = match flavor {
        Flavor::Create(base) => (A::WIN_FLAVOR_CREATE, base),
        Flavor::Allocate => (A::WIN_FLAVOR_ALLOCATE, own.unwrap_or_default().cast()),
        Flavor::Shared => (A::WIN_FLAVOR_SHARED, own.unwrap_or_default().cast()),
        Flavor::Dynamic => (A::WIN_FLAVOR_DYNAMIC, A::BOTTOM),
    };
    let attributes = Box::new(WindowAttributes {
        base: base.expose_provenance(),
        size: shape.size as Aint,
        unit: c_int::or_undefined::<A>(Some(shape.unit)),
        flavor,
        model: A::WIN_UNIFIED,
    });
    let mut hints = Info::default();
    take_hints(&mut hints, &info, true);
    let data =
        WindowData { error_handler: ErrorHandler::FATAL, name: Vec::new(), hints, attributes, _loan: loan };
    mpi.windows.all.insert(key, data);
    win.set(Handle::object(key));
    Ok(base)
}

/// Adds the window to the engine of every member, or of none.
unsafe fn join<A: Abi>(
    flavor: Flavor,
    share: Share,
    comm: Key,
    rank: Rank,
    neighbours: &[Rank],
) -> Result<Key> {
    let shares = if flavor == Flavor::Dynamic { Vec::new() } else { exchange::<A>(share, comm)? };
    let shapes: Vec<_> = shares.iter().map(|share| share.shape).collect();
    let maps_others = !matches!(flavor, Flavor::Create(_));
    let fixed = |(neighbours, words)| Reach::Fixed { shapes: &shapes, neighbours, words, maps_others };
    let reach = match flavor {
        Flavor::Create(base) => {
            let Shape { size, unit } = share.shape;
            let own = Neighbour { rank, memory: Plain::new(base.cast(), size), unit, block: 0 };
            Ok(fixed(share_locks(runtime::enter()?.engine.transport(), own, &shares, neighbours)))
        }
        Flavor::Allocate | Flavor::Shared => allocate(&shares, neighbours).map(fixed),
        Flavor::Dynamic => Ok(Reach::Dynamic(Plain::new(A::BOTTOM.cast(), isize::MAX as usize))),
    };
    let mut mpi = runtime::enter()?;
    let added = reach.and_then(|reach| Ok(mpi.engine.add_window(comm, reach)?));

    let failed = Buffer::holding(&if added.is_ok() { NONE_FAILED } else { rank }.to_le_bytes());
    let reduction =
        Reduction::BuiltIn(Kernel::find(Op::Min, Predefined::Uint32).expect("integers have a minimum"));
    let agreement = Collective::Allreduce { send: failed.clone(), receive: failed.clone(), reduction };
    let mut mpi = collective::<A>(mpi, comm, agreement)?;
    let (key, failed) = (added?, failed.value() as u32);
    if failed != NONE_FAILED {
        mpi.engine.remove_window(key);
        bail!(NoMem, "rank {failed} could not allocate its part of the window");
    }
    Ok(key)
}

fn exchange<A: Abi>(share: Share, comm: Key) -> Result<Vec<Share>> {
    let mpi = runtime::enter()?;
    let size = mpi.engine.comm(comm).expect("it was just made").size() as usize;
    let (send, buffer) =
        (Buffer::holding(share.encode().as_flattened()), Buffer::scratch(size * Share::BYTES));
    let receive = Blocks::Even { buffer: buffer.clone(), len: Share::BYTES };
    collective::<A>(mpi, comm, Collective::Allgather { send, receive })?;
    Ok(buffer.to_vec().as_chunks().0.iter().map(Share::decode).collect())
}

/// `MPI_Win_create`.
pub unsafe fn win_create<A: Abi, C: Count>(
    base: *mut c_void,
    size: Aint,
    disp_unit: C,
    info: A::Info,
    comm: A::Comm,
    win: *mut A::Win,
) -> Result<()> {
    let shape = shape(size, disp_unit)?;
    ensure!(!base.is_null() || size == 0, Base, "base is a null pointer, but size is {size}");
    make::<A>(Flavor::Create(base), shape, info, comm, win).map(drop)
}

/// `MPI_Win_allocate`.
pub unsafe fn win_allocate<A: Abi, C: Count>(
    size: Aint,
    disp_unit: C,
    info: A::Info,
    comm: A::Comm,
    baseptr: *mut c_void,
    win: *mut A::Win,
) -> Result<()> {
    let baseptr = arg::out("baseptr", baseptr.cast())?;
    baseptr.set(make::<A>(Flavor::Allocate, shape(size, disp_unit)?, info, comm, win)?);
    Ok(())
}

/// `MPI_Win_allocate_shared`.
pub unsafe fn win_allocate_shared<A: Abi, C: Count>(
    size: Aint,
    disp_unit: C,
    info: A::Info,
    comm: A::Comm,
    baseptr: *mut c_void,
    win: *mut A::Win,
) -> Result<()> {
    let baseptr = arg::out("baseptr", baseptr.cast())?;
    baseptr.set(make::<A>(Flavor::Shared, shape(size, disp_unit)?, info, comm, win)?);
    Ok(())
}

/// `MPI_Win_create_dynamic`.
pub unsafe fn win_create_dynamic<A: Abi>(info: A::Info, comm: A::Comm, win: *mut A::Win) -> Result<()> {
    make::<A>(Flavor::Dynamic, Shape { size: 0, unit: 1 }, info, comm, win).map(drop)
}

/// `MPI_Win_attach`.
pub fn win_attach<A: Abi>(win: A::Win, base: *mut c_void, size: Aint) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let len = size.non_negative("size", Class::Size)?;
        ensure!(!base.is_null() || size == 0, Base, "base is a null pointer, but size is {size}");
        Ok(found(&mut mpi, key).attach(base.expose_provenance() as isize, len)?)
    })
}

/// `MPI_Win_detach`.
pub fn win_detach<A: Abi>(win: A::Win, base: *const c_void) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| Ok(found(&mut mpi, key).detach(base.addr() as isize)?))
}

/// `MPI_Win_free`. If a delete callback fails, the window stays.
pub unsafe fn win_free<A: Abi>(win: *mut A::Win) -> Result<()> {
    let handle = arg::read("win", win)?;
    with_window::<A, _>(handle, |mut mpi, key| {
        let window = found(&mut mpi, key);
        window.require_idle()?;
        let comm = window.comm();
        drop(mpi);
        Attributes::<A, _>::of(handle).clear()?;
        let mut mpi = meet::<A>(runtime::enter()?, comm, Routine::WinFree)?;
        mpi.window::<A>(handle)?;
        mpi.engine.remove_window(key);
        mpi.engine.free_comm(comm);
        mpi.windows.all.remove(&key);
        arg::write("win", win, Handle::NULL)
    })
}
