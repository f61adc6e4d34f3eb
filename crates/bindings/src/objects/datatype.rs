//! Datatypes, and the buffers that they describe.

#![allow(unsafe_code, reason = "a buffer is made of the program's pointer")]

use std::ffi::c_void;
use std::sync::Arc;

use candor_datatype::{Buffer, Datatype};

use crate::abi::{Abi, Decoded, Handle};
use crate::runtime::State;
use crate::{Count, Result, bail, ensure};

/// A datatype that the program made.
pub(crate) struct DerivedType {
    pub datatype: Arc<Datatype>,
    pub committed: bool,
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
}

impl State {
    /// The datatype that the argument `name` is a handle of, which must be committed.
    #[inline]
    pub(crate) fn committed<A: Abi>(&self, name: &str, datatype: A::Datatype) -> Result<&Arc<Datatype>> {
        match datatype.decode() {
            Decoded::Predefined(predefined) => Ok(Datatype::predefined(predefined)),
            Decoded::Object(key) if let Some(derived) = self.datatypes.get(key) => {
                ensure!(
                    derived.committed,
                    Type,
                    "{name} is {:#x}, which has not been committed",
                    datatype.to_int()
                );
                Ok(&derived.datatype)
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
        let count = count.count(names.count)?;
        if let Decoded::Predefined(predefined) = datatype.decode()
            && predefined.is_dense()
            && !base.is_null()
            && base != A::IN_PLACE
            && let Some(len) = count.checked_mul(predefined.size()).filter(|&len| len <= isize::MAX as usize)
        {
            // SAFETY: promised by the caller.
            return Ok(unsafe { Buffer::bytes(base.cast_mut().cast(), len) });
        }
        // SAFETY: promised by the caller.
        unsafe { self.displaced_buffer::<A>(names, base, 0, count, datatype) }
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
        // SAFETY: promised by the caller.
        Ok(unsafe { Buffer::typed(start, count, datatype) })
    }
}
