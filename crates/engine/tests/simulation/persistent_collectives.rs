//! Persistent collectives, which each rank starts in an order of its own.

use candor_engine::{Counter, Key, WORLD};

use crate::cases::{Case, KINDS, Kind};
use crate::job::Job;
use crate::member::Member;
use crate::placed::{kinds_between_groups, two_groups};

async fn start_in_any_order(me: &Member<'_>, comm: Key, kinds: impl Iterator<Item = Kind>) {
    let (mut shared, mut own) = (me.shared_random(), me.own_random());
    let mut standing: Vec<_> =
        kinds.map(|kind| Case::random(&mut shared, kind, me.size, 40).prepare(me, comm)).collect();
    for round in 0..7 {
        own.shuffle(&mut standing);
        let (early, late) = standing.split_at(own.usize(..=standing.len()));
        early.iter().for_each(|case| case.start(me));
        match round {
            ..5 => Case::random(&mut shared, Kind::Allreduce, me.size, 40).run(me, comm).await,
            5 => me.engine().free_comm(comm),
            _ => me.dawdle().await,
        }
        late.iter().for_each(|case| case.start(me));
        for case in standing.iter().rev() {
            case.running.check(me).await;
        }
    }
    standing.iter().for_each(|case| me.engine().free_request(case.request));
    assert!(me.close().await.is_none());
}

#[test]
fn they_agree_with_the_reference_in_any_order_and_outlive_their_communicator() {
    for size in [1, 2, 3, 6] {
        for job in Job::variety(3, size).chain([Job::spread(size.into(), size)]) {
            job.run(async |me| start_in_any_order(me, me.duplicate(WORLD).await, KINDS.into_iter()).await);
        }
    }
}

#[test]
fn they_run_between_two_groups() {
    for job in [2, 5].into_iter().flat_map(|size| Job::variety(2, size)) {
        job.run(async |me| start_in_any_order(me, two_groups(me), kinds_between_groups()).await);
    }
}

#[test]
fn each_takes_a_slot_and_gives_it_back() {
    let ended = Job::standard(0, 3).with(|settings| settings.slots = 2).run(async |me| {
        for _ in 0..5 {
            let case = Case { count: 1, ..Case::random(&mut me.shared_random(), Kind::Barrier, me.size, 1) };
            let standing = case.prepare(me, WORLD);
            for _ in 0..8 {
                standing.start(me);
                standing.running.check(me).await;
            }
            me.engine().free_request(standing.request);
        }
    });
    assert_eq!(
        [Counter::SlotsAttached, Counter::SlotsRefused].map(|counter| ended.count(counter)),
        [3 * 5, 0]
    );
}
