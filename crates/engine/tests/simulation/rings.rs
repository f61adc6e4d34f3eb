//! What only long messages or a long life do to a ring.

use std::collections::VecDeque;

use candor_engine::WORLD;
use candor_settings::{Settings, StorePolicy};
use candor_transport::shm::{Segment, SharedMemory};
use candor_transport::{Appetite, Header, Transport};
use fastrand::Rng;

use crate::job::{Job, pick};
use crate::memory::noise;

/// Only the ends of each payload are written, so gigabytes pass in moments.
#[test]
fn a_ring_outlives_its_32_bit_count_of_bytes() {
    for (private_rings, size) in [(0, 2), (1, 2), (0, 9), (1, 9)] {
        let job = Job::standard(0, size).with(|settings| {
            (settings.ring_size, settings.fragment_size) = (16 << 20, 4 << 20);
            (settings.ring_packets, settings.private_rings) = (16, private_rings);
        });
        let (mut random, mut ends) = (Rng::with_seed(0), job.fabrics());
        let (mut under_way, mut received) = (VecDeque::new(), 0);
        while received < 9 << 30 {
            let (len, mark) = ((random.usize(..4 << 20) >> pick(&mut random, &[0, 17])) + 1, random.u8(..));
            let header = Header { kind: 0, words: [random.u64(..); 3] };
            if ends[0].send(1, header, len, |payload| (payload[0], payload[len - 1]) = (mark, mark)).is_ok() {
                under_way.push_back((header, len, [mark; 2]));
                continue;
            }
            let any = ends[1].poll(|_, header, payload| {
                let marks = [payload[0], payload[payload.len() - 1]];
                assert_eq!(Some((header, payload.len(), marks)), under_way.pop_front());
                received += payload.len();
                if random.bool() { Appetite::More } else { Appetite::Enough }
            });
            assert!(any, "the ring is both full and empty after {received} bytes");
        }
    }
}

#[test]
fn fragments_of_either_kind_of_store_add_up_to_their_message() {
    for stores in [StorePolicy::Cached, StorePolicy::Streaming] {
        let job = Job::standard(0, 2).with(|settings| settings.stores = stores);
        job.run(async |me| {
            for len in (1..=20).chain([40, 70]).flat_map(|pages| [pages << 12, (pages << 12) + 1]) {
                let bytes = noise(len as u64, len);
                match me.rank {
                    0 => me.send(WORLD, 1, 0, &bytes).await,
                    _ => me.expect(WORLD, 0, 0, &bytes).await,
                }
            }
        });
    }
}

/// Sends in bursts to a reader that catches up after each, and says how much of the ring was used.
fn span_of_payloads(private_rings: usize, burst: usize) -> usize {
    let job = Job::standard(0, 17)
        .with(|settings| (settings.private_rings, settings.private_ring_after) = (private_rings, 0));
    let (mut random, mut ends) = (Rng::with_seed(0), job.fabrics());
    let mut places = Vec::new();
    for _ in 0..500 {
        let mut sent: VecDeque<_> =
            (0..burst).map(|_| noise(random.u64(..), random.usize(33..4000))).collect();
        for bytes in &sent {
            let header = Header { kind: 0, words: [0; 3] };
            ends[0]
                .send(1, header, bytes.len(), |room| room.copy_from_slice(bytes))
                .expect("a rewind costs no room");
        }
        while !sent.is_empty() {
            ends[1].poll(|_, _, payload| {
                assert!(sent.pop_front().is_some_and(|bytes| bytes == payload));
                places.push(payload.as_ptr().addr());
                Appetite::More
            });
        }
    }
    places.iter().max().unwrap() - places.iter().min().unwrap()
}

#[test]
fn a_ring_among_many_starts_again_at_its_front_when_all_is_read() {
    for private_rings in [0, 1] {
        assert!(span_of_payloads(private_rings, 1) < 40 << 10);
        assert!(span_of_payloads(private_rings, 100) > 150 << 10);
    }
}

#[test]
fn fragments_fit_the_first_cache_unless_all_ranks_of_the_host_choose_a_size() {
    let cache = candor_os::cpus::first_cache_size();
    for (chosen, expected) in [(0, 1 << cache.ilog2()), (4096, 4096)] {
        let job = Job::standard(0, 2).with(|settings| settings.fragment_size = chosen);
        let (_, file) = Segment::create(2, &job.settings).unwrap();
        assert!(Segment::open(&file, 2, &Settings { fragment_size: 64, ..job.settings.clone() }).is_err());
        let segment = Segment::open(&file, 2, &job.settings).unwrap();
        let memory = SharedMemory::new(segment, 1, None, &job.settings).unwrap();
        assert_eq!(memory.max_payload(0), expected);
        assert_eq!(job.engine(1, memory).settings().fragment_size, expected);
    }
}
