//! The CPUs that this process may use.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// How many 64-bit words hold a set of CPUs.
pub const MASK_WORDS: usize = CpuSet::MAX_CPU / 64;

/// The calling thread's affinity mask. A host with more CPUs than it can name gives a full one.
pub fn mask() -> [u64; MASK_WORDS] {
    let Ok(set) = sched_getaffinity(None) else { return [u64::MAX; MASK_WORDS] };
    std::array::from_fn(|word| (0..64).map(|bit| u64::from(set.is_set(word * 64 + bit)) << bit).sum())
}

/// How many CPUs the cgroup's quota pays for, if that is fewer than the cgroup has.
pub fn quota() -> Option<u32> {
    // std gives the lesser of the quota and the mask, so a bound rank would not see a quota that all ranks share.
    let (own, mut all) = (sched_getaffinity(None).ok()?, CpuSet::new());
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    let _ = sched_setaffinity(None, &all);
    let (usable, allowed) = (std::thread::available_parallelism(), sched_getaffinity(None));
    let _ = sched_setaffinity(None, &own);
    Some(usable.ok()?.get() as u32).filter(|&usable| allowed.is_ok_and(|allowed| usable < allowed.count()))
}

/// How many bytes a core's last cache holds. The C library would give the sum of all on some CPUs.
pub fn cache_size() -> Option<usize> {
    size_of_cache(3)
}

/// How many bytes a core's first cache of data holds, or else what few cores have less than.
pub fn first_cache_size() -> usize {
    size_of_cache(0).unwrap_or(32 << 10)
}

fn size_of_cache(index: u32) -> Option<usize> {
    let size =
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok()?;
    size.trim_end().strip_suffix('K')?.parse::<usize>().ok().map(|kib| kib << 10)
}

/// Moves the calling thread to the CPU that is `index` places round its mask, and leaves it free to move again.
pub fn move_to(index: usize) {
    let Ok(all) = sched_getaffinity(None) else { return };
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| all.is_set(cpu));
    let Some(cpu) = cpus.nth(index % all.count() as usize).filter(|&cpu| cpu != sched_getcpu()) else {
        return;
    };
    let mut one = CpuSet::new();
    one.set(cpu);
    // It is only a hint, so a refusal is no error.
    let _ = sched_setaffinity(None, &one).and_then(|()| sched_setaffinity(None, &all));
}
