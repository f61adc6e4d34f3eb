//! The replicas that requests are using. The calls that start, complete and free requests look after them.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use super::replica::Replica;
use crate::prelude::*;

static PENDING: Mutex<BTreeMap<c_int, Vec<Replica>>> = Mutex::new(BTreeMap::new());
/// Whether it has any, which is all that most programs ever look at.
static IS_USED: AtomicBool = AtomicBool::new(false);

fn change<R>(action: impl FnOnce(&mut BTreeMap<c_int, Vec<Replica>>) -> R) -> R {
    let mut pending = PENDING.lock().unwrap_or_else(PoisonError::into_inner);
    let result = action(&mut pending);
    IS_USED.store(!pending.is_empty(), Relaxed);
    result
}

pub fn keep(request: c_int, replicas: Vec<Replica>) {
    change(|pending| pending.insert(request, replicas));
}

/// Writes the replicas back if `request` has ended, and says whether it has.
pub unsafe fn settle(request: c_int, replicas: &mut [Replica]) -> bool {
    let mut flag = 0;
    let has_ended = request == MPI_REQUEST_NULL
        || c::MPI_Request_get_status::<true>(request, &mut flag, C_STATUS_IGNORE) != MPI_SUCCESS
        || flag != 0;
    if has_ended {
        replicas.iter_mut().for_each(|replica| replica.write_back());
    }
    has_ended
}

/// Requests that are about to start.
#[inline(always)]
pub unsafe fn starting(requests: Argument, count: c_int) -> *mut c_int {
    if IS_USED.load(Relaxed) {
        refresh(array(requests.cast(), count));
    }
    requests.cast()
}

#[cold]
unsafe fn refresh(requests: &[c_int]) {
    change(|pending| {
        for request in requests {
            pending.get_mut(request).into_iter().flatten().for_each(|replica| replica.refresh());
        }
    });
}

/// A request that is about to be freed.
pub unsafe fn freeing(request: Argument) -> *mut c_int {
    if IS_USED.load(Relaxed)
        && let Some(mut replicas) = change(|pending| pending.remove(&read(request)))
        && !settle(read(request), &mut replicas)
    {
        // Nothing will tell when the operation ends.
        std::mem::forget(replicas);
    }
    request.cast()
}

/// Requests that the call may complete.
pub struct Completing {
    requests: *mut c_int,
    /// Their replicas, by position. These leave the table first, since another thread may get a freed handle.
    replicas: Option<Vec<(usize, Vec<Replica>)>>,
}

impl Completing {
    #[inline(always)]
    pub unsafe fn new(requests: Argument, count: c_int) -> Self {
        let requests = requests.cast();
        Self { requests, replicas: IS_USED.load(Relaxed).then(|| take(array(requests, count))) }
    }

    #[inline(always)]
    pub fn pass(&self) -> *mut c_int {
        self.requests
    }
}

impl Drop for Completing {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(replicas) = self.replicas.take() {
            // SAFETY: they are arguments of the call that is returning.
            unsafe { put_back(self.requests, replicas) };
        }
    }
}

#[cold]
fn take(requests: &[c_int]) -> Vec<(usize, Vec<Replica>)> {
    change(|pending| {
        requests
            .iter()
            .enumerate()
            .filter_map(|(index, request)| Some((index, pending.remove(request)?)))
            .collect()
    })
}

#[cold]
unsafe fn put_back(requests: *const c_int, taken: Vec<(usize, Vec<Replica>)>) {
    for (index, mut replicas) in taken {
        let request = *requests.add(index);
        settle(request, &mut replicas);
        if request != MPI_REQUEST_NULL {
            keep(request, replicas);
        }
    }
}
