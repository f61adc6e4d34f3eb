//! A sender's way to one peer: the ring that all share, and once it is busy one of its own.

use candor_settings::Settings;

use super::Segment;
use super::ring::Writer;
use super::runway::Runway;
use super::stores::StoreChooser;
use crate::{Header, Peer};

/// The last packet that a sender puts in the shared ring. It names the private ring that has the rest.
pub(super) const MOVED: u8 = u8::MAX;

/// The way to one peer, made on first use.
pub(super) struct Path {
    pub writer: Writer,
    step: PathStep,
    pub stores: StoreChooser,
    pub runway: Runway,
}

enum PathStep {
    /// So many more packets make this sender busy.
    Quiet(usize),
    /// This private ring is claimed, but the peer has not been told.
    Moving(usize),
    Settled,
}

impl Path {
    /// A reply often follows a packet, and taking its line from the peer takes longer than getting to it.
    #[inline(always)]
    pub fn expect_reply(paths: &mut [Option<Box<Self>>], sender: Peer) {
        if let Some(Some(path)) = paths.get_mut(sender as usize) {
            path.writer.prepare_reply();
        }
    }

    /// Opens the path to `peer`, or counts a packet on it and moves it to a private ring once it is busy.
    #[cold]
    pub fn tend<'a>(
        path: &'a mut Option<Box<Self>>,
        segment: &Segment,
        me: Peer,
        peer: Peer,
        settings: &Settings,
    ) -> &'a mut Self {
        let path = path.get_or_insert_with(|| {
            // SAFETY: ring 0 has no other kind of writer.
            let writer = unsafe { Writer::one_of_many(segment.ring(peer, 0)) };
            Box::new(Self {
                writer,
                step: PathStep::Quiet(settings.private_ring_after),
                stores: StoreChooser::new(settings.stores),
                runway: Runway::new(segment.first_cache()),
            })
        });
        match &mut path.step {
            // Ranks that take turns on CPUs seldom contend, and keep more in the caches with one ring for each.
            PathStep::Quiet(0) if segment.is_crowded() => {}
            PathStep::Quiet(0) => {
                path.step = segment.claim_ring(peer).map_or(PathStep::Settled, PathStep::Moving)
            }
            PathStep::Quiet(left) => *left -= 1,
            PathStep::Moving(_) | PathStep::Settled => {}
        }
        if let PathStep::Moving(number) = path.step
            && path.writer.push(me, Header { kind: MOVED, words: [number as u64, 0, 0] }, 0, |_| {})
        {
            // SAFETY: `claim_ring` gave this ring to nobody else.
            path.writer = unsafe { Writer::only(segment.ring(peer, number)) };
            path.step = PathStep::Settled;
        }
        path
    }
}
