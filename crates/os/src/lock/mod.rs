//! A lock that one chosen thread takes with plain loads and stores.
#![allow(unsafe_code, reason = "a lock lends its value from behind a shared reference")]

/// Loom's primitives cannot be made in a constant.
macro_rules! const_unless_loom {
    ($(#[$doc:meta])* pub fn $($rest:tt)*) => {
        $(#[$doc])* #[cfg(loom)] pub fn $($rest)*
        $(#[$doc])* #[cfg(not(loom))] pub const fn $($rest)*
    };
}

mod turnstile;

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use self::turnstile::Turnstile;
use crate::sync::{AtomicBool, AtomicUsize, UnsafeCell, light_fence};
use crate::thread::identity;

const NOBODY: usize = 0;

/// A mutex with a favourite thread.
///
/// The favourite marks itself inside, then checks that it is still the favourite. Any other thread passes a
/// turnstile, withdraws the favour, and then looks for the mark. `membarrier` between those two steps
/// orders both sides, so the favourite needs no fence. A visitor gives the favour back; a second thread
/// that calls [`BiasedLock::lock`] ends it for good.
pub struct BiasedLock<T> {
    favourite: AtomicUsize,
    favourite_inside: AtomicBool,
    has_had_favourite: AtomicBool,
    /// The favourite that a visitor must put back. Keeping it here lets a [`Guard`] live in one register.
    displaced: AtomicUsize,
    turnstile: Turnstile,
    value: UnsafeCell<T>,
}

// SAFETY: one guard exists at a time, so the value only moves between threads.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

impl<T> BiasedLock<T> {
    const_unless_loom! {
        /// A lock with no favourite yet.
        pub fn new(value: T) -> Self {
            Self {
                favourite: AtomicUsize::new(NOBODY),
                favourite_inside: AtomicBool::new(false),
                has_had_favourite: AtomicBool::new(false),
                displaced: AtomicUsize::new(NOBODY),
                turnstile: Turnstile::new(),
                value: UnsafeCell::new(value),
            }
        }
    }

    /// Makes the calling thread the favourite, unless there has been one or the kernel forbids `membarrier`.
    ///
    /// This is quickest while the process has one thread.
    pub fn favour_this_thread(&self) {
        let _guard = self.lock();
        if !self.has_had_favourite.swap(true, Relaxed) && heavy_fence::enable() {
            self.favourite.store(identity(), Relaxed);
        }
    }

    /// Waits for the lock.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_in_turn())
    }

    /// Takes the lock if that needs no waiting and no system call.
    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        let me = identity();
        if self.favourite.load(Relaxed) != me || self.favourite_inside.load(Relaxed) {
            std::hint::cold_path();
            return self.try_with_no_favourite().then(|| self.guard(false));
        }
        self.favourite_inside.store(true, Relaxed);
        light_fence();
        let guard = self.guard(true);
        if self.favourite.load(Acquire) == me { Some(guard) } else { None }
    }

    #[inline(never)]
    fn try_with_no_favourite(&self) -> bool {
        if !self.turnstile.try_enter() {
            return false;
        }
        let is_free = self.favourite.load(Relaxed) == NOBODY;
        if !is_free {
            self.turnstile.leave();
        }
        is_free
    }

    /// Waits for the lock, behind a thread that is about to get it.
    #[inline(always)]
    pub fn lock_in_turn(&self) -> Guard<'_, T> {
        self.queue_up();
        self.guard(false)
    }

    #[inline(always)]
    fn guard(&self, biased: bool) -> Guard<'_, T> {
        Guard { lock: self, biased, _this_thread: PhantomData }
    }

    #[cold]
    fn queue_up(&self) {
        self.turnstile.enter_in_turn();
        let favourite = self.favourite.load(Relaxed);
        if favourite == identity() {
            assert!(!self.favourite_inside.load(Relaxed), "the lock is not re-entrant");
        } else if favourite != NOBODY {
            self.withdraw_favour();
            self.turnstile.insist(|| !self.favourite_inside.load(Acquire));
        }
    }

    /// Takes the lock if it is free, and leaves the favourite its favour.
    pub fn try_visit(&self) -> Option<Guard<'_, T>> {
        if self.favourite_inside.load(Relaxed) || !self.turnstile.try_enter() {
            return None;
        }
        let (favourite, guard) = (self.favourite.load(Relaxed), self.guard(false));
        if favourite != NOBODY {
            self.displaced.store(favourite, Relaxed);
            self.withdraw_favour();
        }
        (!self.favourite_inside.load(Acquire)).then_some(guard)
    }

    /// Whether a thread is waiting for the lock. A holder that only waits should then step aside.
    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.turnstile.is_wanted()
    }

    /// Whether one has waited so long that a holder should step aside though it has work.
    #[inline(always)]
    pub fn is_overdue(&self) -> bool {
        self.turnstile.is_overdue()
    }

    fn withdraw_favour(&self) {
        self.favourite.store(NOBODY, Relaxed);
        heavy_fence::run();
    }

    #[cold]
    fn leave_turnstile(&self) {
        let displaced = self.displaced.load(Relaxed);
        if displaced != NOBODY {
            self.displaced.store(NOBODY, Relaxed);
            self.favourite.store(displaced, Release);
        }
        self.turnstile.leave();
    }
}

/// The right to use a [`BiasedLock`]'s value.
pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    biased: bool,
    _this_thread: PhantomData<*const ()>,
}

impl<T> Guard<'_, T> {
    /// Whether this is the favourite's cheap hold, in which case no other thread has ever queued and got in.
    #[inline(always)]
    pub fn is_biased(&self) -> bool {
        self.biased
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        self.lock.value.with(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock.
        self.lock.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.biased {
            self.lock.favourite_inside.store(false, Release)
        } else {
            self.lock.leave_turnstile()
        }
    }
}

/// A fence on every running thread of the process.
#[cfg(not(loom))]
mod heavy_fence {
    use rustix::thread::{MembarrierCommand, membarrier};

    pub fn enable() -> bool {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
    }

    pub fn run() {
        membarrier(MembarrierCommand::PrivateExpedited).expect("membarrier works once it is registered");
    }
}

#[cfg(loom)]
mod heavy_fence {
    pub use crate::sync::fence as run;

    pub fn enable() -> bool {
        true
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn no_increment_is_lost_between_favourite_visitor_and_rival() {
        const ROUNDS: u64 = 200_000;
        let lock = BiasedLock::new(0);
        lock.favour_this_thread();
        let add = |mut guard: Guard<u64>| *guard = std::hint::black_box(*guard) + 1;
        let visits = std::thread::scope(|scope| {
            let other = scope.spawn(|| {
                let visits = (0..2000).filter_map(|_| lock.try_visit().map(add)).count();
                (0..ROUNDS).for_each(|_| add(lock.lock()));
                visits as u64
            });
            (0..ROUNDS).for_each(|_| add(lock.lock()));
            other.join().unwrap()
        });
        assert_eq!(*lock.lock(), 2 * ROUNDS + visits);
    }

    #[test]
    fn threads_that_never_pause_all_get_their_turns() {
        const THREADS: usize = 5;
        let lock = BiasedLock::new([0; THREADS]);
        let work = |me: usize| loop {
            let mut turns = lock.lock();
            turns[me] += 1;
            if turns.iter().all(|&turns| turns >= 1000) {
                return;
            }
        };
        std::thread::scope(|scope| (0..THREADS).for_each(|me| drop(scope.spawn(move || work(me)))));
        assert!(!lock.is_wanted() && !lock.is_overdue());
    }
}

#[cfg(all(test, loom))]
mod loom_models {
    use loom::sync::Arc;

    use super::*;

    /// The favourite adds two while `other` runs, which says how much it added.
    fn race(other: fn(&BiasedLock<u32>) -> u32) -> impl Fn() -> bool {
        move || {
            let lock = Arc::new(BiasedLock::new(0));
            lock.favour_this_thread();
            let shared = lock.clone();
            let thread = loom::thread::spawn(move || other(&shared));
            *lock.lock() += 1;
            *lock.lock() += 1;
            let added = thread.join().unwrap();
            let guard = lock.lock();
            assert_eq!(*guard, 2 + added);
            guard.is_biased()
        }
    }

    #[test]
    fn a_visitor_excludes_the_favourite_and_gives_the_favour_back() {
        let still_biased = race(|lock| lock.try_visit().map(|mut guard| *guard += 1).is_some().into());
        loom::model(move || assert!(still_biased()));
    }

    #[test]
    fn a_second_thread_excludes_the_favourite_and_ends_the_favour() {
        let still_biased = race(|lock| {
            *lock.lock() += 1;
            1
        });
        // Two threads that wait in turn have too many interleavings to try them all.
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(5);
        model.check(move || assert!(!still_biased()));
    }
}
