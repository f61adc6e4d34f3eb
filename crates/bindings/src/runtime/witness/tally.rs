//! Keeps account of the calls and the waits, for a job that asks for a summary.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use candor_diagnose::{Summary, Usage};

use super::{Call, buffers};
use crate::lock;

static IS_ON: AtomicBool = AtomicBool::new(false);
static ACCOUNT: Mutex<Option<Account>> = Mutex::new(None);

struct Account {
    opened: Instant,
    calls: BTreeMap<&'static str, Usage>,
    waits: BTreeMap<u32, Duration>,
}

pub(super) fn open() {
    *lock(&ACCOUNT) =
        Some(Account { opened: Instant::now(), calls: BTreeMap::new(), waits: BTreeMap::new() });
    IS_ON.store(true, Relaxed);
}

pub(super) fn close() -> Option<Summary> {
    IS_ON.store(false, Relaxed);
    let Account { opened, calls, waits } = lock(&ACCOUNT).take()?;
    let calls = calls.into_iter().map(|(call, usage)| (call.into(), usage)).collect();
    Some(Summary { ranks: 1, time: opened.elapsed(), calls, waits })
}

/// Whether calls are to run under a [`Stopwatch`].
#[inline(always)]
pub fn is_tallying() -> bool {
    !cfg!(feature = "undiagnosed") && IS_ON.load(Relaxed)
}

/// Times a call.
pub struct Stopwatch(&'static Call, Instant);

impl Stopwatch {
    /// Starts with the call.
    #[inline(never)]
    pub fn start(call: &'static Call) -> Self {
        buffers::forget();
        Self(call, Instant::now())
    }

    /// Enters it in the account.
    #[inline(never)]
    pub fn stop(self) {
        let usage = Usage { count: 1, time: self.1.elapsed(), bytes: buffers::bytes() as u64 };
        lock(&ACCOUNT).iter_mut().for_each(|account| *account.calls.entry(self.0.1).or_default() += usage);
    }
}

/// Shares the time of a wait among the ranks that it was for.
pub(in crate::runtime) fn note_wait(ranks: &[u32], time: Duration) {
    if let Some(account) = &mut *lock(&ACCOUNT) {
        ranks.iter().for_each(|&rank| *account.waits.entry(rank).or_default() += time / ranks.len() as u32);
    }
}
