//! An array of requests, as the calls that complete several take it.

use std::cell::Cell;

use candor_engine::RequestState;

use super::collect::{Style, collect, fill_empty, look, state_of};
use crate::api::prelude::*;
use crate::objects::fill_status;

/// An array of requests.
pub(super) struct Requests<'a, A: Abi> {
    call: &'static str,
    style: Style,
    pub handles: &'a [Cell<A::Request>],
}

impl<A: Abi> Requests<'_, A> {
    #[inline(always)]
    pub unsafe fn new(
        call: &'static str,
        style: Style,
        count: usize,
        array: *const A::Request,
    ) -> Result<Self> {
        Ok(Self {
            call,
            style,
            handles: arg::slice("array_of_requests", array.cast::<Cell<A::Request>>(), count)?,
        })
    }

    /// Checks the handles from `first` on, so that a bad one is not found only after a long wait.
    pub fn check(&self, state: &State, first: usize) -> Result<()> {
        let bad = (first..self.handles.len()).find(|&index| self.state(state, index).is_none());
        bad.map_or(Ok(()), |bad| {
            Err(self.handles[bad].get().invalid(format_args!("array_of_requests[{bad}]")))
        })
    }

    #[inline(always)]
    pub fn state(&self, state: &State, index: usize) -> Option<RequestState> {
        state_of::<A>(state, self.handles[index].get())
    }

    /// The first complete request; or `Some(None)` if none is active; or `None` if it is too soon to say.
    fn first_complete(&self, state: &State) -> Option<Option<usize>> {
        let mut any_pending = false;
        for index in 0..self.handles.len() {
            match self.state(state, index) {
                Some(RequestState::Inactive) => {}
                Some(RequestState::Pending) => any_pending = true,
                Some(RequestState::Complete) | None => return Some(Some(index)),
            }
        }
        (!any_pending).then_some(None)
    }

    /// Like [`Requests::first_complete`], but scans again only after the engine has had news.
    pub fn look_for_any(&self, mpi: Mpi) -> Result<Option<(Mpi, Option<usize>)>> {
        self.check(&mpi, 0)?;
        let mut seen = None;
        look(
            mpi,
            self.style,
            |_| candor_engine::Focus::Anything,
            |state| {
                let has_news = seen.replace(state.engine.events()) != seen;
                has_news.then(|| self.first_complete(state)).flatten()
            },
        )
    }

    /// Collects the requests in order for as long as each soon succeeds, and says how many that was.
    #[inline(never)]
    pub fn collect_successes(&self, state: &mut State, mut statuses: Option<&mut [A::Status]>) -> usize {
        for (index, handle) in self.handles.iter().enumerate() {
            let status = statuses.as_deref_mut().map(|statuses| &mut statuses[index]);
            match handle.get().decode() {
                Decoded::Object(key) => match state.await_success(key) {
                    Some(found) => fill_status::<A>(status, found),
                    None => return index,
                },
                Decoded::Invalid => return index,
                Decoded::Null | Decoded::Predefined(PredefinedRequest::Completed) => fill_empty::<A>(status),
            }
            handle.set(Handle::NULL);
        }
        self.handles.len()
    }

    /// Collects requests, each given by the place of its status and its own index. Every one is, even if some fail.
    #[inline(always)]
    pub fn collect_each(
        &self,
        mut mpi: Mpi,
        indices: impl Iterator<Item = (usize, usize)>,
        mut statuses: Option<&mut [A::Status]>,
    ) -> Result<()> {
        let mut failure = None;
        for (place, index) in indices {
            let status = statuses.as_deref_mut().map(|statuses| &mut statuses[place]);
            let result;
            (mpi, result) =
                collect::<A>(mpi, self.style, "one of array_of_requests", &self.handles[index], status)?;
            if result.is_err() || failure.is_some() {
                self.note(
                    &mut failure,
                    index,
                    result,
                    statuses.as_deref_mut().map(|statuses| &mut statuses[..=place]),
                );
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// Sets `MPI_ERROR` in the last of `statuses` and, at the first failure, in those before it.
    #[cold]
    fn note(
        &self,
        failure: &mut Option<Error>,
        index: usize,
        result: Result<()>,
        statuses: Option<&mut [A::Status]>,
    ) {
        let is_first = failure.is_none();
        if let Err(error) = &result {
            failure.get_or_insert_with(|| error.in_status(index));
        }
        if let Some([earlier @ .., last]) = statuses {
            if is_first {
                earlier.iter_mut().for_each(|status| status.set_error(A::SUCCESS));
            }
            last.set_error(result.map_or_else(|error| error.into_code::<A>(self.call), |()| A::SUCCESS));
        }
    }
}
