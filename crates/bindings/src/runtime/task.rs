//! Nonblocking operations that the engine cannot carry out alone, such as those on files.

use candor_engine::{Key, Status};

use super::{Mpi, State};
use crate::Result;

/// Takes an operation as far as it goes without waiting, and gives its result once it has one.
type Step = Box<dyn FnMut() -> Option<Result<Status>> + Send>;

#[derive(Default)]
pub(super) struct Tasks {
    /// In the order of starting, without those that a thread is running.
    resting: Vec<(Option<Key>, Step)>,
    /// The engine's count of events when the resting ones last ran.
    events_seen: u64,
    unfinished: usize,
}

impl State {
    /// Whether there is code to run that needs a thread of the program's, and no lock.
    #[inline(always)]
    pub(super) fn has_chores(&self) -> bool {
        self.engine.has_callback() || self.has_due_tasks()
    }

    #[inline(always)]
    fn has_due_tasks(&self) -> bool {
        !self.tasks.resting.is_empty() && self.tasks.events_seen != self.engine.events()
    }

    /// Runs `action` from now on as a task would run, though nothing waits for it.
    pub(crate) fn watch(&mut self, action: fn()) {
        let step = move || {
            action();
            None
        };
        self.tasks.resting.push((None, Box::new(step)));
    }

    /// Whether a task is under way.
    pub(crate) fn has_tasks(&self) -> bool {
        self.tasks.unfinished > 0
    }

    /// A request on `comm` for an operation that is over. An error comes out of the call that completes it.
    pub(crate) fn finished_request(&mut self, comm: Key, result: Result<Status>) -> Result<Key> {
        let request = self.engine.open_request(comm)?;
        self.settle(request, result);
        Ok(request)
    }

    /// Completes an open request.
    pub(crate) fn settle(&mut self, request: Key, result: Result<Status>) {
        let status = result.unwrap_or_else(|error| {
            if self.engine.request_state(request).is_some() {
                self.failures.insert(request, error);
            }
            Status::REFERRED
        });
        self.engine.complete_request(request, status);
    }
}

impl Mpi {
    /// A request on `comm` that is complete when `step` gives a result.
    ///
    /// `step` runs on a thread of the program's with no lock held: now, and then in any wait or test that finds
    /// that the engine has had [news](candor_engine::Engine::events).
    pub(crate) fn start_task(
        mut self,
        comm: Key,
        step: impl FnMut() -> Option<Result<Status>> + Send + 'static,
    ) -> Result<(Self, Key)> {
        let request = self.engine.open_request(comm)?;
        self.tasks.resting.push((Some(request), Box::new(step)));
        self.tasks.unfinished += 1;
        Ok((self.run_tasks()?, request))
    }

    pub(super) fn run_due_tasks(self) -> Result<Self> {
        if self.has_due_tasks() { self.run_tasks() } else { Ok(self) }
    }

    fn run_tasks(mut self) -> Result<Self> {
        let (events, mut unfinished) = (self.engine.events(), Vec::new());
        for (request, mut step) in std::mem::take(&mut self.tasks.resting) {
            let mut result = None;
            self = self.unlocked(|| match step() {
                None => unfinished.push((request, step)),
                over => {
                    result = over;
                    drop(step);
                }
            })?;
            if let (Some(request), Some(result)) = (request, result) {
                self.tasks.unfinished -= 1;
                self.settle(request, result);
            }
        }
        self.tasks.resting.splice(..0, unfinished);
        self.tasks.events_seen = events;
        Ok(self)
    }
}
