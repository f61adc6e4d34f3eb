//! One open port, with the queues and buffers that all its connections share.
#![allow(unsafe_code, reason = "lends buffers to the adapter")]

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use candor_ibverbs::{
    Access, CompletionQueue, Depths, Device, Limits, Pinned, Port, QueuePair, Route, SharedQueue, cm,
};
use candor_settings::Settings;
use rustc_hash::FxHashMap;

use super::buffers::{Buffers, Purpose};
use super::card::{Outlet, Path};
use super::connection::{MOST_NOTICES, OVERHEAD};
use super::remote::lockable;
use super::setup::DeadEnds;
use super::survey::Usable;

/// How many signalled requests without a buffer a rail may have under way.
const SIGNALS: usize = 1024;
/// A connection with a receive queue of its own pays in memory for each credit. So a job's peers share a number
/// of credits, and each gets from so few to so many.
const OWN_CREDITS: usize = 1024;
const OWN_WINDOW: (usize, usize) = (4, 16);
/// In hybrid mode, how many connections there is room for beyond the bound. Those are for peers that seem deaf.
const SPARE_CONNECTIONS: usize = 1024;
/// For how many busy connections that fail at once there is room. Even unsignalled requests then complete.
const FAILING_CONNECTIONS: usize = 64;
/// Room in each buffer for one short packet more, so that in a stream an announcement goes with its first fragment.
const SPARE: usize = 64;
/// The longest packet of any port.
const PAD: usize = 4096;
/// A second.
const PATIENT_TIMEOUT: usize = 18;
/// The global route header, which comes before every datagram.
pub const ROUTE_HEADER: usize = 40;

/// The buffers of a rail. Only one that carries packets has any.
pub struct Stock {
    pub sends: Buffers,
    /// The last to be freed is the first to be used again, while it is still in the cache.
    pub free: Vec<u32>,
    /// Those of the shared queue.
    pub receives: Option<Buffers>,
}

/// Where datagrams leave and arrive.
pub struct Mailbox {
    pub pair: QueuePair,
    pub receives: Buffers,
}

/// One open port.
pub struct Rail {
    /// Its adapter.
    pub device: Device,
    /// Its state when it was opened.
    pub port: Port,
    pub(super) partition: u16,
    pub(super) completions: CompletionQueue,
    pub(super) mailbox: Option<Mailbox>,
    /// Absent if the adapter has none, or ends a connection that finds it empty.
    pub(super) shared: Option<SharedQueue>,
    stock: Option<Stock>,
    /// What peers write and read in order to try a path. Its contents mean nothing.
    pub(super) pad: Pinned,
    _listener: Option<cm::Id>,
    /// The link of each queue pair, by its number.
    pub(super) owners: FxHashMap<u32, usize>,
    /// How many signalled requests are under way.
    pub(super) signals: usize,
    /// For how many connections the completion queue has room.
    pub(super) capacity: usize,
    pub(super) sizes: Sizes,
    pub(super) dead_ends: DeadEnds,
}

/// What the settings ask for, within the adapter's limits.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// The bytes of a buffer.
    pub buffer: usize,
    /// The most bytes that one request sends or writes.
    pub outgoing: usize,
    pub sends: usize,
    pub receives: usize,
    /// How many datagrams can wait to be taken.
    datagrams: usize,
    /// The depth of a connection's send queue.
    pub queue: usize,
    /// The depth of its receive queue, if it has one.
    pub own_receives: usize,
    pub inline: usize,
    /// The depth of the completion queue.
    pub completions: usize,
    signals: usize,
}

/// What a rail is needed for.
pub struct Needs<'a> {
    pub rank: u32,
    pub peers: usize,
    /// How many share what the process may lock.
    pub rails: usize,
    /// The key of the job's datagrams, if it has any.
    pub datagram_key: Option<u32>,
    pub manager: Option<&'a cm::Channel>,
}

impl Rail {
    pub(super) fn open(usable: Usable, needs: &Needs, settings: &Settings) -> io::Result<(Self, Outlet)> {
        let Usable { device, port, mut outlet, partition, is_managed } = usable;
        let limits = *device.limits();
        let is_shared = settings.verbs_shared_queue && limits.shared_depth > 0 && !device.is_iwarp();
        let own_window = (OWN_CREDITS / needs.peers).clamp(OWN_WINDOW.0, OWN_WINDOW.1);
        let window = if is_shared { settings.verbs_window } else { settings.verbs_window.min(own_window) };
        let own_receives = if is_shared { 0 } else { window + MOST_NOTICES };

        let datagram_key = needs.datagram_key.filter(|_| !device.is_iwarp());
        let most = datagram_key.map_or(usize::MAX, |_| settings.verbs_connections + SPARE_CONNECTIONS);

        // A completion queue that overflows is fatal, so all that can be in it is counted.
        let share = limits.queue_depth.min(limits.completion_depth / 16);
        let wanted =
            (settings.verbs_sends + settings.verbs_receives) * settings.verbs_buffer_size * needs.rails;
        let thrift = if lockable().is_some_and(|limit| 2 * wanted > limit) { 2 } else { 1 };
        let (sends, signals) = (settings.verbs_sends.div_ceil(thrift).min(share), SIGNALS.min(share));
        let receives = settings.verbs_receives.div_ceil(thrift).min(share).min(if is_shared {
            limits.shared_depth
        } else {
            share
        });
        let datagrams = (2 * settings.verbs_receives).min(share);
        let flushed = (window * needs.peers.min(FAILING_CONNECTIONS)).min(4 * share);
        let (fixed, each) = (receives + datagrams + 2 * sends + signals + flushed, own_receives + 2);
        let completions = limits.completion_depth.min(fixed + each * needs.peers.min(most));
        let sizes = Sizes {
            buffer: SPARE + settings.verbs_buffer_size + OVERHEAD,
            outgoing: longest_outgoing(&limits, &port, settings),
            queue: settings.verbs_queue.min(limits.queue_depth),
            inline: settings.verbs_inline,
            sends,
            receives,
            datagrams,
            own_receives,
            completions,
            signals,
        };

        let listener = needs.manager.filter(|_| is_managed).map(|manager| listen(manager, &outlet, needs));
        let (listener, listening_at) = listener.transpose()?.unzip();
        let mut rail = Self {
            completions: CompletionQueue::new(&device, completions, needs.rank)?,
            shared: is_shared.then(|| SharedQueue::new(&device, receives)).transpose()?,
            pad: Pinned::new(&device, PAD, Access::REMOTE_READ | Access::REMOTE_WRITE)?,
            mailbox: None,
            stock: None,
            _listener: listener,
            owners: FxHashMap::default(),
            signals: 0,
            dead_ends: DeadEnds::default(),
            capacity: (completions - fixed) / each,
            device,
            port,
            partition,
            sizes,
        };
        if let Some(key) = datagram_key {
            outlet.datagrams = Some(rail.open_mailbox(key)?);
        }
        Ok((rail, Outlet { window: window as u16, listener: listening_at, ..outlet }))
    }

    fn open_mailbox(&mut self, key: u32) -> io::Result<u32> {
        self.stock_up()?;
        let Sizes { sends, datagrams: count, .. } = self.sizes;
        let depths = Depths { sends, receives: count, shared: None, ..self.depths() };
        let pair = QueuePair::for_datagrams(depths, self.port.number, self.partition, key)?;
        let receives = Buffers::new(&self.device, count, ROUTE_HEADER + usize::from(self.port.mtu))?;
        let Mailbox { pair, receives } = self.mailbox.insert(Mailbox { pair, receives });
        for buffer in 0..count as u32 {
            // SAFETY: the buffer is new, and outlives the queue pair.
            unsafe { pair.receive(Purpose::DatagramReceive(buffer).encode(), receives.room(buffer)) }?;
        }
        Ok(pair.number())
    }

    /// Registers the rail's buffers, unless it has them.
    pub(super) fn stock_up(&mut self) -> io::Result<()> {
        if self.stock.is_some() {
            return Ok(());
        }
        let Sizes { buffer, sends, receives, .. } = self.sizes;
        self.stock = Some(Stock {
            sends: Buffers::new(&self.device, sends, buffer)?,
            free: (0..sends as u32).collect(),
            receives: self
                .shared
                .as_ref()
                .map(|_| Buffers::new(&self.device, receives, buffer))
                .transpose()?,
        });
        (0..receives as u32).try_for_each(|buffer| self.offer(buffer))
    }

    /// Gives a buffer to the shared queue.
    #[inline(always)]
    pub(super) fn offer(&mut self, buffer: u32) -> io::Result<()> {
        let (Some(queue), Some(Stock { receives: Some(buffers), .. })) = (&self.shared, &self.stock) else {
            return Ok(());
        };
        // SAFETY: the buffer is not used again until its completion.
        unsafe { queue.receive(Purpose::SharedReceive(buffer).encode(), buffers.room(buffer)) }
    }

    #[inline(always)]
    pub(super) fn stock(&mut self) -> &mut Stock {
        self.stock.as_mut().expect("a rail that carries packets has buffers")
    }

    /// Whether the completion queue has room for one more signalled request.
    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.signals < self.sizes.signals
    }

    /// Whether anything could arrive in its completion queue.
    #[inline(always)]
    pub(super) fn is_in_use(&self) -> bool {
        self.mailbox.is_some() || !self.owners.is_empty()
    }

    /// Those of a connection.
    pub(super) fn depths(&self) -> Depths<'_> {
        Depths {
            completions: &self.completions,
            sends: self.sizes.queue,
            receives: self.sizes.own_receives,
            shared: self.shared.as_ref(),
            inline: self.sizes.inline,
        }
    }

    pub(super) fn route(&self, path: &Path, (own, peer): (&Outlet, &Outlet), settings: &Settings) -> Route {
        let gids = (path.own.address.index, path.peer.address.gid());
        Route {
            port: self.port.number,
            lid: peer.lid,
            gids: (own.needs_gid || peer.needs_gid).then_some(gids),
            service_level: settings.verbs_service_level as u8,
            traffic_class: settings.verbs_traffic_class as u8,
        }
    }
}

/// Soft-RoCE loses count if it times out twice over a request of several packets whose acknowledgement was only late.
/// That takes a timeout as short as the delays of the kernel's scheduler.
fn longest_outgoing(limits: &Limits, port: &Port, settings: &Settings) -> usize {
    let is_hasty = limits.is_soft_roce && settings.verbs_timeout < PATIENT_TIMEOUT;
    if is_hasty { port.mtu.into() } else { port.max_message }
}

/// The listener serves every address. On RoCE one for IPv6 takes IPv4 too, but a kernel may lack it.
fn listen(manager: &cm::Channel, outlet: &Outlet, needs: &Needs) -> io::Result<(cm::Id, u16)> {
    let has_ipv6 = outlet.addresses.iter().any(|address| address.ip.is_ipv6());
    let any = if has_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    manager.listen(SocketAddr::new(any, 0), needs.peers)
}
