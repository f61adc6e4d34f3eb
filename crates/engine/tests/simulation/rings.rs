//! What only a long life does to a ring.

use std::collections::VecDeque;

use candor_transport::{Appetite, Header, Transport};
use fastrand::Rng;

use crate::job::{Job, pick};

/// Only the ends of each payload are written, so gigabytes pass in moments.
#[test]
fn a_ring_outlives_its_32_bit_count_of_bytes() {
    for private_rings in [0, 1] {
        let job = Job::standard(0, 2).with(|settings| {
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
