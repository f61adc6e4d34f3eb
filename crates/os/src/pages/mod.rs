//! Knows whether addresses still have the pages that they once had, with no hook in any allocator.
//!
//! That can be known of two kinds of memory: the private and anonymous kind, since the kernel reports its changes,
//! and what Candor itself has allocated.

#[cfg(all(test, not(loom)))]
mod tests;
mod watch;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::event::{EventfdFlags, eventfd};
use watch::Watch;

/// How many [`Warranty`]s there can be at once.
pub const MOST_WARRANTIES: usize = 1024;

/// Nothing may be allocated or freed under this lock, since an allocator can be waiting for the watch's thread.
static LEDGER: Mutex<Ledger> = Mutex::new(Ledger([const { Entry::Free }; _]));
static LOSSES: AtomicU64 = AtomicU64::new(0);
static BELL: OnceLock<OwnedFd> = OnceLock::new();
/// Spares a process that has never had a warranty the search of the ledger.
static WAS_GIVEN: AtomicBool = AtomicBool::new(false);
/// Where each of Candor's own allocations ends, by its start.
static OWN: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

enum Entry {
    Free,
    Valid(Range<usize>),
    Void,
}

struct Ledger([Entry; MOST_WARRANTIES]);

impl Ledger {
    fn void(&mut self, lost: &Range<usize>) {
        for entry in &mut self.0 {
            if matches!(entry, Entry::Valid(pages) if pages.start < lost.end && lost.start < pages.end) {
                *entry = Entry::Void;
                LOSSES.fetch_add(1, Relaxed);
                BELL.get().map(|bell| rustix::io::write(bell, &1u64.to_ne_bytes()));
            }
        }
    }
}

/// The whole pages that `bytes` lie in.
pub fn hull(bytes: &Range<usize>) -> Range<usize> {
    let page = rustix::param::page_size();
    bytes.start / page * page..bytes.end.next_multiple_of(page)
}

/// Grows whenever a warranty becomes void.
#[inline]
pub fn losses() -> u64 {
    LOSSES.load(Relaxed)
}

/// Readable from when a warranty becomes void until [`silence_bell`].
pub fn bell() -> io::Result<BorrowedFd<'static>> {
    let new = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    Ok(BELL.get_or_init(|| new).as_fd())
}

/// See [`bell`].
pub fn silence_bell() {
    BELL.get().map(|bell| rustix::io::read(bell, &mut [0; 8]));
}

/// Fails, with the reason, unless the kernel reports changes of this process's mappings.
pub fn check_watch() -> io::Result<()> {
    Watch::get().map(drop).map_err(|&errno| errno.into())
}

/// Promises that `bytes` keep their pages until [`disown`] is called.
pub fn own(bytes: Range<usize>) {
    lock(&OWN).insert(bytes.start, bytes.end);
}

/// Ends the promise that was given for the bytes from `start`, if there is one.
pub fn disown(start: usize) {
    let Some(end) = lock(&OWN).remove(&start) else { return };
    if WAS_GIVEN.load(Relaxed) {
        lock(&LEDGER).void(&(start..end));
    }
}

/// A promise that some addresses have the same pages as when it was given, for as long as it [holds](Self::holds).
pub struct Warranty {
    entry: usize,
    /// The pages, cut where the kernel's mappings end, if it is the kernel that vouches for them.
    watched: Vec<Range<usize>>,
}

impl Warranty {
    /// One for the [`hull`] of `bytes`, if that can be had. The kernel is asked only if `may_watch`.
    pub fn of(bytes: &Range<usize>, may_watch: bool) -> Option<Self> {
        let pages = hull(bytes);
        let is_own =
            || lock(&OWN).range(..=bytes.start).next_back().is_some_and(|(_, &end)| bytes.end <= end);
        let watched = may_watch
            .then(|| Watch::get().ok()?.cover(&pages))
            .flatten()
            .or_else(|| is_own().then(Vec::new))?;
        WAS_GIVEN.store(true, Relaxed);
        let mut ledger = lock(&LEDGER);
        let entry = ledger.0.iter().position(|entry| matches!(entry, Entry::Free));
        if let Some(entry) = entry {
            ledger.0[entry] = Entry::Valid(pages);
        }
        drop(ledger);
        Some(Self { entry: entry?, watched })
    }

    /// Whether the pages are certain to be the same, whatever other threads are doing. This takes a system call.
    pub fn holds(&self) -> bool {
        // In this order: a change that is no longer waiting to be read has been entered by the time the lock is free.
        self.watched.iter().all(|pages| Watch::get().is_ok_and(|watch| watch.is_calm(pages)))
            && !self.is_void()
    }

    /// Whether the pages are known to be gone.
    pub fn is_void(&self) -> bool {
        matches!(lock(&LEDGER).0[self.entry], Entry::Void)
    }
}

impl Drop for Warranty {
    fn drop(&mut self) {
        lock(&LEDGER).0[self.entry] = Entry::Free;
    }
}
