//! Reduction operations.

#![allow(unsafe_code, reason = "calls the program's function on raw buffers")]

use std::ffi::c_int;
use std::mem::transmute;
use std::sync::Arc;

use candor_datatype::{Buffer, Datatype, Kernel, Op, Predefined};
use candor_engine::{Reduction, UserOperation};

use crate::abi::{Abi, Decoded, Handle, OpaqueFunction, UserClosure, UserFunction};
use crate::extra_state::ExtraState;
use crate::runtime::{self, State};
use crate::{Count, Result, bail, ensure, error};

/// The strictest alignment of any predefined type.
const ALIGNMENT: usize = 16;
/// How many bytes of elements are laid out at a time for a user's function, unless one element is more.
const WINDOW: usize = 4 << 20;

/// An operation that the program made.
#[derive(Clone)]
pub(crate) struct UserOp {
    function: OpaqueFunction,
    /// Whether the function's length is an `MPI_Count`.
    is_large: bool,
    /// With one, the function is a [`UserClosure`].
    state: Option<Arc<ExtraState>>,
    pub commutes: bool,
}

impl UserOp {
    pub fn new<A: Abi, C: Count>(function: UserFunction<A::Datatype, C>, commutes: bool) -> Self {
        // SAFETY: both are function pointers, and the type is restored before a call.
        let function = unsafe { transmute::<UserFunction<A::Datatype, C>, OpaqueFunction>(function) };
        Self { function, is_large: C::LARGE, state: None, commutes }
    }

    pub fn with_state<A: Abi>(
        function: UserClosure<A::Datatype>,
        state: Arc<ExtraState>,
        commutes: bool,
    ) -> Self {
        // SAFETY: as in `new`.
        let function = unsafe { transmute::<UserClosure<A::Datatype>, OpaqueFunction>(function) };
        Self { function, is_large: true, state: Some(state), commutes }
    }
}

/// A user's operation on the datatype of one call. It outlives both handles.
pub(crate) struct BoundOp<A: Abi> {
    op: UserOp,
    handle: A::Datatype,
    datatype: Arc<Datatype>,
    _loan: Option<Arc<()>>,
}

impl<A: Abi> BoundOp<A> {
    /// Runs the function on `count` elements in the datatype's own layout. No lock may be held.
    ///
    /// # Safety
    /// The elements are readable at `left`, and writable at `into`.
    pub unsafe fn call(&self, left: *mut u8, into: *mut u8, count: usize) {
        // SAFETY: promised by the caller, and the operation recalls the function's type.
        unsafe {
            match self.op.is_large {
                _ if let Some(state) = &self.op.state => {
                    let function = transmute::<OpaqueFunction, UserClosure<A::Datatype>>(self.op.function);
                    let function = function.expect("MPIX_Op_create_x refuses a null function");
                    function(left.cast(), into.cast(), count as i64, self.handle, state.pointer());
                }
                true => self.call_in_pieces(left, into, count, i64::MAX),
                false => self.call_in_pieces(left, into, count, c_int::MAX),
            }
        }
    }

    unsafe fn call_in_pieces<C: Count>(&self, left: *mut u8, into: *mut u8, count: usize, most: C) {
        // SAFETY: the caller picked the `C` that the function was made with.
        let function = unsafe { transmute::<OpaqueFunction, UserFunction<A::Datatype, C>>(self.op.function) };
        let function = function.expect("MPI_Op_create refuses a null function");
        for done in (0..count).step_by(most.wide() as usize) {
            let offset = self.datatype.extent().wrapping_mul(done as isize);
            let [left, into] = [left, into].map(|base| base.wrapping_offset(offset).cast());
            let (mut len, mut handle) = (C::checked((count - done) as isize).unwrap_or(most), self.handle);
            // SAFETY: these elements are among those that the caller vouches for.
            unsafe { function(left, into, &mut len, &mut handle) };
        }
    }

    /// The base of packed elements, if the datatype lays them out just so, and as aligned as the program's own.
    fn base_in_place(&self, packed: &Buffer) -> Option<*mut u8> {
        // Asks about two elements even for one, since a function that assigns a struct writes its padding.
        let offset = self.datatype.dense_offset(2)?;
        let is_aligned = self.datatype.uniform().is_some() || offset % ALIGNMENT as isize == 0;
        packed.address().filter(|_| is_aligned).map(|start| start.wrapping_offset(-offset))
    }

    /// Spare capacity for `count` elements and their padding, and their base.
    fn temporary(&self, count: usize) -> (Vec<u8>, *mut u8) {
        let (extent, data) = (self.datatype.extent(), self.datatype.true_extent() as usize);
        let padding = extent.unsigned_abs().saturating_sub(data);
        let others = (count - 1) * extent.unsigned_abs();
        let len = [others, padding, padding, ALIGNMENT].into_iter().fold(data, usize::saturating_add);
        let mut memory = Vec::<u8>::new();
        if memory.try_reserve_exact(len).is_err() {
            error::report(format_args!(
                "a reduction's datatype is so spread out that its function needs {len} bytes, which cannot be allocated"
            ));
            runtime::abort(1);
        }
        let first = memory.as_mut_ptr().wrapping_add(padding + if extent < 0 { others } else { 0 });
        let base = first.wrapping_offset(self.datatype.true_lb().wrapping_neg());
        (memory, base.wrapping_add(base.addr().wrapping_neg() % ALIGNMENT))
    }
}

impl<A: Abi> UserOperation for BoundOp<A> {
    fn apply(&self, left: &Buffer, into: &Buffer) {
        let size = self.element_size();
        let count = into.len() / size;
        if count == 0 {
            return;
        }
        if let (Some(left), Some(into)) = (self.base_in_place(left), self.base_in_place(into)) {
            // SAFETY: the buffers hold that many elements.
            return unsafe { self.call(left, into, count) };
        }
        let most = WINDOW.checked_div(self.datatype.extent().unsigned_abs()).unwrap_or(1).clamp(1, count);
        let temporaries = [(); 2].map(|()| self.temporary(most));
        let bases = temporaries.each_ref().map(|(_, base)| *base);
        for done in (0..count).step_by(most) {
            let count = most.min(count - done);
            // SAFETY: each temporary has room for `most` elements.
            let [spread_left, spread_into] =
                bases.map(|base| unsafe { Buffer::typed(base, count, &self.datatype) });
            spread_left.copy_range(0, left, done * size, count * size);
            spread_into.copy_range(0, into, done * size, count * size);
            // SAFETY: as above.
            unsafe { self.call(bases[0], bases[1], count) };
            into.copy_range(done * size, &spread_into, 0, count * size);
        }
    }

    fn element_size(&self) -> usize {
        self.datatype.size().max(1)
    }
}

/// Whether `op` is for reductions, and not just for one-sided accumulation.
#[inline(always)]
fn reduces(op: Op) -> bool {
    !matches!(op, Op::Replace | Op::NoOp)
}

/// The kernel for a predefined operation on a predefined datatype, if reductions take that pair.
#[inline(always)]
pub(crate) fn plain_kernel<A: Abi>(op: A::Op, datatype: A::Datatype) -> Option<Kernel> {
    match (op.decode(), datatype.decode()) {
        (Decoded::Predefined(op), Decoded::Predefined(element)) if reduces(op) => Kernel::find(op, element),
        _ => None,
    }
}

impl State {
    /// What the arguments `op` and `datatype` reduce with.
    #[inline(always)]
    pub(crate) fn reduction<A: Abi>(&self, op: A::Op, datatype: A::Datatype) -> Result<Reduction> {
        match plain_kernel::<A>(op, datatype) {
            Some(kernel) => Ok(Reduction::BuiltIn(kernel)),
            None => self.uncommon_reduction::<A>(op, datatype),
        }
    }

    #[inline(never)]
    fn uncommon_reduction<A: Abi>(&self, op: A::Op, datatype: A::Datatype) -> Result<Reduction> {
        Ok(match op.decode() {
            Decoded::Predefined(op) => Reduction::BuiltIn(self.kernel::<A>(op, datatype)?),
            _ => Reduction::User(Arc::new(self.bind::<A>(op, datatype)?)),
        })
    }

    /// The operation that the argument `op` is a handle of, which the program must have made.
    pub(crate) fn user_op<A: Abi>(&self, op: A::Op) -> Result<UserOp> {
        match op.decode() {
            Decoded::Object(key) if let Some(user) = self.ops.get(key) => Ok(user.clone()),
            _ => Err(op.invalid("op")),
        }
    }

    /// The program's own operation `op`, on `datatype`.
    pub(crate) fn bind<A: Abi>(&self, op: A::Op, datatype: A::Datatype) -> Result<BoundOp<A>> {
        Ok(BoundOp {
            op: self.user_op::<A>(op)?,
            handle: datatype,
            datatype: self.committed::<A>("datatype", datatype)?.clone(),
            _loan: self.datatypes.lend(datatype.decode()),
        })
    }

    /// The built-in operation `op`, on `datatype`.
    pub(crate) fn kernel<A: Abi>(&self, op: Op, handle: A::Datatype) -> Result<Kernel> {
        let (name, datatype) = (op.name(), self.committed::<A>("datatype", handle)?);
        ensure!(reduces(op), Op, "op is {name}, which only one-sided accumulation takes");
        let kernel = match datatype.uniform() {
            Some(element) => Kernel::find(op, element),
            // With no data, any kernel will do.
            None if datatype.size() == 0 => Kernel::find(Op::Bor, Predefined::Byte),
            None => None,
        };
        let Some(kernel) = kernel else {
            let described = match (handle.decode(), datatype.uniform()) {
                (Decoded::Predefined(element), _) => element.name().into(),
                (_, Some(element)) => format!("{:#x}, made of {}", handle.to_int(), element.name()),
                (_, None) => format!("{:#x}, which mixes predefined types", handle.to_int()),
            };
            bail!(Op, "op is {name}, which is not defined when datatype is {described}");
        };
        Ok(kernel)
    }
}
