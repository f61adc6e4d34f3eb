//! Waiting for another job, outside the engine.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use candor_transport::tcp::port::Line;

use candor_os::JobClock;

use crate::api::comm::link::Bridge;
use crate::error::report;
use crate::runtime::{self, State};
use crate::{Class, Error, Result};

/// How long a wait for a job that should be there goes without a word.
const REPORT_AFTER: Duration = Duration::from_secs(60);

/// Marks the process as one that another job may yet wake, for as long as it lives.
pub(crate) struct Errand(());

impl Errand {
    pub fn begin(state: &mut State) -> Self {
        state.dynamic.errands += 1;
        Self(())
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        if let Ok(mut mpi) = runtime::enter() {
            mpi.dynamic.errands -= 1;
        }
    }
}

/// What a thread does between its looks at a socket. The service thread answers peers that cannot wait so long.
pub(crate) fn keep_moving() -> io::Result<()> {
    runtime::enter().and_then(runtime::Mpi::poll).map(drop).map_err(|_| io::Error::other("MPI was finalized"))
}

/// Like [`keep_moving`], and says once that the process is still waiting for `what`.
pub(crate) fn patiently(what: &str) -> impl FnMut() -> io::Result<()> {
    let start = Instant::now();
    let (mut clock, mut due) = (JobClock::new(start), Some(start + REPORT_AFTER));
    move || {
        if due.take_if(|due| *due < clock.read(Instant::now())).is_some() {
            report(format_args!("has waited {} s for {what}, and goes on waiting", REPORT_AFTER.as_secs()));
        }
        keep_moving()
    }
}

impl<S: AsFd> Bridge for Line<S> {
    fn swap(&mut self, own: &[u8]) -> Result<Vec<u8>> {
        Line::swap(self, own, &mut patiently("the other group to answer")).map_err(|error| {
            Error::new(Class::Other, format_args!("cannot talk to the other group: {error}"))
        })
    }
}
