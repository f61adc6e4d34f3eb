//! Queue pairs, and the receive queue that several can share.

use std::ffi::{c_uint, c_void};
use std::io;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::Arc;

use crate::sys::{self, Handle, check, ibv_qp_attr};
use crate::{Atomics, CompletionQueue, Device, Local, Manner, Route, Work, cm};

/// As a count of retries when the receiver is not ready, this means that there is no limit.
pub(crate) const FOR_EVER: u8 = 7;
/// The code for a pause of 0.12 ms before such a retry.
const NOT_READY_PAUSE: u8 = 7;

/// A receive queue for many connections. Clones are the same queue.
#[derive(Clone)]
pub struct SharedQueue(Arc<Shared>);

struct Shared {
    handle: Handle<c_void>,
    device: Device,
}

impl SharedQueue {
    /// A queue for `depth` receives.
    pub fn new(device: &Device, depth: usize) -> io::Result<Self> {
        let attr = sys::ibv_srq_attr { max_wr: depth as u32, max_sge: 1, srq_limit: 0 };
        let mut wishes = sys::ibv_srq_init_attr { srq_context: null_mut(), attr };
        // SAFETY: the domain is alive.
        let made = unsafe { (device.0.calls.ibv_create_srq)(device.0.domain.get(), &mut wishes) };
        Ok(Self(Arc::new(Shared { handle: Handle::new("ibv_create_srq", made)?, device: device.clone() })))
    }

    /// Offers `room` for one message.
    ///
    /// # Safety
    /// The room is left to the adapter until the completion with this `id`.
    #[inline]
    pub unsafe fn receive(&self, id: u64, room: Local) -> io::Result<()> {
        let post = self.0.device.driver().post_srq_recv.expect("a driver with shared queues has it");
        let mut request =
            sys::ibv_recv_wr { wr_id: id, next: null_mut(), sg_list: &mut room.element(), num_sge: 1 };
        // SAFETY: the caller's promise.
        check("ibv_post_srq_recv", unsafe { post(self.0.handle.get(), &mut request, &mut null_mut()) })
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: every queue pair that used it held it, and so is gone.
        unsafe { (self.device.0.calls.ibv_destroy_srq)(self.handle.get()) };
    }
}

/// The queues of a queue pair.
#[derive(Clone, Copy)]
pub struct Depths<'a> {
    /// Where all its completions go.
    pub completions: &'a CompletionQueue,
    /// How many requests its send queue holds.
    pub sends: usize,
    /// How many its own receive queue holds.
    pub receives: usize,
    /// What it uses in place of a receive queue of its own.
    pub shared: Option<&'a SharedQueue>,
    /// How many bytes it should be able to send inline. It may get fewer.
    pub inline: usize,
}

/// What joins a reliable queue pair to another.
#[derive(Clone, Copy, Debug)]
pub struct Connection {
    /// The way there.
    pub route: Route,
    /// The longest payload of a packet: a power of two from 256 to 4096.
    pub mtu: u16,
    /// The number of the other queue pair.
    pub pair: u32,
    /// The number of the first packet in each direction, of which 24 bits count.
    pub first_packet: u32,
    /// How many reads and atomic operations may be under way in each direction.
    pub reads: u8,
    /// An acknowledgement is awaited for 4.096 µs times 2 to this power.
    pub timeout: u8,
    /// How often a packet is then sent again.
    pub retries: u8,
}

/// A queue pair.
pub struct QueuePair {
    handle: Handle<sys::ibv_qp>,
    inline: usize,
    completions: CompletionQueue,
    _shared: Option<SharedQueue>,
    pub(crate) id: Option<cm::Id>,
}

impl QueuePair {
    /// A reliable queue pair on a port. Receives can be posted at once, and the rest after [`Self::connect`].
    pub fn reliable(depths: Depths, port: u8, partition: u16) -> io::Result<Self> {
        let pair = Self::new(depths, sys::IBV_QPT_RC, None)?;
        let atomic =
            u32::from(pair.device().limits().atomics != Atomics::None) * sys::IBV_ACCESS_REMOTE_ATOMIC;
        pair.enter(
            sys::IBV_QPS_INIT,
            sys::IBV_QP_PKEY_INDEX | sys::IBV_QP_PORT | sys::IBV_QP_ACCESS_FLAGS,
            |to| {
                (to.port_num, to.pkey_index) = (port, partition);
                to.qp_access_flags = sys::IBV_ACCESS_REMOTE_READ | sys::IBV_ACCESS_REMOTE_WRITE | atomic;
            },
        )?;
        Ok(pair)
    }

    /// A queue pair for datagrams, which takes those that have `key`. Each arrives behind 40 bytes of header.
    pub fn for_datagrams(depths: Depths, port: u8, partition: u16, key: u32) -> io::Result<Self> {
        let pair = Self::new(depths, sys::IBV_QPT_UD, None)?;
        pair.enter(sys::IBV_QPS_INIT, sys::IBV_QP_PKEY_INDEX | sys::IBV_QP_PORT | sys::IBV_QP_QKEY, |to| {
            (to.port_num, to.pkey_index, to.qkey) = (port, partition, key);
        })?;
        pair.enter(sys::IBV_QPS_RTR, 0, |_| {})?;
        pair.enter(sys::IBV_QPS_RTS, sys::IBV_QP_SQ_PSN, |_| {})?;
        Ok(pair)
    }

    pub(crate) fn new(depths: Depths, qp_type: c_uint, id: Option<&cm::Id>) -> io::Result<Self> {
        let Depths { completions, sends, receives, shared, inline } = depths;
        let device = &completions.device().0;
        let mut wishes = sys::ibv_qp_init_attr {
            qp_context: null_mut(),
            send_cq: completions.raw(),
            recv_cq: completions.raw(),
            srq: shared.map_or(null_mut(), |shared| shared.0.handle.get()),
            cap: sys::ibv_qp_cap {
                max_send_wr: sends as u32,
                max_recv_wr: if shared.is_some() { 0 } else { receives as u32 },
                max_send_sge: 1,
                max_recv_sge: shared.is_none().into(),
                max_inline_data: inline as u32,
            },
            qp_type,
            sq_sig_all: 0,
        };
        let made = match id {
            Some(id) => id.create_pair(&device.domain, &mut wishes),
            // SAFETY: the domain and the queues are alive.
            None => Handle::new("ibv_create_qp", unsafe {
                (device.calls.ibv_create_qp)(device.domain.get(), &mut wishes)
            }),
        };
        match made {
            // No call tells how much can go inline.
            Err(_) if inline > 0 => Self::new(Depths { inline: inline / 2 / 16 * 16, ..depths }, qp_type, id),
            made => Ok(Self {
                handle: made?,
                inline: inline.min(wishes.cap.max_inline_data as usize),
                completions: completions.clone(),
                _shared: shared.cloned(),
                id: None,
            }),
        }
    }

    /// Joins this to another. On Ethernet that waits until the neighbour's hardware address is known.
    pub fn connect(&self, with: &Connection) -> io::Result<()> {
        let first_packet = with.first_packet & 0xff_ffff;
        let path = sys::IBV_QP_AV | sys::IBV_QP_PATH_MTU | sys::IBV_QP_DEST_QPN;
        let receiving = sys::IBV_QP_RQ_PSN | sys::IBV_QP_MAX_DEST_RD_ATOMIC | sys::IBV_QP_MIN_RNR_TIMER;
        self.enter(sys::IBV_QPS_RTR, path | receiving, |to| {
            (to.ah_attr, to.dest_qp_num) = (with.route.attributes(), with.pair);
            to.path_mtu = sys::IBV_MTU_256 + (with.mtu / 256).ilog2();
            (to.rq_psn, to.max_dest_rd_atomic, to.min_rnr_timer) =
                (first_packet, with.reads, NOT_READY_PAUSE);
        })?;
        let retrying = sys::IBV_QP_TIMEOUT | sys::IBV_QP_RETRY_CNT | sys::IBV_QP_RNR_RETRY;
        self.enter(sys::IBV_QPS_RTS, retrying | sys::IBV_QP_SQ_PSN | sys::IBV_QP_MAX_QP_RD_ATOMIC, |to| {
            (to.timeout, to.retry_cnt, to.rnr_retry) = (with.timeout, with.retries, FOR_EVER);
            (to.sq_psn, to.max_rd_atomic) = (first_packet, with.reads);
        })
    }

    /// Ends the connection. What is posted completes as flushed, and what has completed stays in its queue.
    pub fn abandon(&self) {
        // Only an adapter that has failed refuses, and then all is flushed anyway.
        let _ = self.enter(sys::IBV_QPS_ERR, 0, |_| {});
    }

    fn enter(&self, qp_state: c_uint, mask: c_uint, fill: impl FnOnce(&mut ibv_qp_attr)) -> io::Result<()> {
        let modify = self.device().0.calls.ibv_modify_qp;
        // SAFETY: all zeros is a valid record, and the queue pair is alive.
        unsafe {
            let mut attributes = ibv_qp_attr { qp_state, ..zeroed() };
            fill(&mut attributes);
            check("ibv_modify_qp", modify(self.handle.get(), &mut attributes, sys::IBV_QP_STATE | mask))
        }
    }

    /// Its number on its adapter.
    pub fn number(&self) -> u32 {
        // SAFETY: the queue pair is alive.
        unsafe { (*self.handle.get()).qp_num }
    }

    /// How many bytes can go inline.
    #[inline]
    pub fn inline_limit(&self) -> usize {
        self.inline
    }

    /// Whether a CPU that sees the last byte of a peer's write is sure to see the others.
    pub fn places_writes_in_order(&self) -> bool {
        let ask = self.device().0.calls.ibv_query_qp_data_in_order;
        // SAFETY: the queue pair is alive.
        ask.is_some_and(|ask| unsafe { ask(self.handle.get(), sys::IBV_WR_RDMA_WRITE, 0) } == 1)
    }

    /// Posts to the send queue.
    ///
    /// # Safety
    /// The bytes are valid. Unless they go inline, they are left to the adapter until this request or a later one
    /// has completed; and so is a destination.
    #[inline(always)]
    pub unsafe fn post(&self, id: u64, work: Work, manner: Manner) -> io::Result<()> {
        let post = self.device().driver().post_send.expect("every driver has it");
        let mut element = work.local.element();
        let mut request = work.action.request(id, &mut element, manner);
        // SAFETY: the caller's promise.
        check("ibv_post_send", unsafe { post(self.handle.get(), &mut request, &mut null_mut()) })
    }

    /// Offers `room` for one message, in the queue pair's own receive queue.
    ///
    /// # Safety
    /// The room is left to the adapter until the completion with this `id`.
    #[inline]
    pub unsafe fn receive(&self, id: u64, room: Local) -> io::Result<()> {
        let post = self.device().driver().post_recv.expect("every driver has it");
        let mut request =
            sys::ibv_recv_wr { wr_id: id, next: null_mut(), sg_list: &mut room.element(), num_sge: 1 };
        // SAFETY: the caller's promise.
        check("ibv_post_recv", unsafe { post(self.handle.get(), &mut request, &mut null_mut()) })
    }

    #[inline(always)]
    fn device(&self) -> &Device {
        self.completions.device()
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: it is destroyed once, and before the identifier that it may belong to.
        unsafe { (self.device().0.calls.ibv_destroy_qp)(self.handle.get()) };
    }
}
