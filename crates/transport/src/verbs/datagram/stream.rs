//! Reliable, ordered messages over datagrams, as a state machine with no adapter or clock in it.
//!
//! The receiver keeps nothing out of order, since these peers are many and quiet. It asks once for what is
//! missing, and the sender goes back to there.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::tcp::take;

/// How many datagrams may be unconfirmed.
const WINDOW: usize = 16;
/// How long a receipt waits for a datagram to ride on.
const RECEIPT_DELAY: Duration = Duration::from_millis(1);
/// The time until a datagram is sent again starts at the first, and doubles up to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(8), Duration::from_millis(512));
/// How often a goodbye is sent. The peer may have gone already.
const GOODBYES: u8 = 12;

const DATA: u8 = 1;
const LAST: u8 = 2;
const MISSING: u8 = 4;
const GOODBYE: u8 = 8;
const GOODBYE_HEARD: u8 = 16;

/// What comes before a datagram's share of a message.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    number: u32,
    /// The number that the sender of this expects next.
    receipt: u32,
    flags: u8,
}

impl Head {
    pub const BYTES: usize = 12;

    pub fn encode(self) -> [u8; Self::BYTES] {
        let words = [self.number, self.receipt, self.flags.into()].map(u32::to_le_bytes);
        *words.as_flattened().as_array().expect("a head is three words")
    }

    pub fn take(bytes: &mut &[u8]) -> Option<Self> {
        let mut word = || take(bytes).map(u32::from_le_bytes);
        Some(Self { number: word()?, receipt: word()?, flags: word()? as u8 })
    }
}

/// A datagram that is to be sent.
pub struct Outgoing<'a> {
    pub head: Head,
    pub piece: &'a [u8],
    pub is_repeat: bool,
}

/// Both directions between this process and one peer.
#[derive(Default)]
pub struct Stream {
    /// The pieces that are not confirmed, each with whether it ends a message.
    unconfirmed: VecDeque<(Vec<u8>, bool)>,
    /// The number of the first of them.
    base: u32,
    /// How many of them have gone since the sender last went back, and how many have ever gone.
    gone: usize,
    ever_gone: usize,
    /// How often the time has run out since the last progress. While it has, only one piece goes.
    timeouts: u32,
    repeat_at: Option<Instant>,
    /// By how many 256ths each pause is longer.
    jitter: u8,
    /// Whether the datagrams now take a way that loses none.
    is_lossless: bool,

    expected: u32,
    partial: Vec<u8>,
    untold: usize,
    has_asked: bool,
    receipt_at: Option<Instant>,
    /// What the next datagram must say. If it is set, one goes at once.
    urgent: Option<u8>,

    goodbyes_left: u8,
    has_peer_left: bool,
}

impl Stream {
    /// Senders that overflow one receiver together must not all try again together, so each has its own `jitter`.
    pub fn new(jitter: u8) -> Self {
        Self { jitter, ..Self::default() }
    }

    fn pause(&self, timeouts: u32) -> Duration {
        PAUSES.1.min(PAUSES.0 * 2u32.pow(timeouts.min(16))) * (256 + u32::from(self.jitter)) / 256
    }

    pub fn has_room(&self) -> bool {
        self.unconfirmed.len() < WINDOW
    }

    pub fn unconfirmed(&self) -> usize {
        self.unconfirmed.len()
    }

    pub fn has_peer_left(&self) -> bool {
        self.has_peer_left
    }

    /// Whether nothing more needs to be sent or awaited before this process exits.
    pub fn is_done(&self) -> bool {
        self.unconfirmed.is_empty() && self.goodbyes_left == 0 && self.urgent.is_none()
    }

    /// For how long, of the time that this process has run, the peer has owed an answer.
    pub fn silence(&self) -> Duration {
        (0..self.timeouts).map(|timeouts| self.pause(timeouts)).sum()
    }

    /// Takes a message, to go in pieces of at most `longest` bytes, and says how many there are.
    pub fn push(&mut self, message: &[u8], longest: usize) -> usize {
        let count = message.len().div_ceil(longest);
        let pieces = message.chunks(longest).enumerate();
        self.unconfirmed.extend(pieces.map(|(index, piece)| (piece.to_vec(), index + 1 == count)));
        count
    }

    /// Sends all that is unconfirmed once more, and nothing twice from then on.
    pub fn become_lossless(&mut self) {
        (self.is_lossless, self.gone, self.timeouts, self.repeat_at) = (true, 0, 0, None);
    }

    /// Tells the peer that this process is about to exit.
    pub fn leave(&mut self, now: Instant) {
        if !self.has_peer_left {
            (self.goodbyes_left, self.repeat_at) = (GOODBYES, Some(now));
        }
    }

    /// Drops all that is unsent.
    pub fn abandon(&mut self) {
        self.unconfirmed.clear();
        (self.gone, self.ever_gone, self.goodbyes_left, self.timeouts, self.repeat_at) = (0, 0, 0, 0, None);
    }

    /// When [`Stream::tick`] is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.repeat_at.into_iter().chain(self.receipt_at).min()
    }

    pub fn tick(&mut self, now: Instant) {
        if self.receipt_at.take_if(|due| *due <= now).is_some() {
            self.say(0);
        }
        if self.repeat_at.take_if(|due| *due <= now).is_none() {
            return;
        }
        if self.goodbyes_left > 0 {
            self.goodbyes_left -= 1;
            self.repeat_at = (self.goodbyes_left > 0).then_some(now + PAUSES.0);
            self.say(GOODBYE);
        } else {
            (self.gone, self.timeouts) = (0, self.timeouts + 1);
        }
    }

    /// Makes a receipt that was waiting for a ride due at once, and says whether there was one.
    pub fn hurry(&mut self) -> bool {
        self.receipt_at.take().inspect(|_| self.say(0)).is_some()
    }

    fn say(&mut self, flags: u8) {
        self.urgent = Some(self.urgent.unwrap_or(0) | flags);
    }

    fn has_piece(&self) -> bool {
        self.gone < self.unconfirmed.len().min(if self.timeouts > 0 { 1 } else { WINDOW })
    }

    pub fn wants_to_send(&self) -> bool {
        self.has_piece() || self.urgent.is_some()
    }

    /// The next datagram, when [`Stream::wants_to_send`].
    pub fn transmit(&mut self, now: Instant) -> Outgoing<'_> {
        let mut head = Head { number: 0, receipt: self.expected, flags: self.urgent.take().unwrap_or(0) };
        (self.untold, self.receipt_at) = (0, None);
        if !self.has_piece() {
            return Outgoing { head, piece: &[], is_repeat: false };
        }
        let ((piece, is_last), is_repeat) = (&self.unconfirmed[self.gone], self.gone < self.ever_gone);
        head.number = self.base.wrapping_add(self.gone as u32);
        head.flags |= if *is_last { DATA | LAST } else { DATA };
        self.gone += 1;
        self.ever_gone = self.ever_gone.max(self.gone);
        if !self.is_lossless {
            self.repeat_at = self.repeat_at.or(Some(now + self.pause(self.timeouts)));
        }
        Outgoing { head, piece, is_repeat }
    }

    /// Takes a datagram, and lends `deliver` the message that it completes.
    pub fn receive(&mut self, head: Head, piece: &[u8], now: Instant, deliver: impl FnOnce(&[u8])) {
        self.confirm(head, now);
        if head.flags & GOODBYE != 0 {
            self.has_peer_left = true;
            self.say(GOODBYE_HEARD);
        }
        if head.flags & (GOODBYE | GOODBYE_HEARD) != 0 {
            self.abandon();
        }
        if head.flags & DATA == 0 {
            return;
        }
        match head.number.wrapping_sub(self.expected).cast_signed() {
            ..0 => return self.say(0),
            1.. if std::mem::replace(&mut self.has_asked, true) => return,
            1.. => return self.say(MISSING),
            0 => {}
        }
        (self.expected, self.has_asked) = (self.expected.wrapping_add(1), false);
        self.untold += 1;
        self.receipt_at.get_or_insert(now + RECEIPT_DELAY);
        if 2 * self.untold >= WINDOW {
            self.say(0);
        }
        if head.flags & LAST != 0 && self.partial.is_empty() {
            return deliver(piece);
        }
        self.partial.extend_from_slice(piece);
        if head.flags & LAST != 0 {
            deliver(&std::mem::take(&mut self.partial));
        }
    }

    fn confirm(&mut self, head: Head, now: Instant) {
        let count = head.receipt.wrapping_sub(self.base) as usize;
        if (1..=self.ever_gone).contains(&count) {
            self.unconfirmed.drain(..count);
            (self.base, self.timeouts) = (head.receipt, 0);
            (self.gone, self.ever_gone) = (self.gone.saturating_sub(count), self.ever_gone - count);
            self.repeat_at = (self.gone > 0 && !self.is_lossless).then(|| now + self.pause(0));
        }
        if head.flags & MISSING != 0 && head.receipt == self.base && !self.is_lossless {
            self.gone = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_loss_delay_and_duplication_and_both_ends_can_leave() {
        for seed in 0..300 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let (loss, delay) = ([0.0, 0.05, 0.3][random.usize(..3)], [1, 300, 30_000][random.usize(..3)]);
            let start = if seed % 2 == 0 { 0 } else { u32::MAX - 20 };
            let mut ends = [(); 2].map(|()| Stream { base: start, expected: start, ..Stream::default() });
            let messages = [(); 2].map(|()| {
                let message = |_| (0..random.usize(1..80)).map(|_| random.u8(..)).collect::<Vec<_>>();
                (0..40).map(message).collect::<Vec<_>>()
            });
            let (mut pushed, mut received, mut has_left) = ([0; 2], [vec![], vec![]], [false; 2]);
            let (mut now, mut wire) = (Instant::now(), Vec::<(Instant, usize, Vec<u8>)>::new());
            loop {
                for (own, end) in ends.iter_mut().enumerate() {
                    for (.., datagram) in wire.extract_if(.., |(time, to, _)| *time <= now && *to == own) {
                        let mut bytes = &datagram[..];
                        let head = Head::take(&mut bytes).unwrap();
                        end.receive(head, bytes, now, |message| received[own].push(message.to_vec()));
                    }
                    while end.has_room() && pushed[own] < messages[own].len() {
                        end.push(&messages[own][pushed[own]], 32);
                        pushed[own] += 1;
                    }
                    let is_over = received[own].len() == 40 && pushed[own] == 40 && end.unconfirmed() == 0;
                    if is_over && !std::mem::replace(&mut has_left[own], true) {
                        end.leave(now);
                    }
                    end.tick(now);
                    if seed % 3 == 0 && end.timeouts > 1 {
                        end.become_lossless();
                    }
                    while end.wants_to_send() {
                        let is_lossless = end.is_lossless;
                        let Outgoing { head, piece, .. } = end.transmit(now);
                        let datagram = [&head.encode()[..], piece].concat();
                        if is_lossless {
                            wire.push((now + Duration::from_millis(5), 1 - own, datagram));
                            continue;
                        }
                        for _ in 0..1 + usize::from(random.f32() < loss) {
                            let time = now + Duration::from_micros(random.u64(1..=delay));
                            wire.extend((random.f32() >= loss).then(|| (time, 1 - own, datagram.clone())));
                        }
                    }
                }
                let deadlines = ends.iter().filter_map(Stream::deadline);
                let Some(next) = wire.iter().map(|(time, ..)| *time).chain(deadlines).min() else { break };
                now = next;
            }
            assert!(received[0] == messages[1] && received[1] == messages[0], "seed {seed}");
            assert!(ends.iter().all(|end| end.is_done() && end.partial.is_empty()), "seed {seed}");
        }
    }

    #[test]
    fn silence_counts_only_the_time_that_was_waited_for() {
        let (mut stream, mut now) = (Stream::default(), Instant::now());
        stream.push(b"x", 1);
        for _ in 0..3 {
            stream.transmit(now);
            now += Duration::from_secs(3600);
            stream.tick(now);
        }
        assert_eq!(stream.silence(), 7 * PAUSES.0);
    }
}
