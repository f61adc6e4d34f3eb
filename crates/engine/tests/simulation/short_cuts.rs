//! The short cuts, among ranks that take them and ranks that do not, and a slot's return to its front.

use candor_engine::{Counter, WORLD};
use candor_transport::Transport;
use candor_transport::shm::Cut;
use fastrand::Rng;

use crate::cases::{Case, Kind};
use crate::job::{Job, pick};
use crate::member::ShortCuts;
use crate::memory::noise;

#[test]
fn every_short_cut_is_taken_among_ranks_that_go_the_long_way() {
    for (seed, size) in (0..).zip([2, 3, 5].repeat(8)) {
        let ended = Job::standard(seed, size).run(async |me| {
            let mut random = me.shared_random();
            // Past the collective that is declined for the sake of progress.
            for round in 0..300 {
                let kind = pick(&mut random, &[Kind::Barrier, Kind::Broadcast, Kind::Allreduce]);
                Case::random(&mut random, kind, size, 300).run(me, WORLD).await;
                let bytes = noise(round, pick(&mut random, &[0, 8, 33, 2048, 2049]));
                me.send(WORLD, (me.rank + 1) % size, 0, &bytes).await;
                me.dawdle().await;
                me.expect(WORLD, (me.rank + size - 1) % size, 0, &bytes).await;
            }
            let ShortCuts { sends, receives, reaps } = &me.short_cuts;
            [sends.get(), receives.get(), reaps.get()]
        });
        assert!(ended.results.iter().any(|taken| !taken.contains(&0)), "{:?}", ended.results);
        assert!(ended.count(Counter::SlotAtOnce) > 0 && ended.count(Counter::SlotExchange) > 0);
    }
}

#[test]
fn collectives_that_pass_the_warm_part_of_a_slot_agree_with_the_reference() {
    use Kind::*;
    for (seed, size) in (0..).zip([2, 3, 4].repeat(2)) {
        Job::standard(seed, size).run(async |me| {
            let mut random = me.shared_random();
            for _ in 0..60 {
                let kind = pick(&mut random, &[Broadcast, Broadcast, Gather, Reduce, Allreduce, Alltoall]);
                let count = pick(&mut random, &[20, 500, 2000, 5000, 12_000]);
                Case { count, root: 0, ..Case::random(&mut random, kind, size, 1) }.run(me, WORLD).await;
            }
        });
    }
}

/// Posts to `readers` that stay up to `lag` operations behind, and says how much of the slot was used.
fn span_of_posts(seed: u64, readers: u32, lag: usize, longest: usize) -> usize {
    let mut ends = Job::standard(seed, 1 + readers).fabrics();
    let pools = ends.iter_mut().map(|end| end.slots(0..=readers).unwrap());
    let (tickets, pools): (Vec<_>, Vec<_>) = pools.map(|pool| (pool.claim().unwrap(), pool)).unzip();
    let mut boards: Vec<_> = pools.iter().map(|pool| pool.attach((0..).zip(tickets.clone()))).collect();
    let (writer, readers) = boards.split_first_mut().unwrap();
    let mut random = Rng::with_seed(seed);
    let posts: Vec<_> = (0..400).map(|_| noise(random.u64(..), random.usize(64..=longest))).collect();
    let (mut posted, mut places) = (0, Vec::new());
    for (read, expected) in posts.iter().enumerate() {
        for bytes in &posts[posted..posts.len().min(posted.max(read + 1 + random.usize(..=lag)))] {
            let cut = Cut { len: bytes.len(), piece: bytes.len(), streams: 1 };
            if writer.post(cut, |_, room| room.copy_from_slice(bytes)).is_err() {
                break;
            }
            writer.finish();
            posted += 1;
        }
        for reader in &mut *readers {
            let bytes = reader.peek(0).expect("a writer has room once all is read").bytes;
            assert!(bytes.starts_with(expected), "post {read} was overwritten, with seed {seed}");
            places.push(bytes.as_ptr().addr());
            reader.finish();
        }
    }
    places.iter().max().unwrap() - places.iter().min().unwrap()
}

#[test]
fn a_slot_starts_again_at_its_front_only_when_its_readers_keep_up() {
    for seed in 0..10 {
        assert!(span_of_posts(seed, 2, 0, 8 << 10) < 64 << 10);
        assert!(span_of_posts(seed, 2, 3, 8 << 10) < 128 << 10);
        assert!(span_of_posts(seed, 2, 60, 32 << 10) > 256 << 10);
    }
}

#[test]
fn a_pair_goes_further_through_a_slot_only_with_long_posts() {
    assert!(span_of_posts(0, 1, 0, 1 << 10) < 64 << 10);
    assert!(span_of_posts(0, 1, 0, 64 << 10) > 256 << 10);
}
