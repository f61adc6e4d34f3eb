//! How communicators get, share and return slots.

use std::cell::Cell;

use candor_engine::{Counter, Key, WORLD};
use candor_settings::{Algorithms, Cpus};

use crate::cases::{Case, Kind, Operator};
use crate::job::Job;
use crate::member::Member;

fn job(seed: u64, size: u32, slots: usize) -> Job {
    Job::cramped(seed, size).with(|settings| (settings.slots, settings.slot_after) = (slots, 0))
}

pub fn in_rows(seed: u64, size: u32) -> Job {
    Job::standard(seed, size).with(|settings| {
        (settings.slot_after, settings.slot_rows_from, settings.cpus) = (0, 2, Cpus::Dedicated)
    })
}

#[test]
fn many_ranks_sit_in_rows_unless_they_take_turns_on_cpus() {
    for (size, cpus) in
        [(2, Cpus::Dedicated), (10, Cpus::Dedicated), (37, Cpus::Dedicated), (10, Cpus::Crowded)]
    {
        // More calls than a slot has notices.
        let ended = in_rows(size.into(), size).with(|settings| settings.cpus = cpus).run(async |me| {
            let mut random = me.shared_random();
            me.barrier(WORLD).await;
            for kind in [Kind::Barrier, Kind::Allreduce, Kind::Broadcast, Kind::Allgather].repeat(20) {
                let (case, count) = (Case::random(&mut random, kind, size, 1), random.usize(1..=8));
                Case { count, even: true, operator: Operator::Sum, ..case }.run(me, WORLD).await;
            }
        });
        assert_eq!(
            ended.count(Counter::SlotRows),
            if cpus == Cpus::Crowded { 0 } else { 61 * u64::from(size) }
        );
    }
}

/// A communicator of all ranks, made with no collective on the world, which so takes no slot.
async fn fresh(me: &Member<'_>) -> Key {
    let world = me.engine().comm(WORLD).unwrap().local().clone();
    let creation = me.engine().create(WORLD, world, None).unwrap();
    me.created(creation).await.unwrap()
}

#[test]
fn a_refused_communicator_asks_again_and_gets_a_returned_slot() {
    for seed in 0..10 {
        job(seed, 4, 1).run(async |me| {
            let answers = || {
                [Counter::SlotsAttached, Counter::SlotsRefused].map(|counter| me.engine().counters()[counter])
            };
            let (all, mut random) = (fresh(me).await, me.shared_random());
            // Only half of the ranks use up their pool.
            let half = (me.rank < 2).then(|| me.engine().create(WORLD, (0..2).collect(), Some(0)).unwrap());
            let half = match half {
                Some(creation) => me.created(creation).await,
                None => None,
            };
            if let Some(half) = half {
                me.barrier(half).await;
            }
            let attached = u64::from(half.is_some());
            me.barrier(all).await;
            assert_eq!(answers(), [attached, 1]);
            half.into_iter().for_each(|half| me.engine().free_comm(half));
            for _ in 0..40 {
                me.barrier(all).await;
                Case::any(&mut random, 4).run(me, all).await;
            }
            assert_eq!(answers(), [attached + 1, 1]);
        });
    }
}

#[test]
fn slots_are_reused_while_other_ranks_still_read_or_hold_the_old_communicator() {
    for seed in 0..30 {
        let ended = job(seed, 2 + seed as u32 % 4, 2).run(async |me| {
            let (mut shared, mut own, mut late) = (me.shared_random(), me.own_random(), None);
            for _ in 0..12 {
                let comm = fresh(me).await;
                me.barrier(comm).await;
                let running: Vec<_> =
                    (0..3).map(|_| Case::any(&mut shared, me.size).start(me, comm)).collect();
                late.take().into_iter().for_each(|old| me.engine().free_comm(old));
                if own.bool() {
                    me.engine().free_comm(comm)
                } else {
                    late = Some(comm)
                }
                for case in running {
                    case.check(me).await;
                }
            }
        });
        assert!(ended.count(Counter::SlotsAttached) > 2 * ended.results.len() as u64);
    }
}

#[test]
fn writers_run_far_ahead_of_a_reader_but_overwrite_nothing() {
    const CALLS: u64 = 200;
    for (seed, count) in (0..).zip([1, 1, 9, 9, 70, 70, 400, 400]) {
        let (kind, reader) = if seed % 2 == 0 { (Kind::Broadcast, 2) } else { (Kind::Reduce, 0) };
        let furthest = Cell::new(0);
        job(seed, 3, 1).with(|settings| settings.algorithms = Algorithms::Short).run(async |me| {
            me.barrier(WORLD).await;
            if me.rank == reader {
                me.compute_for(2000).await;
                assert!(furthest.get() < CALLS && (count > 1 || furthest.get() >= 60), "{furthest:?}");
            }
            for seed in 0..CALLS {
                let case =
                    Case { kind, seed, root: 0, count, even: true, in_place: false, operator: Operator::Sum };
                case.run(me, WORLD).await;
                furthest.set(furthest.get().max(seed + 1));
            }
        });
    }
}
