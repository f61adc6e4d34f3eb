use std::collections::HashSet;
use std::sync::Arc;

use candor_datatype::Buffer;
use candor_io::{Access, Aggregators, Claim, Direction, Hints, Plan, View};
use fastrand::Rng;

use crate::model::byte;

/// The claim to write `len` bytes that are `stride` apart.
fn claim(start: usize, stride: i64, len: usize, hints: &str, among: &Aggregators) -> Claim {
    let view = View::new(start, byte(), Arc::new(byte().resized(0, stride).unwrap()), true).unwrap();
    let (region, hints) = (view.region(0, len).unwrap(), Hints::from_lines(hints));
    Claim::new(
        &Access { direction: Direction::Write, region, data: Buffer::EMPTY, hints, is_atomic: false },
        among,
    )
}

#[test]
fn only_interleaved_pieces_take_two_phases_unless_a_hint_says_otherwise() {
    let among = Aggregators::new([0, 0]);
    let plans = |second_start, stride, hints| {
        Plan::new(&[0, second_start].map(|start| claim(start, stride, 10, hints, &among)), &among).is_some()
    };
    assert!(plans(1, 2, "") && plans(100, 1, "romio_cb_write enable"));
    assert!(!plans(100, 2, "") && !plans(0, 1, "") && !plans(1, 2, "romio_cb_write disable"));
}

#[test]
fn long_pieces_take_two_phases_only_across_hosts() {
    const PIECE: usize = 1 << 20;
    let plans = |hosts| {
        let among = Aggregators::new(hosts);
        let claims = [0, PIECE].map(|start| {
            let filetype = byte().hvector(4, PIECE as i64, 2 * PIECE as i64).unwrap();
            let region =
                View::new(start, byte(), Arc::new(filetype), true).unwrap().region(0, 4 * PIECE).unwrap();
            let (data, hints) = (Buffer::EMPTY, Hints::default());
            Claim::new(&Access { direction: Direction::Write, region, data, hints, is_atomic: false }, &among)
        });
        Plan::new(&claims, &among).is_some()
    };
    assert!(plans([0, 1]) && !plans([0, 0]));
}

#[test]
fn rounds_tile_the_file_and_a_window_always_has_the_same_aggregator() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let hosts: Vec<_> = (0..rng.usize(2..40)).map(|_| rng.usize(..6)).collect();
        let (window, stripe, wanted) = (rng.usize(1..5000), 1 << rng.u32(..12), rng.usize(1..50));
        let hints = format!("cb_buffer_size {window}\nstriping_unit {stripe}\ncb_nodes {wanted}");
        let among = Aggregators::new(hosts.clone());
        let claims: Vec<_> = (0..hosts.len()).map(|rank| claim(rank + 7, 64, 999, &hints, &among)).collect();
        let plan = Plan::new(&claims, &among).unwrap();
        assert_eq!(plan.start, 7);

        let offset = rng.usize(..1 << 40);
        let round: Vec<_> = plan.round(offset).collect();
        assert!(
            round[0].1.contains(&offset) && round.windows(2).all(|pair| pair[0].1.end == pair[1].1.start)
        );
        for (aggregator, span) in &round {
            assert!(span.len() <= window && (window < stripe || span.start % stripe == 0), "seed {seed}");
            assert_eq!(plan.round(span.end - 1).next(), Some((*aggregator, span.clone())));
        }
        let ranks: HashSet<_> = round.iter().map(|(rank, _)| *rank as usize).collect();
        let used: HashSet<_> = ranks.iter().map(|&rank| hosts[rank]).collect();
        assert_eq!((ranks.len(), round.len()), (wanted.min(hosts.len()), ranks.len()));
        assert_eq!(used.len(), hosts.iter().collect::<HashSet<_>>().len().min(wanted), "seed {seed}");
    }
}

#[test]
fn a_large_job_has_one_aggregator_on_each_host() {
    let among = Aggregators::new((0..100_000).map(|rank| rank / 100));
    let claims = [0, 1].map(|start| claim(start, 2, 1 << 40, "", &among));
    let plan = Plan::new(&claims, &among).unwrap();
    assert!(
        plan.round(0).map(|(rank, span)| (rank, span.len())).eq((0..1000).map(|host| (100 * host, 16 << 20)))
    );
}
