//! What the members of a new window tell each other, and the memory that they allocate together.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use candor_datatype::Plain;
use candor_engine::{Controls, Neighbour, Rank, Shape};
use candor_os::Words;
use candor_transport::Fabric;
use candor_transport::shm::WINDOW_WORDS;

use crate::api::prelude::*;

const PAGE: usize = 4096;

/// What one member gives to a window, or wants of it.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub shape: Shape,
    /// What its memory must start at a multiple of, if it starts the host's or is `apart`.
    pub alignment: usize,
    /// Whether its memory starts a page, and need not follow that of the rank before it.
    pub apart: bool,
    /// Names the memory of its host, if it is the first member there. With memory of its own, names its [`Loan`].
    pub token: u64,
}

impl Share {
    pub const BYTES: usize = 32;

    pub fn encode(self) -> [[u8; 8]; 4] {
        let placing = u64::from(self.alignment.ilog2()) << 1 | u64::from(self.apart);
        [self.shape.size as u64, self.shape.unit as u64, placing, self.token].map(u64::to_le_bytes)
    }

    pub fn decode(bytes: &[u8; Self::BYTES]) -> Self {
        let [size, unit, placing, token] =
            std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
        let shape = Shape { size: size as usize, unit: unit as isize };
        Self { shape, alignment: 1 << (placing >> 1), apart: placing & 1 != 0, token }
    }
}

/// Maps the control words and the memory of `ranks`, who all call this. No lock may be held.
pub(super) fn allocate(shares: &[Share], ranks: &[Rank]) -> Result<(Vec<Neighbour>, Words)> {
    let shares = || ranks.iter().map(|&rank| shares[rank as usize]);
    let alignment = shares().map(|share| share.alignment).fold(PAGE, usize::max);
    let words = ranks.len() * Controls::BLOCK;
    let mut end = (words * size_of::<u64>()).next_multiple_of(alignment);
    let place = |Share { shape, apart, .. }| {
        let start = if apart { end.checked_next_multiple_of(alignment).unwrap_or(usize::MAX) } else { end };
        end = start.saturating_add(shape.size);
        start
    };
    let starts: Vec<_> = shares().map(place).collect();
    let token = shares().next().expect("a process is its own neighbour").token;
    let mapping = Arc::new(runtime::map_together(token, ranks.len(), end, alignment)?);
    let neighbours = (0..).zip(ranks).zip(shares().zip(starts)).map(
        |((block, &rank), (Share { shape, apart, .. }, start))| {
            // As in MPICH, no bytes have no address, unless the next rank's follow them.
            let is_nowhere = apart && shape.size == 0;
            let start =
                if is_nowhere { std::ptr::null_mut() } else { mapping.start().as_ptr().wrapping_add(start) };
            // SAFETY: the bytes lie in the mapping, which the window keeps with its words.
            let memory = unsafe { Plain::new(start, shape.size) };
            Neighbour { rank, memory, unit: shape.unit, block }
        },
    );
    Ok((neighbours.collect(), Words::mapped(mapping, 0..words)))
}

/// A block of control words in the host's shared memory, for a window that maps nothing of its own.
pub(crate) struct Loan {
    block: u32,
}

/// How many blocks a rank has, and which of this one's are lent.
const BLOCKS: u32 = (WINDOW_WORDS / Controls::BLOCK) as u32;
static LENT: AtomicU64 = AtomicU64::new(0);
const _: () = assert!(BLOCKS == u64::BITS);

impl Loan {
    /// One of this rank's blocks, cleared, unless all are in use.
    pub(super) fn new(fabric: &Fabric) -> Option<Self> {
        let lent = LENT.try_update(Relaxed, Relaxed, |lent| Some(lent | lent.checked_add(1)?)).ok()?;
        let block = fabric.neighbours().own_place() * BLOCKS + lent.trailing_ones();
        let words = fabric.memory().window_words();
        words[block as usize * Controls::BLOCK..][..Controls::BLOCK]
            .iter()
            .for_each(|word| word.store(0, Relaxed));
        Some(Self { block })
    }

    pub(super) fn token(loan: Option<&Self>) -> u64 {
        loan.map_or(u64::MAX, |loan| loan.block.into())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        LENT.fetch_and(!(1 << (self.block % BLOCKS)), Relaxed);
    }
}

/// Makes neighbours of `ranks` if each has a [`Loan`], so that they take each other's locks with no packet.
pub(super) fn share_locks(
    fabric: &Fabric,
    own: Neighbour,
    shares: &[Share],
    ranks: &[Rank],
) -> (Vec<Neighbour>, Words) {
    let neighbour = |&rank: &Rank| {
        let Share { shape, token, .. } = shares[rank as usize];
        Some(Neighbour { rank, memory: Plain::EMPTY, unit: shape.unit, block: token.try_into().ok()? })
    };
    let Some(mut neighbours) = ranks.iter().map(neighbour).collect::<Option<Vec<_>>>() else {
        return (vec![own], Words::private(Controls::BLOCK));
    };
    neighbours[ranks.partition_point(|&rank| rank < own.rank)].memory = own.memory;
    (neighbours, fabric.memory().window_words())
}
