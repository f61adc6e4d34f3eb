//! Packing and unpacking, natively and in `external32`.

use std::sync::Arc;

use super::{inspect, size_of_type};
use crate::api::prelude::*;

/// What differs between packing and unpacking.
struct Direction {
    elements: BufferNames,
    packed: &'static str,
    size: &'static str,
    overrun: Class,
}

const PACK: &Direction = &Direction {
    elements: BufferNames { buffer: "inbuf", count: "incount", datatype: "datatype" },
    packed: "outbuf",
    size: "outsize",
    overrun: Class::Arg,
};
const UNPACK: &Direction = &Direction {
    elements: BufferNames { buffer: "outbuf", count: "outcount", datatype: "datatype" },
    packed: "inbuf",
    size: "insize",
    overrun: Class::Truncate,
};

impl Direction {
    /// Moves `position` past the next `len` bytes of a packed buffer, and returns where they start.
    unsafe fn advance<P: Count>(
        &self,
        packed: *const c_void,
        size: P,
        position: *mut P,
        len: usize,
    ) -> Result<*mut u8> {
        let position = arg::out("position", position)?;
        let start = position.get().non_negative("position", Class::Arg)?;
        if start + len > size.non_negative(self.size, Class::Arg)? {
            let problem =
                format_args!("{} is {size}, but the data takes {len} bytes from position {start}", self.size);
            return Err(Error::new(self.overrun, problem));
        }
        ensure!(len == 0 || !packed.is_null(), Arg, "{} is a null pointer", self.packed);
        position.set(P::narrow("position", start + len)?);
        Ok(packed.cast_mut().cast::<u8>().wrapping_add(start))
    }

    /// Checks the elements of a call in `external32`. Returns their type, their number and their external length.
    unsafe fn external<A: Abi>(
        &self,
        datarep: *const c_char,
        base: *const c_void,
        count: impl Count,
        datatype: A::Datatype,
    ) -> Result<(Arc<candor_datatype::Datatype>, usize, usize)> {
        check_datarep(datarep)?;
        let mpi = runtime::enter()?;
        mpi.buffer::<A>(&self.elements, base, count, datatype)?;
        let (datatype, count) =
            (mpi.committed::<A>("datatype", datatype)?, count.count(self.elements.count)?);
        Ok((datatype.clone(), count, count * datatype.external32_size()))
    }
}

unsafe fn check_datarep(datarep: *const c_char) -> Result<()> {
    let datarep = arg::string("datarep", datarep)?;
    ensure!(
        datarep == b"external32",
        UnsupportedDatarep,
        "datarep is \"{}\", but must be \"external32\"",
        datarep.escape_ascii()
    );
    Ok(())
}

/// `MPI_Pack`.
pub unsafe fn pack<A: Abi, C: Count>(
    inbuf: *const c_void,
    incount: C,
    datatype: A::Datatype,
    outbuf: *mut c_void,
    outsize: C,
    position: *mut C,
    comm: A::Comm,
) -> Result<()> {
    let mpi = runtime::enter()?;
    mpi.comm::<A>("comm", comm)?;
    let elements = mpi.buffer::<A>(&PACK.elements, inbuf, incount, datatype)?;
    drop(mpi);
    let start = PACK.advance(outbuf, outsize, position, elements.len())?;
    elements.read(0, arg::slice_mut("outbuf", start, elements.len())?);
    Ok(())
}

/// `MPI_Unpack`.
pub unsafe fn unpack<A: Abi, C: Count>(
    inbuf: *const c_void,
    insize: C,
    position: *mut C,
    outbuf: *mut c_void,
    outcount: C,
    datatype: A::Datatype,
    comm: A::Comm,
) -> Result<()> {
    let mpi = runtime::enter()?;
    mpi.comm::<A>("comm", comm)?;
    let elements = mpi.buffer::<A>(&UNPACK.elements, outbuf, outcount, datatype)?;
    drop(mpi);
    let start = UNPACK.advance(inbuf, insize, position, elements.len())?;
    elements.write(0, arg::slice("inbuf", start, elements.len())?);
    Ok(())
}

/// `MPI_Pack_size`.
pub unsafe fn pack_size<A: Abi, C: Count>(
    incount: C,
    datatype: A::Datatype,
    comm: A::Comm,
    size: *mut C,
) -> Result<()> {
    runtime::enter()?.comm::<A>("comm", comm)?;
    let bytes = incount.count("incount")?.checked_mul(size_of_type::<A>(datatype)?);
    arg::write("size", size, C::or_undefined::<A>(bytes))
}

/// `MPI_Pack_external`.
pub unsafe fn pack_external<A: Abi, C: Count, P: Count>(
    datarep: *const c_char,
    inbuf: *const c_void,
    incount: C,
    datatype: A::Datatype,
    outbuf: *mut c_void,
    outsize: P,
    position: *mut P,
) -> Result<()> {
    let (datatype, count, len) = PACK.external::<A>(datarep, inbuf, incount, datatype)?;
    let start = PACK.advance(outbuf, outsize, position, len)?;
    datatype.pack_external32(inbuf.cast(), count, arg::slice_mut("outbuf", start, len)?);
    Ok(())
}

/// `MPI_Unpack_external`.
pub unsafe fn unpack_external<A: Abi, C: Count, P: Count>(
    datarep: *const c_char,
    inbuf: *const c_void,
    insize: P,
    position: *mut P,
    outbuf: *mut c_void,
    outcount: C,
    datatype: A::Datatype,
) -> Result<()> {
    let (datatype, count, len) = UNPACK.external::<A>(datarep, outbuf, outcount, datatype)?;
    let start = UNPACK.advance(inbuf, insize, position, len)?;
    datatype.unpack_external32(outbuf.cast(), count, arg::slice("inbuf", start, len)?);
    Ok(())
}

/// `MPI_Pack_external_size`.
pub unsafe fn pack_external_size<A: Abi, C: Count, P: Count>(
    datarep: *const c_char,
    incount: C,
    datatype: A::Datatype,
    size: *mut P,
) -> Result<()> {
    check_datarep(datarep)?;
    let each = inspect::<A, _>(datatype, |datatype| datatype.external32_size())?;
    arg::write("size", size, P::or_undefined::<A>(incount.count("incount")?.checked_mul(each)))
}
