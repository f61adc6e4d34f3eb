//! Every collective against its reference, through messages and through slots.

use std::cell::Cell;
use std::sync::Arc;

use candor_datatype::{Buffer, Kernel, Op, Predefined};
use candor_engine::{Collective, Counter, Reduction, Status, UserOperation, WORLD};
use candor_settings::Algorithms;

use crate::cases::{Case, KINDS, Kind, Operator};
use crate::communicators::use_many_duplicates;
use crate::disagreement::disagree_on_the_operation;
use crate::job::{Ended, Job};
use crate::matching::run_traffic;
use crate::member::Member;
use crate::placed::run_between_groups;
use crate::slots::in_rows;

/// The same job on each route that a collective can take. A first barrier gets the slots, if there are any.
pub fn routes(job: &Job) -> impl Iterator<Item = Job> {
    [(0, Algorithms::Short), (0, Algorithms::Long), (2, Algorithms::Short), (2, Algorithms::Long)]
        .into_iter()
        .map(|(slots, algorithms)| {
            job.clone().with(|settings| {
                (settings.slots, settings.slot_after, settings.algorithms) = (slots, 0, algorithms);
            })
        })
}

pub fn run_every_kind(job: &Job, rounds: usize, most: usize) -> Ended<()> {
    job.run(async |me| {
        let mut random = me.shared_random();
        for kind in KINDS.repeat(rounds) {
            Case::random(&mut random, kind, me.size, most).run(me, WORLD).await;
        }
        assert!(me.close().await.is_none());
    })
}

#[test]
fn small_communicators_agree_with_the_reference() {
    for size in 1..=8 {
        for job in Job::variety(3, size).chain(routes(&Job::cramped(size.into(), size))) {
            run_every_kind(&job, 4, 700);
        }
    }
}

#[test]
fn larger_communicators_agree_with_the_reference() {
    for size in [12, 13, 17, 33] {
        let job = Job::cramped(size.into(), size).with(|settings| settings.slot_size = 16 << 10);
        for job in Job::variety(1, size).chain(routes(&job)) {
            run_every_kind(&job, 2, 500 / size as usize);
        }
    }
}

#[test]
fn hundreds_of_ranks_agree_with_the_reference() {
    let short = |job: Job| job.with(|settings| settings.algorithms = Algorithms::Short);
    let slots = |job: Job| job.with(|settings| settings.slot_after = 0);
    for job in
        routes(&Job::standard(0, 65)).chain([slots(Job::standard(1, 130)), short(Job::networked(2, 300))])
    {
        run_every_kind(&job, 1, 2);
    }
}

#[test]
fn every_rank_can_be_the_root() {
    for size in [2, 3, 5, 6, 7, 8, 12, 13] {
        for job in routes(&Job::standard(size.into(), size)) {
            job.run(async |me| {
                let mut random = me.shared_random();
                me.barrier(WORLD).await;
                for root in 0..size {
                    for kind in [Kind::Broadcast, Kind::Gather, Kind::Scatter, Kind::Reduce] {
                        Case { root, ..Case::random(&mut random, kind, size, 20) }.run(me, WORLD).await;
                    }
                }
            });
        }
    }
}

#[test]
fn lengths_around_the_default_thresholds_agree_with_the_reference() {
    // One packet, a long allgather, a shared reduction, a halved one, eager, a long broadcast, a slot.
    let thresholds = [4 << 10, 8 << 10, (64 << 10) / 3, 32 << 10, 64 << 10, 3 * (64 << 10), 512 << 10];
    for slots in [0, 1] {
        Job::standard(0, 3).with(|settings| (settings.slots, settings.slot_after) = (slots, 0)).run(
            async |me| {
                let mut random = me.shared_random();
                for (threshold, kind) in thresholds.into_iter().flat_map(|len| KINDS.map(|kind| (len, kind)))
                {
                    let case = Case::random(&mut random, kind, 3, 1);
                    let at = threshold / case.operator.unit();
                    let counts = match kind {
                        _ if threshold <= 32 << 10 => at - 1..at + 2,
                        Kind::Broadcast => at - 1..at + 2,
                        Kind::Allreduce | Kind::Reduce | Kind::Alltoall | Kind::Gather => at + 1..at + 2,
                        _ => 0..0,
                    };
                    for count in counts {
                        Case { count, ..case }.run(me, WORLD).await;
                    }
                }
            },
        );
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_all_have_come() {
    for job in [2, 5, 13]
        .into_iter()
        .flat_map(|size| Job::variety(3, size).chain((0..6).map(move |seed| Job::spread(seed, size))))
    {
        let arrivals = Cell::new(0);
        job.run(async |me| {
            for round in 1..=10 {
                me.poll_for(if round % me.size == me.rank { 100 } else { 0 }).await;
                arrivals.set(arrivals.get() + 1);
                me.barrier(WORLD).await;
                assert!(arrivals.get() >= round * me.size);
            }
        });
    }
}

/// Starts collectives on three communicators, interleaved differently on each rank, and ends them in any order.
pub async fn many_at_once(me: &Member<'_>) {
    let comms = [WORLD, me.duplicate(WORLD).await, me.split(WORLD, Some(me.rank % 2), 0).await.unwrap()];
    let (mut shared, mut own) = (me.shared_random(), me.own_random());
    let mut sequences = comms.map(|_| shared.fork());
    let mut order = [0, 1, 2].repeat(45);
    own.shuffle(&mut order);
    let mut running = Vec::new();
    for which in order {
        running.push(Case::any(&mut sequences[which], me.place(comms[which]).1).start(me, comms[which]));
        me.dawdle().await;
    }
    own.shuffle(&mut running);
    for case in running {
        case.check(me).await;
    }
}

#[test]
fn many_can_be_outstanding_on_several_communicators() {
    for job in [2, 3, 6].into_iter().flat_map(|size| Job::variety(4, size)) {
        job.run(many_at_once);
    }
}

#[test]
fn a_floating_point_sum_has_the_same_bits_on_every_rank_and_in_every_run() {
    let term =
        |rank: u32, at: u32| f64::from(rank * 7 + at + 1).recip() * 10_f64.powi((rank + at) as i32 % 9);
    let sum = async |me: &Member<'_>| {
        let terms: Vec<_> = (0..100).flat_map(|at| term(me.rank, at).to_ne_bytes()).collect();
        let (send, receive) = (Buffer::holding(&terms), Buffer::scratch(terms.len()));
        let reduction = Reduction::BuiltIn(Kernel::find(Op::Sum, Predefined::Double).unwrap());
        me.collective(WORLD, Collective::Allreduce { send, receive: receive.clone(), reduction }).await;
        receive.to_vec()
    };
    let jobs =
        [3, 6, 7, 13].into_iter().flat_map(|size| [Job::standard(0, size), Job::spread(size.into(), size)]);
    for job in jobs.flat_map(|job| routes(&job).collect::<Vec<_>>()) {
        let sums = [0, 1].map(|seed| Job { seed, ..job.clone() }.run(sum).results).concat();
        assert!(sums.iter().all(|sum| *sum == sums[0]), "{job:?}");
        for (at, &bytes) in (0..).zip(sums[0].as_chunks().0) {
            let plain: f64 = (0..job.size).map(|rank| term(rank, at)).sum();
            assert!((f64::from_ne_bytes(bytes) / plain - 1.0).abs() < 1e-12, "{job:?}");
        }
    }
}

/// A sum of words, on a datatype of so many bytes.
struct WideSum(usize);

impl UserOperation for WideSum {
    fn apply(&self, left: &Buffer, into: &Buffer) {
        assert!(into.len().is_multiple_of(self.0));
        Operator::UserSum.apply(left, into);
    }

    fn element_size(&self) -> usize {
        self.0
    }
}

#[test]
fn ranks_may_give_their_own_operation_elements_of_different_sizes() {
    let words = |word: u32| word.to_ne_bytes().repeat(28);
    for (job, first) in routes(&Job::standard(0, 5)).flat_map(|job| [(job.clone(), 4), (job, 16)]) {
        let ended = job.run(async |me| {
            let (send, receive) = (Buffer::holding(&words(me.rank)), Buffer::scratch(4 * 28));
            let reduction = Reduction::User(Arc::new(WideSum(if me.rank == 0 { first } else { 16 })));
            let sum = Collective::Allreduce { send, receive: receive.clone(), reduction };
            assert_eq!(me.collective(WORLD, sum).await, Status::EMPTY);
            assert_eq!(receive.to_vec(), words(10));
        });
        let is_shared = first == 16 && job.settings.algorithms == Algorithms::Long;
        assert_eq!(ended.count(Counter::SharedUserReduction), 5 * u64::from(is_shared));
    }
}

#[test]
fn some_setting_makes_every_counter_count() {
    use Counter::*;
    // The tests in `one_sided`, `matching` and `fetching` assert these.
    let mut counted = vec![
        ZeroCopyReceive,
        ZeroCopyDeclined,
        FetchedPiece,
        AdapterPut,
        AdapterGet,
        AdapterAtomic,
        AccessAtOnce,
        DirectAccess,
        ServedAccess,
        DescribedAccess,
        DeferredAccess,
        ThrottledAccess,
        ContendedLock,
    ];
    for job in routes(&Job::standard(0, 4)) {
        counted.extend(run_every_kind(&job, 3, 20).counted());
    }
    let relayed = Job::standard(0, 9)
        .with(|settings| (settings.slots, settings.tree_from, settings.segment_size) = (0, 3, 64));
    counted.extend(run_every_kind(&relayed, 3, 200).counted());
    counted.extend(Job::standard(0, 3).with(|settings| settings.slots = 1).run(many_at_once).counted());
    for job in Job::variety(6, 3) {
        counted.extend(run_traffic(&job).counted());
        counted.extend(job.run(use_many_duplicates).counted());
    }
    counted.extend(run_every_kind(&in_rows(0, 4), 1, 20).counted());
    counted.extend(run_every_kind(&Job::spread(0, 7), 1, 20).counted());
    counted.extend(Job::standard(0, 4).run(async |me| run_between_groups(me, 1).await).counted());
    counted.extend(Job::standard(0, 2).run_untidily(disagree_on_the_operation).counted());
    let idle: Vec<_> = Counter::ALL.iter().filter(|counter| !counted.contains(counter)).collect();
    assert!(idle.is_empty(), "{idle:?} never ran");
}
