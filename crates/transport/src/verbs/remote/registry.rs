//! Registers the program's memory, and keeps registrations for as long as they are certain to be current.
#![allow(unsafe_code, reason = "lends the program's buffers to the adapter")]

use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use candor_ibverbs::{Access, Atomics, Device, Region};
use candor_os::pages::{self, Warranty};
use candor_settings::{Caching, Settings};
use rustc_hash::FxHashSet;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};

use super::withdrawal::Retired;
use crate::Peer;
use crate::remote::Loan;
use crate::verbs::{Counter, Counters};

/// How many registrations are kept. An adapter has room for some hundred thousand, among all ranks of its host.
const MOST_CACHED: usize = 512;
/// Registering for one transfer costs more than copying, unless that is so many times the shortest that is registered.
const UNCACHED_FACTOR: usize = 32;

/// What the adapter is to do with memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Read it, for this process or a peer.
    Source,
    /// Fill it, for this process.
    Sink,
}

/// Bytes that count in a sum, until this is dropped.
struct Charge {
    bytes: usize,
    sum: Arc<AtomicUsize>,
}

impl Charge {
    fn new(bytes: usize, sum: &Arc<AtomicUsize>) -> Self {
        sum.fetch_add(bytes, Relaxed);
        Self { bytes, sum: sum.clone() }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.sum.fetch_sub(self.bytes, Relaxed);
    }
}

/// Memory that every rail's adapter has, until this is dropped.
pub(super) struct Pins {
    regions: Vec<Region>,
    _pinned: Charge,
}

/// Memory that this process has a use for.
pub(super) struct Registration {
    pins: Arc<Pins>,
    _held: Charge,
    /// The peers that have its keys, and where it then waits for them. Absent if no read can come late.
    borrowers: Option<(Mutex<FxHashSet<Peer>>, Arc<Retired>)>,
}

impl Registration {
    /// One for each rail.
    pub fn regions(&self) -> &[Region] {
        &self.pins.regions
    }
}

impl Loan for Registration {
    fn note_borrower(&self, peer: Peer) {
        if let Some((peers, _)) = &self.borrowers {
            peers.lock().expect("nothing panics with it").insert(peer);
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some((peers, retired)) = &mut self.borrowers {
            let peers = peers.get_mut().expect("nothing panics with it");
            peers.drain().for_each(|peer| retired.add(peer, self.pins.clone()));
        }
    }
}

struct Cached {
    pages: Range<usize>,
    registration: Arc<Registration>,
    /// Memory that is paged in on demand needs none, since the adapter follows the mappings.
    warranty: Option<Warranty>,
}

pub(super) struct Registry {
    devices: Vec<Device>,
    /// Least recently used first.
    cache: Vec<Cached>,
    cache_size: usize,
    /// Pages that the kernel would not watch, which is slow to find out, and for how many more uses that is believed.
    unwatchable: VecDeque<(Range<usize>, u8)>,
    caching: Caching,
    shortest: usize,
    losses_seen: u64,
    /// How much is pinned here, as the kernel counts it, and how much may be.
    pinned: Arc<AtomicUsize>,
    pub allowance: usize,
    /// How much of that does not just wait to be withdrawn.
    held: Arc<AtomicUsize>,
    retired: Arc<Retired>,
}

impl Registry {
    pub fn new(devices: Vec<Device>, retired: Arc<Retired>, settings: &Settings) -> Self {
        Self {
            allowance: allowance(devices.len()),
            devices,
            unwatchable: VecDeque::new(),
            cache: Vec::new(),
            cache_size: settings.verbs_cache_size,
            caching: settings.verbs_caching,
            shortest: settings.verbs_register_from,
            losses_seen: 0,
            pinned: Arc::default(),
            held: Arc::default(),
            retired,
        }
    }

    pub fn has_atomics(&self) -> bool {
        self.devices.iter().all(|device| device.limits().atomics != Atomics::None)
    }

    /// What the buffer of a read needs. Over iWARP, the answer to a read arrives as a write does.
    pub fn sink_access(&self) -> Access {
        if self.devices.iter().any(Device::is_iwarp) { Access::REMOTE_WRITE } else { Access::LOCAL_WRITE }
    }

    /// A registration for one transfer, unless copying is the better way or the only one.
    pub fn for_transfer(
        &mut self,
        bytes: Range<usize>,
        purpose: Purpose,
        counters: &mut Counters,
    ) -> Option<Arc<Registration>> {
        if bytes.len() < self.shortest {
            return None;
        }
        if let Some(registration) = self.find(&bytes, counters).or_else(|| self.add(&bytes, counters)) {
            return Some(registration);
        }
        if bytes.len() / UNCACHED_FACTOR < self.shortest {
            return None;
        }
        let access = if purpose == Purpose::Source { Access::REMOTE_READ } else { self.sink_access() };
        self.register(&bytes, access, counters).inspect(|_| counters.count(Counter::UncachedRegistration))
    }

    /// A registration with which peers can do anything.
    pub fn for_window(&mut self, bytes: Range<usize>, counters: &mut Counters) -> Option<Arc<Registration>> {
        let plain = Access::REMOTE_READ | Access::REMOTE_WRITE;
        self.register(
            &bytes,
            if self.has_atomics() { plain | Access::REMOTE_ATOMIC } else { plain },
            counters,
        )
    }

    /// Unpins the pages that the program has given back.
    #[inline]
    pub fn sweep(&mut self, counters: &mut Counters) {
        let losses = pages::losses();
        if std::mem::replace(&mut self.losses_seen, losses) != losses {
            let stale =
                self.cache.extract_if(.., |cached| cached.warranty.as_ref().is_some_and(Warranty::is_void));
            stale.for_each(|_| counters.count(Counter::StaleRegistration));
        }
    }

    fn find(&mut self, bytes: &Range<usize>, counters: &mut Counters) -> Option<Arc<Registration>> {
        let cached = self.cache.remove(self.cache.iter().rposition(|cached| contains(&cached.pages, bytes))?);
        if !cached.warranty.as_ref().is_none_or(Warranty::holds) {
            counters.count(Counter::StaleRegistration);
            return None;
        }
        counters.count(Counter::ReusedRegistration);
        Some(self.cache.push_mut(cached).registration.clone())
    }

    /// What is kept is registered for writing too, which also makes the kernel pin pages of this process's own.
    fn add(&mut self, bytes: &Range<usize>, counters: &mut Counters) -> Option<Arc<Registration>> {
        let (pages, mut access) = (pages::hull(bytes), Access::REMOTE_READ | self.sink_access());
        let room = self.cache_size.checked_sub(pages.len())?;
        let has_paging = |device: &Device| {
            let paging = device.limits().paging;
            paging.explicit && paging.read && paging.write
        };
        let warranty = if self.caching == Caching::Paging && self.devices.iter().all(has_paging) {
            access = access | Access::ON_DEMAND;
            None
        } else {
            Some(self.warranty(bytes)?)
        };
        self.cache.retain(|cached| !contains(&pages, &cached.pages));
        let mut size: usize = self.cache.iter().map(|cached| cached.pages.len()).sum();
        while size > room || self.cache.len() == MOST_CACHED {
            size -= self.cache.remove(0).pages.len();
            counters.count(Counter::EvictedRegistration);
        }
        let registration = self.register(&pages, access, counters)?;
        counters.count(if warranty.is_some() {
            Counter::CachedRegistration
        } else {
            Counter::PagedRegistration
        });
        self.cache.push(Cached { pages, registration: registration.clone(), warranty });
        Some(registration)
    }

    fn warranty(&mut self, bytes: &Range<usize>) -> Option<Warranty> {
        let known = self.unwatchable.iter_mut().find(|(pages, uses)| *uses > 0 && contains(pages, bytes));
        let may_watch = self.caching == Caching::Watch && known.map(|(_, uses)| *uses -= 1).is_none();
        let warranty = Warranty::of(bytes, may_watch);
        if may_watch && warranty.is_none() {
            self.unwatchable.truncate(MOST_CACHED - 1);
            self.unwatchable.push_front((pages::hull(bytes), u8::MAX));
        }
        warranty
    }

    /// Whether so many more bytes may be registered, after unpinning what is kept and unused if that helps.
    pub fn make_room(&mut self, len: usize, counters: &mut Counters) -> bool {
        let is_idle = |cached: &Cached| Arc::strong_count(&cached.registration) == 1;
        let wanted = len.saturating_mul(self.devices.len());
        let room = self.allowance.checked_sub(wanted);
        while room.is_some_and(|room| self.held.load(Relaxed) > room)
            && let Some(oldest) = self.cache.iter().position(is_idle)
        {
            self.cache.remove(oldest);
            counters.count(Counter::EvictedRegistration);
        }
        // What peers have borrowed is unpinned only later.
        let has_room = room.is_some_and(|room| self.pinned.load(Relaxed) <= room);
        if !has_room {
            counters.count(Counter::RefusedRegistration);
        }
        has_room
    }

    pub fn register(
        &mut self,
        bytes: &Range<usize>,
        access: Access,
        counters: &mut Counters,
    ) -> Option<Arc<Registration>> {
        let len = pages::hull(bytes).len();
        self.make_room(len, counters).then_some(())?;
        // SAFETY: the adapter uses the bytes only in operations that they are lent to. Peers learn a key only
        // with the address of such bytes. After the loan the pages stay pinned, and all that can still come is a
        // repeated read, whose answer its sender discards.
        let register = |device: &Device| unsafe {
            device.register(with_exposed_provenance_mut(bytes.start), bytes.len(), access)
        };
        let Ok(regions) = self.devices.iter().map(register).collect() else {
            counters.count(Counter::RefusedRegistration);
            return None;
        };
        let charge = len * self.devices.len();
        // Under iWARP nothing is repeated. On one rail, the packet that ends a message follows all its reads.
        let is_window = access.allows(Access::REMOTE_WRITE);
        let may_be_late = !self.devices.iter().all(Device::is_iwarp) && (is_window || self.devices.len() > 1);
        Some(Arc::new(Registration {
            pins: Arc::new(Pins { regions, _pinned: Charge::new(charge, &self.pinned) }),
            _held: Charge::new(charge, &self.held),
            borrowers: may_be_late.then(|| (Mutex::default(), self.retired.clone())),
        }))
    }
}

fn contains(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// How much this process may lock, if there is a limit.
pub fn lockable() -> Option<usize> {
    let is_exempt = capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK));
    getrlimit(Resource::Memlock).current.filter(|_| !is_exempt).map(|limit| limit as usize)
}

/// Half of what may still be pinned once each rail has as many buffers as the first has now. The rest is for the
/// queues of later connections, which cannot do without.
fn allowance(rails: usize) -> usize {
    let pinned = || {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        status.split_once("VmPin:")?.1.split_whitespace().next()?.parse::<usize>().ok().map(|kib| kib << 10)
    };
    lockable().map_or(usize::MAX, |limit| limit.saturating_sub(rails * pinned().unwrap_or(0)) / 2)
}
