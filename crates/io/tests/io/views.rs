use std::sync::Arc;

use candor_datatype::Datatype;
use candor_io::{Kind, View};
use fastrand::Rng;

use crate::model::{self, byte};

#[test]
fn a_region_lies_where_the_flattened_filetype_says() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let (view, offsets) = model::view(rng);
        let range = model::range(rng, offsets.len());
        let (mut region, offsets) = (view.region(range.start, range.len()).unwrap(), &offsets[range]);
        assert!(region.ascends() && region.pieces().flatten().eq(offsets.iter().copied()), "seed {seed}");
        assert!(region.pieces().zip(region.pieces().skip(1)).all(|(one, next)| one.end < next.start));
        let [first, .., last] = *offsets else { continue };
        assert_eq!(region.span(), first..last + 1);

        let cut = rng.usize(first..last + 3);
        let (below, above) = offsets.split_at(offsets.partition_point(|&at| at < cut));
        assert!(region.take_below(cut).pieces().flatten().eq(below.iter().copied()), "seed {seed}");
        assert!(region.pieces().flatten().eq(above.iter().copied()), "seed {seed}");
    }
}

#[test]
fn positions_and_offsets_convert_both_ways() {
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let (view, offsets) = model::view(rng);
        let (position, size) = (rng.usize(..offsets.len()), rng.usize(..=offsets[offsets.len() - 1]));
        assert_eq!(view.offset_of(position).unwrap(), offsets[position]);
        assert_eq!(view.end(size), offsets.partition_point(|&at| at < size), "seed {seed}");
    }
}

fn view(filetype: Datatype, is_written: bool) -> Result<View, Kind> {
    View::new(0, byte(), Arc::new(filetype), is_written).map_err(|error| error.kind)
}

#[test]
fn displacements_must_ascend_and_may_overlap_only_for_reading() {
    let blocks = |blocks: [(i64, i64); 2]| byte().hindexed(blocks).unwrap();
    for bad in [blocks([(1, -1), (1, 4)]), blocks([(1, 4), (2, 0)]), byte().hvector(3, 1, -2).unwrap()] {
        assert_eq!(view(bad, false).unwrap_err(), Kind::Io);
    }
    for overlapping in [blocks([(4, 0), (1, 2)]), byte().hvector(3, 4, 2).unwrap()] {
        assert_eq!(view(overlapping.clone(), true).unwrap_err(), Kind::Io);
        assert!(!view(overlapping, false).unwrap().region(0, 5).unwrap().ascends());
    }
    let crowded = view(blocks([(1, 0), (1, 8)]).resized(0, 2).unwrap(), true).unwrap();
    assert!(crowded.region(2, 2).unwrap().ascends() && !crowded.region(1, 2).unwrap().ascends());
}

#[test]
fn a_region_that_no_file_can_hold_is_refused() {
    let sparse = view(byte().resized(0, 1 << 40).unwrap(), true).unwrap();
    assert_eq!(sparse.offset_of(1 << 22).unwrap(), 1 << 62);
    let (backwards, empty) = (byte().resized(0, -1).unwrap(), byte().contiguous(0).unwrap());
    let cases = [(sparse, 1 << 23), (view(backwards, true).unwrap(), 1), (view(empty, true).unwrap(), 0)];
    for (view, position) in cases.into_iter().chain([(View::default(), usize::MAX)]) {
        assert_eq!(view.region(position, 1).unwrap_err().kind, Kind::Arg);
    }
}
