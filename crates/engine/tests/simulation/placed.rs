//! Collectives across hosts and between two groups, against the same references as on one host.

use candor_engine::{Context, Counter, Group, Key, WORLD};

use crate::cases::{Case, KINDS, Kind, Operator};
use crate::collectives::{many_at_once, routes, run_every_kind};
use crate::job::Job;
use crate::member::Member;

#[test]
fn any_placement_agrees_with_the_reference() {
    for (seed, size) in (0..).zip([3, 4, 6, 7, 9, 12, 17].repeat(3)) {
        for job in routes(&Job::spread(seed, size)).chain([Job::spread(seed + 100, size)]) {
            run_every_kind(&job, 2, 300 / size as usize);
        }
    }
}

#[test]
fn every_rank_of_every_host_can_be_the_root() {
    for job in (0..8).flat_map(|seed| routes(&Job::spread(seed, 7)).collect::<Vec<_>>()) {
        job.run(async |me| {
            let mut random = me.shared_random();
            me.barrier(WORLD).await;
            for (root, kind) in (0..me.size).flat_map(|root| [(root, Kind::Broadcast), (root, Kind::Reduce)])
            {
                Case { root, ..Case::random(&mut random, kind, me.size, 20) }.run(me, WORLD).await;
            }
        });
    }
}

#[test]
fn many_can_be_outstanding_where_some_hosts_have_slots() {
    for seed in 0..16 {
        Job::spread(seed, 7).run(many_at_once);
    }
}

#[test]
fn only_leaders_send_once_hosts_have_slots() {
    let job = Job { hosts: vec![0, 1, 2, 0, 1, 2, 0, 1, 0], ..Job::networked(0, 9) };
    let job =
        job.with(|settings| (settings.slots, settings.slot_after, settings.slot_size) = (1, 0, 16 << 10));
    let ended = job.run(async |me| {
        let sends = [Counter::WholeSend, Counter::EagerSend, Counter::RendezvousSend];
        let sent = || sends.map(|counter| me.engine().counters()[counter]);
        me.barrier(WORLD).await;
        me.until(|engine| engine.awaited().is_empty().then_some(())).await;
        let (before, mut random) = (sent(), me.shared_random());
        for kind in [
            Kind::Barrier,
            Kind::Broadcast,
            Kind::Allgather,
            Kind::Alltoall,
            Kind::Allreduce,
            Kind::ReduceScatter,
            Kind::Reduce,
        ] {
            let case = Case::random(&mut random, kind, me.size, 1);
            Case { count: 5, even: true, root: 1, operator: Operator::Sum, ..case }.run(me, WORLD).await;
        }
        sent() != before
    });
    assert_eq!(ended.results, [true, true, true, false, false, false, false, false, false]);
    assert_eq!(
        [Counter::AcrossHosts, Counter::SlotsAttached].map(|counter| ended.count(counter)),
        [8 * 9, 9]
    );
}

#[test]
fn an_operation_that_does_not_commute_goes_by_host_only_where_that_keeps_rank_order() {
    for (hosts, by_host) in [(vec![7, 7, 7, 2, 5, 5], 6), (vec![7, 2, 7, 2, 5, 5], 0)] {
        let ended = Job { hosts, ..Job::networked(0, 6) }.run(async |me| {
            let case = Case::random(&mut me.shared_random(), Kind::Allreduce, me.size, 1);
            Case { count: 9, operator: Operator::Compose, ..case }.run(me, WORLD).await;
        });
        assert_eq!(ended.count(Counter::AcrossHosts), by_host);
    }
}

/// An intercommunicator of two random parts of the job.
pub fn two_groups(me: &Member) -> Key {
    let mut random = me.shared_random();
    let mut ranks: Vec<_> = (0..me.size).collect();
    random.shuffle(&mut ranks);
    let (low, high) = ranks.split_at(random.usize(1..ranks.len()));
    let groups = [low, high].map(|ranks| Group::from_iter(ranks.iter().copied()));
    me.engine().add_intercomm(Context::decode([4; Context::BYTES]), groups).unwrap()
}

pub fn kinds_between_groups() -> impl Iterator<Item = Kind> {
    KINDS.into_iter().filter(|kind| ![Kind::Neighbors, Kind::Scan, Kind::Exscan].contains(kind))
}

pub async fn run_between_groups(me: &Member<'_>, rounds: usize) {
    let (comm, mut random) = (two_groups(me), me.shared_random());
    for _ in 0..rounds {
        let cases = kinds_between_groups().map(|kind| Case::random(&mut random, kind, me.size, 20));
        for running in cases.map(|case| case.start(me, comm)).collect::<Vec<_>>() {
            running.check(me).await;
        }
    }
    assert!(me.close().await.is_none());
}

#[test]
fn intercommunicators_agree_with_the_reference() {
    for size in [2, 3, 5, 8, 11] {
        for job in Job::variety(3, size).chain([Job::spread(size.into(), size)]) {
            job.run(async |me| run_between_groups(me, 5).await);
        }
    }
}
