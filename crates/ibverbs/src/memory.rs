//! Memory that an adapter may use.

use std::io;
use std::ops::BitOr;
use std::sync::LazyLock;

use candor_os::{Mapping, fork, pages};
use rustix::mm::{Advice, madvise};

use crate::Device;
use crate::sys::{self, Handle};

/// Whether the kernel gives a forked child copies of pinned pages, so that the parent keeps the adapter's.
pub fn fork_copies_pinned_pages() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| {
        let ask = sys::Verbs::get().ok().and_then(|calls| calls.ibv_is_fork_initialized);
        // SAFETY: it takes no arguments.
        ask.is_some_and(|ask| unsafe { ask() } == sys::IBV_FORK_UNNEEDED)
    });
    *ANSWER
}

/// What an adapter may do with a region, beyond reading it for this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access(u32);

impl Access {
    /// Receives, reads and atomic operations of this process may put their results there.
    pub const LOCAL_WRITE: Self = Self(sys::IBV_ACCESS_LOCAL_WRITE);
    /// Peers may read it.
    pub const REMOTE_READ: Self = Self(sys::IBV_ACCESS_REMOTE_READ);
    /// Peers may write it, and so may this process.
    pub const REMOTE_WRITE: Self = Self(sys::IBV_ACCESS_REMOTE_WRITE | sys::IBV_ACCESS_LOCAL_WRITE);
    /// Peers may change it atomically, and this process may write it.
    pub const REMOTE_ATOMIC: Self = Self(sys::IBV_ACCESS_REMOTE_ATOMIC | sys::IBV_ACCESS_LOCAL_WRITE);
    /// It is not pinned, and follows the process's mappings.
    pub const ON_DEMAND: Self = Self(sys::IBV_ACCESS_ON_DEMAND);

    /// Whether it has all of `other`.
    pub fn allows(self, other: Self) -> bool {
        self | other == self
    }
}

impl BitOr for Access {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Bytes of this process, as its adapter names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local {
    /// The first.
    pub address: u64,
    /// How many.
    pub len: u32,
    /// The key of their region. Data that is sent inline needs none.
    pub key: u32,
}

/// A place in a peer's memory, as the peer's adapter names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remote {
    /// Its address in the peer.
    pub address: u64,
    /// The key of its region.
    pub key: u32,
}

impl Remote {
    /// The place `offset` bytes further on.
    pub fn at(self, offset: usize) -> Self {
        Self { address: self.address + offset as u64, ..self }
    }
}

/// Registered memory. Dropping this takes it from the adapter.
pub struct Region {
    handle: Handle<sys::ibv_mr>,
    local_key: u32,
    remote_key: u32,
    device: Device,
}

impl Device {
    /// Registers `len` bytes from `start`.
    ///
    /// # Safety
    /// While the region lives, the bytes may be read and written at any time, as far as `access` allows.
    pub unsafe fn register(&self, start: *mut u8, len: usize, access: Access) -> io::Result<Region> {
        // Once anyone has called `ibv_fork_init` or set `RDMAV_FORK_SAFE`, rdma-core before 51 keeps registered
        // pages from a child even where that is not needed, and does not say so.
        fork::postponed(|| {
            // SAFETY: the kernel checks the range, and the caller answers for its use.
            let region = unsafe {
                let made = (self.0.calls.ibv_reg_mr)(self.0.domain.get(), start.cast(), len, access.0);
                let handle = Handle::new("ibv_reg_mr", made)?;
                Region { handle, local_key: (*made).lkey, remote_key: (*made).rkey, device: self.clone() }
            };
            if fork_copies_pinned_pages() {
                let pages = pages::hull(&(start.addr()..start.addr() + len));
                // The kernel refuses this for special mappings, such as a device's. Their regions serve as well.
                // SAFETY: this advice changes only what a child inherits.
                _ = unsafe { madvise(start.with_addr(pages.start).cast(), pages.len(), Advice::LinuxDoFork) };
            }
            Ok(region)
        })
    }
}

impl Region {
    /// Names `len` bytes of the region, from `start`.
    #[inline]
    pub fn local(&self, start: *const u8, len: usize) -> Local {
        let len = len.try_into().expect("a work request moves less than 4 GiB");
        Local { address: start.expose_provenance() as u64, len, key: self.local_key }
    }

    /// Names a place in the region for peers.
    #[inline]
    pub fn remote(&self, start: *const u8) -> Remote {
        Remote { address: start.expose_provenance() as u64, key: self.remote_key }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: it is deregistered once. That fails only for a region with windows, and none is ever made.
        unsafe { (self.device.0.calls.ibv_dereg_mr)(self.handle.get()) };
    }
}

/// Zeroed memory that is registered for as long as it exists.
///
/// The mapping is a shared one, so a `fork` never separates the process from the pages that the adapter has.
pub struct Pinned {
    region: Region,
    mapping: Mapping,
}

impl Pinned {
    /// Maps and registers `len` bytes, from the start of a page.
    pub fn new(device: &Device, len: usize, access: Access) -> io::Result<Self> {
        let mapping = Mapping::new(Mapping::create_file(len)?)?;
        // SAFETY: the mapping outlives the region, and only raw addresses of it are given out.
        let region = unsafe { device.register(mapping.start().as_ptr(), len, access) }?;
        Ok(Self { region, mapping })
    }

    /// The length in bytes.
    pub fn size(&self) -> usize {
        self.mapping.size()
    }

    /// The address of the `len` bytes at `offset`.
    #[inline]
    pub fn bytes(&self, offset: usize, len: usize) -> *mut [u8] {
        assert!(offset + len <= self.size());
        std::ptr::slice_from_raw_parts_mut(self.mapping.start().as_ptr().wrapping_add(offset), len)
    }

    /// Names the `len` bytes at `offset`.
    #[inline]
    pub fn local(&self, offset: usize, len: usize) -> Local {
        self.region.local(self.bytes(offset, len).cast(), len)
    }

    /// Names the place at `offset` for peers.
    pub fn remote(&self, offset: usize) -> Remote {
        self.region.remote(self.bytes(offset, 0).cast())
    }
}
