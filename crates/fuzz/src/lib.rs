//! Seeded mutations of good inputs, for the tests of parsers.

use fastrand::Rng;

/// Numbers and bytes at which parsers tend to break.
const EDGES: [&[u8]; 8] = [
    b"0",
    b"-1",
    b"4294967295",
    b"18446744073709551616",
    b"\xff\xff\xff\xff",
    b"\0",
    b"\n",
    "\u{e9}".as_bytes(),
];

/// Inputs that are a few edits away from `samples`: 10,000, or as many as `CANDOR_TEST_MUTANTS` says.
pub fn mutants(samples: &[impl AsRef<[u8]>]) -> impl Iterator<Item = Vec<u8>> {
    let count = std::env::var("CANDOR_TEST_MUTANTS").map_or(10_000, |text| text.parse().expect("a count"));
    (0..count).map(|seed| {
        let random = &mut Rng::with_seed(seed);
        let mut sample = || samples[random.usize(..samples.len())].as_ref();
        let (mut bytes, donor) = (sample().to_vec(), sample());
        for _ in 0..random.usize(1..5) {
            let insert = match random.u8(..4) {
                0 => &[][..],
                1 => &[random.u8(..)],
                2 => EDGES[random.usize(..EDGES.len())],
                _ => &donor[span(donor.len(), random)],
            };
            bytes.splice(span(bytes.len(), random), insert.iter().copied());
        }
        bytes
    })
}

/// The same, as text.
pub fn text_mutants(samples: &[&str]) -> impl Iterator<Item = String> {
    mutants(samples).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// A part of `len` bytes, which is most often short.
fn span(len: usize, random: &mut Rng) -> std::ops::Range<usize> {
    let (start, longest) = (random.usize(..=len), 1 << random.u8(..6));
    start..len.min(start + random.usize(..=longest))
}
