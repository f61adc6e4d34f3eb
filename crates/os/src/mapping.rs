//! Anonymous shared memory.
#![allow(unsafe_code, reason = "maps and unmaps memory")]

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, fstat, ftruncate, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

/// Whether the host promises no more memory than it has.
static IS_STRICT: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
});

/// A shared mapping of a whole memory file. Its pages cost nothing until they are touched.
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
    /// How much more was mapped for the sake of alignment, and how much of that lies before the start.
    slack: usize,
    skip: usize,
}

// SAFETY: a mapping belongs to the process, and only lends out a raw address.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Makes a file of `len` zero bytes that has no name, so it goes when its last user does.
    pub fn create_file(len: usize) -> io::Result<OwnedFd> {
        // The kernel would answer with SIGXFSZ.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < len as u64) {
            return Err(Errno::FBIG.into());
        }
        let file = memfd_create("candor", MemfdFlags::CLOEXEC)?;
        ftruncate(&file, len as u64)?;
        if *IS_STRICT {
            // Taking pages until one is refused would starve every process first.
            ensure_room(len)?;
            commit(&file, len)?;
        }
        Ok(file)
    }

    /// Maps all of `file`.
    pub fn new(file: impl AsFd) -> io::Result<Self> {
        Self::aligned(file, 1)
    }

    /// Maps all of `file` at a multiple of `alignment`, which is a power of two.
    pub fn aligned(file: impl AsFd, alignment: usize) -> io::Result<Self> {
        let len = fstat(&file)?.st_size as usize;
        let slack = alignment.saturating_sub(rustix::param::page_size());
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let taken = unsafe { mmap(ptr::null_mut(), len + slack, access, MapFlags::SHARED, &file, 0) }?;
        let skip = taken.addr().wrapping_neg() % alignment;
        let start = taken.wrapping_byte_add(skip);
        let mapping =
            Self { start: NonNull::new(start.cast()).expect("mmap never gives null"), len, skip, slack };
        if skip != 0 {
            // SAFETY: it replaces a part of what was just mapped.
            unsafe { mmap(start, len, access, MapFlags::SHARED | MapFlags::FIXED, &file, 0) }?;
        }
        // Dumping core would touch, and so allocate, every page.
        // SAFETY: this advice leaves the contents alone.
        unsafe { madvise(start, len, Advice::LinuxDontDump) }?;
        crate::pages::own(start.addr()..start.addr() + len);
        Ok(mapping)
    }

    /// The first byte, which starts a page.
    #[inline]
    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    /// The length in bytes.
    pub fn size(&self) -> usize {
        self.len
    }
}

/// Fails with [`io::ErrorKind::OutOfMemory`] if the host does not overcommit, and has no `len` bytes left.
pub fn ensure_room(len: usize) -> io::Result<()> {
    // SAFETY: the kernel chooses the address, and nothing uses the range.
    let trial = || unsafe {
        mmap_anonymous(ptr::null_mut(), len.max(1), ProtFlags::WRITE, MapFlags::PRIVATE)
            .and_then(|start| munmap(start, len.max(1)))
    };
    if *IS_STRICT && trial().is_err() {
        let cause = format!("the host has no {len} more bytes to commit, and vm.overcommit_memory is 2");
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, cause));
    }
    Ok(())
}

/// Takes all pages of `file` now. A host that does not overcommit refuses a page that is touched later with SIGBUS.
fn commit(file: &OwnedFd, len: usize) -> io::Result<()> {
    // A signal undoes the call that it interrupts, so each is short.
    const STEP: usize = 256 << 10;
    let take =
        |start: usize| fallocate(file, FallocateFlags::empty(), start as u64, STEP.min(len - start) as u64);
    Ok((0..len).step_by(STEP).try_for_each(|start| retry_on_intr(|| take(start)))?)
}

impl Drop for Mapping {
    fn drop(&mut self) {
        crate::pages::disown(self.start.addr().get());
        // SAFETY: this is the range that `aligned` mapped. Unmapping a valid range cannot fail.
        let _ = unsafe { munmap(self.start.as_ptr().sub(self.skip).cast(), self.len + self.slack) };
    }
}
