use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use candor_datatype::Buffer;
use candor_io::{Access, Direction, File, Hints, Kind, Mode, Region, Team, View};
use fastrand::Rng;
use tempfile::NamedTempFile;

use crate::model::{self, byte};
use crate::ranks::{self, Member};

const MODE: Mode = Mode { read: true, write: true, create: false, exclusive: false, delete_on_close: false };
const OLD: u8 = 0xff;

/// What any rank writes at an offset, so that overlapping writes agree. It is never zero or `OLD`.
fn value(offset: usize) -> u8 {
    (offset % 251) as u8 + 1
}

fn hints(rng: &mut Rng) -> Hints {
    let mut lines = format!("cb_buffer_size {}\ncb_nodes {}\n", rng.usize(8..400), rng.usize(1..5));
    for key in ["ind_rd_buffer_size", "ind_wr_buffer_size", "striping_unit"] {
        lines += &format!("{key} {}\n", rng.usize(1..300));
    }
    for key in ["romio_cb_read", "romio_cb_write", "romio_ds_read"] {
        lines += &format!("{key} {}\n", rng.choice(["automatic", "enable", "enable", "disable"]).unwrap());
    }
    Hints::from_lines(&lines)
}

/// A region for each rank, with its offsets.
fn regions(rng: &mut Rng) -> Vec<(Region, Vec<usize>)> {
    let region = |rng: &mut Rng| {
        let (view, offsets) = model::view(rng);
        let range = if rng.u8(..8) == 0 { 0..0 } else { model::range(rng, offsets.len()) };
        (view.region(range.start, range.len()).unwrap(), offsets[range].to_vec())
    };
    (0..rng.usize(1..6)).map(|_| region(rng)).collect()
}

async fn access(team: &Member, name: &[u8], access: Access) -> candor_io::Result<usize> {
    let file = File::open(team, name, MODE, &access.hints).await?;
    let moved = file.access_together(team, access).await;
    file.close(team).await.and(moved)
}

#[test]
fn writes_change_their_own_bytes_and_no_others() {
    for seed in 0..150 {
        let (rng, file) = (&mut Rng::with_seed(seed), NamedTempFile::new().unwrap());
        let (regions, hints, mut expected) = (regions(rng), hints(rng), vec![OLD; rng.usize(..800)]);
        fs::write(&file, &expected).unwrap();
        ranks::run(regions.len() as u32, seed, async |team| {
            let (region, offsets) = regions[team.rank() as usize].clone();
            let data = Buffer::holding(&offsets.iter().copied().map(value).collect::<Vec<_>>());
            let write =
                Access { direction: Direction::Write, region, data, hints, is_atomic: seed % 16 == 0 };
            assert_eq!(access(team, file.path().as_os_str().as_bytes(), write).await.unwrap(), offsets.len());
        });
        for &offset in regions.iter().flat_map(|(_, offsets)| offsets) {
            expected.resize(expected.len().max(offset + 1), 0);
            expected[offset] = value(offset);
        }
        assert_eq!(fs::read(&file).unwrap(), expected, "seed {seed}");
    }
}

#[test]
fn reads_stop_at_the_end_of_the_file_and_leave_the_rest_of_the_buffer() {
    for seed in 0..150 {
        let (rng, file) = (&mut Rng::with_seed(seed), NamedTempFile::new().unwrap());
        let (regions, hints, size) = (regions(rng), hints(rng), rng.usize(..1000));
        fs::write(&file, (0..size).map(value).collect::<Vec<_>>()).unwrap();
        ranks::run(regions.len() as u32, seed, async |team| {
            let (region, offsets) = regions[team.rank() as usize].clone();
            let data = Buffer::holding(&vec![OLD; offsets.len()]);
            let read =
                Access { direction: Direction::Read, region, data: data.clone(), hints, is_atomic: false };
            let moved = access(team, file.path().as_os_str().as_bytes(), read).await.unwrap();
            assert_eq!(moved, offsets.partition_point(|&at| at < size), "seed {seed}");
            let expected = offsets.iter().map(|&at| if at < size { value(at) } else { OLD });
            assert_eq!(data.to_vec(), expected.collect::<Vec<_>>(), "seed {seed}");
        });
    }
}

/// The pieces are short and many, so they go through mappings, several for each writer.
#[test]
fn writers_that_extend_a_file_at_once_keep_each_other_s_short_pieces() {
    const WRITERS: usize = 3;
    const PIECE: usize = 7;
    const STRIDE: usize = 3001;
    const PIECES: usize = 6000;
    let file = NamedTempFile::new().unwrap();
    let offsets =
        |writer| (0..PIECES * PIECE).map(move |at| at / PIECE * STRIDE + writer * PIECE + at % PIECE);
    let write = |writer| {
        ranks::run(1, 0, async |team| {
            let (name, hints) = (file.path().as_os_str().as_bytes(), Hints::default());
            let opened = File::open(team, name, Mode { read: false, ..MODE }, &hints).await.unwrap();
            let filetype = Arc::new(byte().hvector(PIECES as i64, PIECE as i64, STRIDE as i64).unwrap());
            let region =
                View::new(writer * PIECE, byte(), filetype, true).unwrap().region(0, PIECES * PIECE).unwrap();
            let data = Buffer::holding(&offsets(writer).map(value).collect::<Vec<_>>());
            let access = Access { direction: Direction::Write, region, data, hints, is_atomic: false };
            assert_eq!(opened.access(&access).unwrap(), PIECES * PIECE);
        });
    };
    std::thread::scope(|scope| (0..WRITERS).for_each(|writer| drop(scope.spawn(move || write(writer)))));
    let mut expected = vec![0; (PIECES - 1) * STRIDE + WRITERS * PIECE];
    (0..WRITERS).flat_map(offsets).for_each(|offset| expected[offset] = value(offset));
    assert!(fs::read(&file).unwrap() == expected);
}

/// A write of two bytes that are `stride` apart, next to those of the other ranks.
fn interleaved(team: &Member, stride: i64, hints: &str) -> Access {
    let view = View::new(team.rank() as usize, byte(), Arc::new(byte().resized(0, stride).unwrap()), true);
    let (region, hints) = (view.unwrap().region(0, 2).unwrap(), Hints::from_lines(hints));
    Access { direction: Direction::Write, region, data: Buffer::holding(&[1, 2]), hints, is_atomic: false }
}

#[test]
fn an_aggregator_that_finds_the_disk_full_fails_every_rank() {
    ranks::run(4, 1, async |team| {
        let error = access(team, b"/dev/full", interleaved(team, 4, "cb_nodes 1")).await.unwrap_err();
        assert_eq!(error.kind, Kind::NoSpace);
        assert_eq!(
            error.to_string().starts_with("rank 0 of the file: cannot write"),
            team.rank() > 0,
            "{error}"
        );
    });
}

#[test]
fn stretches_that_no_rank_touches_take_no_rounds() {
    ranks::run(3, 1, async |team| {
        assert_eq!(
            access(team, b"/dev/null", interleaved(team, 1 << 60, "cb_buffer_size 2")).await.unwrap(),
            2
        );
    });
}
