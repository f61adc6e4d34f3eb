//! Credit, order and waking on a connection, as a state machine with no adapter in it.
//!
//! A message goes as a send, or as a write into the receiver's ring. Messages are numbered across both ways.
//! A write wakes nobody, so a receiver that stops watching its ring says so, and the next message is then a send.

/// How many messages that need no credit can wait at a receiver: two that give credit, a doze and a wake.
pub const MOST_NOTICES: usize = 4;

const DOZE: u8 = 1;
const WAKE: u8 = 2;

/// The end of every message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trailer {
    /// In a ring, how many bytes come before.
    pub len: u16,
    number: u16,
    /// How many messages with packets the sender has taken.
    credit: u16,
    flags: u8,
    /// In a ring, differs from what the slot held. It is the last byte to be written.
    pub stamp: u8,
}

impl Trailer {
    pub const BYTES: usize = 8;

    #[inline]
    pub fn encode(self) -> [u8; Self::BYTES] {
        let [[a, b], [c, d], [e, f]] = [self.len, self.number, self.credit].map(u16::to_le_bytes);
        [a, b, c, d, e, f, self.flags, self.stamp]
    }

    #[inline]
    pub fn decode([a, b, c, d, e, f, flags, stamp]: [u8; Self::BYTES]) -> Self {
        let [len, number, credit] = [[a, b], [c, d], [e, f]].map(u16::from_le_bytes);
        Self { len, number, credit, flags, stamp }
    }
}

/// The next slot of a ring, and the stamp that marks it as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub slot: u16,
    pub stamp: u8,
}

impl Cursor {
    const START: Self = Self { slot: 0, stamp: 1 };

    #[inline]
    fn advance(&mut self, slots: u16) {
        self.slot += 1;
        if self.slot == slots {
            *self = Self { slot: 0, stamp: self.stamp.wrapping_add(1) };
        }
    }
}

/// What a writer knows of the reader of its ring.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Ringless,
    Awake,
    Dozing,
    /// It dozed off with messages on their way.
    Overdue,
}

/// What a reader has told the writer of its ring.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Watch {
    Awake,
    Drowsy,
    Dozing,
}

/// One end of a connection. All counts wrap.
pub struct Flow {
    /// How many messages with packets may be unconfirmed. A ring has as many slots, and so is never full.
    window: u16,
    next_out: u16,
    next_in: u16,
    /// These four count the messages with packets.
    sent: u16,
    confirmed: u16,
    taken: u16,
    told: u16,
    reader: Reader,
    watch: Watch,
    writing: Cursor,
    reading: Cursor,
}

impl Flow {
    pub fn new(window: u16) -> Self {
        Self {
            window,
            next_out: 0,
            next_in: 0,
            sent: 0,
            confirmed: 0,
            taken: 0,
            told: 0,
            reader: Reader::Ringless,
            watch: Watch::Dozing,
            writing: Cursor::START,
            reading: Cursor::START,
        }
    }

    pub fn window(&self) -> usize {
        self.window.into()
    }

    #[inline(always)]
    pub fn has_credit(&self) -> bool {
        self.sent.wrapping_sub(self.confirmed) < self.window
    }

    /// Notes that the peer has a ring for this end.
    pub fn gain_ring(&mut self) {
        self.reader = Reader::Dozing;
    }

    /// Ends a message of packets, and gives its slot if it goes into the ring. There, `len` is how long it is.
    #[inline]
    pub fn seal(&mut self, len: Option<u16>) -> (Trailer, Option<u16>) {
        self.sent = self.sent.wrapping_add(1);
        let Some(len) = len.filter(|_| self.reader == Reader::Awake) else {
            return (self.trailer(self.reader == Reader::Dozing), None);
        };
        let Cursor { slot, stamp } = self.writing;
        self.writing.advance(self.window);
        (Trailer { len, stamp, ..self.trailer(false) }, Some(slot))
    }

    /// Whether a message must be sent even with no packets in it.
    #[inline(always)]
    pub fn owes_notice(&self) -> bool {
        self.taken.wrapping_sub(self.told) >= self.window.div_ceil(2)
            || self.reader == Reader::Overdue
            || self.watch == Watch::Drowsy
    }

    pub fn is_wake_overdue(&self) -> bool {
        self.reader == Reader::Overdue
    }

    /// The whole of that message. It goes as a send.
    pub fn notice(&mut self) -> Trailer {
        let mut trailer = self.trailer(false);
        if self.watch == Watch::Drowsy {
            (self.watch, trailer.flags) = (Watch::Dozing, trailer.flags | DOZE);
        }
        trailer
    }

    #[inline]
    fn trailer(&mut self, wakes: bool) -> Trailer {
        let mut trailer = Trailer { len: 0, number: self.next_out, credit: self.taken, flags: 0, stamp: 0 };
        (self.next_out, self.told) = (self.next_out.wrapping_add(1), self.taken);
        if wakes || self.reader == Reader::Overdue {
            (self.reader, trailer.flags) = (Reader::Awake, WAKE);
        }
        trailer
    }

    /// Where the ring's next message will be.
    #[inline(always)]
    pub fn reading(&self) -> Cursor {
        self.reading
    }

    /// If not, the messages before it came the other way.
    #[inline(always)]
    pub fn is_next(&self, trailer: Trailer) -> bool {
        trailer.number == self.next_in
    }

    /// Takes the next message, from the ring.
    #[inline]
    pub fn read(&mut self, trailer: Trailer) {
        self.reading.advance(self.window);
        self.receive(trailer, true);
    }

    /// Takes the next message.
    #[inline]
    pub fn receive(&mut self, trailer: Trailer, has_packets: bool) {
        (self.next_in, self.confirmed) = (self.next_in.wrapping_add(1), trailer.credit);
        self.taken = self.taken.wrapping_add(has_packets.into());
        if trailer.flags & WAKE != 0 {
            self.watch = Watch::Awake;
        }
        if trailer.flags & DOZE != 0 {
            self.reader = if self.confirmed == self.sent { Reader::Dozing } else { Reader::Overdue };
        }
    }

    /// Notes that this end may now stop watching its ring.
    pub fn doze(&mut self) {
        if self.watch == Watch::Awake {
            self.watch = Watch::Drowsy;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    type Message = (Trailer, Option<u32>);

    /// One end, with what is on its way to it. It looks at nothing while it sleeps, until a send arrives.
    struct End {
        flow: Flow,
        wire: VecDeque<(Message, Option<u16>)>,
        queue: VecDeque<Message>,
        ring: Vec<Option<Message>>,
        is_asleep: bool,
        unsent: std::ops::Range<u32>,
        received: u32,
        written: u32,
    }

    impl End {
        fn take(&mut self, payload: Option<u32>) {
            if let Some(payload) = payload {
                assert_eq!(payload, self.received);
                self.received += 1;
            }
        }

        fn read_ring(&mut self) -> bool {
            let Cursor { slot, stamp } = self.flow.reading();
            let is_due = |(trailer, _): &Message| trailer.stamp == stamp && self.flow.is_next(*trailer);
            let Some((trailer, payload)) = self.ring[usize::from(slot)].filter(is_due) else { return false };
            self.flow.read(trailer);
            self.take(payload);
            true
        }

        fn read_queue(&mut self) -> bool {
            let Some((trailer, payload)) = self.queue.pop_front() else { return false };
            while !self.flow.is_next(trailer) {
                assert!(self.read_ring());
            }
            self.flow.receive(trailer, payload.is_some());
            self.take(payload);
            true
        }

        fn step(&mut self, other: &mut Self, random: &mut fastrand::Rng) {
            match random.u8(..12) {
                0..3 => match self.wire.pop_front() {
                    Some((message, Some(slot))) => self.ring[usize::from(slot)] = Some(message),
                    Some((message, None)) => {
                        self.queue.push_back(message);
                        self.is_asleep = false;
                        assert!(self.queue.len() <= self.flow.window() + MOST_NOTICES);
                    }
                    None => {}
                },
                _ if self.is_asleep => {}
                3..5 => _ = self.read_queue(),
                5..7 => _ = self.read_ring(),
                7..10 if self.flow.has_credit() && !self.unsent.is_empty() => {
                    let (trailer, slot) = self.flow.seal((random.u8(..4) > 0).then_some(1));
                    self.written += u32::from(slot.is_some());
                    other.wire.push_back(((Trailer::decode(trailer.encode()), self.unsent.next()), slot));
                }
                10 if self.flow.owes_notice() => other.wire.push_back(((self.flow.notice(), None), None)),
                11 => {
                    while self.read_queue() {}
                    self.flow.doze();
                    if self.flow.owes_notice() {
                        other.wire.push_back(((self.flow.notice(), None), None));
                    }
                    self.is_asleep = self.unsent.is_empty() || !self.flow.has_credit();
                }
                _ => {}
            }
        }
    }

    #[test]
    fn every_message_arrives_in_order_and_no_sleeper_is_left_with_one() {
        for seed in 0..400 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let window = [1, 2, 3, 4, 64][random.usize(..5)];
            let counts = if seed == 0 { [70_000; 2] } else { [random.u32(..200), random.u32(..200)] };
            let [mut a, mut b] = counts.map(|count| End {
                flow: Flow::new(window),
                wire: VecDeque::new(),
                queue: VecDeque::new(),
                ring: vec![None; window.into()],
                is_asleep: false,
                unsent: 0..count,
                received: 0,
                written: 0,
            });
            a.flow.gain_ring();
            if seed % 2 == 0 {
                b.flow.gain_ring();
            }
            let bias = random.u8(1..8);
            while [&a, &b].iter().any(|end| !end.is_asleep || !end.wire.is_empty()) {
                if random.u8(..8) < bias { a.step(&mut b, random) } else { b.step(&mut a, random) }
            }
            assert_eq!([b.received, a.received], counts, "seed {seed}");
            assert!(seed != 0 || a.written > 0);
        }
    }
}
