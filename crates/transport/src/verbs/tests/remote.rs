//! Access to a peer's memory, among packets.

use candor_datatype::Buffer;

use super::job::{ETHERNET, Job, PAGING, SOFT, can_run, has_key};
use crate::remote::{Operation, RemoteMemory, Rights};
use crate::verbs::Counter::{self, *};

const LEN: usize = 64 << 10;

fn connected(seed: u64, rails: &[(i32, i32)], variables: &str) -> Job {
    let mut job = Job::new(seed, &[rails; 2], 0, &format!("REGISTER_FROM=1k STRIPE_SIZE=8k {variables}"));
    job.plan(1);
    assert_eq!(job.run(false), Ok(()));
    job
}

/// Rank 1 reads `memory` of rank 0 while packets flow, and rank 0 takes it back at once. Gives its first key.
fn read(job: &mut Job, memory: &Buffer, rights: Rights) -> u32 {
    let exposure = job.ranks[0].verbs().expose(memory, rights).unwrap();
    let (start, room, before) = (exposure.start_for(1), Buffer::holding(&[0; LEN]), job.ranks[1].finished());
    job.plan(30);
    job.ranks[1].verbs().start(0, Operation::Read, &room, start, 0).unwrap();
    assert_eq!(job.run_until(false, |job| job.ranks[1].finished() > before), Ok(()));
    assert!(room.to_vec() == memory.to_vec());
    start.keys[0]
}

fn noise(seed: u64) -> Buffer {
    let mut bytes = vec![0; LEN];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    Buffer::holding(&bytes)
}

fn count(job: &mut Job, rank: usize, counter: Counter) -> u64 {
    job.ranks[rank].verbs().counters()[counter]
}

#[test]
fn a_long_read_waits_for_acknowledgements_only_where_they_could_spoil_it() {
    for (seed, traits) in (0..8).zip([SOFT, 0].into_iter().cycle()).filter(|_| can_run()) {
        let mut job =
            connected(seed, &[(ETHERNET | traits, 0)], ["CACHE=own", "CACHE=own QUEUE=2"][seed as usize / 4]);
        (0..8).for_each(|round| _ = read(&mut job, &noise(round), Rights::All));
        assert_eq!(count(&mut job, 1, ReadStall) > 0, traits == SOFT, "seed {seed}");
        assert_eq!(job.run(true), Ok(()));
    }
}

#[test]
fn a_key_outlasts_every_repetition_of_a_read_and_is_then_withdrawn() {
    let rails = [(ETHERNET | SOFT, 0), (ETHERNET | SOFT, 1)];
    let cases = [(&rails[..], Rights::Read), (&rails[..1], Rights::All)];
    for (seed, (rails, rights)) in (0..8).zip(cases.into_iter().cycle()).filter(|_| can_run()) {
        let mut job = connected(seed, rails, ["CACHE=own", "CACHE=own QUEUE=2"][seed as usize / 4]);
        let keys: Vec<_> = (0..8).map(|round| read(&mut job, &noise(round), rights)).collect();
        assert_eq!(job.run_until(false, |_| !keys.iter().any(|&key| has_key(key))), Ok(()));
        assert!(count(&mut job, 0, Withdrawal) > 0);
        read(&mut job, &noise(seed), rights);
        assert_eq!(job.run(true), Ok(()));
    }
}

#[test]
fn with_a_short_timeout_soft_roce_sends_and_writes_packet_by_packet() {
    if can_run() {
        let mut job = connected(0, &[(ETHERNET | SOFT, 0)], "TIMEOUT=12 CACHE=own");
        let (memory, data) = (noise(0), noise(1));
        let exposure = job.ranks[0].verbs().expose(&memory, Rights::All).unwrap();
        job.plan(200);
        job.ranks[1].verbs().start(0, Operation::Write, &data, exposure.start_for(1), 0).unwrap();
        assert_eq!(job.run_until(false, |job| job.ranks[1].finished() == 1), Ok(()));
        assert!(memory.to_vec() == data.to_vec());
        assert_eq!(job.run(true), Ok(()));
    }
}

#[test]
fn memory_is_paged_on_demand_only_if_every_adapter_can() {
    for second in [PAGING, 0].into_iter().filter(|_| can_run()) {
        let mut job = connected(0, &[(ETHERNET | PAGING, 0), (ETHERNET | second, 1)], "CACHE=paging");
        let memory = noise(0);
        (0..3).for_each(|_| _ = read(&mut job, &memory, Rights::Read));
        let counts = [PagedRegistration, ReusedRegistration, UncachedRegistration];
        let wanted = if second == PAGING { [1, 2, 0] } else { [0, 0, 3] };
        assert_eq!(counts.map(|counter| count(&mut job, 0, counter)), wanted);
    }
}

#[test]
fn keys_that_wait_to_be_withdrawn_do_not_empty_the_cache() {
    if can_run() {
        let mut job = connected(0, &[(ETHERNET | PAGING, 0), (ETHERNET | PAGING, 1)], "CACHE=paging");
        let verbs = job.ranks[0].verbs();
        // On two rails that is room for four buffers.
        verbs.remote.allow_pinning(9 * LEN);
        let (kept, last) = ([0, 1, 2, 3].map(noise), noise(4));
        let keys =
            kept.each_ref().map(|memory| verbs.expose(memory, Rights::Read).unwrap().start_for(1).keys[0]);
        (0..4).for_each(|_| assert!(verbs.expose(&last, Rights::Read).is_none()));
        assert_eq!(job.run_until(false, |_| !has_key(keys[0])), Ok(()));
        assert!(job.ranks[0].verbs().expose(&last, Rights::Read).is_some());
        assert_eq!(keys.map(has_key), [false, true, true, true]);
    }
}
