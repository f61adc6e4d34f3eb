//! Making and freeing communicators.

use std::cell::Cell;

use candor_datatype::Buffer;
use candor_engine::{ANY, Counter, Group, Key, Mode, Outcome, Pattern, Rank, SELF, Started, WORLD};

use crate::cases::Case;
use crate::job::Job;
use crate::member::Member;
use crate::memory::noise;

/// Checks that `comm` has these members, and that it works.
async fn exercise(me: &Member<'_>, comm: Key, members: &[Rank]) {
    assert_eq!(me.engine().comm(comm).unwrap().local().peers().collect::<Vec<_>>(), members);
    let (rank, size) = me.place(comm);
    assert_eq!(members[rank as usize], me.rank);
    let before = (rank + size - 1) % size;
    let send = me.start_send(comm, (rank + 1) % size, 0, &noise(me.rank.into(), 50), Mode::Synchronous);
    me.expect(comm, before, 0, &noise(members[before as usize].into(), 50)).await;
    me.finish(send).await;
    let mut random = me.shared_random();
    for _ in 0..3 {
        Case::any(&mut random, size).run(me, comm).await;
    }
}

#[test]
fn duplicate_split_and_create_give_the_right_groups() {
    for job in [1, 2, 5, 8].into_iter().flat_map(|size| Job::variety(3, size)) {
        job.run(async |me| {
            let (mut random, everyone) = (me.shared_random(), (0..me.size).collect::<Vec<_>>());
            exercise(me, me.duplicate(SELF).await, &[me.rank]).await;
            for round in 0..4 {
                let parent = me.duplicate(WORLD).await;
                exercise(me, parent, &everyone).await;

                let choose = |_| (random.u32(..3).checked_sub(1), random.i32(-1..2));
                let choices: Vec<_> = everyone.iter().map(choose).collect();
                let (color, key) = choices[me.rank as usize];
                let mut members = everyone.clone();
                members.retain(|&rank| choices[rank as usize].0 == color);
                members.sort_by_key(|&rank| (choices[rank as usize].1, rank));
                let part = me.split(parent, color, key).await;
                assert_eq!(part.is_some(), color.is_some());
                if let Some(part) = part {
                    exercise(me, part, &members).await;
                    exercise(me, me.duplicate(part).await, &members).await;
                }

                let mut members = everyone.clone();
                random.shuffle(&mut members);
                members.truncate(random.usize(..=members.len()));
                let (tag, is_member) = ((round % 2 == 0).then_some(7), members.contains(&me.rank));
                if is_member || tag.is_none() {
                    let creation =
                        me.engine().create(parent, members.iter().copied().collect(), tag).unwrap();
                    assert_eq!(creation.comm.is_some(), is_member);
                    if let Some(created) = me.created(creation).await {
                        exercise(me, created, &members).await;
                    }
                }
                exercise(me, parent, &everyone).await;
                me.engine().free_comm(parent);
            }
        });
    }
}

pub async fn use_many_duplicates(me: &Member<'_>) {
    let creations: Vec<_> = (0..45).map(|_| me.engine().duplicate(WORLD, true).unwrap()).collect();
    let mut comms = Vec::new();
    for creation in creations {
        let comm = me.created(creation).await.unwrap();
        let started = me.start_send(comm, (me.rank + 1) % 3, 0, &[comms.len() as u8], Mode::Buffered);
        assert_eq!(started, Started::Done);
        comms.push(comm);
    }
    for (number, &comm) in comms.iter().enumerate().rev() {
        me.expect(comm, (me.rank + 2) % 3, 0, &[number as u8]).await;
    }
}

#[test]
fn outstanding_duplicates_keep_their_messages_apart() {
    for job in Job::variety(5, 3) {
        job.run(use_many_duplicates);
    }
}

#[test]
fn messages_wait_for_an_intercommunicator_that_is_made_late() {
    for job in Job::variety(6, 5) {
        let context = Cell::new(None);
        let ended = job.run(async |me| {
            if me.rank == 0 {
                context.set(Some(me.engine().new_context()));
            }
            me.barrier(WORLD).await;
            let (early, late): (Group, Group) =
                ([4, 1].into_iter().collect(), [2, 0, 3].into_iter().collect());
            let is_late = late.rank_of(me.rank).is_some();
            let remote = if is_late { early.clone() } else { late.clone() };
            if is_late {
                for source in remote.peers() {
                    me.expect(WORLD, source, 0, &[]).await;
                }
            }
            let comm = me.engine().add_intercomm(context.get().unwrap(), [early, late]).unwrap();
            let bytes = |from: Rank, to: Rank, len| noise(u64::from(from * 5 + to), len);
            let mut sends = Vec::new();
            for (dest, peer) in (0..).zip(remote.peers()) {
                for (len, mode) in [(5, Mode::Standard), (500, Mode::Synchronous), (5000, Mode::Standard)] {
                    sends.push(me.start_send(comm, dest, 1, &bytes(me.rank, peer, len), mode));
                }
                if !is_late {
                    me.send(WORLD, peer, 0, &[]).await;
                }
            }
            for (source, peer) in (0..).zip(remote.peers()) {
                for len in [5, 500, 5000] {
                    me.expect(comm, source, 1, &bytes(peer, me.rank, len)).await;
                }
            }
            for send in sends {
                me.finish(send).await;
            }
        });
        assert!(ended.count(Counter::EarlyMessage) >= 2 * 3 * 3);
    }
}

#[test]
fn operations_go_on_after_their_communicator_is_freed() {
    for job in Job::variety(8, 3) {
        job.run(async |me| {
            let mut random = me.shared_random();
            for len in [0, 100, 5000] {
                let (comm, bytes, room) = (me.duplicate(WORLD).await, noise(0, len), Buffer::scratch(len));
                let receive =
                    me.engine().receive(comm, Pattern { source: ANY, tag: 0 }, room.clone()).unwrap();
                let sends =
                    [0, 1].map(|tag| me.start_send(comm, (me.rank + 1) % 3, tag, &bytes, Mode::Synchronous));
                let (claimed, _) =
                    me.until(|engine| engine.claim(comm, Pattern { source: ANY, tag: 1 })).await;
                let running = Case::any(&mut random, 3).start(me, comm);
                me.engine().free_comm(comm);
                assert!(me.engine().comm(comm).is_none());
                running.check(me).await;
                assert_eq!((me.wait(receive).await.len, room.to_vec()), (len, bytes.clone()));
                room.write(0, &vec![0; len]);
                let receive = me.engine().receive_claimed(claimed, room.clone()).unwrap();
                assert_eq!((me.wait(receive).await.len, room.to_vec()), (len, bytes));
                for send in sends {
                    me.finish(send).await;
                }
            }
        });
    }
}

#[test]
fn a_send_can_be_cancelled_after_its_receiver_has_freed_the_communicator() {
    for job in Job::variety(6, 2) {
        job.run(async |me| {
            let comm = me.duplicate(WORLD).await;
            let send = me.start_send(comm, 1 - me.rank, 0, &[1; 200], Mode::Synchronous);
            me.dawdle().await;
            if me.rank == 1 {
                cancel(me, send).await;
            }
            me.engine().free_comm(comm);
            me.barrier(WORLD).await;
            if me.rank == 0 {
                cancel(me, send).await;
            }
        });
    }
}

#[test]
fn payload_that_nobody_can_receive_any_more_is_dropped() {
    for job in Job::variety(12, 2) {
        job.with(|settings| (settings.eager_limit, settings.unexpected_limit) = (8000, 1 << 20)).run(
            async |me| {
                for len in [40, 5000, 100] {
                    let comm = me.duplicate(WORLD).await;
                    let send = me.start_send(comm, 1 - me.rank, 0, &noise(0, len), Mode::Standard);
                    me.dawdle().await;
                    me.engine().free_comm(comm);
                    me.finish(send).await;
                    me.send(WORLD, 1 - me.rank, 0, &[]).await;
                    me.expect(WORLD, 1 - me.rank, 0, &[]).await;
                    assert_eq!(me.engine().unexpected_bytes(), 0);
                }
            },
        );
    }
}

async fn cancel(me: &Member<'_>, send: Started) {
    let Started::Request(request) = send else { panic!("nothing has received it") };
    me.engine().cancel(request);
    assert_eq!(me.wait(request).await.outcome, Outcome::Cancelled);
}
