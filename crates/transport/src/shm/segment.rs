//! The layout of the memory that the ranks of one host share.
//!
//! Parts of one kind lie together, so that a rank that touches every peer needs few pages and page tables.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use candor_os::{Mapping, Words, cpus};
use candor_settings::{Cpus, Settings};

use super::board::{Slot, SlotHead};
use super::ring::{Cell, Ends, Ring};
use super::shared::Shared;
use super::wake::Presence;
use crate::Peer;

const PAGE: usize = 4096;
/// The warm parts of a rank's rings share the size of one, among at most so many.
const MOST_SHARES: usize = 64;
/// How many words each rank has for the locks of its windows.
pub const WINDOW_WORDS: usize = 4096;

/// What the ranks know about the host together.
#[repr(C)]
struct Host {
    /// The settings that shape the segment or that collectives must agree on, as its maker had them.
    fingerprint: AtomicU64,
    /// The union of the ranks' affinity masks.
    cpu_mask: [AtomicU64; cpus::MASK_WORDS],
    cpu_count: AtomicU32,
    cpu_quota: AtomicU32,
    /// As its maker found it, since ranks that reduce each other's pieces must cut them alike.
    first_cache: AtomicU32,
}

/// An array in the segment, of items that are `len` values each.
#[derive(Clone, Copy)]
struct Area {
    start: usize,
    items: usize,
    len: usize,
}

struct Layout {
    ranks: usize,
    private_rings: usize,
    slots: usize,
    host: Area,
    presence: Area,
    rings_claimed: Area,
    ring_ends: Area,
    ring_cells: Area,
    ring_bulk: Area,
    slot_heads: Area,
    slot_bulk: Area,
    window_words: Area,
    size: usize,
}

impl Layout {
    fn new(ranks: usize, settings: &Settings) -> Self {
        let private_rings = settings.private_rings.min(ranks);
        let (rings, slots) = (ranks * (1 + private_rings), ranks * settings.slots);
        let mut size = 0;
        let mut area = |items: usize, len: usize, value_size: usize| {
            let bytes = items * len * value_size;
            let start = usize::next_multiple_of(size, if bytes < PAGE { align_of::<Ends>() } else { PAGE });
            size = start + bytes;
            Area { start, items, len }
        };
        Self {
            ranks,
            private_rings,
            slots: settings.slots,
            host: area(1, 1, size_of::<Host>()),
            presence: area(1, ranks, size_of::<Presence>()),
            rings_claimed: area(ranks, 1, size_of::<AtomicU32>()),
            ring_ends: area(rings, 1, size_of::<Ends>()),
            ring_cells: area(rings, settings.ring_packets, size_of::<Cell>()),
            ring_bulk: area(rings, settings.ring_size, 1),
            slot_heads: area(slots, 1, size_of::<SlotHead>()),
            slot_bulk: area(slots, settings.slot_size, 1),
            window_words: area(ranks, WINDOW_WORDS, size_of::<AtomicU64>()),
            size,
        }
    }
}

/// A host's shared memory, mapped.
pub struct Segment {
    mapping: Arc<Mapping>,
    layout: Layout,
    host: Shared<Host>,
    cpus: Cpus,
}

impl Segment {
    /// Makes the memory for `ranks` processes. The others [`Segment::open`] the file that comes with it.
    pub fn create(ranks: usize, settings: &Settings) -> io::Result<(Arc<Self>, OwnedFd)> {
        let layout = Layout::new(ranks, settings);
        let file = Mapping::create_file(layout.size)?;
        let segment = Self::new(Mapping::new(&file)?, layout, settings);
        segment.host.fingerprint.store(host_fingerprint(settings), Relaxed);
        segment.host.cpu_quota.store(cpus::quota().unwrap_or(u32::MAX), Relaxed);
        segment.host.first_cache.store(1 << cpus::first_cache_size().max(PAGE).ilog2(), Relaxed);
        Ok((segment, file))
    }

    /// Maps the memory that another rank made.
    pub fn open(file: impl AsFd, ranks: usize, settings: &Settings) -> io::Result<Arc<Self>> {
        let (mapping, layout) = (Mapping::new(file)?, Layout::new(ranks, settings));
        let segment = (mapping.size() == layout.size).then(|| Self::new(mapping, layout, settings));
        segment
            .filter(|segment| segment.host.fingerprint.load(Relaxed) == host_fingerprint(settings))
            .ok_or_else(|| {
                io::Error::other("the ranks have different CANDOR_* settings or versions of Candor")
            })
    }

    fn new(mapping: Mapping, layout: Layout, settings: &Settings) -> Arc<Self> {
        // SAFETY: the host's record starts the mapping, which the segment keeps, and is valid when zeroed.
        let host = unsafe { Shared::new(mapping.start().cast()) };
        debug_assert_eq!(layout.host.start, 0);
        Arc::new(Self { mapping: Arc::new(mapping), layout, host, cpus: settings.cpus })
    }

    /// Adds the calling thread's CPUs to those that the ranks have.
    pub(super) fn add_cpus(&self) {
        for (all, own) in self.host.cpu_mask.iter().zip(cpus::mask()) {
            let new = own & !all.fetch_or(own, Relaxed);
            self.host.cpu_count.fetch_add(new.count_ones(), Relaxed);
        }
    }

    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        let Host { cpu_count, cpu_quota, .. } = &*self.host;
        match self.cpus {
            Cpus::Auto => self.layout.ranks > cpu_count.load(Relaxed).min(cpu_quota.load(Relaxed)) as usize,
            forced => forced == Cpus::Crowded,
        }
    }

    /// What a core's first cache holds, rounded down to a power of two.
    pub(super) fn first_cache(&self) -> usize {
        self.host.first_cache.load(Relaxed) as usize
    }

    pub(super) fn ranks(&self) -> usize {
        self.layout.ranks
    }

    pub(super) fn slots_per_rank(&self) -> usize {
        self.layout.slots
    }

    pub(super) fn presence(&self) -> Shared<[Presence]> {
        self.slice(self.layout.presence, 0)
    }

    /// Ring 0 of each rank is the one that senders share.
    pub(super) fn ring(&self, reader: Peer, number: usize) -> Ring {
        let Layout { ranks, ring_ends, ring_cells, ring_bulk, .. } = self.layout;
        let item = number * ranks + reader as usize;
        Ring {
            ends: self.one(ring_ends, item),
            cells: self.slice(ring_cells, item),
            bulk: self.slice(ring_bulk, item),
            warm: (ring_bulk.len / (ranks - 1).clamp(1, MOST_SHARES)).max(1),
        }
    }

    /// The number of a ring of `reader`'s that nobody else gets, if one is left.
    pub(super) fn claim_ring(&self, reader: Peer) -> Option<usize> {
        let claimed = self.one::<AtomicU32>(self.layout.rings_claimed, reader as usize);
        let number = claimed.fetch_add(1, Relaxed) as usize + 1;
        (number <= self.layout.private_rings).then_some(number)
    }

    pub(super) fn slot(&self, owner: Peer, number: usize) -> Slot {
        let item = number * self.layout.ranks + owner as usize;
        Slot { head: self.one(self.layout.slot_heads, item), bulk: self.slice(self.layout.slot_bulk, item) }
    }

    pub(super) fn window_words(&self) -> Words {
        let Area { start, items, len } = self.layout.window_words;
        let first = start / size_of::<AtomicU64>();
        Words::mapped(self.mapping.clone(), first..first + items * len)
    }

    fn one<T>(&self, area: Area, item: usize) -> Shared<T> {
        // SAFETY: see `address`.
        unsafe { Shared::new(self.address(area, item)) }
    }

    fn slice<T>(&self, area: Area, item: usize) -> Shared<[T]> {
        // SAFETY: see `address`.
        unsafe { Shared::new(NonNull::slice_from_raw_parts(self.address(area, item), area.len)) }
    }

    /// Every `T` laid out here is valid when zeroed, and whoever keeps the address also keeps the segment.
    fn address<T>(&self, area: Area, item: usize) -> NonNull<T> {
        assert!(item < area.items);
        // SAFETY: the layout put `area.items` items there, inside the mapping.
        unsafe { self.mapping.start().add(area.start).cast::<T>().add(item * area.len) }
    }
}

/// Hosts may differ in the size of fragments, since their caches do.
fn host_fingerprint(settings: &Settings) -> u64 {
    fingerprint(settings) ^ settings.fragment_size as u64
}

/// Sums up the version of Candor and the settings that all ranks of a job must agree on.
pub fn fingerprint(settings: &Settings) -> u64 {
    use std::hash::{DefaultHasher, Hash, Hasher};
    let Settings { ring_packets, ring_size, private_rings, slots, slot_size, slot_after, .. } = settings;
    let shared = [ring_packets, ring_size, private_rings, slots, slot_size, slot_after];
    let mut hasher = DefaultHasher::new();
    let algorithms = (settings.algorithms as u8, settings.tree_from, settings.segment_size);
    (env!("CARGO_PKG_VERSION"), shared, algorithms).hash(&mut hasher);
    hasher.finish()
}
