//! Every interleaving of the rings, the boards and the wake-ups, on tiny instances.

use std::sync::atomic::Ordering::{Acquire, Release};

use candor_os::sync::{AtomicBool, yield_now};
use loom::sync::Arc;
use loom::thread::spawn;

use super::board::{Board, Cut, Member, Slot};
use super::ring::{Reader, Ring, Writer};
use super::shared::Shared;
use super::wake::{Presence, Ringer, Waker};
use crate::{Header, Peer};

fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(body);
}

fn array<T: Default>(len: usize) -> Shared<[T]> {
    Shared::leak((0..len).map(|_| T::default()).collect())
}

fn ring() -> Ring {
    Ring { ends: Shared::leak(Box::default()), cells: array(2), bulk: array(256), warm: 64 }
}

fn push(writer: &mut Writer, sender: Peer, number: u8, len: usize) {
    while !writer.push(sender, Header { kind: 1, words: [number.into(); 3] }, len, |bytes| bytes.fill(number))
    {
        yield_now();
    }
}

/// Waits for a packet, checks that it is whole, and returns its sender and number.
fn pop(reader: &mut Reader) -> (Peer, u8) {
    loop {
        let packet = reader.pop(|sender, header, payload| {
            let number = header.words[2] as u8;
            assert!(payload.iter().all(|&byte| byte == number));
            Some((sender, number))
        });
        reader.release();
        match packet {
            Some(packet) => return packet,
            None => yield_now(),
        }
    }
}

#[test]
fn a_private_ring_delivers_in_order_over_several_laps() {
    model(|| {
        let ring = ring();
        // SAFETY: these are the ring's only ends.
        let (mut writer, mut reader) = unsafe { (Writer::only(ring), Reader::new(ring)) };
        let sender = spawn(move || {
            (1..=5).for_each(|number| push(&mut writer, 7, number, [8, 64][number as usize % 2]))
        });
        (1..=5).for_each(|number| assert_eq!(pop(&mut reader), (7, number)));
        sender.join().unwrap();
    });
}

#[test]
fn a_shared_ring_keeps_each_senders_order() {
    model(|| {
        let ring = ring();
        // SAFETY: the ring has one reader, and only writers of this kind.
        let (mut own, mut other, mut reader) =
            unsafe { (Writer::one_of_many(ring), Writer::one_of_many(ring), Reader::new(ring)) };
        push(&mut own, 0, 1, 8);
        let sender = spawn(move || (1..=2).for_each(|number| push(&mut other, 1, number, 64)));
        let mut seen = vec![pop(&mut reader)];
        let raced = own.push(0, Header { kind: 1, words: [2; 3] }, 64, |bytes| bytes.fill(2));
        seen.extend((0..2 + usize::from(raced)).map(|_| pop(&mut reader)));
        sender.join().unwrap();

        let from =
            |wanted| seen.iter().filter(move |(sender, _)| *sender == wanted).map(|(_, number)| *number);
        assert!(from(0).eq(1..=1 + u8::from(raced)));
        assert!(from(1).eq(1..=2));
    });
}

#[derive(Clone, Default)]
struct Rung(Arc<AtomicBool>);

impl Ringer for Rung {
    fn ring(&self, _: &Presence) -> bool {
        self.0.store(true, Release);
        true
    }
}

fn wakers() -> [Waker<Rung>; 2] {
    let (ranks, ringer) = (array(2), Rung::default());
    [0, 1].map(|me| Waker { ranks, me, ringer: ringer.clone() })
}

#[test]
fn a_sleeper_sees_the_packet_or_is_woken() {
    model(|| {
        let (ring, [sleeper, waker]) = (ring(), wakers());
        // SAFETY: these are the ring's only ends.
        let (mut writer, reader) = unsafe { (Writer::only(ring), Reader::new(ring)) };
        let sender = spawn(move || {
            push(&mut writer, 1, 1, 8);
            waker.wake(0);
        });
        sleeper.announce_sleep([]);
        let seen = reader.is_ready();
        sender.join().unwrap();
        assert!(seen || sleeper.ringer.0.load(Acquire));
    });
}

fn boards(wakers: [Waker<Rung>; 2]) -> [Board<Rung>; 2] {
    let slots = [(); 2].map(|()| Slot { head: Shared::leak(Box::default()), bulk: array(128) });
    slots.iter().for_each(Slot::clear);
    wakers.map(|waker| {
        let members = (0..2).map(|peer| Member { peer, slot: slots[peer as usize], tenancy: 0 }).collect();
        // SAFETY: both slots are cleared, and each member makes one board.
        unsafe { Board::new(members, waker.me as usize, waker, candor_settings::StorePolicy::Cached) }
    })
}

#[test]
fn a_sleeper_sees_the_post_or_is_woken() {
    model(|| {
        let wakers = wakers();
        let sleeper = wakers[0].clone();
        let [reader, mut writer] = boards(wakers);
        let poster = spawn(move || writer.post(Cut { len: 0, piece: 0, streams: 1 }, |_, _| {}).unwrap());
        sleeper.announce_sleep([1]);
        let seen = reader.peek(1).is_some();
        poster.join().unwrap();
        assert!(seen || sleeper.ringer.0.load(Acquire));
    });
}

#[test]
fn a_board_never_overwrites_what_is_unread() {
    /// Each operation's piece and number of chunks: more operations than notices, more chunks than fit.
    const OPERATIONS: [(usize, usize); 3] = [(8, 1), (64, 3), (8, 1)];
    model(|| {
        let [mut reader, mut writer] = boards(wakers());
        let poster = spawn(move || {
            let mut value = 0;
            for (piece, chunks) in OPERATIONS {
                writer.stop_reading();
                for _ in 0..chunks {
                    value += 1;
                    let cut = Cut { len: piece * chunks, piece, streams: 1 };
                    while writer.post(cut, |_, bytes| bytes.fill(value)).is_err() {
                        yield_now();
                    }
                }
                writer.finish();
            }
        });
        let mut value = 0;
        for (piece, chunks) in OPERATIONS {
            for _ in 0..chunks {
                value += 1;
                loop {
                    match reader.peek(1) {
                        Some(chunk) => break assert_eq!(chunk.bytes[..piece], vec![value; piece]),
                        None => yield_now(),
                    }
                }
                reader.next_chunk();
            }
            reader.finish();
        }
        poster.join().unwrap();
    });
}
