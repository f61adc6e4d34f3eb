//! Lets any number of threads sleep on the rank's one doorbell.
//!
//! Silencing the bell would hide a ring from the other sleepers. So one thread waits on the bell, the rest
//! wait on that thread, and all wake together.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use candor_os::Doorbell;

use crate::lock;

pub(super) struct Dormitory {
    bell: Arc<Doorbell>,
    state: Mutex<Night>,
    woken: Condvar,
}

#[derive(Default)]
struct Night {
    /// How often the sleepers have been woken.
    number: u64,
    bell_is_watched: bool,
}

impl Dormitory {
    pub fn new(bell: Arc<Doorbell>) -> Self {
        Self { bell, state: Mutex::default(), woken: Condvar::new() }
    }

    /// What to pass to [`Dormitory::sleep`]. Take it before the last look for work.
    pub fn night(&self) -> u64 {
        lock(&self.state).number
    }

    /// Sleeps for up to `limit`, unless the bell has rung since `night`.
    pub fn sleep(&self, night: u64, limit: Duration) {
        let mut state = lock(&self.state);
        if state.number != night {
            return;
        }
        if state.bell_is_watched {
            return drop(self.woken.wait_timeout(state, limit));
        }
        state.bell_is_watched = true;
        drop(state);
        self.bell.wait(Some(limit));
        *lock(&self.state) = Night { number: night + 1, bell_is_watched: false };
        self.woken.notify_all();
    }

    /// Wakes this process's sleepers.
    pub fn wake(&self) {
        self.bell.ring(self.bell.address());
    }
}
