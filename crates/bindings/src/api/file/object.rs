//! What a file's handle names, and who hears of its errors.

use std::sync::{Arc, Mutex, MutexGuard};

use candor_engine::{Key, Slab};
use candor_io::{Direction, Hints};

use super::access::Place;
use super::ranks::Members;
use super::shared_pointer::SharedPointer;
use super::view::FileView;
use crate::api::prelude::*;
use crate::{ErrorHandler, Subject, lock};

pub(super) static FILES: Mutex<Slab<Arc<OpenFile>>> = Mutex::new(Slab::new());
/// The handler of `MPI_FILE_NULL`, which new files inherit.
pub(super) static DEFAULT_HANDLER: Mutex<ErrorHandler> = Mutex::new(ErrorHandler::RETURN);

/// An open file. An operation that is under way keeps it alive.
pub(super) struct OpenFile {
    pub io: candor_io::File,
    pub name: Vec<u8>,
    pub amode: c_int,
    pub members: Members,
    pub shared_pointer: SharedPointer,
    pub settings: Mutex<Settings>,
}

/// What the program can change. It is locked only to be read or written.
pub(super) struct Settings {
    pub view: Arc<FileView>,
    /// The individual pointer, in bytes of the view.
    pub position: usize,
    pub hints: Hints,
    pub is_atomic: bool,
    pub error_handler: ErrorHandler,
    /// The split collective that has begun, and the bytes that its end reports.
    pub split: Option<(Split, usize)>,
}

/// Which pair of calls a split collective is.
pub(super) type Split = (Direction, std::mem::Discriminant<Place>);

impl OpenFile {
    pub fn settings(&self) -> MutexGuard<'_, Settings> {
        lock(&self.settings)
    }

    pub fn view(&self) -> Arc<FileView> {
        self.settings().view.clone()
    }

    pub fn is_sequential<A: Abi>(&self) -> bool {
        self.amode & A::MODE_SEQUENTIAL != 0
    }

    /// Refuses a call that needs random access, if the file has none.
    pub fn check_random<A: Abi>(&self) -> Result<()> {
        ensure!(
            !self.is_sequential::<A>(),
            UnsupportedOperation,
            "fh was opened with MPI_MODE_SEQUENTIAL, which allows only the shared pointer"
        );
        Ok(())
    }

    pub fn check_allowed(&self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read => ensure!(self.io.mode.read, Access, "fh was opened with MPI_MODE_WRONLY"),
            Direction::Write => ensure!(self.io.mode.write, ReadOnly, "fh was opened with MPI_MODE_RDONLY"),
        }
        Ok(())
    }

    /// Sends `error` to the handler of this file, whose key is `key`.
    pub fn blame(&self, key: Key, error: Error) -> Error {
        error.on(Subject::File(Some(key)), self.settings().error_handler.clone())
    }
}

/// Runs a call that has no file, whose errors go to the handler of `MPI_FILE_NULL`.
pub(super) fn without_file<R>(call: impl FnOnce() -> Result<R>) -> Result<R> {
    drop(runtime::enter()?);
    call().map_err(|error| error.on(Subject::File(None), lock(&DEFAULT_HANDLER).clone()))
}

/// The file that the argument `fh` is a handle of.
pub(super) fn find<A: Abi>(fh: A::File) -> Result<(Key, Arc<OpenFile>)> {
    without_file(|| match fh.decode() {
        Decoded::Object(key) if let Some(file) = lock(&FILES).get(key) => Ok((key, file.clone())),
        _ => Err(fh.invalid("fh")),
    })
}

/// Runs a call on a file, whose handler then hears of any error.
pub(super) fn with_file<A: Abi>(fh: A::File, call: impl FnOnce(&OpenFile) -> Result<()>) -> Result<()> {
    let (key, file) = find::<A>(fh)?;
    call(&file).map_err(|error| file.blame(key, error))
}
