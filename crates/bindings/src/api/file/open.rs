//! Opening, closing and deleting files, and changing their size.

use std::sync::{Arc, Mutex};

use candor_engine::Routine;
use candor_io::{Direction, File, Hints, Mode, Storage, agree};

use super::object::{DEFAULT_HANDLER, FILES, OpenFile, Settings, find, with_file, without_file};
use super::properties::take_hints;
use super::ranks::{Members, now};
use super::shared_pointer::SharedPointer;
use crate::api::comm::enter_intra;
use crate::api::prelude::*;
use crate::{Info, lock};

fn mode<A: Abi>(amode: c_int) -> Result<Mode> {
    let has = |flags| amode & flags != 0;
    let (access, making) = (A::MODE_RDONLY | A::MODE_RDWR | A::MODE_WRONLY, A::MODE_CREATE | A::MODE_EXCL);
    let others = A::MODE_DELETE_ON_CLOSE | A::MODE_UNIQUE_OPEN | A::MODE_APPEND | A::MODE_SEQUENTIAL;
    let problems = [
        (has(!(access | making | others)), "has a bit that is no file mode"),
        ((amode & access).count_ones() != 1, "must have just one of MPI_MODE_RDONLY, _RDWR and _WRONLY"),
        (has(A::MODE_RDONLY) && has(making), "has MPI_MODE_RDONLY together with _CREATE or _EXCL"),
        (has(A::MODE_RDWR) && has(A::MODE_SEQUENTIAL), "has MPI_MODE_RDWR together with _SEQUENTIAL"),
    ];
    if let Some((_, problem)) = problems.into_iter().find(|(is_so, _)| *is_so) {
        bail!(Amode, "amode is {amode}, which {problem}");
    }
    Ok(Mode {
        read: !has(A::MODE_WRONLY),
        write: !has(A::MODE_RDONLY),
        create: has(A::MODE_CREATE),
        exclusive: has(A::MODE_EXCL),
        delete_on_close: has(A::MODE_DELETE_ON_CLOSE),
    })
}

/// The hints in the file that `ROMIO_HINTS` names. As in ROMIO, one that cannot be read has none.
fn site_hints() -> Hints {
    let bytes = std::env::var_os("ROMIO_HINTS").and_then(|path| std::fs::read(path).ok());
    Hints::from_lines(&String::from_utf8_lossy(&bytes.unwrap_or_default()))
}

/// Opens the file on every member, and gives its name, hints and first position too.
unsafe fn open<'a, A: Abi>(
    members: &Members,
    filename: *const c_char,
    amode: c_int,
    info: A::Info,
) -> Result<(File, &'a [u8], Hints, usize, SharedPointer)> {
    let ranks = members.blocking::<A>(Routine::FileOpen)?;
    let arguments =
        || Ok((arg::string("filename", filename)?, mode::<A>(amode)?, Info::from_handle::<A>(info)?));
    let (name, mode, info) = ranks.concur("amode", arguments().map(|arguments| (amode.into(), arguments)))?;
    members.name_after(name)?;
    let mut hints = site_hints();
    take_hints(&mut hints, &info);
    let file = now(File::open(&ranks, name, mode, &hints))?;
    let position = if amode & A::MODE_APPEND != 0 { ranks.on_first(|| file.storage.size())? } else { 0 };
    Ok((file, name, hints, position, SharedPointer::new::<A>(members, position)?))
}

/// `MPI_File_open`.
pub unsafe fn file_open<A: Abi>(
    comm: A::Comm,
    filename: *const c_char,
    amode: c_int,
    info: A::Info,
    fh: *mut A::File,
) -> Result<()> {
    without_file(|| {
        let fh = arg::new_handle("fh", fh)?;
        let (mpi, parent) = enter_intra::<A>("comm", comm)?;
        let members = Members::of::<A>(mpi, parent)?;
        let (io, name, hints, position, shared_pointer) =
            open::<A>(&members, filename, amode, info).or_else(|error| members.free().and(Err(error)))?;
        let error_handler = lock(&DEFAULT_HANDLER).clone();
        let settings =
            Settings { view: Arc::default(), position, hints, is_atomic: false, error_handler, split: None };
        let file = OpenFile {
            io,
            name: name.to_vec(),
            amode,
            members,
            shared_pointer,
            settings: Mutex::new(settings),
        };
        fh.set(Handle::object(lock(&FILES).insert(Arc::new(file)).ok_or_else(|| Error::too_many("files"))?));
        Ok(())
    })
}

/// `MPI_File_close`. The file is closed even if that reports an error.
pub unsafe fn file_close<A: Abi>(fh: *mut A::File) -> Result<()> {
    let fh = without_file(|| arg::out("fh", fh))?;
    let (key, file) = find::<A>(fh.get())?;
    let close = || {
        let closed = now(file.io.close(&file.members.blocking::<A>(Routine::FileClose)?));
        file.shared_pointer.free::<A>()?;
        file.members.free()?;
        lock(&FILES).remove(key);
        fh.set(Handle::NULL);
        closed
    };
    close().map_err(|error| file.blame(key, error))
}

/// `MPI_File_delete`.
pub unsafe fn file_delete<A: Abi>(filename: *const c_char, info: A::Info) -> Result<()> {
    without_file(|| {
        Info::from_handle::<A>(info)?;
        Ok(candor_io::delete(arg::string("filename", filename)?)?)
    })
}

/// Lets one rank change the size, once every rank has made its earlier accesses.
fn resize<A: Abi>(
    call: Routine,
    fh: A::File,
    size: i64,
    change: fn(&Storage, usize) -> candor_io::Result<()>,
) -> Result<()> {
    with_file::<A>(fh, |file| {
        let ranks = file.members.blocking::<A>(call)?;
        let allowed = file.check_allowed(Direction::Write).and(file.check_random::<A>());
        let size = ranks
            .concur("size", allowed.and(size.non_negative("size", Class::Arg)).map(|bytes| (size, bytes)))?;
        now(agree(&ranks, if file.members.rank == 0 { change(&file.io.storage, size) } else { Ok(()) }))
    })
}

/// `MPI_File_set_size`.
pub fn file_set_size<A: Abi>(fh: A::File, size: i64) -> Result<()> {
    resize::<A>(Routine::FileSetSize, fh, size, Storage::set_size)
}

/// `MPI_File_preallocate`.
pub fn file_preallocate<A: Abi>(fh: A::File, size: i64) -> Result<()> {
    resize::<A>(Routine::FilePreallocate, fh, size, Storage::preallocate)
}

/// `MPI_File_get_size`.
pub unsafe fn file_get_size<A: Abi>(fh: A::File, size: *mut i64) -> Result<()> {
    with_file::<A>(fh, |file| arg::write("size", size, file.io.storage.size()? as i64))
}

/// `MPI_File_sync`. It returns when every rank's writes are on the device, since an aggregator may have made this one's.
pub fn file_sync<A: Abi>(fh: A::File) -> Result<()> {
    with_file::<A>(fh, |file| {
        let ranks = file.members.blocking::<A>(Routine::FileSync)?;
        now(agree(&ranks, if file.io.mode.write { file.io.storage.sync() } else { Ok(()) }))
    })
}
