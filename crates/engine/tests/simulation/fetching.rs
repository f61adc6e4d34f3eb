//! Long messages whose senders stay away, for all of the transfer or for a part.

use candor_datatype::Buffer;
use candor_engine::{Counter, Engine, Mode, Outcome, Pattern, Started, WORLD};
use candor_settings::StorePolicy;

use crate::job::{Fabric, Job};
use crate::memory::{Memory, noise};

const LEN: usize = 1_000_003;

/// The receiver has so many `turns` before the sender comes back. Says how many pieces it read, and if that was all.
fn transfer(job: &Job, room: usize, scattered: bool, turns: usize) -> (u64, bool) {
    let mut ends = (0..).zip(job.fabrics()).map(|(rank, fabric)| job.engine(rank, fabric));
    let [mut sender, mut receiver]: [Engine<Fabric>; 2] = std::array::from_fn(|_| ends.next().unwrap());
    let (bytes, memory) = (noise(job.seed, LEN), Memory::blank(room, 1, scattered));
    let receive = receiver.receive(WORLD, Pattern { source: 0, tag: 0 }, memory.buffer.clone()).unwrap();
    let Ok(Started::Request(send)) = sender.send(WORLD, 1, 0, Buffer::holding(&bytes), Mode::Standard) else {
        panic!("a long send waits")
    };
    for turn in 0..turns {
        receiver.progress();
        // What the receiver sends meanwhile is not held up.
        let sent = receiver.send(WORLD, 0, turn as u32, Buffer::EMPTY, Mode::Standard);
        assert_eq!(sent, Ok(Started::Done));
    }
    let was_alone = receiver.is_settled(receive);
    while sender.progress() | receiver.progress() {}
    assert!(sender.is_settled(send) && receiver.is_settled(receive));
    let outcome = if room < LEN { Outcome::WrongLength(LEN) } else { Outcome::Done };
    assert_eq!(receiver.reap(receive).status.outcome, outcome);
    assert!(memory.contents() == bytes[..room], "the data differs");
    (receiver.counters()[Counter::FetchedPiece], was_alone)
}

#[test]
fn a_receiver_reads_until_its_sender_comes_back() {
    for (stores, room) in [(StorePolicy::Cached, LEN), (StorePolicy::Streaming, LEN - 70_000)] {
        let job = Job::standard(0, 2).with(|settings| settings.stores = stores);
        for turns in 0..3 {
            // A turn's poll and its send each read a piece.
            assert_eq!(transfer(&job, room, false, turns), (2 * turns as u64, false));
        }
        assert_eq!(transfer(&job, room, false, 20), (5, true));
    }
}

#[test]
fn what_cannot_be_read_comes_in_packets() {
    let job = Job::standard(0, 2);
    assert_eq!(transfer(&job, LEN, true, 20), (0, false));
    assert_eq!(transfer(&job.with(|settings| settings.single_copy = false), LEN, false, 20), (0, false));
}
