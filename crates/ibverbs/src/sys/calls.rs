//! The functions that are looked up in the two libraries.

use std::error::Error;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::io;
use std::mem::ManuallyDrop;
use std::sync::LazyLock;

use libc::sockaddr;
use libloading::os::unix::{Library, RTLD_NOW};

use super::types::*;

macro_rules! library {
    (
        $table:ident = $file:literal;
        $(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)+
        $(optional fn $newer:ident($($newer_argument:ty),*) -> $newer_result:ty;)*
    ) => {
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
            $(pub $newer: Option<unsafe extern "C" fn($($newer_argument),*) -> $newer_result>,)*
        }

        impl $table {
            /// Opens the library, once and for good.
            pub fn get() -> io::Result<&'static Self> {
                // SAFETY: the library is the site's own, and its functions have the types of its header.
                static LOADED: LazyLock<Result<$table, libloading::Error>> = LazyLock::new(|| unsafe {
                    let library = ManuallyDrop::new(Library::open(Some($file), RTLD_NOW)?);
                    Ok($table {
                        $($name: *library.get(stringify!($name))?,)+
                        $($newer: library.get(stringify!($newer)).ok().map(|symbol| *symbol),)*
                    })
                });
                LOADED.as_ref().map_err(|error| {
                    let cause = error.source().unwrap_or(error);
                    io::Error::other(format!("{cause}; install rdma-core 32 or later"))
                })
            }
        }
    };
}

library! {
    // Only development packages have the name without a version.
    Verbs = "libibverbs.so.1";
    fn ibv_fork_init() -> c_int;
    fn ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    fn ibv_free_device_list(*mut *mut ibv_device);
    fn ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    fn ibv_close_device(*mut ibv_context) -> c_int;
    fn ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    fn ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    fn ibv_query_pkey(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
    fn _ibv_query_gid_table(*mut ibv_context, *mut ibv_gid_entry, usize, u32, usize) -> isize;
    fn ibv_get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    fn ibv_ack_async_event(*mut ibv_async_event);
    fn ibv_event_type_str(c_uint) -> *const c_char;
    fn ibv_wc_status_str(c_uint) -> *const c_char;
    fn ibv_alloc_pd(*mut ibv_context) -> *mut c_void;
    fn ibv_dealloc_pd(*mut c_void) -> c_int;
    fn ibv_reg_mr(*mut c_void, *mut c_void, usize, c_uint) -> *mut ibv_mr;
    fn ibv_dereg_mr(*mut ibv_mr) -> c_int;
    fn ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    fn ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    fn ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut c_void;
    fn ibv_destroy_cq(*mut c_void) -> c_int;
    fn ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut c_void, *mut *mut c_void) -> c_int;
    fn ibv_ack_cq_events(*mut c_void, c_uint);
    fn ibv_create_srq(*mut c_void, *mut ibv_srq_init_attr) -> *mut c_void;
    fn ibv_destroy_srq(*mut c_void) -> c_int;
    fn ibv_create_qp(*mut c_void, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    fn ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_uint) -> c_int;
    fn ibv_destroy_qp(*mut ibv_qp) -> c_int;
    fn ibv_create_ah(*mut c_void, *mut ibv_ah_attr) -> *mut c_void;
    fn ibv_destroy_ah(*mut c_void) -> c_int;
    optional fn ibv_is_fork_initialized() -> c_uint;
    optional fn ibv_query_qp_data_in_order(*mut ibv_qp, c_uint, u32) -> c_int;
}

library! {
    Cm = "librdmacm.so.1";
    fn rdma_get_devices(*mut c_int) -> *mut *mut ibv_context;
    fn rdma_free_devices(*mut *mut ibv_context);
    fn rdma_create_event_channel() -> *mut rdma_event_channel;
    fn rdma_destroy_event_channel(*mut rdma_event_channel);
    fn rdma_get_cm_event(*mut rdma_event_channel, *mut *mut rdma_cm_event) -> c_int;
    fn rdma_ack_cm_event(*mut rdma_cm_event) -> c_int;
    fn rdma_event_str(c_uint) -> *const c_char;
    fn rdma_create_id(*mut rdma_event_channel, *mut *mut rdma_cm_id, *mut c_void, c_uint) -> c_int;
    fn rdma_destroy_id(*mut rdma_cm_id) -> c_int;
    fn rdma_set_option(*mut rdma_cm_id, c_uint, c_uint, *mut c_void, usize) -> c_int;
    fn rdma_bind_addr(*mut rdma_cm_id, *const sockaddr) -> c_int;
    fn rdma_listen(*mut rdma_cm_id, c_int) -> c_int;
    fn rdma_get_src_port(*mut rdma_cm_id) -> u16;
    fn rdma_resolve_addr(*mut rdma_cm_id, *const sockaddr, *const sockaddr, c_int) -> c_int;
    fn rdma_resolve_route(*mut rdma_cm_id, c_int) -> c_int;
    fn rdma_create_qp(*mut rdma_cm_id, *mut c_void, *mut ibv_qp_init_attr) -> c_int;
    fn rdma_connect(*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
    fn rdma_accept(*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
    fn rdma_reject(*mut rdma_cm_id, *const c_void, u8) -> c_int;
}
