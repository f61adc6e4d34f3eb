//! One reliable queue pair, and the account of its send queue.
#![allow(unsafe_code, reason = "lends memory to the adapter")]

use std::collections::VecDeque;
use std::io;

use candor_ibverbs::{Action, Manner, QueuePair, Remote, Work};

use super::buffers::Purpose;
use super::rail::Rail;

/// After how many steps with nothing posted a lane is left to its adapter's timeout.
const MOST_QUIET_STEPS: u8 = 16;

/// What the completion of a request frees or tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Nothing,
    Buffer(u32),
    /// All that was posted before has reached the peer's memory.
    Echo,
    /// The same, for a peer that waits to withdraw keys.
    Clearance,
    Token(u64),
}

/// A connection's share of one rail.
pub struct Lane {
    /// The index of its rail in this process.
    pub rail: usize,
    /// The same in the peer.
    pub peer_rail: usize,
    pub(super) pair: QueuePair,
    /// The index of its path among the link's.
    pub(super) path: usize,
    /// The peer's pad.
    pad: Remote,
    /// The longest payload of a packet.
    pub(super) mtu: u16,
    depth: usize,
    /// How many places of the send queue are taken.
    taken: usize,
    /// How many of the last requests were not signalled.
    silent: usize,
    /// How many places reach up to the last send or write.
    unacknowledged: usize,
    /// For how many steps of the timer nothing but nudges has been posted.
    quiet_steps: u8,
    /// The signalled requests, each with its number and how many places it frees.
    signalled: VecDeque<(u32, usize, Release)>,
    next_number: u32,
}

impl Lane {
    pub(super) fn new(
        pair: QueuePair,
        path: usize,
        rails: (usize, usize),
        pad: Remote,
        mtu: u16,
        depth: usize,
    ) -> Self {
        let (rail, peer_rail) = rails;
        Self {
            rail,
            peer_rail,
            pair,
            path,
            pad,
            mtu,
            depth,
            taken: 0,
            silent: 0,
            unacknowledged: 0,
            quiet_steps: 0,
            signalled: VecDeque::new(),
            next_number: 0,
        }
    }

    #[inline(always)]
    pub(super) fn has_room(&self, rail: &Rail) -> bool {
        self.taken < self.depth && rail.has_room()
    }

    /// How many signalled requests are under way.
    pub(super) fn awaited(&self) -> usize {
        self.signalled.len()
    }

    /// Posts a request, for which there is room, and says whether it is signalled. One with nothing to release
    /// goes inline, and is signalled only once in half a queue.
    ///
    /// # Safety
    /// The bytes are valid and, if there is something to release, left to the adapter until then.
    #[inline(always)]
    pub(super) unsafe fn post(&mut self, rail: &mut Rail, work: Work, release: Release) -> io::Result<bool> {
        let is_inline = release == Release::Nothing;
        let is_signalled = !is_inline || 2 * (self.silent + 1) > self.depth;
        let purpose = if is_signalled { Purpose::Signalled(self.next_number) } else { Purpose::Unsignalled };
        // SAFETY: the caller's promise.
        unsafe { self.pair.post(purpose.encode(), work, Manner { is_signalled, is_inline }) }?;
        self.taken += 1;
        self.silent += 1;
        self.quiet_steps = 0;
        if matches!(work.action, Action::Send | Action::Write(_)) {
            self.unacknowledged = self.taken;
        }
        if is_signalled {
            self.signalled.push_back((self.next_number, std::mem::take(&mut self.silent), release));
            self.next_number = self.next_number.wrapping_add(1);
            rail.signals += 1;
        }
        Ok(is_signalled)
    }

    /// Takes the completion of a signalled request. It is the oldest, but that Soft-iWARP lets sends pass reads.
    /// As a connection ends, that can also complete a request twice, and then this gives nothing.
    #[inline]
    pub(super) fn complete(&mut self, rail: &mut Rail, number: u32) -> Option<Release> {
        let place = self.signalled.iter().position(|&(other, ..)| other == number)?;
        let (_, places, release) = self.signalled.remove(place)?;
        self.taken -= places;
        self.unacknowledged = self.unacknowledged.saturating_sub(places);
        rail.signals -= 1;
        Some(release)
    }

    /// Whether `work` is a read that must wait for the acknowledgements that are due.
    ///
    /// If one is repeated between the packets of a read, Soft-RoCE completes the read as a success with bytes missing,
    /// and ends the connection.
    pub(super) fn endangers(&self, rail: &Rail, work: &Work) -> bool {
        let is_long_read = matches!(work.action, Action::Read(_)) && work.local.len > self.mtu.into();
        is_long_read && self.unacknowledged > 0 && rail.device.limits().is_soft_roce
    }

    /// Sees to it that a completion follows all that is posted, if there is room.
    pub(super) fn signal(&mut self, rail: &mut Rail) -> io::Result<()> {
        if self.silent > 0 && self.has_room(rail) { self.echo(rail, Release::Echo) } else { Ok(()) }
    }

    /// Reads a byte of the peer's pad. On iWARP no other completion shows that anything has arrived.
    pub(super) fn echo(&mut self, rail: &mut Rail, release: Release) -> io::Result<()> {
        self.read_pad(rail, 1, release)
    }

    fn read_pad(&mut self, rail: &mut Rail, len: usize, release: Release) -> io::Result<()> {
        let work = Work { local: rail.pad.local(0, len), action: Action::Read(self.pad) };
        // SAFETY: the pad outlives the queue pair, and is never looked at.
        unsafe { self.post(rail, work, release) }.map(drop)
    }

    /// Whether a nudge may yet be needed. Under iWARP, TCP sees to lost packets.
    pub(super) fn is_in_doubt(&self, rail: &Rail) -> bool {
        self.taken > 0 && self.quiet_steps < MOST_QUIET_STEPS && !rail.device.is_iwarp()
    }

    /// Takes a step of the timer, and says whether it posted an echo. The pauses between those double.
    pub(super) fn nudge(&mut self, rail: &mut Rail) -> io::Result<bool> {
        if !self.is_in_doubt(rail) {
            return Ok(false);
        }
        let steps = self.quiet_steps + 1;
        let is_due = steps > 1 && steps.is_power_of_two() && self.has_room(rail);
        let posted = if is_due { self.echo(rail, Release::Echo) } else { Ok(()) };
        self.quiet_steps = steps;
        posted.map(|()| is_due)
    }

    /// The step of its trial that is under way: an echo, and then [`Self::try_full_size`].
    pub(super) fn is_trying_full_size(&self) -> bool {
        self.next_number > 1
    }

    /// Sends a full-sized packet each way, with no help from the peer's process. It ends as an echo.
    pub(super) fn try_full_size(&mut self, rail: &mut Rail) -> io::Result<()> {
        let work = Work { local: rail.pad.local(0, self.mtu.into()), action: Action::Write(self.pad) };
        let manner = Manner { is_signalled: false, is_inline: false };
        // SAFETY: as above.
        unsafe { self.pair.post(Purpose::Unsignalled.encode(), work, manner) }?;
        (self.taken, self.silent) = (1, 1);
        self.read_pad(rail, self.mtu.into(), Release::Echo)
    }
}
