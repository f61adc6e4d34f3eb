//! Views, and the positions that count in them.

use std::sync::Arc;

use candor_datatype::{Op, Predefined};
use candor_engine::Routine;
use candor_io::View;

use super::layout::in_file;
use super::object::{OpenFile, with_file};
use super::properties::take_hints;
use super::ranks::as_file_error;
use super::representation::Representation;
use crate::Info;
use crate::api::prelude::*;
use crate::objects::Component;

/// A view, with what the program made it of.
pub(super) struct FileView {
    pub map: View,
    pub representation: Representation,
    etype: Component,
    filetype: Component,
}

impl Default for FileView {
    fn default() -> Self {
        let byte = || Component::Predefined(Decoded::Predefined(Predefined::Byte));
        Self { map: View::default(), representation: Representation::Native, etype: byte(), filetype: byte() }
    }
}

impl FileView {
    /// The position that lies `offset` etypes past `from`.
    pub fn position(&self, from: usize, offset: i64) -> Result<usize> {
        let position = from as i128 + i128::from(offset) * self.map.unit() as i128;
        ensure!(position >= 0, Arg, "offset is {offset}, which lies before the start of the view");
        ensure!(position <= i64::MAX.into(), Arg, "offset is {offset}, which lies past the end of any file");
        Ok(position as usize)
    }

    /// The offset in etypes of a position.
    pub fn offset(&self, position: usize) -> i64 {
        (position / self.map.unit()) as i64
    }
}

/// The position that a seek leads to.
pub(super) fn sought<A: Abi>(
    file: &OpenFile,
    offset: i64,
    whence: c_int,
    current: impl FnOnce() -> Result<usize>,
) -> Result<usize> {
    file.check_random::<A>()?;
    let view = file.view();
    let from = match whence {
        _ if whence == A::SEEK_SET => 0,
        _ if whence == A::SEEK_CUR => current()?,
        _ if whence == A::SEEK_END => view.map.end(file.io.storage.size()?),
        _ => bail!(Arg, "whence is {whence}, but must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END"),
    };
    view.position(from, offset)
}

fn committed<A: Abi>(name: &str, datatype: A::Datatype) -> Result<Component> {
    let mpi = runtime::enter()?;
    mpi.committed::<A>(name, datatype)?;
    Ok(mpi.datatypes.component(datatype.decode()))
}

/// `MPI_File_set_view`.
pub unsafe fn file_set_view<A: Abi>(
    fh: A::File,
    disp: i64,
    etype: A::Datatype,
    filetype: A::Datatype,
    datarep: *const c_char,
    info: A::Info,
) -> Result<()> {
    with_file::<A>(fh, |file| {
        let check = || {
            let displacement = match (disp == A::DISPLACEMENT_CURRENT, file.is_sequential::<A>()) {
                (true, true) => 0,
                (false, false) => disp.non_negative("disp", Class::Arg)?,
                _ => bail!(
                    Arg,
                    "disp is {disp}, but MPI_DISPLACEMENT_CURRENT goes with MPI_MODE_SEQUENTIAL, and only with that"
                ),
            };
            let (etype, filetype) = (committed::<A>("etype", etype)?, committed::<A>("filetype", filetype)?);
            let representation = Representation::named(arg::string("datarep", datarep)?)?;
            let [unit, tile] = [&etype, &filetype].map(|datatype| in_file::<A>(datatype, &representation));
            let map = View::new(displacement, &*unit?, tile?, file.io.mode.write)?;
            Ok((0, (FileView { map, representation, etype, filetype }, Info::from_handle::<A>(info)?)))
        };
        let ranks = file.members.blocking::<A>(Routine::FileSetView)?;
        let (mut view, info) = ranks.concur("nothing", check())?;
        let shared =
            ranks.on_first(|| file.shared_pointer.update::<A>(Op::Replace, 0).map_err(as_file_error))?;
        if file.is_sequential::<A>() {
            view.map.displacement = file.view().map.offset_of(shared)?;
        }
        let mut settings = file.settings();
        take_hints(&mut settings.hints, &info);
        (settings.view, settings.position) = (Arc::new(view), 0);
        Ok(())
    })
}

/// `MPI_File_get_view`.
pub unsafe fn file_get_view<A: Abi>(
    fh: A::File,
    disp: *mut i64,
    etype: *mut A::Datatype,
    filetype: *mut A::Datatype,
    datarep: *mut c_char,
) -> Result<()> {
    with_file::<A>(fh, |file| {
        let (view, etype, filetype) =
            (file.view(), arg::out("etype", etype)?, arg::out("filetype", filetype)?);
        arg::write("disp", disp, view.map.displacement as i64)?;
        arg::write_string("datarep", datarep, A::MAX_DATAREP_STRING as usize, view.representation.name())?;
        let mut mpi = runtime::enter()?;
        etype.set(Handle::encode(mpi.datatypes.new_handle(&view.etype)?));
        filetype.set(Handle::encode(mpi.datatypes.new_handle(&view.filetype)?));
        Ok(())
    })
}

/// `MPI_File_get_byte_offset`.
pub unsafe fn file_get_byte_offset<A: Abi>(fh: A::File, offset: i64, disp: *mut i64) -> Result<()> {
    with_file::<A>(fh, |file| {
        let view = file.view();
        arg::write("disp", disp, view.map.offset_of(view.position(0, offset)?)? as i64)
    })
}

/// `MPI_File_get_type_extent`.
pub unsafe fn file_get_type_extent<A: Abi, C: Count>(
    fh: A::File,
    datatype: A::Datatype,
    extent: *mut C,
) -> Result<()> {
    with_file::<A>(fh, |file| {
        let mpi = runtime::enter()?;
        mpi.datatype::<A>("datatype", datatype)?;
        let datatype = mpi.datatypes.component(datatype.decode());
        drop(mpi);
        arg::write(
            "extent",
            extent,
            C::narrow("extent", in_file::<A>(&datatype, &file.view().representation)?.extent())?,
        )
    })
}
