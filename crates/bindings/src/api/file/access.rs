//! What all reads and writes share. They differ in their [`Place`] and their [`Manner`].

use std::mem::discriminant;
use std::sync::Arc;

use candor_datatype::{Buffer, Op};
use candor_engine::{Key, Routine};
use candor_io::{Access, Direction, Region, gather_all};

use super::object::{OpenFile, find, with_file};
use super::ranks::{advance, as_file_error, now};
use super::transfer::{Memory, Transfer};
use super::view::FileView;
use crate::api::prelude::*;
use crate::objects::fill_status;

/// Where in the view an access starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// At this offset, in etypes.
    At(i64),
    Individual,
    Shared,
    /// At the shared pointer, in the order of the ranks.
    Ordered,
}

/// What a collective access is called.
fn collective_call(direction: Direction, place: Place) -> Routine {
    match (direction, place) {
        (Direction::Read, Place::Ordered) => Routine::FileReadOrdered,
        (Direction::Write, Place::Ordered) => Routine::FileWriteOrdered,
        (Direction::Read, _) => Routine::FileReadAll,
        (Direction::Write, _) => Routine::FileWriteAll,
    }
}

/// Who takes part in an access, and how the program learns of its end.
#[derive(Clone, Copy)]
pub(super) enum Manner<A: Abi> {
    Alone(*mut A::Status),
    /// It is over when the call returns, as no thread could make it sooner than the page cache does.
    AloneLater(*mut A::Request),
    Together(*mut A::Status),
    TogetherLater(*mut A::Request),
    /// All of it happens in the call that begins it.
    Split,
}

/// An access that is ready to be made. One that was refused is empty, so that its rank can still keep the others company.
struct Prepared<A: Abi> {
    call: Routine,
    access: Access,
    ending: Ending<A>,
}

/// What is left to do when the bytes have moved.
struct Ending<A: Abi> {
    transfer: Result<Transfer<A>>,
    /// The bytes of the view that the individual pointer has been moved past, and the size of an etype.
    passed: Option<(std::ops::Range<usize>, usize)>,
}

impl<A: Abi> Ending<A> {
    /// Says how many bytes of memory were moved.
    fn finish(self, file: &OpenFile, moved: Result<usize>) -> Result<usize> {
        let (transfer, done) = (self.transfer?, *moved.as_ref().unwrap_or(&0));
        if let Some((passed, unit)) = self.passed.filter(|(passed, _)| done < passed.len()) {
            // As in ROMIO, the pointer stops at the end of the file, unless another access has moved it on.
            let mut settings = file.settings();
            if settings.position == passed.end {
                settings.position = passed.start + done.next_multiple_of(unit);
            }
        }
        transfer.finish(moved?)
    }
}

unsafe fn check<A: Abi>(
    file: &OpenFile,
    view: &FileView,
    direction: Direction,
    place: Place,
    memory: Memory<A>,
) -> Result<(Transfer<A>, Buffer)> {
    file.check_allowed(direction)?;
    if matches!(place, Place::At(_) | Place::Individual) {
        file.check_random::<A>()?;
    }
    let mut transfer = Transfer::new(direction, memory, &view.representation)?;
    let data =
        if direction == Direction::Read && view.map.is_empty() { Buffer::EMPTY } else { transfer.data() };
    let (len, unit) = (data.len(), view.map.unit());
    ensure!(
        len.is_multiple_of(unit),
        Io,
        "count and datatype make {len} bytes, but the view's etype has {unit}"
    );
    Ok((transfer, data))
}

/// Takes the next `len` bytes at a place, moving its pointer past them, and gives their position.
fn reserve<A: Abi>(
    file: &OpenFile,
    view: &FileView,
    call: Routine,
    place: Place,
    len: usize,
) -> Result<usize> {
    match place {
        Place::At(offset) => view.position(0, offset),
        Place::Individual => {
            let position = &mut file.settings().position;
            view.map.region(*position, len)?;
            Ok(std::mem::replace(position, *position + len))
        }
        Place::Shared => file.shared_pointer.update::<A>(Op::Sum, len),
        Place::Ordered => {
            let ranks = file.members.blocking::<A>(call)?;
            let lengths = now(gather_all(&ranks, [len]))?;
            let below = |rank| lengths[..rank].iter().flatten().sum::<usize>();
            let take_all =
                || file.shared_pointer.update::<A>(Op::Sum, below(lengths.len())).map_err(as_file_error);
            Ok(ranks.on_first(take_all)? + below(file.members.rank as usize))
        }
    }
}

unsafe fn prepare<A: Abi>(
    file: &OpenFile,
    direction: Direction,
    place: Place,
    memory: Memory<A>,
) -> Prepared<A> {
    let (view, hints, is_atomic) = {
        let settings = file.settings();
        (settings.view.clone(), settings.hints, settings.is_atomic)
    };
    let checked = check(file, &view, direction, place, memory);
    let call = collective_call(direction, place);
    let position = reserve::<A>(file, &view, call, place, checked.as_ref().map_or(0, |(_, data)| data.len()));
    let mut access = Access { direction, region: Region::default(), data: Buffer::EMPTY, hints, is_atomic };
    let mut passed = None;
    let transfer = checked.and_then(|(transfer, data)| {
        let position = position?;
        access.region = view.map.region(position, data.len())?;
        passed = (place == Place::Individual).then(|| (position..position + data.len(), view.map.unit()));
        access.data = data;
        Ok(transfer)
    });
    Prepared { call, access, ending: Ending { transfer, passed } }
}

fn status_of(len: usize) -> candor_engine::Status {
    candor_engine::Status { len, ..candor_engine::Status::EMPTY }
}

impl<A: Abi> Prepared<A> {
    fn alone(self, file: &OpenFile) -> Result<usize> {
        self.ending.finish(file, file.io.access(&self.access).map_err(Error::from))
    }

    fn together(self, file: &OpenFile) -> Result<usize> {
        let ranks = file.members.blocking::<A>(self.call)?;
        self.ending.finish(file, now(file.io.access_together(&ranks, self.access)))
    }

    /// Gives a request, unless the arguments were refused.
    fn later(self, file: &Arc<OpenFile>, key: Key, is_collective: bool) -> Result<A::Request> {
        let (refusal, comm) = (self.ending.transfer.as_ref().err().cloned(), file.members.comm);
        let report = move |file: &OpenFile, len: Result<usize>| {
            len.map(status_of).map_err(|error| file.blame(key, error))
        };
        let (mut mpi, request) = if is_collective {
            let file = file.clone();
            let mut operation = Box::pin(async move {
                let moved = file.io.access_together(&file.members.in_task::<A>(self.call), self.access).await;
                report(&file, self.ending.finish(&file, moved.map_err(Error::from)))
            });
            runtime::enter()?.start_task(comm, move || advance(operation.as_mut()))?
        } else {
            let result = report(file, self.alone(file));
            let mut mpi = runtime::enter()?;
            let request = mpi.finished_request(comm, result)?;
            (mpi, request)
        };
        let Some(refusal) = refusal else { return Ok(Handle::object(request)) };
        mpi.failures.remove(&request);
        mpi.engine.free_request(request);
        Err(refusal)
    }
}

/// Every read and write.
pub(super) unsafe fn access<A: Abi>(
    fh: A::File,
    direction: Direction,
    place: Place,
    memory: Memory<A>,
    manner: Manner<A>,
) -> Result<()> {
    let (key, file) = find::<A>(fh)?;
    let prepare = || prepare(&file, direction, place, memory);
    let make = || {
        match manner {
            Manner::Alone(status) => {
                fill_status::<A>(arg::status::<A>(status)?, status_of(prepare().alone(&file)?))
            }
            Manner::Together(status) => {
                fill_status::<A>(arg::status::<A>(status)?, status_of(prepare().together(&file)?))
            }
            Manner::AloneLater(request) => {
                arg::new_handle("request", request)?.set(prepare().later(&file, key, false)?)
            }
            Manner::TogetherLater(request) => {
                arg::new_handle("request", request)?.set(prepare().later(&file, key, true)?)
            }
            Manner::Split => {
                ensure!(file.settings().split.is_none(), Io, "fh has a split collective that has not ended");
                let len = prepare().together(&file)?;
                file.settings().split = Some(((direction, discriminant(&place)), len));
            }
        }
        Ok(())
    };
    make().map_err(|error| file.blame(key, error))
}

/// The end of every split collective.
pub(super) unsafe fn end<A: Abi>(
    fh: A::File,
    direction: Direction,
    place: Place,
    status: *mut A::Status,
) -> Result<()> {
    with_file::<A>(fh, |file| {
        let status = arg::status::<A>(status)?;
        let begun = file.settings().split.take_if(|(split, _)| *split == (direction, discriminant(&place)));
        let Some((_, len)) = begun else { bail!(Io, "fh has no split collective that this call ends") };
        fill_status::<A>(status, status_of(len));
        Ok(())
    })
}
