//! Nonblocking operations that the engine cannot carry out alone, such as those on files.

use std::collections::{HashMap, VecDeque};

use candor_engine::{Key, Status};

use super::{Mpi, State};
use crate::Result;

/// Takes an operation as far as it goes without waiting, and gives its result once it has one.
type Step = Box<dyn FnMut() -> Option<Result<Status>> + Send>;

struct Task {
    /// Its communicator and its request, unless it only [watches](State::watch).
    owner: Option<(Key, Key)>,
    step: Step,
}

#[derive(Default)]
pub(super) struct Tasks {
    /// In the order of starting, without those that a thread is running.
    resting: Vec<Task>,
    /// For each communicator with a task under way, those that wait for their turn.
    queued: HashMap<Key, VecDeque<Task>>,
    /// The engine's count of events when the resting ones last ran.
    events_seen: u64,
}

impl Tasks {
    /// The task whose turn it is, now that the one under way on `comm` is over.
    fn next_on(&mut self, comm: Key) -> Option<Task> {
        let next = self.queued.get_mut(&comm)?.pop_front();
        if next.is_none() {
            self.queued.remove(&comm);
        }
        next
    }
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
        self.tasks.resting.push(Task { owner: None, step: Box::new(step) });
    }

    /// Whether a task is under way.
    pub(crate) fn has_tasks(&self) -> bool {
        !self.tasks.queued.is_empty()
    }

    /// Whether one is on `comm`.
    pub(crate) fn has_task_on(&self, comm: Key) -> bool {
        self.tasks.queued.contains_key(&comm)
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
    /// `step` runs on a thread of the program's with no lock held: as soon as the earlier tasks on `comm` are
    /// over, and then in any wait or test that finds that the engine has had [news](candor_engine::Engine::events).
    pub(crate) fn start_task(
        mut self,
        comm: Key,
        step: impl FnMut() -> Option<Result<Status>> + Send + 'static,
    ) -> Result<(Self, Key)> {
        let request = self.engine.open_request(comm)?;
        let task = Task { owner: Some((comm, request)), step: Box::new(step) };
        if let Some(queue) = self.tasks.queued.get_mut(&comm) {
            queue.push_back(task);
        } else {
            self.tasks.queued.insert(comm, VecDeque::new());
            self.tasks.resting.push(task);
        }
        Ok((self.run_tasks()?, request))
    }

    pub(super) fn run_due_tasks(self) -> Result<Self> {
        if self.has_due_tasks() { self.run_tasks() } else { Ok(self) }
    }

    fn run_tasks(mut self) -> Result<Self> {
        let (events, mut unfinished) = (self.engine.events(), Vec::new());
        let mut due = VecDeque::from(std::mem::take(&mut self.tasks.resting));
        while let Some(mut task) = due.pop_front() {
            let (owner, mut result) = (task.owner, None);
            self = self.unlocked(|| match (task.step)() {
                None => unfinished.push(task),
                over => {
                    result = over;
                    drop(task);
                }
            })?;
            if let (Some((comm, request)), Some(result)) = (owner, result) {
                due.extend(self.tasks.next_on(comm));
                self.settle(request, result);
            }
        }
        self.tasks.resting.splice(..0, unfinished);
        self.tasks.events_seen = events;
        Ok(self)
    }
}
