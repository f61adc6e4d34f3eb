//! The transport between the ranks of one host.
#![allow(unsafe_code, reason = "rings and slots live in memory that other processes write")]

mod board;
mod lending;
#[cfg(all(test, loom))]
mod loom_models;
mod path;
mod ring;
mod runway;
mod segment;
mod shared;
mod slots;
mod stores;
mod wake;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use candor_datatype::{Buffer, Stores};
use candor_os::{BellAddress, Doorbell, Words};
use candor_settings::Settings;

pub use board::{Board, Chunk, Cut};
use lending::Borrower;
use path::{MOVED, Path};
use ring::Reader;
pub use segment::{Segment, WINDOW_WORDS, fingerprint};
pub use slots::{Slots, Ticket};
use stores::StoreChooser;
use wake::{Presence, Ringer, Waker};

use crate::remote::RemoteAddress;
use crate::{Appetite, Blocked, Failure, Header, INLINE_BYTES, Peer, Transport};

/// How many packets one poll takes from one ring, so that no sender starves the others.
const BURST: usize = 64;

/// Below this length, a reader that starts sooner gains less than another piece costs.
#[inline(always)]
pub fn shortest_piece(fragment_size: usize) -> usize {
    (fragment_size / 2).max(shared::LINE)
}

/// A rank's doorbell, with the segment that everything holding a [`Bell`] points into.
#[derive(Clone)]
pub struct Bell {
    doorbell: Option<Arc<Doorbell>>,
    _segment: Arc<Segment>,
}

impl Ringer for Bell {
    fn ring(&self, sleeper: &Presence) -> bool {
        self.doorbell.as_ref().is_none_or(|bell| bell.ring(BellAddress(sleeper.doorbell.load(Relaxed))))
    }
}

/// One rank's end of the shared memory.
pub struct SharedMemory {
    segment: Arc<Segment>,
    waker: Waker<Bell>,
    paths: Box<[Option<Box<Path>>]>,
    /// The shared ring, then the private ones.
    readers: Vec<Reader>,
    slots: Slots,
    /// Who got the last payload that did not fit its cell, and so is likely to get the next.
    latest: Option<Peer>,
    borrower: Borrower,
    max_payload: usize,
    settings: Settings,
}

impl SharedMemory {
    /// Takes the place of rank `me` in `segment`. With no `doorbell`, it can neither sleep nor wake others.
    pub fn new(
        segment: Arc<Segment>,
        me: Peer,
        doorbell: Option<Arc<Doorbell>>,
        settings: &Settings,
    ) -> io::Result<Self> {
        let address = doorbell.as_ref().map_or(u64::MAX, |bell| bell.address().0);
        let waker =
            Waker { ranks: segment.presence(), me, ringer: Bell { doorbell, _segment: segment.clone() } };
        if waker.own().doorbell.swap(address, Relaxed) != 0 {
            return Err(io::Error::other(format!("another process is already rank {me}")));
        }
        segment.add_cpus();
        let fragment_size =
            if settings.fragment_size == 0 { segment.first_cache() } else { settings.fragment_size };
        Ok(Self {
            paths: (0..segment.ranks()).map(|_| None).collect(),
            // SAFETY: the place was free, so this is the ring's only reader.
            readers: vec![unsafe { Reader::new(segment.ring(me, 0)) }],
            slots: Slots::new(segment.clone(), waker.clone(), settings.stores),
            latest: None,
            borrower: Borrower::default(),
            max_payload: fragment_size.min(settings.ring_size / ring::BATCHES),
            settings: settings.clone(),
            segment,
            waker,
        })
    }

    /// Every rank's [`WINDOW_WORDS`], in the order of their places.
    pub fn window_words(&self) -> Words {
        self.segment.window_words()
    }

    /// How many senders have a private ring here.
    pub fn private_rings(&self) -> usize {
        self.readers.len() - 1
    }

    /// Whether the host's ranks outnumber the CPUs that they may use.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.segment.is_crowded()
    }

    /// Tells the same on any thread, while another has this.
    pub fn crowding(&self) -> impl Fn() -> bool + Send + use<> {
        let segment = self.segment.clone();
        move || segment.is_crowded()
    }

    /// Asks for the doorbell to be rung on any packet, and when one of `watched` makes room or posts to a slot.
    ///
    /// Poll once more before sleeping. A wake-up can cross with this call, so keep the first sleep short.
    pub fn announce_sleep(&self, watched: impl IntoIterator<Item = Peer>) {
        self.waker.announce_sleep(watched);
    }

    /// Says where to ring this rank's service thread.
    pub fn set_service_bell(&self, address: BellAddress) {
        self.waker.own().service_bell.store(address.0, Release);
    }

    /// Asks `peer`'s service thread to make progress, in case the program there is computing.
    pub fn knock(&self, peer: Peer) {
        let peer = &self.waker.ranks[peer as usize];
        let address = peer.service_bell.load(Acquire);
        if let Some(bell) = &self.waker.ringer.doorbell
            && address != 0
        {
            bell.ring(BellAddress(address));
        }
    }

    /// The ranks that may be holding packets for this one, because they found its ring full.
    pub fn blocked_senders(&self) -> impl Iterator<Item = Peer> {
        let bit = 1 << (self.waker.me % 64);
        (0..)
            .zip(&*self.waker.ranks)
            .filter(move |(_, rank)| rank.blocked_on.0.load(Relaxed) & bit != 0)
            .map(|(peer, _)| peer)
    }

    /// Publishes that this rank has waited for a while with nothing happening, which holds for `period`.
    pub fn declare_idle(&self, period: Duration) {
        self.waker.own().idle_until.store((candor_os::host_clock() + period).as_millis() as u64, Relaxed);
    }

    /// Whether every rank of the host is idle.
    pub fn all_idle(&self) -> bool {
        let now = candor_os::host_clock().as_millis() as u64;
        self.waker.ranks.iter().all(|rank| rank.idle_until.load(Relaxed) >= now)
    }

    #[inline(always)]
    fn push(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut StoreChooser, &mut [u8]),
    ) -> Result<(), Blocked> {
        let path = &mut self.paths[peer as usize];
        let Path { writer, stores, .. } = match path {
            Some(path) if !path.writer.is_contested() => &mut **path,
            _ => Path::tend(path, &self.segment, self.waker.me, peer, &self.settings),
        };
        if !writer.push(
            self.waker.me,
            header,
            len,
            #[inline(always)]
            |payload| fill(stores, payload),
        ) {
            self.note_blocked_on(peer);
            return Err(Blocked::Full);
        }
        if len > INLINE_BYTES && peer != self.waker.me {
            self.latest = Some(peer);
        }
        self.waker.wake(peer);
        Ok(())
    }

    #[cold]
    fn note_blocked_on(&mut self, peer: Peer) {
        self.latest = None;
        let (blocked_on, bit) = (&self.waker.own().blocked_on.0, 1 << (peer % 64));
        if blocked_on.load(Relaxed) & bit == 0 {
            blocked_on.fetch_or(bit, Relaxed);
        }
    }

    /// Uses a poll that found nothing to clear the [`Runway`] to `peer`.
    #[inline(always)]
    fn pass_time(&self, peer: Option<Peer>) {
        if let Some(Some(path)) = peer.map(|peer| &self.paths[peer as usize]) {
            path.runway.clear(&path.writer, &path.stores);
        }
    }

    #[cold]
    fn read_private_ring(&mut self, number: usize) {
        // SAFETY: a ring is claimed, and so announced, only once.
        self.readers.push(unsafe { Reader::new(self.segment.ring(self.waker.me, number)) });
    }
}

impl Transport for SharedMemory {
    #[inline(always)]
    fn max_payload(&self, _: Peer) -> usize {
        self.max_payload
    }

    #[inline]
    fn shortest_piece(&self, _: Peer) -> usize {
        shortest_piece(self.max_payload)
    }

    #[inline]
    fn outruns(&self, peer: Peer) -> bool {
        self.paths[peer as usize].as_ref().is_some_and(|path| path.stores.streams())
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), Blocked> {
        self.push(
            peer,
            header,
            len,
            #[inline(always)]
            |_, payload| fill(payload),
        )
    }

    #[inline(always)]
    fn send_bulk(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(Stores, &mut [u8]),
    ) -> Result<(), Blocked> {
        self.push(peer, header, len, |chooser, payload| chooser.run(len, |stores| fill(stores, payload)))
    }

    #[inline(always)]
    fn poll(&mut self, mut receive: impl FnMut(Peer, Header, &[u8]) -> Appetite) -> bool {
        let polls = &self.waker.own().polls.0;
        polls.store(polls.load(Relaxed).wrapping_add(1), Relaxed);
        let mut any = false;
        let mut moved_to = None;
        for reader in &mut self.readers {
            if !reader.is_ready() {
                continue;
            }
            any = true;
            for taken in 0..BURST {
                let mut had_payload = false;
                let appetite = reader.pop(
                    #[inline(always)]
                    |sender, header, payload| {
                        if taken == 0 {
                            Path::expect_reply(&mut self.paths, sender);
                        }
                        if header.kind == MOVED {
                            moved_to = Some(header.words[0] as usize);
                            return Some(Appetite::Enough);
                        }
                        had_payload = payload.len() > INLINE_BYTES;
                        Some(receive(sender, header, payload))
                    },
                );
                if reader.release() {
                    self.waker.wake_watchers();
                }
                if appetite != Some(Appetite::More) {
                    break;
                }
                reader.look_ahead();
                if had_payload {
                    reader.look_at_payload();
                }
            }
        }
        if let Some(number) = moved_to {
            self.read_private_ring(number);
        }
        if !any {
            self.pass_time(self.latest);
        }
        any
    }

    #[inline(always)]
    fn has_arrivals(&self, expected: Option<Peer>) -> bool {
        let mut any = false;
        for reader in &self.readers {
            any |= reader.is_ready();
        }
        if let Some(Some(path)) = expected.map(|peer| &self.paths[peer as usize]) {
            path.writer.prepare_if(any);
        }
        if !any {
            self.pass_time(expected.or(self.latest));
        }
        any
    }

    #[inline(always)]
    fn take_lone<R>(&mut self, take: impl FnOnce(Header, &[u8]) -> Option<R>) -> Option<R> {
        let mut lone = None;
        for reader in &mut self.readers {
            if reader.is_ready() && lone.replace(reader).is_some() {
                return None;
            }
        }
        let reader = lone?;
        let result = reader.pop(
            #[inline(always)]
            |sender, header, payload| {
                Path::expect_reply(&mut self.paths, sender);
                if header.kind == MOVED { None } else { take(header, payload) }
            },
        )?;
        if reader.release() {
            self.waker.wake_watchers();
        }
        Some(result)
    }

    fn caught_up(&mut self) {
        let blocked_on = &self.waker.own().blocked_on.0;
        if blocked_on.load(Relaxed) != 0 {
            blocked_on.store(0, Relaxed);
        }
    }

    fn lend(&mut self, peer: Peer, data: &Buffer) -> Option<RemoteAddress> {
        // The kernel would read from this core's cache, which takes a distant one twice as long as a ring does.
        (self.settings.single_copy && peer != self.waker.me && !self.outruns(peer)).then_some(())?;
        lending::lend(data, self.waker.own().polls.0.load(Relaxed))
    }

    fn fetch(&mut self, peer: Peer, source: RemoteAddress, room: &Buffer) -> bool {
        self.borrower.fetch(peer, self.waker.ranks[peer as usize].polls.0.load(Relaxed), source, room)
    }

    fn take_failure(&mut self) -> Option<Failure> {
        // Memory does not fail, and the launcher reports a rank that dies.
        None
    }

    fn slots(&mut self, _: impl Iterator<Item = Peer>) -> Option<&mut Slots> {
        Some(&mut self.slots)
    }
}
