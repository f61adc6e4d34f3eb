//! The type map as the standard defines it: a plain list, with nothing shared or normalised.

use candor_datatype::{Buffer, Datatype, Predefined};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Basic types and markers, with their displacements.
#[derive(Clone, Debug, Default)]
pub struct Model(pub Vec<(Predefined, i64)>);

impl Model {
    pub fn named(name: Predefined) -> Self {
        use Predefined::*;
        Self(match name {
            ShortInt => vec![(Short, 0), (Int, 4)],
            TwoInt => vec![(Int, 0), (Int, 4)],
            _ => vec![(name, 0)],
        })
    }

    pub fn data(&self) -> impl Iterator<Item = (Predefined, i64)> {
        self.0.iter().copied().filter(|(name, _)| name.size() > 0)
    }

    pub fn copies_at(&self, places: impl IntoIterator<Item = i64>) -> Self {
        Self(
            places.into_iter().flat_map(|by| self.0.iter().map(move |&(name, at)| (name, at + by))).collect(),
        )
    }

    pub fn resized(&self, lb: i64, extent: i64) -> Self {
        Self(self.data().chain([(Predefined::Lb, lb), (Predefined::Ub, lb + extent)]).collect())
    }

    /// The address of each packed byte.
    pub fn addresses(&self) -> Vec<i64> {
        self.data().flat_map(|(name, at)| at..at + name.size() as i64).collect()
    }
}

/// Checks the size, the true bounds, and packing and unpacking `count` elements in random fragments.
pub fn check_data(datatype: &Datatype, model: &Model, count: usize, seed: u64) {
    let one = model.addresses();
    let low = one.iter().min().copied().unwrap_or(0);
    let high = one.iter().max().map_or(0, |last| last + 1);
    assert_eq!(datatype.size(), one.len());
    assert_eq!((datatype.true_lb() as i64, datatype.true_extent() as i64), (low, high - low));

    let addresses = model.copies_at((0..count as i64).map(|n| n * datatype.extent() as i64)).addresses();
    let dense = addresses.windows(2).all(|pair| pair[1] == pair[0] + 1);
    assert_eq!(datatype.dense_offset(count), dense.then(|| addresses.first().map_or(0, |&at| at as isize)));

    let mut rng = fastrand::Rng::with_seed(seed);
    let mut memory = Memory::around(&addresses, &mut rng);
    let mut packed = vec![0; addresses.len()];
    let longest = [3, 40, 700, 100_000][rng.usize(..4)];
    let mut fragments = Vec::new();
    let mut start = 0;
    while start < packed.len() {
        let end = packed.len().min(start + rng.usize(..=longest));
        fragments.push(start..end);
        start = end;
    }
    rng.shuffle(&mut fragments);

    for range in &fragments {
        let starts = datatype.runs(range.clone()).flat_map(|runs| {
            (0..runs.count as isize).map(move |index| ((runs.offset + index * runs.stride) as i64, runs.len))
        });
        assert!(
            starts.flat_map(|(at, len)| at..at + len as i64).eq(addresses[range.clone()].iter().copied())
        );
        if !range.is_empty() {
            assert_eq!(datatype.offset_of(range.start) as i64, addresses[range.start]);
        }
        // SAFETY: the memory covers every address of the stream.
        unsafe { datatype.pack(memory.base(), range.start, &mut packed[range.clone()]) };
    }
    assert_eq!(packed, memory.gather(&addresses));

    // Entries may overlap, so the bytes come from a second image, in which overlaps agree.
    let mut image = Memory::around(&addresses, &mut rng);
    let (packed, mut twin) = (image.gather(&addresses), memory.clone());
    // SAFETY: as above, for both.
    let [from, to] = [image.base(), twin.base()].map(|base| unsafe { Buffer::typed(base, count, datatype) });
    let mut expected = memory.bytes.clone();
    for (at, byte) in addresses.iter().zip(&packed) {
        expected[(at - memory.low) as usize] = *byte;
    }
    for range in fragments {
        to.copy_range(range.start, &from, range.start, range.len());
        // SAFETY: as above.
        unsafe { datatype.unpack(memory.base(), range.start, &packed[range]) };
    }
    assert_eq!(memory.bytes, expected);
    assert_eq!(twin.bytes, expected);
}

/// Random bytes at some addresses and in a margin around them, which shows stray writes.
#[derive(Clone)]
pub struct Memory {
    bytes: Vec<u8>,
    low: i64,
}

impl Memory {
    pub fn around(addresses: &[i64], rng: &mut fastrand::Rng) -> Self {
        const MARGIN: i64 = 64;
        let low = addresses.iter().min().unwrap_or(&0) - MARGIN;
        let mut bytes = vec![0; (addresses.iter().max().unwrap_or(&0) + MARGIN - low) as usize];
        rng.fill(&mut bytes);
        Self { bytes, low }
    }

    pub fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(-self.low as isize)
    }

    pub fn gather(&self, addresses: &[i64]) -> Vec<u8> {
        addresses.iter().map(|at| self.bytes[(at - self.low) as usize]).collect()
    }
}
