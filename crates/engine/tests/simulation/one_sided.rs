//! One-sided communication, with direct and served accesses meeting in one window.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use candor_datatype::{Buffer, Datatype, Op, Placement, Predefined};
use candor_engine::{
    Access, Call, Completion, Counter, Engine, Group, LockType, Need, Outside, Rank, Shape, WORLD,
    WindowError,
};
use fastrand::Rng;

use crate::job::{Job, pick};
use crate::memory::{Memory, noise};
use crate::window::{Site, Win, access, get, put};

fn jobs(seeds: u64) -> impl Iterator<Item = Job> {
    let with_backlog = |job: Job| {
        let backlog = pick(&mut Rng::with_seed(job.seed), &[0, 3, 4096]);
        job.with(|settings| settings.window_backlog = backlog)
    };
    [1, 2, 5].into_iter().flat_map(move |size| Job::variety(seeds, size)).map(with_backlog)
}

fn bytes(size: usize) -> impl Fn(Rank) -> Shape {
    move |_| Shape { size, unit: 1 }
}

fn words(buffer: &Buffer) -> Vec<u64> {
    buffer.to_vec().as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

/// Bytes at the offsets `at`.
fn scattered(at: impl IntoIterator<Item = usize, IntoIter: Clone>) -> Placement {
    let datatype =
        Datatype::predefined(Predefined::Byte).indexed_block(1, at.into_iter().map(|at| at as i64));
    Placement::of(1, &Arc::new(datatype.unwrap())).unwrap()
}

#[test]
fn what_is_put_in_any_epoch_is_there_in_the_next() {
    const SHARE: usize = 2400;
    let mut counted = Vec::new();
    for job in jobs(6) {
        let shape = |rank| Shape { size: SHARE * job.size as usize, unit: [1, 4, 8][rank as usize % 3] };
        let site = Site::new(&job, shape);
        // The offsets in its share that an origin writes at a target in a round, and the bytes.
        let plan = |round: u8, origin: Rank, target: Rank| {
            let seed = job.seed ^ u64::from(round) << 50 ^ u64::from(origin << 8 | target) << 30;
            let random = &mut Rng::with_seed(seed);
            let (end, step) = (pick(random, &[1, 8, 33, 300, SHARE]), pick(random, &[1, 1, 3]));
            let mut at: Vec<_> = (0..end).step_by(step).collect();
            if random.u8(..4) == 0 {
                random.shuffle(&mut at);
            }
            (noise(seed, at.len()), at)
        };
        let ended = job.run(async |member| {
            let (win, mut shared, mut own) =
                (site.open(member).await, member.shared_random(), member.own_random());
            let place =
                |origin: Rank, target| (target, (origin as usize * SHARE) as isize / shape(target).unit);
            for round in 0..4 {
                let sources = Cell::new(Vec::new());
                let puts = async {
                    for target in 0..member.size {
                        let (bytes, at) = plan(round, member.rank, target);
                        let source = Memory::holding(&bytes, 1, own.bool());
                        let mut put = put(place(member.rank, target), &bytes);
                        (put.placement, put.data) = (scattered(at), source.buffer.clone());
                        put.action.call = pick(&mut own, &[Call::Put, Call::Rput]);
                        let is_lent = put.action.call == Call::Put;
                        win.issue(put).await;
                        sources.set(sources.take().into_iter().chain(is_lent.then_some(source)).collect());
                        member.dawdle().await;
                    }
                };
                win.in_epoch(shared.u8(..), puts).await;
                drop(sources);
                let memory = site.memories[member.rank as usize].to_vec();
                for origin in 0..member.size {
                    let (bytes, at) = plan(round, origin, member.rank);
                    assert!(at.iter().map(|at| memory[origin as usize * SHARE + at]).eq(bytes));
                }

                let origin = (member.rank + 1) % member.size;
                let plans: Vec<_> = (0..member.size).map(|target| plan(round, origin, target)).collect();
                let rooms: Vec<_> =
                    plans.iter().map(|(bytes, _)| Memory::blank(bytes.len(), 1, own.bool())).collect();
                let gets = async {
                    for (target, ((bytes, at), room)) in (0..).zip(plans.iter().zip(&rooms)) {
                        let mut get = get(place(origin, target), &room.buffer);
                        get.placement = scattered(at.iter().copied());
                        get.action.call = pick(&mut own, &[Call::Get, Call::Rget]);
                        let is_awaited = get.action.call == Call::Rget;
                        win.issue(get).await;
                        assert!(!is_awaited || room.contents() == *bytes);
                    }
                };
                win.in_epoch(shared.u8(..), gets).await;
                assert!(rooms.iter().zip(&plans).all(|(room, (bytes, _))| room.contents() == *bytes));
            }
            win.free().await;
        });
        counted.extend(ended.counted());
    }
    use Counter::*;
    for counter in
        [DirectAccess, ServedAccess, DescribedAccess, DeferredAccess, ThrottledAccess, AdapterPut, AdapterGet]
    {
        assert!(counted.contains(&counter), "{counter:?} never happened");
    }
}

/// The last is too long for a target to keep.
#[test]
fn a_placement_is_right_whichever_went_before_it() {
    const LEN: usize = 4000;
    let offsets = [vec![0, 2, 4], vec![5, 1, 9], (0..1000).map(|at| 3 * at + at * at % 3).collect()];
    for job in (0..20).map(|seed| Job::networked(seed, 2)) {
        let site = Site::on(vec![0, 1], bytes(LEN));
        job.run(async |member| {
            let (win, mut random) = (site.open(member).await, member.own_random());
            let (placements, other) = (offsets.clone().map(scattered), 1 - member.rank);
            let mut expected = [0; LEN];
            win.lock(other, LockType::Shared).await;
            for _ in 0..12 {
                let kind = random.usize(..offsets.len());
                let bytes = noise(random.u64(..), offsets[kind].len());
                offsets[kind].iter().zip(&bytes).for_each(|(&at, &byte)| expected[at] = byte);
                win.issue(Access { placement: placements[kind].clone(), ..put((other, 0), &bytes) }).await;
                win.flush(Some(other), Completion::Remote).await;
                assert_eq!(site.memories[other as usize].to_vec(), expected);
            }
            win.unlock(other).await;
            win.free().await;
        });
    }
}

#[test]
fn every_way_to_add_one_sees_a_value_that_no_other_does() {
    const LEN: usize = 40;
    const ROUNDS: usize = 12;
    let mut at_once = 0;
    for job in jobs(6) {
        let (site, last) = (Site::new(&job, bytes(8 * LEN)), job.size - 1);
        let ended = job.run(async |member| {
            let (win, mut random, mut seen) = (site.open(member).await, member.own_random(), Vec::new());
            win.call(|engine, key| engine.lock_all(key, true)).await;
            let update = async |call, op, at: usize, data: &[u64], len: usize| {
                let result = Buffer::scratch(8 * len);
                let data =
                    Buffer::holding(&data.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>());
                let update = access(call, op, Predefined::Uint64, (last, 8 * at as isize), 8 * len);
                win.issue(Access { data, result: result.clone(), ..update }).await;
                win.flush(Some(last), Completion::Local).await;
                result
            };
            for _ in 0..ROUNDS {
                let way = random.u8(..3);
                if way != 0 {
                    update(Call::Accumulate, Op::Sum, 0, &[1; LEN - 1], LEN - 1).await;
                }
                seen.push(match way {
                    0 => words(&update(Call::GetAccumulate, Op::Sum, 0, &[1; LEN], LEN).await)[LEN - 1],
                    1 => update(Call::FetchAndOp, Op::Sum, LEN - 1, &[1], 1).await.value(),
                    _ => loop {
                        let held = update(Call::FetchAndOp, Op::NoOp, LEN - 1, &[], 1).await.value();
                        let swapped =
                            update(Call::CompareAndSwap, Op::Replace, LEN - 1, &[held + 1, held], 1).await;
                        if swapped.value() == held {
                            break held;
                        }
                    },
                });
                member.dawdle().await;
            }
            win.call(Engine::unlock_all).await;
            win.free().await;
            seen
        });
        at_once += ended.count(Counter::AccessAtOnce);
        let total = ROUNDS as u64 * u64::from(job.size);
        assert!(ended.results.iter().flatten().copied().collect::<BTreeSet<_>>().into_iter().eq(0..total));
        assert_eq!(words(&site.memories[last as usize]), [total; LEN]);
    }
    assert!(at_once > 0);
}

#[test]
fn an_exclusive_lock_excludes_all_others_and_no_order_of_locking_hangs() {
    const ROUNDS: u64 = 12;
    let mut contended = 0;
    for job in jobs(12) {
        let (site, increments) = (Site::new(&job, bytes(16)), Cell::new(0));
        let ended = job.run(async |member| {
            let (win, mut random) = (site.open(member).await, member.own_random());
            // A writer keeps the two words of a rank apart for a while, and nobody else may see that.
            let read = async |rank| {
                let both = Buffer::scratch(16);
                win.issue(get((rank, 0), &both)).await;
                win.flush(None, Completion::Local).await;
                let both = words(&both);
                assert_eq!(both[0], both[1]);
                both[0]
            };
            for _ in 0..ROUNDS {
                let mut ranks: Vec<_> = (0..member.size.min(3)).collect();
                random.shuffle(&mut ranks);
                let rank = ranks[0];
                match random.u8(..4) {
                    0 => {
                        win.call(|engine, key| engine.lock_all(key, true)).await;
                        for rank in ranks {
                            let before = read(rank).await;
                            member.dawdle().await;
                            assert_eq!(read(rank).await, before);
                        }
                        win.call(Engine::unlock_all).await;
                    }
                    1 => {
                        win.lock(rank, LockType::Shared).await;
                        read(rank).await;
                        win.unlock(rank).await;
                    }
                    _ => {
                        win.lock(rank, LockType::Exclusive).await;
                        let next = (read(rank).await + 1).to_le_bytes();
                        win.issue(put((rank, 0), &next)).await;
                        win.flush(Some(rank), Completion::Remote).await;
                        member.dawdle().await;
                        win.issue(put((rank, 8), &next)).await;
                        win.unlock(rank).await;
                        increments.update(|count| count + 1);
                    }
                }
            }
            win.free().await;
        });
        assert_eq!(site.memories.iter().map(|memory| words(memory)[1]).sum::<u64>(), increments.get());
        contended += ended.count(Counter::ContendedLock);
    }
    assert!(contended > 0);
}

/// Under an exclusive lock the adapter does some of the updates, and the target's engine the others.
#[test]
fn updates_keep_their_order_whoever_does_them() {
    let mut offloaded = 0;
    for job in (0..60).map(|seed| Job::networked(seed, 3)) {
        let (site, expected) = (Site::on(vec![0, 1, 2], bytes(8)), Cell::new(0u64));
        let ended = job.run(async |member| {
            let (win, mut random) = (site.open(member).await, member.own_random());
            for _ in 0..4 {
                win.lock(0, LockType::Exclusive).await;
                let mut fetched = Vec::new();
                for _ in 0..12 {
                    let (held, operand) = (expected.get(), random.u64(..));
                    let (call, op, data, new) = match random.u8(..5) {
                        0 => (Call::Accumulate, Op::Sum, vec![operand], held.wrapping_add(operand)),
                        1 => (Call::FetchAndOp, Op::Sum, vec![operand], held.wrapping_add(operand)),
                        2 => (Call::FetchAndOp, Op::NoOp, vec![], held),
                        3 => (Call::CompareAndSwap, Op::Replace, vec![operand, held], operand),
                        _ => (Call::Accumulate, Op::Replace, vec![operand], operand),
                    };
                    let data: Vec<_> = data.into_iter().flat_map(u64::to_le_bytes).collect();
                    let (data, result) = (Buffer::holding(&data), Buffer::scratch(8));
                    fetched.extend(call.fetches().then(|| (result.clone(), held)));
                    win.issue(Access { data, result, ..access(call, op, Predefined::Uint64, (0, 0), 8) })
                        .await;
                    expected.set(new);
                    member.dawdle().await;
                }
                win.unlock(0).await;
                assert!(fetched.iter().all(|(result, held)| result.value() == *held));
            }
            win.free().await;
        });
        assert_eq!(site.memories[0].value(), expected.get());
        offloaded += ended.count(Counter::AdapterAtomic);
    }
    assert!(offloaded > 100);
}

#[test]
fn a_target_refuses_what_its_origin_could_not_know_to_be_outside() {
    let size = 70;
    let job = Job::networked(1, size);
    let site = Site::on((0..size as usize).collect(), |rank| Shape { size: 100 + rank as usize, unit: 2 });
    job.run(async |member| {
        let win = site.open(member).await;
        if member.rank == 0 {
            win.call(|engine, key| engine.lock_all(key, true)).await;
            let outside =
                |call, target| Outside { call, target, span: 20..320, size: Some(100 + target as usize) };
            let known = member.engine().access(win.key, put((1, 10), &[1; 300])).err();
            assert_eq!(known, Some(WindowError::Outside(outside(Call::Put, 1))));
            for refused in [put((size - 1, 10), &[1; 300]), get((size - 1, 10), &Buffer::scratch(300))] {
                let call = refused.action.call;
                assert!(member.engine().access(win.key, refused).is_ok());
                assert!(member.engine().access(win.key, put((size - 1, 0), &[7])).is_ok());
                let flushed =
                    win.try_call(|engine, key| engine.flush_window(key, None, Completion::Remote)).await;
                assert_eq!(flushed, Err(WindowError::Refused(outside(call, size - 1))));
            }
            win.call(Engine::unlock_all).await;
        }
        win.free().await;
    });
    let memory = site.memories[size as usize - 1].to_vec();
    assert!(memory[0] == 7 && memory[1..].iter().all(|&byte| byte == 0));
}

#[test]
fn a_dynamic_window_serves_just_what_is_attached() {
    for job in Job::variety(3, 2) {
        let memory = Buffer::holding(&[0; 40]);
        let base = memory.address().unwrap().expose_provenance() as isize;
        job.run(async |member| {
            let win = Win::dynamic(member).await;
            for (start, len) in [(0, 10), (10, 5), (30, 10)].into_iter().filter(|_| member.rank == 1) {
                member.engine().window_mut(win.key).unwrap().attach(base + start, len).unwrap();
            }
            member.barrier(WORLD).await;
            let cases: [(&[usize], bool); _] =
                [(&[8, 9, 10, 11], true), (&[3, 14, 30], true), (&[14, 15], false), (&[0, 20, 39], false)];
            for (at, is_attached) in cases {
                win.lock(1, LockType::Exclusive).await;
                let put =
                    Access { placement: scattered(at.iter().copied()), ..put((1, base), &vec![1; at.len()]) };
                let issued = member.engine().access(win.key, put).is_ok();
                let unlocked = win.try_call(|engine, key| engine.unlock(key, 1)).await.is_ok();
                assert_eq!(issued && unlocked, is_attached);
            }
            win.free().await;
        });
        let written = memory.to_vec().into_iter().enumerate().filter(|&(_, byte)| byte != 0);
        assert!(written.map(|(at, _)| at).eq([3, 8, 9, 10, 11, 14, 30]));
    }
}

#[test]
fn a_wait_names_the_ranks_that_it_needs() {
    for hosts in [vec![0, 0, 0], vec![0, 1, 2]] {
        let site = Site::on(hosts, bytes(8));
        Job::standard(1, 3).run(async |member| {
            let (win, first) = (site.open(member).await, Group::range(0, 1));
            let stuck = async |call: &dyn Fn(&mut Engine<_>, _) -> _, needs: &[(Rank, Need)]| {
                let started: Result<_, WindowError> = call(&mut member.engine(), win.key);
                let mut wait = started.unwrap();
                member.poll_for(300).await;
                assert!(!member.engine().advance_wait(&mut wait));
                assert_eq!(member.engine().describe_wait(&wait), needs);
                member.barrier(WORLD).await;
                win.call(|_, _| Ok(wait)).await;
            };
            if member.rank == 1 {
                win.lock(2, LockType::Exclusive).await;
                member.engine().post_window(win.key, &first, true).unwrap();
            }
            member.barrier(WORLD).await;
            if member.rank == 0 {
                stuck(
                    &|engine, key| engine.lock(key, 2, Some(LockType::Shared)).map(Option::unwrap),
                    &[(2, Need::Lock)],
                )
                .await;
                win.unlock(2).await;
                stuck(&|engine, key| engine.start_window(key, &Group::range(1, 2), true), &[(2, Need::Post)])
                    .await;
                win.call(Engine::complete_window).await;
            } else {
                member.barrier(WORLD).await;
                if member.rank == 1 {
                    win.unlock(2).await;
                    stuck(&Engine::wait_window, &[(0, Need::Complete)]).await;
                } else {
                    member.barrier(WORLD).await;
                    member.engine().post_window(win.key, &first, true).unwrap();
                    win.call(Engine::wait_window).await;
                }
            }
            win.free().await;
        });
    }
}
