//! Connections by IP address, through `librdmacm`. iWARP has no other kind.

use std::ffi::{c_int, c_void};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;

use candor_os::thread::without_signals;
use rustix::net::SocketAddrAny;

use crate::device::{Context, listing, text};
use crate::pair::FOR_EVER;
use crate::sys::{self, Cm, Handle, check};
use crate::{Depths, Device, Listing, QueuePair};

/// How many milliseconds finding an address or a route may take.
const PATIENCE: c_int = 10_000;

/// Opens an adapter for the connections of this module.
pub fn open(wanted: &Listing) -> io::Result<Device> {
    let (calls, mut count) = (Cm::get()?, 0);
    // SAFETY: the list has as many entries as the call says, and the library keeps their contexts open.
    let handle = unsafe {
        let list = Handle::new("rdma_get_devices", (calls.rdma_get_devices)(&mut count))?;
        let contexts = std::slice::from_raw_parts(list.get(), count as usize);
        let found = contexts.iter().copied().find(|&open| listing((*open).device) == *wanted);
        (calls.rdma_free_devices)(list.get());
        Handle::new("rdma_get_devices", found.ok_or(io::ErrorKind::NotFound)?)?
    };
    Device::new(Context { handle, closer: None }, wanted)
}

/// What has become of an [`Id`].
pub enum Event {
    /// The next step is [`Id::resolve_route`].
    AddressResolved,
    /// The next step is [`Id::connect`].
    RouteResolved,
    /// A listener is called, with these words, which may be padded. Accept or reject the new identifier.
    Called(Id, Vec<u8>),
    /// The connection carries traffic.
    Established,
    /// It could not be made or is over, for this reason.
    Ended(io::Error),
}

/// Where the events of identifiers arrive. Clones are the same channel.
#[derive(Clone)]
pub struct Channel(Arc<OpenChannel>);

struct OpenChannel {
    calls: &'static Cm,
    handle: Handle<sys::rdma_event_channel>,
}

impl Channel {
    /// A channel with no identifiers.
    pub fn new() -> io::Result<Self> {
        let calls = Cm::get()?;
        // SAFETY: it takes no arguments.
        let handle =
            Handle::new("rdma_create_event_channel", unsafe { (calls.rdma_create_event_channel)() })?;
        let channel = Self(Arc::new(OpenChannel { calls, handle }));
        sys::never_block(channel.as_fd()).map(|()| channel)
    }

    /// Listens at `address`, and says on which port.
    pub fn listen(&self, address: SocketAddr, backlog: usize) -> io::Result<(Id, u16)> {
        let (id, calls, address) = (self.create()?, self.0.calls, SocketAddrAny::from(address));
        // SAFETY: the identifier is alive, and the address is of the family that it states.
        let port = unsafe {
            check("rdma_bind_addr", (calls.rdma_bind_addr)(id.raw(), address.as_ptr().cast()))?;
            check("rdma_listen", (calls.rdma_listen)(id.raw(), backlog as c_int))?;
            (calls.rdma_get_src_port)(id.raw())
        };
        Ok((id, u16::from_be(port)))
    }

    /// Starts a call.
    pub fn resolve_address(&self, from: SocketAddr, to: SocketAddr) -> io::Result<Id> {
        let (id, [from, to]) = (self.create()?, [from, to].map(SocketAddrAny::from));
        let resolve = self.0.calls.rdma_resolve_addr;
        // SAFETY: as above.
        check("rdma_resolve_addr", unsafe {
            resolve(id.raw(), from.as_ptr().cast(), to.as_ptr().cast(), PATIENCE)
        })?;
        Ok(id)
    }

    /// The next event, with the [`Id::key`] of its identifier.
    pub fn next_event(&self) -> Option<(usize, Event)> {
        let (calls, mut raw) = (self.0.calls, null_mut());
        // SAFETY: an event and its words are read only until it is acknowledged, which happens once.
        unsafe {
            ((calls.rdma_get_cm_event)(self.0.handle.get(), &mut raw) == 0).then_some(())?;
            let sys::rdma_cm_event { id, event: kind, status, .. } = *raw;
            let event = match kind {
                sys::RDMA_CM_EVENT_ADDR_RESOLVED => Some(Event::AddressResolved),
                sys::RDMA_CM_EVENT_ROUTE_RESOLVED => Some(Event::RouteResolved),
                sys::RDMA_CM_EVENT_ESTABLISHED => Some(Event::Established),
                sys::RDMA_CM_EVENT_CONNECT_REQUEST => {
                    let terms = (*raw.cast::<sys::ConnectionEvent>()).conn;
                    let words = (0..terms.private_data_len).map(|at| *terms.private_data.add(at.into()));
                    self.adopt(id).ok().map(|id| Event::Called(id, words.collect()))
                }
                sys::RDMA_CM_EVENT_ADDR_CHANGE | sys::RDMA_CM_EVENT_TIMEWAIT_EXIT => None,
                _ => {
                    let name = text((calls.rdma_event_str)(kind));
                    Some(Event::Ended(match status {
                        ..0 => {
                            let cause = io::Error::from_raw_os_error(-status);
                            io::Error::new(cause.kind(), format!("{name}: {cause}"))
                        }
                        0 => io::Error::other(name),
                        _ => io::Error::other(format!("{name}, reason {status}")),
                    }))
                }
            };
            (calls.rdma_ack_cm_event)(raw);
            event.map(|event| (id.addr(), event)).or_else(|| self.next_event())
        }
    }

    fn create(&self) -> io::Result<Id> {
        let (create, mut id) = (self.0.calls.rdma_create_id, null_mut());
        // SAFETY: the channel is alive.
        check("rdma_create_id", unsafe {
            create(self.0.handle.get(), &mut id, null_mut(), sys::RDMA_PS_TCP)
        })?;
        self.adopt(id)
    }

    fn adopt(&self, id: *mut sys::rdma_cm_id) -> io::Result<Id> {
        Ok(Id { handle: Handle::new("rdma_create_id", id)?, channel: self.clone() })
    }
}

impl AsFd for Channel {
    /// Readable when there is an event.
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel owns the descriptor.
        unsafe { BorrowedFd::borrow_raw((*self.0.handle.get()).fd) }
    }
}

impl Drop for OpenChannel {
    fn drop(&mut self) {
        // SAFETY: every identifier held it, and so is gone.
        unsafe { (self.calls.rdma_destroy_event_channel)(self.handle.get()) };
    }
}

/// What the two ends of a call ask of their connection. The fields are those of [`crate::Connection`].
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct Terms {
    pub reads: u8,
    pub timeout: u8,
    pub retries: u8,
    pub traffic_class: u8,
}

/// A listener, or one end of a connection. Its queue pair takes it over.
pub struct Id {
    handle: Handle<sys::rdma_cm_id>,
    channel: Channel,
}

impl Id {
    /// Tells it from every other that is alive.
    pub fn key(&self) -> usize {
        self.raw().addr()
    }

    /// Follows [`Event::AddressResolved`].
    pub fn resolve_route(&self, terms: Terms) -> io::Result<()> {
        self.set(sys::RDMA_OPTION_ID_TOS, terms.traffic_class);
        // SAFETY: the identifier is alive.
        check("rdma_resolve_route", unsafe { (self.calls().rdma_resolve_route)(self.raw(), PATIENCE) })
    }

    /// Calls with `words`, of which at most 56 fit.
    pub fn connect(self, depths: Depths, terms: Terms, words: &[u8]) -> io::Result<QueuePair> {
        let connect = self.calls().rdma_connect;
        self.join(("rdma_connect", connect), depths, terms, words)
    }

    /// Takes a call.
    pub fn accept(self, depths: Depths, terms: Terms) -> io::Result<QueuePair> {
        let accept = self.calls().rdma_accept;
        self.join(("rdma_accept", accept), depths, terms, &[])
    }

    /// Refuses a call.
    pub fn reject(self) {
        // SAFETY: the identifier is alive. This fails only if the caller has gone.
        unsafe { (self.calls().rdma_reject)(self.raw(), null_mut(), 0) };
    }

    fn join(
        self,
        (name, call): (&str, unsafe extern "C" fn(*mut sys::rdma_cm_id, *mut sys::rdma_conn_param) -> c_int),
        depths: Depths,
        terms: Terms,
        words: &[u8],
    ) -> io::Result<QueuePair> {
        // SAFETY: the identifier is alive.
        if unsafe { (*self.raw()).verbs } != depths.completions.device().context() {
            return Err(io::Error::other("rdma_cm chose another adapter for this address"));
        }
        self.set(sys::RDMA_OPTION_ID_ACK_TIMEOUT, terms.timeout);
        let (raw, mut pair) = (self.raw(), QueuePair::new(depths, sys::IBV_QPT_RC, Some(&self))?);
        pair.id = Some(self);
        let mut terms = sys::rdma_conn_param {
            private_data: words.as_ptr(),
            private_data_len: words.len().try_into().expect("the words are few"),
            responder_resources: terms.reads,
            initiator_depth: terms.reads,
            flow_control: 0,
            retry_count: terms.retries,
            rnr_retry_count: FOR_EVER,
            srq: 0,
            qp_num: 0,
        };
        // Soft-iWARP waits for its TCP connection in this call. One that a signal ends half made can close the listener.
        // SAFETY: the identifier and its queue pair are alive.
        without_signals(|| check(name, unsafe { call(raw, &mut terms) })).map(|()| pair)
    }

    pub(crate) fn create_pair(
        &self,
        domain: &Handle<c_void>,
        wishes: &mut sys::ibv_qp_init_attr,
    ) -> io::Result<Handle<sys::ibv_qp>> {
        // SAFETY: the identifier, the domain and the queues are alive.
        unsafe {
            check("rdma_create_qp", (self.calls().rdma_create_qp)(self.raw(), domain.get(), wishes))?;
            Handle::new("rdma_create_qp", (*self.raw()).qp)
        }
    }

    /// Where an option means nothing, as on iWARP, it is refused, and that is no fault.
    fn set(&self, option: u32, mut value: u8) {
        let set = self.calls().rdma_set_option;
        // SAFETY: both options are one byte long.
        unsafe { set(self.raw(), sys::RDMA_OPTION_ID, option, (&raw mut value).cast(), 1) };
    }

    fn calls(&self) -> &'static Cm {
        self.channel.0.calls
    }

    fn raw(&self) -> *mut sys::rdma_cm_id {
        self.handle.get()
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: its queue pair held it, and so is gone, and its events are acknowledged.
        unsafe { (self.channel.0.calls.rdma_destroy_id)(self.handle.get()) };
    }
}
