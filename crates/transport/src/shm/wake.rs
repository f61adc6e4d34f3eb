//! Decides who must be woken, at the cost of one load when nobody sleeps.
//!
//! A sleeper raises its flag, fences, and looks for work once more. A waker publishes work, then reads the
//! flag with no fence, since one would stall every message. So on real hardware the two can cross while the
//! waker's store is still in its buffer. A sleeper covers that by making its first sleep a short one.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use candor_os::sync::{AtomicBool, AtomicU32, AtomicU64, fence, light_fence};

use super::shared::{Apart, Shared};
use crate::Peer;

/// A rank's state, as others see it. It is seldom written, so it stays in their caches.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Presence {
    pub asleep: AtomicBool,
    /// Until when, in milliseconds of the host's clock, the rank counts as waiting with nothing happening.
    pub idle_until: AtomicU64,
    /// Bit `rank % 64` is set by each rank that sleeps until this one makes room or posts to a slot.
    watchers: AtomicU64,
    /// Bit `rank % 64` is set for each rank that this one has blocked packets for.
    pub blocked_on: Apart<AtomicU64>,
    /// Counts its polls, wrapping. Others read it only when it has lent them a message.
    pub polls: Apart<AtomicU32>,
    pub doorbell: AtomicU64,
    pub service_bell: AtomicU64,
}

/// Rings doorbells.
pub(super) trait Ringer {
    /// False if the ring was lost.
    fn ring(&self, sleeper: &Presence) -> bool;
}

/// One rank's view of every rank's [`Presence`].
#[derive(Clone)]
pub(super) struct Waker<R> {
    pub ranks: Shared<[Presence]>,
    pub me: Peer,
    pub ringer: R,
}

impl<R: Ringer> Waker<R> {
    #[inline(always)]
    pub(super) fn own(&self) -> &Presence {
        &self.ranks[self.me as usize]
    }

    /// Asks to be woken by any packet, and by the moves of `watched`. Look for work again after it.
    pub(super) fn announce_sleep(&self, watched: impl IntoIterator<Item = Peer>) {
        self.own().asleep.store(true, Release);
        for peer in watched {
            self.ranks[peer as usize].watchers.fetch_or(1 << (self.me % 64), Release);
        }
        fence();
    }

    /// Follows the commit of a packet to `peer`.
    #[inline(always)]
    pub(super) fn wake(&self, peer: Peer) {
        light_fence();
        let peer = &self.ranks[peer as usize];
        if peer.asleep.load(Relaxed) {
            self.rouse(peer);
        }
    }

    /// Follows making room or posting to a slot.
    #[inline(always)]
    pub(super) fn wake_watchers(&self) {
        light_fence();
        if self.own().watchers.load(Relaxed) != 0 {
            self.rouse_watchers();
        }
    }

    #[cold]
    fn rouse_watchers(&self) {
        let watchers = self.own().watchers.swap(0, Acquire);
        for (rank, peer) in self.ranks.iter().enumerate() {
            if watchers >> (rank % 64) & 1 != 0 {
                self.rouse(peer);
            }
        }
    }

    #[cold]
    fn rouse(&self, peer: &Presence) {
        if peer.asleep.swap(false, Acquire) {
            peer.idle_until.store(0, Relaxed);
            if !self.ringer.ring(peer) {
                // The next waker tries again, and the sleep has a time limit.
                peer.asleep.store(true, Release);
            }
        }
    }
}
