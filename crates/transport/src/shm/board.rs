//! The slots of one communicator, through which its collectives run with no matching.
//!
//! Each member writes only its own slot and reads the others'. Members number their operations alike. In
//! an operation a member may post one notice, followed by its data in chunks; and it publishes how far it
//! has read, which tells writers what they may overwrite. A notice describes its own chunks, so members
//! that disagree on a length still stay in step.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use candor_datatype::Stores;
use candor_os::sync::{AtomicU32, AtomicU64, UnsafeCell};
use candor_settings::StorePolicy;

use super::Bell;
use super::shared::{Apart, Bulk, LINE, Shared, prefetch_for_read, prefetch_for_write};
use super::stores::StoreChooser;
use super::wake::{Ringer, Waker};
use crate::{INLINE_BYTES, Peer};

/// How many operations a member can post ahead of the slowest.
const NOTICES: usize = if cfg!(loom) { 2 } else { 64 };

/// How many operations ahead a reader asks for notices.
const AHEAD: usize = 4;

/// How much of a slot is used before its owner looks whether it can go back to the front.
const WARM_BYTES: usize = 64 << 10;
/// Two members keep little warm between them, and a line is quicker to write once its reader has dropped it.
const PAIRS_WARM_CHUNKS: usize = 64;

#[derive(Default)]
#[repr(C, align(64))]
struct Notice {
    operation: AtomicU64,
    chunks_posted: AtomicU32,
    body: UnsafeCell<Body>,
}

#[derive(Default)]
#[repr(C, packed(4))]
struct Body {
    piece: u32,
    /// Where chunk 0 lies in the bulk, and the distance to the next. With no stride the data is inline.
    start: u32,
    stride: u32,
    len: u64,
    inline: [u8; INLINE_BYTES],
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<Notice>() == LINE);

#[derive(Default)]
pub(super) struct Progress {
    /// The operation that the owner is in (high half, wrapping), and how many of its chunks it has read.
    read: AtomicU64,
    /// Changes when the owner leaves the communicator.
    pub tenancy: AtomicU32,
}

#[repr(C)]
pub(super) struct SlotHead {
    pub progress: Apart<Progress>,
    /// Where its owner last waited, among members that take turns on CPUs.
    cpu: Apart<AtomicU32>,
    notices: [Notice; NOTICES],
}

#[cfg(all(test, loom))]
impl Default for SlotHead {
    fn default() -> Self {
        Self {
            progress: Apart::default(),
            cpu: Apart::default(),
            notices: std::array::from_fn(|_| Notice::default()),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub head: Shared<SlotHead>,
    pub bulk: Bulk,
}

impl Slot {
    /// Readies the slot for a new board, whose operations start at 1.
    pub(super) fn clear(&self) {
        self.head.progress.0.read.store(1 << 32, Release);
        self.head.notices.iter().for_each(|notice| notice.operation.store(0, Relaxed));
    }
}

pub(super) struct Member {
    pub peer: Peer,
    pub slot: Slot,
    pub tenancy: u32,
}

/// How a member cuts what it posts.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// The length of each stream that it posts.
    pub len: usize,
    /// How much of each stream a chunk carries: not zero, unless `len` is.
    pub piece: usize,
    /// How many streams a chunk carries, side by side.
    pub streams: usize,
}

/// What one member posted for the chunk that is being read.
pub struct Chunk<'a> {
    /// As in the writer's [`Cut`].
    pub len: usize,
    /// As in the writer's [`Cut`].
    pub piece: usize,
    /// Stream `s` starts at `s * piece`. Empty once the writer's streams have ended.
    pub bytes: &'a [u8],
}

/// An operation's chunks in this member's bulk, at positions that never wrap.
struct Extent {
    operation: u64,
    start: usize,
    stride: usize,
}

/// One member's view of a communicator's slots.
pub struct Board<R = Bell> {
    members: Box<[Member]>,
    own: Slot,
    waker: Waker<R>,
    operation: u64,
    /// Mixed into the high half of the number that a notice shows.
    stamp: u64,
    chunks_posted: usize,
    chunks_read: usize,
    /// The operation and chunk that the slowest member had reached when last asked.
    slowest: (u64, usize),
    /// What somebody may still read, oldest first.
    extents: VecDeque<Extent>,
    bulk_end: usize,
    stores: StoreChooser,
}

#[expect(private_bounds, reason = "only the models ring anything but a `Bell`")]
impl<R: Ringer> Board<R> {
    /// # Safety
    /// Every member cleared its slot, and makes one board of these same members, in which it is `me`.
    pub(super) unsafe fn new(
        members: Box<[Member]>,
        me: usize,
        waker: Waker<R>,
        stores: StorePolicy,
    ) -> Self {
        let own = members[me].slot;
        Self {
            members,
            own,
            waker,
            operation: 1,
            stamp: 0,
            chunks_posted: 0,
            chunks_read: 0,
            slowest: (1, 0),
            extents: VecDeque::new(),
            bulk_end: 0,
            stores: StoreChooser::new(stores),
        }
    }

    /// The process of a member.
    pub fn peer(&self, member: usize) -> Peer {
        self.members[member].peer
    }

    /// Says what the current operation is. Members that give different stamps never see each other's posts.
    #[inline(always)]
    pub fn set_stamp(&mut self, stamp: u32) {
        self.stamp = u64::from(stamp) << 32;
    }

    /// How many chunks of this operation have been posted here.
    #[inline(always)]
    pub fn chunks_posted(&self) -> usize {
        self.chunks_posted
    }

    /// The number of the chunk that [`Board::peek`] shows.
    #[inline(always)]
    pub fn chunks_read(&self) -> usize {
        self.chunks_read
    }

    /// Posts the next chunk, which `fill` writes; or names the member that must make room first.
    ///
    /// All chunks of an operation have the same `cut`, and take at most a quarter of the slot each.
    #[inline(always)]
    pub fn post(&mut self, cut: Cut, fill: impl FnOnce(Stores, &mut [u8])) -> Result<(), usize> {
        let size = cut.piece * cut.streams;
        if self.operation - self.slowest.0 >= NOTICES as u64 {
            let slowest = self.find_slowest();
            if self.operation - self.slowest.0 >= NOTICES as u64 {
                return Err(slowest);
            }
        }
        let is_inline = size <= INLINE_BYTES && cut.len <= cut.piece;
        let (start, stride) = if is_inline { (0, 0) } else { self.reserve_bulk(size)? };
        let notice = &self.own.head.notices[self.operation as usize % NOTICES];
        if is_inline {
            prefetch_for_write(notice);
            // SAFETY: every member has left the operation that last used this notice, and none reads its body
            // until the first chunk is posted.
            fill(Stores::Cached, &mut notice.body.with_mut(|body| unsafe { &mut *body }).inline[..size]);
        } else {
            // SAFETY: every member has read past what these bytes last held.
            let chunk = unsafe { self.own.bulk.write(start, size) };
            // A last chunk that is nearly empty says nothing about what a full one costs.
            self.stores.run(
                cut.piece.min(cut.len.saturating_sub(self.chunks_posted * cut.piece)),
                #[inline(always)]
                |stores| fill(stores, chunk),
            );
        }
        self.chunks_posted += 1;
        notice.chunks_posted.store(self.chunks_posted as u32, Release);
        if self.chunks_posted == 1 {
            // SAFETY: as for inline data.
            let body = notice.body.with_mut(|body| unsafe { &mut *body });
            (body.len, body.piece) = (cut.len as u64, cut.piece as u32);
            (body.start, body.stride) = (start as u32, stride as u32);
            notice.operation.store(self.operation ^ self.stamp, Release);
        }
        if !is_inline {
            self.own.bulk.expect_another(self.bulk_end, size);
        }
        self.waker.wake_watchers();
        Ok(())
    }

    /// Finds the next chunk's offset and stride. Strides are powers of two, so no chunk wraps.
    fn reserve_bulk(&mut self, size: usize) -> Result<(usize, usize), usize> {
        let capacity = self.own.bulk.len();
        let stride = size.max(LINE).next_power_of_two();
        let mut start = (self.bulk_end + stride - 1) & !(stride - 1);
        match self.extents.back() {
            Some(last) if last.operation == self.operation => {
                assert_eq!(last.stride, stride);
                // The first chunk may have been refused after its place was chosen.
                start = start.max(last.start);
            }
            _ => {
                if self.should_rewind(start, stride) {
                    start = start.next_multiple_of(capacity);
                }
                self.extents.push_back(Extent { operation: self.operation, start, stride });
            }
        }
        if start + stride > self.bulk_in_use_from() + capacity {
            let slowest = self.find_slowest();
            if start + stride > self.bulk_in_use_from() + capacity {
                return Err(slowest);
            }
        }
        self.bulk_end = start + stride;
        Ok((start & (capacity - 1), stride))
    }

    /// Whether to start again at the front, which readers that keep up allow. It saves cache and page faults.
    fn should_rewind(&mut self, start: usize, stride: usize) -> bool {
        let offset = start & (self.own.bulk.len() - 1);
        if offset < WARM_BYTES.max(stride * if self.members.len() == 2 { PAIRS_WARM_CHUNKS } else { 2 }) {
            return false;
        }
        self.find_slowest();
        let is_all_read = self.extents.back().is_none_or(|last| last.operation < self.slowest.0);
        is_all_read || self.bulk_in_use_from() + offset / 2 >= start
    }

    fn bulk_in_use_from(&mut self) -> usize {
        let (operation, chunks) = self.slowest;
        while self.extents.len() > 1 && self.extents[0].operation < operation {
            self.extents.pop_front();
        }
        let oldest = &self.extents[0];
        let read = oldest.start + if oldest.operation == operation { chunks * oldest.stride } else { 0 };
        self.extents.get(1).map_or(read, |next| read.min(next.start))
    }

    /// Asks every member how far it has read, and returns the slowest.
    #[inline(never)]
    fn find_slowest(&mut self) -> usize {
        let positions = self.members.iter().enumerate().map(|(index, member)| {
            let progress = &member.slot.head.progress.0;
            let read = progress.read.load(Acquire);
            let behind = (self.operation as u32).wrapping_sub((read >> 32) as u32) as i32;
            if behind < 0 || progress.tenancy.load(Acquire) != member.tenancy {
                ((self.operation, u32::MAX as usize), index)
            } else {
                ((self.operation - behind as u64, read as u32 as usize), index)
            }
        });
        let (position, slowest) = positions.min().expect("a board has members");
        self.slowest = position;
        slowest
    }

    /// The current chunk of `member`, once it is there.
    #[inline(always)]
    pub fn peek(&self, member: usize) -> Option<Chunk<'_>> {
        let slot = &self.members[member].slot;
        let notice = &slot.head.notices[self.operation as usize % NOTICES];
        if notice.operation.load(Acquire) != self.operation ^ self.stamp {
            return None;
        }
        // SAFETY: the notice is posted, and stays until this member finishes the operation.
        let body = notice.body.with(|body| unsafe { &*body });
        let (len, piece, stride) = (body.len as usize, body.piece as usize, body.stride as usize);
        let bytes = if self.chunks_read > 0 && self.chunks_read * piece >= len {
            &[][..]
        } else if stride == 0 {
            &body.inline[..]
        } else if notice.chunks_posted.load(Acquire) as usize > self.chunks_read {
            let start = (body.start as usize + self.chunks_read * stride) & (slot.bulk.len() - 1);
            // SAFETY: the chunk is posted, and stays until this member moves on, which takes `&mut self`.
            unsafe { slot.bulk.read(start, stride) }
        } else {
            return None;
        };
        Some(Chunk { len, piece, bytes })
    }

    /// Whether every member that takes turns on this CPU has posted, so that none of them could use it now.
    pub fn is_last_on_cpu(&self) -> bool {
        let cpu = rustix::thread::sched_getcpu() as u32;
        if self.own.head.cpu.0.load(Relaxed) != cpu {
            self.own.head.cpu.0.store(cpu, Relaxed);
        }
        let is_here = |member: &usize| self.members[*member].slot.head.cpu.0.load(Relaxed) == cpu;
        (0..self.members.len()).filter(is_here).all(|member| self.peek(member).is_some())
    }

    /// Asks for the line that the next operation's notice will take.
    #[inline(always)]
    pub fn prepare_next(&self) {
        prefetch_for_write(&self.own.head.notices[(self.operation as usize + 1) % NOTICES]);
    }

    /// Asks for a notice that a `writer` who runs ahead may have posted. One that does not is not disturbed.
    #[inline(always)]
    pub fn look_ahead(&self, writer: usize) {
        prefetch_for_read(
            &self.members[writer].slot.head.notices[(self.operation as usize + AHEAD) % NOTICES],
        );
    }

    /// Moves on to everyone's next chunk.
    #[inline(always)]
    pub fn next_chunk(&mut self) {
        self.chunks_read += 1;
        self.publish();
    }

    /// Promises to read nothing more in this operation, so that nobody waits for this member to.
    #[inline(always)]
    pub fn stop_reading(&mut self) {
        self.chunks_read = u32::MAX as usize;
        self.publish();
    }

    /// Whether [`Board::stop_reading`] was called in this operation.
    #[inline(always)]
    pub fn has_stopped_reading(&self) -> bool {
        self.chunks_read == u32::MAX as usize
    }

    /// Notes that posts have shown every member to be no more than `earlier` operations behind, which saves asking.
    #[inline(always)]
    pub fn note_all_reached(&mut self, earlier: u64) {
        if self.slowest.0 < self.operation - earlier {
            self.slowest = (self.operation - earlier, 0);
        }
    }

    /// Moves on to the next operation.
    #[inline(always)]
    pub fn finish(&mut self) {
        self.operation += 1;
        (self.chunks_posted, self.chunks_read) = (0, 0);
        self.publish();
    }

    #[inline(always)]
    fn publish(&self) {
        self.own.head.progress.0.read.store(self.operation << 32 | self.chunks_read as u64, Release);
        self.waker.wake_watchers();
    }

    /// Tells the others to stop counting on this member, whose operations are all finished.
    pub(super) fn leave(&mut self) {
        self.own.head.progress.0.tenancy.fetch_add(1, Release);
    }

    /// Whether everyone has finished every operation that this member took part in.
    pub(super) fn is_drained(&mut self) -> bool {
        self.find_slowest();
        self.slowest.0 == self.operation
    }
}
