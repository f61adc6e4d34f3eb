//! One rank's descriptor for a file, and the system calls on it.
#![allow(unsafe_code, reason = "rustix has no range locks, no portable preallocation and no checked close")]

use std::fmt::Display;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::mapped::Mapping;
use crate::name::Name;
use crate::{Direction, Error, Mode, Result};

/// The file systems of one host, on which a mapping and `write` meet in the same pages.
const LOCAL_FILE_SYSTEMS: [libc::c_long; 5] = [
    libc::EXT4_SUPER_MAGIC,
    libc::XFS_SUPER_MAGIC,
    libc::BTRFS_SUPER_MAGIC,
    libc::TMPFS_MAGIC,
    libc::OVERLAYFS_SUPER_MAGIC,
];

fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).map_err(|cause| Error::cannot(format_args!("delete {path:?}"), cause))
}

/// Deletes the file that `name` stands for.
pub fn delete(name: &[u8]) -> Result<()> {
    remove(Name::parse(name)?.path)
}

/// An open file.
pub struct Storage {
    file: fs::File,
    /// Absolute, since the program may change its directory.
    path: PathBuf,
    is_writable: bool,
    /// An NFS client serves reads from its cache and writes back whole pages, unless it holds a lock on part of the file.
    is_nfs: bool,
    pub(crate) is_mappable: bool,
    /// The file as a mapping needs it. It stays open, since closing any descriptor drops the program's own locks.
    both_ways: OnceLock<Option<fs::File>>,
    /// Held with every lock, since the threads that share a descriptor share its locks too.
    locking: Mutex<()>,
}

/// A lock on part of a file, against every other descriptor.
pub(crate) struct Lock<'a> {
    storage: &'a Storage,
    span: Range<usize>,
    _threads: MutexGuard<'a, ()>,
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        // Closing the file releases what this could not.
        let _ = self.storage.set_lock(libc::F_UNLCK, &self.span);
    }
}

impl Storage {
    /// Opens the file that `name` stands for. If that makes it, it gets `permissions` less the umask.
    pub(crate) fn open(name: &[u8], mode: Mode, permissions: u32) -> Result<Self> {
        let Name { path, says_nfs } = Name::parse(name)?;
        let open = || {
            let mut options = OpenOptions::new();
            options.read(mode.read).write(mode.write).mode(permissions);
            let file = options.create(mode.create).create_new(mode.create && mode.exclusive).open(path)?;
            let (metadata, file_system) = (file.metadata()?, rustix::fs::fstatfs(&file)?.f_type);
            if metadata.is_dir() {
                return Err(io::Error::from_raw_os_error(libc::EISDIR));
            }
            let is_nfs = says_nfs || file_system == rustix::fs::NFS_SUPER_MAGIC;
            Ok(Self {
                file,
                path: path::absolute(path)?,
                is_writable: mode.write,
                is_nfs,
                is_mappable: !is_nfs && metadata.is_file() && LOCAL_FILE_SYSTEMS.contains(&file_system),
                both_ways: OnceLock::new(),
                locking: Mutex::new(()),
            })
        };
        open().map_err(|cause| Error::cannot(format_args!("open {path:?}"), cause))
    }

    fn cannot(&self, what: impl Display) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::cannot(format_args!("{what} {:?}", self.path), cause)
    }

    fn set_lock(&self, kind: libc::c_int, span: &Range<usize>) -> io::Result<()> {
        let (l_start, l_len) = (span.start as i64, span.len() as i64);
        let lock =
            libc::flock { l_type: kind as i16, l_whence: libc::SEEK_SET as i16, l_start, l_len, l_pid: 0 };
        // SAFETY: the descriptor is open, and the command takes a pointer to that struct.
        while unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLKW, &lock) } != 0 {
            let cause = io::Error::last_os_error();
            if cause.kind() != ErrorKind::Interrupted {
                return Err(cause);
            }
        }
        Ok(())
    }

    /// Locks `span` for an access, if that is to be atomic or the file system needs it.
    pub(crate) fn protect(
        &self,
        direction: Direction,
        span: Range<usize>,
        is_atomic: bool,
    ) -> Result<Option<Lock<'_>>> {
        if span.is_empty() || !(is_atomic || self.is_nfs) {
            return Ok(None);
        }
        let threads = self.locking.lock().expect("a panic ends the process");
        let kind = if direction == Direction::Write { libc::F_WRLCK } else { libc::F_RDLCK };
        let who = if is_atomic { "atomic mode" } else { "NFS" };
        self.set_lock(kind, &span).map_err(self.cannot(format_args!("take the lock that {who} needs on")))?;
        Ok(Some(Lock { storage: self, span, _threads: threads }))
    }

    /// Fills `out` from `offset` on, as far as the file reaches, and says how far that was.
    pub(crate) fn read(&self, offset: usize, out: &mut [u8]) -> Result<usize> {
        let (len, mut done) = (out.len(), 0);
        while done < len {
            match self.file.read_at(&mut out[done..], (offset + done) as u64) {
                Ok(0) => break,
                Ok(more) => done += more,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => {
                    return Err(self.cannot(format_args!("read {len} bytes at offset {offset} of"))(cause));
                }
            }
        }
        Ok(done)
    }

    /// Stores all of `data` from `offset` on.
    pub(crate) fn write(&self, offset: usize, data: &[u8]) -> Result<()> {
        let written = self.file.write_all_at(data, offset as u64);
        written.map_err(self.cannot(format_args!("write {} bytes at offset {offset} of", data.len())))
    }

    /// Maps `span`, which must lie within the file, if the system allows.
    pub(crate) fn map(&self, span: Range<usize>) -> Option<Mapping> {
        let both_ways = self.both_ways.get_or_init(|| {
            let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
            OpenOptions::new().read(true).write(true).open(path).ok()
        });
        Mapping::new(both_ways.as_ref().filter(|_| candor_os::limits::is_unfiltered())?, span)
    }

    /// The length of the file.
    pub fn size(&self) -> Result<usize> {
        // Any lock makes an NFS client ask the server again. No access reaches this byte, so none is held up.
        let direction = if self.is_writable { Direction::Write } else { Direction::Read };
        let _lock = self.protect(direction, i64::MAX as usize - 1..i64::MAX as usize, false)?;
        Ok(self.file.metadata().map_err(self.cannot("find the size of"))?.len() as usize)
    }

    /// Cuts or extends the file.
    pub fn set_size(&self, size: usize) -> Result<()> {
        self.file.set_len(size as u64).map_err(self.cannot(format_args!("give a size of {size} bytes to")))
    }

    /// Makes sure of space for the first `size` bytes.
    pub fn preallocate(&self, size: usize) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // SAFETY: the descriptor is open.
        match unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as i64) } {
            0 => Ok(()),
            code => Err(self.cannot(format_args!("allocate {size} bytes for"))(
                io::Error::from_raw_os_error(code),
            )),
        }
    }

    /// Sends what this host has written to the storage device.
    pub fn sync(&self) -> Result<()> {
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to send.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            synced => synced.map_err(self.cannot("flush")),
        }
    }

    /// Reports the failed writes that a network file system tells of only when a descriptor is closed.
    pub(crate) fn flush(&self) -> Result<()> {
        // A program that has run out of descriptors must still be able to close its files.
        let Ok(copy) = self.file.try_clone() else { return self.sync() };
        // SAFETY: nothing else owns the copy.
        match unsafe { libc::close(copy.into_raw_fd()) } {
            0 => Ok(()),
            _ => Err(self.cannot("finish writing")(io::Error::last_os_error())),
        }
    }

    pub(crate) fn delete(&self) -> Result<()> {
        remove(&self.path)
    }
}
