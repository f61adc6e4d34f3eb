//! Ranks that disagree on a collective are told so on every route, and none is left waiting.

use candor_datatype::{Buffer, Kernel, Op, Predefined};
use candor_engine::{
    Blocks, Collective, Counter, Dispute, Key, Manner, Name, Outcome, Rank, Reduction, Routine, Started,
    Status, Topic, WORLD, Waiting,
};
use candor_settings::{Algorithms, Settings};

use crate::cases::Kind::{self, *};
use crate::cases::{Case, KINDS};
use crate::collectives::routes;
use crate::job::{Job, pick};
use crate::member::Member;
use crate::placed::two_groups;

/// What a rank passes. Every block is `len` bytes long, as far as it knows.
#[derive(Clone, Copy, Debug)]
struct Arguments {
    kind: Kind,
    root: Rank,
    op: Op,
    len: usize,
}

fn zeros(len: usize) -> Buffer {
    Buffer::holding(&vec![0; len])
}

impl Arguments {
    fn of(kind: Kind) -> Self {
        Self { kind, root: 0, op: Op::Sum, len: 400 }
    }

    fn collective(self, me: &Member) -> Collective {
        let Self { kind, root, op, len } = self;
        let blocks = || Blocks::Even { buffer: zeros(len * me.size as usize), len };
        let reduction = Reduction::BuiltIn(Kernel::find(op, Predefined::Uint32).unwrap());
        let (send, receive, is_root, even) = (zeros(len), zeros(len), me.rank == root, true);
        match kind {
            Barrier => Collective::Barrier,
            Broadcast => Collective::Broadcast { data: send, root },
            Gather => Collective::Gather { send, receive: is_root.then(blocks), root, even },
            Scatter => Collective::Scatter { send: is_root.then(blocks), receive, root, even },
            Allgather => Collective::Allgather { send, receive: blocks() },
            Alltoall => Collective::Alltoall { send: Some(blocks()), receive: blocks() },
            Neighbors => Collective::Neighbors {
                sends: vec![((me.rank + 1) % me.size, send)],
                receives: vec![((me.rank + me.size - 1) % me.size, receive)],
            },
            Reduce => Collective::Reduce { send, receive: is_root.then_some(receive), root, reduction },
            Allreduce => Collective::Allreduce { send, receive, reduction },
            ReduceScatter => Collective::ReduceScatter { send: blocks(), receive, reduction },
            Scan | Exscan => Collective::Scan { send, receive, inclusive: kind == Scan, reduction },
        }
    }

    async fn run(self, me: &Member<'_>, comm: Key) -> Option<Dispute> {
        me.dawdle().await;
        dispute(me, me.collective(comm, self.collective(me)).await)
    }
}

fn dispute(me: &Member, status: Status) -> Option<Dispute> {
    match status.outcome {
        Outcome::Done => None,
        Outcome::Disputed(index) => Some(me.engine().dispute(index)),
        other => panic!("a collective ended with {other:?}"),
    }
}

/// Runs `program` and finalizes, and gives all that any rank was told.
fn told(job: &Job, program: impl AsyncFn(&Member) -> Option<Dispute>) -> Vec<(Topic, String)> {
    // What is sent for a collective that never happens stays with its receiver.
    let ended = job.run_untidily(async |me| [program(me).await, me.close().await]);
    let disputes = ended.results.iter().flatten().flatten();
    disputes.map(|dispute| (dispute.topic, dispute.describe("WORLD"))).collect()
}

fn every_route(seed: u64, size: u32) -> impl Iterator<Item = Job> {
    [Job::cramped(seed, size), Job::spread(seed, size)]
        .into_iter()
        .flat_map(|job| routes(&job).collect::<Vec<_>>())
}

/// The same job, in which no short block goes along a tree or in segments.
fn direct(job: Job) -> Job {
    let Settings { tree_from, segment_size, .. } = Settings::default();
    job.with(|settings| (settings.tree_from, settings.segment_size) = (tree_from, segment_size))
}

pub async fn disagree_on_the_operation(me: &Member<'_>) -> Option<Dispute> {
    Arguments { op: if me.rank == 1 { Op::Max } else { Op::Sum }, ..Arguments::of(Allreduce) }
        .run(me, WORLD)
        .await
}

#[test]
fn both_sides_and_their_arguments_are_named() {
    let story = "the ranks of WORLD disagree on the operation in collective 1: rank 0 calls \
                 MPI_Allreduce(400 bytes, op=MPI_SUM), but rank 1 calls MPI_Allreduce(400 bytes, op=MPI_MAX)";
    for job in every_route(0, 2) {
        assert_eq!(told(&job, disagree_on_the_operation), vec![(Topic::Operation, story.to_owned()); 2]);
    }
}

#[test]
fn any_odd_call_root_or_operation_is_found_however_far_the_ranks_go_on() {
    for (seed, job) in (0..).zip((0..60).flat_map(|seed| every_route(seed, 2 + seed as u32 % 5))) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (size, topic) = (job.size, pick(random, &[Topic::Call, Topic::Root, Topic::Operation]));
        let mut draw = |kinds: &[Kind]| Arguments {
            root: random.u32(..size),
            len: pick(random, &[4, 400]),
            ..Arguments::of(pick(random, kinds))
        };
        let calls = [0; 8].map(|_| draw(&KINDS));
        let (usual, odd) = match topic {
            Topic::Call => {
                let usual = draw(&KINDS);
                (usual, draw(&KINDS.into_iter().filter(|&kind| kind != usual.kind).collect::<Vec<_>>()))
            }
            Topic::Root => {
                let usual = draw(&[Broadcast, Gather, Scatter, Reduce]);
                (usual, Arguments { root: (usual.root + 1) % size, ..usual })
            }
            _ => {
                let usual = draw(&[Reduce, Allreduce, ReduceScatter, Scan, Exscan]);
                (usual, Arguments { op: Op::Bor, ..usual })
            }
        };
        let (stranger, before, after) = (random.u32(..size), random.usize(..5), random.usize(..4));
        let told = told(&job, async |me| {
            let disputed = if me.rank == stranger { odd } else { usual };
            let mut first = None;
            for call in calls[..before].iter().chain([&disputed]).chain(&calls[before..][..after]) {
                first = first.or(call.run(me, WORLD).await);
            }
            first
        });
        let names_it = |(found, story): &(Topic, String)| {
            let parts = [format!("collective {}:", before + 1), format!("rank {stranger} calls")];
            *found == topic && parts.iter().all(|part| story.contains(part))
        };
        assert!(
            !told.is_empty() && told.iter().all(names_it),
            "{usual:?} and {odd:?} gave {told:?} in {job:?}"
        );
    }
}

#[test]
fn a_wrong_length_is_found_even_if_it_chooses_another_algorithm() {
    let kinds = [Broadcast, Allgather, Alltoall, Neighbors, Reduce, Allreduce, ReduceScatter, Scan];
    let auto =
        |job: Job| job.with(|settings| (settings.algorithms, settings.slot_after) = (Algorithms::Auto, 0));
    let short = every_route(1, 4).flat_map(|job| [(job.clone(), 40), (job, 2000)]);
    let long =
        [0, 1].map(|slots| (auto(Job::standard(0, 4)).with(|settings| settings.slots = slots), 300_000));
    let relayed = auto(Job::standard(0, 9)).with(|settings| (settings.slots, settings.tree_from) = (0, 3));
    let relayed =
        [40, 2000].map(|odd| [Gather, Scatter, Alltoall].map(|kind| ((relayed.clone(), odd), kind)));
    let cases = short.chain(long).flat_map(|case| kinds.map(|kind| (case.clone(), kind)));
    for ((job, odd), kind) in cases.chain(relayed.into_iter().flatten()) {
        let told = told(&job, async |me| {
            me.barrier(WORLD).await;
            Arguments { len: if me.rank == 1 { odd } else { 400 }, ..Arguments::of(kind) }
                .run(me, WORLD)
                .await
        });
        let names_it = |(topic, story): &(Topic, String)| {
            let parts = [format!(" {odd}"), " 400".into(), "rank 1 ".into(), "byte count".into()];
            *topic != Topic::Harmless && parts.iter().all(|part| story.replace('(', " ").contains(part))
        };
        assert!(told.iter().any(names_it), "{kind:?} with {odd} bytes gave {told:?} in {job:?}");
    }
}

#[test]
fn a_wrong_length_that_changes_no_message_but_its_own_leaves_the_communicator_usable() {
    let too_long = [Gather, Alltoall, Reduce, Allreduce, Scan].map(|kind| (kind, 2000));
    let too_short = [Broadcast, Scatter, Alltoall, Reduce, Allreduce, Scan].map(|kind| (kind, 40));
    for job in (0..3).flat_map(|seed| every_route(seed, 4)) {
        let job = direct(job).with(|settings| settings.algorithms = Algorithms::Auto);
        for (kind, odd) in too_long.into_iter().chain(too_short) {
            // Leaders relay the blocks of an all-to-all together.
            if kind == Alltoall && !job.hosts.is_empty() {
                continue;
            }
            let ended = job.run(async |me| {
                me.barrier(WORLD).await;
                let len = if me.rank == 1 { odd } else { 400 };
                let dispute = Arguments { len, ..Arguments::of(kind) }.run(me, WORLD).await;
                let mut random = me.shared_random();
                for kind in [kind, Allreduce] {
                    Case::random(&mut random, kind, me.size, 100).run(me, WORLD).await;
                }
                dispute.is_some_and(|dispute| dispute.topic != Topic::Harmless)
            });
            assert!(ended.results.contains(&true), "{kind:?} with {odd} bytes");
        }
    }
}

#[test]
fn a_receive_that_is_larger_than_needed_gets_one_warning() {
    for (job, (kind, roomy)) in
        every_route(2, 3).map(direct).flat_map(|job| [(job.clone(), (Gather, 0)), (job, (Scatter, 2))])
    {
        let ended = job.run(async |me| {
            me.barrier(WORLD).await;
            let call = Arguments { len: if me.rank == roomy { 800 } else { 400 }, ..Arguments::of(kind) };
            [call.run(me, WORLD).await, call.run(me, WORLD).await, me.close().await]
                .map(|told| told.map(|it| it.topic))
        });
        for (rank, told) in (0..).zip(&ended.results) {
            assert_eq!(*told, [(rank == roomy).then_some(Topic::Harmless), None, None]);
        }
    }
}

#[test]
fn what_leaves_nobody_waiting_is_named_at_the_end() {
    let expect = |topic, story: &str, program: &dyn Fn(&Job) -> Vec<(Topic, String)>| {
        for seed in 0..4 {
            assert_eq!(program(&Job::standard(seed, 2)), [(topic, format!("the ranks of {story}"))]);
        }
    };
    let story = "a communicator of 2 processes disagree on the root in collective 1: \
                 rank 0 calls MPI_Bcast(400 bytes, root=0), but rank 1 calls MPI_Bcast(400 bytes, root=1)";
    expect(Topic::Root, story, &|job| {
        told(job, async |me| {
            let comm = me.duplicate(WORLD).await;
            let told = Arguments { root: me.rank, ..Arguments::of(Broadcast) }.run(me, comm).await;
            me.engine().free_comm(comm);
            told
        })
    });
    let story = "WORLD disagree on the call in collective 1: \
                 rank 1 calls MPI_Gather(400 bytes, root=0), but rank 0 never calls it";
    expect(Topic::Call, story, &|job| {
        told(job, async |me| if me.rank == 1 { Arguments::of(Gather).run(me, WORLD).await } else { None })
    });
    let story = "WORLD disagree on whether to call collectives of 0 bytes: \
                 rank 1 calls 1, the last an MPI_Allreduce, but rank 0 calls 0";
    expect(Topic::Harmless, story, &|job| {
        told(job, async |me| {
            if me.rank == 1 {
                assert!(Arguments { len: 0, ..Arguments::of(Allreduce) }.run(me, WORLD).await.is_none());
            }
            Arguments::of(Allreduce).run(me, WORLD).await
        })
    });
    let story = "WORLD disagree on the byte count in collective 1: \
                 rank 0 sends 12 bytes, but rank 1 expects 0 in MPI_Alltoallv";
    expect(Topic::Truncation, story, &|job| {
        told(job, async |me| {
            let blocks = |len| Blocks::Uneven(vec![zeros(0), zeros(len)]);
            let send = Some(blocks(if me.rank == 0 { 12 } else { 0 }));
            dispute(me, me.collective(WORLD, Collective::Alltoall { send, receive: blocks(0) }).await)
        })
    });
}

#[test]
fn an_empty_block_that_its_receiver_waits_for_is_named() {
    for job in every_route(3, 3) {
        let told = told(&job, async |me| {
            let blocks = |empty| {
                Blocks::Uneven((0..3).map(|rank| zeros(if Some(rank) == empty { 0 } else { 12 })).collect())
            };
            let send = Some(blocks((me.rank == 0).then_some(2)));
            dispute(me, me.collective(WORLD, Collective::Alltoall { send, receive: blocks(None) }).await)
        });
        let sides = "rank 0 sends 0 bytes, but rank 2 expects 12 in MPI_Alltoallv";
        assert!(matches!(&told[..], [(Topic::Length, story)] if story.ends_with(sides)), "{told:?}");
    }
}

#[test]
fn blocking_and_nonblocking_calls_in_different_orders_get_a_warning() {
    for (job, is_sloppy) in every_route(4, 3).zip([true, false].into_iter().cycle()) {
        let told = told(&job, async |me| {
            let comm = me.duplicate(WORLD).await;
            for _ in 0..6 {
                let is_odd = is_sloppy && me.rank == 1;
                if is_odd {
                    me.barrier(comm).await;
                }
                let (name, sum) =
                    (Name(Routine::Allreduce, Manner::Nonblocking), Arguments::of(Allreduce).collective(me));
                let started = me.engine().start_call(comm, name, &mut { sum }, Waiting::Later).unwrap();
                if !is_odd {
                    me.barrier(comm).await;
                }
                assert_eq!(me.finish(started).await, Status::EMPTY);
            }
            me.engine().free_comm(comm);
            None
        });
        assert_eq!(told.len(), usize::from(is_sloppy));
        assert!(
            told.iter().all(|(topic, story)| *topic == Topic::Harmless && story.contains("the order")),
            "{told:?}"
        );
    }
}

#[test]
fn a_count_of_zero_on_one_side_is_pointed_out() {
    let told = told(&Job::standard(0, 2), async |me| {
        let first =
            Arguments { len: 400 * me.rank as usize, ..Arguments::of(Allreduce) }.run(me, WORLD).await;
        first.or(Arguments::of(Barrier).run(me, WORLD).await)
    });
    let sides = "rank 0 calls MPI_Barrier right after an MPI_Allreduce of 0 bytes, but rank 1 calls MPI_Allreduce(400";
    assert!(told.len() == 2 && told.iter().all(|(_, story)| story.contains(sides)), "{told:?}");
}

#[test]
fn a_disagreement_that_is_forgotten_is_still_found() {
    let told = told(&Job::standard(0, 2).with(|settings| settings.slots = 0), async |me| {
        for _ in 0..600 {
            assert!(
                Arguments { root: me.rank, len: 4, ..Arguments::of(Broadcast) }
                    .run(me, WORLD)
                    .await
                    .is_none()
            );
        }
        Arguments::of(Barrier).run(me, WORLD).await
    });
    assert!(told.len() == 2 && told.iter().all(|(_, story)| story.contains("too long ago")), "{told:?}");
}

#[test]
fn a_rank_that_is_left_far_behind_is_told() {
    let told = told(&Job::standard(0, 2).with(|settings| settings.slots = 0), async |me| {
        let call =
            Arguments { op: if me.rank == 0 { Op::Sum } else { Op::Max }, len: 4, ..Arguments::of(Reduce) };
        if me.rank == 0 {
            me.expect(WORLD, 1, 0, b"ahead").await;
            return call.run(me, WORLD).await;
        }
        for _ in 0..600 {
            assert!(call.run(me, WORLD).await.is_none());
        }
        me.send(WORLD, 0, 0, b"ahead").await;
        None
    });
    assert!(
        matches!(&told[..], [(_, story)] if story.contains("rank 1 calls MPI_Reduce(4 bytes, op=MPI_MAX")),
        "{told:?}"
    );
}

#[test]
fn persistent_collectives_and_intercommunicators_are_checked_too() {
    let persistent = told(&Job::standard(0, 2), async |me| {
        let op = if me.rank == 0 { Op::Min } else { Op::Max };
        let collective = Arguments { op, ..Arguments::of(Allreduce) }.collective(me);
        let request = me.engine().persistent_collective(WORLD, collective.call(), collective).unwrap();
        me.engine().start(request);
        dispute(me, me.wait(request).await)
    });
    assert!(
        persistent[0].1.contains("rank 1 calls MPI_Allreduce_init(400 bytes, op=MPI_MAX)"),
        "{persistent:?}"
    );
    let between = told(&Job::standard(0, 2), async |me| {
        let comm = two_groups(me);
        let root = if me.rank == 0 { 0 } else { candor_engine::NOBODY };
        dispute(me, me.collective(comm, Collective::Broadcast { data: zeros(4), root }).await)
    });
    assert!(between[0].0 == Topic::Root && between[0].1.contains("(root=MPI_PROC_NULL)"), "{between:?}");
}

#[test]
fn a_pending_collective_tells_whom_it_awaits_and_asks_each_once() {
    for job in routes(&Job::standard(0, 4)) {
        job.run(async |me| {
            me.barrier(WORLD).await;
            let (call, asked) = (Arguments::of(Gather), me.engine().counters()[Counter::Question]);
            if me.rank % 2 == 1 {
                me.expect(WORLD, 0, 0, b"go").await;
            }
            let started = me.start(WORLD, call.collective(me));
            if let (0, Started::Request(request)) = (me.rank, started) {
                me.until(|engine| (engine.pending_collective(request)?.awaited == [1, 3]).then_some(()))
                    .await;
                me.poll_for(1000).await;
                let pending = me.engine().pending_collective(request).unwrap();
                assert_eq!(
                    (pending.number, pending.signature.to_string()),
                    (2, "MPI_Gather(400 bytes, root=0)".into())
                );
                assert!((1..=3).contains(&(me.engine().counters()[Counter::Question] - asked)));
                me.send(WORLD, 1, 0, b"go").await;
                me.send(WORLD, 3, 0, b"go").await;
            }
            assert_eq!(me.finish(started).await, Status::EMPTY);
        });
    }
}
