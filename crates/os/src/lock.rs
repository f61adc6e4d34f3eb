//! A lock that one chosen thread takes with plain loads and stores.
#![allow(unsafe_code, reason = "a lock lends its value from behind a shared reference")]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicBool, AtomicUsize, Mutex, MutexGuard, UnsafeCell, light_fence, yield_now};
use crate::thread::identity;

const NOBODY: usize = 0;

/// A mutex with a favourite thread.
///
/// The favourite marks itself inside, then checks that it is still the favourite. Any other thread takes a
/// real mutex, withdraws the favour, and then looks for the mark. `membarrier` between those two steps
/// orders both sides, so the favourite needs no fence. A visitor gives the favour back; a second thread
/// that calls [`BiasedLock::lock`] ends it for good.
pub struct BiasedLock<T> {
    favourite: AtomicUsize,
    favourite_inside: AtomicBool,
    /// How many threads are queueing for the lock, so that a holder who only spins can step aside.
    queueing: AtomicUsize,
    /// Holds whether a favourite was ever chosen.
    mutex: Mutex<bool>,
    /// The mutex's guard while it is held. Keeping it here lets a [`Guard`] live in one register.
    held: UnsafeCell<ManuallyDrop<Option<Held>>>,
    value: UnsafeCell<T>,
}

// SAFETY: one guard exists at a time, so the value only moves between threads.
unsafe impl<T: Send> Sync for BiasedLock<T> {}
// SAFETY: `held` is empty unless a guard borrows the lock.
unsafe impl<T: Send> Send for BiasedLock<T> {}

macro_rules! constructor {
    ($($constness:tt)?) => {
        /// A lock with no favourite yet.
        pub $($constness)? fn new(value: T) -> Self {
            Self {
                favourite: AtomicUsize::new(NOBODY),
                favourite_inside: AtomicBool::new(false),
                queueing: AtomicUsize::new(0),
                mutex: Mutex::new(false),
                held: UnsafeCell::new(ManuallyDrop::new(None)),
                value: UnsafeCell::new(value),
            }
        }
    };
}

impl<T> BiasedLock<T> {
    #[cfg(loom)]
    constructor!();
    #[cfg(not(loom))]
    constructor!(const);

    /// Makes the calling thread the favourite, unless there has been one or the kernel forbids `membarrier`.
    ///
    /// This is quickest while the process has one thread.
    pub fn favour_this_thread(&self) {
        let mut chosen = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        if !std::mem::replace(&mut *chosen, true) && heavy_fence::enable() {
            self.favourite.store(identity(), Relaxed);
        }
    }

    /// Waits for the lock.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        match self.try_as_favourite() {
            Some(guard) => guard,
            None => {
                self.lock_mutex();
                self.guard(false)
            }
        }
    }

    /// Takes the lock if this thread is the favourite and nobody is visiting.
    #[inline(always)]
    pub fn try_as_favourite(&self) -> Option<Guard<'_, T>> {
        let me = identity();
        if self.favourite.load(Relaxed) != me || self.favourite_inside.load(Relaxed) {
            return None;
        }
        self.favourite_inside.store(true, Relaxed);
        light_fence();
        let guard = self.guard(true);
        if self.favourite.load(Acquire) == me { Some(guard) } else { None }
    }

    #[inline(always)]
    fn guard(&self, biased: bool) -> Guard<'_, T> {
        Guard { lock: self, biased, _this_thread: PhantomData }
    }

    #[cold]
    fn lock_mutex(&self) {
        self.queueing.fetch_add(1, Relaxed);
        let mutex = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        let favourite = self.favourite.load(Relaxed);
        if favourite == identity() {
            assert!(!self.favourite_inside.load(Relaxed), "the lock is not re-entrant");
        } else if favourite != NOBODY {
            self.withdraw_favour();
            while self.favourite_inside.load(Acquire) {
                yield_now();
            }
        }
        self.queueing.fetch_sub(1, Relaxed);
        self.hold(mutex, NOBODY);
    }

    /// Takes the lock if it is free, and leaves the favourite its favour.
    pub fn try_visit(&self) -> Option<Guard<'_, T>> {
        if self.favourite_inside.load(Relaxed) {
            return None;
        }
        let mutex = self.mutex.try_lock().ok()?;
        let favourite = self.favourite.load(Relaxed);
        self.hold(mutex, favourite);
        let guard = self.guard(false);
        if favourite != NOBODY {
            self.withdraw_favour();
        }
        (!self.favourite_inside.load(Acquire)).then_some(guard)
    }

    /// Whether a thread is waiting for the lock.
    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.queueing.load(Relaxed) != 0
    }

    fn withdraw_favour(&self) {
        self.favourite.store(NOBODY, Relaxed);
        heavy_fence::run();
    }

    fn hold(&self, mutex: MutexGuard<'_, bool>, displaced: usize) {
        // SAFETY: the mutex guards `held`; and the `Guard` that follows borrows the lock until it empties `held`.
        self.held.with_mut(|held| unsafe {
            let mutex = std::mem::transmute::<MutexGuard<'_, bool>, MutexGuard<'static, bool>>(mutex);
            **held = Some(Held { _mutex: mutex, displaced });
        });
    }

    #[cold]
    fn unlock_mutex(&self) {
        // SAFETY: this thread has the mutex, which guards `held`.
        let held = self.held.with_mut(|held| unsafe { (*held).take() }).expect("the mutex is held");
        if held.displaced != NOBODY {
            self.favourite.store(held.displaced, Release);
        }
    }
}

struct Held {
    _mutex: MutexGuard<'static, bool>,
    /// The favourite that a visitor must put back.
    displaced: usize,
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
        if self.biased { self.lock.favourite_inside.store(false, Release) } else { self.lock.unlock_mutex() }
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
        loom::model(move || assert!(!still_biased()));
    }
}
