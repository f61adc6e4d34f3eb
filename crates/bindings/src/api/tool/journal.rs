//! Events on their way from the engine to a tool.
//!
//! They happen with the engine locked, perhaps on the service thread, where no code of the program's may run. So
//! they are noted with their time, and a later wait or test hands them over with no lock held.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use candor_engine::Happening;

use super::event::Instance;
use super::*;

/// How many events wait for one registration before further ones are dropped.
const CAPACITY: usize = 1 << 14;

pub(super) static REGISTRATIONS: Table<Registration> = Table::new(Tag::Registration);
/// Keeps events in order, and a callback that calls MPI from meeting the next one.
static DELIVERING: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(super) struct Callback {
    pub function: EventFunction,
    pub user_data: usize,
}

pub(super) struct Registration {
    /// The place of its type in [`event::TYPES`].
    index: usize,
    /// One for each level of safety, the least first. Any of them may run where events are handed over.
    pub callbacks: [Option<Callback>; 4],
    pub on_dropped: DroppedFunction,
    /// The ABI's `MPI_T_CB_REQUIRE_NONE`.
    safety: c_int,
    /// Each with how many were dropped just before it.
    waiting: VecDeque<(i64, Instance)>,
    dropped: i64,
    /// Shared with a thread that is running one of the callbacks.
    pub farewell: Arc<Farewell>,
}

/// Tells the tool when none of a freed registration's callbacks runs any more.
#[derive(Default)]
pub(super) struct Farewell(pub Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.get_mut().ok().and_then(Option::take).into_iter().for_each(|tell| tell());
    }
}

impl Registration {
    pub fn new(index: usize, safety: c_int) -> Self {
        let (callbacks, waiting, farewell) = Default::default();
        Self { index, callbacks, on_dropped: None, safety, waiting, dropped: 0, farewell }
    }

    fn callback(&self) -> Option<Callback> {
        self.callbacks.iter().flatten().next().copied()
    }

    /// What hands over the oldest news, if there is any.
    fn take_news(&mut self, handle: ToolHandle) -> Option<impl FnOnce() + use<>> {
        let (dropped, instance) = match self.waiting.pop_front() {
            Some((dropped, instance)) => (dropped, Some(instance)),
            None if self.dropped > 0 => (std::mem::take(&mut self.dropped), None),
            None => return None,
        };
        let Callback { function, user_data } =
            self.callback().unwrap_or(Callback { function: None, user_data: 0 });
        let (on_dropped, safety, farewell) = (self.on_dropped, self.safety, self.farewell.clone());
        Some(move || {
            let user_data = std::ptr::with_exposed_provenance_mut(user_data);
            if let Some(on_dropped) = on_dropped.filter(|_| dropped > 0) {
                // SAFETY: the tool gave a function of this type.
                unsafe { on_dropped(dropped, handle, 0, safety, user_data) };
            }
            if let (Some(function), Some(mut instance)) = (function, instance) {
                // SAFETY: as above, and the instance outlives the call.
                unsafe { function((&raw mut instance).cast(), handle, safety, user_data) };
            }
            drop(farewell);
        })
    }
}

/// Has the engine report to the journal, if a tool listens. Without one, no wait or test pays anything.
pub(crate) fn attach(state: &mut State) {
    if !REGISTRATIONS.all().is_empty() && state.engine.observe(note) {
        state.watch(deliver);
    }
}

fn note(happening: Happening) {
    let instance = Instance::new(happening);
    let mut all = REGISTRATIONS.all();
    let listens = |it: &Registration| it.index == instance.index && it.callback().is_some();
    for key in all.iter().filter(|(_, it)| listens(it)).map(|(key, _)| key).collect::<Vec<_>>() {
        let Registration { waiting, dropped, .. } = &mut all[key];
        match waiting.len() {
            CAPACITY => *dropped += 1,
            _ => waiting.push_back((std::mem::take(dropped), instance)),
        }
    }
}

/// Runs the callbacks for what has happened. No lock may be held.
pub(super) fn deliver() {
    if DELIVERING.swap(true, Acquire) {
        return;
    }
    let keys: Vec<Key> = REGISTRATIONS.all().iter().map(|(key, _)| key).collect();
    for handle in keys.into_iter().map(|key| Tag::Registration.handle(key.bits())) {
        while let Ok(Some(hand_over)) =
            REGISTRATIONS.with(handle, |registration| registration.take_news(handle))
        {
            hand_over();
        }
    }
    DELIVERING.store(false, Release);
}

pub(super) fn forget_all() {
    REGISTRATIONS.remove_all(|_| true);
}
