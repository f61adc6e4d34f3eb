//! Candor's libraries, which lie beside this one, and the names of those that they replace.

use core::ffi::CStr;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use rustix::mm::{Advice, madvise};

use crate::elf::Tables;
use crate::text::{Name, after, file_name, is};

#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    Mpi,
    Fortran,
    Cxx,
    StandardAbi,
}

const ALL: [Library; 4] = [Library::Mpi, Library::Fortran, Library::Cxx, Library::StandardAbi];

/// Each one's path, as a C string. They are copies, since a program may write over its environment.
static PATHS: [[AtomicU8; 512]; ALL.len()] = [const { [const { AtomicU8::new(0) }; _] }; _];
static FILES: [AtomicPtr<u8>; ALL.len()] = [const { AtomicPtr::new(null_mut()) }; _];
static SIZES: [AtomicUsize; ALL.len()] = [const { AtomicUsize::new(0) }; _];

/// Notes where the libraries are. `folder` ends with a slash.
pub fn locate(folder: &[u8]) {
    for (library, copy) in ALL.iter().zip(&PATHS) {
        let path = folder.iter().chain(library.sonames()[0]);
        copy.iter().take(copy.len() - 1).zip(path).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
    }
}

/// Lets go of the pages that were read, which the kernel may have mapped by the mebibyte. A later look maps them again.
pub fn release_pages() {
    for (file, size) in FILES.iter().zip(&SIZES).filter(|(file, _)| !file.load(Relaxed).is_null()) {
        // SAFETY: the mapping is of a file and was never written, so it reads the same afterwards.
        let _ = unsafe { madvise(file.load(Relaxed).cast(), size.load(Relaxed), Advice::LinuxDontNeed) };
    }
}

impl Library {
    /// Candor's name, which is MPICH's and Intel's, then Debian's and MVAPICH's.
    fn sonames(self) -> &'static [&'static [u8]] {
        match self {
            Self::Mpi => &[b"libmpi.so.12", b"libmpich.so.12", b"libmpi.so.0"],
            Self::Fortran => &[b"libmpifort.so.12", b"libmpichfort.so.12", b"libmpifort.so.0"],
            Self::Cxx => &[b"libmpicxx.so.12", b"libmpichcxx.so.12", b"libmpicxx.so.0"],
            Self::StandardAbi => &[b"libmpi_abi.so.1"],
        }
    }

    /// The one that stands for the file at `path`, whose name may have minor versions after the soname.
    pub fn replacing(path: &[u8]) -> Option<Self> {
        let file = file_name(path);
        let is_named = |soname: &&[u8]| matches!(after(file, soname), Some([] | [b'.', ..]));
        let by_soname = ALL.iter().copied().find(|library| library.sonames().iter().any(is_named));
        by_soname.or(is(file, b"libmpi_abi.so").then_some(Self::StandardAbi))
    }

    /// Whether it only passes another language's calls on to `libmpi`.
    pub fn is_binding(self) -> bool {
        matches!(self, Self::Fortran | Self::Cxx)
    }

    /// Empty before [`locate`].
    pub fn path(self) -> Name {
        // SAFETY: the last byte stays 0, and none changes after `locate`.
        unsafe { Name::new(PATHS[self as usize].as_ptr().cast()) }
    }

    /// Whether `path` leads to this very file.
    pub fn is_at(self, path: &CStr) -> bool {
        let inode = |path| rustix::fs::stat(path).ok().map(|file| (file.st_dev, file.st_ino));
        inode(path).is_some_and(|found| Some(found) == inode(self.path().c_str()))
    }

    /// `None` if the file cannot be read.
    pub fn tables(self) -> Option<Tables> {
        let file = &FILES[self as usize];
        if file.load(Relaxed).is_null() {
            let (start, size) = Tables::map(self.path().c_str())?;
            SIZES[self as usize].store(size, Relaxed);
            file.store(start, Relaxed);
        }
        // SAFETY: it is the mapping of a library.
        unsafe { Tables::of_file(file.load(Relaxed)) }
    }
}
