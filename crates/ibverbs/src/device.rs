//! Finds and opens adapters, and says what they can do.

use std::ffi::{CStr, c_char, c_void};
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;

use crate::memory::fork_copies_pinned_pages;
use crate::sys::{self, Handle, Verbs, check, ibv_context, ibv_device};

const SOFT_ROCE_VENDOR: u32 = 0xff_ffff;

/// Whether the kernel knows of any adapter. This opens no library.
pub fn is_present() -> bool {
    std::fs::read_dir("/sys/class/infiniband").is_ok_and(|mut entries| entries.next().is_some())
}

/// An adapter that has not been opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// Such as `mlx5_0`.
    pub name: String,
    /// Whether it speaks iWARP, and not InfiniBand or RoCE.
    pub is_iwarp: bool,
    /// Whether it has reliable connections, as EFA and usNIC do not.
    pub has_connections: bool,
}

/// The adapters that have a driver, by name.
pub fn list() -> io::Result<Vec<Listing>> {
    let calls = Verbs::get()?;
    // Drivers keep their queues in private memory, which on an older kernel a `fork` would take from the adapter.
    // The cure keeps all registered pages from the child, and some versions apply it even where it is not needed.
    if !fork_copies_pinned_pages() {
        // This fails only if the program has itself registered memory, and so has settled the matter.
        // SAFETY: it takes no arguments.
        unsafe { (calls.ibv_fork_init)() };
    }
    let mut found = with_devices(calls, |devices| {
        // SAFETY: the devices live as long as their list.
        devices.iter().map(|&device| unsafe { listing(device) }).collect::<Vec<_>>()
    })?;
    found.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

fn with_devices<R>(calls: &Verbs, visit: impl FnOnce(&[*mut ibv_device]) -> R) -> io::Result<R> {
    let mut count = 0;
    // SAFETY: the list has as many entries as the call says, until it is freed.
    unsafe {
        let list = Handle::new("ibv_get_device_list", (calls.ibv_get_device_list)(&mut count))?;
        let result = visit(std::slice::from_raw_parts(list.get(), count as usize));
        (calls.ibv_free_device_list)(list.get());
        Ok(result)
    }
}

/// # Safety
/// `device` is alive.
pub(crate) unsafe fn listing(device: *mut ibv_device) -> Listing {
    // SAFETY: the caller's promise.
    let (name, transport) = unsafe { (text((*device).name.as_ptr()), (*device).transport_type) };
    let is_iwarp = transport == sys::IBV_TRANSPORT_IWARP;
    Listing { name, is_iwarp, has_connections: is_iwarp || transport == sys::IBV_TRANSPORT_IB }
}

/// # Safety
/// `start` is a C string.
pub(crate) unsafe fn text(start: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}

/// With what an adapter's atomic operations are atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomics {
    /// It has none.
    None,
    /// Only with others of the same adapter.
    Adapter,
    /// Also with those of the CPUs and of other adapters.
    Global,
}

/// What reliable connections can do with memory that is paged in on demand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Paging {
    /// A range can be registered so.
    pub explicit: bool,
    /// The whole address space can.
    pub implicit: bool,
    /// It can be sent from.
    pub send: bool,
    /// It serves RDMA writes.
    pub write: bool,
    /// It serves RDMA reads.
    pub read: bool,
    /// It serves atomic operations.
    pub atomic: bool,
}

/// What an adapter says that it can do.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many ports it has. They count from 1.
    pub ports: u8,
    /// The longest region.
    pub max_mr_size: u64,
    /// How many regions there can be, among all processes.
    pub regions: usize,
    /// The deepest queue of a queue pair.
    pub queue_depth: usize,
    /// The deepest completion queue.
    pub completion_depth: usize,
    /// The deepest shared receive queue, or 0 if there are none.
    pub shared_depth: usize,
    /// How many reads and atomic operations a connection can have under way, in either role.
    pub reads: u8,
    /// Its atomic operations.
    pub atomics: Atomics,
    /// Its paging on demand.
    pub paging: Paging,
    /// Whether it is the kernel's Soft-RoCE, which mishandles some repeated packets.
    pub is_soft_roce: bool,
}

/// Something that befell an adapter.
#[derive(Clone, Debug)]
pub struct Event {
    /// Whether it ends all traffic, and may show in no completion.
    pub is_fatal: bool,
    /// What it was, in the library's words.
    pub words: String,
}

/// An open adapter with one protection domain. Clones are the same device.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Open>);

pub(crate) struct Open {
    pub calls: &'static Verbs,
    pub context: Context,
    pub domain: Handle<c_void>,
    listing: Listing,
    limits: Limits,
}

pub(crate) struct Context {
    pub handle: Handle<ibv_context>,
    /// Absent if the context is `librdmacm`'s.
    pub closer: Option<&'static Verbs>,
}

impl Device {
    /// Opens an adapter for connections that are made by hand. [`crate::cm::open`] is the other way.
    pub fn open(wanted: &Listing) -> io::Result<Self> {
        let calls = Verbs::get()?;
        // SAFETY: the devices live as long as their list, and an open one outlives it.
        let handle = with_devices(calls, |devices| unsafe {
            let device = devices.iter().find(|&&device| listing(device) == *wanted);
            Handle::new("ibv_open_device", (calls.ibv_open_device)(*device.ok_or(io::ErrorKind::NotFound)?))
        })??;
        Self::new(Context { handle, closer: Some(calls) }, wanted)
    }

    pub(crate) fn new(context: Context, listing: &Listing) -> io::Result<Self> {
        let calls = Verbs::get()?;
        let limits = limits(calls, &context.handle)?;
        // SAFETY: the context is open.
        let domain = Handle::new("ibv_alloc_pd", unsafe { (calls.ibv_alloc_pd)(context.handle.get()) })?;
        let device = Self(Arc::new(Open { calls, context, domain, listing: listing.clone(), limits }));
        sys::never_block(device.as_fd())?;
        Ok(device)
    }

    /// Such as `mlx5_0`.
    pub fn name(&self) -> &str {
        &self.0.listing.name
    }

    /// Whether it speaks iWARP.
    pub fn is_iwarp(&self) -> bool {
        self.0.listing.is_iwarp
    }

    /// What it can do.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The next event, if there is one.
    pub fn next_event(&self) -> Option<Event> {
        let calls = self.0.calls;
        // SAFETY: the event is filled in before it is read, and is acknowledged once.
        unsafe {
            let mut event: sys::ibv_async_event = zeroed();
            ((calls.ibv_get_async_event)(self.context(), &mut event) == 0).then_some(())?;
            (calls.ibv_ack_async_event)(&mut event);
            let fatal = [sys::IBV_EVENT_CQ_ERR, sys::IBV_EVENT_DEVICE_FATAL, sys::IBV_EVENT_SRQ_ERR];
            let words = text((calls.ibv_event_type_str)(event.event_type));
            Some(Event { is_fatal: fatal.contains(&event.event_type), words })
        }
    }

    #[inline(always)]
    pub(crate) fn context(&self) -> *mut ibv_context {
        self.0.context.handle.get()
    }

    /// The driver's own functions, which the header calls inline.
    #[inline(always)]
    pub(crate) fn driver(&self) -> &sys::ibv_context_ops {
        // SAFETY: the table lives as long as the context, and never changes.
        unsafe { &(*self.context()).ops }
    }
}

fn limits(calls: &Verbs, context: &Handle<ibv_context>) -> io::Result<Limits> {
    let context = context.get();
    // SAFETY: this is the header's `ibv_query_device_ex`. All zeros is a valid record.
    let sys::ibv_device_attr_ex { orig_attr: plain, odp_caps, .. } = unsafe {
        let mut record: sys::ibv_device_attr_ex = zeroed();
        let extension = context.cast::<sys::Extension>().wrapping_sub(1);
        let is_extended = (*context).abi_compat.addr() == usize::MAX
            && (*extension).sz >= size_of::<sys::Extension>() + size_of::<ibv_context>();
        let query = if is_extended { (*extension).query_device_ex } else { None };
        if query.is_none_or(|query| query(context, null_mut(), &mut record, size_of_val(&record)) != 0) {
            record = zeroed();
            check("ibv_query_device", (calls.ibv_query_device)(context, &mut record.orig_attr))?;
        }
        record
    };
    let in_general = |bit| odp_caps.general_caps & u64::from(bit) != 0;
    let connected = |bit| odp_caps.per_transport_caps[0] & bit != 0;
    Ok(Limits {
        ports: plain.phys_port_cnt,
        max_mr_size: plain.max_mr_size,
        regions: plain.max_mr as usize,
        queue_depth: plain.max_qp_wr as usize,
        completion_depth: plain.max_cqe as usize,
        shared_depth: if plain.max_srq > 0 { plain.max_srq_wr as usize } else { 0 },
        reads: plain.max_qp_rd_atom.min(plain.max_qp_init_rd_atom).try_into().unwrap_or(u8::MAX),
        atomics: match plain.atomic_cap {
            sys::IBV_ATOMIC_HCA => Atomics::Adapter,
            sys::IBV_ATOMIC_GLOB => Atomics::Global,
            _ => Atomics::None,
        },
        paging: Paging {
            explicit: in_general(sys::IBV_ODP_SUPPORT),
            implicit: in_general(sys::IBV_ODP_SUPPORT_IMPLICIT),
            send: connected(sys::IBV_ODP_SUPPORT_SEND),
            write: connected(sys::IBV_ODP_SUPPORT_WRITE),
            read: connected(sys::IBV_ODP_SUPPORT_READ),
            atomic: connected(sys::IBV_ODP_SUPPORT_ATOMIC),
        },
        is_soft_roce: plain.vendor_id == SOFT_ROCE_VENDOR,
    })
}

impl AsFd for Device {
    /// Readable when there is an event.
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the context owns the descriptor.
        unsafe { BorrowedFd::borrow_raw((*self.context()).async_fd) }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        // SAFETY: all that was made in the domain held this device, and so is gone.
        unsafe { (self.calls.ibv_dealloc_pd)(self.domain.get()) };
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: as above.
        self.closer.map(|calls| unsafe { (calls.ibv_close_device)(self.handle.get()) });
    }
}
