//! The words that a window's neighbours share: for each, a lock and a gate.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use candor_os::Words;

use super::lock::LockType;

/// Two cache lines, since CPUs fetch them in pairs.
const APART: usize = 16;

/// How many have asked for the lock, and how many have left it: [`READER`]s above, [`WRITER`]s below.
const ARRIVALS: usize = 0;
const DEPARTURES: usize = 1;
/// How many overtakers hold the lock, or [`TAKEN`] by a writer.
const OCCUPANTS: usize = 2;
/// Bit `index % 64` is set by each neighbour that wants to hear of the next departure.
const LISTENERS: usize = 3;
/// Whether somebody is updating the memory with plain stores.
const CLOSED: usize = APART;
/// Bit `index % 64` is set by each neighbour that has ever used CPU atomics on the memory.
const VISITORS: usize = APART + 1;
/// One more than the index of the neighbour on whose memory this one is using a CPU atomic.
const VISITING: usize = 2 * APART;

const WRITER: u64 = 1;
const READER: u64 = 1 << 32;
const TAKEN: u64 = u64::MAX;

type Block = [AtomicU64; Controls::BLOCK];

/// The control words of a window's neighbours, which start as zeros.
pub struct Controls {
    words: Words,
    /// Which block of the words each neighbour has.
    blocks: Box<[u32]>,
    /// This process's index among the neighbours.
    pub(super) own: usize,
    own_block: u32,
    /// Whether members may ask a lock's owner to queue for them, which is the only way to overtake.
    pub(super) owners_queue: bool,
    /// Which way its last long update went.
    went_backwards: Cell<bool>,
}

impl Controls {
    /// How many words a neighbour's block has.
    pub const BLOCK: usize = (3 * APART).next_power_of_two();

    pub(super) fn new(words: Words, blocks: Box<[u32]>, own: usize, owners_queue: bool) -> Self {
        let own_block = blocks[own];
        Self { words, blocks, own, own_block, owners_queue, went_backwards: Cell::new(false) }
    }

    #[inline(always)]
    fn block(&self, block: u32) -> &Block {
        &self.words.as_chunks().0[block as usize]
    }

    #[inline(always)]
    fn of(&self, index: usize) -> &Block {
        self.block(self.blocks[index])
    }

    #[inline(always)]
    fn own_bit(&self) -> u64 {
        1 << (self.own % 64)
    }

    /// The neighbours whose bits are in `mask`.
    #[inline(always)]
    pub(super) fn among(&self, mask: u64) -> impl Iterator<Item = usize> + use<> {
        let neighbours = if mask == 0 { 0 } else { self.blocks.len() };
        (0..neighbours).filter(move |index| mask >> (index % 64) & 1 != 0)
    }

    /// A neighbour's lock.
    #[inline(always)]
    pub(super) fn lock(&self, index: usize) -> Lock<'_> {
        Lock { controls: self, words: self.of(index) }
    }

    /// The gate of a neighbour's memory.
    #[inline(always)]
    pub(super) fn gate(&self, index: usize) -> Gate<'_> {
        self.gate_at(index, self.blocks[index])
    }

    /// The same, for a caller that has its block at hand.
    #[inline(always)]
    pub(super) fn gate_at(&self, index: usize, block: u32) -> Gate<'_> {
        Gate { controls: self, index, block }
    }
}

/// A ticket lock for readers and writers.
#[derive(Clone, Copy)]
pub(super) struct Lock<'a> {
    controls: &'a Controls,
    words: &'a Block,
}

impl Lock<'_> {
    /// Joins the queue, which serves in order of arrival, and returns the ticket.
    #[inline(always)]
    pub fn arrive(self, lock: LockType) -> u64 {
        match lock {
            LockType::Shared => self.words[ARRIVALS].fetch_add(READER, SeqCst),
            LockType::Exclusive => self.words[ARRIVALS].fetch_add(WRITER, SeqCst),
            LockType::Overtaking => 0,
        }
    }

    /// Takes the lock if it is the ticket's turn. If not, whoever leaves next is told to nudge this process.
    #[inline(always)]
    pub fn enter(self, lock: LockType, ticket: u64) -> bool {
        let Self { controls, words } = self;
        let attempt = || match lock {
            LockType::Shared => words[DEPARTURES].load(SeqCst) % READER == ticket % READER,
            LockType::Exclusive => {
                words[DEPARTURES].load(SeqCst) == ticket
                    && (!controls.owners_queue
                        || words[OCCUPANTS].compare_exchange(0, TAKEN, SeqCst, SeqCst).is_ok())
            }
            LockType::Overtaking => {
                words[OCCUPANTS].try_update(SeqCst, SeqCst, |occupants| occupants.checked_add(1)).is_ok()
            }
        };
        attempt() || {
            words[LISTENERS].fetch_or(controls.own_bit(), SeqCst);
            attempt()
        }
    }

    /// Whether some neighbour waits to be nudged.
    pub fn is_awaited(self) -> bool {
        self.words[LISTENERS].load(SeqCst) != 0
    }

    /// Gives up the lock, and returns the bits of the neighbours to nudge.
    #[inline(always)]
    pub fn leave(self, lock: LockType) -> u64 {
        let words = self.words;
        match lock {
            LockType::Shared => words[DEPARTURES].fetch_add(READER, SeqCst),
            LockType::Exclusive => {
                words[OCCUPANTS].store(0, Release);
                words[DEPARTURES].fetch_add(WRITER, SeqCst)
            }
            LockType::Overtaking => words[OCCUPANTS].fetch_sub(1, SeqCst),
        };
        if words[LISTENERS].load(SeqCst) == 0 { 0 } else { words[LISTENERS].swap(0, SeqCst) }
    }
}

/// Keeps apart the two ways to update a neighbour's memory: CPU atomics on one element, and vector loops on many.
///
/// Any number of the first pass together, each writing only a flag of its own. The second closes the gate and
/// waits for those flags to drop. Nobody waits for anything while inside, so those outside just spin.
#[derive(Clone, Copy)]
pub(super) struct Gate<'a> {
    controls: &'a Controls,
    index: usize,
    block: u32,
}

impl Gate<'_> {
    /// Runs `atomic`, unless the gate is closed.
    #[inline(always)]
    pub fn pass<R>(self, atomic: impl FnOnce() -> R) -> Option<R> {
        let Self { controls, index, block } = self;
        let (words, flag) = (controls.block(block), &controls.block(controls.own_block)[VISITING]);
        if words[VISITORS].load(Acquire) & controls.own_bit() == 0 {
            words[VISITORS].fetch_or(controls.own_bit(), SeqCst);
        }
        flag.swap(index as u64 + 1, SeqCst);
        let result = if words[CLOSED].load(SeqCst) == 0 { Some(atomic()) } else { None };
        flag.store(0, Release);
        result
    }

    /// Says whether to go backwards, which it does every other time.
    pub fn turn_around(self) -> bool {
        self.controls.went_backwards.update(|went| !went);
        self.controls.went_backwards.get()
    }

    /// Runs `update` while nobody else updates the memory.
    #[inline(always)]
    pub fn alone(self, update: impl FnOnce()) {
        let Self { controls, index, block } = self;
        let words = controls.block(block);
        while words[CLOSED].swap(1, SeqCst) != 0 {
            spin_while(|| words[CLOSED].load(Relaxed) != 0);
        }
        for visitor in controls.among(words[VISITORS].load(SeqCst)) {
            spin_while(|| controls.of(visitor)[VISITING].load(SeqCst) == index as u64 + 1);
        }
        update();
        words[CLOSED].store(0, Release);
    }
}

/// Yields now and then, since whoever is inside may have lost its CPU.
fn spin_while(is_inside: impl Fn() -> bool) {
    let mut spins = 0u8;
    while is_inside() {
        spins = spins.wrapping_add(1);
        if spins == 0 { std::thread::yield_now() } else { std::hint::spin_loop() }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use candor_os::Mapping;

    use super::*;

    #[test]
    fn an_atomic_never_runs_inside_a_plain_update() {
        const THREADS: usize = 3;
        const TURNS: u64 = 100_000;
        let len = THREADS * Controls::BLOCK;
        let mapping = Arc::new(Mapping::new(Mapping::create_file(8 * len).unwrap()).unwrap());
        let count = AtomicU64::new(0);
        std::thread::scope(|scope| {
            for own in 0..THREADS {
                let words = Words::mapped(mapping.clone(), 0..len);
                let (controls, count) =
                    (Controls::new(words, (0..THREADS as u32).collect(), own, false), &count);
                scope.spawn(move || {
                    let gate = controls.gate(0);
                    for turn in 0..TURNS {
                        if turn % 3 == 0 || gate.pass(|| count.fetch_add(1, SeqCst)).is_none() {
                            gate.alone(|| count.store(count.load(Relaxed) + 1, Relaxed));
                        }
                    }
                });
            }
        });
        assert_eq!(count.into_inner(), THREADS as u64 * TURNS);
    }
}
