//! Waiting for requests and testing them: one, any, some or all.

use std::cell::Cell;

use candor_engine::RequestState;

use crate::api::prelude::*;
use crate::objects::fill_status;

/// What a call does about requests that are not complete, and with those that are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Wait,
    Test,
    /// Tests, and leaves the requests as they are.
    Inspect,
}

/// Where a request stands. A null one is inactive, and a bad one has no state.
#[inline(always)]
fn state_of<A: Abi>(state: &State, request: A::Request) -> Option<RequestState> {
    match request.decode() {
        Decoded::Object(key) => state.engine.request_state(key),
        Decoded::Predefined(PredefinedRequest::Completed) => Some(RequestState::Complete),
        Decoded::Null => Some(RequestState::Inactive),
        Decoded::Invalid => None,
    }
}

/// Looks until `found` has a result, or only twice if the call must not wait.
#[inline(always)]
fn look<R>(
    mut mpi: Mpi,
    style: Style,
    mut found: impl FnMut(&mut State) -> Option<R>,
) -> Result<Option<(Mpi, R)>> {
    if style == Style::Wait {
        return mpi.wait(found).map(Some);
    }
    let mut result = found(&mut mpi);
    if result.is_none() {
        mpi = mpi.poll()?;
        result = found(&mut mpi);
    }
    let Some(result) = result else {
        mpi.missed();
        return Ok(None);
    };
    Ok(Some((mpi, result)))
}

/// Reports a request that is not pending and, unless only inspecting, is done with it.
#[inline(always)]
fn collect<A: Abi>(
    state: &mut State,
    style: Style,
    name: &str,
    request: &Cell<A::Request>,
    status: Option<&mut A::Status>,
) -> Result<()> {
    let handle = request.get();
    match (state_of::<A>(state, handle), handle.decode()) {
        (None, _) => Err(handle.invalid(name)),
        (Some(RequestState::Complete), Decoded::Object(key)) => {
            let reaped =
                if style == Style::Inspect { state.engine.inspect(key) } else { state.engine.reap(key) };
            if style != Style::Inspect && !reaped.persistent {
                request.set(Handle::NULL);
            }
            state.report::<A>(reaped, status)
        }
        (Some(found), _) => {
            if style != Style::Inspect && found == RequestState::Complete {
                request.set(Handle::NULL);
            }
            fill_empty::<A>(status);
            Ok(())
        }
    }
}

#[inline(always)]
fn fill_empty<A: Abi>(status: Option<&mut A::Status>) {
    if let Some(status) = status {
        status.set_error(A::SUCCESS);
        fill_status::<A>(Some(status), candor_engine::Status::EMPTY);
    }
}

/// Says whether the request was found complete.
#[inline(always)]
unsafe fn one<A: Abi>(style: Style, request: &Cell<A::Request>, status: *mut A::Status) -> Result<bool> {
    let (status, handle) = (arg::status::<A>(status)?, request.get());
    let settled =
        |state: &mut State| (state_of::<A>(state, handle) != Some(RequestState::Pending)).then_some(());
    let Some((mut mpi, ())) = look(runtime::enter()?, style, settled)? else { return Ok(false) };
    collect::<A>(&mut mpi, style, "request", request, status).map(|()| true)
}

/// An array of requests.
struct Requests<'a, A: Abi> {
    call: &'static str,
    style: Style,
    handles: &'a [Cell<A::Request>],
}

impl<A: Abi> Requests<'_, A> {
    #[inline(always)]
    unsafe fn new(call: &'static str, style: Style, count: usize, array: *const A::Request) -> Result<Self> {
        Ok(Self {
            call,
            style,
            handles: arg::slice("array_of_requests", array.cast::<Cell<A::Request>>(), count)?,
        })
    }

    /// Checks the handles from `first` on, so that a bad one is not found only after a long wait.
    fn check(&self, state: &State, first: usize) -> Result<()> {
        let bad = (first..self.handles.len()).find(|&index| self.state(state, index).is_none());
        bad.map_or(Ok(()), |bad| Err(self.handles[bad].get().invalid(&format!("array_of_requests[{bad}]"))))
    }

    #[inline(always)]
    fn state(&self, state: &State, index: usize) -> Option<RequestState> {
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
    fn look_for_any(&self, mpi: Mpi) -> Result<Option<(Mpi, Option<usize>)>> {
        self.check(&mpi, 0)?;
        let mut seen = None;
        look(mpi, self.style, |state| {
            let has_news = seen.replace(state.engine.events()) != seen;
            has_news.then(|| self.first_complete(state)).flatten()
        })
    }

    /// Collects the requests in order for as long as each soon succeeds, and says how many that was.
    #[inline(never)]
    fn collect_successes(&self, state: &mut State, mut statuses: Option<&mut [A::Status]>) -> usize {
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
    fn collect_each(
        &self,
        state: &mut State,
        indices: impl Iterator<Item = (usize, usize)>,
        mut statuses: Option<&mut [A::Status]>,
    ) -> Result<()> {
        let mut failure = None;
        for (place, index) in indices {
            let status = statuses.as_deref_mut().map(|statuses| &mut statuses[place]);
            let result =
                collect::<A>(state, self.style, "one of array_of_requests", &self.handles[index], status);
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

/// Sets `flag` if there is one.
fn answer(flag: Option<&Cell<c_int>>, value: bool) {
    flag.inspect(|flag| flag.set(value.into()));
}

#[inline(always)]
unsafe fn all<A: Abi>(
    call: &'static str,
    style: Style,
    count: c_int,
    array: *const A::Request,
    flag: Option<&Cell<c_int>>,
    statuses: *mut A::Status,
) -> Result<()> {
    let count = count.count("count")?;
    let (mut mpi, requests) = (runtime::enter()?, Requests::<A>::new(call, style, count, array)?);
    let mut statuses = arg::statuses::<A>(statuses, count)?;
    let collected =
        if style == Style::Wait { requests.collect_successes(&mut mpi, statuses.as_deref_mut()) } else { 0 };
    if style == Style::Wait && collected == count {
        return Ok(());
    }
    requests.check(&mpi, collected)?;
    let mut settled = collected;
    let found = look(mpi, style, |state| {
        while settled < count && requests.state(state, settled) != Some(RequestState::Pending) {
            settled += 1;
        }
        (settled == count).then_some(())
    })?;
    answer(flag, found.is_some());
    found.map_or(Ok(()), |(mut mpi, ())| {
        requests.collect_each(&mut mpi, (collected..count).map(|index| (index, index)), statuses)
    })
}

unsafe fn any<A: Abi>(
    call: &'static str,
    style: Style,
    count: c_int,
    array: *const A::Request,
    index: *mut c_int,
    flag: Option<&Cell<c_int>>,
    status: *mut A::Status,
) -> Result<()> {
    let (mpi, requests) = (runtime::enter()?, Requests::<A>::new(call, style, count.count("count")?, array)?);
    let (index, status) = (arg::out("index", index)?, arg::status::<A>(status)?);
    let found = requests.look_for_any(mpi)?;
    answer(flag, found.is_some());
    index.set(c_int::or_undefined::<A>(found.as_ref().and_then(|(_, complete)| *complete)));
    let Some((mut mpi, complete)) = found else { return Ok(()) };
    let null = Cell::new(Handle::NULL);
    collect::<A>(
        &mut mpi,
        style,
        "one of array_of_requests",
        complete.map_or(&null, |index| &requests.handles[index]),
        status,
    )
}

unsafe fn some<A: Abi>(
    call: &'static str,
    style: Style,
    incount: c_int,
    array: *const A::Request,
    outcount: *mut c_int,
    indices: *mut c_int,
    statuses: *mut A::Status,
) -> Result<()> {
    let count = incount.count("incount")?;
    let (mpi, requests) = (runtime::enter()?, Requests::<A>::new(call, style, count, array)?);
    let (outcount, indices) =
        (arg::out("outcount", outcount)?, arg::slice_mut("array_of_indices", indices, count)?);
    let statuses = arg::statuses::<A>(statuses, count)?;
    // Polling first keeps a request that is always complete from starving the others.
    let (mut mpi, first) = match requests.look_for_any(mpi.poll()?)? {
        Some((mpi, Some(first))) => (mpi, first),
        found => {
            outcount.set(if found.is_some() { A::UNDEFINED } else { 0 });
            return Ok(());
        }
    };
    let complete = (first..count)
        .filter(|&index| matches!(requests.state(&mpi, index), Some(RequestState::Complete) | None));
    let found = complete.zip(indices.iter_mut()).map(|(index, out)| *out = index as c_int).count();
    outcount.set(found as c_int);
    requests.collect_each(
        &mut mpi,
        indices[..found].iter().map(|&index| index as usize).enumerate(),
        statuses,
    )
}

unsafe fn test_one<A: Abi>(
    style: Style,
    request: &Cell<A::Request>,
    flag: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    let flag = arg::out("flag", flag)?;
    let result = one::<A>(style, request, status);
    // A request that failed is complete.
    flag.set((!matches!(result, Ok(false))).into());
    result.map(drop)
}

/// `MPI_Wait`.
#[inline(always)]
pub unsafe fn wait<A: Abi>(request: *mut A::Request, status: *mut A::Status) -> Result<()> {
    one::<A>(Style::Wait, arg::out("request", request)?, status).map(drop)
}

/// `MPI_Test`.
pub unsafe fn test<A: Abi>(request: *mut A::Request, flag: *mut c_int, status: *mut A::Status) -> Result<()> {
    test_one::<A>(Style::Test, arg::out("request", request)?, flag, status)
}

/// `MPI_Request_get_status`.
pub unsafe fn request_get_status<A: Abi>(
    request: A::Request,
    flag: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    test_one::<A>(Style::Inspect, &Cell::new(request), flag, status)
}

/// `MPI_Waitall`.
pub unsafe fn waitall<A: Abi>(
    count: c_int,
    array_of_requests: *mut A::Request,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    all::<A>("MPI_Waitall", Style::Wait, count, array_of_requests, None, array_of_statuses)
}

/// `MPI_Testall`.
pub unsafe fn testall<A: Abi>(
    count: c_int,
    array_of_requests: *mut A::Request,
    flag: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    all::<A>(
        "MPI_Testall",
        Style::Test,
        count,
        array_of_requests,
        Some(arg::out("flag", flag)?),
        array_of_statuses,
    )
}

/// `MPI_Request_get_status_all`.
pub unsafe fn request_get_status_all<A: Abi>(
    count: c_int,
    array_of_requests: *const A::Request,
    flag: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    all::<A>(
        "MPI_Request_get_status_all",
        Style::Inspect,
        count,
        array_of_requests,
        Some(arg::out("flag", flag)?),
        array_of_statuses,
    )
}

/// `MPI_Waitany`.
pub unsafe fn waitany<A: Abi>(
    count: c_int,
    array_of_requests: *mut A::Request,
    index: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    any::<A>("MPI_Waitany", Style::Wait, count, array_of_requests, index, None, status)
}

/// `MPI_Testany`.
pub unsafe fn testany<A: Abi>(
    count: c_int,
    array_of_requests: *mut A::Request,
    index: *mut c_int,
    flag: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    any::<A>(
        "MPI_Testany",
        Style::Test,
        count,
        array_of_requests,
        index,
        Some(arg::out("flag", flag)?),
        status,
    )
}

/// `MPI_Request_get_status_any`.
pub unsafe fn request_get_status_any<A: Abi>(
    count: c_int,
    array_of_requests: *const A::Request,
    index: *mut c_int,
    flag: *mut c_int,
    status: *mut A::Status,
) -> Result<()> {
    any::<A>(
        "MPI_Request_get_status_any",
        Style::Inspect,
        count,
        array_of_requests,
        index,
        Some(arg::out("flag", flag)?),
        status,
    )
}

/// `MPI_Waitsome`.
pub unsafe fn waitsome<A: Abi>(
    incount: c_int,
    array_of_requests: *mut A::Request,
    outcount: *mut c_int,
    array_of_indices: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    some::<A>(
        "MPI_Waitsome",
        Style::Wait,
        incount,
        array_of_requests,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

/// `MPI_Testsome`.
pub unsafe fn testsome<A: Abi>(
    incount: c_int,
    array_of_requests: *mut A::Request,
    outcount: *mut c_int,
    array_of_indices: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    some::<A>(
        "MPI_Testsome",
        Style::Test,
        incount,
        array_of_requests,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

/// `MPI_Request_get_status_some`.
pub unsafe fn request_get_status_some<A: Abi>(
    incount: c_int,
    array_of_requests: *const A::Request,
    outcount: *mut c_int,
    array_of_indices: *mut c_int,
    array_of_statuses: *mut A::Status,
) -> Result<()> {
    some::<A>(
        "MPI_Request_get_status_some",
        Style::Inspect,
        incount,
        array_of_requests,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}
