//! Structures and constants. A field whose name starts with `_` stands for those that are not used.

use std::ffi::{c_char, c_int, c_uint, c_void};

/// Of a structure that is marked `..`, the library has more than these fields, and so makes every instance.
macro_rules! structures {
    ($($name:ident { $($field:ident: $type:ty,)+ $(..$rest:tt)? })+) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name {
                $(pub $field: $type,)+
            }
        )+

        #[cfg(test)]
        pub const STRUCTURES: &[super::layout::Structure] = &[$(super::layout::Structure {
            name: stringify!($name),
            size: if stringify!($($rest)?).is_empty() { Some(size_of::<$name>()) } else { None },
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),+],
        }),+];
    };
}

macro_rules! constants {
    ($($name:ident = $value:expr,)+) => {
        $(pub const $name: c_uint = $value;)+

        #[cfg(test)]
        pub const CONSTANTS: &[(&str, c_uint)] = &[$((stringify!($name), $name)),+];
    };
}

type Pointer = *mut c_void;
type Post<Queue, Request> = Option<unsafe extern "C" fn(Queue, *mut Request, *mut *mut Request) -> c_int>;

structures! {
    ibv_device { _ops: [Pointer; 2], node_type: c_int, transport_type: c_uint, name: [c_char; 64], ..more }
    ibv_context_ops {
        _a: [Pointer; 11],
        poll_cq: Option<unsafe extern "C" fn(Pointer, c_int, *mut ibv_wc) -> c_int>,
        req_notify_cq: Option<unsafe extern "C" fn(Pointer, c_int) -> c_int>,
        _b: [Pointer; 7],
        post_srq_recv: Post<Pointer, ibv_recv_wr>,
        _c: [Pointer; 4],
        post_send: Post<*mut ibv_qp, ibv_send_wr>,
        post_recv: Post<*mut ibv_qp, ibv_recv_wr>,
        _d: [Pointer; 5],
    }
    ibv_context {
        device: *mut ibv_device, ops: ibv_context_ops, cmd_fd: c_int, async_fd: c_int, num_comp_vectors: c_int,
        mutex: libc::pthread_mutex_t, abi_compat: Pointer,
    }
    ibv_device_attr {
        fw_ver: [c_char; 64], node_guid: u64, sys_image_guid: u64, max_mr_size: u64, page_size_cap: u64,
        vendor_id: u32, _a: [u32; 2], max_qp: c_int,
        max_qp_wr: c_int, device_cap_flags: c_uint, _b: [c_int; 3], max_cqe: c_int,
        max_mr: c_int, max_pd: c_int, max_qp_rd_atom: c_int, _c: [c_int; 2], max_qp_init_rd_atom: c_int,
        _d: c_int, atomic_cap: c_uint, _e: [c_int; 8], max_ah: c_int, _f: [c_int; 2], max_srq: c_int,
        max_srq_wr: c_int, max_srq_sge: c_int, max_pkeys: u16, local_ca_ack_delay: u8, phys_port_cnt: u8,
    }
    ibv_odp_caps { general_caps: u64, per_transport_caps: [u32; 3], }
    // The call that fills this in is told its size.
    ibv_device_attr_ex { orig_attr: ibv_device_attr, comp_mask: u32, odp_caps: ibv_odp_caps, ..more }
    // The exported call fills in the first version of this, which ends with `flags`.
    ibv_port_attr {
        state: c_uint, max_mtu: c_uint, active_mtu: c_uint, gid_tbl_len: c_int, port_cap_flags: u32,
        max_msg_sz: u32, _a: [u32; 2], pkey_tbl_len: u16, lid: u16, _b: [u8; 7], active_width: u8,
        active_speed: u8, phys_state: u8, link_layer: u8, flags: u8, ..more
    }
    ibv_gid_entry { gid: Gid, gid_index: u32, port_num: u32, gid_type: u32, ndev_ifindex: u32, }
    ibv_async_event { element: [u64; 1], event_type: c_uint, }
    ibv_mr { _a: [Pointer; 2], addr: Pointer, length: usize, handle: u32, lkey: u32, rkey: u32, }
    ibv_comp_channel { context: Pointer, fd: c_int, ..more }
    ibv_wc {
        wr_id: u64, status: c_uint, opcode: c_uint, vendor_err: u32, byte_len: u32, imm_data: u32, qp_num: u32,
        src_qp: u32, wc_flags: c_uint, pkey_index: u16, slid: u16, sl: u8, dlid_path_bits: u8,
    }
    ibv_global_route { dgid: Gid, flow_label: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8, }
    ibv_ah_attr {
        grh: ibv_global_route, dlid: u16, sl: u8, src_path_bits: u8, static_rate: u8, is_global: u8, port_num: u8,
    }
    ibv_srq_attr { max_wr: u32, max_sge: u32, srq_limit: u32, }
    ibv_srq_init_attr { srq_context: Pointer, attr: ibv_srq_attr, }
    ibv_qp_cap { max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32, max_inline_data: u32, }
    ibv_qp_init_attr {
        qp_context: Pointer, send_cq: Pointer, recv_cq: Pointer, srq: Pointer, cap: ibv_qp_cap, qp_type: c_uint,
        sq_sig_all: c_int,
    }
    ibv_qp_attr {
        qp_state: c_uint, cur_qp_state: c_uint, path_mtu: c_uint, path_mig_state: c_uint, qkey: u32, rq_psn: u32,
        sq_psn: u32, dest_qp_num: u32, qp_access_flags: c_uint, cap: ibv_qp_cap, ah_attr: ibv_ah_attr,
        alt_ah_attr: ibv_ah_attr, pkey_index: u16, _a: [u8; 4], max_rd_atomic: u8, max_dest_rd_atomic: u8,
        min_rnr_timer: u8, port_num: u8, timeout: u8, retry_cnt: u8, rnr_retry: u8, _b: [u8; 2], rate_limit: u32,
    }
    ibv_qp { _a: [Pointer; 6], handle: u32, qp_num: u32, ..more }
    ibv_sge { addr: u64, length: u32, lkey: u32, }
    ibv_send_wr {
        wr_id: u64, next: Pointer, sg_list: *mut ibv_sge, num_sge: c_int, opcode: c_uint, send_flags: c_uint,
        imm_data: u32, wr: Target, _a: [u64; 7],
    }
    ibv_recv_wr { wr_id: u64, next: Pointer, sg_list: *mut ibv_sge, num_sge: c_int, }
    rdma_event_channel { fd: c_int, }
    rdma_cm_id { verbs: *mut ibv_context, channel: Pointer, context: Pointer, qp: *mut ibv_qp, ..more }
    rdma_conn_param {
        private_data: *const u8, private_data_len: u8, responder_resources: u8, initiator_depth: u8,
        flow_control: u8, retry_count: u8, rnr_retry_count: u8, srq: u8, qp_num: u32,
    }
    rdma_cm_event { id: *mut rdma_cm_id, listen_id: Pointer, event: c_uint, status: c_int, ..more }
}

/// `union ibv_gid`.
#[repr(C, align(8))]
#[derive(Clone, Copy)]
pub struct Gid(pub [u8; 16]);

/// The member `wr` of `ibv_send_wr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub union Target {
    pub rdma: Rdma,
    pub atomic: Atomic,
    pub ud: Datagram,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rdma {
    pub remote_addr: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Atomic {
    pub remote_addr: u64,
    pub compare_add: u64,
    pub swap: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Datagram {
    pub ah: Pointer,
    pub remote_qpn: u32,
    pub remote_qkey: u32,
}

/// An `rdma_cm_event` about a connection.
#[repr(C)]
pub struct ConnectionEvent {
    pub event: rdma_cm_event,
    pub conn: rdma_conn_param,
}

/// The end of `verbs_context`, which lies just before the `ibv_context` of an extended device.
#[repr(C)]
pub struct Extension {
    pub query_device_ex:
        Option<unsafe extern "C" fn(*mut ibv_context, Pointer, *mut ibv_device_attr_ex, usize) -> c_int>,
    _a: [Pointer; 11],
    pub sz: usize,
}

constants! {
    IBV_TRANSPORT_IB = 0, IBV_TRANSPORT_IWARP = 1,
    IBV_ATOMIC_HCA = 1, IBV_ATOMIC_GLOB = 2,
    IBV_ODP_SUPPORT = 1, IBV_ODP_SUPPORT_IMPLICIT = 2,
    IBV_ODP_SUPPORT_SEND = 1, IBV_ODP_SUPPORT_WRITE = 4, IBV_ODP_SUPPORT_READ = 8, IBV_ODP_SUPPORT_ATOMIC = 16,
    IBV_PORT_INIT = 2, IBV_PORT_ARMED = 3, IBV_PORT_ACTIVE = 4,
    IBV_LINK_LAYER_ETHERNET = 2, IBV_QPF_GRH_REQUIRED = 1, IBV_MTU_256 = 1,
    IBV_GID_TYPE_ROCE_V1 = 1, IBV_GID_TYPE_ROCE_V2 = 2,
    IBV_EVENT_CQ_ERR = 0, IBV_EVENT_DEVICE_FATAL = 8, IBV_EVENT_SRQ_ERR = 14,
    IBV_ACCESS_LOCAL_WRITE = 1, IBV_ACCESS_REMOTE_WRITE = 2, IBV_ACCESS_REMOTE_READ = 4,
    IBV_ACCESS_REMOTE_ATOMIC = 8, IBV_ACCESS_ON_DEMAND = 64,
    IBV_WC_SUCCESS = 0, IBV_WC_WR_FLUSH_ERR = 5, IBV_WC_RETRY_EXC_ERR = 12,
    IBV_FORK_UNNEEDED = 2,
    IBV_QPT_RC = 2, IBV_QPT_UD = 4,
    IBV_QPS_INIT = 1, IBV_QPS_RTR = 2, IBV_QPS_RTS = 3, IBV_QPS_ERR = 6,
    IBV_QP_STATE = 1, IBV_QP_ACCESS_FLAGS = 1 << 3, IBV_QP_PKEY_INDEX = 1 << 4, IBV_QP_PORT = 1 << 5,
    IBV_QP_QKEY = 1 << 6, IBV_QP_AV = 1 << 7, IBV_QP_PATH_MTU = 1 << 8, IBV_QP_TIMEOUT = 1 << 9,
    IBV_QP_RETRY_CNT = 1 << 10, IBV_QP_RNR_RETRY = 1 << 11, IBV_QP_RQ_PSN = 1 << 12,
    IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13, IBV_QP_MIN_RNR_TIMER = 1 << 15, IBV_QP_SQ_PSN = 1 << 16,
    IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17, IBV_QP_DEST_QPN = 1 << 20,
    IBV_WR_RDMA_WRITE = 0, IBV_WR_SEND = 2, IBV_WR_RDMA_READ = 4, IBV_WR_ATOMIC_CMP_AND_SWP = 5,
    IBV_WR_ATOMIC_FETCH_AND_ADD = 6,
    IBV_SEND_SIGNALED = 2, IBV_SEND_INLINE = 8,
    RDMA_PS_TCP = 0x106, RDMA_OPTION_ID = 0, RDMA_OPTION_ID_TOS = 0, RDMA_OPTION_ID_ACK_TIMEOUT = 3,
    RDMA_CM_EVENT_ADDR_RESOLVED = 0, RDMA_CM_EVENT_ROUTE_RESOLVED = 2, RDMA_CM_EVENT_CONNECT_REQUEST = 4,
    RDMA_CM_EVENT_ESTABLISHED = 9, RDMA_CM_EVENT_ADDR_CHANGE = 14, RDMA_CM_EVENT_TIMEWAIT_EXIT = 15,
}
