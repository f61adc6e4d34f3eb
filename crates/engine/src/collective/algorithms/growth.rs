//! Counts the rounds and messages of each collective in jobs that are too large to run.

use candor_datatype::{Kernel, Op, Predefined};

use super::*;
use crate::collective::Reduction;

const SHORT: usize = 8;
const LONG: usize = 1 << 20;
/// Of 100,000 ranks, few enough that their blocks are short together.
const BLOCK: usize = 4;

/// Every collective but those in which each rank has something else for each other.
fn collectives(Place { rank, size }: Place) -> Vec<(&'static str, Collective)> {
    let (bytes, root) = (Buffer::scratch, 0);
    let sum = || Reduction::BuiltIn(Kernel::find(Op::Sum, Predefined::Uint32).unwrap());
    let blocks = || Blocks::Even { buffer: bytes(BLOCK * size as usize), len: BLOCK };
    let at_root = || (rank == root).then(blocks);
    let mut all = vec![
        ("barrier", Collective::Barrier),
        ("gather", Collective::Gather { send: bytes(BLOCK), receive: at_root(), root, even: true }),
        ("scatter", Collective::Scatter { send: at_root(), receive: bytes(BLOCK), root, even: true }),
        ("allgather", Collective::Allgather { send: bytes(BLOCK), receive: blocks() }),
    ];
    for len in [SHORT, LONG] {
        let receive = (rank == root).then(|| bytes(len));
        all.extend([
            ("broadcast", Collective::Broadcast { data: bytes(len), root }),
            ("reduce", Collective::Reduce { send: bytes(len), receive, root, reduction: sum() }),
            ("allreduce", Collective::Allreduce { send: bytes(len), receive: bytes(len), reduction: sum() }),
            (
                "scan",
                Collective::Scan { send: bytes(len), receive: bytes(len), inclusive: true, reduction: sum() },
            ),
        ]);
    }
    all
}

#[test]
fn rounds_and_peers_grow_with_the_logarithm_of_the_size() {
    let (settings, mut excesses) = (Settings::default(), Vec::new());
    for (size, on_each_host) in [(1024, 1), (1024, 8), (100_000, 1), (100_000, 8)] {
        for rank in [0, 1, size / 2, size - 1] {
            let place = Place { rank, size };
            let hosts = Hosts::find(&Group::range(0, size), rank, |peer| peer / on_each_host);
            for (name, collective) in collectives(place) {
                let (mut counters, mut steps) = (Counters::default(), VecDeque::new());
                Schedule::new(place, &settings, &mut counters, &mut steps).add_placed(
                    collective,
                    hosts.as_ref(),
                    None,
                );
                let rounds = steps.iter().filter(|step| matches!(step, Step::Wait)).count();
                let peers = steps.iter().filter_map(|step| match step {
                    Step::Send(peer, _) | Step::Receive(peer, _) => Some(peer),
                    _ => None,
                });
                let peers = std::collections::BTreeSet::from_iter(peers).len();
                if rounds.max(peers) > 4 * size.ilog2() as usize {
                    excesses.push(format!("{name} at rank {rank} of {size}, {on_each_host} to a host: {rounds} rounds, {peers} peers"));
                }
            }
        }
    }
    assert!(excesses.is_empty(), "{excesses:#?}");
}
