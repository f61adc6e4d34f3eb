//! Completion queues, and sleeping on them.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;
use std::{fmt, io};

use crate::Device;
use crate::device::text;
use crate::sys::{self, Handle, Verbs, check};

/// The end of a work request.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Completion(sys::ibv_wc);

impl Completion {
    /// What the request was posted with.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.wr_id
    }

    /// The number of its queue pair.
    #[inline]
    pub fn pair(&self) -> u32 {
        self.0.qp_num
    }

    /// How many bytes a receive got, or why the request failed.
    #[inline]
    pub fn outcome(&self) -> Result<usize, Fault> {
        match self.0.status {
            sys::IBV_WC_SUCCESS => Ok(self.0.byte_len as usize),
            status => Err(Fault { status, vendor: self.0.vendor_err }),
        }
    }
}

/// Why a work request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    status: u32,
    vendor: u32,
}

impl Fault {
    /// Whether the request was only thrown out, because its connection had ended.
    pub fn is_flush(self) -> bool {
        self.status == sys::IBV_WC_WR_FLUSH_ERR
    }

    /// Whether the other adapter never answered.
    pub fn is_silence(self) -> bool {
        self.status == sys::IBV_WC_RETRY_EXC_ERR
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let calls = Verbs::get().map_err(|_| fmt::Error)?;
        // SAFETY: the library has a string for every number.
        write!(f, "{}", unsafe { text((calls.ibv_wc_status_str)(self.status)) })?;
        if self.vendor != 0 { write!(f, ", vendor's code {:#x}", self.vendor) } else { Ok(()) }
    }
}

/// A completion queue with a channel of its own. Clones are the same queue.
#[derive(Clone)]
pub struct CompletionQueue(Arc<Queue>);

struct Queue {
    handle: Handle<c_void>,
    channel: Channel,
}

struct Channel {
    handle: Handle<sys::ibv_comp_channel>,
    device: Device,
}

impl CompletionQueue {
    /// A queue with room for `depth` completions, whose first makes its descriptor readable.
    ///
    /// Its interrupts go to a vector that is chosen by `spread`.
    pub fn new(device: &Device, depth: usize, spread: u32) -> io::Result<Self> {
        let (calls, context) = (device.0.calls, device.context());
        // SAFETY: the context is open, and the channel outlives the queue.
        let queue = unsafe {
            let handle = Handle::new("ibv_create_comp_channel", (calls.ibv_create_comp_channel)(context))?;
            let channel = Channel { handle, device: device.clone() };
            let vector = spread as c_int % (*context).num_comp_vectors.max(1);
            let made =
                (calls.ibv_create_cq)(context, depth as c_int, null_mut(), channel.handle.get(), vector);
            Self(Arc::new(Queue { handle: Handle::new("ibv_create_cq", made)?, channel }))
        };
        sys::never_block(queue.as_fd())?;
        queue.arm().map(|()| queue)
    }

    /// Takes as many completions as there are, and as fit into `room`.
    #[inline]
    pub fn poll<'a>(&self, room: &'a mut [MaybeUninit<Completion>]) -> io::Result<&'a [Completion]> {
        let poll = self.device().driver().poll_cq.expect("every driver has it");
        // SAFETY: the driver fills in as many as it reports, and no more than there is room for.
        unsafe {
            let count = poll(self.raw(), room.len() as c_int, room.as_mut_ptr().cast());
            let count = usize::try_from(count).map_err(|_| io::Error::other("ibv_poll_cq failed"))?;
            Ok(room[..count].assume_init_ref())
        }
    }

    /// If the descriptor is readable, makes it wait for the next completion, and says so.
    ///
    /// Those that are already in the queue will not make it readable again.
    pub fn rearm(&self) -> io::Result<bool> {
        let calls = self.device().0.calls;
        // SAFETY: the channel serves only this queue, and each event is acknowledged once.
        unsafe {
            if (calls.ibv_get_cq_event)(self.0.channel.handle.get(), &mut null_mut(), &mut null_mut()) != 0 {
                return Ok(false);
            }
            (calls.ibv_ack_cq_events)(self.raw(), 1);
        }
        self.arm().map(|()| true)
    }

    fn arm(&self) -> io::Result<()> {
        let arm = self.device().driver().req_notify_cq.expect("every driver has it");
        // SAFETY: the queue is alive.
        check("ibv_req_notify_cq", unsafe { arm(self.raw(), 0) })
    }

    #[inline(always)]
    pub(crate) fn device(&self) -> &Device {
        &self.0.channel.device
    }

    #[inline(always)]
    pub(crate) fn raw(&self) -> *mut c_void {
        self.0.handle.get()
    }
}

impl AsFd for CompletionQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel owns the descriptor.
        unsafe { BorrowedFd::borrow_raw((*self.0.channel.handle.get()).fd) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: every queue pair that used it held it, and so is gone.
        unsafe { (self.channel.device.0.calls.ibv_destroy_cq)(self.handle.get()) };
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: its queue is gone.
        unsafe { (self.device.0.calls.ibv_destroy_comp_channel)(self.handle.get()) };
    }
}
