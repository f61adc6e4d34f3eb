//! The CPUs that this process may use.

use rustix::thread::{CpuSet, sched_getaffinity};

/// How many 64-bit words hold a set of CPUs.
pub const MASK_WORDS: usize = CpuSet::MAX_CPU / 64;

/// The calling thread's affinity mask. A host with more CPUs than it can name gives a full one.
pub fn mask() -> [u64; MASK_WORDS] {
    let Ok(set) = sched_getaffinity(None) else { return [u64::MAX; MASK_WORDS] };
    std::array::from_fn(|word| (0..64).map(|bit| u64::from(set.is_set(word * 64 + bit)) << bit).sum())
}

/// How many CPUs the cgroup's quota pays for, if that is fewer than the mask has.
pub fn quota() -> Option<u32> {
    let usable = std::thread::available_parallelism().ok()?.get() as u32;
    (usable < sched_getaffinity(None).ok()?.count()).then_some(usable)
}
