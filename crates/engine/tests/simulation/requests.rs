//! The life of requests: persistent, paired, freed and synchronous ones, and those on a cut link.

use candor_datatype::Buffer;
use candor_engine::{Mode, NOBODY, Outcome, Pattern, Persistent, RequestState, Started, Status, WORLD};
use candor_transport::sim::Network;

use crate::job::Job;
use crate::memory::noise;

const LENGTHS: [usize; 4] = [0, 20, 200, 5000];

#[test]
fn persistent_requests_start_again_after_completing_or_being_cancelled() {
    for job in Job::variety(8, 3) {
        job.run(async |me| {
            let (dest, source) = ((me.rank + 1) % 3, (me.rank + 2) % 3);
            for (len, mode) in
                LENGTHS.into_iter().zip([Mode::Synchronous, Mode::Standard, Mode::Buffered, Mode::Standard])
            {
                let (data, room) = (Buffer::scratch(len), Buffer::scratch(len));
                let make =
                    |action, buffer: &Buffer| me.engine().persistent(WORLD, action, buffer.clone()).unwrap();
                let send = make(Persistent::Send { dest, tag: 1, mode }, &data);
                let receive = make(Persistent::Receive(Pattern { source, tag: 1 }), &room);
                me.engine().start(receive);
                me.engine().cancel(receive);
                assert_eq!(me.wait(receive).await.outcome, Outcome::Cancelled);
                me.barrier(WORLD).await;
                for round in 0..4 {
                    data.write(0, &noise(round, len));
                    me.engine().start(send);
                    me.dawdle().await;
                    me.engine().start(receive);
                    assert_eq!(
                        me.wait(receive).await,
                        Status { source, tag: 1, len, outcome: Outcome::Done }
                    );
                    assert_eq!(me.wait(send).await, Status::EMPTY);
                    assert_eq!(room.to_vec(), noise(round, len));
                }
                for request in [send, receive] {
                    assert_eq!(me.engine().request_state(request), Some(RequestState::Inactive));
                    me.engine().free_request(request);
                    assert_eq!(me.engine().request_state(request), None);
                }
            }
        });
    }
}

#[test]
fn a_pair_shifts_data_along_a_line_and_has_its_receives_status() {
    for job in Job::variety(8, 4) {
        job.run(async |me| {
            let dest = if me.rank == 3 { NOBODY } else { me.rank + 1 };
            let source = me.rank.checked_sub(1).unwrap_or(NOBODY);
            for len in LENGTHS {
                me.dawdle().await;
                let (data, room) = (Buffer::holding(&noise(me.rank.into(), len)), Buffer::scratch(len));
                let pair = me.engine().send_and_receive(
                    WORLD,
                    (dest, 2, data),
                    Pattern { source, tag: 2 },
                    room.clone(),
                );
                let status = me.wait(pair.unwrap()).await;
                if source == NOBODY {
                    assert_eq!(status, Status::FROM_NOBODY);
                } else {
                    assert_eq!(status, Status { source, tag: 2, len, outcome: Outcome::Done });
                    assert_eq!(room.to_vec(), noise(source.into(), len));
                }
            }
        });
    }
}

#[test]
fn a_freed_receive_still_takes_its_message() {
    for job in Job::variety(8, 2) {
        job.run(async |me| {
            let other = 1 - me.rank;
            for len in LENGTHS {
                let room = Buffer::holding(&vec![0; len]);
                let request =
                    me.engine().receive(WORLD, Pattern { source: other, tag: 0 }, room.clone()).unwrap();
                me.dawdle().await;
                me.engine().free_request(request);
                assert_eq!(me.engine().request_state(request), None);
                me.send(WORLD, other, 0, &noise(1, len)).await;
                assert_eq!(me.start_send(WORLD, other, 0, b"next", Mode::Buffered), Started::Done);
                me.until(|_| (room.to_vec() == noise(1, len)).then_some(())).await;
                me.expect(WORLD, other, 0, b"next").await;
            }
        });
    }
}

#[test]
fn a_synchronous_send_waits_for_its_receive_and_a_buffered_one_does_not() {
    for job in Job::variety(8, 2) {
        job.run(async |me| {
            for bytes in LENGTHS.map(|len| noise(3, len)) {
                if me.rank == 1 {
                    me.barrier(WORLD).await;
                    me.barrier(WORLD).await;
                    me.expect(WORLD, 0, 1, &bytes).await;
                    me.expect(WORLD, 0, 0, &bytes).await;
                    continue;
                }
                let Started::Request(send) = me.start_send(WORLD, 1, 0, &bytes, Mode::Synchronous) else {
                    panic!("nothing has received it")
                };
                assert_eq!(me.start_send(WORLD, 1, 1, &bytes, Mode::Buffered), Started::Done);
                me.barrier(WORLD).await;
                me.poll_for(50).await;
                assert!(!me.is_complete(send));
                me.barrier(WORLD).await;
                assert_eq!(me.wait(send).await, Status::EMPTY);
            }
        });
    }
}

#[test]
fn a_cut_link_is_reported_once_at_both_ends() {
    let job = Job::networked(0, 3);
    let network = Network::new(3, job.network.unwrap());
    let mut engines = [0, 1, 2].map(|rank| job.engine(rank, network.endpoint(rank)));
    let started = engines[0].send(WORLD, 2, 0, Buffer::holding(&[0; 500]), Mode::Synchronous).unwrap();
    network.cut(0, 2);
    for _ in 0..100 {
        for engine in &mut engines {
            engine.progress();
        }
    }
    let lost = |rank| Some(format!("rank {rank} cannot be reached: the link was cut"));
    assert_eq!(engines.each_mut().map(|engine| engine.take_failure()), [lost(2), None, lost(0)]);
    assert_eq!(engines[0].take_failure(), None);
    assert!(
        matches!(started, Started::Request(send) if engines[0].request_state(send) == Some(RequestState::Pending))
    );
    assert_eq!(engines[0].awaited().iter().map(|awaited| awaited.peer).collect::<Vec<_>>(), [2]);
}
