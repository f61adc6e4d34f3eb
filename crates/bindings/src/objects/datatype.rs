//! Datatypes, and the buffers that they describe.

#![allow(unsafe_code, reason = "a buffer is made of the program's pointer")]

use std::cell::OnceCell;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::{c_int, c_void};
use std::sync::Arc;

use candor_datatype::{Buffer, Datatype, Plain, Predefined};
use candor_engine::{Key, Slab};

use super::{Component, Recipe};
use crate::abi::{Abi, Decoded, Handle};
use crate::runtime::{State, note_buffer, note_typed_buffer};
use crate::{Class, Count, Error, Result, bail, ensure};

/// A datatype that the program made.
pub(crate) struct DerivedType {
    pub datatype: Arc<Datatype>,
    pub recipe: Arc<Recipe>,
    pub committed: bool,
    /// Shared with each pending reduction that will pass the handle to a user's function.
    loan: OnceCell<Arc<()>>,
    is_freed: bool,
}

impl DerivedType {
    pub fn new(datatype: Arc<Datatype>, recipe: Arc<Recipe>, committed: bool) -> Self {
        Self { datatype, recipe, committed, loan: OnceCell::new(), is_freed: false }
    }

    fn is_lent(&self) -> bool {
        self.loan.get().is_some_and(|loan| Arc::strong_count(loan) > 1)
    }
}

/// What the handles of datatypes name.
pub(crate) struct Datatypes {
    derived: Slab<DerivedType>,
    /// Handles that the program freed while they were on loan.
    freed: VecDeque<Key>,
    /// The unnamed predefined types, by combiner, precision and range.
    pub parameterized: BTreeMap<[c_int; 3], Key>,
    /// The names that the program has set, by the number of the handle.
    pub names: BTreeMap<c_int, Box<[u8]>>,
}

impl Datatypes {
    pub fn new() -> Self {
        Self {
            derived: Slab::new(),
            freed: VecDeque::new(),
            parameterized: BTreeMap::new(),
            names: BTreeMap::new(),
        }
    }

    pub fn insert(&mut self, derived: DerivedType) -> Result<Key> {
        self.derived.insert(derived).ok_or_else(|| Error::too_many("datatypes"))
    }

    /// The type behind a handle, unless that is named or invalid.
    pub fn derived(&self, datatype: Decoded<Predefined>) -> Option<&DerivedType> {
        let Decoded::Object(key) = datatype else { return None };
        self.derived.get(key)
    }

    /// What to keep of a valid handle, which the program may then free.
    pub fn component(&self, datatype: Decoded<Predefined>) -> Component {
        match datatype {
            Decoded::Object(key)
                if !self.is_parameterized(key)
                    && let Some(derived) = self.derived.get(key) =>
            {
                Component::Derived(derived.datatype.clone(), derived.recipe.clone())
            }
            predefined => Component::Predefined(predefined),
        }
    }

    /// A handle for what was kept, which the program must free unless it is predefined.
    pub fn new_handle(&mut self, component: &Component) -> Result<Decoded<Predefined>> {
        match component {
            Component::Predefined(predefined) => Ok(*predefined),
            Component::Derived(datatype, recipe) => {
                self.insert(DerivedType::new(datatype.clone(), recipe.clone(), true)).map(Decoded::Object)
            }
        }
    }

    pub fn commit(&mut self, datatype: Decoded<Predefined>) {
        if let Decoded::Object(key) = datatype
            && let Some(derived) = self.derived.get_mut(key)
        {
            derived.committed = true;
        }
    }

    /// Keeps a handle valid, even once it is freed, until the result is dropped.
    pub fn lend(&self, datatype: Decoded<Predefined>) -> Option<Arc<()>> {
        self.derived(datatype).map(|derived| derived.loan.get_or_init(Arc::default).clone())
    }

    /// Whether the standard counts the handle as predefined, although it has no name.
    pub fn is_parameterized(&self, key: Key) -> bool {
        self.parameterized.values().any(|&other| other == key)
    }

    /// Whether the program holds the handle, and may free it.
    pub fn is_held(&self, key: Key) -> bool {
        self.derived.get(key).is_some_and(|derived| !derived.is_freed)
    }

    /// Retires a handle, now or some time after its loans have ended.
    pub fn free(&mut self, key: Key) {
        self.retire(key);
        // Two older ones are tried with each, which keeps ahead of the program in constant time.
        for _ in 0..self.freed.len().min(2) {
            self.freed.pop_front().into_iter().for_each(|key| self.retire(key));
        }
    }

    fn retire(&mut self, key: Key) {
        match self.derived.get_mut(key).filter(|derived| derived.is_lent()) {
            Some(lent) => {
                lent.is_freed = true;
                self.freed.push_back(key);
            }
            None => _ = self.derived.remove(key),
        }
    }
}

/// The names of the three arguments that describe a buffer.
pub(crate) struct BufferNames {
    pub buffer: &'static str,
    pub count: &'static str,
    pub datatype: &'static str,
}

impl BufferNames {
    pub const PLAIN: &Self = &Self { buffer: "buf", count: "count", datatype: "datatype" };
    pub const SEND: &Self = &Self { buffer: "sendbuf", count: "sendcount", datatype: "sendtype" };
    pub const RECEIVE: &Self = &Self { buffer: "recvbuf", count: "recvcount", datatype: "recvtype" };

    #[inline(always)]
    fn is_recvbuf(&self) -> bool {
        self.buffer == "recvbuf"
    }
}

/// The buffer that three arguments describe, if they are valid and the datatype is predefined and has no gaps.
///
/// # Safety
/// As for [`State::buffer`].
#[inline(always)]
pub(crate) unsafe fn plain<A: Abi>(
    base: *const c_void,
    count: impl Count,
    datatype: A::Datatype,
) -> Option<Plain> {
    // SAFETY: promised by the caller.
    unsafe { named_plain::<A>(BufferNames::PLAIN, base, count, datatype) }
}

#[inline(always)]
unsafe fn named_plain<A: Abi>(
    names: &BufferNames,
    base: *const c_void,
    count: impl Count,
    datatype: A::Datatype,
) -> Option<Plain> {
    let Decoded::Predefined(predefined) = datatype.decode() else { return None };
    let len = usize::try_from(count.wide().checked_mul(predefined.size() as isize)?).ok()?;
    let is_plain =
        predefined.is_dense() && count.wide() >= 0 && (len == 0 || !base.is_null() && base != A::IN_PLACE);
    if !is_plain {
        return None;
    }
    note_buffer(names.is_recvbuf(), base.addr(), len);
    // SAFETY: promised by the caller.
    Some(unsafe { Plain::new(base.cast_mut().cast(), len) })
}

#[cold]
fn uncommitted(name: &str, handle: c_int) -> Error {
    Error::new(Class::Type, format_args!("{name} is {handle:#x}, which has not been committed"))
}

impl State {
    /// The datatype that the argument `name` is a handle of, committed or not.
    #[inline(always)]
    pub(crate) fn datatype<A: Abi>(&self, name: &str, datatype: A::Datatype) -> Result<&Arc<Datatype>> {
        match datatype.decode() {
            Decoded::Predefined(predefined) => Ok(Datatype::predefined(predefined)),
            other if let Some(derived) = self.datatypes.derived(other) => Ok(&derived.datatype),
            _ => Err(datatype.invalid(name)),
        }
    }

    /// The datatype that the argument `name` is a handle of, which must be committed.
    #[inline(always)]
    pub(crate) fn committed<A: Abi>(&self, name: &str, datatype: A::Datatype) -> Result<&Arc<Datatype>> {
        match datatype.decode() {
            Decoded::Predefined(predefined) => Ok(Datatype::predefined(predefined)),
            Decoded::Object(key) if let Some(derived) = self.datatypes.derived.get(key) => {
                if derived.committed {
                    Ok(&derived.datatype)
                } else {
                    Err(uncommitted(name, datatype.to_int()))
                }
            }
            _ => Err(datatype.invalid(name)),
        }
    }

    /// The buffer that three arguments describe.
    ///
    /// # Safety
    /// The program lends that memory until the operation completes.
    #[inline(always)]
    pub(crate) unsafe fn buffer<A: Abi>(
        &self,
        names: &BufferNames,
        base: *const c_void,
        count: impl Count,
        datatype: A::Datatype,
    ) -> Result<Buffer> {
        // SAFETY: promised by the caller.
        unsafe {
            match named_plain::<A>(names, base, count, datatype) {
                Some(plain) => Ok(plain.into()),
                None => self.displaced_buffer::<A>(names, base, 0, count.count(names.count)?, datatype),
            }
        }
    }

    /// [`State::displaced_buffer`], with a quick way for plain data.
    ///
    /// # Safety
    /// As for [`State::buffer`].
    #[inline(always)]
    pub(crate) unsafe fn block<A: Abi>(
        &self,
        names: &BufferNames,
        base: *const c_void,
        displacement: isize,
        count: usize,
        datatype: A::Datatype,
    ) -> Result<Buffer> {
        let start = if base == A::IN_PLACE || base.is_null() {
            base
        } else {
            base.wrapping_byte_offset(displacement)
        };
        // SAFETY: promised by the caller.
        unsafe {
            match named_plain::<A>(names, start, count as isize, datatype) {
                Some(plain) => Ok(plain.into()),
                None => self.displaced_buffer::<A>(names, base, displacement, count, datatype),
            }
        }
    }

    /// The `count` elements that start `displacement` bytes from `base`.
    ///
    /// # Safety
    /// As for [`State::buffer`].
    #[inline(never)]
    pub(crate) unsafe fn displaced_buffer<A: Abi>(
        &self,
        names: &BufferNames,
        base: *const c_void,
        displacement: isize,
        count: usize,
        datatype: A::Datatype,
    ) -> Result<Buffer> {
        // As in MPICH, no elements need no datatype.
        if count == 0 && datatype == Handle::NULL {
            return Ok(Buffer::EMPTY);
        }
        let datatype = self.committed::<A>(names.datatype, datatype)?;
        let Some(len) = count.checked_mul(datatype.size()).filter(|&len| len <= isize::MAX as usize) else {
            bail!(Count, "{} is {count}, which makes more bytes than an address space has", names.count);
        };
        if len == 0 {
            return Ok(Buffer::EMPTY);
        }
        ensure!(base != A::IN_PLACE, Buffer, "{} is MPI_IN_PLACE, which it cannot be here", names.buffer);
        let start = base.cast_mut().cast::<u8>().wrapping_offset(displacement);
        // With `MPI_BOTTOM` the addresses are in the datatype, and none of them is in the first page.
        let is_null = base.is_null() && (0..4096).contains(&displacement.wrapping_add(datatype.true_lb()));
        ensure!(!is_null, Buffer, "{} is a null pointer, but {} is {count}", names.buffer, names.count);
        let span = datatype.extent().wrapping_mul(count as isize - 1).wrapping_add(datatype.true_extent());
        let first = start.wrapping_offset(datatype.true_lb()).addr();
        note_typed_buffer(names.is_recvbuf(), first, span.max(0) as usize, len);
        // SAFETY: promised by the caller.
        Ok(unsafe { Buffer::typed(start, count, datatype) })
    }
}
