//! What all accesses to a window share: their arguments' checks, and their start.

use candor_datatype::{Buffer, Datatype, Op, Placement, Plain, Predefined};
use candor_engine::{Access, Action, Call, Issued, Key, Rank, Started};

use super::{found, member, settle, with_window};
use crate::api::prelude::*;

pub(super) const ORIGIN: &BufferNames =
    &BufferNames { buffer: "origin_addr", count: "origin_count", datatype: "origin_datatype" };
pub(super) const RESULT: &BufferNames =
    &BufferNames { buffer: "result_addr", count: "result_count", datatype: "result_datatype" };

/// A buffer of the caller's: its address, count and datatype.
pub(super) type Local<A> = (*const c_void, isize, <A as Abi>::Datatype);

/// The arguments `target_rank`, `target_disp`, `target_count`, `target_datatype` and `win`.
#[derive(Clone, Copy)]
pub(super) struct Target<A: Abi> {
    pub rank: c_int,
    pub disp: Aint,
    pub count: isize,
    pub datatype: A::Datatype,
    pub win: A::Win,
}

impl<A: Abi> Target<A> {
    #[inline(always)]
    pub fn new(rank: c_int, disp: Aint, count: impl Count, datatype: A::Datatype, win: A::Win) -> Self {
        Self { rank, disp, count: count.wide(), datatype, win }
    }

    /// The buffer that `local` describes, if it is plain and just like the target's.
    #[inline(always)]
    pub unsafe fn twin(self, (address, count, datatype): Local<A>) -> Option<Plain> {
        plain::<A>(address, count, datatype).filter(|_| count == self.count && datatype == self.datatype)
    }

    /// Does an access whose buffers are plain, if the target's memory is mapped, and says whether it did.
    #[inline(always)]
    pub fn perform_quickly(self, action: Action, data: &Plain, result: &Plain) -> bool {
        if let Some(mut mpi) = runtime::enter_quickly()
            && let Some((_, window)) = mpi.find_window::<A>(self.win)
            && let Some(spot) = window.spot(self.rank as Rank, self.disp, data.len().max(result.len()))
        {
            // Copies made after the lock was taken are known to be plain, and so stay in registers.
            spot.perform(action, &data.clone(), &result.clone());
            return true;
        }
        false
    }

    /// Sends an access whose buffers are plain, if the engine can at once, and says whether it did.
    #[inline(always)]
    pub fn send_quickly(self, action: Action, data: &Plain, result: Plain) -> bool {
        if let Decoded::Object(key) = self.win.decode()
            && let Some(mut mpi) = runtime::enter_quickly()
        {
            return mpi.engine.access_at_once(key, action, (self.rank as Rank, self.disp), data, result);
        }
        false
    }

    /// Checks the target's arguments, and starts the accesses that `describe` makes of the others.
    #[inline(always)]
    pub unsafe fn issue(
        self,
        request: Option<*mut A::Request>,
        describe: impl FnOnce(&mut Issuing<A>) -> Result<()>,
    ) -> Result<()> {
        with_window::<A, _>(self.win, |mut mpi, key| {
            let request = request.map(|request| arg::new_handle("request", request)).transpose()?;
            let mut started = Started::Done;
            if let Some(rank) = member::<A>("target_rank", self.rank, found(&mut mpi, key))? {
                let placement = self.placement(&mpi, key)?;
                let mut issuing =
                    Issuing { state: &mut mpi, key, target: self, rank, placement, issued: None };
                describe(&mut issuing)?;
                if let Some(Issued { started: last, wait }) = issuing.issued {
                    started = last;
                    wait.map(|wait| settle(mpi, wait)).transpose()?;
                }
            }
            if let Some(request) = request {
                request.set(match started {
                    Started::Done => Handle::predefined(PredefinedRequest::Completed),
                    Started::Request(key) => Handle::object(key),
                });
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn placement(self, state: &State, key: Key) -> Result<Placement> {
        match self.datatype.decode() {
            Decoded::Predefined(element)
                if element.is_dense()
                    && self.disp >= 0
                    && let Some(len) = (self.count as usize).checked_mul(element.size())
                    && len <= isize::MAX as usize =>
            {
                Ok(Placement::Run(len))
            }
            _ => self.any_placement(state, key),
        }
    }

    #[inline(never)]
    fn any_placement(self, state: &State, key: Key) -> Result<Placement> {
        let (count, disp) = (self.count.count("target_count")?, self.disp);
        let is_dynamic = || state.windows[key].attributes.flavor == A::WIN_FLAVOR_DYNAMIC;
        ensure!(disp >= 0 || is_dynamic(), Disp, "target_disp is {disp}, but must not be negative");
        if count == 0 && self.datatype == Handle::NULL {
            return Ok(Placement::Run(0));
        }
        Placement::of(count, state.committed::<A>("target_datatype", self.datatype)?).map_err(|_| {
            Error::new(
                Class::Count,
                format_args!("target_count is {count}, which spans more than an address space"),
            )
        })
    }
}

/// A call whose target has been checked.
pub(super) struct Issuing<'a, A: Abi> {
    state: &'a mut State,
    key: Key,
    target: Target<A>,
    rank: Rank,
    placement: Placement,
    issued: Option<Issued>,
}

impl<A: Abi> Issuing<'_, A> {
    /// How many bytes the target's buffer has.
    #[inline(always)]
    pub fn target_len(&self) -> usize {
        self.placement.size()
    }

    /// The data that `origin` describes, which must fit in the target's buffer.
    #[inline(always)]
    pub unsafe fn data(&self, names: &BufferNames, (address, count, datatype): Local<A>) -> Result<Buffer> {
        let data = self.state.buffer::<A>(names, address, count, datatype)?;
        if data.len() > self.target_len() {
            return Err(truncated(names.count, data.len(), "target_count", self.target_len()));
        }
        Ok(data)
    }

    /// As much of the buffer that `local` describes as the target's fills.
    #[inline(always)]
    pub unsafe fn room(&self, names: &BufferNames, (address, count, datatype): Local<A>) -> Result<Buffer> {
        let (room, len) = (self.state.buffer::<A>(names, address, count, datatype)?, self.target_len());
        if room.len() < len {
            return Err(truncated("target_count", len, names.count, room.len()));
        }
        Ok(if room.len() == len { room } else { room.slice(0, len) })
    }

    /// The one predefined type that the argument `name` is made of, if it is.
    #[inline]
    pub fn element(&self, name: &str, datatype: A::Datatype) -> Result<Option<Predefined>> {
        match datatype.decode() {
            Decoded::Predefined(element) => Ok(Some(element)),
            _ => self.state.committed::<A>(name, datatype).map(|datatype| Datatype::uniform(datatype)),
        }
    }

    /// The element of the target's datatype.
    #[inline]
    pub fn target_element(&self) -> Result<Option<Predefined>> {
        self.element("target_datatype", self.target.datatype)
    }

    /// Starts an access to the first `len` bytes of the target's buffer.
    #[inline(always)]
    pub fn start(&mut self, action: Action, len: usize, data: Buffer, result: Buffer) -> Result<()> {
        if len == 0 {
            return Ok(found(self.state, self.key).admit(self.rank)?);
        }
        let (target, displacement, placement) = (self.rank, self.target.disp, self.placement.clone());
        let access = Access { action, target, displacement, placement, len, data, result };
        self.issued = Some(self.state.engine.access(self.key, access)?);
        Ok(())
    }
}

/// What a put or a get does.
#[inline(always)]
pub(super) fn copying(call: Call) -> Action {
    Action { call, op: if call.fetches() { Op::NoOp } else { Op::Replace }, element: Predefined::Byte }
}

#[cold]
fn truncated(from: &str, len: usize, to: &str, room: usize) -> Error {
    Error::new(Class::Truncate, format_args!("{from} makes {len} bytes, but {to} has room for only {room}"))
}
