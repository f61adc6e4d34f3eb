//! The bound on unexpected payload, and the buffering that programs rely on.

use candor_engine::{Counter, Mode, Pattern, Started, WORLD};

use crate::job::Job;
use crate::memory::noise;

#[test]
fn head_to_head_sends_of_64_kib_complete_whatever_the_eager_limit() {
    let bytes = noise(0, 64 << 10);
    for job in Job::variety(3, 2) {
        for eager_limit in [0, 1 << 10, (64 << 10) - 1, 64 << 10, 1 << 20] {
            let job = job.clone().with(|settings| {
                (settings.eager_limit, settings.unexpected_limit) = (eager_limit, 1 << 20);
            });
            let ended = job.run(async |me| {
                for tag in 0..2 {
                    me.send(WORLD, 1 - me.rank, tag, &bytes).await;
                }
                me.barrier(WORLD).await;
                for tag in [1, 0] {
                    me.expect(WORLD, 1 - me.rank, tag, &bytes).await;
                }
            });
            assert_eq!(ended.count(Counter::HeldSend), if eager_limit < bytes.len() { 4 } else { 0 });
        }
    }
}

#[test]
fn a_flood_is_bounded_while_a_later_message_matches_and_its_senders_then_resume() {
    const LIMIT: usize = 16 << 10;
    const LEN: usize = 1000;
    const FLOOD: u64 = 1200;
    for job in Job::variety(4, 3) {
        let job = job.with(|settings| (settings.eager_limit, settings.unexpected_limit) = (LEN, LIMIT));
        // What a sender had under way when it was paused, and what it sends before it next listens.
        let in_flight = job.network.map_or(job.settings.ring_size, |network| {
            (network.link_packets + network.max_delay as usize) * LEN * 2
        });
        let bound = LIMIT + 2 * (in_flight + LIMIT / 16 + 2 * LEN);
        assert!(bound < 2 * FLOOD as usize * LEN / 2);
        job.run(async |me| {
            if me.rank == 0 {
                for source in [1, 2] {
                    me.expect(WORLD, source, 1, b"later").await;
                }
                let kept = me.engine().unexpected_bytes();
                assert!(LIMIT < kept && kept <= bound, "{kept} bytes are kept");
                for (number, source) in (0..FLOOD).flat_map(|number| [(number, 1), (number, 2)]) {
                    me.expect(WORLD, source, 0, &noise(number, LEN)).await;
                }
                for source in [1, 2] {
                    me.send(WORLD, source, 2, &[]).await;
                    me.until(|engine| engine.probe(WORLD, Pattern { source, tag: 3 })).await;
                    assert_eq!(me.engine().unexpected_bytes(), LEN, "the payload came with the envelope");
                    me.expect(WORLD, source, 3, &[0; LEN]).await;
                }
                return;
            }
            let mut sends = Vec::new();
            for number in 0..FLOOD {
                sends.push(me.start_send(WORLD, 0, 0, &noise(number, LEN), Mode::Standard));
                me.compute_for(1).await;
            }
            me.send(WORLD, 0, 1, b"later").await;
            for send in sends {
                me.finish(send).await;
            }
            me.expect(WORLD, 0, 2, &[]).await;
            me.send(WORLD, 0, 3, &[0; LEN]).await;
        });
    }
}

#[test]
fn past_the_bound_a_standstill_is_ended_by_holding_more() {
    let bytes = noise(0, 3000);
    for job in Job::variety(4, 2) {
        let job = job.with(|settings| (settings.eager_limit, settings.unexpected_limit) = (100, 0));
        job.run(async |me| {
            let other = 1 - me.rank;
            assert!(!me.engine().hold_past_the_bound());
            let modes = [Mode::Standard, Mode::Synchronous];
            let [Started::Request(standard), Started::Request(synchronous)] =
                modes.map(|mode| me.start_send(WORLD, other, mode as u32, &bytes, mode))
            else {
                panic!("nothing may be held")
            };
            me.barrier(WORLD).await;
            assert!(!me.is_complete(standard));
            assert!(me.engine().hold_past_the_bound());
            assert!(me.is_complete(standard) && !me.is_complete(synchronous));
            assert!(!me.engine().hold_past_the_bound());
            me.barrier(WORLD).await;
            for mode in modes {
                me.expect(WORLD, other, mode as u32, &bytes).await;
            }
            me.wait(synchronous).await;
        });
    }
}
